#include "trace/ledger.h"

#include "trace/lines.h"
#include "trace/questions.h"
#include "trace/tracer.h"

#include <sys/stat.h>

/* Stands for the caller of a data address among the recent lines. */
#define DATA UINT32_MAX

void ledger_begin(struct ledger_memory *memory, struct thread *thread, bool has_registers) {
    uint32_t epoch = areas_epoch();
    if (memory->thread && (memory->thread != thread || memory->epoch != epoch))
        memset(memory->lines, 0, sizeof memory->lines);
    memory->thread = thread;
    memory->has_registers = has_registers;
    memory->has_samples = false;
    memory->epoch = epoch;
    memory->areas_seen = 0;
}

static void spell_path(char *path) {
    static const char start[] = "/tmp/perf-", end[] = ".map";
    char digits[16], *first = digits + sizeof digits;
    for (uint32_t pid = (uint32_t)KERNEL(getpid, 0); pid; pid /= 10)
        *--first = (char)('0' + pid % 10);
    size_t count = (size_t)(digits + sizeof digits - first);
    memcpy(path, start, sizeof start - 1);
    memcpy(path + sizeof start - 1, first, count);
    memcpy(path + sizeof start - 1 + count, end, sizeof end);
}

/* A JIT compiler may give an address to another function. So the host reads its perf map file as
 * that changes, and samples in generated code are kept apart by the moment that it answers with. */
static void follow_perf_map(struct ledger_memory *memory) {
    struct perf_map *map = &memory->perf_map;
    struct stat file = {0};
    if (!*map->path)
        spell_path(map->path);
    if (KERNEL(stat, map->path, &file) < 0)
        return;
    uint64_t signature = ((uint64_t)file.st_size << 32 ^ (uint64_t)file.st_mtim.tv_nsec << 1) | 1;
    if (signature == map->signature)
        return;
    map->signature = signature;
    engine_lock();
    const struct tr_question *question = question_begin(TR_ASK_MOMENT);
    if (question_ask(seat_of(memory->thread))) {
        if (question->moment_ns != map->moment_ns)
            memset(memory->lines, 0, sizeof memory->lines);
        map->moment_ns = question->moment_ns;
        map->read_ns = question->now_ns;
    }
    engine_unlock();
}

/* A countdown looks at each sample, so here only for a fork or an exit. */
void ledger_end(struct ledger_memory *memory, struct frames *frames) {
    if (!sampling_counts_down(&engine.board->sampling) || memory->thread->reason == REASON_SYSCALL)
        follow_perf_map(memory);
    if (memory->has_samples && memory->has_registers)
        frames_complete(frames, memory->thread);
}

void ledger_inherit(struct ledger_memory *memory) {
    questions_after_fork(memory->perf_map.read_ns);
    areas_after_fork();
    memory->perf_map = (struct perf_map){0};
}

static const struct area *area_of(struct ledger_memory *memory, uint64_t address) {
    for (const struct area *at = memory->areas;
         at < memory->areas + MIN(memory->areas_seen, RECENT_AREAS); at++)
        if (address >= at->range.start && address < at->range.end)
            return at;
    struct area *area = &memory->areas[memory->areas_seen++ % RECENT_AREAS];
    *area = area_at(seat_of(memory->thread), address);
    return area;
}

/* Data may have only a quarter of the lines, so that a large array cannot crowd out the code. */
static bool has_room_for_data(void) {
    uint32_t *count = &the_ledger()->data_line_count;
    return *count < engine.board->ledger_lines / 4 &&
           __atomic_add_fetch(count, 1, __ATOMIC_RELAXED);
}

static uint32_t line_of_area(struct ledger_memory *memory, uint64_t address) {
    const struct area *area = area_of(memory, address);
    struct tr_line key = {memory->perf_map.moment_ns, .area = area->line, .kind = TR_LINE_MOMENT};
    if (!area->is_generated || !key.address)
        return area->line;
    return line_find(&key) ?: line_add(seat_of(memory->thread), &key);
}

static uint32_t look_up(struct ledger_memory *memory, uint64_t address, uint32_t caller) {
    struct tr_line key = {address, .area = line_of_area(memory, address),
                          .caller = caller == DATA ? 0 : caller,
                          .seat = (uint16_t)(seat_of(memory->thread) - engine.board->seats),
                          .kind = caller == DATA ? TR_LINE_DATA : TR_LINE_CODE};
    uint32_t number = line_find(&key);
    return number || (caller == DATA && !has_room_for_data())
               ? number
               : line_add(seat_of(memory->thread), &key);
}

static inline uint32_t line_of(struct ledger_memory *memory, uint64_t address, uint32_t caller) {
    struct recent_line *recent =
        &memory->lines[(address + (address >> 12) + caller * UINT64_C(61)) % RECENT_LINES];
    if (recent->address != address || recent->caller != caller)
        *recent = (struct recent_line){address, caller, look_up(memory, address, caller)};
    return recent->line;
}

/* The line of the innermost call. A stack that does not fit is left out. That is noted as cut, like
 * one that lacks its outer frames, unless the host will cut it anyway. */
static uint32_t caller_in(struct ledger_memory *memory, struct frames *frames, uint64_t samples) {
    uint32_t line = frames->named_count ? frames->each[frames->named_count - 1].line : 0;
    while (frames->named_count < frames->count) {
        struct frame *frame = &frames->each[frames->named_count];
        if (!(line = frame->line = line_of(memory, frame->address, line)))
            break;
        frames->named_count++;
    }
    bool fits = frames->named_count == frames->count && frames->count < MOST_FRAMES;
    if (!fits || (frames->outer != OUTER_NONE && frames->count < TR_MOST_CALLERS + 1))
        __atomic_add_fetch(&the_ledger()->cut_stacks, samples, __ATOMIC_RELAXED);
    return fits ? line : 0;
}

static void add_to(uint32_t line, uint64_t *lost, uint64_t samples) {
    if (line)
        the_ledger()->lines[line].value += samples;
    else
        __atomic_add_fetch(lost, samples, __ATOMIC_RELAXED);
}

/* All of a mapping that has no symbols shares the line of its first address. */
void ledger_add(struct ledger_memory *memory, struct frames *frames, const struct tr_sample *sample,
                bool is_current) {
    memory->has_samples = true;
    if (is_current && (area_of(memory, sample->address)->is_generated || areas_have_generated()))
        follow_perf_map(memory);
    if (is_current && memory->has_registers)
        frames_complete(frames, memory->thread);
    uint32_t caller =
        frames->count || frames->outer != OUTER_NONE ? caller_in(memory, frames, sample->count) : 0;
    add_to(line_of(memory, sample->address, caller), &the_ledger()->lost, sample->count);
    if (!sample->data_address)
        return;
    const struct area *area = area_of(memory, sample->data_address);
    uint64_t address = area->has_symbols ? sample->data_address : area->range.start;
    add_to(line_of(memory, address, DATA), &the_ledger()->lost_data, sample->count);
}
