/* Redirects the routines of each object that the loader maps. The loader holds its lock. */
#include "hook/hook.h"
#include "hook/symbols.h"

#include <sys/mman.h>
#include <sys/syscall.h>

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
        const char *text = th_symbols_function(symbols, *index);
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
        th_hook_offer(map, file);
    if (runs_threads(file)) {
        if ((object = add_object(map, lmid)))
            STORE(object->roles, ROLE_THREADS);
    } else {
        struct th_symbols symbols = th_symbols_of(map);
        struct th_blas_name name;
        size_t index = symbols.first;
        if (find_routine(&symbols, &index, &name) &&
            !(symbols.entry && (object = add_object(map, lmid)) && copy_symbols(object, &symbols) &&
              redirect(object, &symbols, index)))
            th_hook_complain("too many libraries, or too little memory, to see all calls to ",
                             file);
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
