// Scales and axes, and the numbers that a chart reads out. The tool has formatted all the others.
// None of it follows the locale.
import {svg} from "./dom.js";

/** @type {Map<string, [number, string[]]>} */
const SCALES = new Map([
    ["ns", [1000, ["ns", "µs", "ms", "s"]]],
    ["bytes", [1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]]],
]);

/**
 * For drawing. What is missing is NaN, where Number(null) would be 0.
 * @param {Amount | undefined} amount
 */
export function plotted(amount) {
    return Number(amount ?? NaN);
}

/**
 * For comparing: a BigInt where a double would round, and NaN if missing.
 * @param {Amount} amount
 */
export function exact(amount) {
    return typeof amount === "string" ? BigInt(amount) : plotted(amount);
}

/** @param {string} digits */
function grouped(digits) {
    return digits.replace(/^\d+/, whole => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

/**
 * About four significant digits.
 * @param {number} value
 */
export function realText(value) {
    if (value >= 1e21 || (value > 0 && value < 0.001))
        return value.toExponential(2);
    return grouped(value.toFixed([999.95, 99.995, 9.9995].filter(limit => value < limit).length));
}

/**
 * Every digit of an integer.
 * @param {Amount} amount
 */
export function digitsText(amount) {
    const value = exact(amount);
    if (typeof value === "bigint" || (Number.isInteger(value) && value < 1e21))
        return grouped(BigInt(value).toString());
    return realText(value);
}

/**
 * The amount in the unit that suits it.
 * @param {number} value
 * @param {[number, string[]]} scale
 */
function rescaled(value, [step, units]) {
    let index = 0;
    while (value / step ** index >= step - 0.05 && index + 1 < units.length)
        index++;
    return {size: step ** index, unit: units[index]};
}

/**
 * As in "1,234,567", "12.35 ms" or "3.2%"; a dash if it is unavailable.
 * @param {Amount} amount
 * @param {string} [unit]
 */
export function amountText(amount, unit = "") {
    const value = plotted(amount), scale = SCALES.get(unit);
    if (Number.isNaN(value))
        return "–";
    if (unit === "%")
        return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
    const shown = scale ? rescaled(value, scale) : {size: 1, unit};
    const digits = shown.size === 1 ? digitsText(amount) : realText(value / shown.size);
    return `${digits} ${shown.unit}`.trim();
}

/** @param {number} share from 0 to 1 */
export function shareText(share) {
    return amountText(100 * share, "%");
}

/**
 * Math.min and Math.max cannot take 100,000 arguments. This also passes over NaN.
 * @param {ArrayLike<number> & Iterable<number>} values
 */
export function extent(values) {
    let least = Infinity, most = -Infinity;
    for (const value of values) {
        least = value < least ? value : least;
        most = value > most ? value : most;
    }
    return {least, most};
}

// ---- Scales, and the lines and labels that show them ----

/**
 * A scale that puts `least` at the pixel `from` and `most` at `to`, with ticks about `gap` apart.
 * @param {{least: number, most: number}} range
 * @param {number} from
 * @param {number} to
 * @param {number} gap
 * @param {string} [unit]
 * @returns {Scale}
 */
export function linearScale({least, most}, from, to, gap, unit = "") {
    const span = most - least || most || 1;
    const shown = rescaled(most, SCALES.get(unit) ?? [1000, ["", "k", "M", "G", "T", "P", "E"]]);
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
