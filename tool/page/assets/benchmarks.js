// Benchmarks, one event at a time.
import {comparisonColumns, failureText} from "./comparisons.js";
import {inBatches, menu, toolbar} from "./controls.js";
import {distributionChart} from "./distribution.js";
import {fill, html, isolated, named, remark, section, warning, whenSized} from "./dom.js";
import {amountColumn, figureColumn, figureOf, footnotes, namesIn} from "./figures.js";
import {amountText, plotted} from "./numbers.js";
import {nameColumn, table} from "./table.js";

/** @typedef {import("./distribution.js").Distribution & {comparison?: Comparison}} Measured */

/**
 * @param {Benchmark | undefined} owner
 * @param {string} event
 * @param {string} name
 * @returns {Measured}
 */
function measured(owner, event, name) {
    return {name, figure: figureOf(owner, event), statistics: named(owner?.statistics, event),
        comparison: named(owner?.comparison, event)};
}

/**
 * @param {string} heading
 * @param {Measured[]} rows
 * @param {import("./table.js").TableOptions<Measured>} [options]
 */
function statisticsTable(heading, rows, options) {
    /** @param {"min" | "max"} end */
    const extreme = end => amountColumn(end, rows, row => row.statistics?.[end]).map(column => ({
        ...column,
        cell: (/** @type {Measured} */ row) => amountText(row.statistics?.[end], row.figure?.unit),
    }));
    return table(`Statistics by ${heading}`, [
        nameColumn(heading, row => row.name),
        figureColumn("median", rows, row => row.figure),
        extreme("min"), extreme("max"),
        amountColumn("runs", rows, row => row.statistics?.runs),
        amountColumn("outliers", rows, row => row.statistics?.outliers),
        comparisonColumns(rows, row => row.comparison),
    ], rows, options);
}

/** @param {Measured[]} rows */
function distributionPlot(rows) {
    const plot = html("div", {class: "plot"});
    whenSized(plot, width => fill(plot, distributionChart(rows, width)));
    return rows.some(row => plotted(row.figure?.value) >= 0) && plot;
}

/** @param {Benchmark | undefined} owner */
function allEvents(owner) {
    return statisticsTable("event",
        namesIn([owner?.counts, owner?.metrics]).map(event => measured(owner, event, event)));
}

/** @param {string[]} names @param {(Benchmark | undefined)[]} owners @param {string} event */
function eventView(names, owners, event) {
    const rows = owners.map((owner, index) => measured(owner, event, names[index]));
    const groups = Array.from({length: Math.ceil(rows.length / 20)},
        (_, index) => rows.slice(20 * index, 20 * (index + 1)));
    return [
        inBatches(groups, 1, distributionPlot),
        statisticsTable("benchmark", rows,
            {details: row => () => allEvents(owners[rows.indexOf(row)])}),
        footnotes(rows.flatMap(({figure}) => figure ? [[event, figure]] : [])),
    ];
}

/** @param {Benchmark[]} benchmarks @param {string[]} names */
function benchmarkViews(benchmarks, names) {
    const regions = [...new Set(benchmarks.flatMap(one => one.regions ?? []).map(one => one.name))];
    const events = html("span", {}), place = html("div", {});

    /** @param {number} part 0 for the whole, and then the regions */
    function showPart(part) {
        const owners = benchmarks.map(one =>
            part === 0 ? one : one.regions?.find(region => region.name === regions[part - 1]));
        const choices = namesIn(owners.map(owner => owner?.counts))
            .sort((a, b) => Number(b === "wall-time") - Number(a === "wall-time"));
        /** @param {number} index */
        const showEvent = index => fill(place, eventView(names, owners, choices[index]));
        fill(events, menu("Event", choices, showEvent));
        showEvent(0);
    }

    showPart(0);
    return [toolbar(events, regions.length > 0 &&
        menu("In", ["the whole run", ...regions.map(name => `region ${name}`)], showPart)), place];
}

/** @param {Result} result */
export function benchmarksSection({benchmarks = [], conditions}) {
    const names = benchmarks.map((one, index) => `${index + 1}: ${one.name}`);
    return benchmarks.length > 0 && section("Benchmarks",
        benchmarks.map((one, index) =>
            failureText(one) && warning(isolated(names[index]), ` failed: ${failureText(one)}`)),
        benchmarkViews(benchmarks, names),
        remark("Bars count the runs. Under them are their range, quartiles and median.",
            benchmarks.length > 1 && " Ratios are to benchmark 1.",
            benchmarks.some(one => one.function) && " A function's figures are for one call."),
        conditions && remark(`Conditions: ${conditions}`));
}
