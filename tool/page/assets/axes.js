// Scales, and the lines and labels that show them.
import {svg} from "./dom.js";
import {axisUnit} from "./numbers.js";

/** @typedef {{at: (value: number) => number, ticks: [number, string][]}} Scale */
/** @typedef {{left: number, right: number, top: number, bottom: number}} Box */

/**
 * A scale that puts `least` at the pixel `from` and `most` at `to`, with ticks about `gap` apart.
 * @param {{least: number, most: number}} range
 * @param {number} from
 * @param {number} to
 * @param {number} gap
 * @param {string} [unit]
 * @returns {Scale}
 */
export function linearScale({least, most}, from, to, gap, unit) {
    const span = most - least || most || 1, shown = axisUnit(most, unit);
    const rough = span / shown.size / Math.max(Math.abs(to - from) / gap, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find(times => times * power >= rough) ?? 10);
    const first = Math.ceil(least / shown.size / step);
    const count = Math.floor((least + span) / shown.size / step) - first + 1;
    const values = Array.from({length: Math.min(count, 50)}, (_, index) => (first + index) * step);
    return {
        at: value => from + (value - least) / span * (to - from),
        ticks: values.map(value =>
            [value * shown.size, value ? `${Number(value.toPrecision(15))} ${shown.unit}` : "0"]),
    };
}

/**
 * The same for ratios, with ticks at powers of ten.
 * @param {{least: number, most: number}} range
 * @param {number} from
 * @param {number} to
 * @param {number} gap
 * @returns {Scale}
 */
export function logScale({least, most}, from, to, gap) {
    const low = Math.log10(least), span = Math.log10(most) - low;
    const stride = Math.ceil(span / Math.abs(to - from) * gap);
    /** @type {[number, string][]} */
    const ticks = [];
    for (let power = Math.ceil(low); power <= low + span && power < 308; power += stride)
        ticks.push([10 ** power, String(Number(`1e${power}`))]);
    return {at: value => from + (Math.log10(value) - low) / span * (to - from), ticks};
}

/** @param {Scale} scale @param {Box} box */
export function bottomAxis({at, ticks}, box) {
    return svg("g", {class: "axis"}, ticks.map(([value, label]) => [
        svg("path", {d: `M${at(value)} ${box.top}V${box.bottom}`}),
        svg("text", {x: at(value), y: box.bottom + 15, "text-anchor": "middle"}, label)]));
}

/** @param {Scale} scale @param {Box} box */
export function leftAxis({at, ticks}, box) {
    return svg("g", {class: "axis"}, ticks.map(([value, label]) => [
        svg("path", {d: `M${box.left} ${at(value)}H${box.right}`}),
        svg("text", {x: box.left - 6, y: at(value) + 4, "text-anchor": "end"}, label)]));
}
