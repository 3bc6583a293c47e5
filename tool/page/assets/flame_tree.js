// The tree of frames behind the flame graph: where each one lies, and which match a search.
import {plotted} from "./numbers.js";

/** The browser stays quick with this many elements. */
const MOST_FRAMES = 3000;

export class FlameTree {
    /** @param {Frames} frames */
    constructor(frames) {
        this.frames = frames;
        this.total = Float64Array.from(frames.total, plotted);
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
        return frame === 0 ? "all" : this.frames.short_names[this.frames.name[frame]];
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
