// A profile's flame graph.
import {digitsText, shareText} from "./axes.js";
import {button, fill, html, isolated, onKeys, remark, searchField, searchText, setIdle, toolbar,
    whenSized} from "./dom.js";

// ---- The tree of frames: where each one lies, and which match a search ----

/** The browser stays quick with this many elements. */
const MOST_FRAMES = 3000;

export class FlameTree {
    /** @param {Code} code */
    constructor({frames, names, shortNames, counted}) {
        this.frames = frames;
        this.names = names;
        this.shortNames = shortNames;
        this.counted = counted;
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
        return frame === 0 ? "all" : this.names[this.frames.name[frame]];
    }

    /** @param {number} frame */
    shortName(frame) {
        return frame === 0 ? "all" : this.shortNames[this.frames.name[frame]];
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

    /** @param {number} name */
    framesOf(name) {
        return [...this.frames.name.keys()].filter(frame =>
            frame > 0 && this.frames.name[frame] === name && this.total[frame] > 0);
    }

    /**
     * The samples within the calls to a function from each caller, or from it to each callee. Those
     * of one stack count once for each, however often it has that call.
     * @param {number} name
     * @param {boolean} areCallers
     * @param {(name: number) => boolean} isFunction and not only inlined code, which is passed over
     * @returns {Map<number, bigint>} by name, which is -1 above an outermost frame
     */
    neighbours(name, areCallers, isFunction) {
        const {caller, name: nameOf} = this.frames, sums = new Map();
        const above = new Int32Array(caller.length).fill(-1);
        caller.forEach((outer, frame) => {
            if (outer > 0)
                above[frame] = isFunction(nameOf[outer]) ? nameOf[outer] : above[outer];
        });
        for (let frame = 1; frame < caller.length; frame++) {
            const [own, other] =
                areCallers ? [nameOf[frame], above[frame]] : [above[frame], nameOf[frame]];
            if (own !== name || !isFunction(nameOf[frame]) || !this.total[frame])
                continue;
            let outer = caller[frame];
            while (outer > 0 && (nameOf[outer] !== nameOf[frame] || above[outer] !== above[frame]))
                outer = caller[outer];
            if (outer === 0)
                sums.set(other, (sums.get(other) ?? 0n) + this.samples[frame]);
        }
        return sums;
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
     * matches and all that lead to them. A text in double quotes is a whole name.
     * @param {string} text in lower case
     */
    search(text) {
        const isWhole = /^".+"$/.test(text);
        const fits = this.names.map(name => isWhole ? `"${name.toLowerCase()}"` === text
            : text !== "" && name.toLowerCase().includes(text));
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
 * The same for a name wherever it is, from red to yellow. Waiting is blue.
 * @param {string} name
 */
function hueOf(name) {
    if (name.startsWith("[waiting"))
        return 210;
    let hash = 0;
    for (let index = 0; index < name.length; index++)
        hash = (hash * 31 + name.charCodeAt(index)) % 9973;
    return 8 + hash % 42;
}

export class FlameGraph {
    /** @param {FlameTree} tree @param {import("./memory.js").Memory} memory */
    constructor(tree, memory) {
        this.tree = tree;
        this.memory = memory;
        const root = memory.index("zoom", tree.total.length);
        this.root = tree.total[root] > 0 ? root : 0;
        this.chosen = this.root;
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
        this.field = searchField("Search frames", memory, () => this.search());
        onKeys(this.field, {Enter: () => this.nextMatch(), Escape: () => this.zoom(0)});
        this.listen();
        whenSized(this.area, () => this.search());
    }

    content() {
        return [toolbar(this.field, this.reset, this.summary), this.graph, this.status,
            remark("Click a frame to zoom. Keys: arrows move, Enter zooms, Esc resets and / " +
                "searches. In the search, Enter goes to the next match.")];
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
            "/": () => {
                this.field.focus();
                this.field.select();
            },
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
            ` ${digitsText(String(samples[frame]))} ${this.tree.counted}, ` +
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

    /**
     * Marks a function's frames, and goes to the largest.
     * @param {number} name
     */
    reveal(name) {
        this.memory.keep("find", this.field.value = `"${this.tree.names[name]}"`);
        this.root = 0;
        this.search();
        this.graph.scrollIntoView({block: "center"});
        this.graph.focus({preventScroll: true});
        this.choose(this.matches.find(frame => this.tree.frames.name[frame] === name));
    }

    search() {
        const text = searchText(this.field);
        const {found, holders, samples} = this.tree.search(text);
        this.matches = found;
        this.holders = holders;
        this.summary.textContent = text && (found.length === 0 ? "No frame matches" :
            `${digitsText(found.length)} ${found.length === 1 ? "frame" : "frames"}, in ` +
            `${shareText(samples / this.tree.total[0])} of the ${this.tree.counted}`);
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
        setIdle(this.reset, root === 0);
        this.memory.keep("zoom", root);
        this.describe(this.chosen);
    }
}
