#include "count/sources/early_binding.h"

#include "base/common.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <strings.h>

enum { MOST_FUNCTIONS = 96, NAME_BYTES = 48 };

struct functions {
    size_t count;
    struct function {
        char name[NAME_BYTES];
        void *address; /* NULL until it is found */
    } each[MOST_FUNCTIONS];
};

static bool segment_holds(const struct dl_phdr_info *module, unsigned type, uintptr_t address) {
    for (const ElfW(Phdr) *at = module->dlpi_phdr; at < module->dlpi_phdr + module->dlpi_phnum;
         at++)
        if (at->p_type == type && address - module->dlpi_addr - at->p_vaddr < at->p_memsz)
            return true;
    return false;
}

/* 0 if there is no such entry. */
static uintptr_t dynamic_value(const struct dl_phdr_info *module, long tag) {
    for (const ElfW(Phdr) *at = module->dlpi_phdr; at < module->dlpi_phdr + module->dlpi_phnum;
         at++)
        for (const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(module->dlpi_addr + at->p_vaddr);
             at->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    return 0;
}

/* The loader adds the module's address to these only where it can write to them. The BLAS hook
 * moves a table of symbols out of its module altogether. */
static const void *dynamic_table(const struct dl_phdr_info *module, long tag) {
    uintptr_t value = dynamic_value(module, tag);
    bool is_offset = segment_holds(module, PT_LOAD, module->dlpi_addr + value);
    return (const void *)(is_offset ? module->dlpi_addr + value : value);
}

static bool is_tallyhos(const char *name) {
    return strncmp(name, "tallyho_", 8) == 0;
}

static bool is_papis(const char *name) {
    return strncasecmp(name, "papi_", 5) == 0 || strncasecmp(name, "papif_", 6) == 0;
}

/* Lists the name if it is new. */
static void *address_of(struct functions *functions, const char *name) {
    for (size_t i = 0; i < functions->count; i++)
        if (strcmp(functions->each[i].name, name) == 0)
            return functions->each[i].address;
    if (functions->count < MOST_FUNCTIONS && strlen(name) < NAME_BYTES)
        memcpy(functions->each[functions->count++].name, name, strlen(name));
    return NULL;
}

/* A slot that is not bound yet leads into its own module. A symbol with a value is the module's
 * own, or stands for the very entry of the linkage table that reads the slot. */
static int bind_module(struct dl_phdr_info *module, size_t size, void *functions) {
    (void)size;
    const ElfW(Rela) *relocations = dynamic_table(module, DT_JMPREL);
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    size_t count = dynamic_value(module, DT_PLTRELSZ) / sizeof *relocations;
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        const char *name = names + symbol->st_name;
        void **slot = (void **)(module->dlpi_addr + relocations[i].r_offset);
        if (symbol->st_value || !(is_tallyhos(name) || is_papis(name)) ||
            segment_holds(module, PT_GNU_RELRO, (uintptr_t)slot) ||
            !segment_holds(module, PT_LOAD, (uintptr_t)LOAD(*slot)))
            continue;
        void *address = address_of(functions, name);
        if (address)
            STORE(*slot, address);
    }
    return 0;
}

/* A module that was opened locally may have a PAPI other than ours. */
static void *look_up(const char *name) {
    return dlsym(is_tallyhos(name) ? RTLD_DEFAULT : dlopen(NULL, RTLD_LAZY), name);
}

static int count_loads(struct dl_phdr_info *module, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = module->dlpi_adds;
    return 1;
}

/* dlsym() takes a lock that must not be taken inside dl_iterate_phdr(), so the first pass only
 * lists the names. */
void th_bind_our_calls(void) {
    static unsigned long long loads_seen;
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads == LOAD(loads_seen))
        return;
    struct functions functions = {0};
    dl_iterate_phdr(bind_module, &functions);
    for (size_t i = 0; i < functions.count; i++)
        functions.each[i].address = look_up(functions.each[i].name);
    if (functions.count > 0)
        dl_iterate_phdr(bind_module, &functions);
    STORE(loads_seen, loads);
}
