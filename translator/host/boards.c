#include "host/boards.h"

#include <cpuid.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { DEFAULT_CACHE_BYTES = 384 << 20 };

/* A part of the board may have this much of the program's address space. */
static size_t affordable_bytes(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur / 32;
}

size_t th_board_seat_limit(size_t most) {
    return MAX(MIN(most, affordable_bytes() / sizeof(struct tr_seat)), TR_SEATS_AT_ONCE);
}

size_t th_board_ledger_lines(void) {
    enum { MOST_LINES = 1 << 24 };
    return MIN(MOST_LINES, affordable_bytes() / sizeof(struct tr_line));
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

void th_board_set_up(struct tr_board *board, size_t seat_limit,
                     const struct tr_settings *settings) {
    board->canary = TR_CANARY;
    board->wanted = settings->wanted;
    board->cache_bytes = settings->cache_bytes ?: DEFAULT_CACHE_BYTES;
    board->geometry = settings->geometry;
    board->sampling = settings->sampling;
    board->wants_stacks = settings->wants_stacks;
    board->seat_limit = (uint32_t)seat_limit;
    find_xsave_layout(&board->xsave);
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
        [TR_NO_USHER] = "tallyho-usher, which starts the translator, had ended or was held up",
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
        [TR_CHANGED_UNSEEN] =
            "another process may have changed its code while no signal could reach it",
        [TR_KILLED_MIDWAY] = "a process that shared its memory was killed inside the translator",
    };
    return (loss < TR_LOSSES ? causes[loss] : NULL) ?: "it wrote over the translator's memory";
}

static __thread char words[380];

static const char *loss_words(const struct tr_loser *first, const char *others) {
    snprintf(
        words, sizeof words,
        "%.15s ran without translation, because %s (pid %d)%s; count it on a machine with a PMU",
        first->name, cause_of(first->loss), first->id, others);
    return words;
}

const char *th_loss_words(enum tr_loss loss, const char *name, pid_t process) {
    struct tr_loser loser = {loss, process, ""};
    snprintf(loser.name, sizeof loser.name, "%s", name);
    return loss_words(&loser, "");
}

/* Each of a process's threads may have an entry. */
static bool is_repeated(const struct tr_loser *losers, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (losers[i].id == losers[index].id)
            return true;
    return false;
}

const char *th_losers_words(const struct tr_board *board) {
    enum { MOST_NAMED = 4 };
    size_t count = __atomic_load_n(&board->loser_count, __ATOMIC_SEQ_CST), others = 0, used = 0;
    char list[MOST_NAMED * 48] = "";
    if (board->canary != TR_CANARY)
        return "a process of the command wrote over the translator's counts";
    if (count == 0)
        return __atomic_load_n(&board->awaited_faults, __ATOMIC_SEQ_CST)
                   ? "a process ran without translation, because it jumped to memory that was not "
                     "executable, and no fault was seen; count it on a machine with a PMU"
                   : NULL;
    for (size_t i = 1; i < MIN(count, TR_MAX_LOSERS); i++)
        if (!is_repeated(board->losers, i) && ++others <= MOST_NAMED)
            used += (size_t)snprintf(list + used, sizeof list - used, "%s %.15s (pid %d)",
                                     others == 1 ? "; so did" : ",", board->losers[i].name,
                                     board->losers[i].id);
    if (others > MOST_NAMED)
        snprintf(list + used, sizeof list - used, " and %s%zu more",
                 count > TR_MAX_LOSERS ? "over " : "", others - MOST_NAMED);
    return loss_words(&board->losers[0], list);
}
