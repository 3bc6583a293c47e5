// The runs of several benchmarks on one axis: for each a histogram, and under it a box.
import {bottomAxis, linearScale} from "./axes.js";
import {svg} from "./dom.js";
import {extent, plotted} from "./numbers.js";

/** @typedef {{name: string, figure?: Figure, statistics?: Statistics}} Distribution */

const BAND_HEIGHT = 76, BIN_WIDTH = 7, TALLEST_BIN = 34;

/**
 * @param {number[]} places of the runs, in pixels
 * @param {number} floor
 */
function histogramBars(places, floor) {
    /** @type {Map<number, number>} */
    const bins = new Map();
    for (const place of places) {
        const bin = Math.floor(place / BIN_WIDTH);
        bins.set(bin, (bins.get(bin) ?? 0) + 1);
    }
    const step = Math.min(TALLEST_BIN / extent([...bins.values()]).most, 10);
    return [...bins].map(([bin, runs]) => {
        const height = Math.max(runs * step, 2);
        return svg("rect", {class: "bin", x: bin * BIN_WIDTH, y: floor - height,
            width: BIN_WIDTH - 1, height}, svg("title", {}, `runs: ${runs}`));
    });
}

/**
 * From the least run to the greatest, with the quartiles and the median.
 * @param {Distribution} one
 * @param {import("./axes.js").Scale} x
 * @param {number} y
 */
function boxPlot({figure, statistics}, x, y) {
    const [min, q1, median, q3, max] = [statistics?.min, statistics?.q1, figure?.value,
        statistics?.q3, statistics?.max].map(amount => x.at(plotted(amount)));
    return [
        min <= max && svg("path", {class: "whisker", d: `M${min} ${y}H${max}`}),
        q1 <= q3 && svg("rect", {class: "quartiles", x: q1, y: y - 4, width: q3 - q1, height: 8}),
        median >= 0 && svg("path", {class: "median", d: `M${median} ${y - 7}v14`}),
    ];
}

/**
 * @param {Distribution[]} all of which at least one has a value
 * @param {number} width
 */
export function distributionChart(all, width) {
    const runs = all.map(({figure}) => (figure?.runs ?? []).map(plotted));
    const {least, most} = extent([...runs.flat(), ...all.flatMap(({figure, statistics}) =>
        [figure?.value, statistics?.min, statistics?.max].map(plotted))]);
    const margin = (most - least || most || 1) * 0.04;
    const box = {left: 28, right: width - 28, top: 0, bottom: all.length * BAND_HEIGHT};
    const x = linearScale({least: Math.max(least - margin, 0), most: most + margin}, box.left,
        box.right, 110, all.find(one => one.figure?.unit)?.figure?.unit);
    return svg("svg", {width, height: box.bottom + 22, role: "img",
        "aria-label": "The runs of each benchmark; the table has their statistics"},
    bottomAxis(x, box), all.map((one, index) => {
        const top = index * BAND_HEIGHT, median = one.figure?.value ?? null;
        return svg("g", {class: "distribution"},
            svg("text", {class: "label", x: 0, y: top + 14}, one.name),
            median === null && svg("text", {x: box.left, y: top + 44}, "unavailable"),
            histogramBars(runs[index].map(x.at), top + 56), boxPlot(one, x, top + 65));
    }));
}
