#include "mappings.h"

#include "exec_request.h"
#include "maps.h"

struct mapping {
    struct tr_range range;
    bool may_change, is_in_use;
};

static struct buffer known;

static struct mapping *first_known(void) {
    return (struct mapping *)known.start;
}

static struct mapping *end_of_known(void) {
    return first_known() + known.used / sizeof(struct mapping);
}

static struct mapping *known_at(uint64_t address) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++)
        if (address >= at->range.start && address < at->range.end)
            return at;
    return NULL;
}

void mappings_add(struct tr_range range, bool may_change) {
    if (buffer_reserve(&known, sizeof(struct mapping))) {
        *(struct mapping *)buffer_take(&known, sizeof(struct mapping)) =
            (struct mapping){range, may_change, false};
    } else { /* it would be taken for data, and a thread sent there to fault would run natively */
        tr_note_loss(engine.board, TR_NO_MEMORY, NULL);
        engine.is_abandoned = true;
    }
}

bool mappings_has_unchecked(struct tr_range range) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++)
        if (at->is_in_use && !at->may_change && overlaps(at->range, range))
            return true;
    return false;
}

/* All of a mapping goes when any of it changes. What is left is found again when it is needed. */
bool mappings_forget(struct tr_range changed) {
    bool was_in_use = false;
    struct mapping *kept = first_known();
    for (struct mapping *at = first_known(); at < end_of_known(); at++) {
        if (overlaps(at->range, changed))
            was_in_use |= at->is_in_use;
        else
            *kept++ = *at;
    }
    known.used = (size_t)((char *)kept - known.start);
    return was_in_use;
}

/* Returns whether later lines could matter. */
static bool study_line(const struct maps_line *line, void *context) {
    uint64_t address = *(const uint64_t *)context;
    bool is_code = address >= line->range.start && address < line->range.end && line->is_executable;
    if (is_code && line->is_readable)
        mappings_add(line->range, line->is_writable || line->is_shared);
    else if (is_code)
        engine.is_abandoned = true; /* code that can be run but not read */
    return line->range.end <= address;
}

static struct mapping *find(uint64_t address) {
    if (known_at(address))
        return known_at(address);
    /* In a chroot, or with no descriptor free, we must take the program's word that it is code. */
    uint64_t page = address - address % PAGE_BYTES;
    if (!maps_read(study_line, &address) && is_readable(address, 1))
        mappings_add((struct tr_range){page, page + PAGE_BYTES}, true);
    return known_at(address);
}

static bool is_fixed(uint64_t address) {
    for (size_t i = 0; i < engine.fixed_count; i++)
        if (address >= engine.fixed[i].start && address < engine.fixed[i].end)
            return true;
    return false;
}

/* A native thread can unmap code unseen, so even what we know of it may be out of date. */
static bool may_vanish(uint64_t address) {
    return engine.has_native_threads && !is_fixed(address);
}

bool mappings_find(uint64_t address, struct code_range *found) {
    enum { LONGEST_INSTRUCTION = 15 };
    struct mapping *mapping = find(address);
    if (!mapping)
        return false;
    mapping->is_in_use = true;
    *found =
        (struct code_range){mapping->range.start, mapping->range.end,
                            mapping->may_change || may_vanish(address) || engine.checks_all_code};
    if (may_vanish(address)) {
        uint64_t next_page = address - address % PAGE_BYTES + PAGE_BYTES;
        if (!is_readable(address, 1))
            return false;
        found->end = next_page;
    }
    /* The first instruction may reach into the next mapping. */
    if (found->end - address < LONGEST_INSTRUCTION && (mapping = find(found->end)) &&
        is_readable(found->end, 1)) {
        mapping->is_in_use = true;
        found->may_change |= mapping->may_change;
        found->end = address + LONGEST_INSTRUCTION;
    }
    return true;
}
