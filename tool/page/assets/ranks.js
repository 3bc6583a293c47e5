// A merged job: how its ranks differ, in total and in each region.
import {bottomAxis, leftAxis, linearScale} from "./axes.js";
import {menu, toolbar} from "./controls.js";
import {factList, fill, html, isolated, named, remark, section, svg, whenSized} from "./dom.js";
import {amountColumn, namesIn, originText, shareColumn, textColumn,
    translationRemark} from "./figures.js";
import {amountText, exact, extent, plotted} from "./numbers.js";
import {regionTree} from "./regions.js";
import {nameColumn, table} from "./table.js";

/**
 * A figure with no spread is unavailable.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => Spread | undefined} spreadOf
 * @param {(row: Row) => Figure | undefined} figureIn
 */
function spreadColumns(rows, spreadOf, figureIn) {
    /** @param {"sum" | "min" | "mean" | "max"} part @returns {import("./table.js").Column<Row>} */
    const column = part => ({
        heading: part,
        key: row => exact(spreadOf(row)?.[part]),
        cell: row => amountText(
            figureIn(row)?.value === null ? null : spreadOf(row)?.[part], figureIn(row)?.unit),
    });
    return [
        column("sum"), column("min"), column("mean"), column("max"),
        shareColumn("imbalance", rows, row => spreadOf(row)?.imbalance),
        amountColumn("least", rows, row => spreadOf(row)?.min_rank, "", "rank"),
        amountColumn("most", rows, row => spreadOf(row)?.max_rank, "", "rank"),
        textColumn("source", rows, row => originText(figureIn(row))),
    ].flat();
}

/** @param {Result} result */
function totalSpreads({counts, ranks}) {
    const events = namesIn([counts]);
    return table("Totals over ranks", [
        nameColumn("event", event => event),
        spreadColumns(events, event => named(ranks?.counts, event), event => named(counts, event)),
    ], events);
}

/** @param {Result} result */
function regionSpreads(result) {
    const events = namesIn((result.regions ?? []).map(region => region.counts));
    const parts = /** @type {const} */ (["counts", "exclusive"]);
    const place = html("div", {}), chosen = {event: 0, part: 0};

    /** @param {Partial<typeof chosen>} change */
    function show(change) {
        Object.assign(chosen, change);
        const event = events[chosen.event], part = parts[chosen.part];
        fill(place, regionTree(result, "Regions over ranks", rows => [
            ...amountColumn("ranks", rows, row => row.ranks?.count),
            ...spreadColumns(rows, row => named(row.ranks?.[part], event),
                row => named(row[part], event)),
        ]));
    }

    show({});
    return events.length > 0 && [html("h3", {}, "In each region"), toolbar(
        menu("Event", events, event => show({event})),
        menu("Counted", ["inclusive", "exclusive"], part => show({part}))), place];
}

/**
 * One bar for each rank, so a missing rank leaves a gap.
 * @param {Rank[]} each
 * @param {number[]} times
 * @param {number | undefined} slowest
 * @param {number} width
 */
function rankBars(each, times, slowest, width) {
    const box = {left: 60, right: width - 16, top: 8, bottom: 128};
    const last = extent(each.map(rank => rank.rank)).most;
    const x = linearScale({least: -0.5, most: last + 0.5}, box.left, box.right, 70);
    const y = linearScale({least: 0, most: extent(times).most}, box.bottom, box.top, 30, "ns");
    x.ticks = x.ticks.filter(([rank]) => Number.isInteger(rank));
    const thickness = Math.min(Math.max(0.8 * (x.at(1) - x.at(0)), 1), 48);
    /** @param {boolean} isSlowest */
    const bars = isSlowest => svg("path", {
        class: isSlowest ? "ranks slowest" : "ranks", "stroke-width": thickness + Number(isSlowest),
        d: each.map(({rank}, index) => (rank === slowest) === isSlowest && times[index] >= 0
            ? `M${x.at(rank)} ${box.bottom}V${y.at(times[index])}` : "").join(""),
    });
    return svg("svg", {width, height: 150, role: "img", "aria-label": "The time of each rank"},
        bottomAxis(x, {...box, top: box.bottom}), leftAxis(y, box), bars(false), bars(true));
}

/** @param {Ranks} ranks */
function eachRank({each = [], slowest}) {
    const isByRegions = slowest?.by === "regions";
    const times = each.map(rank => plotted(isByRegions ? rank.regions_ns : rank.wall_ns));
    const chart = html("div", {class: "plot"});
    whenSized(chart, width => fill(chart, rankBars(each, times, slowest?.rank, width)));
    return [
        html("h3", {}, `${isByRegions ? "Time in regions" : "Wall-time"}, by rank`),
        times.some(time => time >= 0) && chart,
        table("Each rank", [
            amountColumn("rank", each, rank => rank.rank),
            textColumn("host", each, rank => rank.host),
            amountColumn("wall-time", each, rank => rank.wall_ns, "ns"),
            amountColumn("in regions", each, rank => rank.regions_ns, "ns"),
            amountColumn("exit status", each, rank => rank.exit_status),
        ], each, {rows: 8}),
    ];
}

/** @param {Result} result */
export function ranksSection(result) {
    const ranks = result.ranks, slowest = ranks?.slowest, size = result.job?.size;
    return ranks && section("Ranks",
        factList([
            ["merged", amountText(ranks.count) + (size ? ` of ${amountText(size)}` : "")],
            ["hosts", amountText(ranks.hosts)],
            ["slowest", slowest &&
                [`rank ${slowest.rank}`, slowest.host && [" on ", isolated(slowest.host)]]],
        ]),
        totalSpreads(result), regionSpreads(result),
        remark("The imbalance is the maximum over the mean, less 1."),
        translationRemark(Object.values(result.counts ?? {})), eachRank(ranks));
}
