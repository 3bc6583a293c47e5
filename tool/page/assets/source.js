// Source text, with each line's samples beside it.
import {html, isolated, remark} from "./dom.js";
import {digitsText, plotted, shareText} from "./numbers.js";

const CONTEXT_LINES = 4;

export class Sources {
    /** @param {Profile} profile */
    constructor(profile) {
        this.profile = profile;
        /** @type {Map<string, string>} by "file:line" */
        this.texts = new Map();
        /** @type {Map<string, bigint>} the same, over all the functions that a line is in */
        this.samples = new Map();
        const excerpts = profile.functions.flatMap(row => row.source ?? []);
        for (const {file_index: file, line, text} of excerpts)
            text.forEach((one, index) => this.texts.set(`${file}:${line + index}`, one));
        for (const row of profile.lines) {
            const key = `${row.file_index}:${row.line}`;
            this.samples.set(key, (this.samples.get(key) ?? 0n) + BigInt(row.samples));
        }
    }

    /** @param {number | undefined} file */
    path(file) {
        return this.profile.files?.[file ?? -1] ?? "";
    }

    /** @param {ProfileRow} row */
    text(row) {
        return this.texts.get(`${row.file_index}:${row.line}`);
    }

    /** @param {number | undefined} file @param {number} line @param {boolean} isChosen */
    line(file, line, isChosen) {
        const text = this.texts.get(`${file}:${line}`);
        const samples = this.samples.get(`${file}:${line}`);
        const share = Number(samples) / plotted(this.profile.samples);
        const row = html("div", {class: isChosen ? "chosen" : undefined},
            html("span", {title: samples ? `${digitsText(String(samples))} samples` : undefined},
                Boolean(samples) && shareText(share)),
            html("span", {}, String(line)), html("code", {}, text));
        row.style.setProperty("--heat", String(samples ? 0.08 + 0.4 * Math.sqrt(share) : 0));
        return text !== undefined && row;
    }

    /**
     * @param {number | undefined} file
     * @param {number} first
     * @param {number} count
     * @param {number} [chosen]
     */
    excerpt(file, first, count, chosen) {
        return [remark(isolated(this.path(file))), html("div", {class: "source", tabindex: 0},
            Array.from({length: count}, (_, index) =>
                this.line(file, first + index, first + index === chosen)))];
    }

    /**
     * The lines around a row of `lines`.
     * @param {ProfileRow} row
     */
    around({file_index: file, line = 0}) {
        return this.excerpt(file, line - CONTEXT_LINES, 2 * CONTEXT_LINES + 1, line);
    }

    /** @param {ProfileRow} row */
    ofFunction({source = [], notes = []}) {
        return [source.map(part => this.excerpt(part.file_index, part.line, part.text.length)),
            notes.map(note => remark(note))];
    }
}
