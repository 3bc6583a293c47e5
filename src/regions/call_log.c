#include "regions/call_log.h"

#include "regions/thread.h"

static bool add_block(struct th_call_writer *writer, struct th_call_log *log) {
    struct th_mark_block *block = th_regions_allocate(sizeof *block);
    if (!block)
        return false;
    PUBLISH(*(writer->last ? &writer->last->next : &log->blocks), block);
    writer->last = block;
    writer->room += MARKS_PER_BLOCK;
    return true;
}

/* After one call is dropped all are, even if memory turns up, so that the log has no holes. */
bool th_call_log_reserve(struct th_call_writer *writer, struct th_call_log *log) {
    if (log->dropped > 0 || writer->begun >= writer->limit)
        return false;
    return 2 * (writer->begun + UINT64_C(1)) <= writer->room || add_block(writer, log);
}

/* Whoever sees a mark that replaced an older one must also see that the log was cleared. */
static void add_mark(struct th_call_writer *writer, struct th_call_log *log,
                     const struct th_record *record, uint64_t ticks) {
    size_t index = log->mark_count % MARKS_PER_BLOCK;
    if (index == 0)
        writer->current = log->mark_count ? writer->current->next : log->blocks;
    PUBLISH(writer->current->marks[index].record, record);
    PUBLISH(writer->current->marks[index].ticks, ticks);
    PUBLISH(log->mark_count, log->mark_count + 1);
}

void th_call_log_begin(struct th_call_writer *writer, struct th_call_log *log, bool has_room,
                       const struct th_record *record, uint64_t ticks) {
    if (has_room) {
        writer->begun++;
        add_mark(writer, log, record, ticks);
    } else {
        ADD(log->dropped, 1);
        ADD(log->dropped_open, 1);
    }
}

void th_call_log_end(struct th_call_writer *writer, struct th_call_log *log, uint64_t ticks) {
    if (log->dropped_open > 0)
        STORE(log->dropped_open, log->dropped_open - 1);
    else
        add_mark(writer, log, NULL, ticks);
}

void th_call_log_clear(struct th_call_writer *writer, struct th_call_log *log) {
    writer->begun = 0;
    STORE(log->mark_count, 0);
    STORE(log->dropped, 0);
    STORE(log->dropped_open, 0);
    PUBLISH(log->clearings, log->clearings + 1);
}
