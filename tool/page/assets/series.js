// A series: a line over time for each figure. The charts share one cursor and one zoom.
import {amountText, bottomAxis, digitsText, extent, leftAxis, linearScale,
    plotted} from "./axes.js";
import {button, fill, html, onKeys, remark, setIdle, svg, toolbar, whenSized} from "./dom.js";
import {cellContent} from "./table.js";

/** @typedef {import("./memory.js").Memory} Memory */

/**
 * The samples that show, and the one that is read out.
 * @typedef {{first: number, last: number, cursor: number}} SeriesView
 */

/**
 * A path with a few points for each column of pixels. It keeps every spike, and breaks where a
 * value is missing. A sample on its own becomes a dot.
 * @param {Float64Array} times
 * @param {Float64Array} values
 * @param {Scale} x
 * @param {Scale} y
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

class SeriesChart {
    /**
     * @param {SeriesFigure} figure
     * @param {Section} section
     * @param {Float64Array} times
     * @param {SeriesView} view
     */
    constructor(figure, section, times, view) {
        this.figure = figure;
        this.times = times;
        this.view = view;
        this.values = Float64Array.from(figure.values, plotted);
        this.box = {left: 62, right: 0, top: 8, bottom: 118};
        this.x = this.y = linearScale({least: 0, most: 1}, 0, 1, 1);
        this.marker = svg("g", {class: "cursor"});
        this.reading = html("b", {});
        this.plot = html("div", {class: "plot"});
        this.element = html("figure", {"aria-label": figure.name},
            html("figcaption", {}, html("span", {}, figure.name),
                cellContent(figure.source, section), this.reading),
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
        const percent = figure.percents[at];
        fill(this.reading, this.values[at] >= 0 && percent < 100 &&
            html("small", {}, `(scaled from ${percent}%) `),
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

class SeriesCharts {
    /** @param {Series} series @param {Section} section @param {Memory} memory */
    constructor(series, section, memory) {
        this.memory = memory;
        const times = Float64Array.from(series.times, plotted);
        this.times = series.times;
        this.view = {first: 0, last: times.length - 1, cursor: 0};
        this.charts =
            series.figures.map(figure => new SeriesChart(figure, section, times, this.view));
        this.status = html("output", {});
        this.reset = button("Reset zoom", () => this.zoom(0, Infinity));
        /** @type {number | undefined} the sample at which a drag began */
        this.anchor = undefined;
        const grid = html("div", {class: "charts", tabindex: 0, role: "group",
            "aria-label": `Charts of ${series.name}`}, this.charts.map(chart => chart.element));
        this.listenToKeys(grid);
        this.charts.forEach(chart => this.listenToPointer(chart));
        this.element = html("div", {}, toolbar(this.reset, this.status), grid);
        const last = memory.index("last", times.length) || times.length - 1;
        this.zoom(memory.index("first", last + 1), last);
    }

    /** @param {HTMLElement} grid */
    listenToKeys(grid) {
        const view = this.view;
        /** @param {KeyboardEvent} event */
        const stride = event => event.shiftKey ? Math.ceil((view.last - view.first) / 20) : 1;
        /** @param {number} times */
        const widen = times => {
            const reach = Math.ceil((view.last - view.first) * times / 2);
            this.zoom(view.cursor - reach, view.cursor + reach);
        };
        onKeys(grid, {
            ArrowLeft: event => this.point(view.cursor - stride(event)),
            ArrowRight: event => this.point(view.cursor + stride(event)),
            Home: () => this.point(view.first),
            End: () => this.point(view.last),
            "+": () => widen(0.5),
            "-": () => widen(4),
            Escape: () => this.zoom(0, Infinity),
        });
    }

    /** @param {SeriesChart} chart */
    listenToPointer(chart) {
        chart.plot.addEventListener("pointerdown", event => {
            this.anchor = chart.sampleAt(event);
            chart.plot.setPointerCapture(event.pointerId);
            this.point(this.anchor);
        });
        chart.plot.addEventListener("pointermove", event => this.point(chart.sampleAt(event)));
        chart.plot.addEventListener("pointercancel", () => { this.anchor = undefined; });
        chart.plot.addEventListener("pointerup", event => {
            const to = chart.sampleAt(event), from = this.anchor ?? to;
            this.anchor = undefined;
            if (from !== to)
                this.zoom(Math.min(from, to), Math.max(from, to));
        });
    }

    /** @param {number} first @param {number} last */
    zoom(first, last) {
        const view = this.view;
        view.first = Math.max(first, 0);
        view.last = Math.min(last, this.times.length - 1);
        this.memory.keep("first", view.first);
        this.memory.keep("last", view.last < this.times.length - 1 ? view.last : 0);
        setIdle(this.reset, view.last - view.first === this.times.length - 1);
        this.point(view.cursor);
        this.charts.forEach(chart => chart.draw());
    }

    /** @param {number} sample */
    point(sample) {
        const view = this.view;
        view.cursor = Math.min(Math.max(sample, view.first), view.last);
        this.status.textContent = `Sample ${digitsText(view.cursor)}, at ` +
            `${amountText(this.times[view.cursor], "ns")}; showing ` +
            `${digitsText(view.first)} to ${digitsText(view.last)}`;
        this.charts.forEach(chart => chart.point(this.anchor));
    }
}

/** @param {Series} series @param {Section} section @param {Memory} memory */
export function seriesCharts(series, section, memory) {
    return series.figures.length > 0 && [new SeriesCharts(series, section, memory).element,
        remark("Drag across a chart to zoom. Keys: ← and → move, faster with Shift; + and - " +
            "zoom; Esc resets.")];
}
