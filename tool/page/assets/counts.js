// The command's own counts and metrics.
import {html, named, section} from "./dom.js";
import {footnotes, sourceBadges, valueText} from "./figures.js";

/** @param {string} name @param {Figure} figure @param {string} [meaning] */
function tile(name, figure, meaning) {
    const value = valueText(figure);
    return html("div", {class: (value.textContent ?? "").length > 14 ? "tile wide" : "tile"},
        html("dt", {}, name),
        html("dd", {class: "value"}, value),
        html("dd", {}, sourceBadges(figure)),
        meaning && html("dd", {}, html("small", {}, meaning)));
}

/** @param {Result} result @param {ByName<string>} meanings */
export function countsSection(result, meanings) {
    const counts = Object.entries(result.counts ?? {});
    const metrics = Object.entries(result.metrics ?? {});
    return counts.length + metrics.length > 0 && section("Counts",
        html("dl", {class: "tiles"},
            counts.map(([name, figure]) => tile(name, figure)),
            metrics.map(([name, figure]) => tile(name, figure, named(meanings, name)))),
        footnotes([...counts, ...metrics]));
}
