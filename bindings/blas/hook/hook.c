/* The hook, which puts the recorder between a program and its BLAS routines. */
#include "base/common.h"
#include "binding.h"
#include "routines.h"
#include "settings.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* ---- Dynamic symbols ----
 * The dynamic symbols of an object that the loader has mapped. */

struct th_symbols {
    ElfW(Sym) * each;
    const char *names;
    size_t first, count; /* those before `first` cannot be looked up */
    ElfW(Dyn) * entry;   /* that tells the loader where `each` is; NULL if it is read-only */
};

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

static struct th_symbols symbols_of(const struct link_map *map) {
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

/* The name of symbol `index` if it is a function that the object defines, and else NULL. */
static const char *symbols_function(const struct th_symbols *symbols, size_t index) {
    const ElfW(Sym) *symbol = &symbols->each[index];
    bool is_defined = symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
    return is_defined && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC
               ? symbols->names + symbol->st_name
               : NULL;
}

/* The address of a function that the object defines, or NULL. */
static void *symbols_find(const struct link_map *map, const char *name) {
    struct th_symbols symbols = symbols_of(map);
    for (size_t i = symbols.first; i < symbols.count; i++) {
        const char *found = symbols_function(&symbols, i);
        if (found && th_is_text(found, name))
            return (void *)(map->l_addr + symbols.each[i].st_value);
    }
    return NULL;
}

/* ---- The hook ----
 * The hook is an audit module of the loader, as in rtld-audit(7), with no C library, so that a
 * process that never calls a routine pays little for it.
 *
 * As a library is mapped, the hook gives it a copy of its symbol table in which each routine is at
 * a stub of its own. The loader then chooses among libraries as it always does, and every way of
 * binding leads to the stub: lazy or not, a pointer in data, or dlsym(). la_symbind() would miss
 * pointers and -fno-plt, and a preloaded library would define names that the program lacks. */

#pragma GCC visibility push(hidden)

extern struct th_objects th_hook_objects;
extern struct th_binding th_hook_bindings[STUB_COUNT];

/* In stubs.S. Every stub jumps to th_hook_entry, which at first calls th_hook_load(). */
extern const char th_hook_stubs[STUB_COUNT][STUB_BYTES], th_hook_pass[];
extern void *th_hook_entry;
long th_hook_system_call(long a, long b, long c, long d, long e, long f, long number);

/* Loads the recorder into the program, and sets th_hook_entry. */
void th_hook_load(void);

#pragma GCC visibility pop

/* ---- Loading the recorder ----
 * Brings in the recorder at the first call, with the program's own C library. */

/* Before glibc 2.34, dlmopen() is in a library of its own. */
static const struct link_map *libc, *libdl;

/* Notes an object of the program that may have the C library's functions. */
static void hook_offer(const struct link_map *map, const char *file) {
    if (th_is_text(file, "libc.so.6"))
        libc = map;
    else if (th_is_text(file, "libdl.so.2"))
        libdl = map;
}

static struct iovec piece(const char *text) {
    struct iovec whole = {(void *)text, 0};
    while (text[whole.iov_len])
        whole.iov_len++;
    return whole;
}

/* Writes a line on stderr. */
static void hook_complain(const char *text, const char *more) {
    struct iovec line[] = {piece("tallyho: "), piece(text), piece(more), piece("\n")};
    th_hook_system_call(STDERR_FILENO, (long)line, LENGTH(line), 0, 0, 0, SYS_writev);
}

static void *find(const char *name) {
    void *function = libc ? symbols_find(libc, name) : NULL;
    return function || !libdl ? function : symbols_find(libdl, name);
}

/* The recorder's entry, or NULL, having said why. A handle is a link map. */
static void *start_recorder(void) {
    static const char failure[] = "the BLAS calls of a process are not measured: ";
    __typeof__(dlmopen) *open = find("dlmopen");
    __typeof__(dlerror) *explain = find("dlerror");
    if (!open || !explain) {
        hook_complain(failure, "before glibc 2.34 it needs LD_PRELOAD=libdl.so.2");
        return NULL;
    }
    const struct link_map *map = open(LM_ID_BASE, "$ORIGIN/" BLAS_RECORDER_FILE, RTLD_NOW);
    __typeof__(tallyho_blas_start) *start = map ? symbols_find(map, "tallyho_blas_start") : NULL;
    if (!start)
        hook_complain(failure, explain() ?: BLAS_RECORDER_FILE " is not tallyho's");
    return start ? start(&th_hook_objects) : NULL;
}

void th_hook_load(void) {
    tr_uncount(th_hook_objects.hook_code); /* the thread may have come under translation by now */
    int *(*locate_errno)(void) = find("__errno_location");
    int saved_errno = locate_errno ? *locate_errno() : 0;
    void *entry = start_recorder() ?: (void *)th_hook_pass;
    PUBLISH(th_hook_entry, entry);
    if (locate_errno)
        *locate_errno() = saved_errno;
}

/* ---- Redirecting ----
 * Redirects the routines of each object that the loader maps. The loader holds its lock. */

#define EXPORTED __attribute__((visibility("default")))

struct th_objects th_hook_objects;
struct th_binding th_hook_bindings[STUB_COUNT];

static const char *file_of(const char *path) {
    const char *file = path;
    for (; *path; path++)
        file = *path == '/' ? path + 1 : file;
    return file;
}

static bool runs_threads(const char *file) {
    static const char starts[][12] = {"libc.so", "libpthread", "libgomp", "libomp",
                                      "libiomp", "libtbb",     "libasan", "libtsan"};
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (th_after(file, starts[i]))
            return true;
    return false;
}

static void forget(struct th_object *object) {
    for (size_t i = 0; object->symbols && i < STUB_COUNT; i++)
        if (th_hook_bindings[i].object == object)
            th_hook_bindings[i].object = NULL;
    if (object->symbols)
        th_hook_system_call((long)object->symbols, (long)object->symbol_bytes, 0, 0, 0, 0,
                            SYS_munmap);
    object->map = NULL;
}

/* Objects are also closed at exit, and may still be called then. One is gone only when it has left
 * the loader's list. */
static void forget_unloaded(const struct link_map *newest, Lmid_t space) {
    for (size_t i = 0; i < th_hook_objects.count; i++) {
        struct th_object *object = &th_hook_objects.each[i];
        if (!object->map || !object->is_closed || object->space != space)
            continue;
        const struct link_map *map = newest->l_prev;
        while (map && map != object->map)
            map = map->l_prev;
        if (!map)
            forget(object);
    }
}

/* Linkers put the dynamic section after the code. */
static struct th_object *add_object(const struct link_map *map, Lmid_t space) {
    size_t index = 0;
    while (index < th_hook_objects.count && th_hook_objects.each[index].map)
        index++;
    if (index == MAX_OBJECTS)
        return NULL;
    struct th_object *object = &th_hook_objects.each[index];
    *object = (struct th_object){.start = map->l_addr,
                                 .bytes = (uintptr_t)map->l_ld - map->l_addr,
                                 .map = map,
                                 .space = space};
    PUBLISH(th_hook_objects.count, MAX(th_hook_objects.count, index + 1));
    return object;
}

/* A copy, because the table may share its pages with code. */
static bool copy_symbols(struct th_object *object, const struct th_symbols *symbols) {
    size_t bytes = symbols->count * sizeof *symbols->each;
    long address = th_hook_system_call(0, (long)bytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0, SYS_mmap);
    if (address < 0)
        return false;
    object->symbols = (ElfW(Sym) *)address;
    object->symbol_bytes = bytes;
    for (size_t i = 0; i < symbols->count; i++)
        object->symbols[i] = symbols->each[i];
    symbols->entry->d_un.d_ptr = (ElfW(Addr))address;
    return true;
}

/* Steps `index` to the next symbol that is a routine. */
static bool find_routine(const struct th_symbols *symbols, size_t *index,
                         struct th_blas_name *name) {
    for (; *index < symbols->count; ++*index) {
        const char *text = symbols_function(symbols, *index);
        if (text && th_blas_name_parse(text, name))
            return true;
    }
    return false;
}

static void make_library(struct th_object *object) {
    struct th_objects *all = &th_hook_objects;
    STORE(all->low, all->high ? MIN(all->low, object->start) : object->start);
    STORE(all->high, MAX(all->high, object->start + object->bytes));
    STORE(object->roles, ROLE_LIBRARY);
}

/* Returns whether there were stubs for them all. */
static bool redirect(struct th_object *object, const struct th_symbols *symbols, size_t index) {
    struct th_blas_name name;
    for (size_t stub = 0; find_routine(symbols, &index, &name); index++) {
        while (stub < STUB_COUNT && th_hook_bindings[stub].object)
            stub++;
        if (stub == STUB_COUNT)
            return false;
        struct th_binding *binding = &th_hook_bindings[stub];
        binding->target = (void *)(object->start + symbols->each[index].st_value);
        binding->object = object;
        binding->name = name;
        binding->is_planned = false;
        object->symbols[index].st_value = (uintptr_t)th_hook_stubs[stub] - object->start;
        bool is_program = !*object->map->l_name;
        if (!is_program && !(th_routines[name.routine].traits & REPORTS_ERRORS))
            make_library(object);
    }
    return true;
}

EXPORTED unsigned la_version(unsigned version) {
    th_hook_objects.hook_code = tr_module_code();
    tr_uncount(th_hook_objects.hook_code);
    return MIN(version, LAV_CURRENT);
}

/* The parameters have the names that <link.h> gives them. */
EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie) {
    forget_unloaded(map, lmid);
    const char *file = file_of(map->l_name);
    struct th_object *object = NULL;
    if (lmid == LM_ID_BASE)
        hook_offer(map, file);
    if (runs_threads(file)) {
        if ((object = add_object(map, lmid)))
            STORE(object->roles, ROLE_THREADS);
    } else {
        struct th_symbols symbols = symbols_of(map);
        struct th_blas_name name;
        size_t index = symbols.first;
        if (find_routine(&symbols, &index, &name) &&
            !(symbols.entry && (object = add_object(map, lmid)) && copy_symbols(object, &symbols) &&
              redirect(object, &symbols, index)))
            hook_complain("too many libraries, or too little memory, to see all calls to ", file);
    }
    *cookie = (uintptr_t)object;
    return 0;
}

/* The cookie of an object that la_objopen() did not see is its link map. */
EXPORTED unsigned la_objclose(uintptr_t *cookie) {
    if (*cookie - (uintptr_t)th_hook_objects.each < sizeof th_hook_objects.each) {
        struct th_object *object = (struct th_object *)*cookie;
        STORE(object->roles, 0);
        object->is_closed = true;
    }
    return 0;
}
