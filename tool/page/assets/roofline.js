// Regions with flops, held against the machine's peak.
import {switcher} from "./controls.js";
import {fill, html, isolated, remark, section, warning, whenSized} from "./dom.js";
import {amountColumn, figureColumn, figureOf, footnotes, scalingText, sourceText,
    textColumn} from "./figures.js";
import {amountText, plotted} from "./numbers.js";
import {sizeText} from "./regions.js";
import {rooflineChart} from "./roofline_chart.js";
import {nameColumn, table} from "./table.js";

const VERDICTS = ["memory-bound", "compute-bound"];

/**
 * No point for a row without a rate.
 * @param {Region} row
 * @param {string} name
 * @param {boolean} isLabelled
 * @returns {import("./roofline_chart.js").RoofPoint[]}
 */
function roofPoint(row, name, isLabelled) {
    const gflops = figureOf(row, "gflops"), intensity = figureOf(row, "flops-per-byte")?.value;
    const {cores = 1, verdict = ""} = row.roofline ?? {};
    const rate = plotted(gflops?.value) / cores;
    if (!gflops || !(rate > 0 && rate < Infinity))
        return [];
    const facts = [amountText(gflops.value, "GFLOP/s"), cores > 1 && `${amountText(cores)} cores`,
        intensity && amountText(intensity, "flops per byte"), verdict, sourceText(gflops),
        scalingText(gflops.coverage)];
    return [{
        rate, intensity: plotted(intensity) || NaN,
        label: isLabelled ? name + (gflops.under_translation ? "*" : "") : "",
        description: `${name}: ${facts.filter(Boolean).join(", ")}`,
        kind: VERDICTS.includes(verdict) ? verdict : "",
    }];
}

/** @param {Peak | undefined} peak @returns {import("./roofline_chart.js").Roofs} */
function roofsOf(peak) {
    /** @param {[string, Maybe][]} rates @returns {[string, number][]} */
    const known = rates =>
        rates.filter(([, rate]) => plotted(rate) > 0).map(([name, rate]) => [name, plotted(rate)]);
    const flops = known(Object.entries(peak?.gflops ?? {}));
    const reads = flops.length > 0 ? Object.entries(peak?.reads ?? {}) : [];
    return {flops, reads: known(reads.map(([name, read]) => [name, read?.gb_per_second]))};
}

/** @param {Peak | undefined} peak @param {import("./roofline_chart.js").RoofPoint[]} points */
function rooflinePlot(peak, points) {
    const plot = html("div", {class: "plot roofline"});
    whenSized(plot, width => fill(plot, rooflineChart(roofsOf(peak), points, width)));
    const kinds = [...VERDICTS, ""].filter(kind => points.some(point => point.kind === kind));
    return points.length > 0 && [plot, html("p", {class: "legend"},
        kinds.map(kind => html("span", {class: kind}, kind || "no verdict")))];
}

/** @param {Region[]} rows */
function rooflineTable(rows) {
    /** @param {string} name */
    const metric = name => figureColumn(name, rows, row => figureOf(row, name));
    return table("Roofline", [
        nameColumn("region", row => row.name),
        metric("gflops"), metric("percent-of-peak"), metric("flops-per-byte"),
        amountColumn("ridge", rows, row => figureOf(row, "ridge")?.value),
        amountColumn("cores", rows, row => row.roofline?.cores),
        textColumn("precision", rows, row => row.roofline?.precision),
        textColumn("level", rows, row => row.roofline?.level),
        textColumn("verdict", rows, row => row.roofline?.verdict),
    ], rows, {rows: 15});
}

/** @param {Peak | undefined} peak @param {Region[]} rows */
function peakRemarks(peak, rows) {
    if (!peak?.gflops)
        return warning(`No peak, and so no roof: ${peak?.reason ?? "the result has none"}`);
    const {flops, reads} = roofsOf(peak);
    const rates = [...flops.map(([name, rate]) => `${name} ${amountText(rate, "GFLOP/s")}`),
        ...reads.map(([name, rate]) => `${name} ${amountText(rate, "GB/s")}`)];
    return [
        peak.busy && warning("The machine was busy when its peak was measured, so it may be too " +
            "low; `tallyho doctor` measures it anew."),
        remark(`The roofs are one core's (${peak.kernel}, ${peak.source}): ${rates.join(", ")}.`,
            rows.some(row => plotted(row.roofline?.cores) > 1) && " A row's rate is divided " +
                "among its cores, which share memory's bandwidth and so may not reach that roof."),
    ];
}

/** @param {Result} result */
export function rooflineSection({regions = [], peak}) {
    const rows = regions.filter(region => figureOf(region, "gflops"));
    const points = rows.flatMap(row => roofPoint(row, row.name, true));
    const sizes = rows.flatMap(row => (row.sizes ?? []).flatMap(size =>
        roofPoint(size, `${row.name}, size ${sizeText(size)}`, false)));
    const others = regions.filter(row => roofPoint(row, "", false).length === 0);
    /** @type {[string, () => Child][]} */
    const views = [["Regions", () => rooflinePlot(peak, points)]];
    if (sizes.length > 0)
        views.push(["With each class of sizes", () => rooflinePlot(peak, [...points, ...sizes])]);
    return rows.length > 0 && section("Roofline", switcher(views), rooflineTable(rows),
        others.length > 0 && remark("Not drawn, since they have no rate of flops: ",
            others.slice(0, 10).map((row, index) => [index > 0 && ", ", isolated(row.name)]),
            others.length > 10 && ` and ${amountText(others.length - 10)} more`),
        peakRemarks(peak, rows), footnotes(rows.flatMap(row => Object.entries(row.metrics ?? {})
            .filter(([name]) => ["gflops", "peak-gflops", "percent-of-peak"].includes(name)))));
}
