// The one table. It sorts, filters and folds, has a tab for each group of columns, and builds only
// the rows that show. Rows may form a tree of any depth, so nothing here recurses.
import {digitsText, exact, plotted} from "./axes.js";
import {button, fill, html, searchField, switcher, toolbar} from "./dom.js";

const DEEPEST_INDENT = 12, LONGEST_UNWRAPPED = 40, LONGEST_IN_TILE = 14, MOST_COLUMNS = 11;
/** A table of up to SHORT_TABLE rows shows them all. A longer one starts with FIRST_ROWS. */
const SHORT_TABLE = 40, FIRST_ROWS = 20, MORE_ROWS = 200, FIRST_PARTS = 50;

// ---- Cells ----

/** @param {Cell | undefined} cell */
function cellText(cell) {
    return Array.isArray(cell) ? cell[0] : cell || "";
}

/** @param {number | undefined} number @param {Section} section */
export function footnoteMark(number, {footnotes}) {
    return number !== undefined &&
        html("span", {class: "note", "data-note": number, title: footnotes[number - 1]});
}

/** @param {number} share NaN leaves a gap of the same width @param {string} [tone] */
function shareBar(share, tone = "") {
    const bar = html("span", {});
    bar.style.width = `${100 * Math.min(Math.abs(share), 1)}%`;
    return html("span", {class: `bar ${Number.isNaN(share) ? "absent" : tone}`,
        "aria-hidden": "true"}, bar);
}

/** @param {string} text @param {Look} look @param {Section} section */
function sourceBadges(text, {scaling}, {mark}) {
    return [
        html("span", {class: text === "unavailable" ? "badge absent" : "badge",
            title: text.endsWith("*") ? mark : undefined}, text),
        scaling && html("span", {class: "badge doubt"}, scaling),
    ];
}

/**
 * What sets a number apart from its column goes first, so that digits line up.
 * @param {Cell | undefined} cell
 * @param {Section} section
 * @returns {Child}
 */
export function cellContent(cell, section) {
    if (!Array.isArray(cell))
        return cell || null;
    const [text, value, index] = cell, look = section.looks[index];
    const footnote = footnoteMark(look.footnote, section);
    if (look.kind === "source")
        return [sourceBadges(text, look, section), footnote];
    if (look.kind === "text" || look.kind === "bars")
        return [html("span", {class: look.tone ?? look.kind}, text), footnote];
    const marks = [look.source, look.scaling].filter(Boolean).join(", ");
    const title = look.kind === "amount" && value !== null
        ? `${digitsText(value)} ${look.unit ?? ""}`.trim() : undefined;
    return [marks && html("small", {}, `(${marks}) `), footnote,
        html("span", {class: look.tone, title}, text),
        look.kind === "share" && shareBar(plotted(value), look.tone)];
}

// ---- The order of rows ----

/**
 * @typedef {object} RowNode
 * @property {Row} row
 * @property {number} place in the order given
 * @property {number} level how far it is indented
 * @property {RowNode | undefined} parent
 * @property {RowNode[]} children which show unless it is collapsed
 * @property {RowNode[]} parts which show if it is open
 * @property {boolean} isCollapsed
 * @property {boolean} isOpen
 */
/** @typedef {(a: RowNode, b: RowNode) => number} RowOrder */

/**
 * A row belongs to the last one before it that is less deep. Of rows that have the same depth, a
 * title is the least deep, and a part the deepest.
 * @param {Row[]} rows
 */
function rowNodes(rows) {
    /** @param {Row} row */
    const depthOf = ({kind, depth = 0}) =>
        3 * depth + Number(kind === "part") - Number(kind === "title");
    /** @type {RowNode | undefined} */
    let last;
    return rows.map((row, place) => {
        let parent = last;
        while (parent && (row.kind === "total" || depthOf(parent.row) >= depthOf(row)))
            parent = parent.parent;
        /** @type {RowNode} */
        const node = {row, place, level: parent ? parent.level + 1 : 0, parent, children: [],
            parts: [], isCollapsed: false, isOpen: Boolean(row.isOpen)};
        return last = node;
    });
}

/**
 * The trees of those rows that have something to show, or lead to one that has.
 * @param {Row[]} rows
 * @param {(row: Row) => boolean} isWanted
 */
function rowTrees(rows, isWanted) {
    const nodes = rowNodes(rows), wanted = new Set(nodes.filter(node => isWanted(node.row)));
    wanted.forEach(node => node.parent && wanted.add(node.parent));
    const all = nodes.filter(node => wanted.has(node));
    for (const node of all)
        node.parent?.[node.row.kind === "part" ? "parts" : "children"].push(node);
    return all;
}

/**
 * A missing value is NaN or "".
 * @param {Cell | undefined} cell
 * @param {Column} column
 */
function sortKey(cell, column) {
    return column.isText ? cellText(cell) : exact(Array.isArray(cell) ? cell[1] : null);
}

/**
 * Missing values come last in both directions, since they are not 0. Totals stay at the end.
 * @param {(number | bigint | string)[]} keys by place
 * @param {number} direction 1 or -1
 * @returns {RowOrder}
 */
function rowOrder(keys, direction) {
    /** @param {RowNode} node */
    const lateness = ({row, place}) =>
        row.kind === "total" ? 2 : Number(keys[place] === "" || Number.isNaN(keys[place]));
    return (first, second) => {
        const a = keys[first.place], b = keys[second.place];
        return lateness(first) - lateness(second) ||
            direction * (Number(a > b) - Number(a < b)) || first.place - second.place;
    };
}

/**
 * The rows that show, each before its parts and its children.
 * @param {RowNode[]} roots
 * @param {RowOrder} order
 * @param {boolean} withChildren
 */
function flattened(roots, order, withChildren) {
    /** @type {RowNode[]} */
    const shown = [], waiting = [...roots].sort(order).reverse();
    /** @param {RowNode[]} nodes */
    const wait = nodes => [...nodes].sort(order).reverse().forEach(node => waiting.push(node));
    for (let node = waiting.pop(); node; node = waiting.pop()) {
        shown.push(node);
        if (withChildren && !node.isCollapsed)
            wait(node.children);
        if (node.isOpen)
            wait(node.parts);
    }
    return shown;
}

// ---- The table ----

/** @typedef {(chart: Listing) => (() => Child) | undefined} ChartOpener */

class Table {
    /**
     * @param {TableBlock} block
     * @param {number[]} shown the indexes of its columns to show, from the one of names on
     * @param {Section} section
     * @param {ChartOpener} opener
     */
    constructor(block, shown, section, opener) {
        this.block = block;
        this.shown = shown;
        this.section = section;
        this.opener = opener;
        const figures = shown.length > 1 ? shown.slice(1) : shown;
        const all = rowTrees(block.rows, row => figures.some(at => row.cells[at]));
        /** @param {RowNode} node */
        const isFoot = node =>
            node.row.kind === "total" && !node.parts.length && !node.children.length;
        this.foot = all.filter(isFoot);
        this.all = all.filter(node => !isFoot(node) && !(node.parent && node.row.kind === "part"));
        this.isTree = this.all.some(node => node.parent);
        /** @type {RowOrder} */
        this.order = (first, second) => first.place - second.place;
        this.filter = "";
        this.limit = this.all.length > SHORT_TABLE ? FIRST_ROWS : MORE_ROWS;
        this.body = html("tbody", {});
        this.headings = shown.map(at => this.heading(at));
        this.more = button("", () => {
            this.limit += MORE_ROWS;
            this.draw();
        }, {class: "more"});
    }

    /** @param {number} at */
    heading(at) {
        const {heading, subheading, source, footnote, isText} = this.block.columns[at];
        const cell = html("th", {scope: "col", class: isText ? "text" : undefined});
        const lower = subheading ? subheading + (source?.endsWith("*") ? "*" : "") : source;
        const label = [heading, footnoteMark(footnote, this.section),
            lower && html("small", {title: source}, lower)];
        fill(cell, (heading || lower) && button(label, () => this.sort(cell, at)));
        return cell;
    }

    /** @param {Element} heading @param {number} at */
    sort(heading, at) {
        const column = this.block.columns[at], before = heading.getAttribute("aria-sort");
        const falls = before ? before === "ascending" : !column.isText;
        this.headings.forEach(other => other.removeAttribute("aria-sort"));
        heading.setAttribute("aria-sort", falls ? "descending" : "ascending");
        const keys = this.block.rows.map(row => sortKey(row.cells[at], column));
        this.order = rowOrder(keys, falls ? -1 : 1);
        this.draw();
    }

    /**
     * @param {RowNode} node
     * @param {"isCollapsed" | "isOpen"} flag
     * @param {Child} label
     * @param {import("./dom.js").Attributes} attributes
     */
    toggle(node, flag, label, attributes) {
        const id = `${flag}-${node.place}`, isExpanded = node[flag] === (flag === "isOpen");
        return button(label, () => {
            node[flag] = !node[flag];
            if (flag === "isOpen" && node.isOpen)
                this.limit += Math.min(node.parts.length, FIRST_PARTS);
            this.draw();
            /** @type {HTMLElement} */ (this.body.querySelector(`[data-id=${id}]`)).focus();
        }, {...attributes, "data-id": id, "aria-expanded": String(isExpanded)});
    }

    /** @param {RowNode} node @param {boolean} opens */
    name(node, opens) {
        const label = cellContent(node.row.cells[0], this.section);
        const name = html("div", {class: "name"},
            this.isTree && (node.children.length > 0 && !this.filter
                ? this.toggle(node, "isCollapsed", "", {class: "fold", "aria-label": "Rows inside"})
                : html("span", {class: "fold"})),
            opens ? this.toggle(node, "isOpen", label, {class: "opener"})
                : html("span", {}, label));
        const level = this.filter ? Number(node.row.kind === "part") : node.level;
        name.style.marginLeft = `${Math.min(level, DEEPEST_INDENT)}em`;
        return name;
    }

    /** @param {Row} row @param {number} at */
    cell(row, at) {
        const {isText, isCode, hasBars} = this.block.columns[at], cell = row.cells[at];
        const content = cellContent(cell, this.section);
        const element = html("td", {}, isCode ? html("code", {}, content) : content,
            hasBars && Array.isArray(cell) &&
                shareBar(plotted(cell[1]) / 100, this.section.looks[cell[2]].tone ?? "plain"));
        element.classList.toggle("text", Boolean(isText));
        element.classList.toggle("long", cellText(cell).length > LONGEST_UNWRAPPED);
        return element;
    }

    /** @param {RowNode} node */
    row(node) {
        const {row} = node, chart = row.chart && this.opener(row.chart), span = this.shown.length;
        const isTitle = row.kind === "title";
        return [
            html("tr", {class: row.kind},
                html("th", {scope: "row", class: "text", colspan: isTitle ? span : undefined},
                    this.name(node, Boolean(chart) || node.parts.length > 0)),
                !isTitle && this.shown.slice(1).map(at => this.cell(row, at))),
            chart && node.isOpen && html("tr", {class: "details"},
                html("td", {colspan: span}, html("div", {}, chart()))),
        ];
    }

    /** @param {RowNode} node */
    passes(node) {
        return [node, ...node.parts].some(({row}) => this.shown.some(at =>
            this.block.columns[at].isText &&
            cellText(row.cells[at]).toLowerCase().includes(this.filter)));
    }

    draw() {
        const roots = this.all.filter(node => this.filter ? this.passes(node) : !node.parent);
        const nodes = flattened(roots, this.order, !this.filter);
        fill(this.body, nodes.slice(0, this.limit).map(node => this.row(node)));
        this.more.hidden = nodes.length <= this.limit;
        this.more.textContent =
            `Show more (${digitsText(Math.max(nodes.length - this.limit, 0))} left)`;
    }

    /** @param {string} label */
    build(label) {
        const search = searchField("Filter", text => {
            this.filter = text;
            this.draw();
        });
        this.draw();
        return html("div", {class: "table"}, this.all.length > FIRST_ROWS && toolbar(search),
            html("div", {class: "scroller"}, html("table", {"aria-label": label},
                html("thead", {}, html("tr", {}, this.headings)), this.body,
                html("tfoot", {}, this.foot.map(node => this.row(node))))),
            this.more);
    }
}

/**
 * Columns of no group have a tab with the table's own name. Groups join it for as long as they fit.
 * @param {TableBlock} block
 * @returns {[string, number[]][]} each tab's label, and the indexes of its columns
 */
function tabsOf({name, columns}) {
    const all = [...columns.keys()].slice(1), groups = new Set(all.map(at => columns[at].group));
    /** @param {(string | undefined)[]} wanted */
    const columnsOf = wanted => [0, ...all.filter(at => wanted.includes(columns[at].group))];
    const others = [...groups].flatMap(group => group ?? []);
    /** @type {(string | undefined)[]} */
    const joined = groups.has(undefined) || groups.size === 0 ? [undefined] : [];
    while (joined.length > 0 && others.length > 0 &&
        columnsOf([...joined, others[0]]).length <= MOST_COLUMNS)
        joined.push(others.shift());
    /** @type {[string, number[]][]} */
    const tabs = others.map(group => [group, columnsOf([group])]);
    return joined.length > 0 ? [[name, columnsOf(joined)], ...tabs] : tabs;
}

/** @param {TableBlock} block @param {Section} section @param {ChartOpener} opener */
export function table(block, section, opener) {
    return switcher(tabsOf(block).map(([label, shown]) =>
        [label, () => new Table(block, shown, section, opener).build(label)]));
}

/** @param {TableBlock} block @param {Section} section */
export function tiles({rows}, section) {
    return html("dl", {class: "tiles"}, rows.map(({cells: [name, value, ...rest]}) =>
        html("div", {class: cellText(value).length > LONGEST_IN_TILE ? "tile wide" : "tile"},
            html("dt", {}, cellContent(name, section)),
            html("dd", {class: "value"}, cellContent(value, section)),
            rest.map(cell => cell !== 0 &&
                html("dd", {class: "aside"}, cellContent(cell, section))))));
}

/** @param {TableBlock} block @param {Section} section */
export function facts({columns, rows}, section) {
    return rows.map(row => html("dl", {class: "facts"}, row.cells.map((cell, at) =>
        Boolean(cell) && html("div", {}, html("dt", {}, columns[at].heading),
            html("dd", {}, cellContent(cell, section))))));
}
