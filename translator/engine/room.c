#include "room.h"

#include "cache.h"
#include "exec_request.h"

#include <sys/resource.h>

static bool is_limited_above(int resource, uint64_t bytes) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    KERNEL(getrlimit, resource, &limit);
    return limit.rlim_cur != RLIM_INFINITY && bytes < limit.rlim_cur;
}

/* brk fails by returning the old end. */
bool room_is_short(const struct thread *thread, long result) {
    const uint64_t *r = thread->registers;
    if (r[RAX] == SYS_brk ? r[RDI] <= (uint64_t)result : result != -ENOMEM)
        return false;
    uint64_t bytes = r[RAX] == SYS_brk      ? r[RDI] - (uint64_t)result
                     : r[RAX] == SYS_mremap ? r[RDX] - r[RSI]
                     : r[RAX] == SYS_shmat  ? 0
                                            : r[RSI];
    return is_limited_above(RLIMIT_AS, bytes) || is_limited_above(RLIMIT_DATA, bytes);
}

/* The library's other threads would only translate their code again. */
void room_make(struct thread *thread) {
    tr_note_loss(engine.board, TR_NO_MEMORY, NULL);
    engine.is_abandoned = !is_in_library() && thread->actions == engine.actions;
    cache_flush();
    if (engine.is_abandoned)
        cache_await_leavers();
}

void room_unmap_ledger(void) {
    struct tr_board *board = engine.board;
    if (board->ledger_lines)
        unmap_pages(tr_ledger_of(board, board->seat_limit),
                    tr_board_bytes(0, board->ledger_lines) - tr_seats_end(0));
}
