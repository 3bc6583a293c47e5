// A table that sorts, filters and folds, and that builds only the rows that show.
import {button, searchField, toolbar} from "./controls.js";
import {fill, html} from "./dom.js";
import {digitsText} from "./numbers.js";
import {flattened, rowComparer, rowTree} from "./row_order.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} [subheading]
 * @property {boolean} [isText]
 * @property {(row: Row) => import("./row_order.js").SortKey} [key] without one it does not sort
 * @property {(row: Row) => Child} cell
 */

/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {(row: Row) => number} [depth]
 * @property {(row: Row) => (() => Child) | undefined} [details] what opens under the row
 * @property {boolean} [opensFirst]
 * @property {Row} [total]
 * @property {number} [rows] how many show at first
 */

const DEEPEST_INDENT = 12, LONGEST_UNWRAPPED = 40;

/** @template Row */
class Table {
    /** @param {Column<Row>[]} columns @param {Row[]} rows @param {TableOptions<Row>} options */
    constructor(columns, rows, options) {
        this.columns = columns;
        this.options = options;
        this.tree = rowTree(rows, options.depth ?? (() => 0));
        this.isTree = this.tree.roots.length < rows.length;
        this.compare = rowComparer(this.tree.all, () => 0, 1);
        this.filter = "";
        this.limit = options.rows ?? 50;
        this.body = html("tbody", {});
        this.headings = columns.map(column => this.heading(column));
        this.more = button("", () => {
            this.limit += 200;
            this.draw();
        }, {class: "more"});
        if (options.opensFirst && rows.length > 0)
            this.tree.all[0].isOpen = true;
    }

    /** @param {Column<Row>} column */
    heading(column) {
        const label = [column.heading, column.subheading && html("small", {}, column.subheading)];
        const cell = html("th", {scope: "col", class: column.isText ? "text" : undefined});
        const key = column.key;
        fill(cell, key ? button(label, () => this.sort(cell, key, !column.isText)) : label);
        return cell;
    }

    /**
     * @param {Element} heading
     * @param {(row: Row) => import("./row_order.js").SortKey} key
     * @param {boolean} fallsFirst
     */
    sort(heading, key, fallsFirst) {
        const before = heading.getAttribute("aria-sort");
        const falls = before ? before === "ascending" : fallsFirst;
        this.headings.forEach(other => other.removeAttribute("aria-sort"));
        heading.setAttribute("aria-sort", falls ? "descending" : "ascending");
        this.compare = rowComparer(this.tree.all, key, falls ? -1 : 1);
        this.draw();
    }

    /**
     * @param {import("./row_order.js").RowNode<Row>} node
     * @param {"isCollapsed" | "isOpen"} flag
     * @param {Child} label
     * @param {import("./dom.js").Attributes} attributes
     */
    toggle(node, flag, label, attributes) {
        const id = `${flag}-${node.place}`, isExpanded = node[flag] === (flag === "isOpen");
        return button(label, () => {
            node[flag] = !node[flag];
            this.draw();
            /** @type {HTMLElement} */ (this.body.querySelector(`[data-id=${id}]`)).focus();
        }, {...attributes, "data-id": id, "aria-expanded": String(isExpanded)});
    }

    /** @param {Row} row @param {Child} name */
    cells(row, name) {
        return html("tr", {}, html("th", {scope: "row", class: "text"}, name),
            this.columns.slice(1).map(column => {
                const cell = html("td", {}, column.cell(row));
                cell.classList.toggle("text", Boolean(column.isText));
                cell.classList.toggle("long", (cell.textContent ?? "").length > LONGEST_UNWRAPPED);
                return cell;
            }));
    }

    /** @param {import("./row_order.js").RowNode<Row>} node */
    row(node) {
        const details = this.options.details?.(node.row), label = this.columns[0].cell(node.row);
        const name = html("div", {class: "name"},
            this.isTree && (node.children.length > 0 && !this.filter
                ? this.toggle(node, "isCollapsed", "", {class: "fold", "aria-label": "Rows inside"})
                : html("span", {class: "fold"})),
            details ? this.toggle(node, "isOpen", label, {class: "opener"})
                : html("span", {}, label));
        name.style.marginLeft = `${this.filter ? 0 : Math.min(node.depth, DEEPEST_INDENT)}em`;
        return [this.cells(node.row, name), details && node.isOpen && html("tr", {class: "details"},
            html("td", {colspan: this.columns.length}, html("div", {}, details())))];
    }

    /** @param {Row} row */
    passes(row) {
        return this.columns.some(column =>
            column.isText && String(column.key?.(row) ?? "").toLowerCase().includes(this.filter));
    }

    draw() {
        const nodes = this.filter
            ? this.tree.all.filter(node => this.passes(node.row)).sort(this.compare)
            : flattened(this.tree.roots, this.compare);
        fill(this.body, nodes.slice(0, this.limit).map(node => this.row(node)));
        this.more.hidden = nodes.length <= this.limit;
        this.more.textContent =
            `Show more (${digitsText(Math.max(nodes.length - this.limit, 0))} left)`;
    }

    /** @param {string} label */
    build(label) {
        const total = this.options.total;
        const search = searchField("Filter", text => {
            this.filter = text;
            this.draw();
        });
        this.draw();
        return html("div", {class: "table"},
            this.tree.all.length > Math.min(this.limit, 25) && toolbar(search),
            html("div", {class: "scroller"}, html("table", {"aria-label": label},
                html("thead", {}, html("tr", {}, this.headings)), this.body,
                total && html("tfoot", {}, this.cells(total, "total")))),
            this.more);
    }
}

/**
 * The first column names the row.
 * @template Row
 * @param {string} label
 * @param {(Column<Row> | Column<Row>[])[]} columns
 * @param {Row[]} rows
 * @param {TableOptions<Row>} options
 */
export function table(label, columns, rows, options = {}) {
    return rows.length > 0 && new Table(columns.flat(), rows, options).build(label);
}

/**
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => string} get
 * @returns {Column<Row>}
 */
export function nameColumn(heading, get) {
    return {heading, isText: true, key: get, cell: get};
}
