// The tree of regions, and under each its threads and sizes.
import {switcher} from "./controls.js";
import {html, named, remark, section} from "./dom.js";
import {amountColumn, figureColumn, figureOf, footnotes, namesIn, shareColumn} from "./figures.js";
import {amountText, digitsText} from "./numbers.js";
import {nameColumn, table} from "./table.js";

/** @typedef {import("./table.js").Column<Region>} RegionColumn */

/** The roofline's table has these. */
const PEAK_METRICS = ["peak-gflops", "percent-of-peak", "ridge"];

/** @param {Region[]} rows */
function timeColumns(rows) {
    return [
        amountColumn("calls", rows, row => row.calls),
        figureColumn("inclusive", rows, row => row.counts?.["wall-time"]),
        shareColumn("share", rows, row => row.inclusive_share),
        figureColumn("exclusive", rows, row => row.exclusive?.["wall-time"]),
        shareColumn("share", rows, row => row.share),
        ...["min", "p50", "p99", "max"].map(name =>
            amountColumn(name, rows, row => row.call_ns?.[name], "ns", "per call")),
    ].flat();
}

/** @param {Region[]} rows */
function inclusiveColumns(rows) {
    return namesIn([...rows.map(row => row.counts), ...rows.map(row => row.metrics)])
        .filter(name => !PEAK_METRICS.includes(name))
        .flatMap(name => figureColumn(name, rows, row => figureOf(row, name)));
}

/** @param {Region[]} rows */
function exclusiveColumns(rows) {
    return namesIn(rows.map(row => row.exclusive))
        .flatMap(name => figureColumn(name, rows, row => named(row.exclusive, name)));
}

/** @param {SizeClass} size */
export function sizeText({from, to}) {
    if (to === 0)
        return "no work";
    return from === to ? digitsText(from) : `${digitsText(from)}–${digitsText(to)}`;
}

/** @param {SizeClass[]} sizes */
function sizesTable(sizes) {
    return table("Sizes", [
        {heading: "size", isText: true, key: size => Number(size.from), cell: sizeText},
        timeColumns(sizes),
        ...["gflops", "percent-of-peak"].map(name =>
            figureColumn(name, sizes, size => figureOf(size, name))),
    ], sizes);
}

/** @param {Thread[]} threads */
function threadsTable(threads) {
    /** @param {Thread} thread */
    const nameOf = ({name, tid, merged}) =>
        merged ? `${merged} threads` : `${tid ?? ""} ${name ?? ""}`;
    return table("Threads", [
        nameColumn("thread", nameOf),
        amountColumn("calls", threads, thread => thread.calls),
        inclusiveColumns(threads),
    ], threads, {rows: 10});
}

/** @param {Region} region */
function regionDetails({sizes = [], threads = []}) {
    const hasThreads = threads.length > 1 || threads.some(thread => thread.merged);
    return sizes.length > 0 || hasThreads
        ? () => [sizesTable(sizes), hasThreads && threadsTable(threads)] : undefined;
}

/** @param {Region} region */
function regionName({name, open}) {
    return [name, Boolean(open) && html("span", {class: "badge doubt"}, "not ended")];
}

/**
 * The regions as a tree, with the columns that `columnsOf` gives for them.
 * @param {Result} result
 * @param {string} label
 * @param {(rows: Region[]) => RegionColumn[]} columnsOf
 * @param {(region: Region) => (() => Child) | undefined} [details]
 */
export function regionTree({regions = [], regions_total: total}, label, columnsOf, details) {
    return table(label, [
        {...nameColumn("region", region => region.name), cell: regionName},
        columnsOf(total ? [...regions, total] : regions),
    ], regions, {depth: region => region.depth ?? 0, total, details});
}

/** @param {Result} result @param {Region[]} regions */
function regionRemarks({probe_cost: cost}, regions) {
    const costs = Object.entries(cost?.counts ?? {}).map(([name, {value, unit}]) =>
        amountText(value, unit) + (name === "wall-time" ? "" : ` ${name}`));
    const figures =
        regions.flatMap(region => Object.entries({...region.counts, ...region.metrics}));
    return [
        regions.some(region => region.open) && remark("A region that had not ended has its time " +
            "so far, and its other counts up to its thread's last probe."),
        costs.length > 0 && remark(`The figures include the probes: ${costs.join(", ")} a call.`),
        footnotes(figures.filter(([name]) => !PEAK_METRICS.includes(name))),
    ];
}

/** @param {Result} result */
export function regionsSection(result) {
    const regions = result.regions;
    if (!regions?.length)
        return regions && section("Regions", remark("No region has run."));
    /**
     * @param {string} label
     * @param {(rows: Region[]) => RegionColumn[]} columnsOf
     * @returns {[string, () => Child]}
     */
    const view = (label, columnsOf) =>
        [label, () => regionTree(result, label, columnsOf, regionDetails)];
    return section("Regions", switcher([
        view("Time", timeColumns),
        view("Inclusive counts", inclusiveColumns),
        view("Exclusive counts", exclusiveColumns),
    ]), regionRemarks(result, regions));
}
