// Lays the page out: the view of one result, or those of two and of their differences.
import {causesChart} from "./causes.js";
import {ranksChart, rooflineChart, runsChart} from "./charts.js";
import {Profile} from "./code.js";
import {banner, button, html, inBatches, isolated, remark, switcher, warning} from "./dom.js";
import {Memory} from "./memory.js";
import {seriesCharts} from "./series.js";
import {facts, footnoteMark, table, tiles} from "./table.js";

const FIRST_BLOCKS = 30, FIRST_FOOTNOTES = 10;

/**
 * @param {Block} block
 * @param {Section} section
 * @param {Profile | undefined} profile
 * @param {Memory} memory
 */
function blockContent(block, section, profile, memory) {
    switch (block.kind) {
    case "heading": return html("h3", {}, isolated(block.text));
    case "remark": return remark(block.label && `${block.label}: `, block.text);
    case "warning": return warning(block.text);
    case "passed": return banner(block.kind, "Passed", block.text);
    case "failed": return banner(block.kind, "Failed", block.text);
    case "table": return table(block, section, memory, opening => profile?.opener(opening));
    case "tiles": return tiles(block, section);
    case "facts": return facts(block, section);
    case "roofline": return rooflineChart(block, memory);
    case "series": return seriesCharts(block, section, memory);
    case "runs": return runsChart(block, memory);
    case "ranks": return ranksChart(block);
    case "causes": return profile && causesChart(block, profile, memory);
    case "flame": return profile?.flameGraph(memory);
    }
}

/** @param {Section} section @param {Profile | undefined} profile @param {Memory} memory */
function sectionContent(section, profile, memory) {
    /**
     * An edited result may break one, which must cost no other.
     * @param {Block} block
     * @param {number} index
     */
    function guarded(block, index) {
        try {
            return blockContent(block, section, profile, memory.within(index));
        } catch (error) {
            return html("div", {"aria-label": "Not shown"},
                warning(`A part of the result cannot be shown: ${error}`));
        }
    }

    return [
        inBatches(section.blocks, FIRST_BLOCKS, guarded, memory),
        inBatches(section.footnotes, FIRST_FOOTNOTES, (text, index) =>
            remark(footnoteMark(index + 1, section), text), memory.within("notes")),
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

/** @param {View} view @param {Memory} memory */
function viewContent({sections: [top, ...others], code}, memory) {
    const profile = code && new Profile(code);
    const sections = others.map((section, index) =>
        html("section", {"aria-label": section.title, tabindex: -1},
            html("h2", {}, section.title),
            sectionContent(section, profile, memory.within(index + 1))));
    return [sectionContent(top, profile, memory.within(0)), navigation(sections), sections];
}

/** @param {Contents} contents */
function showPage({names: paths, views}) {
    const isAlone = views.length === 1, names = isAlone ? [views[0].title ?? ""] : paths;
    document.title = `tallyho: ${names.join(" to ")}`;
    document.body.append(html("main", {},
        html("h1", {}, html("span", {class: "brand"}, "tallyho"),
            html("code", {}, names.map((name, index) => [index > 0 && " → ", isolated(name)]))),
        switcher(views.map(view => [view.label, memory => [
            !isAlone && view.title && html("p", {}, html("code", {}, view.title)),
            viewContent(view, memory),
        ]]), new Memory(new URLSearchParams(location.hash.slice(1))))));
}

/**
 * A browser leaves a control where it is if it is in the window, even under the bar of sections or
 * a table's first column.
 * @param {FocusEvent} event
 */
function uncoverFocus({target}) {
    if (!(target instanceof HTMLElement) || !target.matches(":focus-visible"))
        return;
    const scroller = target.closest(".scroller"), cell = target.closest("th, td");
    const first = cell?.parentElement?.firstElementChild;
    if (scroller && first && first !== cell)
        scroller.scrollLeft -= Math.max(
            first.getBoundingClientRect().right - target.getBoundingClientRect().left + 4, 0);
    const bar = target.closest("section")?.parentElement?.querySelector("nav");
    const covered = (bar?.getBoundingClientRect().bottom ?? 0) - target.getBoundingClientRect().top;
    if (bar && covered > 0 && target.offsetHeight < innerHeight)
        scrollBy(0, -covered - 4);
}

showPage(JSON.parse(document.getElementById("contents")?.textContent ?? ""));
document.addEventListener("focusin", uncoverFocus);
addEventListener("hashchange", () => location.reload());
