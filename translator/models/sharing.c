/* What the modelled cores of a process know together.
 *
 * Threads replay their accesses in batches, so the order of two threads' writes is lost. Each line
 * has its last two writers instead, with how often they wrote it. A writer that still runs is taken
 * to go on at that rate, on a core of its own. */
#include "models/sharing.h"

#include "core/thread.h"
#include "models/call_tree.h"
#include "models/sets.h"

#include <sys/mman.h>

struct commons *commons_get(void) {
    static struct commons *shared;
    struct commons *known = __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
    struct commons *fresh = known ? NULL : map_pages(0, sizeof *fresh, PROT_READ | PROT_WRITE);
    if (!fresh || __atomic_compare_exchange_n(&shared, &known, fresh, false, __ATOMIC_ACQ_REL,
                                              __ATOMIC_ACQUIRE))
        return fresh ?: known;
    unmap_pages(fresh, sizeof *fresh);
    return known;
}

/* --- Pages ------------------------------------------------------------------------------------ */

struct survey {
    uint8_t huge[HUGE_MARKS / 8];
    bool as_asked;
    struct tr_range range; /* of the mapping whose details are being read */
    uint64_t resident_kib, huge_kib;
};

static uint64_t kib_in(const struct maps_line *line) {
    const char *at = line->text;
    while (*at != '\n' && (*at < '0' || *at > '9'))
        at++;
    return decimal_at(at);
}

static bool has_flag(const struct maps_line *line, const char flag[3]) {
    for (size_t i = 0; i + 3 <= line->length; i++)
        if (memcmp(line->text + i, flag, 3) == 0)
            return true;
    return false;
}

static void mark_huge(struct survey *survey) {
    uint64_t first = howmany(survey->range.start, HUGE_PAGE_BYTES);
    uint64_t end = MIN(survey->range.end / HUGE_PAGE_BYTES, first + HUGE_MARKS);
    for (uint64_t page = first; page < end; page++)
        survey->huge[page % HUGE_MARKS / 8] |= (uint8_t)(1 << page % 8);
}

/* A mapping's flags are the last of its details. */
static bool visit_detail(const struct maps_line *line, void *user_data) {
    struct survey *survey = user_data;
    if (line->range.end > line->range.start)
        survey->range = line->range;
    else if (has_start(line->text, "Rss:"))
        survey->resident_kib = kib_in(line);
    else if (has_start(line->text, "AnonHugePages:"))
        survey->huge_kib = kib_in(line);
    else if (has_start(line->text, "VmFlags:") &&
             (has_flag(line, " ht") ||
              (survey->as_asked ? has_flag(line, " hg")
                                : 2 * survey->huge_kib > survey->resident_kib)))
        mark_huge(survey);
    return true;
}

void commons_find_huge_pages(struct commons *commons, bool as_asked) {
    static struct survey survey;
    engine_lock();
    memset(&survey, 0, sizeof survey);
    survey.as_asked = as_asked;
    if (maps_read_details(visit_detail, &survey))
        memcpy(commons->huge, survey.huge, sizeof survey.huge);
    engine_unlock();
}

/* --- Lines ------------------------------------------------------------------------------------ */

static uint32_t rate_of(const struct commons *commons, const struct writer *writer) {
    const struct sharer *sharer = &commons->threads[(writer->thread - 1) % TR_MAX_CONTEXTS];
    uint32_t age = sharer->epoch - writer->epoch;
    if (!writer->thread || !sharer->is_running || age > 1)
        return 0;
    return age ? writer->writes : MAX(writer->writes, writer->earlier_writes);
}

static void note_write(const struct commons *commons, struct writer *writer, uint32_t thread,
                       uint64_t pc, uint64_t address) {
    uint32_t epoch = commons->threads[thread].epoch;
    if (writer->thread != thread + 1)
        *writer = (struct writer){thread + 1, .epoch = epoch};
    if (writer->epoch != epoch)
        *writer = (struct writer){
            thread + 1, epoch, .earlier_writes = writer->epoch + 1 == epoch ? writer->writes : 0};
    writer->writes++;
    writer->pc = pc & ((UINT64_C(1) << 56) - 1);
    writer->offset = address % TR_LINE_BYTES;
}

/* A line that is written often keeps its place from one that is written once. */
struct rival commons_use_line(struct commons *commons, uint32_t thread, uint64_t address,
                              bool is_write, uint64_t pc) {
    uint64_t line = address / TR_LINE_BYTES;
    struct written_line *entry = &commons->lines[mixed(line) >> (64 - WRITTEN_LINE_BITS)];
    struct writer *writers = entry->writers;
    uint64_t own_bit = UINT64_C(1) << thread % 64;
    if (entry->line != line) {
        if (!is_write || rate_of(commons, &writers[0]) + rate_of(commons, &writers[1]) > 16)
            return (struct rival){0};
        *entry = (struct written_line){line, .readers = own_bit};
    }
    size_t own = writers[0].thread == thread + 1   ? 0
                 : writers[1].thread == thread + 1 ? 1
                 : !writers[0].thread
                     ? 0
                     : rate_of(commons, &writers[1]) <= rate_of(commons, &writers[0]);
    struct rival rival = {writers[!own].pc, line * TR_LINE_BYTES + writers[!own].offset,
                          rate_of(commons, &writers[!own]), !(entry->readers & own_bit)};
    if (is_write)
        note_write(commons, &writers[own], thread, pc, address);
    if (is_write || rival.has_written)
        entry->readers = is_write ? own_bit : entry->readers | own_bit;
    return rival;
}

static uint32_t node_for(struct tr_context *context, uint64_t address, enum tr_node_kind kind) {
    struct tr_node key = {address, .area = area_at(context, address).node, .kind = (uint16_t)kind};
    return node_find(&key) ?: node_add(context, &key);
}

/* A large table that threads all write has more lines than anyone will read about. */
void contention_report(const struct contention *contention) {
    enum { MOST_NODES = 4096 };
    static uint32_t node_count;
    if (node_count > MOST_NODES)
        return;
    struct tr_context *context = context_of(own_thread());
    uint64_t other_data = node_for(context, contention->rival.address, TR_NODE_DATA);
    struct tr_node key = {other_data << 32 | node_for(context, contention->address, TR_NODE_DATA),
                          .area = node_for(context, contention->rival.pc, TR_NODE_CODE),
                          .caller = node_for(context, contention->pc, TR_NODE_CODE),
                          .kind = TR_NODE_SHARING};
    uint32_t node = node_find(&key);
    if (!node && (node = node_add(context, &key)))
        __atomic_add_fetch(&node_count, 1, __ATOMIC_RELAXED);
    if (node)
        __atomic_add_fetch(&call_tree()->nodes[node].value, contention->count, __ATOMIC_RELAXED);
}
