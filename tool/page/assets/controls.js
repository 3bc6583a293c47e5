// Buttons and fields. All are the browser's own, so they work by keyboard.
import {fill, html} from "./dom.js";

/**
 * @param {Child} label
 * @param {() => void} act
 * @param {import("./dom.js").Attributes} attributes
 */
export function button(label, act, attributes = {}) {
    const node = html("button", {type: "button", ...attributes}, label);
    node.addEventListener("click", act);
    return node;
}

/** @param {string} label @param {(text: string) => void} search */
export function searchField(label, search) {
    const field = html("input", {type: "search", placeholder: label, "aria-label": label});
    field.addEventListener("input", () => search(field.value.trim().toLowerCase()));
    return field;
}

/** @param {string} label @param {string[]} choices @param {(index: number) => void} choose */
export function menu(label, choices, choose) {
    const select = html("select", {}, choices.map(choice => html("option", {}, choice)));
    select.addEventListener("change", () => choose(select.selectedIndex));
    return html("label", {}, `${label} `, select);
}

/** @param {Child[]} children */
export function toolbar(...children) {
    return html("div", {class: "toolbar"}, children);
}

/**
 * Views of which one shows at a time. Each is built when it is first chosen.
 * @param {[string, () => Child][]} views
 */
export function switcher(views) {
    const panels = views.map(() => html("div", {}));
    const buttons = views.map(([label], index) => button(label, () => show(index)));

    /** @param {number} chosen */
    function show(chosen) {
        if (!panels[chosen].firstChild)
            fill(panels[chosen], views[chosen][1]());
        panels.forEach((panel, index) => {
            panel.hidden = index !== chosen;
            buttons[index].setAttribute("aria-pressed", String(index === chosen));
        });
    }

    show(0);
    return [views.length > 1 && html("div", {class: "switcher", role: "group"}, buttons), panels];
}

/**
 * Builds `step` of the items, and offers more.
 * @template T
 * @param {T[]} items
 * @param {number} step
 * @param {(item: T) => Child} build
 */
export function inBatches(items, step, build) {
    const list = html("div", {});
    const more = button("", addBatch, {class: "more"});

    function addBatch() {
        const from = list.childElementCount;
        list.append(...items.slice(from, from + step).map(item => html("div", {}, build(item))));
        more.textContent = `Show more (${items.length - list.childElementCount} left)`;
        more.hidden = list.childElementCount === items.length;
    }

    addBatch();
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
