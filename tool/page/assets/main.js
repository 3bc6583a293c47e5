// Lays the page out: the view of one result, or those of two and of their differences.
import {ranksChart, rooflineChart, runsChart} from "./charts.js";
import {button, html, inBatches, isolated, remark, switcher, warning} from "./dom.js";
import {flameGraph, Sources} from "./profile.js";
import {seriesCharts} from "./series.js";
import {facts, footnoteMark, table, tiles} from "./table.js";

const FIRST_BLOCKS = 30, FIRST_FOOTNOTES = 10;

/** @param {Block} block @param {Section} section @param {Sources | undefined} sources */
function blockContent(block, section, sources) {
    switch (block.kind) {
    case "heading": return html("h3", {}, isolated(block.text));
    case "remark": return remark(block.label && `${block.label}: `, block.text);
    case "warning": return warning(block.text);
    case "table": return table(block, section, listing => sources?.opener(listing));
    case "tiles": return tiles(block, section);
    case "facts": return facts(block, section);
    case "roofline": return rooflineChart(block);
    case "series": return seriesCharts(block, section);
    case "runs": return runsChart(block);
    case "ranks": return ranksChart(block);
    case "flame": return flameGraph(block);
    }
}

/** @param {Section} section @param {Sources | undefined} sources */
function sectionContent(section, sources) {
    /** @param {Block} block An edited result may break one, which must cost no other. */
    function guarded(block) {
        try {
            return blockContent(block, section, sources);
        } catch (error) {
            return html("div", {"aria-label": "Not shown"},
                warning(`A part of the result cannot be shown: ${error}`));
        }
    }

    return [
        inBatches(section.blocks, FIRST_BLOCKS, guarded),
        inBatches([...section.footnotes.entries()], FIRST_FOOTNOTES,
            ([index, text]) => remark(footnoteMark(index + 1, section), text)),
        section.mark && remark(`* ${section.mark}`),
    ];
}

/** @param {HTMLElement[]} sections */
function navigation(sections) {
    return sections.length > 1 && html("nav", {"aria-label": "Sections"}, sections.map(target =>
        button(target.getAttribute("aria-label"), () => {
            target.scrollIntoView();
            target.focus({preventScroll: true});
        })));
}

/** @param {View} view */
function viewContent({sections: [top, ...others], sources: files}) {
    const sources = files && new Sources(files);
    const sections = others.map(section =>
        html("section", {"aria-label": section.title, tabindex: -1},
            html("h2", {}, section.title), sectionContent(section, sources)));
    return [sectionContent(top, sources), navigation(sections), sections];
}

/** @param {Contents} contents */
function showPage({names: paths, views}) {
    const isAlone = views.length === 1, names = isAlone ? [views[0].title ?? ""] : paths;
    document.title = `tallyho: ${names.join(" to ")}`;
    document.body.append(html("main", {},
        html("h1", {}, html("span", {class: "brand"}, "tallyho"),
            html("code", {}, names.map((name, index) => [index > 0 && " → ", isolated(name)]))),
        switcher(views.map(view => [view.label, () => [
            !isAlone && view.title && html("p", {}, html("code", {}, view.title)),
            viewContent(view),
        ]]))));
}

showPage(JSON.parse(document.getElementById("contents")?.textContent ?? ""));
