// The flame graph, with its root at the top.
import {button, onKeys, searchField, toolbar} from "./controls.js";
import {fill, html, isolated, remark, whenSized} from "./dom.js";
import {FlameTree} from "./flame_tree.js";
import {digitsText, shareText} from "./numbers.js";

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
        const {frames, total} = this.tree;
        fill(this.status, html("b", {}, isolated(this.tree.name(frame))),
            ` ${digitsText(frames.total[frame])} samples, ${shareText(total[frame] / total[0])}; ` +
            `${digitsText(frames.own[frame])} its own`);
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

/** @param {Frames} frames which must have samples */
export function flameGraph(frames) {
    const {field, reset, summary, graph, status} = new FlameGraph(frames);
    return [toolbar(field, reset, summary), graph, status,
        remark("Click a frame to zoom. Keys: arrows move, Enter zooms, Esc resets and / " +
            "searches. In the search, Enter goes to the next match.")];
}
