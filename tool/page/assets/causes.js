// Cycles by cause, as a stacked bar for each function, and beside each line of its source.
import {plotted, shareText} from "./axes.js";
import {fill, html, inBatches, isolated, remark} from "./dom.js";

const FIRST_CAUSE_BARS = 15;

/** @param {Amount[]} parts */
function sumOfParts(parts) {
    return parts.reduce((/** @type {number} */ sum, part) => sum + plotted(part), 0);
}

/**
 * Its label has the same in words, for those who cannot tell the colours apart.
 * @param {string[]} names
 * @param {Amount[]} parts
 * @param {number} full the cycles of a bar that fills its room
 */
function stackedBar(names, parts, full) {
    const sum = sumOfParts(parts);
    const pieces = parts.map((part, cause) => ({name: names[cause], cycles: plotted(part)}))
        .filter(({cycles}) => cycles > 0 && cycles >= 0.005 * sum)
        .sort((a, b) => b.cycles - a.cycles);
    const words = pieces.map(({name, cycles}) => `${name} ${shareText(cycles / sum)}`);
    return html("span", {class: "stack", role: "img", "aria-label": words.join(", ") || "none"},
        pieces.map(({name, cycles}, index) => {
            const piece = html("i", {class: `cause-${name}`, title: words[index]},
                cycles > 0.12 * full && name);
            piece.style.width = `${100 * cycles / full}%`;
            return piece;
        }));
}

/**
 * @param {Causes} causes
 * @param {CausesOfFunction} row
 * @param {import("./code.js").Profile} profile
 */
function sourceWithCauses({names}, row, profile) {
    const {spans, notes = []} = profile.code.functions[row.function];
    const byLine = new Map(row.lines.map(([file, line, parts]) => [`${file}:${line}`, parts]));
    const sums = row.lines.map(([, , parts]) => sumOfParts(parts));
    const all = sums.reduce((sum, one) => sum + one, 0);
    const most = sums.reduce((greatest, one) => Math.max(greatest, one), 1);

    /** @param {number} file @param {number} line */
    function lineAt(file, line) {
        const parts = byLine.get(`${file}:${line}`) ?? [], sum = sumOfParts(parts);
        return html("div", {class: "code"}, html("span", {}, sum > 0 && shareText(sum / all)),
            sum > 0 ? stackedBar(names, parts, most) : html("span", {class: "stack"}),
            html("span", {}, String(line)),
            html("code", {}, profile.texts.get(`${file}:${line}`)));
    }

    return [
        profile.excerpts({spans}, lineAt, key => sumOfParts(byLine.get(key) ?? [])),
        notes.map(note => remark(note)),
        spans.length + notes.length === 0 && remark("The result has no source for it."),
    ];
}

/**
 * @param {Causes} causes
 * @param {import("./code.js").Profile} profile
 * @param {import("./memory.js").Memory} memory
 */
export function causesChart(causes, profile, memory) {
    const {names, whole, functions} = causes, total = sumOfParts(whole.parts);
    // The functions have the whole run's scale, unless all would be too small to read.
    const first = sumOfParts(functions[0]?.parts ?? []), most = 3 * first > total ? total : first;

    /** @param {Child} name @param {CauseBar} bar @param {number} full */
    const cells = (name, {parts, ratio}, full) => [name,
        html("span", {}, shareText(sumOfParts(parts) / total)), stackedBar(names, parts, full),
        html("small", {}, ratio === undefined ? "unchecked"
            : `model ${ratio < 1 ? "" : "+"}${Math.round(100 * (ratio - 1))}%`)];

    /** @param {CausesOfFunction} row @param {number} index */
    function opening(row, index) {
        const {name} = profile.code.functions[row.function], own = memory.within(index);
        const source = html("div", {}), isFirst = index === 0;
        const label = html("span", {title: profile.code.names[name]},
            isolated(profile.code.shortNames[name]));
        const details = html("details", {}, html("summary", {}, cells(label, row, most)), source);
        const draw = () => {
            own.keep("flipped", Number(details.open !== isFirst));
            if (details.open && !source.firstChild)
                fill(source, sourceWithCauses(causes, row, profile));
        };
        details.open = isFirst !== Boolean(own.text("flipped"));
        details.addEventListener("toggle", draw);
        draw();
        return details;
    }

    const used = names.filter((_, cause) =>
        [whole, ...functions].some(({parts}) => plotted(parts[cause]) > 0.005 * sumOfParts(parts)));
    return html("div", {class: "causes"},
        html("p", {class: "legend"},
            used.map(name => html("span", {class: `cause-${name}`}, name))),
        html("div", {class: "whole"}, cells(html("span", {}, "whole run"), whole, total)),
        inBatches(functions, FIRST_CAUSE_BARS, opening, memory),
        remark("A function's bar is its share of the run, divided by the model. Beside the " +
            "source are the shares of its modelled cycles."));
}
