#include "trace/lines.h"

static uint32_t *bucket_of(const struct tr_line *key) {
    const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)key->caller << 32 | key->area << 12 | key->seat) * spread;
    hash = ((hash >> 32) + key->address / PAGE_BYTES) * spread;
    /* Neighbours get buckets that are close, which touches fewer pages. */
    return &the_ledger()->buckets[((hash >> 40) + key->address % PAGE_BYTES) % TR_BUCKETS];
}

uint32_t line_find(const struct tr_line *key) {
    uint32_t number = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
    for (uint32_t limit = engine.board->ledger_lines, steps = 0;
         number && number < limit && steps < limit; steps++) {
        const struct tr_line *line = &the_ledger()->lines[number];
        if (line->address == key->address && line->caller == key->caller &&
            line->area == key->area && line->seat == key->seat && line->kind == key->kind)
            return number;
        number = __atomic_load_n(&line->next, __ATOMIC_RELAXED);
    }
    return 0;
}

static uint32_t take_line(struct tr_seat *seat) {
    uint32_t *last = &the_ledger()->last_batch, limit = engine.board->ledger_lines;
    uint32_t number = __atomic_load_n(&seat->next_line, __ATOMIC_RELAXED);
    if (number % TR_LINE_BATCH == 0)
        number = *last < limit ? __atomic_add_fetch(last, TR_LINE_BATCH, __ATOMIC_RELAXED) : limit;
    if (number >= limit - limit % TR_LINE_BATCH)
        return 0;
    seat->next_line = number + 1;
    return number;
}

uint32_t line_add(struct tr_seat *seat, const struct tr_line *key) {
    uint32_t number = take_line(seat), *bucket = bucket_of(key);
    if (!number)
        return 0;
    struct tr_line *line = &the_ledger()->lines[number];
    *line = *key;
    while (!__atomic_compare_exchange_n(bucket, &line->next, number, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return number;
}
