// Lays the page out: one result, or two with their differences.
import {benchmarksSection} from "./benchmarks.js";
import {failureText} from "./comparisons.js";
import {button, inBatches, switcher} from "./controls.js";
import {countsSection} from "./counts.js";
import {diffSections} from "./diff.js";
import {factList, html, isolated, section, warning} from "./dom.js";
import {amountText} from "./numbers.js";
import {profileSections} from "./profile.js";
import {ranksSection} from "./ranks.js";
import {regionsSection} from "./regions.js";
import {rooflineSection} from "./roofline.js";
import {seriesSection} from "./series.js";

/** @param {Result} result */
function resultFacts({machine, job, cache_model: model, path, version}) {
    return factList([
        ["result", path],
        ["rank", amountText(job?.rank)],
        ["host", machine?.host],
        ["cpu", machine?.cpu],
        ["cpus", amountText(machine?.cpus)],
        ["kernel", [machine?.kernel, machine?.architecture].filter(Boolean).join(" ")],
        ["cache model", model?.geometry],
        ["tallyho", version],
    ]);
}

/** @param {HTMLElement[]} sections */
function navigation(sections) {
    return sections.length > 1 && html("nav", {"aria-label": "Sections"}, sections.map(target =>
        button(target.getAttribute("aria-label"), () => {
            target.scrollIntoView();
            target.focus({preventScroll: true});
        })));
}

/**
 * The reader does not check every field, so an edited one costs its own section and no other.
 * @param {() => Child} build
 * @returns {HTMLElement[]}
 */
function guarded(build) {
    try {
        return [build()].flat().filter(/** @returns {part is HTMLElement} */ part =>
            part instanceof HTMLElement);
    } catch (error) {
        return [section("Not shown", warning(`A part of the result cannot be shown: ${error}`))];
    }
}

/** @param {Result} result @param {ByName<string>} meanings */
function resultView(result, meanings) {
    const sections = [countsSection, ranksSection, benchmarksSection, regionsSection,
        rooflineSection, seriesSection, profileSections,
    ].flatMap(build => guarded(() => build(result, meanings)));
    return [
        guarded(() => resultFacts(result)),
        failureText(result) && warning(`The command failed: ${failureText(result)}`),
        result.interrupted && warning("The runs were interrupted."),
        inBatches(result.warnings ?? [], 10, text => warning(text)),
        navigation(sections), sections,
    ];
}

/** @param {Contents} contents */
function showPage({results, diff, meanings}) {
    const [first, second] = results;
    const names = diff ? [first.path, second.path] : [first.command || first.path];
    /** @param {Result} result */
    const side = result =>
        [html("p", {}, html("code", {}, result.command)), resultView(result, meanings)];
    document.title = `tallyho: ${names.join(" to ")}`;
    document.body.append(html("main", {},
        html("h1", {}, html("span", {class: "brand"}, "tallyho"),
            html("code", {}, names.map((name, index) => [index > 0 && " → ", isolated(name)]))),
        diff ? switcher([
            ["Differences", () => guarded(() => diffSections(diff))],
            ["Old", () => side(first)],
            ["New", () => side(second)],
        ]) : resultView(first, meanings)));
}

showPage(JSON.parse(document.getElementById("contents")?.textContent ?? ""));
