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
    for (const struct tr_line *line; number; number = line->next) {
        line = &the_ledger()->lines[number];
        if (line->address == key->address && line->caller == key->caller &&
            line->area == key->area && line->seat == key->seat && line->kind == key->kind)
            break;
    }
    return number;
}

static uint32_t take_line(struct tr_seat *seat) {
    uint32_t *last = &the_ledger()->last_batch, limit = engine.board->ledger_lines;
    if (seat->next_line % TR_LINE_BATCH == 0) {
        uint32_t first =
            *last < limit ? __atomic_add_fetch(last, TR_LINE_BATCH, __ATOMIC_RELAXED) : limit;
        if (first + TR_LINE_BATCH > limit)
            return 0;
        seat->next_line = first;
    }
    return seat->next_line++;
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
