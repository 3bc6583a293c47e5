/* Finding the accesses of a trace that the model of the caches need not see.
 *
 * A *run* is accesses that follow each other at fixed offsets from one address, within a line's
 * length. Wherever it lies, it has one line or two neighbours, and those are in different sets. So
 * an access within the bytes that the run has already spanned hits, and changes nothing. And if the
 * next access goes further the same way, that one can bring the second line just as well. */
#include "x86/counting.h"
#include "x86/operands.h"

/* Offsets from the address of a run. */
struct span {
    int64_t start, end;
};

struct run {
    struct address address;
    bool is_open;
    int64_t moved; /* by pushes and pops */
    struct span span;
    /* The last access, if it went further and the next is sure to come before any fetch. */
    struct {
        const struct instruction *instruction; /* or NULL */
        enum use use;
        bool is_upward;
    } last;
};

/* Otherwise two neighbouring lines or pages would share a set. */
static bool has_several_sets(enum tr_level level) {
    const struct tr_shape *shape = &engine.control->geometry.of[level];
    return shape->lines > shape->ways;
}

static bool is_simple(const struct instruction *instruction, const struct accesses *accesses) {
    const struct access *access = accesses->each;
    return accesses->count == 1 && access->kind == ENTRY_ACCESS && !instruction->amount &&
           !access->address.uses_fs && !access->address.is_short && access->bytes <= TR_LINE_BYTES;
}

/* Marks the access as redundant, or else perhaps the one before. */
static void add_access(struct run *run, const struct source_block *block, size_t index,
                       const struct access *access, bool *is_redundant) {
    const struct address *address = &access->address;
    int64_t start = address->displacement + run->moved, end = start + access->bytes;
    struct span whole = {MIN(start, run->span.start), MAX(end, run->span.end)};
    if (!run->is_open || address->base != run->address.base ||
        address->index != run->address.index || address->scale != run->address.scale ||
        (uint64_t)whole.end - (uint64_t)whole.start > TR_LINE_BYTES) {
        *run = (struct run){*address, true,
                            .span = {address->displacement, address->displacement + access->bytes}};
        return;
    }
    bool goes_up = end > run->span.end, goes_down = start < run->span.start;
    is_redundant[index] = !goes_up && !goes_down;
    if (goes_up != goes_down && run->last.instruction && run->last.is_upward == goes_up &&
        run->last.use == access->use)
        is_redundant[run->last.instruction - block->instructions] = true;
    run->last.instruction = goes_up != goes_down ? &block->instructions[index] : NULL;
    run->last.use = access->use;
    run->last.is_upward = goes_up;
    run->span = whole;
}

static void follow_registers(struct run *run, const struct instruction *instruction) {
    int8_t base = run->address.base, index = run->address.index;
    int64_t step = base == RSP ? push_step(instruction) : 0;
    run->moved += step;
    if ((base != NO_REGISTER && !step && instruction->registers_written & 1U << base) ||
        (index != NO_REGISTER && instruction->registers_written & 1U << index))
        run->is_open = false;
}

static uint64_t last_line_of(const struct instruction *instruction) {
    return (end_of(instruction) - 1) / TR_LINE_BYTES;
}

void redundant_find(const struct source_block *block, bool is_redundant[TRACE_INSTRUCTIONS]) {
    struct run run = {0};
    memset(is_redundant, 0, TRACE_INSTRUCTIONS);
    if (!block->has_legs || !logs_only_for_totals() ||
        (engine.mode.flags & (LOGS_DATA | LOGS_STRADDLES)) != LOGS_DATA ||
        !has_several_sets(TR_L1D) || !has_several_sets(TR_DTLB))
        return;
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *at = &block->instructions[i];
        struct accesses accesses;
        if (i > 0 && (at[-1].kind != KIND_PLAIN || last_line_of(at) != last_line_of(at - 1)))
            run.last.instruction = NULL;
        accesses_find(&accesses, at);
        if (is_simple(at, &accesses))
            add_access(&run, block, i, accesses.each, is_redundant);
        else if (accesses.count)
            run.is_open = false;
        follow_registers(&run, at);
    }
}
