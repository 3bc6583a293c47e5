/* First-tier fragments in a form that another process can use, at another address.
 *
 * A fragment is copied as soon as it is whole, before traces change it. A batch joins the copies
 * from one part of a module, with their relocations sorted by kind and the program's bytes that
 * they were made from. Loading compares those with the program's memory, and then gives the code
 * blocks, links, lookup entries and states like any other's. */
#include "x86/batches.h"

#include "x86/counting.h"
#include "x86/links.h"
#include "x86/runtime.h"

#include <emmintrin.h>

/* --- Drafts ----------------------------------------------------------------------------------- */

struct draft draft;

/* A finished draft. Its relocations, code, source and states follow. */
struct copy {
    uint32_t next, pc;
    uint16_t relocation_count, code_bytes, source_bytes, state_bytes;
    uint8_t skew; /* where its code began, past a multiple of BATCH_ALIGNMENT */
};

static struct buffer copies;

/* As this process asked for them, since any other may write over the control segment's. */
static struct own_class {
    struct tr_class class;
    uint16_t in_batch; /* its place in the batch that is being written, plus one */
} own_classes[TR_CLASSES];

/* Apart from those, so that no page of them is read before it is written. See touch_pages(). */
static bool is_own_class[TR_CLASSES];

/* A jump to the runtime from near it has the distance, where from elsewhere it has the address. */
void draft_begin(const struct emitter *emitter, uint64_t pc, uint64_t base, struct tr_range part) {
    draft.is_open = !fits_32_bits(((const char *)emitter->at - runtime_miss) / 2);
    draft.pc = pc;
    draft.base = base;
    draft.part = part;
    draft.code = emitter->at;
    draft.words_before = emitter->arena->words;
    draft.links_before = links_made();
    draft.states_before = emitter->arena->states.used;
    draft.relocation_count = draft.stretch_end = 0;
    draft.source_end = draft.source;
    __builtin_memset(draft.counts, 0, sizeof draft.counts);
}

void draft_note_class(int number, const struct tr_class *class) {
    struct own_class *own = &own_classes[number];
    if (draft.is_open && !is_own_class[number]) {
        *own = (struct own_class){.class = *class};
        is_own_class[number] = true;
    } else if (draft.is_open && !is_same_class(&own->class, class)) {
        draft_refuse();
    }
}

/* The call must be sure to be loaded no later than the jump. */
void draft_note_shared_call(const struct emitter *emitter, const struct block *block,
                            const uint8_t *code) {
    if (!draft.is_open || (code >= draft.code && code < emitter->at))
        return;
    if (block->has_kept_call && is_within(draft.part, block->pc) && code >= emitter->arena->start &&
        code < emitter->at)
        draft_note(RELOCATE_SHARED_CALL, emitter->at, block->pc, block->has_indirect_call);
    else
        draft_refuse();
}

/* Whether each link and each word that the fragment has made has its relocation. */
static bool is_described(const struct arena *arena) {
    return draft.counts[RELOCATE_LINK] == links_made() - draft.links_before &&
           draft.counts[RELOCATE_LOOKUP_ENTRY] == draft.words_before - arena->words;
}

/* In whole vectors, so it reads and writes up to 15 bytes more. Returns where the copy ends. */
static uint8_t *append(uint8_t *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i += sizeof(__m128i))
        _mm_storeu_si128((void *)(to + i), _mm_loadu_si128((const void *)((const char *)from + i)));
    return to + bytes;
}

static struct copy *numbered(uint32_t number) {
    return number ? (struct copy *)(copies.start + number - 1) : NULL;
}

/* Code must lie as it did within the pieces that are fetched whole. */
static uint32_t gap_before(const struct copy *copy, size_t offset) {
    return (uint32_t)((copy->skew - offset) % BATCH_ALIGNMENT);
}

static void add_copy(const struct emitter *emitter, struct drafts *drafts) {
    const struct buffer *states = &emitter->arena->states;
    uint32_t number = (uint32_t)copies.used + 1;
    struct copy *copy = numbered(number);
    *copy = (struct copy){0,
                          (uint32_t)(draft.pc - draft.base),
                          (uint16_t)draft.relocation_count,
                          (uint16_t)(emitter->at - draft.code),
                          (uint16_t)(draft.source_end - draft.source),
                          (uint16_t)(states->used - draft.states_before),
                          (uint64_t)draft.code % BATCH_ALIGNMENT};
    uint8_t *end = append((uint8_t *)(copy + 1), draft.relocations,
                          draft.relocation_count * sizeof *draft.relocations);
    end = append(append(end, draft.code, copy->code_bytes), draft.source, copy->source_bytes);
    end = append(end, states->start + draft.states_before, copy->state_bytes);
    buffer_take(&copies, roundup((size_t)(end - (uint8_t *)copy), _Alignof(struct copy)));
    *(drafts->last ? &numbered(drafts->last)->next : &drafts->first) = number;
    drafts->last = number;
    struct batch *batch = &drafts->batch;
    batch->fragment_count++;
    batch->code_bytes += gap_before(copy, batch->code_bytes) + copy->code_bytes;
    batch->state_bytes += copy->state_bytes;
    batch->source_bytes += copy->source_bytes;
    for (uint32_t kind = 0, total = 0; kind < RELOCATION_KINDS; kind++)
        batch->ends[kind] += total += draft.counts[kind];
}

bool draft_end(const struct emitter *emitter, struct drafts *drafts) {
    enum { MOST_BYTES = 64 << 20, MOST_COPY_BYTES = 3 << 16 };
    const struct arena *arena = emitter->arena;
    bool is_kept = draft.is_open && is_described(arena) && emitter->at - draft.code <= UINT16_MAX &&
                   arena->states.used - draft.states_before <= UINT16_MAX &&
                   copies.used < MOST_BYTES && buffer_reserve(&copies, MOST_COPY_BYTES);
    draft.is_open = false;
    if (!is_kept)
        return false;
    add_copy(emitter, drafts);
    for (const struct relocation *at = draft.relocations + draft.relocation_count;
         at-- > draft.relocations && at->kind == RELOCATE_CALL;) { /* which are noted last */
        uint64_t pc = draft.base + (uint64_t)at->value;
        block_get(pc)->has_kept_call |= is_within(draft.part, pc);
    }
    return true;
}

/* The memory stays, or core/overhead.c would take it for part of the program's peak. */
void drafts_forget(void) {
    copies.used = 0;
}

/* --- Writing a batch -------------------------------------------------------------------------- */

struct kept_fragment {
    uint32_t offset, pc, state_bytes;
};

struct sections {
    struct kept_fragment *fragments;
    struct relocation *relocations;
    uint8_t *code, *states, *source;
    struct tr_class *classes;
};

/* Each has room after it for what append() adds. */
static struct sections sections_of(const struct batch *batch) {
    enum { SLACK = sizeof(__m128i) };
    struct sections at = {.fragments = (struct kept_fragment *)(uintptr_t)(batch + 1)};
    at.relocations = (struct relocation *)(at.fragments + batch->fragment_count);
    at.code = (uint8_t *)(at.relocations + batch->ends[RELOCATION_KINDS - 1]);
    at.states = at.code + batch->code_bytes + SLACK;
    at.source = at.states + batch->state_bytes + SLACK;
    at.classes = (struct tr_class *)roundup((uint64_t)at.source + batch->source_bytes + SLACK,
                                            _Alignof(struct tr_class));
    return at;
}

static const struct relocation *relocations_of(const struct copy *copy) {
    return (const struct relocation *)(copy + 1);
}

static const uint8_t *code_of(const struct copy *copy) {
    return (const uint8_t *)(relocations_of(copy) + copy->relocation_count);
}

static uint32_t start_of(const struct batch *batch, enum relocation_kind kind) {
    return kind ? batch->ends[kind - 1] : 0;
}

#define EACH_RELOCATION(at, batch, kind)                                                           \
    for (struct relocation * (at) = sections_of(batch).relocations + start_of(batch, kind),        \
                             *end_ = sections_of(batch).relocations + (batch)->ends[kind];         \
         (at) < end_; (at)++)

static void fill(const struct batch *batch, const struct drafts *drafts) {
    enum { USUAL_BYTES = 640 }; /* of a copy */
    struct sections to = sections_of(batch);
    uint32_t offset = 0, places[RELOCATION_KINDS];
    for (enum relocation_kind kind = 0; kind < RELOCATION_KINDS; kind++)
        places[kind] = start_of(batch, kind);
    for (const struct copy *copy = numbered(drafts->first); copy; copy = numbered(copy->next)) {
        for (size_t ahead = 0; copy->next && ahead < USUAL_BYTES; ahead += TR_LINE_BYTES)
            __builtin_prefetch((const char *)numbered(copy->next) + ahead);
        offset += gap_before(copy, offset);
        for (size_t i = 0; i < copy->relocation_count; i++) {
            struct relocation relocation = relocations_of(copy)[i];
            relocation.offset += offset & 0x7ffffff;
            to.relocations[places[relocation.kind]++] = relocation;
        }
        append(to.code + offset, code_of(copy), copy->code_bytes);
        to.source = append(to.source, code_of(copy) + copy->code_bytes, copy->source_bytes);
        *to.fragments++ = (struct kept_fragment){offset, copy->pc, copy->state_bytes};
        to.states = append(to.states, code_of(copy) + copy->code_bytes + copy->source_bytes,
                           copy->state_bytes);
        offset += copy->code_bytes;
    }
}

static void number_classes(struct batch *batch) {
    static struct own_class *used[TR_CLASSES];
    struct tr_class *classes = sections_of(batch).classes;
    EACH_RELOCATION (at, batch, RELOCATE_COUNTER) {
        struct own_class *own = &own_classes[at->value];
        ASSERT(is_own_class[at->value]);
        if (!own->in_batch) {
            used[batch->class_count] = own;
            classes[batch->class_count++] = own->class;
            own->in_batch = (uint16_t)batch->class_count;
        }
        at->value = own->in_batch - 1;
    }
    for (size_t i = 0; i < batch->class_count; i++)
        used[i]->in_batch = 0;
}

bool batch_write(struct buffer *out, const struct drafts *drafts) {
    size_t bytes =
        (size_t)((const char *)sections_of(&drafts->batch).classes - (const char *)&drafts->batch);
    if (!buffer_reserve(out, bytes + TR_CLASSES * sizeof(struct tr_class) + BATCH_ALIGNMENT))
        return false;
    struct batch *batch = (struct batch *)(out->start + out->used);
    *batch = drafts->batch;
    fill(batch, drafts);
    number_classes(batch);
    buffer_take(out,
                roundup(bytes + batch->class_count * sizeof(struct tr_class), BATCH_ALIGNMENT));
    return true;
}

/* --- Loading a batch -------------------------------------------------------------------------- */

static uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

/* 0 if they are the same. It reads no byte beyond them. */
static uint64_t difference(const uint8_t *one, const uint8_t *other, size_t bytes) {
    uint64_t bits = 0;
    if (bytes < sizeof bits)
        return (uint64_t)memcmp(one, other, bytes);
    for (size_t i = 0; i + sizeof bits < bytes; i += sizeof bits)
        bits |= word_at(one + i) ^ word_at(other + i);
    return bits | (word_at(one + bytes - sizeof bits) ^ word_at(other + bytes - sizeof bits));
}

static const struct stretch *after(const struct stretch *stretch) {
    return (const struct stretch *)((const uint8_t *)(stretch + 1) + stretch->length);
}

/* The file may be shorter now than its mapping. */
static bool has_same_source(const struct batch *batch, uint64_t base) {
    const uint8_t *source = sections_of(batch).source;
    const struct stretch *end = (const struct stretch *)(source + batch->source_bytes);
    uint64_t reach = 0, bits = 0;
    for (const struct stretch *at = (const struct stretch *)source; at < end; at = after(at)) {
        reach = MAX(reach, (uint64_t)at->start + at->length);
        __builtin_prefetch((const void *)(base + at->start));
    }
    if (reach && !is_readable(base + reach - 1, 1))
        return false;
    for (const struct stretch *at = (const struct stretch *)source; at < end; at = after(at))
        bits |=
            difference((const uint8_t *)(at + 1), (const uint8_t *)(base + at->start), at->length);
    return !bits;
}

struct loading {
    const struct batch *batch;
    struct arena *arena;
    uint8_t *code;
    uint64_t base;
};

static uint64_t address_of(const struct loading *loading, const struct relocation *relocation) {
    return loading->base + (uint64_t)relocation->value;
}

static bool aim(uint8_t *after_field, uint64_t target) {
    bool reaches = fits_32_bits((int64_t)(target - (uint64_t)after_field));
    if (reaches)
        patch_32(after_field, (const uint8_t *)target);
    return reaches;
}

static bool relocate_fields(const struct loading *loading) {
    static uint32_t counters[TR_CLASSES];
    const struct batch *batch = loading->batch;
    for (size_t i = 0; i < batch->class_count; i++) {
        int number = class_number(&sections_of(batch).classes[i]);
        if (number == NO_CLASS)
            return false;
        counters[i] = class_counter(number);
    }
    EACH_RELOCATION (at, batch, RELOCATE_COUNTER)
        __builtin_memcpy(loading->code + at->offset - sizeof *counters, &counters[at->value],
                         sizeof *counters);
    EACH_RELOCATION (at, batch, RELOCATE_ADDRESS)
        __builtin_memcpy(loading->code + at->offset - sizeof(uint64_t),
                         &(uint64_t){address_of(loading, at)}, sizeof(uint64_t));
    EACH_RELOCATION (at, batch, RELOCATE_DISTANCE)
        if (!aim(loading->code + at->offset, address_of(loading, at)))
            return false;
    return true;
}

/* No thread can get to a call until later code jumps there, so this can be undone. */
static bool share_calls(const struct loading *loading, struct tr_range part) {
    bool is_whole = true;
    EACH_RELOCATION (at, loading->batch, RELOCATE_CALL) {
        struct block *block = block_get(address_of(loading, at));
        if (!block->call) {
            block->call = loading->code + at->offset;
            block->has_indirect_call = at->is_marked;
        }
    }
    EACH_RELOCATION (at, loading->batch, RELOCATE_SHARED_CALL) {
        const struct block *block = block_find(address_of(loading, at));
        is_whole &= block && block->call && block->has_indirect_call == at->is_marked &&
                    aim(loading->code + at->offset, (uint64_t)block->call);
    }
    EACH_RELOCATION (at, loading->batch, RELOCATE_CALL) {
        struct block *block = block_find(address_of(loading, at));
        block->has_kept_call |= is_whole && is_within(part, block->pc);
        if (!is_whole && block->call == loading->code + at->offset)
            block->call = NULL;
    }
    return is_whole;
}

static void add_states(const struct loading *loading) {
    struct sections from = sections_of(loading->batch);
    for (const struct kept_fragment *at = from.fragments;
         at < from.fragments + loading->batch->fragment_count; at++) {
        states_begin(loading->arena, loading->code + at->offset, loading->base + at->pc);
        buffer_take(&loading->arena->states, at->state_bytes);
    }
    const struct buffer *states = &loading->arena->states;
    memcpy(states->start + states->used - loading->batch->state_bytes, from.states,
           loading->batch->state_bytes);
}

/* Code that is there already stays, since it may be a trace. */
static void publish(const struct loading *loading) {
    const struct batch *batch = loading->batch;
    EACH_RELOCATION (at, batch, RELOCATE_LINK) {
        uint64_t pc = address_of(loading, at);
        uint32_t link = link_new(loading->arena, loading->code + at->offset - sizeof(int32_t), pc);
        if (at->is_marked)
            link_avoid_table(link);
        link_join(block_get(pc), link);
    }
    EACH_RELOCATION (at, batch, RELOCATE_LOOKUP_ENTRY)
        lookup_entry_relocate(loading->arena, loading->code + at->offset, address_of(loading, at));
    EACH_RELOCATION (at, batch, RELOCATE_BLOCK) {
        struct block *block = block_get(address_of(loading, at));
        if (!block->code)
            links_point(block, loading->code + at->offset);
    }
    EACH_RELOCATION (at, batch, RELOCATE_LOOKUP_ENTRY) {
        struct block *block = block_get(address_of(loading, at));
        if (!block->is_hot || !block->has_lookup_entry)
            lookup_entry_publish(block, loading->code + at->offset);
    }
}

/* Nearly each of these would miss the caches, one after the other. */
static void prefetch_tables(const struct loading *loading) {
    for (enum relocation_kind kind = RELOCATE_LINK; kind <= RELOCATE_CALL; kind++)
        EACH_RELOCATION (at, loading->batch, kind)
            block_prefetch(address_of(loading, at));
    EACH_RELOCATION (at, loading->batch, RELOCATE_LOOKUP_ENTRY)
        __builtin_prefetch(&cache_table[(uint16_t)address_of(loading, at)]);
}

enum batch_outcome batch_load(const struct batch *batch, struct arena *arena, uint64_t base,
                              struct tr_range part) {
    struct loading loading = {batch, arena,
                              (uint8_t *)roundup((uint64_t)arena->next, BATCH_ALIGNMENT), base};
    if (!has_same_source(batch, base))
        return BATCH_IS_STALE;
    if (!cache_make_more_room(arena, batch->code_bytes + 2 * BATCH_ALIGNMENT,
                              batch->ends[RELOCATE_LINK] - start_of(batch, RELOCATE_LINK),
                              batch->ends[RELOCATION_KINDS - 1] - start_of(batch, RELOCATE_LINK)) ||
        !states_prepare(arena, batch->fragment_count, batch->state_bytes))
        return BATCH_DOES_NOT_FIT;
    prefetch_tables(&loading);
    append(loading.code, sections_of(batch).code, batch->code_bytes);
    if (!relocate_fields(&loading) || !share_calls(&loading, part))
        return BATCH_DOES_NOT_FIT;
    arena->next = (uint8_t *)roundup((uint64_t)loading.code + batch->code_bytes, BATCH_ALIGNMENT);
    add_states(&loading);
    publish(&loading);
    return BATCH_LOADED;
}
