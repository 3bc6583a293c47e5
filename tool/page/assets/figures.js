// Figures with where they came from, and the marks that qualify them.
import {inBatches} from "./controls.js";
import {html, named, remark, shareBar} from "./dom.js";
import {amountText, digitsText, exact, plotted, shareText} from "./numbers.js";

/**
 * @template Row
 * @typedef {import("./table.js").Column<Row>} Column
 */

const TRANSLATION = "under translation, which slows the program; `tallyho stat -r 3` or " +
    "TALLYHO_TRANSLATE=never gives native figures";

/**
 * Rounded down, so that a scaled count never claims 100%.
 * @param {number | undefined} coverage
 */
export function scalingText(coverage) {
    return coverage !== undefined && coverage < 1
        ? `scaled from ${Math.min(Math.floor(100 * coverage), 99)}%` : "";
}

/** @param {Origin} figure */
export function sourceText(figure) {
    return figure.source + (figure.under_translation ? "*" : "");
}

/** @param {Origin | undefined} figure */
export function originText(figure) {
    return figure && [sourceText(figure), scalingText(figure.coverage)].filter(Boolean).join(", ");
}

/** @param {Origin} figure */
export function sourceBadges(figure) {
    const scaling = scalingText(figure.coverage);
    const kind = figure.source === "unavailable" ? "badge absent" : "badge";
    return [html("span", {class: kind, title: figure.under_translation ? TRANSLATION : undefined},
        sourceText(figure)), scaling && html("span", {class: "badge doubt"}, scaling)];
}

/**
 * A value, with all its digits on hovering.
 * @param {Figure} figure
 */
export function valueText({value, unit, reason}) {
    const title = value === null ? reason : `${digitsText(value)} ${unit ?? ""}`.trim();
    return html("span", {title}, amountText(value, unit));
}

/**
 * A value that says where it differs from its column.
 * @param {Figure | undefined} figure
 * @param {Origin} [column]
 */
function figureCell(figure, column) {
    if (!figure)
        return "";
    const source = column && sourceText(figure) === sourceText(column) ? "" : sourceText(figure);
    const marks = [source, scalingText(figure.coverage)].filter(Boolean).join(", ");
    return [marks && html("small", {}, `(${marks}) `), valueText(figure)];
}

/**
 * No column if no row has the figure.
 * @template Row
 * @param {string} heading
 * @param {Row[]} rows
 * @param {(row: Row) => Figure | undefined} get
 * @returns {Column<Row>[]}
 */
export function figureColumn(heading, rows, get) {
    const figures = rows.flatMap(row => get(row) ?? []);
    const sample = figures.find(figure => figure.value !== null) ?? figures[0];
    return sample ? [{
        heading, subheading: sourceText(sample),
        key: row => exact(get(row)?.value), cell: row => figureCell(get(row), sample),
    }] : [];
}

/**
 * No column if no row has the amount.
 * @template Row
 * @param {string} heading
 * @param {Row[]} rows
 * @param {(row: Row) => Maybe} get
 * @param {string} [unit]
 * @param {string} [subheading]
 * @returns {Column<Row>[]}
 */
export function amountColumn(heading, rows, get, unit, subheading) {
    return rows.some(row => get(row) !== undefined) ? [{
        heading, subheading, key: row => exact(get(row)), cell: row => amountText(get(row), unit),
    }] : [];
}

/**
 * @template Row
 * @param {string} heading
 * @param {Row[]} rows
 * @param {(row: Row) => Maybe} get
 * @returns {Column<Row>[]}
 */
export function shareColumn(heading, rows, get) {
    return amountColumn(heading, rows, get).map(column => ({
        ...column,
        cell: row => plotted(get(row)) >= 0 && [shareText(get(row)), shareBar(plotted(get(row)))],
    }));
}

/**
 * @template Row
 * @param {string} heading
 * @param {Row[]} rows
 * @param {(row: Row) => string | undefined} get
 * @returns {Column<Row>[]}
 */
export function textColumn(heading, rows, get) {
    return rows.some(get) ? [{heading, isText: true, key: row => get(row) ?? "", cell: get}] : [];
}

/**
 * The names in all of the maps, in the order first met.
 * @param {(object | undefined)[]} maps
 */
export function namesIn(maps) {
    return [...new Set(maps.flatMap(map => Object.keys(map ?? {})))];
}

/** @param {Counted | undefined} owner @param {string} name */
export function figureOf(owner, name) {
    return named(owner?.counts, name) ?? named(owner?.metrics, name);
}

/**
 * Explains the mark, if any figure has it.
 * @param {(Origin | undefined)[]} figures
 */
export function translationRemark(figures) {
    return figures.some(figure => figure?.under_translation) && remark(`* ${TRANSLATION}`);
}

/**
 * The reasons and notes of a table's figures, each once.
 * @param {[string, Origin][]} figures
 */
export function footnotes(figures) {
    /** @type {Map<string, Set<string>>} */
    const notes = new Map();
    for (const [name, {reason, note, partial, unit}] of figures) {
        const text = partial === undefined ? reason ?? note
            : `${reason}. The part that was translated had ${amountText(partial, unit)}.`;
        if (text)
            notes.set(text, (notes.get(text) ?? new Set()).add(name));
    }
    return [
        inBatches([...notes], 10, ([text, names]) =>
            remark(html("b", {}, [...names].join(", ")), `: ${text}`)),
        translationRemark(figures.map(([, figure]) => figure)),
    ];
}
