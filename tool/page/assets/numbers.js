// Numbers for people to read, as the tables have them. None of it follows the locale.

/** @type {Map<string, [number, string[]]>} */
const SCALES = new Map([
    ["ns", [1000, ["ns", "µs", "ms", "s"]]],
    ["bytes", [1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]]],
]);

/**
 * For drawing. What is missing is NaN, where Number(null) would be 0.
 * @param {Maybe} amount
 */
export function plotted(amount) {
    return amount === null || amount === undefined ? NaN : Number(amount);
}

/**
 * For comparing: a BigInt where a double would round, and NaN if missing.
 * @param {Maybe} amount
 */
export function exact(amount) {
    return typeof amount === "string" && /^-?\d+$/.test(amount) ? BigInt(amount) : plotted(amount);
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
 * @param {Maybe} amount
 * @param {string} [unit]
 */
export function amountText(amount, unit = "") {
    if (amount === undefined)
        return "";
    const value = plotted(amount), scale = SCALES.get(unit);
    if (amount === null || Number.isNaN(value))
        return "–";
    if (unit === "%")
        return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
    const shown = scale ? rescaled(value, scale) : {size: 1, unit};
    const digits = shown.size === 1 ? digitsText(amount) : realText(value / shown.size);
    return `${digits} ${shown.unit}`.trim();
}

/** @param {Maybe} share from 0 to 1 */
export function shareText(share) {
    return share === undefined ? "" : amountText(100 * plotted(share), "%");
}

/**
 * The unit for an axis that reaches `most`.
 * @param {number} most
 * @param {string} [unit]
 */
export function axisUnit(most, unit = "") {
    return rescaled(most, SCALES.get(unit) ?? [1000, ["", "k", "M", "G", "T", "P", "E"]]);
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
