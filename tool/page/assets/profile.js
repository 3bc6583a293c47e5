// A profile's flame graph, and its source text.
import {digitsText, plotted, shareText} from "./axes.js";
import {button, fill, html, isolated, onKeys, remark, searchField, toolbar,
    whenSized} from "./dom.js";

// ---- The tree of frames: where each one lies, and which match a search ----

/** The browser stays quick with this many elements. */
const MOST_FRAMES = 3000;

class FlameTree {
    /** @param {Frames} frames */
    constructor(frames) {
        this.frames = frames;
        this.samples = frames.own.map(own => BigInt(own));
        for (let frame = this.samples.length - 1; frame > 0; frame--)
            this.samples[frames.caller[frame]] += this.samples[frame];
        this.total = Float64Array.from(this.samples, Number);
        /** @type {number[][]} from the most samples down */
        this.callees = frames.caller.map(() => []);
        this.depth = new Uint32Array(this.total.length);
        this.start = new Float64Array(this.total.length);
        frames.caller.forEach((caller, frame) => {
            if (frame > 0 && this.total[frame] > 0)
                this.callees[caller].push(frame);
        });
        this.callees.forEach((callees, caller) => {
            let next = this.start[caller];
            for (const frame of callees.sort((a, b) => this.total[b] - this.total[a])) {
                this.depth[frame] = this.depth[caller] + 1;
                this.start[frame] = next;
                next += this.total[frame];
            }
        });
    }

    /** @param {number} frame */
    name(frame) {
        return frame === 0 ? "all" : this.frames.names[this.frames.name[frame]];
    }

    /** @param {number} frame */
    shortName(frame) {
        return frame === 0 ? "all" : this.frames.shortNames[this.frames.name[frame]];
    }

    /**
     * From the outermost in, without the frame itself.
     * @param {number} frame
     */
    callers(frame) {
        const chain = [];
        for (let at = frame; at > 0; at = this.frames.caller[at])
            chain.push(this.frames.caller[at]);
        return chain.reverse();
    }

    /**
     * The largest frames from `root` down with at least `least` samples. Each one's caller is among
     * them.
     * @param {number} root
     * @param {number} least
     */
    largest(root, least) {
        const found = [root];
        for (const caller of found)
            for (const frame of this.callees[caller])
                if (this.total[frame] >= least)
                    found.push(frame);
        return found.sort((a, b) => this.total[b] - this.total[a]).slice(0, MOST_FRAMES);
    }

    /**
     * `samples` has each sample once, however many matching frames its stack has. `holders` are the
     * matches and all that lead to them.
     * @param {string} text in lower case
     */
    search(text) {
        const fits =
            this.frames.names.map(name => text !== "" && name.toLowerCase().includes(text));
        const isInside = new Uint8Array(this.total.length);
        /** @type {number[]} */
        const found = [];
        let samples = 0;
        this.frames.caller.forEach((caller, frame) => {
            const isMatch = frame > 0 && this.total[frame] > 0 && fits[this.frames.name[frame]];
            if (isMatch)
                found.push(frame);
            samples += isMatch && !isInside[caller] ? this.total[frame] : 0;
            isInside[frame] = isMatch ? 1 : isInside[caller];
        });
        const holders = new Set(found);
        holders.forEach(frame => holders.add(this.frames.caller[frame]));
        return {samples, holders, found: found.sort((a, b) => this.total[b] - this.total[a])};
    }
}

// ---- The flame graph, with its root at the top ----

const FRAME_HEIGHT = 20, NARROWEST_FRAME = 2, MOST_CALLERS = 30;

/**
 * The same for a name wherever it is, from red to yellow.
 * @param {string} name
 */
function hueOf(name) {
    let hash = 0;
    for (let index = 0; index < name.length; index++)
        hash = (hash * 31 + name.charCodeAt(index)) % 9973;
    return 8 + hash % 42;
}

class FlameGraph {
    /** @param {Frames} frames */
    constructor(frames) {
        this.tree = new FlameTree(frames);
        this.root = 0;
        this.chosen = 0;
        /** @type {number[]} */
        this.matches = [];
        /** @type {Set<number>} */
        this.holders = new Set();
        /** @type {Map<number, HTMLElement>} */
        this.boxes = new Map();
        this.area = html("div", {});
        this.graph = html("div", {class: "flame", tabindex: 0, role: "application",
            "aria-label": "Flame graph"}, this.area);
        this.status = html("output", {class: "status"});
        this.summary = html("output", {class: "matches"});
        this.reset = button("Reset zoom", () => this.zoom(0));
        this.field = searchField("Search frames", text => this.search(text));
        onKeys(this.field, {Enter: () => this.nextMatch()});
        this.listen();
        whenSized(this.area, () => this.draw());
    }

    listen() {
        const {callees, frames} = this.tree;
        /** @param {number} step */
        const sideways = step => {
            const siblings = callees[frames.caller[this.chosen]];
            this.choose(this.chosen > 0 ? siblings[siblings.indexOf(this.chosen) + step] : 0);
        };
        onKeys(this.graph, {
            ArrowUp: () => this.choose(frames.caller[this.chosen]),
            ArrowDown: () => this.choose(callees[this.chosen][0]),
            ArrowLeft: () => sideways(-1),
            ArrowRight: () => sideways(1),
            Enter: () => this.zoom(this.chosen),
            Escape: () => this.zoom(0),
            "/": () => this.field.focus(),
        });
        /** @param {Event} event */
        const frameAt = ({target}) => Number(/** @type {HTMLElement} */ (target).dataset.frame);
        this.area.addEventListener("click", event =>
            frameAt(event) >= 0 && this.zoom(frameAt(event)));
        this.area.addEventListener("mousemove", event =>
            this.describe(frameAt(event) >= 0 ? frameAt(event) : this.chosen));
        this.area.addEventListener("mouseleave", () => this.describe(this.chosen));
    }

    /** @param {number} frame */
    describe(frame) {
        const {frames, samples, total} = this.tree;
        fill(this.status, html("b", {}, isolated(this.tree.name(frame))),
            ` ${digitsText(String(samples[frame]))} samples, ` +
            `${shareText(total[frame] / total[0])}; ${digitsText(frames.own[frame])} its own`);
    }

    /** @param {number | undefined} frame */
    choose(frame) {
        if (frame === undefined)
            return;
        this.boxes.get(this.chosen)?.classList.remove("chosen");
        this.chosen = frame;
        if (!this.boxes.has(frame)) { // it is too narrow, or beside the zoom
            this.root = frame;
            this.draw();
        }
        this.boxes.get(frame)?.classList.add("chosen");
        this.boxes.get(frame)?.scrollIntoView({block: "nearest"});
        this.describe(frame);
    }

    /** @param {number} frame */
    zoom(frame) {
        this.root = this.chosen = frame;
        this.draw();
        this.choose(frame);
    }

    /** @param {string} text */
    search(text) {
        const {found, holders, samples} = this.tree.search(text);
        this.matches = found;
        this.holders = holders;
        this.summary.textContent = text && (found.length === 0 ? "No frame matches" :
            `${digitsText(found.length)} ${found.length === 1 ? "frame" : "frames"}, in ` +
            `${shareText(samples / this.tree.total[0])} of the samples`);
        this.draw();
    }

    nextMatch() {
        if (this.matches.length > 0)
            this.zoom(this.matches[(this.matches.indexOf(this.chosen) + 1) % this.matches.length]);
    }

    /**
     * @param {HTMLElement} box
     * @param {number} row
     * @param {number} start
     * @param {number} samples
     */
    place(box, row, start, samples) {
        const whole = this.tree.total[this.root];
        box.style.top = `${row * FRAME_HEIGHT}px`;
        box.style.left = `${100 * (start - this.tree.start[this.root]) / whole}%`;
        box.style.width = `${100 * samples / whole}%`;
        return box;
    }

    /** @param {number} frame @param {string} kind @param {boolean} isLabelled */
    box(frame, kind, isLabelled) {
        const box = html("div", {class: kind, "data-frame": frame},
            isLabelled && this.tree.shortName(frame));
        box.style.setProperty("--hue", String(hueOf(this.tree.name(frame))));
        box.classList.toggle("chosen", frame === this.chosen);
        this.boxes.set(frame, box);
        return box;
    }

    /**
     * Stands for the callees that are not drawn, which would else look like the caller's own time.
     * @param {number} caller
     * @param {number} row
     * @param {number} least
     */
    filler(caller, row, least) {
        const {callees, start, total} = this.tree;
        const hidden = callees[caller].filter(frame => !this.boxes.has(frame));
        const samples = hidden.reduce((sum, frame) => sum + total[frame], 0);
        const kind = hidden.some(frame => this.holders.has(frame)) ? "filler match" : "filler";
        return samples >= least / 2 && this.place(
            html("div", {class: kind, title: `${digitsText(hidden.length)} more; zoom in`}),
            row, start[hidden[0]], samples);
    }

    draw() {
        const {tree, root} = this, matches = new Set(this.matches);
        const pixel = tree.total[root] / this.area.clientWidth, least = NARROWEST_FRAME * pixel;
        const callers = tree.callers(root).slice(-MOST_CALLERS), shown = tree.largest(root, least);
        /** @param {number} frame */
        const rowOf = frame => tree.depth[frame] - tree.depth[root] + callers.length;
        /** @param {number} frame */
        const kindOf = frame => matches.has(frame) ? "frame match" : "frame";
        this.boxes.clear();
        const above = callers.map(frame => this.place(
            this.box(frame, `${kindOf(frame)} caller`, true),
            rowOf(frame), tree.start[root], tree.total[root]));
        const below = shown.map(frame => this.place(
            this.box(frame, kindOf(frame), tree.total[frame] > 20 * pixel),
            rowOf(frame), tree.start[frame], tree.total[frame]));
        const fillers = shown.map(frame => this.filler(frame, rowOf(frame) + 1, least));
        const rows =
            Math.max(...shown.map((frame, index) => rowOf(frame) + (fillers[index] ? 2 : 1)));
        this.area.style.height = `${rows * FRAME_HEIGHT}px`;
        fill(this.area, above, below, fillers);
        this.reset.disabled = root === 0;
        this.describe(this.chosen);
    }
}

/** @param {Frames} frames */
export function flameGraph(frames) {
    if (!frames.own.some(Boolean))
        return null;
    const {field, reset, summary, graph, status} = new FlameGraph(frames);
    return [toolbar(field, reset, summary), graph, status,
        remark("Click a frame to zoom. Keys: arrows move, Enter zooms, Esc resets and / " +
            "searches. In the search, Enter goes to the next match.")];
}

// ---- Source text, with each line's samples beside it ----

export class Sources {
    /** @param {SourceFiles} files */
    constructor(files) {
        this.files = files;
        /** @type {Map<string, string>} by "file:line" */
        this.texts = new Map();
        /** @type {Map<string, bigint>} the same, over all the functions that a line is in */
        this.samples = new Map();
        for (const [file, first, texts] of files.excerpts)
            texts.forEach((text, index) => this.texts.set(`${file}:${first + index}`, text));
        for (const [file, line, samples] of files.lines) {
            const key = `${file}:${line}`;
            this.samples.set(key, (this.samples.get(key) ?? 0n) + BigInt(samples));
        }
    }

    /** @param {number} file @param {number} line @param {boolean} isChosen */
    line(file, line, isChosen) {
        const text = this.texts.get(`${file}:${line}`);
        const samples = this.samples.get(`${file}:${line}`);
        const share = Number(samples) / plotted(this.files.samples);
        const row = html("div", {class: isChosen ? "chosen" : undefined},
            html("span", {title: samples ? `${digitsText(String(samples))} samples` : undefined},
                Boolean(samples) && shareText(share)),
            html("span", {}, String(line)), html("code", {}, text));
        row.style.setProperty("--heat", String(samples ? 0.08 + 0.4 * Math.sqrt(share) : 0));
        return text !== undefined && row;
    }

    /**
     * What draws it, unless there is nothing to draw.
     * @param {Listing} listing
     */
    opener({spans, chosen, notes = []}) {
        const known = spans.filter(([file, first]) => this.texts.has(`${file}:${chosen ?? first}`));
        return known.length + notes.length === 0 ? undefined : () => [
            known.map(([file, first, count]) => [
                remark(isolated(this.files.paths[file] ?? "")),
                html("div", {class: "source", tabindex: 0}, Array.from({length: count},
                    (_, index) => this.line(file, first + index, first + index === chosen))),
            ]),
            notes.map(note => remark(note)),
        ];
    }
}
