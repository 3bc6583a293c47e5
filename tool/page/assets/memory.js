// What the reader has chosen. It is kept in the address, so that a reload or a link shows the same.

/** Each part of the page has its own, which holds texts by name. */
export class Memory {
    /** @param {URLSearchParams} saved of the whole page @param {string} path */
    constructor(saved, path = "") {
        this.saved = saved;
        this.path = path;
    }

    /** @param {string | number} part */
    within(part) {
        return new Memory(this.saved, `${this.path}${part}.`);
    }

    /** @param {string} name */
    text(name) {
        return this.saved.get(this.path + name) ?? "";
    }

    /**
     * The address may have been edited, or the page made anew, so one that is out of range is 0.
     * @param {string} name
     * @param {number} count
     */
    index(name, count) {
        const index = Number(this.text(name));
        return Number.isInteger(index) && index > 0 && index < count ? index : 0;
    }

    /** @param {string} name @param {string | number} value "" and 0 are not kept */
    keep(name, value) {
        const before = String(this.saved);
        if (value)
            this.saved.set(this.path + name, String(value));
        else
            this.saved.delete(this.path + name);
        try {
            if (String(this.saved) !== before)
                history.replaceState(null, "", `#${this.saved}`);
        } catch {
            // A browser limits how often the address changes. The next change will have this one.
        }
    }
}
