// Comparisons of runs, and how a run ended. The tool has judged them; this only shows them.
import {html} from "./dom.js";
import {plotted, realText} from "./numbers.js";

/**
 * The CSS class for a verdict.
 * @param {string} verdict
 */
export function verdictKind(verdict) {
    if (verdict === "slower" || verdict === "more")
        return "worse";
    return verdict === "faster" || verdict === "fewer" ? "better" : "";
}

/** @param {number | null | undefined} ratio */
function ratioText(ratio) {
    return typeof ratio === "number" ? realText(ratio) : "∞";
}

/**
 * The confidence is rounded down, so that it never claims 100%.
 * @param {Comparison} comparison
 */
function intervalText({low, high, confidence, method}) {
    const percent = confidence && Math.floor(1000 * Math.min(confidence, 0.9999)) / 10;
    const basis = percent ? `${percent.toFixed(1)}%` : method;
    return [low !== undefined && low !== high && `${ratioText(low)} to ${ratioText(high)} `,
        basis && html("small", {}, `(${basis})`)];
}

/**
 * No columns if no row has a comparison.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => Comparison | undefined} get
 * @returns {import("./table.js").Column<Row>[]}
 */
export function comparisonColumns(rows, get) {
    /** @param {(comparison: Comparison) => Child} show @returns {(row: Row) => Child} */
    const cellOf = show => row => {
        const comparison = get(row);
        return comparison && show(comparison);
    };
    return rows.some(get) ? [
        {heading: "ratio", cell: cellOf(({ratio}) => ratioText(ratio)),
            key: row => get(row)?.ratio === null ? Infinity : plotted(get(row)?.ratio)},
        {heading: "interval", cell: cellOf(intervalText)},
        {heading: "verdict", isText: true, key: row => get(row)?.verdict ?? "",
            cell: cellOf(({verdict}) => html("span", {class: verdictKind(verdict)}, verdict))},
    ] : [];
}

/**
 * "" for a run that succeeded.
 * @param {Ending} ending
 */
export function failureText({signal, exit_status: status}) {
    if (signal)
        return `killed by ${signal}`;
    return status ? `exit status ${status}` : "";
}
