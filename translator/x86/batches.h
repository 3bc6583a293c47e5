/* Part of the seam: first-tier fragments in a form that another process can use, at another
 * address. core/kept.c says which, and keeps them in files. Call these under the lock. */
#pragma once

#include "x86/decode.h"

struct arena;
struct block;
struct emitter;

/* --- Drafts ----------------------------------------------------------------------------------- */

/* While a fragment that may be kept is emitted, its draft collects the program's bytes that it
 * depends on, and its relocations: whatever in it would differ in another process. The table of
 * indirect branches and the runtime are at the same addresses there, and need none. */

enum relocation_kind {
    /* Fields, by where they end. */
    RELOCATE_DISTANCE,    /* 32 bits, from there to an address of the program */
    RELOCATE_ADDRESS,     /* 64 bits, of the program */
    RELOCATE_COUNTER,     /* 32 bits, the offset of a class's counter */
    RELOCATE_SHARED_CALL, /* 32 bits, to the translation of a call; marked if that is indirect */
    RELOCATE_LINK,        /* 32 bits; marked if it avoids the table */
    /* Ways in, by where they start. */
    RELOCATE_BLOCK,
    RELOCATE_CALL, /* marked if it is indirect */
    RELOCATE_LOOKUP_ENTRY,
    RELOCATION_KINDS
};

struct relocation {
    uint32_t offset : 27, kind : 4, is_marked : 1;
    int32_t value; /* an address, from the start of the module's code; or a class */
};

/* A stretch of the program's code. Its bytes follow. */
struct __attribute__((packed)) stretch {
    uint32_t start; /* from that of the module's code */
    uint16_t length;
};

extern struct draft {
    bool is_open;
    uint64_t pc;
    uint64_t base;        /* where the module's code starts */
    struct tr_range part; /* of that code, in which the fragment starts */
    const uint8_t *code;
    const uint8_t **words_before;
    uint32_t links_before;
    size_t states_before, relocation_count;
    uint16_t counts[RELOCATION_KINDS];
    struct stretch *stretch; /* the last */
    uint64_t stretch_end;
    uint8_t *source_end;
    struct relocation relocations[1024];
    uint8_t source[4096];
} draft;

void draft_begin(const struct emitter *emitter, uint64_t pc, uint64_t base, struct tr_range part);

/* For code that has something that no relocation can describe. It is translated in each run. */
static inline void draft_refuse(void) {
    draft.is_open = false;
}

static inline void draft_add(enum relocation_kind kind, const uint8_t *place, int64_t value,
                             bool is_marked) {
    if (!fits_32_bits(value) || draft.relocation_count == LENGTH(draft.relocations)) {
        draft_refuse();
        return;
    }
    draft.counts[kind]++;
    draft.relocations[draft.relocation_count++] = (struct relocation){
        (uint32_t)(place - draft.code) & 0xfffff, kind, is_marked, (int32_t)value};
}

static inline void draft_note(enum relocation_kind kind, const uint8_t *place, uint64_t address,
                              bool is_marked) {
    if (draft.is_open)
        draft_add(kind, place, (int64_t)(address - draft.base), is_marked);
}

/* The program has these at `pc`. It reads up to 15 bytes beyond them. */
static inline void draft_note_bytes(uint64_t pc, const uint8_t *bytes, size_t count) {
    if (draft.source_end + sizeof(struct stretch) + count + sizeof(word_pair) >
        draft.source + sizeof draft.source)
        draft_refuse();
    if (!draft.is_open || count == 0)
        return;
    if (pc != draft.stretch_end) {
        draft.stretch = (struct stretch *)draft.source_end;
        *draft.stretch = (struct stretch){(uint32_t)(pc - draft.base), 0};
        draft.source_end += sizeof(struct stretch);
    }
    for (size_t i = 0; i < count; i += sizeof(word_pair))
        __builtin_memcpy(draft.source_end + i, bytes + i, sizeof(word_pair));
    draft.source_end += count;
    draft.stretch->length += (uint16_t)count;
    draft.stretch_end = pc + count;
}

/* Call it for each class whose counter the fragment has. */
void draft_note_class(int number, const struct tr_class *class);

/* For a field that ends at `after`, with the offset of a counter of either kind. */
static inline void draft_note_counter(const uint8_t *after, uint32_t offset) {
    if (draft.is_open && offset >= offsetof(struct tr_context, runs))
        draft_add(RELOCATE_COUNTER, after,
                  (int64_t)((offset - offsetof(struct tr_context, runs)) / sizeof(uint64_t)),
                  false);
}

/* The emitter has just jumped to `code`, a translation of the block's call. */
void draft_note_shared_call(const struct emitter *emitter, const struct block *block,
                            const uint8_t *code);

/* --- Batches ---------------------------------------------------------------------------------- */

/* The start of one. Its sections follow. */
struct batch {
    uint32_t fragment_count, code_bytes, state_bytes, source_bytes, class_count;
    uint32_t ends[RELOCATION_KINDS]; /* of the relocations of each kind */
};

/* A list of finished drafts, all of one part. Start it at zero. */
struct drafts {
    uint32_t first, last;
    struct batch batch; /* that they will make */
};

/* Copies the fragment, which has just been published, to the list. False if it was refused. */
bool draft_end(const struct emitter *emitter, struct drafts *drafts);

/* Makes every list void. */
void drafts_forget(void);

/* Appends a batch with the list's fragments. Its length is a multiple of BATCH_ALIGNMENT. */
enum { BATCH_ALIGNMENT = 32 };
bool batch_write(struct buffer *out, const struct drafts *drafts);

/* Puts a batch's fragments into the code cache, all or none, for a module whose code is at `base`.
 * The batch itself must be as it was written. */
enum batch_outcome { BATCH_LOADED, BATCH_IS_STALE, BATCH_DOES_NOT_FIT };
enum batch_outcome batch_load(const struct batch *batch, struct arena *arena, uint64_t base,
                              struct tr_range part);
