#include "symbols/space.h"

#include "base/error.h"
#include "base/text.h"
#include "symbols/registry.h"

#include <stdlib.h>
#include <string.h>

/* Looks at a perf map file are this far apart. Samples between two may be left without a name. */
#define MAP_INTERVAL_NS (2 * NS_PER_MS)
#define NO_MAP_INTERVAL_NS (20 * NS_PER_MS)

enum ranges {
    FILES,     /* to modules, with the offset in the file */
    MEMORY,    /* the rest: to modules, or to NULL for the process's own */
    CODE,      /* what may be executable, of both */
    FILE_CODE, /* as FILES, for where programs and libraries have had code, even if it has gone */
    UNCHECKED, /* other code, which may be a copy of that */
    RANGE_SETS
};

struct th_space {
    struct th_modules *modules;
    struct th_owner owner;
    struct th_ranges ranges[RANGE_SETS];
    struct th_perf_map *perf_map; /* or NULL until it is needed */
    uint64_t time_ns;
    struct th_module *anonymous; /* as of the last time */
};

struct th_space *th_space_new(struct th_modules *modules, struct th_owner owner) {
    struct th_space *space = malloc(sizeof *space);
    if (space)
        *space = (struct th_space){.modules = modules, .owner = owner, .time_ns = LATEST_MOMENT};
    return space;
}

static struct th_perf_map *perf_map_of(struct th_space *space) {
    if (!space->perf_map) {
        struct th_perf_map map = {.pid = space->owner.pid, .born_ns = space->owner.born_ns};
        const struct th_module *module = th_modules_add_anonymous(space->modules, &map);
        space->perf_map = module ? module->perf_map : NULL;
    }
    return space->perf_map;
}

static bool inherit(struct th_space *child, struct th_space *parent) {
    for (size_t i = 0; i < RANGE_SETS; i++)
        if (th_ranges_copy(&child->ranges[i], &parent->ranges[i]))
            return false;
    child->owner.generates_code = parent->owner.generates_code;
    if (!parent->owner.generates_code)
        return true;
    if (!perf_map_of(parent) || !perf_map_of(child))
        return false;
    child->perf_map->parent = parent->perf_map;
    child->perf_map->forked_ns = child->owner.born_ns;
    th_perf_map_update(parent->perf_map, &parent->modules->names);
    return true;
}

struct th_space *th_space_fork(struct th_space *parent, pid_t pid, uint64_t time_ns) {
    struct th_space *space = th_space_new(
        parent->modules, (struct th_owner){pid, parent->owner.pid, .born_ns = time_ns});
    if (space && inherit(space, parent))
        return space;
    th_space_free(space);
    return NULL;
}

struct th_space *th_space_beside(struct th_space *other) {
    struct th_space *space = perf_map_of(other) ? th_space_new(other->modules, other->owner) : NULL;
    if (space)
        space->perf_map = other->perf_map;
    return space;
}

void th_space_free(struct th_space *space) {
    for (size_t i = 0; space && i < RANGE_SETS; i++)
        th_ranges_clear(&space->ranges[i]);
    free(space);
}

struct th_modules *th_space_modules(const struct th_space *space) {
    return space->modules;
}

/* Shared and huge anonymous memory have files of the kernel's own making. */
static bool is_anonymous(const struct th_area *area) {
    static const char *const prefixes[] = {"//anon", "[anon", "/dev/zero", "/anon_hugepage",
                                           "/SYSV"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (th_starts_with(area->path, prefixes[i]))
            return true;
    return *area->path == '\0';
}

/* A program may move its code to huge pages, at the same address. But a compiler may also get the
 * address of a library that has gone, so the bytes must agree. */
struct copy_search {
    struct th_space *space;
    struct th_range memory;
    struct th_module *module;
    bool is_possible, is_found;
};

static bool has_same_code(const struct copy_search *search, struct th_range copy, uint64_t linked) {
    enum { PROBES = 16, PROBE_BYTES = 256 };
    uint64_t size = copy.end - copy.start;
    for (uint64_t at = 0; at < size; at += MAX(size / PROBES, PROBE_BYTES)) {
        char ours[PROBE_BYTES], theirs[PROBE_BYTES];
        size_t length = MIN(size - at, PROBE_BYTES);
        if (th_image_read_code(search->module->image, linked + at, ours, length) != length ||
            th_memory_read(search->space->owner.pid, copy.start + at, theirs, length) != length ||
            memcmp(ours, theirs, length) != 0)
            return false;
    }
    return true;
}

static void check_segment(const GElf_Phdr *segment, uint64_t start, void *context) {
    struct copy_search *search = context;
    struct th_range copy = {MAX(start, search->memory.start),
                            MIN(start + segment->p_filesz, search->memory.end), 0, search->module};
    if (copy.start >= copy.end || search->is_found || !th_image_is_intact(search->module->image))
        return;
    copy.offset = segment->p_offset + (copy.start - start);
    search->is_possible = true;
    search->is_found = has_same_code(search, copy, segment->p_vaddr + (copy.start - start)) &&
                       th_ranges_put(&search->space->ranges[FILES], copy) == 0;
}

/* Returns whether it may yet become a copy. The neighbours tell for a process that we met late. */
static bool check_for_copy(struct th_space *space, struct th_range memory) {
    const struct th_range *found[] = {th_ranges_floor(&space->ranges[FILE_CODE], memory.end - 1),
                                      th_ranges_floor(&space->ranges[FILES], memory.start - 1),
                                      th_ranges_above(&space->ranges[FILES], memory.start)};
    struct copy_search search = {.space = space, .memory = memory};
    for (size_t i = 0; i < LENGTH(found) && !search.is_found; i++)
        if (found[i] && th_module_image(search.module = found[i]->value))
            th_image_each_code(search.module->image, found[i]->start, found[i]->offset,
                               check_segment, &search);
    return search.is_possible && !search.is_found;
}

static int map_code(struct th_space *space, struct th_range range, bool is_file) {
    const struct th_module *module = range.value;
    if (is_file && (module->kind == MODULE_VDSO || module->image))
        return th_ranges_put(&space->ranges[FILE_CODE], range);
    if (module && module->kind == MODULE_MEMORY)
        return 0;
    space->owner.generates_code |= !module || th_starts_with(module->path, "/memfd:");
    check_for_copy(space, range);
    return th_ranges_put(&space->ranges[UNCHECKED], range);
}

int th_space_map(struct th_space *space, const struct th_area *area) {
    struct th_module *module = NULL;
    if (!is_anonymous(area) &&
        !(module = th_modules_add(space->modules, area, space->owner.pid, space->owner.parent)))
        return FAIL_MEMORY();
    bool is_file = module && module->kind != MODULE_MEMORY;
    struct th_range range = {area->start, area->end, area->inode ? area->offset : 0, module};
    struct th_ranges *ranges = space->ranges;
    if (th_ranges_erase(&ranges[is_file ? MEMORY : FILES], range.start, range.end) ||
        th_ranges_erase(&ranges[UNCHECKED], range.start, range.end) ||
        th_ranges_put(&ranges[is_file ? FILES : MEMORY], range))
        return -ENOMEM;
    if (area->is_data)
        return th_ranges_erase(&ranges[CODE], range.start, range.end);
    return th_ranges_put(&ranges[CODE], range) ?: map_code(space, range, is_file);
}

void th_space_find_copies(struct th_space *space) {
    struct th_ranges *unchecked = &space->ranges[UNCHECKED];
    uint64_t start = UINT64_MAX;
    for (const struct th_range *next; start && (next = th_ranges_floor(unchecked, start - 1));) {
        struct th_range range = *next;
        if (!check_for_copy(space, range))
            th_ranges_erase(unchecked, range.start, range.end);
        start = range.start;
    }
}

uint64_t th_space_watch(struct th_space *space) {
    th_space_find_copies(space);
    if (space->owner.generates_code && perf_map_of(space) &&
        th_perf_map_update(space->perf_map, &space->modules->names))
        return MAP_INTERVAL_NS;
    return space->owner.generates_code || space->ranges[UNCHECKED].root ? NO_MAP_INTERVAL_NS : 0;
}

uint64_t th_space_set_time(struct th_space *space, uint64_t time_ns) {
    space->time_ns = time_ns;
    if (space->owner.generates_code && perf_map_of(space))
        space->time_ns = th_perf_map_moment(space->perf_map, &space->modules->names, time_ns);
    return space->time_ns;
}

static int map_area(const struct th_area *area, void *space) {
    return th_space_map(space, area);
}

int th_space_map_text(struct th_space *space, const char *text) {
    int status = th_each_area(text, map_area, space);
    th_space_find_copies(space);
    return status;
}

static struct th_place place_in(const struct th_module *module, uint64_t address) {
    return (struct th_place){module ? module->number : UNKNOWN_MODULE, address};
}

static struct th_place anonymous_place(struct th_space *space, uint64_t address) {
    uint64_t moment_ns = space->owner.generates_code ? space->time_ns : LATEST_MOMENT;
    if ((!space->anonymous || space->anonymous->moment_ns != moment_ns) && perf_map_of(space))
        space->anonymous = th_modules_add_moment(space->modules, space->perf_map, moment_ns);
    return place_in(space->anonymous, address);
}

static struct th_place file_place(struct th_space *space, const struct th_range *range,
                                  uint64_t address) {
    struct th_module *module = range->value;
    const struct th_image *image = th_module_image(module);
    uint64_t offset = address - range->start + range->offset, linked;
    if (image && th_image_address(image, offset, &linked))
        return place_in(module, linked);
    if (image) /* outside its segments, where no symbol may claim it */
        return place_in(th_modules_add_memory(space->modules, module->path), address);
    if (th_starts_with(module->path, "/memfd:")) /* as JIT compilers use to map their code twice */
        return anonymous_place(space, address);
    return place_in(module, module->error == -ENOEXEC ? address : offset);
}

/* .bss is anonymous memory that follows its file's last mapping. */
static bool find_in_bss(const struct th_range *below, uint64_t address, uint64_t *linked) {
    const struct th_image *image = th_module_image(below->value);
    return image && th_image_bss_address(image, below->offset + (below->end - below->start),
                                         address - below->end, linked);
}

struct th_place th_space_place(struct th_space *space, uint64_t address) {
    const struct th_range *file = th_ranges_floor(&space->ranges[FILES], address);
    if (file && address < file->end)
        return file_place(space, file, address);
    uint64_t linked;
    if (file && find_in_bss(file, address, &linked))
        return place_in(file->value, linked);
    const struct th_range *memory = th_ranges_find(&space->ranges[MEMORY], address);
    if (memory && !memory->value)
        return anonymous_place(space, address);
    return place_in(memory ? memory->value : NULL, address);
}

bool th_space_is_generated(struct th_space *space, uint64_t address) {
    return th_space_has_code(space, address) &&
           space->modules->all[th_space_place(space, address).module]->kind == MODULE_ANONYMOUS;
}

bool th_space_has_code(struct th_space *space, uint64_t address) {
    return th_ranges_find(&space->ranges[CODE], address);
}
