// A series' charts, which share one cursor and one zoom.
import {button, inBatches, onKeys, toolbar} from "./controls.js";
import {html, isolated, remark, section, warning} from "./dom.js";
import {footnotes} from "./figures.js";
import {amountText, digitsText, plotted} from "./numbers.js";
import {SeriesChart} from "./series_chart.js";

/** @param {SeriesFigure} figure */
function hasValues(figure) {
    return figure.values.some(value => value !== null);
}

class SeriesCharts {
    /** @param {Series} series */
    constructor(series) {
        const times = Float64Array.from(series.time_ns, plotted);
        this.times = series.time_ns;
        this.view = {first: 0, last: times.length - 1, cursor: 0};
        this.charts = Object.entries({...series.counts, ...series.metrics})
            .filter(([, figure]) => hasValues(figure))
            .map(([name, figure]) => new SeriesChart(name, figure, times, this.view));
        this.status = html("output", {});
        this.reset = button("Reset zoom", () => this.zoom(0, Infinity));
        /** @type {number | undefined} the sample at which a drag began */
        this.anchor = undefined;
        const grid = html("div", {class: "charts", tabindex: 0, role: "group",
            "aria-label": `Charts of ${series.name}`}, this.charts.map(chart => chart.element));
        this.listenToKeys(grid);
        this.charts.forEach(chart => this.listenToPointer(chart));
        this.element = html("div", {}, toolbar(this.reset, this.status), grid);
        this.zoom(0, Infinity);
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
        this.reset.disabled = view.last - view.first === this.times.length - 1;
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

/** @param {Series} series */
function oneSeries(series) {
    const figures = Object.entries({...series.counts, ...series.metrics});
    const absent = figures.filter(([, figure]) => !hasValues(figure)).map(([name]) => name);
    return [
        html("h3", {}, isolated(series.name)),
        plotted(series.dropped) > 0 &&
            warning(`It was full, and dropped ${amountText(series.dropped)} later samples.`),
        series.time_ns.length > 0 ? new SeriesCharts(series).element : remark("It has no samples."),
        absent.length > 0 && remark(`Unavailable in every sample: ${absent.join(", ")}`),
        footnotes(figures),
    ];
}

/** @param {Result} result */
export function seriesSection({series = []}) {
    return series.length > 0 && section("Series", inBatches(series, 4, oneSeries),
        remark("Drag across a chart to zoom. Keys: ← and → move, faster with Shift; + and - " +
            "zoom; Esc resets."));
}
