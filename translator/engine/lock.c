/* Threads die together, but a process that shares their memory, as after vfork, can be killed on
 * its own, or outlive them. While there is one, the lock has its holder's id. */
#include "exec_request.h"
#include "thread.h"

enum { FREE = 0, NAMELESS = FUTEX_TID_MASK };

static uint32_t lock; /* one of those or an id, perhaps with FUTEX_WAITERS */
static int sharers;

void lock_count_sharers(int change) {
    __atomic_add_fetch(&sharers, change, __ATOMIC_RELAXED);
}

static bool replace(uint32_t from, uint32_t to) {
    return __atomic_compare_exchange_n(&lock, &from, to, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static uint32_t own_id(void) {
    return __atomic_load_n(&sharers, __ATOMIC_RELAXED) ? (uint32_t)KERNEL(gettid, 0) : NAMELESS;
}

/* The kernel looks up the owner of a priority-inheriting futex. Unlike kill(), this knows that a
 * zombie has ended. */
static bool has_ended(uint32_t id) {
    return id != NAMELESS && KERNEL(futex, &id, FUTEX_TRYLOCK_PI_PRIVATE) == -ESRCH &&
           tr_has_hosts_ids(engine.control);
}

void engine_lock(void) {
    const struct timespec patience = {0, 100000000};
    if (replace(FREE, own_id()))
        return;
    for (;;) {
        uint32_t found = __atomic_load_n(&lock, __ATOMIC_RELAXED), wanted = found | FUTEX_WAITERS;
        if (found == FREE && replace(FREE, own_id() | FUTEX_WAITERS))
            return;
        if (found != FREE && replace(found, wanted) &&
            KERNEL(futex, &lock, FUTEX_WAIT_PRIVATE, wanted, &patience) == -ETIMEDOUT &&
            has_ended(found & FUTEX_TID_MASK) && replace(wanted, own_id() | FUTEX_WAITERS))
            break;
    }
    /* What it was doing is half done. */
    tr_note_loss(engine.control, TR_KILLED_MIDWAY, NULL);
    engine.is_abandoned = true;
}

bool engine_is_locked(void) {
    return __atomic_load_n(&lock, __ATOMIC_SEQ_CST) != FREE;
}

void engine_unlock(void) {
    if (__atomic_exchange_n(&lock, FREE, __ATOMIC_RELEASE) & FUTEX_WAITERS)
        KERNEL(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}
