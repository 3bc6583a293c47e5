/* Setting up a control segment, and saying why a process ran natively. */
#include "host/control.h"

#include <cpuid.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { DEFAULT_CACHE_BYTES = 384 << 20 };

/* A part of the control segment may have this much of the program's address space. */
static size_t affordable_bytes(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur / 32;
}

size_t th_control_context_limit(size_t most) {
    return MAX(MIN(most, affordable_bytes() / sizeof(struct tr_context)), TR_CONTEXTS_AT_ONCE);
}

size_t th_control_tree_nodes(void) {
    enum { MOST_NODES = 1 << 24 };
    return MIN(MOST_NODES, affordable_bytes() / sizeof(struct tr_node));
}

size_t th_control_pmu_pages(void) {
    enum { MOST_BYTES = 512 << 20, LEAST_BYTES = 2 << 20 };
    return MAX(MIN(MOST_BYTES, affordable_bytes()), LEAST_BYTES) / TR_PAGE_BYTES;
}

static void find_xsave_layout(struct tr_xsave_layout *layout) {
    enum { XSAVE_LEAF = 0xd, FIRST_EXTENDED = 2, IS_ALIGNED = 2 };
    unsigned unused, features, enabled, bytes, offset, flags;
    __cpuid(1, unused, unused, features, unused);
    if (!(features & bit_OSXSAVE))
        return;
    __asm__("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
    layout->enabled = enabled;
    for (unsigned i = FIRST_EXTENDED; i < TR_XSAVE_COMPONENTS; i++) {
        if (!(enabled >> i & 1))
            continue;
        __cpuid_count(XSAVE_LEAF, i, bytes, offset, flags, unused);
        layout->components[i] =
            (struct tr_xsave_component){(uint16_t)offset, (uint16_t)bytes, flags & IS_ALIGNED};
    }
}

void th_control_set_up(struct tr_control *control, size_t context_limit,
                       const struct tr_settings *settings) {
    control->canary = TR_CANARY;
    control->wanted = settings->wanted & TR_ALL_EVENTS;
    control->cache_bytes = settings->cache_bytes ?: DEFAULT_CACHE_BYTES;
    control->geometry = settings->geometry;
    control->sampling = settings->sampling;
    control->exact = settings->exact;
    control->wants_stacks = settings->wants_stacks;
    if (settings->valgrind)
        control->valgrind = *settings->valgrind;
    control->context_limit = (uint32_t)context_limit;
    find_xsave_layout(&control->xsave);
}

static const char *cause_of(uint32_t loss) {
    static const char *const causes[TR_LOSSES] = {
        [TR_UNKNOWN_INSTRUCTION] = "it has code that the translator cannot copy",
        [TR_USES_GS] = "it uses the gs register, which the translator needs",
        [TR_SANDBOXED] = "it filters its own system calls in a way that rules the translator out",
        [TR_TRACED] = "it asked to be traced or single-stepped",
        [TR_PRIVILEGED] = "it gains privileges at exec",
        [TR_NOT_64_BIT] = "it is not a 64-bit program",
        [TR_CANNOT_TRACE] = "ptrace, which starts the translator, is denied, or a debugger has it",
        [TR_CANNOT_ENTER] = "its sandbox keeps the translator out, or it has no descriptor free",
        [TR_NO_INJECTOR] = "tallyho-inject, which starts the translator, had ended or was held up",
        [TR_NO_MEMORY] =
            "its limits or a policy leave the translator too little writable and executable memory",
        [TR_TOO_MANY_THREADS] = "it has too many threads at once",
        [TR_ADDRESS_CLASH] = "it maps memory where the translator's is",
        [TR_SHADOW_STACK] = "it has a shadow stack",
        [TR_CANNOT_FIND_CODE] = "it generates code, and cannot open /proc/self/maps to show where",
        [TR_ESCAPED] = "another thread installed a signal handler without the C library",
        [TR_RESTARTABLE] = "it uses restartable sequences (rseq), which `tallyho stat` turns off",
        [TR_FORKED_MIDWAY] = "it was forked while another thread was inside the translator",
        [TR_UNREADABLE_CODE] = "it runs code that cannot be read, as under a protection key",
        [TR_CALLS_VSYSCALL] = "it calls the kernel's old vsyscall page, which cannot be copied",
        [TR_CHANGED_UNSEEN] =
            "another process may have changed its code while no signal could reach it",
        [TR_KILLED_MIDWAY] = "a process that shared its memory was killed inside the translator",
    };
    return (loss < TR_LOSSES ? causes[loss] : NULL) ?: "it wrote over the translator's memory";
}

static __thread char words[380];

static const char *loss_words(const struct tr_native_process *first, const char *others) {
    snprintf(
        words, sizeof words,
        "%.15s ran without translation, because %s (pid %d)%s; count it on a machine with a PMU",
        first->name, cause_of(first->loss), first->id, others);
    return words;
}

const char *th_loss_words(enum tr_loss loss, const char *name, pid_t id) {
    struct tr_native_process process = {loss, id, ""};
    snprintf(process.name, sizeof process.name, "%s", name);
    return loss_words(&process, "");
}

const char *th_translator_heap_words(enum tr_heap_loss loss, const char *name, pid_t id) {
    const char *cause =
        loss == TR_HEAP_OF_GO
            ? "it is in Go, which has a heap of its own; use Go's runtime/pprof for that"
        : loss == TR_HEAP_UNREADABLE
            ? "a file of its code could not be read for its symbols; keep those files in place, "
              "and readable"
            : "it has no symbol such as malloc; if it is linked statically, do not strip it";
    if (loss)
        snprintf(words, sizeof words, "no allocator was found in %.15s (pid %d), because %s", name,
                 id, cause);
    return loss ? words : NULL;
}

/* Each of a process's threads may have an entry. */
static bool is_repeated(const struct tr_native_process *native_processes, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (native_processes[i].id == native_processes[index].id)
            return true;
    return false;
}

const char *th_control_loss_words(const struct tr_control *control) {
    enum { MOST_NAMED = 4 };
    size_t count = __atomic_load_n(&control->native_count, __ATOMIC_SEQ_CST), others = 0, used = 0;
    char list[MOST_NAMED * 48] = "";
    if (control->canary != TR_CANARY)
        return "a process of the command wrote over the translator's counts";
    if (count == 0)
        return __atomic_load_n(&control->awaited_faults, __ATOMIC_SEQ_CST)
                   ? "a process ran without translation, because it jumped to memory that was not "
                     "executable, and no fault was seen; count it on a machine with a PMU"
                   : NULL;
    for (size_t i = 1; i < MIN(count, TR_MAX_NATIVE_PROCESSES); i++)
        if (!is_repeated(control->native_processes, i) && ++others <= MOST_NAMED)
            used +=
                (size_t)snprintf(list + used, sizeof list - used, "%s %.15s (pid %d)",
                                 others == 1 ? "; so did" : ",", control->native_processes[i].name,
                                 control->native_processes[i].id);
    if (others > MOST_NAMED)
        snprintf(list + used, sizeof list - used, " and %s%zu more",
                 count > TR_MAX_NATIVE_PROCESSES ? "over " : "", others - MOST_NAMED);
    return loss_words(&control->native_processes[0], list);
}
