#include "mappings.h"

#include "exec_request.h"
#include "files.h"
#include "keys.h"
#include "pages.h"

#include <sys/mman.h>
#include <sys/shm.h>

struct mapping {
    struct tr_range range;
    uint64_t inode;
    bool is_writable, is_shared, has_file;
    bool has_fixed_code, has_denial;
    uint32_t denial; /* see keys.h */
};

static struct buffer known;

/* There may be code that is neither known nor the first, so that only /proc can tell it from data.
 */
static bool has_other_code;

/* A protection key stays with its memory, which may become code later. */
static bool has_hidden_code, has_guard_regions;

/* The library has not seen what its program did earlier. */
static bool may_hide_code(void) {
    return has_hidden_code || (is_in_library() && keys_exist());
}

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
        *(struct mapping *)buffer_take(&known, sizeof(struct mapping)) =
            (struct mapping){line->range, line->inode, line->is_writable, line->is_shared,
                             .has_file = line->has_file};
    } else { /* it would be taken for data, and a thread sent there to fault would run natively */
        tr_note_loss(engine.control, TR_NO_MEMORY, NULL);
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
    struct tr_first_code *first = &engine.control->first_code;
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

/* Returns whether later lines could matter. Without protection keys, execute-only memory can be
 * read all the same, but for the kernel's vsyscall page. */
static bool study_line(const struct maps_line *line, void *user_data) {
    uint64_t address = *(const uint64_t *)user_data;
    if (is_within(line->range, address) && line->is_executable) {
        mappings_add(line);
        has_hidden_code |= !line->is_readable;
    }
    return line->range.end <= address;
}

void mappings_note_call(const uint64_t *r) {
    bool protects = r[RAX] == SYS_mprotect || r[RAX] == SYS_pkey_mprotect;
    has_hidden_code |= r[RAX] == SYS_pkey_mprotect && (int)r[R10] > 0;
    has_guard_regions |= (r[RAX] == SYS_madvise && (int)r[RDX] == GUARD_INSTALL) ||
                         (r[RAX] == SYS_process_madvise && (int)r[R10] == GUARD_INSTALL);
    has_other_code |= (protects && r[RDX] & PROT_EXEC) ||
                      (r[RAX] == SYS_mmap && (r[RDX] & (PROT_EXEC | PROT_READ)) == PROT_EXEC) ||
                      (r[RAX] == SYS_shmat && r[RDX] & SHM_EXEC) ||
                      (r[RAX] == SYS_mremap && known_at(r[RDI]));
}

/* In a sandbox, or with no descriptor free. To run a command's data could weaken its sandbox, but
 * the library has not seen its program's mappings made, and must take its word. */
static void find_without_proc(uint64_t address) {
    const struct tr_first_code *first = &engine.control->first_code;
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
        tr_note_loss(engine.control, TR_CANNOT_FIND_CODE, NULL);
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

static bool has_unsteady_file(const struct mapping *mapping) {
    return mapping->has_file && !files_is_steady(mapping->inode);
}

static uint32_t denial_of(struct mapping *mapping, uint64_t address) {
    if (may_hide_code() && !mapping->has_denial && keys_exist()) {
        mapping->denial = keys_denial_for(address);
        mapping->has_denial = true;
    }
    return mapping->denial;
}

static struct code_range range_in(struct mapping *mapping, uint64_t address) {
    bool may_change = mapping->is_writable || mapping->is_shared || may_vanish(address) ||
                      engine.checks_all_code || has_unsteady_file(mapping);
    if (mapping->has_file && !may_change && !engine.patches_files) {
        mapping->has_fixed_code = true;
        return (struct code_range){.start = mapping->range.start, .end = mapping->range.end};
    }
    return (struct code_range){page_start(address),
                               page_start(address) + PAGE_BYTES,
                               .is_generated = true,
                               .may_change = may_change,
                               .denials = may_change ? denial_of(mapping, address) : 0,
                               .has_alias = mapping->is_shared || mapping->has_file};
}

/* A file may have been cut short, and then the program's own fetch faults too. */
static bool can_read(const struct mapping *mapping, uint64_t address) {
    bool may_be_gone = may_vanish(address) || mapping->is_shared || has_unsteady_file(mapping) ||
                       has_guard_regions;
    if (!(may_be_gone || may_hide_code()) || is_readable(address, 1))
        return true;
    if (may_hide_code() && (!may_be_gone || keys_deny(address))) {
        tr_note_loss(engine.control, TR_UNREADABLE_CODE, NULL);
        engine.is_abandoned = true;
    }
    return false;
}

bool mappings_find(uint64_t pc, struct code_range *found) {
    uint64_t address = real_address(pc);
    struct mapping *mapping = find(address);
    if (!mapping || !can_read(mapping, address))
        return false;
    *found = range_in(mapping, address);
    /* The first instruction may reach into what comes next. */
    if (found->end - address < LONGEST_INSTRUCTION && (mapping = find(found->end)) &&
        can_read(mapping, found->end) && is_readable(found->end, 1)) {
        struct code_range next = range_in(mapping, found->end);
        *found = (struct code_range){page_start(address),
                                     address + LONGEST_INSTRUCTION,
                                     found->is_generated || next.is_generated,
                                     found->may_change || next.may_change,
                                     found->denials | next.denials,
                                     found->has_alias || next.has_alias};
    }
    found->start += pc - address;
    found->end += pc - address;
    return true;
}
