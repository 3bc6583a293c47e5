// The charts that are only looked at: the roofline, benchmarks' runs, and the times of ranks.
import {bottomAxis, extent, leftAxis, linearScale, logScale, plotted, realText} from "./axes.js";
import {fill, html, inBatches, menu, plot, remark, svg, switcher, toolbar} from "./dom.js";

/** @typedef {import("./memory.js").Memory} Memory */

// ---- The roofline: one core's limits, and the points under them ----

const LANE_WIDTH = 64, LETTER_WIDTH = 8;

/**
 * Takes the first of the places, as [x, y, width], that touches none already taken.
 * @param {number[][]} taken
 * @param {number[][]} places
 */
function takePlace(taken, places) {
    const free = places.find(([x, y, width]) => !taken.some(([left, top, length]) =>
        Math.abs(y - top) < 13 && x < left + length && left < x + width));
    if (free)
        taken.push(free);
    return free;
}

/**
 * @param {Roofline} roofs
 * @param {Scale} x
 * @param {Scale} y
 * @param {Box} box
 * @param {number} leftmost the intensity at the left edge
 * @param {number} right the last pixel
 */
function roofLines({flops, reads}, x, y, box, leftmost, right) {
    const top = extent(flops.map(([, rate]) => rate)).most;
    const fastest = extent(reads.map(([, rate]) => rate)).most;
    const slope = Math.atan2(y.at(10) - y.at(1), x.at(10) - x.at(1));
    const degrees = slope * 180 / Math.PI;
    /** @param {number} rate */
    const ridgeAt = rate => fastest > 0 ? x.at(rate / fastest) : box.left;
    let lastLabel = {y: -Infinity, end: 0};
    const slopes = [...reads].sort((a, b) => b[1] - a[1]).map(([level, rate]) => {
        const start = y.at(leftmost * rate);
        const label = right < 600 ? level : `${level} ${realText(rate)} GB/s`;
        const shift = (start - lastLabel.y) * Math.cos(slope) < 11 ? lastLabel.end : 8;
        lastLabel = {y: start, end: shift + 6.5 * label.length + 4};
        return [svg("path", {d: `M${box.left} ${start}L${x.at(top / rate)} ${y.at(top)}`}),
            svg("text", {x: shift, y: -4,
                transform: `translate(${box.left} ${start}) rotate(${degrees})`}, label)];
    });
    return svg("g", {class: "roofs"}, slopes, flops.map(([precision, rate]) => [
        svg("path", {d: `M${right} ${y.at(rate)}H${ridgeAt(rate)}`}),
        svg("text", {x: right - 4, y: y.at(rate) - 4, "text-anchor": "end"},
            `${precision} ${realText(rate)}`)]));
}

/**
 * Labels go to the first points, as far as there is room.
 * @param {RoofPoint[]} points
 * @param {(point: RoofPoint) => number[]} placeOf
 * @param {number} width
 * @param {number[][]} reserved the places of other text
 */
function roofMarks(points, placeOf, width, reserved) {
    const taken =
        [...reserved, ...points.slice(0, 60).map(placeOf).map(([x, y]) => [x - 5, y, 10])];
    const labels = points.slice(0, 30).map(point => {
        const [x, y] = placeOf(point);
        const text = point.label.length > 24 ? `${point.label.slice(0, 23)}…` : point.label;
        const length = text.length * LETTER_WIDTH + 6;
        const places = [[x + 9, y], [x - 9 - length, y], [x - length / 2, y - 14],
            [x - length / 2, y + 18]].filter(([left]) => left > 40 && left + length < width);
        const place = text && takePlace(taken, places.map(at => [...at, length]));
        if (!place)
            return null;
        const side = place[1] === y ? Math.sign(place[0] - x) : 0;
        return svg("text", {x: x + 9 * side, y: place[1] + 4, class: "label",
            "text-anchor": ["end", "middle", "start"][side + 1]}, text);
    });
    const marks = points.map(point => {
        const [cx, cy] = placeOf(point);
        return svg("circle", {cx, cy, r: point.label ? 5 : 3, class: point.kind},
            svg("title", {}, point.description));
    });
    return svg("g", {class: "points"}, marks.reverse(), labels);
}

/** @param {Roofline} roofs @param {RoofPoint[]} points @param {number} width */
function rooflinePicture(roofs, points, width) {
    const height = Math.min(Math.max(0.4 * width, 300), 380);
    const lane = points.some(point => !point.intensity) ? LANE_WIDTH : 0;
    const box = {left: 52, right: width - 8 - lane, top: 8, bottom: height - 40};
    const ridges = roofs.flops.flatMap(([, peak]) => roofs.reads.map(([, rate]) => peak / rate));
    const across = extent([1, ...ridges, ...points.map(point => plotted(point.intensity))]);
    const leftmost = across.least / 6;
    const up = extent([...points.map(point => point.rate), ...roofs.flops.map(([, peak]) => peak),
        ...roofs.reads.map(([, rate]) => rate * leftmost)]);
    const x = logScale({least: leftmost, most: across.most * 4}, box.left, box.right, 50);
    const y = logScale({least: up.least / 3, most: up.most * 3.5}, box.bottom, box.top, 30);
    const middle = box.right + lane / 2;
    const label = "The roofline, whose points are in the table";
    return svg("svg", {width, height, role: "img", "aria-label": label},
        lane > 0 && [
            svg("rect", {class: "lane", x: box.right, y: box.top, width: lane,
                height: box.bottom - box.top}),
            svg("text", {x: middle, y: box.bottom + 15, "text-anchor": "middle"}, "unknown")],
        bottomAxis(x, box), leftAxis(y, {...box, right: box.right + lane}),
        svg("text", {x: (box.left + box.right) / 2, y: height - 6, "text-anchor": "middle"},
            "flops per byte"),
        svg("text", {transform: `translate(11 ${box.bottom / 2}) rotate(-90)`,
            "text-anchor": "middle"}, "GFLOP/s per core"),
        roofLines(roofs, x, y, box, leftmost, box.right + lane),
        roofMarks(points, point =>
            [point.intensity ? x.at(point.intensity) : middle, y.at(point.rate)], width,
        roofs.flops.map(([, peak]) => [width - 95, y.at(peak) - 8, 95])));
}

/** @param {Roofline} roofline @param {Memory} memory */
export function rooflineChart(roofline, memory) {
    const {regions, sizes} = roofline;
    /** @param {RoofPoint[]} points */
    const view = points => [
        plot(width => rooflinePicture(roofline, points, width)),
        html("p", {class: "legend"}, [...new Set(points.map(point => point.kind))].sort().reverse()
            .map(kind => html("span", {class: kind}, kind || "no verdict"))),
    ];
    /** @type {[string, () => Child][]} */
    const views = [["Regions", () => view(regions)]];
    if (sizes.length > 0)
        views.push(["With each class of sizes", () => view([...regions, ...sizes])]);
    return regions.length > 0 &&
        [switcher(views, memory), roofline.remark && remark(roofline.remark)];
}

// ---- Runs on one axis: for each benchmark a histogram, and under it a box ----

const BAND_HEIGHT = 76, BIN_WIDTH = 7, TALLEST_BIN = 34, MOST_BANDS = 20;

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

/** @param {number[]} places of a Sample's box, in pixels @param {number} y */
function boxPlot([min, q1, median, q3, max], y) {
    return [
        min <= max && svg("path", {class: "whisker", d: `M${min} ${y}H${max}`}),
        q1 <= q3 && svg("rect", {class: "quartiles", x: q1, y: y - 4, width: q3 - q1, height: 8}),
        median >= 0 && svg("path", {class: "median", d: `M${median} ${y - 7}v14`}),
    ];
}

/** @typedef {{name: string, unit?: string, runs: number[], box: number[]}} Band */

/** @param {Band[]} bands of which at least one has a median @param {number} width */
function runsPicture(bands, width) {
    const {least, most} = extent(bands.flatMap(band => [...band.runs, ...band.box]));
    const margin = (most - least || most || 1) * 0.04;
    const box = {left: 28, right: width - 28, top: 0, bottom: bands.length * BAND_HEIGHT};
    const x = linearScale({least: Math.max(least - margin, 0), most: most + margin}, box.left,
        box.right, 110, bands.find(band => band.unit)?.unit);
    return svg("svg", {width, height: box.bottom + 22, role: "img",
        "aria-label": "The runs of each benchmark; the tables have their statistics"},
    bottomAxis(x, box), bands.map((band, index) => {
        const top = index * BAND_HEIGHT;
        return svg("g", {class: "distribution"},
            svg("text", {class: "label", x: 0, y: top + 14}, band.name),
            !hasMedian(band) && svg("text", {x: box.left, y: top + 44}, "unavailable"),
            histogramBars(band.runs.map(x.at), top + 56), boxPlot(band.box.map(x.at), top + 65));
    }));
}

/** @param {Band} band */
function hasMedian(band) {
    return band.box[2] >= 0;
}

/**
 * @param {Runs} chart
 * @param {string | undefined} region
 * @param {string} event
 * @param {Memory} memory
 */
function runsPlots({benchmarks}, region, event, memory) {
    const bands = benchmarks.map(({name, samples}, index) => {
        const sample = samples.find(one => one.region === region && one.event === event);
        return {name: `${index + 1}: ${name}`, unit: sample?.unit,
            runs: sample?.runs.map(plotted) ?? [], box: sample?.box.map(plotted) ?? []};
    });
    const groups = Array.from({length: Math.ceil(bands.length / MOST_BANDS)},
        (_, index) => bands.slice(MOST_BANDS * index, MOST_BANDS * (index + 1)));
    return inBatches(groups, 1, group => group.some(hasMedian)
        ? plot(width => runsPicture(group, width)) 
        : remark("It is unavailable; the table says why."), memory);
}

/** @param {Runs} chart @param {Memory} memory */
export function runsChart(chart, memory) {
    const samples = chart.benchmarks.flatMap(benchmark => benchmark.samples);
    const regions = [...new Set(samples.map(sample => sample.region))];
    const eventMenu = html("span", {}), place = html("div", {});

    /** @param {number} part an index of `regions`, which keeps the chosen event if it has that */
    function showPart(part) {
        const events = [...new Set(samples.filter(sample => sample.region === regions[part])
            .map(sample => sample.event))]
            .sort((a, b) => Number(b === "wall-time") - Number(a === "wall-time"));
        /** @param {number} index */
        const showEvent = index =>
            fill(place, runsPlots(chart, regions[part], events[index], memory));
        const chosen = Math.max(events.indexOf(memory.text("event")), 0);
        memory.keep("in", part);
        fill(eventMenu, menu("Event", events, chosen, index => {
            memory.keep("event", events[index]);
            showEvent(index);
        }));
        showEvent(chosen);
    }

    const first = memory.index("in", regions.length);
    showPart(first);
    const parts = regions.map(name => name === undefined ? "the whole run" : `region ${name}`);
    return samples.length > 0 && [
        toolbar(eventMenu, regions.length > 1 && menu("In", parts, first, showPart)), place,
        remark("Bars count the runs. Under them are their range, quartiles and median."),
    ];
}

// ---- A bar for each rank ----

/**
 * A missing rank leaves a gap.
 * @param {Ranks} chart
 * @param {number} width
 */
function ranksPicture({each, slowest}, width) {
    const box = {left: 60, right: width - 16, top: 8, bottom: 128};
    const last = extent(each.map(([rank]) => rank)).most;
    const longest = extent(each.map(([, time]) => plotted(time))).most;
    const x = linearScale({least: -0.5, most: last + 0.5}, box.left, box.right, 70);
    const y = linearScale({least: 0, most: longest}, box.bottom, box.top, 30, "ns");
    x.ticks = x.ticks.filter(([rank]) => Number.isInteger(rank));
    const thickness = Math.min(Math.max(0.8 * (x.at(1) - x.at(0)), 1), 48);
    /** @param {boolean} isSlowest */
    const bars = isSlowest => svg("path", {
        class: isSlowest ? "ranks slowest" : "ranks", "stroke-width": thickness + Number(isSlowest),
        d: each.filter(([rank]) => (rank === slowest) === isSlowest)
            .map(([rank, time]) => `M${x.at(rank)} ${box.bottom}V${y.at(plotted(time))}`).join(""),
    });
    return svg("svg", {width, height: 150, role: "img", "aria-label": "The time of each rank"},
        bottomAxis(x, {...box, top: box.bottom}), leftAxis(y, box), bars(false), bars(true));
}

/** @param {Ranks} chart */
export function ranksChart(chart) {
    return chart.each.length > 0 &&
        [html("h3", {}, chart.title), plot(width => ranksPicture(chart, width))];
}
