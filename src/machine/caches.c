#include "machine/caches.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "machine/core_model.h"
#include "markers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tallyho.h>
#include <unistd.h>

/* ---- This machine's ---- */

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define CACHE_FOLDER "/sys/devices/system/cpu/cpu0/cache"

static uint32_t attribute(const char *cache, const char *name) {
    char path[128];
    snprintf(path, sizeof path, CACHE_FOLDER "/%s/%s", cache, name);
    return (uint32_t)th_read_number(path, 0);
}

static bool visit_cache(const char *name, void *context) {
    struct tr_geometry *geometry = context;
    char type[16], kib[16];
    uint32_t level = attribute(name, "level");
    th_read_text(type, sizeof type, CACHE_FOLDER "/%s/type", name);
    th_read_text(kib, sizeof kib, CACHE_FOLDER "/%s/size", name);
    struct tr_shape shape = {(uint32_t)(strtoul(kib, NULL, 10) * 1024 / TR_LINE_BYTES),
                             attribute(name, "ways_of_associativity")};
    if (level == 1)
        geometry->of[*type == 'I' ? TR_L1I : TR_L1D] = shape;
    if (level == 2)
        geometry->of[TR_L2] = shape;
    if (level == 3)
        geometry->of[TR_LLC] = shape;
    return true;
}

#ifdef __x86_64__
/* Intel lists each TLB in leaf 0x18. The largest for data in 4 KiB pages is the last level. */
static struct tr_shape intel_tlb(void) {
    enum { LEAF = 0x18, TYPE_MASK = 0x1f, NONE = 0, INSTRUCTIONS = 2, SMALL_PAGES = 1 };
    struct tr_shape largest = {0};
    unsigned a, b, sets, d, last = 0;
    for (unsigned i = 0; i <= last && __get_cpuid_count(LEAF, i, &a, &b, &sets, &d); i++) {
        last = i == 0 ? MIN(a, 16) : last;
        unsigned type = d & TYPE_MASK, ways = b >> 16;
        if (type != NONE && type != INSTRUCTIONS && b & SMALL_PAGES && sets * ways > largest.lines)
            largest = (struct tr_shape){sets * ways, ways};
    }
    return largest;
}

/* AMD gives the second level's entries, and a code for its ways. Intel leaves these bits at 0. */
static struct tr_shape last_level_tlb(void) {
    static const uint8_t ways[16] = {0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64, 96, 128, 0};
    unsigned a, b = 0, c, d;
    __get_cpuid(0x80000006, &a, &b, &c, &d);
    return b ? (struct tr_shape){b >> 16 & 0xfff, ways[b >> 28]} : intel_tlb();
}
#else
static struct tr_shape last_level_tlb(void) {
    return (struct tr_shape){0};
}
#endif

struct tr_geometry th_machine_caches(void) {
    struct tr_geometry geometry = {.of[TR_DTLB] = last_level_tlb()};
    th_each_entry(CACHE_FOLDER, visit_cache, &geometry);
    return geometry;
}

/* ---- The model's ---- */

enum { KIB = 1024, MIB = KIB * KIB, MOST_LINES = 1 << 25 };

#define BETWEEN_LEVELS ",; \t\r\n"

static const char *const level_names[TR_LEVELS] = {"l1d", "l1i", "l2", "llc", "dtlb"};

static struct tr_core generic_core(void) {
    struct tr_core core = {0};
    th_core_model_choose(&core, "", "generic");
    return core;
}

struct tr_geometry th_cache_model_standard(void) {
    struct tr_geometry geometry = {.core = generic_core()};
    for (enum tr_level level = 0; level < TR_LEVELS; level++)
        geometry.of[level] = th_core_model_cache(&geometry.core, level);
    return geometry;
}

static int check_shape(enum tr_level level, uint64_t lines, uint64_t ways) {
    const char *unit = level == TR_DTLB ? "entries" : "lines of 64 bytes";
    if (lines == 0 || ways == 0)
        return FAIL(EINVAL, "it has %s", lines ? "0 ways" : "a size of 0");
    if (lines > MOST_LINES)
        return FAIL(EINVAL, "the largest size is %s", level == TR_DTLB ? "32M" : "2G");
    if (level <= TR_L1I && lines > TR_MOST_L1_LINES)
        return FAIL(EINVAL, "the largest size at level 1 is 1M");
    if (ways > lines)
        return FAIL(EINVAL, "it has more ways than its %ju %s", (uintmax_t)lines, unit);
    if (ways > TR_MOST_WAYS)
        return FAIL(EINVAL, "the most ways are %d", TR_MOST_WAYS);
    if (lines % ways)
        return FAIL(EINVAL, "its %ju %s do not divide into sets of %ju ways", (uintmax_t)lines,
                    unit, (uintmax_t)ways);
    if (level <= TR_L1I && !powerof2(lines / ways))
        return FAIL(EINVAL,
                    "that makes %ju sets, and a level 1 cache has a power of two, as in 48K/12",
                    (uintmax_t)(lines / ways));
    return 0;
}

static int find_level(const char *name) {
    static const char *const synonyms[TR_LEVELS] = {"l1", "l1i", "l2", "l3", "tlb"};
    static const char *const cachegrinds[TR_LEVELS] = {"d1", "i1", "l2", "ll", "dtlb"};
    for (int level = 0; level < TR_LEVELS; level++)
        if (th_same_name(name, level_names[level]) || th_same_name(name, synonyms[level]) ||
            th_same_name(name, cachegrinds[level]))
            return level;
    return FAIL(EINVAL, "the levels are l1d, l1i, l2, llc and dtlb");
}

static int read_level(struct tr_geometry *given, char *rest) {
    char *name = strsep(&rest, "=");
    if (rest && th_same_name(th_trim(name), "core"))
        return th_core_model_choose(&given->core, "core", th_trim(rest));
    char *size_text = strsep(&rest, "/");
    uint64_t size, ways;
    if (!rest || !th_parse_size(th_trim(size_text), &size) ||
        !th_parse_number(th_trim(rest), &ways))
        return FAIL(EINVAL, "write each level as NAME=SIZE/WAYS, as in l1d=32K/8,l2=512K/8");
    int level = find_level(th_trim(name));
    if (level < 0)
        return level;
    if (given->of[level].lines)
        return FAIL(EINVAL, "%s is given twice", level_names[level]);
    uint64_t unit = level == TR_DTLB ? 1 : TR_LINE_BYTES;
    if (size % unit)
        return FAIL(EINVAL, "%ju bytes are not a whole number of 64-byte lines", (uintmax_t)size);
    given->of[level] = (struct tr_shape){(uint32_t)(size / unit), (uint32_t)ways};
    return check_shape((enum tr_level)level, size / unit, ways);
}

/* A level that was left out is no mistake of the user's, whatever its size. */
static int check_order(const struct tr_geometry *given, const char *what) {
    for (enum tr_level outer = TR_L2; outer <= TR_LLC; outer++)
        for (enum tr_level inner = TR_L1D; inner < outer; inner++)
            if (given->of[outer].lines && given->of[outer].lines < given->of[inner].lines)
                return FAIL(EINVAL, "%s: %s is smaller than %s, which it lies behind", what,
                            level_names[outer], level_names[inner]);
    return 0;
}

/* Spaces may be inside a level, or between two. */
static size_t level_length(const char *text) {
    size_t length = strcspn(text, "/,;\n"), name_length = strcspn(text, "=");
    if (strncasecmp(text, "core", strlen("core")) == 0 && name_length < length) {
        length = name_length + 1 + strspn(text + name_length + 1, " \t");
        return length + strcspn(text + length, BETWEEN_LEVELS);
    }
    if (text[length] != '/')
        return length;
    length += 1 + strspn(text + length + 1, " \t");
    return length + strcspn(text + length, BETWEEN_LEVELS);
}

static int parse(struct tr_geometry *geometry, const char *what, const char *text) {
    if (!text[strspn(text, BETWEEN_LEVELS)])
        return FAIL(EINVAL, "%s is empty; write it as in l1d=32K/8,l2=512K/8,llc=8M/16", what);
    for (size_t length; *(text += strspn(text, BETWEEN_LEVELS)); text += length) {
        char item[64];
        length = level_length(text);
        snprintf(item, sizeof item, "%.*s", (int)MIN(length, sizeof item), text);
        if (length >= sizeof item || read_level(geometry, item) < 0)
            return FAIL(EINVAL, "%s: \"%.*s\" is refused: %s", what, (int)MIN(length, sizeof item),
                        text, length < sizeof item ? tallyho_error() : "it is too long");
    }
    return check_order(geometry, what);
}

int th_cache_model_choose(struct th_model_choice *model, const char *what, const char *text) {
    if (!text)
        text = th_setting(what = "TALLYHO_CACHE_MODEL");
    const char *core_name = th_setting("TALLYHO_CORE");
    struct tr_core *core = &model->geometry.core;
    *model = (struct th_model_choice){.is_chosen = text || core_name};
    if (!model->is_chosen)
        return 0;
    *core = generic_core();
    int status = core_name ? th_core_model_choose(core, "TALLYHO_CORE", core_name) : 0;
    if (status == 0 && text)
        status = parse(&model->geometry, what, text);
    for (enum tr_level level = 0; level < TR_LEVELS; level++)
        if (!model->geometry.of[level].lines)
            model->geometry.of[level] = th_core_model_cache(core, level);
    return status;
}

/* Hypervisors may describe a cache that cannot exist, or none. */
void th_cache_model_complete(struct th_model_choice *model) {
    if (model->is_chosen)
        return;
    struct tr_shape *shapes = model->geometry.of;
    struct tr_core generic = generic_core();
    model->geometry = th_machine_caches();
    model->geometry.core = th_core_model_of_machine();
    if (!shapes[TR_LLC].lines)
        shapes[TR_LLC] = shapes[TR_L2];
    for (enum tr_level level = 0; level < TR_LEVELS; level++) {
        if (check_shape(level, shapes[level].lines, shapes[level].ways) < 0)
            shapes[level].ways = th_core_model_cache(&generic, level).ways;
        if (check_shape(level, shapes[level].lines, shapes[level].ways) < 0)
            shapes[level] = th_core_model_cache(&generic, level);
    }
}

struct th_geometry_text th_geometry_text(const struct tr_geometry *geometry) {
    struct th_geometry_text result = {""};
    size_t used = 0;
    for (enum tr_level level = 0; level < TR_LEVELS; level++) {
        uint64_t size =
            geometry->of[level].lines * (uint64_t)(level == TR_DTLB ? 1 : TR_LINE_BYTES);
        if (size == 0)
            continue;
        uint64_t unit = level == TR_DTLB || size % KIB ? 1 : size % MIB ? KIB : MIB;
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s=%ju%s/%u",
                                 used ? "," : "", level_names[level], (uintmax_t)(size / unit),
                                 unit == MIB   ? "M"
                                 : unit == KIB ? "K"
                                               : "",
                                 geometry->of[level].ways);
    }
    return result;
}

static struct tr_geometry given_so_far(const struct th_geometry_text *text) {
    struct tr_geometry given = {0};
    if (*text->text)
        parse(&given, "", text->text);
    return given;
}

static void spell_option(const struct tr_geometry *given, struct th_geometry_text *text) {
    *text = th_geometry_text(given);
    size_t used = strlen(text->text);
    if (given->core.design)
        snprintf(text->text + used, sizeof text->text - used, "%score=%s", used ? "," : "",
                 th_core_model_name(&given->core));
}

int th_cache_model_option(const char *typed, struct th_geometry_text *text) {
    struct tr_geometry given = {.core = given_so_far(text).core};
    int status = parse(&given, "--cache-model", typed);
    spell_option(&given, text);
    return status;
}

int th_core_option(const char *typed, struct th_geometry_text *text) {
    struct tr_geometry given = given_so_far(text);
    int status = th_core_model_choose(&given.core, "--core", typed);
    spell_option(&given, text);
    return status;
}

/* ---- Flushing ----
 * Flushing and polluting the caches, real and modelled. */

/* Mapping it anew each time would have the kernel pollute far more than was asked. A sweep holds
 * the lock for reading, so that threads can sweep their own cores' caches at once. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static char *buffer;
static size_t buffer_bytes;

static UNCOUNTED void reset_lock(void) {
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, reset_lock);
}

/* Pages that are never written, or are all alike, may be one page. Huge ones would leave the TLB
 * almost as it was. */
static int grow(size_t bytes) {
    if (bytes > (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize() / 2)
        return FAIL(ENOMEM,
                    "cannot sweep the caches with %zu bytes: that is over half of this "
                    "machine's memory",
                    bytes);
    char *larger = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (larger == MAP_FAILED)
        return th_fail_errno("cannot get %zu bytes to sweep the caches with", bytes);
    madvise(larger, bytes, MADV_NOHUGEPAGE);
    madvise(larger, bytes, MADV_DONTDUMP);
    for (size_t offset = 0; offset < bytes; offset += TR_PAGE_BYTES)
        *(size_t *)(larger + offset) = ~offset;
    char *smaller = buffer;
    size_t smaller_bytes = buffer_bytes;
    PUBLISH(buffer, larger); /* in an order that a forked child can use */
    PUBLISH(buffer_bytes, bytes);
    if (smaller)
        munmap(smaller, smaller_bytes);
    return 0;
}

static int sweep(size_t bytes, int passes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    int status = 0;
    if (ACQUIRE(buffer_bytes) < bytes) {
        pthread_rwlock_wrlock(&lock);
        status = buffer_bytes < bytes ? grow(bytes) : 0;
        pthread_rwlock_unlock(&lock);
    }
    pthread_rwlock_rdlock(&lock);
    for (int pass = 0; pass < passes && status == 0; pass++)
        for (const volatile char *at = buffer, *end = at + bytes; at < end; at += TR_LINE_BYTES)
            (void)*at;
    pthread_rwlock_unlock(&lock);
    return status;
}

/* Caches keep old lines in preference to ones that are read only once, and the outer one may hold
 * what the others do not. Twice their size, read twice, leaves nothing. */
UNCOUNTED int tallyho_caches_flush(void) {
    struct th_model_choice machine = {0};
    th_cache_model_complete(&machine);
    const struct tr_shape *shapes = machine.geometry.of;
    size_t cached = ((size_t)shapes[TR_L2].lines + shapes[TR_LLC].lines) * TR_LINE_BYTES;
    int status = sweep(2 * MAX(cached, (size_t)shapes[TR_DTLB].lines * TR_PAGE_BYTES), 2);
    if (status == 0)
        tr_ask(TR_FLUSH_CACHES, 0);
    return status;
}

UNCOUNTED int tallyho_caches_pollute(size_t bytes) {
    int status = sweep(bytes, 1);
    if (status == 0)
        tr_ask(TR_POLLUTE_CACHES, bytes);
    return status;
}
