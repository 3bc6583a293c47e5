#include "scouts.h"

#include "cache.h"
#include "unit.h"

enum { OUTING_BLOCKS = 8192 };

/* A probe comes once in 65,536 runs, which take a millisecond or two. Each outing is paid for in
 * probes before the next, so that a program with no hot spots loses only a few percent. */
enum { PROBES_PER_OUTING = 6, LINKS_PER_PROBE = 64 };
static int64_t credit;

struct scout {
    const uint8_t *code;
    uint64_t branch, target, next; /* if it ends in a conditional branch */
    uint64_t head;                 /* where it goes, if it is a call or may close a loop */
    bool goes_anywhere;            /* by an indirect jump or call */
};

/* One thread scouts at a time. */
static struct {
    const struct thread *thread;
    uint64_t generation;
    uint32_t links_before;
    struct scout last;
    size_t count;
    uint64_t visited[OUTING_BLOCKS];
} outing;

void scouts_note_probe(struct thread *thread) {
    if (outing.thread == thread || ++credit < PROBES_PER_OUTING)
        return;
    credit = 0;
    outing.links_before = links_made();
    outing.thread = thread;
    outing.generation = cache_generation();
    outing.last = (struct scout){0};
    outing.count = 0;
}

/* A signal may have taken the thread elsewhere. */
static void note_way(const struct scout *scout, uint64_t pc) {
    struct block *branch = scout->branch ? block_find(scout->branch) : NULL;
    if (!branch || (pc != scout->target && pc != scout->next))
        return;
    if (++branch->votes[pc == scout->target] == UINT8_MAX) {
        branch->votes[false] /= 2;
        branch->votes[true] /= 2;
    }
}

static bool has_not_flushed(void) {
    return outing.generation == cache_generation();
}

/* NULL for code that stays in the first tier. */
static struct block *block_with_scout(struct thread *thread, uint64_t pc) {
    struct block *block = block_find(pc);
    if (block && block->scout)
        return block;
    struct translation made = unit_make(thread, pc, TIER_SCOUT, false);
    if (!made.code)
        return NULL;
    struct scout scout = {.code = made.code,
                          .goes_anywhere = made.last->is_indirect && made.last->kind >= KIND_JUMP &&
                                           made.last->kind <= KIND_CALL};
    if (made.last->kind == KIND_CONDITIONAL) {
        scout.branch = block_get(made.last->pc)->pc;
        scout.target = made.last->target;
        scout.next = end_of(made.last);
    }
    if (made.last->kind == KIND_CALL || made.last->target <= made.last->pc)
        scout.head = made.last->target;
    block = block_get(pc);
    block->scout = cache_keep(&scout, sizeof scout);
    return block;
}

static void heat(struct thread *thread, uint64_t pc) {
    const struct block *block = block_find(pc);
    if (block && block_is_warm(block) && !block->is_hot)
        unit_make(thread, pc, TIER_HOT, block->is_jumped_to);
}

/* Paths start at functions, loops and the targets of indirect jumps, and where other paths lead. */
static void make_paths(struct thread *thread) {
    uint32_t link = links_made();
    for (size_t i = 0; i < outing.count && has_not_flushed(); i++) {
        const struct block *block = block_find(outing.visited[i]);
        if (block->is_head)
            heat(thread, block->pc);
        while (has_not_flushed() && link < links_made())
            heat(thread, link_target(++link));
    }
}

const uint8_t *scout_code(struct thread *thread) {
    const struct block *block = block_with_scout(thread, thread->pc);
    return block ? ((const struct scout *)cache_keepsake(block->scout))->code : NULL;
}

const uint8_t *scouts_lead(struct thread *thread) {
    if (outing.thread != thread)
        return NULL;
    uint64_t pc = thread->pc;
    struct block *block = NULL;
    if (has_not_flushed() && outing.count < OUTING_BLOCKS) {
        note_way(&outing.last, pc);
        block = block_with_scout(thread, pc);
    }
    if (!block || !has_not_flushed()) {
        outing.thread = NULL;
        make_paths(thread);
        credit -= has_not_flushed() ? (links_made() - outing.links_before) / LINKS_PER_PROBE : 0;
        return NULL;
    }
    block->visits = (uint8_t)MIN(block->visits + 1, UINT8_MAX);
    block->is_jumped_to |= outing.last.goes_anywhere;
    block->is_head |= outing.last.goes_anywhere || pc == outing.last.head;
    outing.visited[outing.count++] = pc;
    outing.last = *(const struct scout *)cache_keepsake(block->scout);
    return outing.last.code;
}
