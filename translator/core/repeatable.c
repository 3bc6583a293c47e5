/* The fixed machine of a repeatable run.
 *
 * A program learns of its machine through instructions (x86/fixed_cpu.c), its first stack
 * (core/layout.c), files (core/substitutes.c) and system calls. This file shares the calls out
 * among the clocks and the randomness, and answers those about CPUs and memory. It usually has the
 * kernel make a call first, which checks the arguments, and then writes over the answer. */
#include "core/repeatable.h"

#include "core/clocks.h"
#include "core/layout.h"
#include "core/listings.h"
#include "core/randomness.h"
#include "core/sandbox.h"
#include "core/signals.h"
#include "core/turns.h"
#include "core/waits.h"
#include "x86/runtime.h"

#include <linux/memfd.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* A shell ignores the first two for a background job, and many a CI runner the others. Programs
 * then leave out their handlers. */
static void heed_signals(struct thread *thread) {
    static const int numbers[] = {SIGINT, SIGQUIT, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < LENGTH(numbers); i++)
        actions_replace(thread->actions, numbers[i], &(struct action){0}, NULL);
}

void repeatable_start(struct thread *thread) {
    static const uint16_t watched[] = {SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_getcpu,
                                       SYS_sysinfo};
    for (size_t i = 0; i < LENGTH(watched); i++)
        syscalls_watch(watched[i]);
    if (!engine.control->machine.seed) /* the command's first program */
        heed_signals(thread);
    randomness_start(thread);
    layout_start(thread);
    turns_start();
    clocks_start(thread);
    waits_start();
    listings_start();
}

void repeatable_inherit(struct thread *child, struct thread *parent) {
    child->random.seed = randomness_branch(parent);
    clocks_inherit(child, parent);
    turns_note_clone(parent, child);
    if (child->clone_flags & CLONE_THREAD)
        engine.control->machine_state.has_run_threads = true;
}

void repeatable_note_fork(void) {
    clocks_note_fork();
    waits_note_fork();
}

bool repeatable_replaces_vdso(const struct syscall *call) {
    return is_repeatable() &&
           (call->number == SYS_gettimeofday || call->number == SYS_time ||
            call->number == SYS_getcpu || call->number == SYS_clock_getres ||
            (call->number == SYS_clock_gettime && !clocks_is_cpu_time((int)call->args[0])));
}

/* --- CPUs and memory -------------------------------------------------------------------------- */

/* The program is told that it has CPU 0 alone, and the kernel runs its threads where it likes. */
static long get_affinity(const struct syscall *call) {
    const uint64_t only_first = 1;
    if (call->args[1] < sizeof only_first || call->args[1] % sizeof only_first)
        return -EINVAL;
    return write_program(call->args[2], &only_first, sizeof only_first) ? (long)sizeof only_first
                                                                        : -EFAULT;
}

static long get_cpu(const struct syscall *call) {
    long status = KERNEL(getcpu, call->args[0], call->args[1]);
    for (size_t i = 0; i < 2 && status == 0; i++)
        if (call->args[i])
            *(uint32_t *)call->args[i] = 0;
    return status;
}

static long describe_system(struct thread *thread, uint64_t address) {
    const struct sysinfo fixed = {.uptime = (long)(clocks_monotonic_ns(thread) / NS_PER_SECOND),
                                  .totalram = TR_MEMORY_BYTES,
                                  .freeram = TR_FREE_BYTES,
                                  .procs = 1,
                                  .mem_unit = 1};
    return write_program(address, &fixed, sizeof fixed) ? 0 : -EFAULT;
}

/* --- The process's own files in /proc --------------------------------------------------------- */

static bool has_text(const struct maps_line *line, const char *wanted) {
    for (size_t i = 0; i + strlen(wanted) <= line->length; i++)
        if (has_start(line->text + i, wanted))
            return true;
    return false;
}

struct maps_copy {
    long file;
    uint64_t path; /* where the program has the file's name */
    bool is_for_libc;
};

static bool find_asker(const struct maps_line *line, void *user_data) {
    struct maps_copy *copy = user_data;
    copy->is_for_libc = is_within(line->range, copy->path) && has_text(line, "/libc.so");
    return line->range.end <= copy->path;
}

/* The C library reads the list for the stack's extent, at the start of any Rust or Ruby program. It
 * has no use for the files' names and numbers, whose lengths would show in its count. */
static bool copy_mapping(const struct maps_line *line, void *user_data) {
    static const char no_file[] = " 00000000 00:00 0\n";
    const struct maps_copy *copy = user_data;
    size_t length = line->length;
    if (is_our_mapping(line->range) || is_kernel_address(line->range.start))
        return true;
    if (copy->is_for_libc) {
        for (length = 0; line->text[length] != ' ';)
            length++;
        length += sizeof "rwxp";
    }
    KERNEL(write, copy->file, line->text, length);
    if (copy->is_for_libc)
        KERNEL(write, copy->file, no_file, sizeof no_file - 1);
    return true;
}

static bool copy_maps(long file, const struct lookup *lookup) {
    struct maps_copy copy = {file, .path = lookup->call.args[lookup->path_index]};
    return maps_read(find_asker, &copy) && maps_read(copy_mapping, &copy);
}

static bool copy_status(long file, const struct lookup *lookup) {
    char text[4 * PAGE_BYTES];
    long real = KERNEL(open, lookup->path, O_RDONLY | O_CLOEXEC);
    if (real < 0)
        return false;
    long length = KERNEL(read, real, text, sizeof text - 1);
    KERNEL(close, real);
    if (length <= 0 || length == sizeof text - 1)
        return false;
    text[length] = '\0';
    for (const char *line = text, *end; *line; line = end) {
        for (end = line; *end && *end++ != '\n';)
            continue;
        const char *fixed = has_start(line, "Cpus_allowed:")        ? "Cpus_allowed:\t1\n"
                            : has_start(line, "Cpus_allowed_list:") ? "Cpus_allowed_list:\t0\n"
                                                                    : NULL;
        KERNEL(write, file, fixed ?: line, fixed ? strlen(fixed) : (size_t)(end - line));
    }
    return true;
}

/* Writing the copy past a limit would kill the program. */
static bool may_write_files(void) {
    struct rlimit limit = {0};
    KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    return limit.rlim_cur == RLIM_INFINITY;
}

/* These differ between processes, so the host cannot write them. The program gets a copy. */
static bool open_own_file(const struct lookup *lookup, long *result) {
    bool is_maps = is_same_text(lookup->path, "/proc/self/maps");
    if (!(is_maps || is_same_text(lookup->path, "/proc/self/status")) || !may_write_files())
        return false;
    long file = KERNEL(memfd_create, "proc", lookup->open_flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (file < 0)
        return false;
    bool is_copied =
        (is_maps ? copy_maps : copy_status)(file, lookup) && KERNEL(lseek, file, 0, SEEK_SET) == 0;
    if (!is_copied)
        KERNEL(close, file);
    *result = file;
    return is_copied;
}

/* --- Sharing the calls out -------------------------------------------------------------------- */

/* By any way there. Each read then checks which device it is. */
static bool may_be_random_device(const char *path) {
    static const char ending[] = "random";
    size_t length = strlen(path);
    return length >= strlen(ending) && is_same_text(path + length - strlen(ending), ending);
}

static bool serve_lookup(struct thread *thread, const struct lookup *lookup, long *result) {
    if (!lookup->opens)
        return clocks_serve_status(thread, lookup, result);
    if (may_be_random_device(lookup->path))
        randomness_watch_reads();
    return !lookup->writes && open_own_file(lookup, result);
}

bool repeatable_serve(struct thread *thread, const struct lookup *lookup, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    switch (call.number) {
    case SYS_sched_getaffinity:
        *result = get_affinity(&call);
        return true;
    case SYS_sched_setaffinity:
        *result = 0;
        return true;
    case SYS_getcpu:
        *result = get_cpu(&call);
        return true;
    case SYS_sysinfo:
        *result = describe_system(thread, call.args[0]);
        return true;
    default:
        return lookup ? serve_lookup(thread, lookup, result)
                      : clocks_serve(thread, result) || waits_serve(thread, result) ||
                            randomness_serve(thread, result) || listings_serve(thread, result);
    }
}
