#include "trace/areas.h"

#include "maps.h"
#include "trace/lines.h"

struct known_area {
    struct area area;
    bool is_executable;
};

static struct buffer known;
static uint32_t epoch;

struct search {
    uint64_t address;
    struct known_area found;
    uint64_t file_end; /* of the line before, if that maps a file */
    size_t length;
    char text[2 * MAPS_LINE_BYTES + 16];
};

static struct known_area *end_of_known(void) {
    return (struct known_area *)known.start + known.used / sizeof(struct known_area);
}

static void append(struct search *search, const char *text, size_t length) {
    memcpy(search->text + search->length, text, length);
    search->length += length;
}

static void start_text(struct search *search, unsigned process) {
    char digits[12], *first = digits + sizeof digits;
    *--first = '\n';
    do
        *--first = (char)('0' + process % 10);
    while (process /= 10);
    search->length = 0;
    append(search, first, (size_t)(digits + sizeof digits - first));
}

/* A module's .bss is the anonymous mapping just after its file's, so then both lines are kept. Only
 * generated code needs the process id, for its perf map file. */
static bool study_line(const struct maps_line *line, void *context) {
    struct search *search = context;
    if (line->range.start > search->address)
        return false;
    bool is_bss = !line->has_file && !line->is_executable && line->range.start == search->file_end;
    bool is_generated = line->is_executable && (!line->has_file || line->is_shared);
    if (!is_bss)
        start_text(search, is_generated ? (unsigned)KERNEL(getpid, 0) : 0);
    append(search, line->text, line->length);
    search->file_end = line->has_file && line->is_writable ? line->range.end : 0;
    if (line->range.end <= search->address)
        return true;
    search->found = (struct known_area){
        {line->range, .has_symbols = is_bss || (line->has_file && !line->is_shared)},
        line->is_executable};
    return false;
}

static uint32_t line_for(struct tr_seat *seat, const char *text, size_t length) {
    struct tr_ledger *ledger = the_ledger();
    struct tr_line key = {.kind = TR_LINE_AREA};
    for (size_t i = 0; i < length; i++)
        key.address =
            (key.address ^ key.address >> 32 ^ (uint8_t)text[i]) * UINT64_C(0x100000001b3);
    uint32_t number = line_find(&key);
    if (number || ledger->text_bytes >= TR_TEXT_BYTES)
        return number;
    key.value = __atomic_fetch_add(&ledger->text_bytes, (uint32_t)length + 1, __ATOMIC_RELAXED);
    if (key.value + length >= TR_TEXT_BYTES)
        return 0;
    memcpy(ledger->text + key.value, text, length);
    return line_add(seat, &key);
}

static struct area find(struct tr_seat *seat, uint64_t address) {
    for (const struct known_area *at = end_of_known(); (const char *)at > known.start; at--)
        if (address >= at[-1].area.range.start && address < at[-1].area.range.end)
            return at[-1].area;
    static struct search search;
    uint64_t page = address - address % PAGE_BYTES;
    search.address = address;
    search.file_end = 0;
    search.found = (struct known_area){0};
    maps_read(study_line, &search);
    if (!search.found.area.range.end)
        return (struct area){.range = {page, page + PAGE_BYTES}};
    search.found.area.line = line_for(seat, search.text, search.length);
    if (buffer_reserve(&known, sizeof search.found))
        *(struct known_area *)buffer_take(&known, sizeof search.found) = search.found;
    return search.found.area;
}

struct area area_at(struct tr_seat *seat, uint64_t address) {
    engine_lock();
    struct area area = find(seat, address);
    engine_unlock();
    return area;
}

void areas_forget(struct tr_range changed) {
    struct known_area *kept = (struct known_area *)known.start;
    for (const struct known_area *at = kept; at < end_of_known(); at++) {
        if (!overlaps(at->area.range, changed))
            *kept++ = *at;
        else if (at->is_executable || at->area.has_symbols)
            __atomic_add_fetch(&epoch, 1, __ATOMIC_RELAXED);
    }
    known.used = (size_t)((char *)kept - known.start);
}

uint32_t areas_epoch(void) {
    return __atomic_load_n(&epoch, __ATOMIC_RELAXED);
}
