// One figure of a series, as a line over time.
import {bottomAxis, leftAxis, linearScale} from "./axes.js";
import {fill, html, svg, whenSized} from "./dom.js";
import {scalingText, sourceBadges} from "./figures.js";
import {amountText, extent, plotted} from "./numbers.js";

/**
 * The samples that show, and the one that is read out.
 * @typedef {{first: number, last: number, cursor: number}} SeriesView
 */

/**
 * A path with a few points for each column of pixels. It keeps every spike, and breaks where a
 * value is missing. A sample on its own becomes a dot.
 * @param {Float64Array} times
 * @param {Float64Array} values
 * @param {import("./axes.js").Scale} x
 * @param {import("./axes.js").Scale} y
 */
function linePath(times, values, x, y) {
    let path = "", isJoined = false;
    for (let start = 0, end = 1; start < times.length; start = end++) {
        const column = Math.round(x.at(times[start]));
        while (end < times.length && Math.round(x.at(times[end])) === column)
            end++;
        const part = values.subarray(start, end), {least, most} = extent(part);
        const known = part.filter(value => !Number.isNaN(value));
        if (known.length > 0) {
            const heights = [known[0], least, most, known[known.length - 1]]
                .map(value => y.at(value).toFixed(1));
            const command = isJoined && !Number.isNaN(part[0]) ? "L" : "M";
            path += `${command}${column} ${heights.join("V")}`;
        }
        isJoined = known.length === part.length;
    }
    return path;
}

export class SeriesChart {
    /**
     * @param {string} name
     * @param {SeriesFigure} figure
     * @param {Float64Array} times
     * @param {SeriesView} view
     */
    constructor(name, figure, times, view) {
        this.figure = figure;
        this.times = times;
        this.view = view;
        this.values = Float64Array.from(figure.values, plotted);
        this.box = {left: 62, right: 0, top: 8, bottom: 118};
        this.x = this.y = linearScale({least: 0, most: 1}, 0, 1, 1);
        this.marker = svg("g", {class: "cursor"});
        this.reading = html("b", {});
        this.plot = html("div", {class: "plot"});
        this.element = html("figure", {"aria-label": name},
            html("figcaption", {}, html("span", {}, name), sourceBadges(figure), this.reading),
            this.plot);
        whenSized(this.plot, () => this.draw());
    }

    draw() {
        const {box, view} = this, width = this.plot.clientWidth;
        if (width === 0)
            return;
        const times = this.times.subarray(view.first, view.last + 1);
        const values = this.values.subarray(view.first, view.last + 1);
        const most = Math.max(extent(values).most, 0);
        box.right = width - 22;
        this.x = linearScale(extent(times), box.left, box.right, 55, "ns");
        this.y = linearScale({least: 0, most}, box.bottom, box.top, 22, this.figure.unit);
        fill(this.plot, svg("svg", {width, height: 138, "aria-hidden": "true"},
            bottomAxis(this.x, {...box, top: box.bottom}), leftAxis(this.y, box),
            svg("path", {class: "line", d: linePath(times, values, this.x, this.y)}), this.marker));
        this.point();
    }

    /**
     * Moves the cursor, and shades the samples from `anchor` to it.
     * @param {number} [anchor]
     */
    point(anchor) {
        const {box, figure} = this, at = this.view.cursor, x = this.x.at(this.times[at]);
        const scaling = this.values[at] >= 0 && scalingText(figure.coverages?.[at]);
        fill(this.reading, scaling && html("small", {}, `(${scaling}) `),
            amountText(figure.values[at], figure.unit));
        const from = anchor === undefined ? x : this.x.at(this.times[anchor]);
        fill(this.marker, svg("path", {d: `M${x} ${box.top}V${box.bottom}H${from}V${box.top}Z`}),
            this.values[at] >= 0 && svg("circle", {cx: x, cy: this.y.at(this.values[at]), r: 3.5}));
    }

    /**
     * The sample nearest to a pointer.
     * @param {MouseEvent} event
     */
    sampleAt(event) {
        const x = event.clientX - this.plot.getBoundingClientRect().left;
        /** @param {number} index */
        const distance = index => Math.abs(this.x.at(this.times[index]) - x);
        let nearest = this.view.first;
        for (let index = nearest; index <= this.view.last; index++)
            nearest = distance(index) < distance(nearest) ? index : nearest;
        return nearest;
    }
}
