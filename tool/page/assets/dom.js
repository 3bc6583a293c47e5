// Elements and controls. A string only ever becomes a text node, so no name can become markup.

/** @typedef {Record<string, string | number | undefined>} Attributes */
/** @typedef {import("./memory.js").Memory} Memory */
/** @typedef {[label: string, build: (memory: Memory) => Child]} Choice */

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

/**
 * The tool's messages put its own commands and options in backquotes, and a finding its
 * instruction. Other backquotes may be the user's.
 * @param {Child} child
 */
function withCode(child) {
    return typeof child !== "string" ? child : child
        .split(/`((?:tallyho |-|#pragma )[^`]*|[^`]+(?=` (?:runs|at 0x)))`/)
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

/** @param {string} kind @param {string} word @param {string} text */
export function banner(kind, word, text) {
    return html("p", {class: `banner ${kind}`}, html("b", {}, word), " ", withCode(text));
}

/**
 * A name, which may run right to left without moving the text around it.
 * @param {string} name
 */
export function isolated(name) {
    return html("bdi", {}, name);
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
 * A picture that is drawn anew for each width.
 * @param {(width: number) => Child} draw
 */
export function plot(draw) {
    const element = html("div", {class: "plot"});
    whenSized(element, width => fill(element, draw(width)));
    return element;
}

// ---- Controls. All are the browser's own, so they work by keyboard. ----

/**
 * @param {Child} label
 * @param {() => void} act
 * @param {Attributes} attributes
 */
export function button(label, act, attributes = {}) {
    const node = html("button", {type: "button", ...attributes}, label);
    node.addEventListener("click", act);
    return node;
}

/**
 * A control that is really disabled would lose the keyboard's focus.
 * @param {HTMLElement} control
 * @param {boolean} isIdle
 */
export function setIdle(control, isIdle) {
    control.setAttribute("aria-disabled", String(isIdle));
}

/**
 * Gives the focus to something that is no control.
 * @param {Element | null | undefined} element
 */
export function focusOn(element) {
    if (!(element instanceof HTMLElement))
        return;
    element.tabIndex = Math.min(element.tabIndex, 0);
    element.focus();
}

/** @param {HTMLInputElement} field */
export function searchText(field) {
    return field.value.trim().toLowerCase();
}

/** @param {string} label @param {Memory} memory @param {() => void} search */
export function searchField(label, memory, search) {
    const field = html("input", {type: "search", placeholder: label, "aria-label": label});
    field.value = memory.text("find");
    field.addEventListener("input", () => {
        memory.keep("find", field.value);
        search();
    });
    return field;
}

/**
 * @param {string} label
 * @param {string[]} choices
 * @param {number} chosen
 * @param {(index: number) => void} choose
 */
export function menu(label, choices, chosen, choose) {
    const select = html("select", {}, choices.map(choice => html("option", {}, choice)));
    select.selectedIndex = chosen;
    select.addEventListener("change", () => choose(select.selectedIndex));
    return html("label", {}, `${label} `, select);
}

/** @param {Child[]} children */
export function toolbar(...children) {
    return html("div", {class: "toolbar"}, children);
}

const MOST_TABS = 6;

/**
 * Views of which one shows at a time. Each is built when it is first chosen.
 * @param {Choice[]} views
 * @param {Memory} memory
 */
export function switcher(views, memory) {
    const panels = views.map(() => html("div", {}));
    const buttons = views.map(([label], index) => button(label, () => show(index)));

    /** @param {number} chosen */
    function show(chosen) {
        memory.keep("tab", chosen);
        if (!panels[chosen].firstChild)
            fill(panels[chosen], views[chosen][1](memory.within(chosen)));
        panels.forEach((panel, index) => {
            panel.hidden = index !== chosen;
            buttons[index].setAttribute("aria-pressed", String(index === chosen));
        });
    }

    const first = memory.index("tab", views.length);
    show(first);
    const chooser = views.length > MOST_TABS
        ? toolbar(menu("Show", views.map(([label]) => label), first, show))
        : html("div", {class: "switcher", role: "group"}, buttons);
    return [views.length > 1 && chooser, panels];
}

/**
 * Builds `step` of the items, and offers more.
 * @template T
 * @param {T[]} items
 * @param {number} step
 * @param {(item: T, index: number) => Child} build
 * @param {Memory} memory
 */
export function inBatches(items, step, build, memory) {
    const list = html("div", {});
    let built = 0;
    const more = button("", () => {
        const before = list.childElementCount;
        buildUpTo(built + step);
        memory.keep("shown", built);
        focusOn(list.children[before] ?? list);
    }, {class: "more"});

    /** @param {number} end */
    function buildUpTo(end) {
        for (; built < Math.min(end, items.length); built++)
            appendChildren(list, build(items[built], built));
        more.textContent = `Show more (${items.length - built} left)`;
        more.hidden = built >= items.length;
    }

    buildUpTo(Math.max(memory.index("shown", Infinity), step));
    return [list, more];
}

/**
 * Runs the action that is named for a key, in place of the browser's own.
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(element, actions) {
    element.addEventListener("keydown", event => {
        if (!actions[event.key] || event.ctrlKey || event.altKey || event.metaKey)
            return;
        event.preventDefault();
        actions[event.key](event);
    });
}
