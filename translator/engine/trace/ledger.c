#include "trace/ledger.h"

#include "trace/lines.h"

/* Stands for the caller of a data address among the recent lines. */
#define DATA UINT32_MAX

void ledger_begin(struct ledger_memory *memory, struct tr_seat *seat) {
    uint32_t epoch = areas_epoch();
    if (memory->seat && (memory->seat != seat || memory->epoch != epoch))
        memset(memory->lines, 0, sizeof memory->lines);
    memory->seat = seat;
    memory->epoch = epoch;
    memory->areas_seen = 0;
}

static const struct area *area_of(struct ledger_memory *memory, uint64_t address) {
    for (const struct area *at = memory->areas;
         at < memory->areas + MIN(memory->areas_seen, RECENT_AREAS); at++)
        if (address >= at->range.start && address < at->range.end)
            return at;
    struct area *area = &memory->areas[memory->areas_seen++ % RECENT_AREAS];
    *area = area_at(memory->seat, address);
    return area;
}

/* Data may have only a quarter of the lines, so that a large array cannot crowd out the code. */
static bool has_room_for_data(void) {
    uint32_t *count = &the_ledger()->data_line_count;
    return *count < engine.board->ledger_lines / 4 &&
           __atomic_add_fetch(count, 1, __ATOMIC_RELAXED);
}

static uint32_t look_up(struct ledger_memory *memory, uint64_t address, uint32_t caller) {
    struct tr_line key = {address, .area = area_of(memory, address)->line,
                          .caller = caller == DATA ? 0 : caller,
                          .seat = (uint16_t)(memory->seat - engine.board->seats),
                          .kind = caller == DATA ? TR_LINE_DATA : TR_LINE_CODE};
    uint32_t number = line_find(&key);
    return number || (caller == DATA && !has_room_for_data()) ? number
                                                              : line_add(memory->seat, &key);
}

static inline uint32_t line_of(struct ledger_memory *memory, uint64_t address, uint32_t caller) {
    struct recent_line *recent =
        &memory->lines[(address + (address >> 12) + caller * UINT64_C(61)) % RECENT_LINES];
    if (recent->address != address || recent->caller != caller)
        *recent = (struct recent_line){address, caller, look_up(memory, address, caller)};
    return recent->line;
}

/* The line of the innermost call. A stack that does not fit is left out, and noted as cut. */
static uint32_t caller_in(struct ledger_memory *memory, struct frames *frames, uint64_t samples) {
    uint32_t line = frames->named_count ? frames->each[frames->named_count - 1].line : 0;
    while (frames->named_count < frames->count) {
        struct frame *frame = &frames->each[frames->named_count];
        if (!(line = frame->line = line_of(memory, frame->address, line)))
            break;
        frames->named_count++;
    }
    if (frames->named_count == frames->count && frames->count < MOST_FRAMES)
        return line;
    __atomic_add_fetch(&the_ledger()->cut_stacks, samples, __ATOMIC_RELAXED);
    return 0;
}

static void add_to(uint32_t line, uint64_t *lost, uint64_t samples) {
    if (line)
        the_ledger()->lines[line].value += samples;
    else
        __atomic_add_fetch(lost, samples, __ATOMIC_RELAXED);
}

/* All of a mapping that has no symbols shares the line of its first address. */
void ledger_add(struct ledger_memory *memory, struct frames *frames,
                const struct tr_sample *sample) {
    uint32_t caller = frames->count ? caller_in(memory, frames, sample->count) : 0;
    add_to(line_of(memory, sample->address, caller), &the_ledger()->lost, sample->count);
    if (!sample->data_address)
        return;
    const struct area *area = area_of(memory, sample->data_address);
    uint64_t address = area->has_symbols ? sample->data_address : area->range.start;
    add_to(line_of(memory, address, DATA), &the_ledger()->lost_data, sample->count);
}
