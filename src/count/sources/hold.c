#include "count/sources/hold.h"

#include "base/error.h"
#include "base/uncounted.h"
#include "count/sources/source.h"
#include "machine/caches.h"
#include "machine/core_model.h"
#include "machine/processes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Early binding ----
 * Binds the program's calls of tallyho and PAPI ahead of time. The loader would do it at the first
 * call of each, and its thousand instructions would be counted as the program's. */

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

/* Covers the modules that are loaded now. It is quick if there is no new one.
 * dlsym() takes a lock that must not be taken inside dl_iterate_phdr(), so the first pass only
 * lists the names. */
static void bind_our_calls(void) {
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

/* ---- Telling the tool ----
 * Tells the tool that a program below it has translated itself, as for a set, and so has changed
 * the times, faults and memory of the whole command. The program touches a file of the tool's.
 * This source counts nothing: it only marks the layout. */

#define FILE_NAME "tallyho-translated"

/* Lets `tallyho stat` above this process know that its figures are not of a native run. */
static void announce_self_translation(void) {
    char path[HOST_PATH_SIZE];
    if (th_host_file_find(FILE_NAME, path))
        utimensat(AT_FDCWD, path, NULL, 0);
}

struct watch {
    struct th_source base;
    struct th_layout *layout;
    int file;
};

static int open_watch(struct th_plan *plan, struct th_source **source) {
    if (plan->target.kind != TARGET_COMMAND || plan->layout->is_under_translation)
        return 0;
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return FAIL_MEMORY();
    *watch = (struct watch){.layout = plan->layout, .file = th_host_file_create(FILE_NAME)};
    *source = &watch->base;
    return watch->file >= 0 && futimens(watch->file, (struct timespec[2]){{0}}) == 0
               ? 0
               : th_fail_errno("cannot make a file for the command's library to answer by");
}

static int read_watch(struct th_source *source, uint64_t *words) {
    (void)words;
    const struct watch *watch = (const struct watch *)source;
    struct stat status;
    if (fstat(watch->file, &status) == 0 && status.st_mtime != 0)
        watch->layout->is_under_translation = true;
    return 0;
}

static void close_watch(struct th_source *source) {
    if (((struct watch *)source)->file >= 0)
        close(((struct watch *)source)->file);
}

const struct th_source_type th_self_translation_source = {
    .name = "watch for translation",
    .open = open_watch,
    .read = read_watch,
    .close = close_watch,
};

/* ---- Holding ---- */

FAST_THREAD_LOCAL unsigned th_translation_epoch = 1;

int th_hold_take(struct th_hold *hold, struct tr_settings *settings, bool is_chosen) {
    *hold = (struct th_hold){pthread_self(), th_translation_epoch += !tr_own_context(),
                             .modelled = settings->wanted & TR_MODELLED,
                             .heap.wanted = settings->wanted & TR_HEAP_EVENTS};
    bind_our_calls();
    bool is_first = !tr_own_context() && !th_translator_has_run();
    const char *obstacle = th_translator_hold(settings);
    if (obstacle)
        return FAIL(EOPNOTSUPP, "%s", obstacle);
    th_uncounted_announce();
    if (is_first)
        announce_self_translation();
    if (hold->heap.wanted)
        tr_ask(TR_HOLD_HEAP, (uintptr_t)&hold->heap);
    if (!hold->modelled)
        return 0;
    struct tr_model model = {settings->wanted, settings->geometry};
    tr_ask(TR_HOLD_MODEL, (uintptr_t)&model);
    if (!tr_own_context())
        return FAIL(EOPNOTSUPP, "%s", th_translator_own_loss());
    if (!settings->geometry.of[TR_L1D].lines)
        return 0;
    if (is_chosen && memcmp(&model.geometry, &settings->geometry, sizeof model.geometry) != 0) {
        th_hold_release(hold);
        return FAIL(EBUSY,
                    "this thread's caches are already modelled as %s%s%s; use that geometry, or "
                    "close what has it first",
                    th_geometry_text(&model.geometry).text,
                    model.geometry.core.design ? ",core=" : "",
                    th_core_model_name(&model.geometry.core) ?: "");
    }
    settings->geometry = model.geometry;
    return 0;
}

const char *th_hold_heap_obstacle(const struct th_hold *hold) {
    if (hold->heap.wanted & TR_BIT(TR_PEAK_HEAP) && !hold->heap.number)
        return "too many of this thread's sets have peak-heap; close some";
    return th_translator_heap_words(hold->heap.loss, program_invocation_short_name, getpid());
}

/* Whether the calling thread took it, and is still translated. */
static bool is_ours(const struct th_hold *hold) {
    return pthread_equal(hold->thread, pthread_self()) && th_hold_context(hold);
}

void th_hold_release(const struct th_hold *hold) {
    if (!is_ours(hold))
        return;
    if (hold->modelled)
        tr_ask(TR_RELEASE_MODEL, hold->modelled);
    struct tr_heap_gauge gauge = hold->heap;
    if (gauge.number)
        tr_ask(TR_RELEASE_HEAP, (uintptr_t)&gauge);
    tr_ask(TR_RELEASE, 0);
}
