#include "symbols/lookup.h"

#include "symbols/go.h"
#include "symbols/plt.h"

#include <stdlib.h>

static const struct th_extent *extent_from(struct th_lookup *lookup, const struct th_image *image,
                                           uint64_t address) {
    if (!lookup->extents)
        lookup->extents = th_extents_read(image->file.elf);
    return lookup->extents ? th_extents_from(lookup->extents, address) : NULL;
}

/* What follows a label may be another function whose symbol was stripped. */
static uint64_t end_of(struct th_lookup *lookup, const struct th_image *image,
                       const struct th_symtab_entry *entry) {
    const struct th_extent *next =
        entry->is_label ? extent_from(lookup, image, entry->start) : NULL;
    if (!next)
        return entry->end;
    return MIN(entry->end, next->start <= entry->start ? next->end : next->start);
}

static const char *name_stub(const struct th_lookup *lookup, const struct th_image *image,
                             struct th_names *names, const struct th_stub *stub) {
    uint64_t resolver = 0;
    const char *target = th_stub_target(image, stub, &resolver);
    const struct th_symtab_entry *entry = resolver ? th_symtab_find(lookup->table, resolver) : NULL;
    if (entry && entry->start == resolver)
        target = entry->name;
    if (!target || !(target = th_names_demangle(names, target)))
        return NULL;
    return th_names_format(names, "%s@plt", target);
}

static bool find_stub(struct th_lookup *lookup, const struct th_image *image,
                      struct th_names *names, uint64_t address, struct th_symbol *symbol) {
    const struct th_range *known = th_ranges_find(&lookup->stubs, address);
    if (known) {
        *symbol =
            (struct th_symbol){known->value, known->start, .bytes = known->end - known->start};
        return true;
    }
    struct th_stub stub;
    if (!th_stub_at(image, address, &stub))
        return false;
    const char *name = name_stub(lookup, image, names, &stub);
    *symbol = (struct th_symbol){name, stub.start, .bytes = stub.end - stub.start};
    th_ranges_put(&lookup->stubs, (struct th_range){stub.start, stub.end, 0, (char *)name});
    return true;
}

void th_lookup_symbol(struct th_lookup *lookup, struct th_image *image, struct th_names *names,
                      uint64_t address, struct th_symbol *symbol) {
    if (!lookup->table && (!th_image_is_intact(image) || !(lookup->table = th_symtab_read(image))))
        return;
    struct th_symtab_entry *entry = th_symtab_find(lookup->table, address);
    bool is_settled = entry && entry->plain_name && !entry->is_label; /* without the file */
    if (!is_settled && !th_image_is_intact(image))
        return;
    bool is_code = th_image_has_code(image, address);
    if (!is_settled && is_code && find_stub(lookup, image, names, address, symbol))
        return;
    uint64_t end = entry ? end_of(lookup, image, entry) : 0;
    if (entry && address < end) {
        if (!entry->plain_name)
            entry->plain_name = th_names_demangle(names, entry->name);
        *symbol = (struct th_symbol){entry->plain_name, entry->start, .bytes = end - entry->start};
        return;
    }
    if (is_code && th_go_symbol(image, names, address, symbol))
        return;
    const struct th_extent *extent = is_code ? extent_from(lookup, image, address) : NULL;
    if (extent && extent->start <= address)
        *symbol = (struct th_symbol){NULL, extent->start, .bytes = extent->end - extent->start};
}

void th_lookup_clear(struct th_lookup *lookup) {
    th_symtab_free(lookup->table);
    free(lookup->extents);
    th_ranges_clear(&lookup->stubs);
}
