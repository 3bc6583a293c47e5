// The roofline's picture: one core's limits, and the points under them.
import {bottomAxis, leftAxis, logScale} from "./axes.js";
import {svg} from "./dom.js";
import {extent, realText} from "./numbers.js";

/**
 * @typedef {object} RoofPoint
 * @property {string} label
 * @property {string} description
 * @property {string} kind its CSS classes
 * @property {number} intensity in flops per byte, or NaN without bytes
 * @property {number} rate in GFLOP/s for each core
 */
/** @typedef {{flops: [string, number][], reads: [string, number][]}} Roofs */
/** @typedef {import("./axes.js").Scale} RoofScale */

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
 * @param {Roofs} roofs
 * @param {RoofScale} x
 * @param {RoofScale} y
 * @param {import("./axes.js").Box} box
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

/** @param {Roofs} roofs @param {RoofPoint[]} points @param {number} width */
export function rooflineChart(roofs, points, width) {
    const height = Math.min(Math.max(0.4 * width, 300), 380);
    const lane = points.some(point => !point.intensity) ? LANE_WIDTH : 0;
    const box = {left: 52, right: width - 8 - lane, top: 8, bottom: height - 40};
    const ridges = roofs.flops.flatMap(([, peak]) => roofs.reads.map(([, rate]) => peak / rate));
    const across = extent([1, ...ridges, ...points.map(point => point.intensity)]);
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
            svg("text", {x: middle, y: box.bottom + 15, "text-anchor": "middle"}, "no bytes")],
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
