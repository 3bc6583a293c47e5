#include "hook/symbols.h"

#include "routines.h"

/* The loader makes these addresses absolute, unless the section is read-only. */
static void *address_in(const struct link_map *map, const ElfW(Dyn) * entry) {
    uintptr_t address = entry->d_un.d_ptr;
    return (void *)(address < map->l_addr ? map->l_addr + address : address);
}

/* The last symbol ends the chain that starts latest. */
static void measure_gnu_hash(const uint32_t *table, struct th_symbols *symbols) {
    uint32_t bucket_count = table[0], first = table[1], filter_words = table[2], last = 0;
    const uint32_t *buckets = table + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = MAX(last, buckets[i]);
    while (last > 0 && !(chains[last - first] & 1))
        last++;
    symbols->first = first;
    symbols->count = last > 0 ? last + 1 : 0;
}

struct th_symbols th_symbols_of(const struct link_map *map) {
    struct th_symbols symbols = {0};
    const uint32_t *gnu_hash = NULL, *hash = NULL;
    for (ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB) {
            symbols.each = address_in(map, entry);
            symbols.entry = entry->d_un.d_ptr < map->l_addr ? NULL : entry;
        } else if (entry->d_tag == DT_STRTAB) {
            symbols.names = address_in(map, entry);
        } else if (entry->d_tag == DT_GNU_HASH) {
            gnu_hash = address_in(map, entry);
        } else if (entry->d_tag == DT_HASH) {
            hash = address_in(map, entry);
        }
    }
    if (!symbols.each || !symbols.names)
        return (struct th_symbols){0};
    if (gnu_hash)
        measure_gnu_hash(gnu_hash, &symbols);
    else if (hash)
        symbols.count = hash[1];
    return symbols;
}

const char *th_symbols_function(const struct th_symbols *symbols, size_t index) {
    const ElfW(Sym) *symbol = &symbols->each[index];
    bool is_defined = symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
    return is_defined && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
               ? symbols->names + symbol->st_name
               : NULL;
}

void *th_symbols_find(const struct link_map *map, const char *name) {
    struct th_symbols symbols = th_symbols_of(map);
    for (size_t i = symbols.first; i < symbols.count; i++) {
        const char *found = th_symbols_function(&symbols, i);
        if (found && th_is_text(found, name))
            return (void *)(map->l_addr + symbols.each[i].st_value);
    }
    return NULL;
}
