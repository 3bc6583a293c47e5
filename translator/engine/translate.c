#include "translate.h"

#include "exec_request.h"
#include "pieces.h"
#include "rseq.h"
#include "scouts.h"
#include "trace/countdown.h"
#include "writers.h"

static struct block *block_with_code(uint64_t pc) {
    struct block *block = block_find(pc);
    return block && block->code ? block : NULL;
}

static const uint8_t *step_to_sample(struct thread *thread) {
    const struct block *block = countdown_is_near(thread) ? block_find(thread->pc) : NULL;
    return block && block->is_hot ? recording_code(thread) : NULL;
}

struct translation translate(struct thread *thread, bool is_indirect) {
    if (!writers_heed(thread)) {
        tr_note_loss(engine.control, TR_CHANGED_UNSEEN, NULL);
        engine.is_abandoned = true;
        return (struct translation){.obstacle = KIND_UNKNOWN};
    }
    if (rseq_abort_if_begun(thread))
        return (struct translation){.obstacle = KIND_RESTARTABLE};
    if (thread->failed_fragment)
        jit_fail(thread->failed_fragment, thread->pc);
    thread->failed_fragment = 0;
    const uint8_t *recorded = recording_next(thread) ?: step_to_sample(thread);
    if (recorded)
        return (struct translation){.code = recorded};
    const struct block *block = block_with_code(thread->pc);
    if (block && is_indirect && !block->has_lookup_entry) {
        if (!fragment_make_lookup_entry(thread->pc))
            return (struct translation){.obstacle = KIND_PLAIN};
        block = block_with_code(thread->pc); /* that may have moved it, or flushed */
    }
    return block ? (struct translation){.code = block->code}
                 : fragment_make(thread, thread->pc, TIER_FIRST, is_indirect);
}
