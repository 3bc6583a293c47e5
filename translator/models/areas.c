/* The mappings that samples have fallen in.
 *
 * The first sample in a mapping finds it in /proc, gives it a node in the calling-context tree, and
 * shows it to the host. It is then known until a system call changes it. */
#include "models/areas.h"

#include "core/support.h"
#include "models/call_tree.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

/* --- The extent of a module ------------------------------------------------------------------- */

/* How far a module reaches in memory, which /proc does not tell: its .bss is anonymous, and the
 * kernel joins that to the heap, or to whatever else follows. */

#define UNKNOWN_END UINT64_MAX

/* Through the kernel, since the file may have shrunk, or another thread may unmap it. */
static bool copy_in(void *to, uint64_t address, size_t bytes) {
    struct iovec ours = {to, bytes}, theirs = {(void *)address, bytes};
    return KERNEL(process_vm_readv, KERNEL(gettid, 0), &ours, 1, &theirs, 1, 0) == (long)bytes;
}

/* For a file whose first byte is mapped at `start`. 0 if it is no program or library. */
static uint64_t module_end(uint64_t start) {
    Elf64_Ehdr header = {0};
    if (!copy_in(&header, start, sizeof header))
        return UNKNOWN_END;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum == 0)
        return 0;
    uint64_t first = 0, last = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment = {0};
        if (!copy_in(&segment, start + header.e_phoff + i * sizeof segment, sizeof segment))
            return UNKNOWN_END;
        if (segment.p_type != PT_LOAD)
            continue;
        first = last ? first : segment.p_vaddr - segment.p_offset;
        last = MAX(last, segment.p_vaddr + segment.p_memsz);
    }
    return last ? start + (last - first) : 0;
}

/* --- Areas ------------------------------------------------------------------------------------ */

struct known_area {
    struct area area;
    bool is_executable;
};

static struct buffer known;
static uint32_t epoch, changes;
static bool has_generated;

struct search {
    uint64_t address;
    struct known_area found;
    struct maps_line before; /* the latest line of a file */
    uint64_t file_start;     /* where that file's first byte is mapped, or 0 */
    size_t length;
    struct {
        struct tr_area_head head;
        char lines[2 * MAPS_LINE_BYTES];
    } text;
};

static struct known_area *end_of_known(void) {
    return (struct known_area *)known.start + known.used / sizeof(struct known_area);
}

static uint64_t end_of_latest_file(const struct search *search) {
    return search->file_start ? module_end(search->file_start) : UNKNOWN_END;
}

/* What lies past the module's end is an area of its own, whose addresses are not kept apart. */
static struct area area_after_file(const struct search *search, struct tr_range range) {
    uint64_t end = end_of_latest_file(search);
    if (end == UNKNOWN_END)
        return (struct area){range, .has_symbols = range.start == search->before.range.end};
    if (search->address < end)
        return (struct area){{range.start, MIN(range.end, end)}, .has_symbols = true};
    return (struct area){.range = {MAX(range.start, end), range.end}};
}

static void keep_text(struct search *search, const struct maps_line *line, bool is_added) {
    search->length = is_added ? search->length : 0;
    memcpy(search->text.lines + search->length, line->text, line->length);
    search->length += line->length;
}

/* Some linkers have the first page mapped several times over. */
static void note_file(struct search *search, const struct maps_line *line) {
    bool is_same = line->inode == search->before.inode;
    if (line->offset == 0 && !(is_same && line->range.start == search->before.range.end))
        search->file_start = line->range.start;
    else if (!is_same)
        search->file_start = 0;
    search->before = *line;
    keep_text(search, line, false);
}

/* A module's .bss is anonymous memory after its file's, so then both lines are kept. */
static bool study_line(const struct maps_line *line, void *user_data) {
    struct search *search = user_data;
    if (line->range.start > search->address)
        return false;
    if (line->has_file)
        note_file(search, line);
    if (line->range.end <= search->address)
        return true;
    struct area area = {.range = line->range};
    if (line->has_file)
        area.has_symbols = !line->is_shared && end_of_latest_file(search);
    else if (search->before.has_file && !line->is_executable)
        area = area_after_file(search, line->range);
    keep_text(search, line, area.has_symbols && !line->has_file);
    area.is_generated =
        line->is_executable && (!line->has_file || line->is_shared || !area.has_symbols);
    search->found = (struct known_area){area, line->is_executable};
    return false;
}

/* Of the file in the first line. One that is not at its path has not changed since now. */
static uint64_t changed_ns(char *lines) {
    char *path = lines, *end = lines;
    while (*end != '\n')
        end++;
    while (path < end && *path != '/')
        path++;
    struct stat file = {0};
    *end = '\0';
    if (KERNEL(stat, path, &file) < 0)
        KERNEL(clock_gettime, CLOCK_REALTIME, &file.st_ctim);
    *end = '\n';
    return (uint64_t)file.st_ctim.tv_sec * 1000000000 + (uint64_t)file.st_ctim.tv_nsec;
}

static uint64_t hash_of(const void *bytes, size_t length) {
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ hash >> 32 ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Without /proc, as in a chroot, the host's answer is all that we know of the area. */
static void show_host(struct tr_context *context, struct search *search) {
    struct tr_question *question = question_begin(TR_ASK_AREA);
    question->address = search->address;
    question->node = search->found.area.node;
    if (!question_ask(context) || search->length || !question->end)
        return;
    search->found = (struct known_area){{{question->start, question->end},
                                         question->node,
                                         question->has_symbols,
                                         question->is_generated},
                                        question->is_executable};
}

static void enter(struct tr_context *context, struct search *search) {
    struct known_area *found = &search->found;
    struct tr_area_head *head = &search->text.head;
    *head = (struct tr_area_head){0};
    if (found->area.is_generated || !search->length) {
        head->process = question_lineage()->process;
        head->pid = (uint64_t)KERNEL(getpid, 0);
    }
    if (!search->length) /* anything that sets it apart */
        head->changed_ns = search->address / PAGE_BYTES ^ (uint64_t)changes << 36;
    else if (found->area.has_symbols)
        head->changed_ns = changed_ns(search->text.lines);
    size_t length = sizeof *head + search->length;
    struct tr_node key = {hash_of(&search->text, length), .kind = TR_NODE_AREA};
    if ((found->area.node = node_find(&key)))
        return;
    found->area.node = node_add_with_text(context, key, &search->text, length);
    if (found->area.node && (found->is_executable || found->area.has_symbols || !search->length))
        show_host(context, search);
}

struct area area_find(struct tr_context *context, uint64_t address) {
    ASSERT(engine_is_locked());
    for (const struct known_area *at = end_of_known(); (const char *)at > known.start; at--)
        if (address >= at[-1].area.range.start && address < at[-1].area.range.end)
            return at[-1].area;
    static struct search search;
    uint64_t page = address - address % PAGE_BYTES;
    search.address = address;
    search.before = (struct maps_line){0};
    search.found = (struct known_area){0};
    if (!maps_read(study_line, &search)) {
        search.length = 0;
        search.found.area.range = (struct tr_range){page, page + PAGE_BYTES};
    } else if (!search.found.area.range.end) {
        return (struct area){.range = {page, page + PAGE_BYTES}};
    }
    enter(context, &search);
    if (search.found.area.is_generated)
        __atomic_store_n(&has_generated, true, __ATOMIC_RELAXED);
    if (buffer_reserve(&known, sizeof search.found))
        *(struct known_area *)buffer_take(&known, sizeof search.found) = search.found;
    return search.found.area;
}

struct area area_at(struct tr_context *context, uint64_t address) {
    engine_lock();
    struct area area = area_find(context, address);
    engine_unlock();
    return area;
}

void areas_show_file(struct tr_context *context, int descriptor, uint64_t address) {
    struct stat file = {0};
    if (!engine.control->tree_nodes || KERNEL(fstat, descriptor, &file) < 0)
        return;
    file.st_atim = (struct timespec){0};
    struct tr_node key = {hash_of(&file, sizeof file), .kind = TR_NODE_FILE};
    if (!node_find(&key) && area_find(context, address).node)
        node_add(context, &key);
}

void areas_forget(struct tr_range changed) {
    ASSERT(engine_is_locked());
    changes++;
    struct known_area *kept = (struct known_area *)known.start;
    for (const struct known_area *at = kept; at < end_of_known(); at++) {
        if (!overlaps(at->area.range, changed))
            *kept++ = *at;
        else if (at->is_executable || at->area.has_symbols)
            __atomic_add_fetch(&epoch, 1, __ATOMIC_RELAXED);
    }
    known.used = (size_t)((char *)kept - known.start);
}

void areas_after_fork(void) {
    struct known_area *kept = (struct known_area *)known.start;
    for (const struct known_area *at = kept; at < end_of_known(); at++)
        if (!at->area.is_generated)
            *kept++ = *at;
    known.used = (size_t)((char *)kept - known.start);
    epoch++;
}

bool areas_have_generated(void) {
    return __atomic_load_n(&has_generated, __ATOMIC_RELAXED);
}

uint32_t areas_changes(void) {
    return changes;
}

uint32_t areas_epoch(void) {
    return __atomic_load_n(&epoch, __ATOMIC_RELAXED);
}
