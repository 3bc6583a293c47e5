// The differences between two results, as tool/diff found them.
import {comparisonColumns, verdictKind} from "./comparisons.js";
import {inBatches} from "./controls.js";
import {html, isolated, remark, section, shareBar, warning} from "./dom.js";
import {amountColumn, footnotes, originText, textColumn, valueText} from "./figures.js";
import {exact, plotted} from "./numbers.js";
import {nameColumn, table} from "./table.js";

/**
 * null is a rise from 0. What the noise of sampling could cause is no change.
 * @param {DiffRow} row
 */
function changeOf({change_percent: percent, comparison}) {
    if (comparison?.method === "poisson" && !verdictKind(comparison.verdict))
        return 0;
    return percent === null ? Infinity : plotted(percent);
}

/**
 * Runs and samples give a verdict on a change. Without one, a change under 1% has no colour, and
 * nor has a metric, whose rise may be good.
 * @param {DiffRow} row
 */
function changeKind(row) {
    if (row.comparison)
        return verdictKind(row.comparison.verdict);
    if (row.metric || !(Math.abs(changeOf(row)) >= 1))
        return "";
    return changeOf(row) > 0 ? "worse" : "better";
}

/**
 * A full bar is a change of 100% or more.
 * @param {DiffRow} row
 */
function changeCell(row) {
    const size = Math.abs(changeOf(row)) / 100;
    return [html("span", {class: changeKind(row)}, row.change),
        shareBar(size || 0, size >= 0 ? changeKind(row) || "plain" : "absent")];
}

/** @param {"old" | "new"} side @returns {import("./table.js").Column<DiffRow>} */
function sideColumn(side) {
    return {heading: side, key: row => exact(row[side]?.value), cell: row => {
        const figure = row[side];
        return figure && valueText(figure);
    }};
}

/** @param {DiffRow[]} rows @returns {import("./table.js").Column<DiffRow>[]} */
function changeColumns(rows) {
    return [
        sideColumn("old"), sideColumn("new"),
        {heading: "change", key: changeOf, cell: changeCell},
        ...comparisonColumns(rows, row => row.comparison),
        ...textColumn("source", rows, row =>
            [...new Set([row.old, row.new].map(originText))].filter(Boolean).join(" → ")),
    ];
}

/** @param {DiffRow} row */
function partText({kind, name}) {
    if (kind === "total")
        return kind;
    return kind === "regions-total" ? "all regions" : `${kind} ${name}`;
}

/** @param {DiffRow} row */
function eventOf(row) {
    return row.event ?? row.metric ?? "";
}

/**
 * @param {string} title
 * @param {DiffRow[]} rows
 * @param {import("./table.js").Column<DiffRow>[]} before
 * @param {import("./table.js").Column<DiffRow>[]} [after]
 */
function changesTable(title, rows, before, after = []) {
    return rows.length > 0 && [html("h3", {}, title), table(`Changes: ${title}`, [
        before, changeColumns(rows), after, textColumn("not compared", rows, row => row.obstacle),
    ], rows, {rows: 25})];
}

/** @param {DiffRow[]} rows */
function subjectTables(rows) {
    const functions = rows.filter(row => row.kind === "function");
    const parts = rows.filter(row => row.kind !== "function" && row.kind !== "total");
    return [
        rows.length === 0 && remark("There are no figures to compare."),
        changesTable("Total", rows.filter(row => row.kind === "total"),
            [nameColumn("event", eventOf)]),
        changesTable("Regions and series", parts,
            [nameColumn("part", partText), nameColumn("event", eventOf)]),
        changesTable("Functions", functions,
            [nameColumn("function", row => row.name ?? ""), nameColumn("event", eventOf)], [
                ...amountColumn("old", functions, row => row.old?.samples, "", "samples"),
                ...amountColumn("new", functions, row => row.new?.samples, "", "samples"),
                ...textColumn("module", functions, row => row.module)]),
    ];
}

/** @param {{old?: string, new?: string}} subject */
function subjectTitle({old, new: fresh}) {
    if (old === undefined || fresh === undefined)
        return [isolated(old ?? fresh ?? ""), `, only in ${old === undefined ? "new" : "old"}`];
    return old === fresh ? isolated(old) : [isolated(old), " to ", isolated(fresh)];
}

/** @param {Diff} diff */
function gatesSection({gates = []}) {
    const findings =
        gates.flatMap(({gate, findings: all = []}) => all.map(one => ({gate, ...one})));
    return gates.length > 0 && section("Gates", table("Gates", [
        nameColumn("gate", row => row.gate),
        {...nameColumn("outcome", row => row.outcome), cell: ({outcome}) =>
            html("b", {class: outcome === "within" ? "better" : "worse"}, outcome)},
        nameColumn("finding", row => row.text),
    ], findings));
}

/** @param {Diff} diff */
export function diffSections(diff) {
    const {subjects = [], notes = []} = diff;
    /** @type {[string, Origin][]} */
    const figures = [];
    for (const row of subjects.flatMap(subject => subject.rows ?? []))
        [row.old, row.new].forEach(figure => figure && figures.push([eventOf(row), figure]));
    return [gatesSection(diff), section("Differences",
        [diff.old, diff.new].map(({failure}) => failure && warning(failure)),
        notes.map(note => remark(`Note: ${note}`)),
        inBatches(subjects, 10, subject => [
            subjects.length > 1 && html("h3", {class: "subject"}, subjectTitle(subject)),
            subjectTables(subject.rows ?? [])]),
        footnotes(figures))];
}
