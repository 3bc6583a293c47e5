/* The model of one thread's branch predictor.
 *
 * It is of the TAGE kind: a wrong guess claims a slot in the table with the next longer history.
 * Callgrind's has two-bit counters, and expects an indirect branch to go where it last did. */
#include "models/predictor.h"

#include "core/valgrind.h"

enum { SURE = 3, TARGET_BITS = 4 };

static uint64_t scrambled(uint64_t value) {
    return (value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15);
}

static void train(struct guess *guess, uint32_t outcome) {
    if (guess->outcome == outcome)
        guess->confidence = (uint16_t)MIN(guess->confidence + 1, SURE);
    else if (guess->confidence > 0)
        guess->confidence--;
    else
        guess->outcome = outcome;
}

/* A slot that serves another branch well is worn down, not taken at once. */
static void claim(struct guess *slot, uint16_t tag, uint32_t outcome) {
    if (slot->confidence > 0)
        slot->confidence--;
    else
        *slot = (struct guess){outcome, tag, 0};
}

/* The first table, with no history, has a guess for any branch. */
INLINE bool guesses_wrongly(struct guess *tables, unsigned bits,
                            const uint64_t histories[PREDICTOR_TABLES], uint64_t pc,
                            uint32_t outcome) {
    struct guess *slots[PREDICTOR_TABLES];
    uint16_t tags[PREDICTOR_TABLES];
    size_t longest = 0, trusted = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < PREDICTOR_TABLES; i++) {
        uint64_t hash = scrambled(scrambled(pc) + histories[i]);
        slots[i] = &tables[i << bits | hash >> (64 - bits)];
        tags[i] = (uint16_t)(hash >> 32);
        longest = slots[i]->tag == tags[i] ? i : longest;
        trusted = longest == i && slots[i]->confidence > 0 ? i : trusted;
    }
    bool has_missed = slots[trusted]->outcome != outcome;
    if (has_missed && slots[longest]->outcome != outcome && longest + 1 < PREDICTOR_TABLES)
        claim(slots[longest + 1], tags[longest + 1], outcome);
    train(slots[trusted], outcome);
    if (longest != trusted)
        train(slots[longest], outcome);
    return has_missed;
}

static bool is_counter_wrong(struct predictor *predictor, uint64_t pc, bool is_taken) {
    const size_t side = LENGTH(predictor->callgrinds.counters);
    uint8_t *counter = &predictor->callgrinds.counters[predictor->history % side][pc % side];
    bool has_missed = (*counter > SURE / 2) != is_taken;
    *counter = (uint8_t)(is_taken ? MIN(*counter + 1, SURE) : MAX(*counter - 1, 0));
    return has_missed;
}

static bool is_new_target(struct predictor *predictor, uint64_t pc, uint64_t target) {
    uint64_t *last = &predictor->callgrinds.targets[pc % LENGTH(predictor->callgrinds.targets)];
    bool is_new = *last != target;
    *last = target;
    return is_new;
}

static inline bool is_wrong(struct predictor *predictor, uint64_t pc, uint32_t outcome) {
    uint64_t history = predictor->history;
    return guesses_wrongly((struct guess *)predictor->tables, PREDICTOR_BITS,
                           (const uint64_t[]){0, history & 0xff, history & 0xffffff, history}, pc,
                           outcome);
}

bool predictor_conditional(struct predictor *predictor, uint64_t pc, bool is_taken) {
    bool has_missed = emulates_callgrind() ? is_counter_wrong(predictor, pc, is_taken)
                                           : is_wrong(predictor, pc, is_taken);
    predictor->history = predictor->history << 1 | is_taken;
    return has_missed;
}

bool predictor_indirect(struct predictor *predictor, uint64_t pc, uint64_t target) {
    if (emulates_callgrind())
        return is_new_target(predictor, pc, target);
    bool has_missed = is_wrong(predictor, pc, (uint32_t)target);
    predictor->history =
        predictor->history << TARGET_BITS | scrambled(target) >> (64 - TARGET_BITS);
    return has_missed;
}

bool path_predict(struct path_predictor *predictor, uint64_t pc, uint32_t outcome) {
    return guesses_wrongly((struct guess *)predictor->tables, PATH_BITS, predictor->histories, pc,
                           outcome);
}

INLINE uint64_t rotated(uint64_t value, unsigned bits) {
    return value << bits % 64 | value >> -bits % 64;
}

/* The hash turns by a bit for each branch, so that of the last few is the difference of two. */
void path_follow(struct path_predictor *predictor, uint64_t pc, uint64_t target) {
    static const unsigned lengths[PREDICTOR_TABLES] = {0, 5, 18, 63};
    uint32_t count = ++predictor->count;
    uint64_t hash =
        rotated(predictor->hashes[(count - 1) % LONGEST_PATH], 1) ^ scrambled(pc * 3 + target);
    predictor->hashes[count % LONGEST_PATH] = hash;
#pragma GCC unroll 4
    for (size_t i = 1; i < PREDICTOR_TABLES; i++)
        predictor->histories[i] =
            hash ^ rotated(predictor->hashes[(count - lengths[i]) % LONGEST_PATH], lengths[i]);
}
