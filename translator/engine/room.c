#include "room.h"

#include "cache.h"
#include "dispatch.h"
#include "exec_request.h"
#include "maps.h"
#include "runtime.h"
#include "tasks.h"

#include <sys/mman.h>
#include <sys/resource.h>

static const struct tr_range own_range = {OWN_RANGE_START, OWN_RANGE_END};
static bool program_maps_in_own_range;

/* The last that was read, since a seccomp filter may forbid reading it. */
static uint64_t limit_of(int resource) {
    static uint64_t inverses[RLIM_NLIMITS]; /* so that they start as infinite */
    struct rlimit limit = {0};
    if (KERNEL(prlimit64, 0, resource, NULL, &limit) == 0)
        inverses[resource] = ~limit.rlim_cur;
    return ~inverses[resource];
}

/* A stack that cannot grow kills the program, with no call that could be made again. And a signal
 * that we send again needs a place in the queue. */
void limits_read(void) {
    enum { MOST_STACK_BYTES = 1 << 30, FEW_SIGNALS = 1024 };
    bool is_limited = !is_in_library() && limit_of(RLIMIT_AS) != RLIM_INFINITY;
    uint64_t stack_bytes = is_limited ? limit_of(RLIMIT_STACK) : 0;
    headroom_bytes = MIN(stack_bytes, MOST_STACK_BYTES);
    runtime_masks_on_entry |= limit_of(RLIMIT_SIGPENDING) < FEW_SIGNALS;
}

static bool is_limited_above(int resource, uint64_t bytes) {
    uint64_t limit = limit_of(resource);
    return limit != RLIM_INFINITY && bytes < limit;
}

/* brk fails by returning the old end. */
static bool may_have_failed_for_us(const uint64_t *r, long result) {
    if (r[RAX] == SYS_brk ? r[RDI] <= (uint64_t)result : result != -ENOMEM)
        return false;
    uint64_t bytes = r[RAX] == SYS_brk      ? r[RDI] - (uint64_t)result
                     : r[RAX] == SYS_mremap ? r[RDX] - r[RSI]
                     : r[RAX] == SYS_shmat  ? 0
                                            : r[RSI];
    return is_limited_above(RLIMIT_AS, bytes) || is_limited_above(RLIMIT_DATA, bytes);
}

void limits_check(struct thread *thread, long result) {
    const uint64_t *r = thread->registers;
    if (may_have_failed_for_us(r, result))
        abandon(thread, TR_NO_MEMORY);
    if (!tr_is_error(result) && (r[RAX] == SYS_mmap || r[RAX] == SYS_mremap || r[RAX] == SYS_shmat))
        program_maps_in_own_range |=
            overlaps(own_range,
                     (struct tr_range){(uint64_t)result,
                                       (uint64_t)result + r[r[RAX] == SYS_mremap ? RDX : RSI] + 1});
    if (!has_headroom()) {
        tr_note_loss(engine.control, TR_NO_MEMORY, NULL);
        engine.is_abandoned = true;
    }
}

/* The vsyscall page is listed, but is the kernel's. */
static bool is_programs(struct tr_range range) {
    uint64_t control = (uint64_t)engine.control;
    struct tr_range image_and_control = {
        control - TR_IMAGE_BYTES,
        control + tr_control_bytes(engine.control->context_limit, engine.control->tree_nodes)};
    return (int64_t)range.start >= 0 && !overlaps(range, own_range) &&
           !overlaps(range, image_and_control) && !cache_overlaps(range);
}

bool is_our_mapping(struct tr_range range) {
    return !program_maps_in_own_range && (int64_t)range.start >= 0 && !is_programs(range);
}

static bool add_bytes(const struct maps_line *line, void *total) {
    *(uint64_t *)total += is_programs(line->range) ? line->range.end - line->range.start : 0;
    return true;
}

/* As for mlockall(), it does not matter if some pages cannot be faulted in. */
static bool lock_mapping(const struct maps_line *line, void *flags) {
    if (is_programs(line->range))
        KERNEL(mlock2, line->range.start, line->range.end - line->range.start,
               *(const int *)flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
    return true;
}

/* The kernel holds all that is mapped against the limit, and would fault in all of ours. So that
 * call is made only to check the flags and the privilege. A filter might forbid the others. */
long lock_programs_memory(struct thread *thread) {
    int flags = (int)thread->registers[RDI];
    uint64_t bytes = 0;
    future_is_locked |= (flags & MCL_FUTURE) != 0;
    if (!(flags & MCL_CURRENT))
        return forward_syscall(thread);
    if (program_maps_in_own_range || context_of(thread)->filters || !maps_read(add_bytes, &bytes))
        abandon(thread, TR_NO_MEMORY);
    long status = KERNEL(mlockall, flags | MCL_ONFAULT);
    if (status < 0 && (status != -ENOMEM || bytes > limit_of(RLIMIT_MEMLOCK)))
        return status;
    KERNEL(munlockall, 0);
    maps_read(lock_mapping, &flags);
    return flags & MCL_FUTURE ? KERNEL(mlockall, flags & ~MCL_CURRENT) : 0;
}

/* A native thread may be in our signal handler. */
bool give_memory_back(const struct thread *thread) {
    struct tr_control *control = engine.control;
    cache_free_retired();
    if (!is_in_commands_process(thread) || threads_any_other(thread, true))
        return false;
    cache_take_down();
    if (control->tree_nodes)
        unmap_pages(tr_call_tree_of(control, control->context_limit),
                    tr_control_bytes(0, control->tree_nodes) - tr_contexts_end(0));
    return !engine.has_native_threads && !threads_any_other(thread, false) &&
           !program_maps_in_own_range;
}
