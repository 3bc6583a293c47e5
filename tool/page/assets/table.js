// The one table. It sorts, filters and folds, has a tab for each group of columns, and builds only
// the rows that show. Rows may form a tree of any depth, so nothing here recurses.
import {digitsText, exact, plotted} from "./axes.js";
import {button, fill, focusOn, html, remark, searchField, searchText, switcher,
    toolbar} from "./dom.js";

/** @typedef {import("./memory.js").Memory} Memory */

const DEEPEST_INDENT = 12, LONGEST_UNWRAPPED = 32, LONGEST_IN_TILE = 14, MOST_COLUMNS = 11;
/** A table of up to SHORT_TABLE rows shows them all. A longer one starts with FIRST_ROWS. */
const SHORT_TABLE = 40, FIRST_ROWS = 20, MORE_ROWS = 200, FIRST_PARTS = 50;
/** page.css has this too. */
const NARROW_WINDOW = "(max-width: 600px)";

// ---- Cells ----

/** @param {Cell | undefined} cell */
function cellText(cell) {
    return Array.isArray(cell) ? cell[0] : cell || "";
}

/** @param {Cell | undefined} cell A name may have been shortened. */
function wholeText(cell) {
    return Array.isArray(cell) ? cell[3] ?? cell[0] : cell || "";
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
    const [text, value, index, whole] = cell, look = section.looks[index];
    const footnote = footnoteMark(look.footnote, section);
    if (look.kind === "source")
        return [sourceBadges(text, look, section), footnote];
    if (look.kind === "text" || look.kind === "bars")
        return [html("span", {class: look.tone ?? look.kind, title: whole}, text), footnote];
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
 * @property {Child} [details] what its name opens, once that is built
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

/** @typedef {(opening: Opening) => ((memory: Memory) => Child) | undefined} Opener */

class Table {
    /**
     * @param {TableBlock} block
     * @param {number[]} chosen the indexes of its columns to show, from the one of names on
     * @param {Section} section
     * @param {Memory} memory
     * @param {Opener} [opener]
     */
    constructor(block, chosen, section, memory, opener) {
        this.block = block;
        this.chosen = chosen;
        this.shown = chosen;
        this.section = section;
        this.memory = memory;
        this.opener = opener;
        const figures = chosen.length > 1 ? chosen.slice(1) : chosen;
        const all = rowTrees(block.rows, row => figures.some(at => row.cells[at]));
        /** @param {RowNode} node */
        const isFoot = node =>
            node.row.kind === "total" && !node.parts.length && !node.children.length;
        this.foot = all.filter(isFoot);
        this.all = all.filter(node => !isFoot(node) && !(node.parent && node.row.kind === "part"));
        this.isTree = this.all.some(node => node.parent);
        this.mayBeFlat = this.isTree && !this.all.some(node => node.row.kind === "title");
        /** @type {RowOrder} */
        this.order = (first, second) => first.place - second.place;
        this.limit = memory.index("rows", Infinity) ||
            (this.all.length > SHORT_TABLE ? FIRST_ROWS : MORE_ROWS);
        this.head = html("tr", {});
        this.body = html("tbody", {});
        this.bottom = html("tfoot", {});
        this.headings = new Map(chosen.map(at => [at, this.heading(at)]));
        /** @type {Map<string, HTMLElement>} the rows and toggles that show, for the focus */
        this.drawn = new Map();
        /** @type {RowNode | undefined} the first that waits for "Show more" */
        this.next = undefined;
        this.more = button("", () => this.showMore(), {class: "more"});
        this.none = html("div", {class: "none", role: "status"});
        this.field = searchField("Filter", memory, () => this.draw());
        this.flat = button("Flat", () => {
            memory.keep("shape", this.isFlat ? "tree" : "flat");
            this.isFlat = !this.isFlat;
            this.draw();
        });
        this.isFlat = false;
        /** The toggles that are not as they start. */
        this.toggled = new Set(memory.text("toggled").split("-").filter(Boolean));
        this.recall(all);
    }

    /** @param {RowNode[]} all */
    recall(all) {
        const {memory, block: {columns}} = this;
        const given = this.chosen.find(at => columns[at].isOrder);
        const [, way, at] = /^(up|down)(\d+)$/.exec(memory.text("sort")) ?? [];
        if (this.headings.has(Number(at)))
            this.sort(Number(at), way === "down");
        else if (given !== undefined)
            this.sort(given, true);
        const shape = memory.text("shape");
        this.isFlat = this.mayBeFlat && (shape ? shape === "flat" : given !== undefined);
        for (const node of all) {
            node.isCollapsed = this.toggled.has(`isCollapsed${node.place}`);
            node.isOpen = node.isOpen !== this.toggled.has(`isOpen${node.place}`);
        }
    }

    /** @param {number} at */
    heading(at) {
        const {heading, subheading, source, footnote, isText} = this.block.columns[at];
        const cell = html("th", {scope: "col", class: isText ? "text" : undefined});
        const lower = subheading ? subheading + (source?.endsWith("*") ? "*" : "") : source;
        const label = [heading, footnoteMark(footnote, this.section),
            lower && html("small", {title: source}, lower)];
        fill(cell, (heading || lower) && button(label, () => {
            const before = cell.getAttribute("aria-sort");
            const falls = before ? before === "ascending" : !isText;
            this.memory.keep("sort", `${falls ? "down" : "up"}${at}`);
            this.sort(at, falls);
            this.draw();
        }));
        return cell;
    }

    /** @param {number} at @param {boolean} falls */
    sort(at, falls) {
        this.headings.forEach(other => other.removeAttribute("aria-sort"));
        this.headings.get(at)?.setAttribute("aria-sort", falls ? "descending" : "ascending");
        const keys = this.block.rows.map(row => sortKey(row.cells[at], this.block.columns[at]));
        this.order = rowOrder(keys, falls ? -1 : 1);
    }

    /** @param {number} rows */
    raiseLimit(rows) {
        this.limit += rows;
        if (rows > 0)
            this.memory.keep("rows", this.limit);
    }

    showMore() {
        const first = this.next;
        this.raiseLimit(MORE_ROWS);
        this.draw();
        focusOn(this.drawn.get(`row${first?.place}`));
    }

    /**
     * @param {RowNode} node
     * @param {"isCollapsed" | "isOpen"} flag
     * @param {Child} label
     * @param {import("./dom.js").Attributes} attributes
     */
    toggle(node, flag, label, attributes) {
        const id = `${flag}${node.place}`, isExpanded = node[flag] === (flag === "isOpen");
        const control = button(label, () => {
            node[flag] = !node[flag];
            if (!this.toggled.delete(id))
                this.toggled.add(id);
            this.memory.keep("toggled", [...this.toggled].join("-"));
            if (flag === "isOpen" && node.isOpen)
                this.raiseLimit(Math.min(node.parts.length, FIRST_PARTS));
            this.draw();
            this.drawn.get(id)?.focus();
        }, {...attributes, "aria-expanded": String(isExpanded)});
        this.drawn.set(id, control);
        return control;
    }

    showsTree() {
        return this.isTree && !this.isFlat && !searchText(this.field);
    }

    /** @param {RowNode} node @param {boolean} opens */
    name(node, opens) {
        const {cells, follow, kind} = node.row;
        const under = this.chosen.filter(at => !this.shown.includes(at));
        const label = [cellContent(cells[0], this.section),
            under.map(at => html("small", {}, cellContent(cells[at], this.section)))];
        const name = html("div", {class: "name"},
            this.showsTree() && (node.children.length > 0
                ? this.toggle(node, "isCollapsed", "", {class: "fold", "aria-label": "Rows inside"})
                : html("span", {class: "fold"})),
            opens ? this.toggle(node, "isOpen", label, {class: "opener"})
                : follow ? button(label, follow, {class: "opener"}) : html("span", {}, label));
        const level = this.showsTree() ? node.level : Number(kind === "part");
        name.classList.toggle("long", cellText(cells[0]).length > LONGEST_UNWRAPPED);
        name.style.setProperty("--level", String(Math.min(level, DEEPEST_INDENT)));
        return name;
    }

    /** @param {Row} row @param {number} at */
    cell(row, at) {
        const {isText, isCode, isKey, hasBars} = this.block.columns[at], cell = row.cells[at];
        const content = cellContent(cell, this.section);
        const element = html("td", {}, isCode ? html("code", {}, content) : content,
            hasBars && Array.isArray(cell) &&
                shareBar(plotted(cell[1]) / 100, this.section.looks[cell[2]].tone ?? "plain"));
        element.classList.toggle("text", Boolean(isText));
        element.classList.toggle("key", Boolean(isKey));
        element.classList.toggle("long", cellText(cell).length > LONGEST_UNWRAPPED);
        return element;
    }

    /** @param {RowNode} node */
    row(node) {
        const {row} = node, open = row.opens && this.opener?.(row.opens), span = this.shown.length;
        const isTitle = row.kind === "title";
        const element = html("tr", {class: row.kind},
            html("th", {scope: "row", class: "text", colspan: isTitle ? span : undefined},
                this.name(node, Boolean(open) || node.parts.length > 0)),
            !isTitle && this.shown.slice(1).map(at => this.cell(row, at)));
        this.drawn.set(`row${node.place}`, element);
        element.classList.toggle("remarked", Boolean(row.remark));
        if (open && node.isOpen && !node.details)
            node.details = open(this.memory.within(node.place));
        const below = [row.remark && remark(row.remark), node.isOpen && node.details];
        return [element, below.some(Boolean) &&
            html("tr", {class: "details"}, html("td", {colspan: span}, html("div", {}, below)))];
    }

    /** @param {RowNode} node @param {string} filter */
    passes(node, filter) {
        return [node, ...node.parts].some(({row}) => this.chosen.some(at =>
            (at === 0 || this.block.columns[at].isText) &&
            wholeText(row.cells[at]).toLowerCase().includes(filter)));
    }

    draw() {
        const filter = searchText(this.field), showsTree = this.showsTree();
        const roots = this.all.filter(node => showsTree ? !node.parent : this.passes(node, filter));
        const nodes = flattened(roots, this.order, showsTree);
        /** @param {RowNode} node @param {number} index */
        const shows = (node, index) => index < this.limit || node.row.isPinned;
        const shown = nodes.filter(shows);
        this.drawn.clear();
        fill(this.body, shown.map(node => this.row(node)));
        fill(this.bottom, this.foot.map(node => this.row(node)));
        this.next = nodes.find((node, index) => !shows(node, index));
        this.more.hidden = !this.next;
        this.more.textContent = `Show more (${digitsText(nodes.length - shown.length)} left)`;
        this.none.textContent =
            filter && nodes.length === 0 ? `No row matches “${this.field.value.trim()}”.` : "";
        this.flat.setAttribute("aria-pressed", String(this.isFlat));
    }

    /** @param {boolean} isNarrow Such a window has room only for the names and the key columns. */
    arrange(isNarrow) {
        const {columns} = this.block, [names, ...others] = this.chosen;
        this.shown = !isNarrow ? this.chosen : [names, ...others
            .filter(at => !columns[at].extendsName)
            .sort((a, b) => Number(!columns[a].isKey) - Number(!columns[b].isKey))];
        fill(this.head, this.shown.map(at => this.headings.get(at)));
        this.draw();
    }

    /** @param {string} label */
    build(label) {
        const narrow = matchMedia(NARROW_WINDOW), hasFilter = this.all.length > FIRST_ROWS;
        narrow.addEventListener("change", () => this.arrange(narrow.matches));
        this.field.value = hasFilter ? this.field.value : "";
        this.arrange(narrow.matches);
        const hasKeys = this.chosen.some(at => this.block.columns[at].isKey);
        return html("div", {class: hasKeys ? "table keyed" : "table"},
            (hasFilter || this.mayBeFlat) &&
                toolbar(hasFilter && this.field, this.mayBeFlat && this.flat),
            html("div", {class: "scroller"}, html("table", {"aria-label": label},
                html("thead", {}, this.head), this.body, this.bottom)),
            this.none, this.more);
    }
}

/**
 * Columns of no group have a tab with the table's own name, where the key columns are too. Groups
 * join it for as long as they fit, and bring no heading that it has.
 * @param {TableBlock} block
 * @returns {[string, number[]][]} each tab's label, and the indexes of its columns
 */
function tabsOf({name, columns}) {
    const all = [...columns.keys()].slice(1), groups = new Set(all.map(at => columns[at].group));
    /** @param {(string | undefined)[]} wanted */
    const columnsOf = wanted => [0, ...all.filter(at => wanted.includes(columns[at].group) ||
        (columns[at].isKey && wanted.includes(undefined)) || columns[at].extendsName)];
    /** @param {number[]} shown */
    const fit = shown => shown.length <= MOST_COLUMNS &&
        new Set(shown.map(at => columns[at].heading)).size === shown.length;
    const others = [...groups].flatMap(group => group ?? []);
    /** @type {(string | undefined)[]} */
    const joined = groups.has(undefined) || groups.size === 0 ? [undefined] : [];
    while (joined.length > 0 && others.length > 0 && fit(columnsOf([...joined, others[0]])))
        joined.push(others.shift());
    /** @type {[string, number[]][]} */
    const tabs = others.map(group => [group, columnsOf([group])]);
    return joined.length > 0 ? [[name, columnsOf(joined)], ...tabs] : tabs;
}

/**
 * @param {TableBlock} block
 * @param {Section} section
 * @param {Memory} memory
 * @param {Opener} [opener]
 */
export function table(block, section, memory, opener) {
    return switcher(tabsOf(block).map(([label, chosen]) =>
        [label, own => new Table(block, chosen, section, own, opener).build(label)]), memory);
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
