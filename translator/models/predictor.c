/* The model of one thread's branch predictor.
 *
 * It is of the TAGE kind: a wrong guess claims a slot in the table with the next longer history.
 * Callgrind's has two-bit counters, and expects an indirect branch to go where it last did. */
#include "models/predictor.h"

#include "core/valgrind.h"
#include "models/event_buffer.h"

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

/* A guess that is sure and right changes nothing in the tables. */
enum verdict { SURELY_RIGHT, RIGHT, WRONG };

/* The first table, with no history, has a guess for any branch. */
INLINE enum verdict guess(struct guess *tables, unsigned bits,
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
    }
    if (slots[longest]->outcome == outcome && slots[longest]->confidence == SURE)
        return SURELY_RIGHT;
#pragma GCC unroll 4
    for (size_t i = 1; i < PREDICTOR_TABLES; i++)
        trusted = slots[i]->tag == tags[i] && slots[i]->confidence > 0 ? i : trusted;
    bool has_missed = slots[trusted]->outcome != outcome;
    if (has_missed && slots[longest]->outcome != outcome && longest + 1 < PREDICTOR_TABLES)
        claim(slots[longest + 1], tags[longest + 1], outcome);
    train(slots[trusted], outcome);
    if (longest != trusted)
        train(slots[longest], outcome);
    return has_missed ? WRONG : RIGHT;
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

/* The outcome is whether it was taken, or with `is_indirect` its target. */
INLINE enum verdict follow(struct predictor *predictor, uint64_t *history, uint64_t pc,
                           uint64_t outcome, bool is_indirect) {
    uint64_t old = *history;
    *history = is_indirect ? old << TARGET_BITS | scrambled(outcome) >> (64 - TARGET_BITS)
                           : old << 1 | outcome;
    return guess((struct guess *)predictor->tables, PREDICTOR_BITS,
                 (const uint64_t[]){0, old & 0xff, old & 0xffffff, old}, pc, (uint32_t)outcome);
}

bool predictor_conditional(struct predictor *predictor, uint64_t pc, bool is_taken) {
    if (!emulates_callgrind())
        return follow(predictor, &predictor->history, pc, is_taken, false) == WRONG;
    bool has_missed = is_counter_wrong(predictor, pc, is_taken);
    predictor->history = predictor->history << 1 | is_taken;
    return has_missed;
}

bool predictor_indirect(struct predictor *predictor, uint64_t pc, uint64_t target) {
    return emulates_callgrind() ? is_new_target(predictor, pc, target)
                                : follow(predictor, &predictor->history, pc, target, true) == WRONG;
}

/* Passes each whole repeat of the words from `start` up to `end`. */
static const uint64_t *pass_repeats(const uint64_t *start, const uint64_t *end) {
    size_t period = (size_t)(end - start), same = 0;
    while (!((end[same] ^ start[same]) | (end[same + 1] ^ start[same + 1])))
        same += 2;
    same += end[same] == start[same];
    return end + (same - same % period);
}

/* If a stretch of branches has left the tables and the history as they were, so will its repeats,
 * which are then only compared. The stretch starts at a mark that waits twice as long before each
 * move, as in Brent's search for a cycle. */
const uint64_t *predictor_run(struct predictor *predictor, const uint64_t *entry,
                              uint64_t totals[TR_EVENTS]) {
    ASSERT(!emulates_callgrind());
    uint64_t history = predictor->history, marked_history = history;
    const uint64_t *mark = entry;
    for (ptrdiff_t patience = 1;;) {
        const uint64_t *branch = entry;
        uint64_t before = history, pc = address_in(*entry);
        enum verdict verdict;
        if (kind_in(*entry) == ENTRY_CONDITIONAL) {
            verdict = follow(predictor, &history, pc, detail_in(*entry++), false);
            totals[TR_CONDITIONAL_MISSES] += verdict == WRONG;
        } else if (kind_in(*entry) == ENTRY_INDIRECT) {
            verdict = follow(predictor, &history, pc, entry[1], true);
            totals[TR_INDIRECT_MISSES] += verdict == WRONG;
            entry += 2;
        } else {
            predictor->history = history;
            return entry;
        }
        if (verdict != SURELY_RIGHT)
            patience = 1;
        else if (history == before && *entry == *branch) /* the usual case needs no search */
            entry = pass_repeats(branch, entry);
        else if (history == marked_history && *entry == *mark)
            entry = pass_repeats(mark, entry);
        else if (entry - mark >= patience)
            patience *= 2;
        else
            continue;
        mark = entry;
        marked_history = history;
    }
}

bool path_predict(struct path_predictor *predictor, uint64_t pc, uint32_t outcome) {
    return guess((struct guess *)predictor->tables, PATH_BITS, predictor->histories, pc, outcome) ==
           WRONG;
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
