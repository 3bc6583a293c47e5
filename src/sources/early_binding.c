#include "sources/early_binding.h"

#include "base/common.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <strings.h>
#include <sys/auxv.h>

enum { MOST_MODULES = 64 };

struct modules {
    size_t count;
    struct dl_phdr_info each[MOST_MODULES];
};

/* Those that dlopen() has loaded, and that may go away, come after the loader. */
static int note_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct modules *modules = context;
    modules->each[modules->count++] = (struct dl_phdr_info){.dlpi_addr = module->dlpi_addr,
                                                            .dlpi_phdr = module->dlpi_phdr,
                                                            .dlpi_phnum = module->dlpi_phnum};
    return module->dlpi_addr == getauxval(AT_BASE) && module->dlpi_addr != 0
               ? 1
               : modules->count == MOST_MODULES;
}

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

/* The loader adds the module's address to these only where it can write to them. */
static const void *dynamic_table(const struct dl_phdr_info *module, long tag) {
    uintptr_t value = dynamic_value(module, tag);
    return (const void *)(value < module->dlpi_addr ? module->dlpi_addr + value : value);
}

static bool is_ours(const char *name) {
    return strncasecmp(name, "tallyho_", 8) == 0 || strncasecmp(name, "papi_", 5) == 0 ||
           strncasecmp(name, "papif_", 6) == 0;
}

/* A slot that is not bound yet leads into its own module. A symbol with a value is the module's
 * own, or stands for the very entry of the linkage table that reads the slot. */
static void bind_module(const struct dl_phdr_info *module) {
    const ElfW(Rela) *relocations = dynamic_table(module, DT_JMPREL);
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    size_t count = dynamic_value(module, DT_PLTRELSZ) / sizeof *relocations;
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        void **slot = (void **)(module->dlpi_addr + relocations[i].r_offset);
        if (symbol->st_value || !is_ours(names + symbol->st_name) ||
            segment_holds(module, PT_GNU_RELRO, (uintptr_t)slot) ||
            !segment_holds(module, PT_LOAD, (uintptr_t)LOAD(*slot)))
            continue;
        void *function = dlsym(RTLD_DEFAULT, names + symbol->st_name);
        if (function)
            STORE(*slot, function);
    }
}

/* dlsym() takes a lock that must not be taken inside dl_iterate_phdr(). */
static void bind_all(void) {
    static struct modules modules;
    dl_iterate_phdr(note_module, &modules);
    for (size_t i = 0; i < modules.count; i++)
        bind_module(&modules.each[i]);
}

void th_bind_our_calls(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_all);
}
