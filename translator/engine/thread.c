#include "thread.h"

#include "exec_request.h"
#include "runtime.h"
#include "totals.h"

#include <asm/prctl.h>
#include <signal.h>
#include <sys/mman.h>

#define IS_AT(field, offset) _Static_assert(offsetof(struct thread, field) == (offset), #field)
IS_AT(pc, AT_PC);
IS_AT(spills[0], AT_SPILL);
IS_AT(spills[1], AT_SPILL_2);
IS_AT(amount, AT_AMOUNT);
IS_AT(saved_flags, AT_SAVED_FLAGS);
IS_AT(stack_guard, 0x28);
IS_AT(self, AT_SELF);
IS_AT(dispatch, AT_DISPATCH);
IS_AT(lookup, AT_LOOKUP);
IS_AT(syscall, AT_SYSCALL);
IS_AT(table_jump, AT_TABLE_JUMP);
IS_AT(destination, AT_DESTINATION);
IS_AT(stack_top, AT_STACK);
IS_AT(signal_mask, AT_SIGNAL_MASK);
IS_AT(reason, AT_REASON);
IS_AT(is_in_syscall, AT_IN_SYSCALL);
IS_AT(failed_piece, AT_FAILED_PIECE);
IS_AT(is_masked, AT_IS_MASKED);
IS_AT(flags, AT_FLAGS);
IS_AT(registers, AT_REGISTERS);
IS_AT(vectors, AT_VECTORS);
IS_AT(cursor, AT_CURSOR);
IS_AT(trace_spills, AT_TRACE_SPILLS);
IS_AT(fs_base, AT_FS_BASE);
IS_AT(tripped, AT_TRIPPED);
IS_AT(budgets, AT_BUDGETS);
IS_AT(last_call, AT_LAST_CALL);
IS_AT(uncounted_frame, AT_UNCOUNTED_FRAME);
IS_AT(on_notice, AT_ON_NOTICE);
_Static_assert(sizeof(struct thread) <= offsetof(struct tr_seat, is_in_use),
               "a thread fits in its seat");
_Static_assert(offsetof(struct tr_seat, is_in_use) == AT_IN_USE, "is_in_use");
_Static_assert(offsetof(struct tr_seat, owner) == AT_OWNER, "owner");
_Static_assert(offsetof(struct tr_seat, notices) == AT_NOTICES, "notices");
_Static_assert(offsetof(struct tr_seat, will_look) == AT_WILL_LOOK, "will_look");
_Static_assert(offsetof(struct tr_seat, plain) == AT_COUNTERS, "counters");

struct engine engine;

/* A stack stays with its seat's number, for this process's next thread there. Until a seat has one,
 * its first page is not private. */
static char *stacks[TR_MAX_SEATS];
static size_t seats_of_ours; /* none from this one on has a stack */

static size_t mapped_seats = TR_SEATS_AT_ONCE;

size_t seats_in_reach(void) {
    size_t limit = engine.board->seat_limit, count = tr_seats_in_use(engine.board, limit);
    if (count <= mapped_seats || is_in_library())
        return count;
    size_t wanted = MIN(roundup(count, TR_SEATS_AT_ONCE), limit);
    char *last_page = (char *)&engine.board->seats[mapped_seats] - PAGE_BYTES;
    size_t more_bytes = (wanted - mapped_seats) * sizeof(struct tr_seat);
    if (!tr_is_error(KERNEL(mremap, last_page, PAGE_BYTES, PAGE_BYTES + more_bytes, 0)))
        mapped_seats = wanted;
    return MIN(count, mapped_seats);
}

bool seat_pass(struct tr_seat *seat, int32_t from, int32_t to) {
    return __atomic_compare_exchange_n(&seat->owner, &from, to, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

void seat_change_pause(struct tr_seat *seat) {
    uint64_t totals[TR_EVENTS];
    tr_read_seat(engine.board, seat, totals);
    for (enum tr_event event = 0; event < TR_WEIGHED_EVENTS; event++) {
        if (seat->pause_edges % 2)
            seat->plain[event][0] -= totals[event] - seat->paused_at[event];
        else
            seat->paused_at[event] = totals[event];
    }
    __atomic_store_n(&seat->pause_edges, seat->pause_edges + 1, __ATOMIC_RELEASE);
}

static bool is_in_use(const struct tr_seat *seat) {
    return stacks[seat - engine.board->seats] &&
           __atomic_load_n(&seat->is_in_use, __ATOMIC_ACQUIRE);
}

/* Returns its number, or `count`. A process that is killed, or exits with several threads, leaves
 * its seats taken. */
static size_t reuse_seat(size_t count, int32_t new_owner, bool from_the_dead) {
    for (size_t i = 0; i < count; i++) {
        struct tr_seat *seat = &engine.board->seats[i];
        int32_t owner = __atomic_load_n(&seat->owner, __ATOMIC_RELAXED);
        bool is_free = !owner || (from_the_dead && owner > 0 && KERNEL(kill, owner, 0) == -ESRCH);
        if (is_free && !is_in_use(seat) && seat_pass(seat, owner, new_owner))
            return i;
    }
    return count;
}

/* NULL after noting the loss. */
static struct tr_seat *find_seat(int32_t owner) {
    enum { FEW = 64 };
    struct tr_board *board = engine.board;
    for (;;) {
        size_t in_use = tr_seats_in_use(board, board->seat_limit), count = seats_in_reach();
        bool is_last_try = count < in_use || count == board->seat_limit;
        size_t found = reuse_seat(count, owner, false);
        if (found == count && (is_last_try || count % FEW == 0) && tr_has_hosts_ids(board))
            found = reuse_seat(count, owner, true);
        if (found < count)
            return &board->seats[found];
        if (is_last_try) {
            tr_note_loss(board, count < in_use ? TR_NO_MEMORY : TR_TOO_MANY_THREADS, NULL);
            return NULL;
        }
        __atomic_add_fetch(&board->seat_count, 1, __ATOMIC_RELAXED);
    }
}

/* Gives the seat's stack, or NULL. */
static char *make_seat_ours(struct tr_seat *seat) {
    size_t number = (size_t)(seat - engine.board->seats);
    if (!stacks[number] && (is_in_library() || make_page_private(seat)))
        stacks[number] = map_pages(0, STACK_BYTES, PROT_READ | PROT_WRITE);
    seats_of_ours = MAX(seats_of_ours, number + 1);
    return stacks[number];
}

struct thread *thread_new(int32_t owner) {
    struct tr_seat *seat = find_seat(owner);
    if (!seat)
        return NULL;
    char *stack = make_seat_ours(seat);
    if (!stack) {
        tr_note_loss(engine.board, TR_NO_MEMORY, NULL);
        return NULL;
    }
    seat->is_in_use = seat->will_look = true;
    seat->thread_id = 0;
    seat->notices = 0;
    if (seat->pause_edges % 2) /* its last thread ended in a pause */
        seat_change_pause(seat);
    struct thread *thread = (struct thread *)seat;
    *thread = (struct thread){
        .self = thread,
        .is_masked = true,
        .dispatch = runtime_dispatch,
        .lookup = runtime_lookup,
        .syscall = runtime_syscall,
        .on_notice = runtime_miss,
        .stack_top = stack + STACK_BYTES,
        .cursor = NO_ROOM,
        .next = engine.threads,
        .actions = engine.actions,
    };
    return engine.threads = thread;
}

void thread_retire(struct thread *thread) {
    struct thread **link = &engine.threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = thread->next;
}

bool threads_any_other(const struct thread *self, bool is_awake) {
    for (size_t i = 0; i < seats_of_ours; i++) {
        const struct thread *thread = (const struct thread *)&engine.board->seats[i];
        if (thread != self && is_in_use(&engine.board->seats[i]) &&
            !(is_awake && __atomic_load_n(&thread->is_in_syscall, __ATOMIC_SEQ_CST)))
            return true;
    }
    return false;
}

void threads_forget_others(struct thread *survivor) {
    survivor->next = NULL;
    engine.threads = survivor;
    for (size_t i = 0; i < seats_of_ours; i++) {
        struct tr_seat *seat = &engine.board->seats[i];
        if (seat != seat_of(survivor) && is_in_use(seat))
            seat->is_in_use = seat->exec.stage = 0;
    }
}

struct thread *thread_find_self(void) {
    uint64_t base = 0;
    KERNEL(arch_prctl, ARCH_GET_GS, &base);
    return base - (uint64_t)engine.board->seats < engine.board->seat_limit * sizeof(struct tr_seat)
               ? (struct thread *)base
               : NULL;
}

void thread_set_self(struct thread *thread) {
    KERNEL(arch_prctl, ARCH_SET_GS, thread);
}

/* A signal that arrives meanwhile does it for us. */
void mask_signals(void) {
    struct thread *self;
    __asm__("mov %%gs:%c1, %0" : "=r"(self) : "i"(AT_SELF));
    uint64_t all = UINT64_MAX, before = 0;
    if (!self->is_masked)
        KERNEL(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    if (!self->is_masked)
        self->signal_mask = before;
    self->is_masked = true;
}

/* Has the kernel read a word from each end, as a set of signals to block: they all are already. */
bool is_readable(uint64_t address, size_t bytes) {
    mask_signals();
    uint64_t first = address & ~UINT64_C(7), last = (address + bytes - 1) & ~UINT64_C(7);
    return first && KERNEL(rt_sigprocmask, SIG_BLOCK, first, NULL, 8) == 0 &&
           (first / PAGE_BYTES == last / PAGE_BYTES ||
            KERNEL(rt_sigprocmask, SIG_BLOCK, last, NULL, 8) == 0);
}
