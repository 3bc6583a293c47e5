#include "symbols/table.h"

#include "base/rows.h"
#include "symbols/debug.h"

#include <stdlib.h>
#include <string.h>

struct th_symtab {
    struct th_symtab_entry *entries;
    size_t count;
};

/* Arm's $x and $d mark code and data, and .L starts the assembler's own labels. */
static bool is_real_name(const char *name) {
    return name && *name && strncmp(name, ".L", 2) &&
           !(name[0] == '$' && name[1] && (name[2] == '\0' || name[2] == '.'));
}

/* Stripping leaves gaps among dynamic symbols, so only a full table can have labels, which reach to
 * the next symbol. Among data they are just the linker's marks, such as _edata. */
static bool describe(Elf *elf, const GElf_Shdr *table, const GElf_Sym *symbol,
                     struct th_symtab_entry *entry) {
    uint8_t type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr section;
    if ((type != STT_FUNC && type != STT_OBJECT && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
        symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        !th_dw.gelf_getshdr(th_dw.elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_ALLOC))
        return false;
    bool is_label = symbol->st_size == 0;
    if (is_label && (table->sh_type == SHT_DYNSYM || !(section.sh_flags & SHF_EXECINSTR) ||
                     symbol->st_value < section.sh_addr))
        return false;
    *entry = (struct th_symtab_entry){
        .start = symbol->st_value,
        .end = is_label ? section.sh_addr + section.sh_size : symbol->st_value + symbol->st_size,
        .name = th_dw.elf_strptr(elf, table->sh_link, symbol->st_name),
        .type = type,
        .binding = GELF_ST_BIND(symbol->st_info),
        .is_label = is_label};
    return entry->start < entry->end && is_real_name(entry->name);
}

static bool add_section(struct th_symtab *table, Elf *elf, const struct th_section *section) {
    Elf_Data *data = th_dw.elf_getdata(section->handle, NULL);
    size_t most = data ? data->d_size / sizeof(Elf32_Sym) : 0;
    if (most == 0)
        return true;
    struct th_symtab_entry *entries =
        reallocarray(table->entries, table->count + most, sizeof *entries);
    if (!entries)
        return false;
    table->entries = entries;
    GElf_Sym symbol;
    for (int i = 0; th_dw.gelf_getsym(data, i, &symbol); i++)
        table->count += describe(elf, &section->header, &symbol, &entries[table->count]);
    return true;
}

static bool add_tables(struct th_symtab *table, Elf *elf, GElf_Word type) {
    for (struct th_section section = {0}; th_section_next(elf, &section);)
        if (section.header.sh_type == type && !add_section(table, elf, &section))
            return false;
    return true;
}

static uint64_t count_globals(Elf *elf, const char *name) {
    struct th_section section;
    if (!th_section_named(elf, name, &section) || section.header.sh_entsize == 0)
        return 0;
    uint64_t count = section.header.sh_size / section.header.sh_entsize;
    return count - MIN(count, section.header.sh_info);
}

/* Unless it was partly stripped, the full table repeats the dynamic one, which may be long. */
static bool needs_dynamic_table(Elf *elf) {
    return count_globals(elf, ".symtab") < count_globals(elf, ".dynsym");
}

/* The longer comes first, so that what is inside another follows it. Labels come last. */
static int by_address(const void *left, const void *right) {
    const struct th_symtab_entry *a = left, *b = right;
    if (a->start != b->start)
        return th_compare(a->start, b->start);
    return a->is_label != b->is_label ? th_compare(a->is_label, b->is_label)
                                      : th_compare(b->end, a->end);
}

/* Of two names for one thing, prefers the one that a programmer would call: malloc to
 * __libc_malloc. */
static bool is_better_name(const struct th_symtab_entry *a, const struct th_symtab_entry *b) {
    const int order[] = {
        th_compare(a->binding == STB_LOCAL, b->binding == STB_LOCAL),
        th_compare(a->type == STT_NOTYPE, b->type == STT_NOTYPE),
        th_compare(strspn(a->name, "_"), strspn(b->name, "_")),
        th_compare(strcspn(a->name, "@"), strcspn(b->name, "@")),
        th_compare(a->binding == STB_WEAK, b->binding == STB_WEAK),
    };
    for (size_t i = 0; i < LENGTH(order); i++)
        if (order[i])
            return order[i] < 0;
    return strcmp(a->name, b->name) < 0;
}

/* 1 + the index of the innermost entry that covers the address, starting from `last` of the same
 * form; or 0. */
static uint32_t covering(const struct th_symtab_entry *entries, size_t last, uint64_t address) {
    while (last && entries[last - 1].end <= address)
        last = entries[last - 1].outer;
    return (uint32_t)last;
}

/* Merges aliases, ends each label at the next symbol, and drops the labels inside functions. */
static void tidy(struct th_symtab *table) {
    struct th_symtab_entry *entries = table->entries;
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct th_symtab_entry entry = entries[i], *last = kept ? &entries[kept - 1] : NULL;
        if (last && by_address(last, &entry) == 0) {
            entry.outer = last->outer;
            if (is_better_name(&entry, last))
                *last = entry;
            continue;
        }
        if (last && last->is_label)
            last->end = MIN(last->end, entry.start);
        entry.outer = covering(entries, kept, entry.start);
        if (!entry.is_label || !entry.outer)
            entries[kept++] = entry;
    }
    table->count = kept;
}

struct th_symtab *th_symtab_read(struct th_image *image) {
    struct th_symtab *table = calloc(1, sizeof *table);
    if (!table || !add_tables(table, image->file.elf, SHT_SYMTAB) ||
        !add_tables(table, th_debug_file(image), SHT_SYMTAB) ||
        (needs_dynamic_table(image->file.elf) && !add_tables(table, image->file.elf, SHT_DYNSYM))) {
        th_symtab_free(table);
        return NULL;
    }
    if (table->count)
        qsort(table->entries, table->count, sizeof *table->entries, by_address);
    tidy(table);
    return table;
}

void th_symtab_free(struct th_symtab *table) {
    if (table)
        free(table->entries);
    free(table);
}

struct th_symtab_entry *th_symtab_find(const struct th_symtab *table, uint64_t address) {
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->entries[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    uint32_t found = covering(table->entries, low, address);
    return found ? &table->entries[found - 1] : NULL;
}
