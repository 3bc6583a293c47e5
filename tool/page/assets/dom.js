// Building elements. A string only ever becomes a text node, so no name can become markup.

/** @typedef {Record<string, string | number | undefined>} Attributes */

/** @param {Element} parent @param {Child} child */
function appendChildren(parent, child) {
    if (Array.isArray(child))
        child.forEach(one => appendChildren(parent, one));
    else if (child)
        parent.append(child);
}

/**
 * Replaces an element's children.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
    parent.replaceChildren();
    appendChildren(parent, children);
}

/** @template {Element} T @param {T} node @param {Attributes} attributes @param {Child} children */
function furnish(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes))
        if (value !== undefined)
            node.setAttribute(name, String(value));
    appendChildren(node, children);
    return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 */
export function html(tag, attributes, ...children) {
    return furnish(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    return furnish(node, attributes, children);
}

/** @param {string} title @param {Child[]} children */
export function section(title, ...children) {
    return html("section", {"aria-label": title, tabindex: -1}, html("h2", {}, title), children);
}

/**
 * The tool's messages put its own commands and options in backquotes.
 * @param {Child} child
 */
function withCode(child) {
    return typeof child !== "string" ? child : child.split(/`((?:tallyho |--)[^`]*)`/)
        .map((part, index) => index % 2 ? html("code", {}, part) : part);
}

/** @param {Child[]} children */
export function remark(...children) {
    return html("p", {class: "remark"}, children.map(withCode));
}

/** @param {Child[]} children */
export function warning(...children) {
    return html("p", {class: "warning"}, children.map(withCode));
}

/**
 * A name, which may run right to left without moving the text around it.
 * @param {string} name
 */
export function isolated(name) {
    return html("bdi", {}, name);
}

/**
 * Those of the labelled facts that are known.
 * @param {[string, Child][]} facts
 */
export function factList(facts) {
    return html("dl", {class: "facts"}, facts.map(([label, fact]) =>
        fact && html("div", {}, html("dt", {}, label), html("dd", {}, fact))));
}

/**
 * A bar as long as a share from 0 to 1.
 * @param {number} share
 * @param {string} [kind]
 */
export function shareBar(share, kind = "") {
    const bar = html("span", {});
    bar.style.width = `${100 * Math.min(share, 1)}%`;
    return html("span", {class: `bar ${kind}`, "aria-hidden": "true"}, bar);
}

/**
 * Calls `draw` once the element has a width, and whenever that changes.
 * @param {HTMLElement} element
 * @param {(width: number) => void} draw
 */
export function whenSized(element, draw) {
    let drawn = 0;
    // Drawing changes the element's height, which an observer may not do in its own frame.
    new ResizeObserver(() => requestAnimationFrame(() => {
        if (element.clientWidth > 0 && element.clientWidth !== drawn)
            draw(drawn = element.clientWidth);
    })).observe(element);
}

/**
 * Looks up a name from a result, which may be "constructor".
 * @template T
 * @param {ByName<T> | undefined} all
 * @param {string} name
 * @returns {T | undefined}
 */
export function named(all, name) {
    return all && Object.hasOwn(all, name) ? all[name] : undefined;
}
