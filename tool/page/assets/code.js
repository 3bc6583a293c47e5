// What opens under a function or a line of a profile: source, assembly, callers and callees.
import {amountText, digitsText, plotted, shareText} from "./axes.js";
import {button, fill, html, inBatches, isolated, remark, switcher, toolbar} from "./dom.js";
import {FlameGraph, FlameTree} from "./flame.js";
import {table} from "./table.js";

/** @typedef {import("./memory.js").Memory} Memory */
/** @typedef {[name: number, amounts: Amount[]]} Neighbour a caller or a callee */

const INSTRUCTIONS_AROUND = 8, FIRST_INSTRUCTIONS = 300, NO_CALLER = -1;
const LINES_AROUND = 3, LINES_UNFOLDED = 40, LEAST_LINE_SHARE = 0.02;

export class Profile {
    /** @param {Code} code */
    constructor(code) {
        this.code = code;
        this.tree = new FlameTree(code);
        /** @type {FlameGraph | undefined} */
        this.flame = undefined;
        this.functions = new Map(code.functions.map(one => [one.name, one]));
        /** @type {Map<string, string>} by "file:line" */
        this.texts = new Map();
        /** @type {Map<string, bigint>} the same, over all the functions that a line is in */
        this.samples = new Map();
        for (const [file, first, texts] of code.excerpts)
            texts.forEach((text, index) => this.texts.set(`${file}:${first + index}`, text));
        for (const [file, line, samples] of code.lines) {
            const key = `${file}:${line}`;
            this.samples.set(key, (this.samples.get(key) ?? 0n) + BigInt(samples));
        }
    }

    /** @param {Memory} memory */
    flameGraph(memory) {
        if (!this.code.frames.own.some(Boolean))
            return null;
        this.flame = new FlameGraph(this.tree, memory);
        return this.flame.content();
    }

    // ---- Source and assembly, with each line's share of the whole profile beside it ----

    /** @param {bigint | Amount | undefined} samples @param {Child} place @param {Child} text */
    heatedLine(samples, place, text) {
        const share = Number(samples ?? 0) / plotted(this.code.samples);
        const digits = samples ? digitsText(String(samples)) : "";
        const title = samples ? `${digits} ${this.code.counted}` : undefined;
        const row = html("div", {class: "code"},
            html("span", {title}, share > 0 && shareText(share)),
            this.code.calls && html("span", {class: "count", title}, digits),
            place, html("code", {}, text));
        row.style.setProperty("--heat", String(share > 0 ? 0.08 + 0.4 * Math.sqrt(share) : 0));
        return row;
    }

    /** @param {Listing} listing */
    knownSpans({spans, chosen}) {
        return spans.filter(([file, first]) => this.texts.has(`${file}:${chosen ?? first}`));
    }

    /** @param {Listing} listing */
    source(listing) {
        /** @param {number} file @param {number} line */
        const lineAt = (file, line) => {
            const text = this.texts.get(`${file}:${line}`);
            const row = this.heatedLine(this.samples.get(`${file}:${line}`),
                html("span", {}, String(line)), text);
            row.classList.toggle("chosen", line === listing.chosen);
            return text !== undefined && row;
        };
        return this.excerpts(listing, lineAt, key => Number(this.samples.get(key) ?? 0));
    }

    /**
     * In a long function, what is far from any hot line is folded, so that those are in view.
     * @param {Listing} listing
     * @param {(file: number, line: number) => Child} lineAt
     * @param {(key: string) => number} amountAt by "file:line"
     */
    excerpts(listing, lineAt, amountAt) {
        const spans = this.knownSpans(listing);
        const amounts = spans.map(([file, first, count]) =>
            Array.from({length: count}, (_, index) => amountAt(`${file}:${first + index}`)));
        const all = amounts.flat(), most = all.reduce((a, b) => Math.max(a, b), 0);
        const least = all.length <= LINES_UNFOLDED || listing.chosen ? 0
            : Math.min(LEAST_LINE_SHARE * all.reduce((a, b) => a + b, 0), most);
        return spans.map(([file, first, count], span) => {
            const box = html("div", {class: "source", tabindex: 0});
            /** @param {number} at */
            const isCold = at => at < count && amounts[span]
                .slice(Math.max(at - LINES_AROUND, 0), at + LINES_AROUND + 1)
                .every(amount => amount < least);
            /** @param {number} from @param {number} length */
            const lines = (from, length) =>
                Array.from({length}, (_, index) => lineAt(file, first + from + index));
            /** @param {number} from @param {number} length */
            const folded = (from, length) => {
                const part = html("div", {}, button(`Show ${length} lines`, () => {
                    fill(part, lines(from, length));
                    box.focus({preventScroll: true});
                }));
                return part;
            };
            /** @type {Child[]} */
            const rows = [];
            for (let at = 0, cold = 0; at < count; at += cold || 1) {
                for (cold = 0; isCold(at + cold);)
                    cold++;
                rows.push(cold > LINES_AROUND ? folded(at, cold) : lines(at, cold || 1));
            }
            fill(box, rows);
            return [remark(isolated(this.code.paths[file] ?? "")), box];
        });
    }

    /**
     * As in the terminal, it leaves out what is far from any sample.
     * @param {Instruction[]} assembly
     * @param {Memory} memory
     */
    assembly(assembly, memory) {
        const isShown = assembly.map((_, at) => assembly
            .slice(Math.max(at - INSTRUCTIONS_AROUND, 0), at + INSTRUCTIONS_AROUND + 1)
            .some(([, , samples]) => samples));
        const shown = [...assembly.keys()].filter(at => isShown[at] || isShown[at - 1]);
        const [list, more] = inBatches(shown, FIRST_INSTRUCTIONS, at => {
            const [address, text, samples, line = ""] = assembly[at];
            return isShown[at] ? this.heatedLine(samples,
                [html("span", {class: "address"}, address), html("span", {class: "place"}, line)],
                text) : this.heatedLine(0, null, "…");
        }, memory);
        return [html("div", {class: "source", tabindex: 0}, list), more];
    }

    // ---- Callers and callees ----

    /**
     * @param {number} name
     * @param {boolean} areCallers
     * @returns {Neighbour[]} an exact profile's have their calls, and then each event
     */
    neighbours(name, areCallers) {
        if (!this.code.calls)
            return [...this.tree.neighbours(name, areCallers, one => this.functions.has(one))]
                .map(([other, samples]) => [other, [String(samples)]]);
        return this.code.calls.filter(call => call[Number(areCallers)] === name)
            .map(([caller, callee, ...amounts]) => [areCallers ? caller : callee, amounts]);
    }

    /**
     * @param {Neighbour[]} found
     * @param {string} label
     * @param {(name: number) => void} go
     * @param {Memory} memory
     */
    neighbourTable(found, label, go, memory) {
        const {calls, events = [], names, shortNames} = this.code;
        const figures = calls ? [["called"], ...events] : [["samples"]];
        const lead = calls && events.length > 0 ? 1 : 0, hasShare = !calls || lead > 0;
        /** @type {Look[]} */
        const looks = [{kind: "text"}, {kind: "share"}];
        figures.forEach(([, unit]) => looks.push({kind: "amount", unit}));
        const rows = found.map(([name, amounts]) => {
            const share = plotted(amounts[lead]) / plotted(this.code.samples);
            /** @type {Cell[]} */
            const cells = [
                name === NO_CALLER ? "(nothing)" : [shortNames[name], null, 0, names[name]],
                hasShare ? [shareText(share), share, 1] : 0];
            amounts.forEach((amount, at) =>
                cells.push([amountText(amount, figures[at][1]), amount, 2 + at]));
            return {cells, follow: name === NO_CALLER ? undefined : () => go(name)};
        });
        const columns = [{heading: label.toLowerCase().slice(0, -1), isText: true},
            {heading: hasShare ? "share" : ""},
            ...figures.map(([heading], at) => ({heading: heading ?? "", isOrder: at === lead}))];
        return table({kind: "table", name: label, columns, rows},
            {title: "", blocks: [], looks, footnotes: []}, memory);
    }

    // ---- The whole ----

    /**
     * @param {number} name
     * @param {(name: number) => void} go
     * @returns {import("./dom.js").Choice[]}
     */
    tabs(name, go) {
        const own = this.functions.get(name);
        const spans = own?.spans ?? [], assembly = own?.assembly ?? [];
        /** @type {import("./dom.js").Choice[]} */
        const tabs = [];
        for (const label of this.code.calls || this.code.hasStacks ? ["Callers", "Callees"] : []) {
            const found = this.neighbours(name, label === "Callers");
            if (found.length > 0)
                tabs.push([label, memory => this.neighbourTable(found, label, go, memory)]);
        }
        if (this.knownSpans({spans}).length > 0)
            tabs.push(["Source", () => this.source({spans})]);
        if (assembly.length > 0)
            tabs.push(["Assembly", memory => this.assembly(assembly, memory)]);
        return tabs;
    }

    /**
     * Choosing a caller or a callee shows that function in its place.
     * @param {number} first
     * @param {Memory} memory
     */
    functionPanel(first, memory) {
        const panel = html("div", {class: "panel", tabindex: -1}), {names} = this.code;
        /** @param {number} name */
        const go = name => {
            memory.keep("shows", name === first ? 0 : name + 1);
            show(name);
            panel.focus();
        };
        /** @param {number} name */
        const show = name => {
            const notes = this.functions.get(name)?.notes ?? [], tabs = this.tabs(name, go);
            fill(panel,
                name !== first && html("h4", {}, isolated(names[name])),
                toolbar(name !== first && button("Back", () => go(first)),
                    this.flame && this.tree.framesOf(name).length > 0 &&
                        button("Show in the flame graph", () => this.flame?.reveal(name))),
                tabs.length > 0 && switcher(tabs, memory.within(name)), notes.map(n => remark(n)),
                !this.code.calls && !this.code.hasStacks &&
                    remark("It has no callers, since `tallyho profile -g` was not used."));
        };
        show((memory.index("shows", names.length + 1) || first + 1) - 1);
        return panel;
    }

    /**
     * What draws it, unless there is nothing to draw.
     * @param {Opening} opening
     * @returns {((memory: Memory) => Child) | undefined}
     */
    opener(opening) {
        if ("function" in opening)
            return memory => this.functionPanel(this.code.functions[opening.function].name, memory);
        return this.knownSpans(opening).length > 0 ? () => this.source(opening) : undefined;
    }
}
