#include "machine/cache_model.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>
#include <tallyho.h>

enum { KIB = 1024, MIB = KIB * KIB, MOST_LINES = 1 << 25 };

#define BETWEEN_LEVELS ",; \t\r\n"

const char *const th_level_names[TR_LEVELS] = {"l1d", "l1i", "l2", "llc", "dtlb"};

/* For levels that the user leaves out, which must be the same on every machine. */
static const struct tr_geometry standard = {{
    [TR_L1D] = {32 * KIB / TR_LINE_BYTES, 8},
    [TR_L1I] = {32 * KIB / TR_LINE_BYTES, 8},
    [TR_L2] = {MIB / TR_LINE_BYTES, 16},
    [TR_LLC] = {32 * MIB / TR_LINE_BYTES, 16},
    [TR_DTLB] = {2048, 8},
}};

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
        if (th_same_name(name, th_level_names[level]) || th_same_name(name, synonyms[level]) ||
            th_same_name(name, cachegrinds[level]))
            return level;
    return FAIL(EINVAL, "the levels are l1d, l1i, l2, llc and dtlb");
}

static int read_level(struct tr_geometry *given, char *rest) {
    char *name = strsep(&rest, "="), *size_text = strsep(&rest, "/");
    uint64_t size, ways;
    if (!rest || !th_parse_size(th_trim(size_text), &size) ||
        !th_parse_number(th_trim(rest), &ways))
        return FAIL(EINVAL, "write each level as NAME=SIZE/WAYS, as in l1d=32K/8,l2=512K/8");
    int level = find_level(th_trim(name));
    if (level < 0)
        return level;
    if (given->of[level].lines)
        return FAIL(EINVAL, "%s is given twice", th_level_names[level]);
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
                            th_level_names[outer], th_level_names[inner]);
    return 0;
}

/* Spaces may be inside a level, or between two. */
static size_t level_length(const char *text) {
    size_t length = strcspn(text, "/,;\n");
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

int th_cache_model_choose(struct th_cache_model *model, const char *what, const char *text) {
    if (!text)
        text = th_setting(what = "TALLYHO_CACHE_MODEL");
    *model = (struct th_cache_model){.is_chosen = text != NULL};
    int status = text ? parse(&model->geometry, what, text) : 0;
    for (enum tr_level level = 0; text && level < TR_LEVELS; level++)
        if (!model->geometry.of[level].lines)
            model->geometry.of[level] = standard.of[level];
    return status;
}

/* Hypervisors may describe a cache that cannot exist, or none. */
void th_cache_model_complete(struct th_cache_model *model) {
    if (model->is_chosen)
        return;
    struct tr_shape *shapes = model->geometry.of;
    model->geometry = th_machine_caches();
    if (!shapes[TR_LLC].lines)
        shapes[TR_LLC] = shapes[TR_L2];
    for (enum tr_level level = 0; level < TR_LEVELS; level++) {
        if (check_shape(level, shapes[level].lines, shapes[level].ways) < 0)
            shapes[level].ways = standard.of[level].ways;
        if (check_shape(level, shapes[level].lines, shapes[level].ways) < 0)
            shapes[level] = standard.of[level];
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
                                 used ? "," : "", th_level_names[level], (uintmax_t)(size / unit),
                                 unit == MIB   ? "M"
                                 : unit == KIB ? "K"
                                               : "",
                                 geometry->of[level].ways);
    }
    return result;
}

int th_cache_model_option(const char *typed, struct th_geometry_text *text) {
    struct tr_geometry given = {0};
    int status = parse(&given, "--cache-model", typed);
    *text = th_geometry_text(&given);
    return status;
}
