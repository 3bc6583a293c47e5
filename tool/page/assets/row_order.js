// The order of a table's rows. They may form a tree of any depth, so nothing here recurses.

/**
 * @template Row
 * @typedef {object} RowNode
 * @property {Row} row
 * @property {number} place in the order given
 * @property {number} depth
 * @property {RowNode<Row>[]} children
 * @property {boolean} isCollapsed
 * @property {boolean} isOpen whether its details show
 */

/**
 * A missing value is NaN or "".
 * @typedef {number | bigint | string} SortKey
 */

/**
 * Each row belongs to the last one before it that is less deep.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => number} depthOf
 */
export function rowTree(rows, depthOf) {
    /** @type {RowNode<Row>[][]} the lists that the next row may join, by depth */
    const lists = [[]];
    const all = rows.map((row, place) => {
        const depth = Math.min(depthOf(row), lists.length - 1);
        /** @type {RowNode<Row>} */
        const node = {row, place, depth, children: [], isCollapsed: false, isOpen: false};
        lists[depth].push(node);
        lists.length = depth + 1;
        lists.push(node.children);
        return node;
    });
    return {roots: lists[0], all};
}

/** @param {SortKey} key */
function isMissingKey(key) {
    return key === "" || Number.isNaN(key);
}

/**
 * Missing values come last in both directions, since they are not 0.
 * @template Row
 * @param {RowNode<Row>[]} all
 * @param {(row: Row) => SortKey} keyOf
 * @param {number} direction 1 or -1
 * @returns {(a: RowNode<Row>, b: RowNode<Row>) => number}
 */
export function rowComparer(all, keyOf, direction) {
    const keys = all.map(node => keyOf(node.row));
    return (first, second) => {
        const a = keys[first.place], b = keys[second.place];
        return Number(isMissingKey(a)) - Number(isMissingKey(b)) ||
            direction * (Number(a > b) - Number(a < b)) || first.place - second.place;
    };
}

/**
 * The rows that show, each before its children.
 * @template Row
 * @param {RowNode<Row>[]} roots
 * @param {(a: RowNode<Row>, b: RowNode<Row>) => number} compare
 */
export function flattened(roots, compare) {
    const shown = [], waiting = [...roots].sort(compare).reverse();
    for (let node = waiting.pop(); node; node = waiting.pop()) {
        shown.push(node);
        if (!node.isCollapsed)
            [...node.children].sort(compare).reverse().forEach(child => waiting.push(child));
    }
    return shown;
}
