#include "mappings.h"

#include "exec_request.h"
#include "pages.h"

#include <sys/mman.h>
#include <sys/shm.h>

struct mapping {
    struct tr_range range;
    bool is_writable, is_shared, has_file;
    bool has_fixed_code;
};

static struct buffer known;

/* There may be code that is neither known nor the first, so that only /proc can tell it from data.
 */
static bool has_other_code;

static struct mapping *first_known(void) {
    return (struct mapping *)known.start;
}

static struct mapping *end_of_known(void) {
    return first_known() + known.used / sizeof(struct mapping);
}

static struct mapping *known_at(uint64_t address) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++)
        if (is_within(at->range, address))
            return at;
    return NULL;
}

void mappings_add(const struct maps_line *line) {
    if (buffer_reserve(&known, sizeof(struct mapping))) {
        *(struct mapping *)buffer_take(&known, sizeof(struct mapping)) = (struct mapping){
            line->range, line->is_writable, line->is_shared, line->has_file, false};
    } else { /* it would be taken for data, and a thread sent there to fault would run natively */
        tr_note_loss(engine.board, TR_NO_MEMORY, NULL);
        engine.is_abandoned = true;
    }
}

bool mappings_has_fixed(struct tr_range range) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++)
        if (at->has_fixed_code && overlaps(at->range, range))
            return true;
    return false;
}

/* All of a mapping goes when any of it changes. What is left is found again when it is needed. */
bool mappings_forget(struct tr_range changed) {
    struct tr_first_code *first = &engine.board->first_code;
    for (struct tr_range *at = first->read_only; at < first->read_only + LENGTH(first->read_only);
         at++) {
        if (overlaps(*at, changed)) {
            *at = (struct tr_range){0};
            has_other_code = true;
        }
    }
    bool had_fixed_code = false;
    struct mapping *kept = first_known();
    for (struct mapping *at = first_known(); at < end_of_known(); at++) {
        if (overlaps(at->range, changed)) {
            had_fixed_code |= at->has_fixed_code;
            has_other_code |= at->range.start < changed.start || at->range.end > changed.end;
        } else {
            *kept++ = *at;
        }
    }
    known.used = (size_t)((char *)kept - known.start);
    return had_fixed_code;
}

/* Returns whether later lines could matter. */
static bool study_line(const struct maps_line *line, void *context) {
    uint64_t address = *(const uint64_t *)context;
    bool is_code = is_within(line->range, address) && line->is_executable;
    if (is_code && line->is_readable)
        mappings_add(line);
    else if (is_code)
        engine.is_abandoned = true; /* code that can be run but not read */
    return line->range.end <= address;
}

void mappings_note_call(const uint64_t *r) {
    bool protects = r[RAX] == SYS_mprotect || r[RAX] == SYS_pkey_mprotect;
    has_other_code |= (protects && r[RDX] & PROT_EXEC) ||
                      (r[RAX] == SYS_mmap && (r[RDX] & (PROT_EXEC | PROT_READ)) == PROT_EXEC) ||
                      (r[RAX] == SYS_shmat && r[RDX] & SHM_EXEC) ||
                      (r[RAX] == SYS_mremap && known_at(r[RDI]));
}

/* In a sandbox, or with no descriptor free. To run a command's data could weaken its sandbox, but
 * the library has not seen its program's mappings made, and must take its word. */
static void find_without_proc(uint64_t address) {
    const struct tr_first_code *first = &engine.board->first_code;
    uint64_t page = page_start(address);
    for (size_t i = 0; i < LENGTH(first->read_only); i++) {
        if (is_within(first->read_only[i], address)) {
            mappings_add(&(struct maps_line){first->read_only[i], .has_file = true});
            return;
        }
    }
    if (!is_readable(address, 1))
        return;
    if (is_in_library()) {
        mappings_add(&(struct maps_line){{page, page + PAGE_BYTES}, .is_shared = true});
    } else if (has_other_code || first->has_more) {
        tr_note_loss(engine.board, TR_CANNOT_FIND_CODE, NULL);
        engine.is_abandoned = true;
    }
}

static struct mapping *find(uint64_t address) {
    if (!known_at(address) && !maps_read(study_line, &address))
        find_without_proc(address);
    return known_at(address);
}

static bool is_loaded_for_good(uint64_t address) {
    for (size_t i = 0; i < engine.fixed_count; i++)
        if (is_within(engine.fixed[i], address))
            return true;
    return false;
}

/* A native thread can unmap code unseen, so even what we know of it may be out of date. */
static bool may_vanish(uint64_t address) {
    return engine.has_native_threads && !is_loaded_for_good(address);
}

static struct code_range range_in(struct mapping *mapping, uint64_t address) {
    bool is_writable = mapping->is_writable;
    bool is_exposed = mapping->is_shared || may_vanish(address) || engine.checks_all_code;
    if (mapping->has_file && !is_writable && !is_exposed && !engine.patches_files) {
        mapping->has_fixed_code = true;
        return (struct code_range){.start = mapping->range.start, .end = mapping->range.end};
    }
    return (struct code_range){page_start(address), page_start(address) + PAGE_BYTES,
                               .is_generated = true, .may_change = is_writable || is_exposed,
                               .has_alias = mapping->is_shared || mapping->has_file};
}

bool mappings_find(uint64_t pc, struct code_range *found) {
    uint64_t address = real_address(pc);
    struct mapping *mapping = find(address);
    if (!mapping || (may_vanish(address) && !is_readable(address, 1)))
        return false;
    *found = range_in(mapping, address);
    /* The first instruction may reach into what comes next. */
    if (found->end - address < LONGEST_INSTRUCTION && (mapping = find(found->end)) &&
        is_readable(found->end, 1)) {
        struct code_range next = range_in(mapping, found->end);
        *found = (struct code_range){page_start(address), address + LONGEST_INSTRUCTION,
                                     found->is_generated || next.is_generated,
                                     found->may_change || next.may_change,
                                     found->has_alias || next.has_alias};
    }
    found->start += pc - address;
    found->end += pc - address;
    return true;
}
