#include "support/plain_models.h"

#include "support/model.h"

#include <stdlib.h>

struct plain_counts plain;

/* Each place has a line, and the time of its last use or else 0. */
static struct cache {
    uint64_t sets, ways;
    struct place {
        uint64_t line, used;
    } * places;
} caches[LEVELS];

static uint64_t now;

static struct place *set_of(const struct cache *cache, uint64_t line) {
    return &cache->places[line % cache->sets * cache->ways];
}

static bool has(const struct cache *cache, uint64_t line) {
    struct place *set = set_of(cache, line), *oldest = set;
    for (struct place *at = set; at < set + cache->ways; at++) {
        if (at->used && at->line == line) {
            at->used = ++now;
            return true;
        }
        oldest = at->used < oldest->used ? at : oldest;
    }
    *oldest = (struct place){line, ++now};
    return false;
}

static void evict(uint64_t line) {
    for (const struct cache *cache = caches; cache < caches + TLB; cache++)
        for (struct place *set = set_of(cache, line), *at = set; at < set + cache->ways; at++)
            at->used = at->line == line ? 0 : at->used;
}

static void fill(uint64_t line, enum plain_use use) {
    bool is_in_l2 = has(&caches[L2], line), is_cached = is_in_l2 || has(&caches[LLC], line);
    plain.l2_accesses[use]++;
    plain.misses[L2][use] += !is_in_l2;
    plain.misses[LLC][use] += !is_cached;
}

void plain_touch(uint64_t address, uint64_t bytes, enum plain_use use) {
    if (use == EVICT) {
        evict(address / 64);
        return;
    }
    int nearest = use == FETCH ? L1I : L1D;
    uint64_t last = address + bytes - 1;
    uint64_t lacked_lines = 0;
    bool lacks_page = false;
    for (uint64_t line = address / 64; line <= last / 64; line++) {
        if (!has(&caches[nearest], line)) {
            lacked_lines++;
            fill(line, use);
        }
    }
    for (uint64_t page = address / 4096; page <= last / 4096 && use != FETCH; page++)
        lacks_page |= !has(&caches[TLB], page);
    plain.misses[nearest][use] += use == FETCH ? lacked_lines : lacked_lines > 0;
    plain.misses[TLB][use] += lacks_page;
    plain.straddles += use != FETCH && address / 64 != last / 64;
}

/* Each table goes by more bits of the history. */
enum { TABLES = 4 };
static struct guess { uint32_t outcome, tag, confidence; } guesses[TABLES][4096];

static uint64_t history;

static uint64_t hash_of(uint64_t value) {
    return (value ^ value >> 29) * 0x9e3779b97f4a7c15;
}

static void train(struct guess *guess, uint32_t outcome) {
    if (guess->outcome == outcome)
        guess->confidence += guess->confidence < 3;
    else if (guess->confidence)
        guess->confidence--;
    else
        guess->outcome = outcome;
}

static bool is_guessed_wrongly(uint64_t pc, uint32_t outcome) {
    static const uint64_t masks[TABLES] = {0, 0xff, 0xffffff, UINT64_MAX};
    struct guess *found[TABLES];
    uint32_t tags[TABLES];
    int longest = 0, trusted = 0;
    for (int i = 0; i < TABLES; i++) {
        uint64_t hash = hash_of(hash_of(pc) + (history & masks[i]));
        found[i] = &guesses[i][hash >> 52];
        tags[i] = hash >> 32 & 0xffff;
        if (found[i]->tag == tags[i])
            longest = i;
        if (found[i]->tag == tags[i] && found[i]->confidence)
            trusted = i;
    }
    bool is_wrong = found[trusted]->outcome != outcome;
    if (is_wrong && found[longest]->outcome != outcome && longest + 1 < TABLES) {
        if (found[longest + 1]->confidence)
            found[longest + 1]->confidence--;
        else
            *found[longest + 1] = (struct guess){outcome, tags[longest + 1], 0};
    }
    train(found[trusted], outcome);
    if (longest != trusted)
        train(found[longest], outcome);
    return is_wrong;
}

void plain_conditional(uint64_t pc, bool is_taken) {
    plain.conditional_misses += is_guessed_wrongly(pc, is_taken);
    history = history << 1 | is_taken;
}

void plain_indirect(uint64_t pc, uint64_t target) {
    plain.indirect_misses += is_guessed_wrongly(pc, (uint32_t)target);
    history = history << 4 | hash_of(target) >> 60;
}

void plain_empty(void) {
    for (struct cache *at = caches; at < caches + LEVELS; at++) {
        free(at->places);
        at->places = calloc(at->sets * at->ways, sizeof *at->places);
        assert_non_null(at->places);
    }
    memset(guesses, 0, sizeof guesses);
    history = 0;
}

static void shape(int level, uint64_t sets, uint64_t ways) {
    caches[level].sets = sets;
    caches[level].ways = ways;
}

/* The usual numbers of ways have code of their own, and so has a very large level 2. */
static uint64_t ways_among(uint64_t *seed, unsigned usual, unsigned least, unsigned most) {
    return random_below(seed, 2) ? usual : least + random_below(seed, most - least + 1);
}

void plain_choose_geometry(uint64_t *seed, char *text, size_t size) {
    static const char *const names[LEVELS] = {"l1d", "l1i", "l2", "llc", "dtlb"};
    uint64_t scale = random_below(seed, 5) ? 1 : 256;
    shape(L1D, 1U << random_below(seed, 6), ways_among(seed, 8 + 4 * random_below(seed, 2), 1, 12));
    shape(L1I, 1U << random_below(seed, 7), 1 + random_below(seed, 6));
    shape(L2, scale * (random_below(seed, 2) ? 128 : 96 + random_below(seed, 32)),
          ways_among(seed, 8U << random_below(seed, 2), 4, 9));
    shape(LLC, scale * (random_below(seed, 2) ? 256 : 259), ways_among(seed, 16, 8, 24));
    shape(TLB, 1 + random_below(seed, 16U << 3 * random_below(seed, 2)), 1 + random_below(seed, 8));
    for (size_t level = 0, used = 0; level < LEVELS; level++)
        used += (size_t)snprintf(text + used, size - used, "%s=%lu/%lu,", names[level],
                                 caches[level].sets * caches[level].ways * (level == TLB ? 1 : 64),
                                 caches[level].ways);
    plain = (struct plain_counts){0};
    plain_empty();
}
