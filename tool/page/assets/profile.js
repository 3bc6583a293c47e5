// A profile: its facts, flame graph, functions, lines and data.
import {factList, html, remark, section, warning} from "./dom.js";
import {amountColumn, shareColumn, textColumn} from "./figures.js";
import {flameGraph} from "./flame.js";
import {amountText, plotted} from "./numbers.js";
import {Sources} from "./source.js";
import {nameColumn, table} from "./table.js";

/** @param {Profile} profile */
function profileFacts(profile) {
    return factList([
        ["event", profile.event],
        ["source", profile.source],
        ["period", amountText(profile.period, profile.unit)],
        ["samples", amountText(profile.samples)],
        ["lost", amountText(profile.lost)],
        ["attribution", [profile.attribution, profile.method].filter(Boolean).join(": ")],
    ]);
}

/** @param {Profile} profile */
function profileDoubts({lost, throttled, cut_stacks: cut, samples}) {
    // A few stacks are cut in most runs, as a program starts.
    const cutRemark = plotted(cut) < plotted(samples) / 100 ? remark : warning;
    return [
        plotted(lost) > 0 && warning(`Lost samples (${amountText(lost)}) are in no row, so ` +
            "shares may be off; a larger `--period` loses fewer."),
        plotted(throttled) > 0 && warning("The kernel held sampling back (times: " +
            `${amountText(throttled)}), so samples times period falls short of the count.`),
        plotted(cut) > 0 && cutRemark(`Samples with cut stacks (${amountText(cut)}) are missing ` +
            "from their outer callers."),
    ];
}

/** @param {Profile} profile @param {ProfileRow[]} rows */
function sampleColumns(profile, rows) {
    /** @param {Maybe} samples @param {Maybe} total */
    const part = (samples, total) =>
        samples === undefined ? undefined : plotted(samples) / plotted(total);
    return [
        shareColumn("share", rows, row => part(row.samples, profile.samples)),
        amountColumn("samples", rows, row => row.samples),
        shareColumn("plain", rows, row => part(row.plain_samples, profile.plain_samples)),
        shareColumn("inclusive", rows, row => part(row.inclusive_samples, profile.samples)),
        shareColumn("imbalance", rows, row => row.ranks?.samples?.imbalance),
    ].flat();
}

/** @param {Profile} profile @param {Sources} sources */
function functionsTable(profile, sources) {
    const rows = profile.functions;
    return table("Functions", [
        {...nameColumn("function", row => row.name),
            cell: row => [row.name, row.inlined && html("small", {}, " (inlined)")]},
        sampleColumns(profile, rows),
        textColumn("module", rows, row => row.module),
    ], rows, {
        rows: 15, depth: row => Number(row.inlined),
        details: row => row.source || row.notes ? () => sources.ofFunction(row) : undefined,
    });
}

/** @param {Profile} profile @param {Sources} sources */
function linesTable(profile, sources) {
    const rows = profile.lines;
    /** @param {ProfileRow} row */
    const placeOf = row => row.file_index === undefined
        ? "(no line)" : `${sources.path(row.file_index).split("/").pop()}:${row.line}`;
    if (rows.every(row => row.file_index === undefined))
        return remark("No sample has a source line; build with -g, or install the debug symbols.");
    return table("Lines", [
        nameColumn("line", placeOf),
        sampleColumns(profile, rows),
        textColumn("function", rows, row => row.name),
        textColumn("source", rows, row => sources.text(row)?.trim()).map(column => ({
            ...column,
            cell: (/** @type {ProfileRow} */ row) => html("code", {}, column.cell(row)),
        })),
    ], rows, {
        rows: 15, opensFirst: true,
        details: row => sources.text(row) === undefined ? undefined : () => sources.around(row),
    });
}

/** @param {Profile} profile @param {ProfileRow[]} rows */
function dataTable(profile, rows) {
    return table("Data", [
        nameColumn("data", row => row.name),
        sampleColumns(profile, rows),
        amountColumn("size", rows, row => row.bytes, "bytes"),
        textColumn("module", rows, row => row.module),
    ], rows, {rows: 15});
}

/** @param {Result} result */
export function profileSections({profile}) {
    if (!profile)
        return [];
    const hasSamples = plotted(profile.samples) > 0, sources = new Sources(profile);
    const hasRows = hasSamples || plotted(profile.plain_samples) > 0;
    return [
        section("Profile", profileFacts(profile), profileDoubts(profile),
            hasSamples ? flameGraph(profile.frames) : warning("There are no samples."),
            !profile.has_stacks && remark("It has no stacks; `tallyho profile -g` records them."),
            profile.note && remark(profile.note)),
        hasRows && section("Functions", functionsTable(profile, sources)),
        hasRows && section("Hot lines", linesTable(profile, sources)),
        profile.data && section("Data", dataTable(profile, profile.data)),
    ];
}
