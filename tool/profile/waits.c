#include "profile/waits.h"

#include "base/files.h"
#include "machine/clock.h"
#include "machine/processes.h"
#include "profile/perf_tasks.h"
#include "profile/wait_sites.h"
#include "symbols/mapped.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Waits are classed by length: under 64 us, and then by factors of 4. */
    LENGTH_CLASSES = 6,
    BRIEF_WAIT_NS = 64000,
    PROMPT_LOOK_NS = 1000000,
    USUAL_STACK_BYTES = 16 << 10,
    MOST_STACK_BYTES = 256 << 10,
    /* Looks take at most one part in so many of a CPU, unless that would make them too rare. */
    LOOK_COST_FACTOR = 40,
    LONGEST_REST_NS = 50000000,
};

/* A stack that threads have waited in. */
struct stack {
    struct th_key key; /* a hash of its frames; its cause */
    struct th_place *frames;
    size_t depth;
    bool is_cut;
    uint64_t samples;
};

/* Time that has yet to make up a whole sample. */
struct remainder {
    struct th_key key; /* a thread's serial; a stack */
    uint64_t ns;
};

/* A look at a thread. It read /proc between the first two times, and the stack until the third. */
struct sighting {
    uint32_t stack; /* or NO_ROW */
    uint64_t start_ns, read_ns, end_ns;
};

enum state { ENDED, RUNNING, RUNNABLE, BLOCKED };

struct thread {
    struct th_key key;
    pid_t pid, tid;
    bool is_listed; /* among the live ones */
    enum state state;
    uint64_t since_ns, serial;
    uint64_t ran_ns, samples, runnable_ns;
    struct sighting sighting;
    uint64_t skipped_ns[LENGTH_CLASSES]; /* of short waits, since the last that was seen */
};

struct th_waits {
    struct th_recording *recording;
    struct th_waits_sampler sampler;
    struct th_rows threads, stacks, remainders;
    struct th_ids live; /* and those that have ended since the last look */
    struct th_place for_cpu;
    uint64_t serials, due_ns;
    uint64_t punctual_ns; /* since when the looks have been on time */
    uint64_t cost_ns;     /* of the last look that had a thread to read */
    unsigned seed;
    bool was_denied;
    char stack_bytes[MOST_STACK_BYTES];
};

/* ---- Charging time to stacks ---- */

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint32_t enter_stack(struct th_waits *waits, long cause, const struct th_place *frames,
                            size_t depth, bool is_cut) {
    uint64_t hash = depth;
    for (size_t i = 0; i < depth; i++)
        hash = mix(mix(hash, frames[i].module), frames[i].address);
    uint32_t index = th_rows_enter(&waits->stacks, (struct th_key){hash, (uint64_t)cause});
    struct stack *stack = index == NO_ROW ? NULL : th_row(&waits->stacks, index);
    if (stack && depth > 0 && !stack->frames && (stack->frames = calloc(depth, sizeof *frames))) {
        memcpy(stack->frames, frames, depth * sizeof *frames);
        stack->depth = depth;
        stack->is_cut = is_cut;
    }
    return index;
}

static uint32_t stackless(struct th_waits *waits, enum th_wait_cause cause) {
    return enter_stack(waits, cause, NULL, 0, false);
}

static void add_to_thread(struct th_waits *waits, const struct thread *thread, uint64_t samples,
                          bool is_waiting) {
    struct th_sampled_thread row =
        waits->sampler.identify(waits->sampler.context, thread->pid, thread->tid);
    row.samples = samples;
    row.waiting_samples = is_waiting ? samples : 0;
    th_recording_add_thread(waits->recording, row);
}

/* A remainder starts anywhere within the period, so that rounding favours nothing. */
static void charge(struct th_waits *waits, const struct thread *thread, uint32_t index,
                   uint64_t ns) {
    uint64_t period = waits->recording->facts.period;
    uint32_t known = waits->remainders.count;
    uint32_t row = ns == 0 || index == NO_ROW
                       ? NO_ROW
                       : th_rows_enter(&waits->remainders, (struct th_key){thread->serial, index});
    if (row == NO_ROW)
        return;
    struct remainder *remainder = th_row(&waits->remainders, row);
    struct stack *stack = th_row(&waits->stacks, index);
    ns += row == known ? mix(mix(0, row + 1), 0) % period : remainder->ns;
    remainder->ns = ns % period;
    stack->samples += ns / period;
    if (ns >= period)
        add_to_thread(waits, thread, ns / period, (long)stack->key.low != CAUSE_UNSAMPLED);
}

static size_t length_class(uint64_t ns) {
    size_t class = 0;
    for (uint64_t bound = BRIEF_WAIT_NS; ns >= bound && class + 1 < LENGTH_CLASSES; bound *= 4)
        class ++;
    return class;
}

/* A sighting is surely of a wait that outlasted it. Brief waits seldom do, so for those it is
 * enough that /proc was read meanwhile, unless the look was held up. */
static bool is_of_wait(const struct sighting *sighting, uint64_t start_ns, uint64_t end_ns) {
    if (sighting->stack == NO_ROW)
        return false;
    return length_class(end_ns - start_ns) == 0
               ? start_ns <= sighting->read_ns && sighting->start_ns <= end_ns &&
                     sighting->end_ns - sighting->start_ns <= PROMPT_LOOK_NS
               : start_ns <= sighting->start_ns && sighting->end_ns <= end_ns;
}

/* Looks that are on time take a fair sample of the waits that fit between them. They say nothing of
 * a longer wait, or of a stretch in which we were late. */
static bool is_left_to_sampling(const struct th_waits *waits, uint64_t start_ns, uint64_t end_ns) {
    uint64_t period = waits->recording->facts.period;
    return end_ns - start_ns < period && start_ns >= waits->punctual_ns &&
           end_ns <= waits->due_ns + period;
}

static void end_wait(struct th_waits *waits, struct thread *thread, uint64_t end_ns) {
    uint64_t ns = end_ns - thread->since_ns, *skipped_ns = &thread->skipped_ns[length_class(ns)];
    if (is_of_wait(&thread->sighting, thread->since_ns, end_ns)) {
        charge(waits, thread, thread->sighting.stack, ns + *skipped_ns);
        *skipped_ns = 0;
        thread->sighting.stack = NO_ROW;
    } else if (is_left_to_sampling(waits, thread->since_ns, end_ns)) {
        *skipped_ns += ns;
    } else {
        charge(waits, thread, stackless(waits, CAUSE_UNSEEN), ns);
    }
}

/* ---- Threads ---- */

static struct thread *find(const struct th_waits *waits, pid_t tid) {
    struct thread *thread = th_row_find(&waits->threads, (struct th_key){(uint64_t)tid, 0});
    return thread && thread->state != ENDED ? thread : NULL;
}

static void change_state(struct th_waits *waits, struct thread *thread, enum state state,
                         uint64_t time_ns) {
    assert(thread->state != ENDED);
    time_ns = MAX(time_ns, thread->since_ns);
    if (thread->state == BLOCKED)
        end_wait(waits, thread, time_ns);
    else
        *(thread->state == RUNNING ? &thread->ran_ns : &thread->runnable_ns) +=
            time_ns - thread->since_ns;
    thread->state = state;
    thread->since_ns = time_ns;
}

static void end_thread(struct th_waits *waits, struct thread *thread, uint64_t time_ns) {
    change_state(waits, thread, ENDED, time_ns);
    for (size_t i = 0; i < LENGTH_CLASSES; i++)
        charge(waits, thread, stackless(waits, CAUSE_UNSEEN), thread->skipped_ns[i]);
    uint64_t sampled_ns = thread->samples * waits->recording->facts.period;
    charge(waits, thread, stackless(waits, CAUSE_NO_CPU), thread->runnable_ns);
    charge(waits, thread, stackless(waits, CAUSE_UNSAMPLED),
           thread->ran_ns - MIN(thread->ran_ns, sampled_ns));
}

static void begin_thread(struct th_waits *waits, pid_t pid, pid_t tid, enum state state,
                         uint64_t time_ns) {
    struct thread *thread = th_row_enter(&waits->threads, (struct th_key){(uint64_t)tid, 0});
    if (!thread)
        return;
    if (thread->state != ENDED)
        end_thread(waits, thread, time_ns);
    *thread = (struct thread){thread->key,
                              pid,
                              tid,
                              .is_listed = thread->is_listed || th_ids_add(&waits->live, tid),
                              .state = state,
                              .since_ns = time_ns,
                              .serial = ++waits->serials,
                              .sighting.stack = NO_ROW};
}

/* `pid` is 0 for all. */
static void end_process(struct th_waits *waits, pid_t pid, uint64_t time_ns) {
    for (size_t i = 0; i < waits->live.count; i++) {
        struct thread *thread = find(waits, waits->live.ids[i]);
        if (thread && (pid == 0 || thread->pid == pid))
            end_thread(waits, thread, time_ns);
    }
}

/* If it is running, its first record will show that. */
void th_waits_adopt(struct th_waits *waits, pid_t pid, pid_t tid) {
    begin_thread(waits, pid, tid, BLOCKED, th_system_ns(CLOCK_MONOTONIC));
}

static void apply_switch(struct th_waits *waits, struct thread *thread, unsigned misc,
                         uint64_t time_ns) {
    bool is_out = misc & PERF_RECORD_MISC_SWITCH_OUT;
    if (is_out) /* even if we have not seen it get the CPU */
        thread->state = RUNNING;
    change_state(waits, thread,
                 !is_out                                      ? RUNNING
                 : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? RUNNABLE
                                                              : BLOCKED,
                 time_ns);
}

/* A thread that calls exec takes the id of its process, and there is no exit for its own. */
void th_waits_apply(struct th_waits *waits, const struct perf_event_header *record) {
    const pid_t *ids = (const pid_t *)(record + 1); /* those of a fork or exit have the parent's */
    uint64_t time_ns = th_record_time(record);
    struct thread *thread;
    if (record->type == PERF_RECORD_SWITCH && (thread = find(waits, ids[1]))) {
        apply_switch(waits, thread, record->misc, time_ns);
    } else if (record->type == PERF_RECORD_FORK) {
        begin_thread(waits, ids[0], ids[2], RUNNABLE, time_ns);
    } else if (record->type == PERF_RECORD_EXIT && (thread = find(waits, ids[2]))) {
        thread->state = RUNNING;
        end_thread(waits, thread, time_ns);
    } else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        end_process(waits, ids[0], time_ns);
        begin_thread(waits, ids[0], ids[1], RUNNING, time_ns);
    }
}

/* A thread is preempted wherever it runs, so its next sample stands for the place. */
void th_waits_note_sample(struct th_waits *waits, pid_t tid, const struct th_place *frames,
                          size_t depth) {
    struct thread *thread = find(waits, tid);
    if (!thread)
        return;
    uint64_t period = waits->recording->facts.period, samples = thread->runnable_ns / period;
    thread->state = RUNNING;
    thread->samples++;
    thread->runnable_ns %= period;
    if (samples == 0)
        return;
    struct th_place all[MAX_STACK_DEPTH + 1] = {waits->for_cpu};
    memcpy(all + 1, frames, depth * sizeof *frames);
    th_recording_add(waits->recording, TRACK_BEST, all, depth + 1, samples);
    add_to_thread(waits, thread, samples, true);
}

/* ---- Looking at threads ---- */

/* The text is the number of the system call, or -1; its arguments, if it is one; the stack pointer;
 * and the program counter. Or else it is "running". */
static bool parse_syscall(char *text, long *number, struct th_stack_copy *copy) {
    char *at;
    *number = strtol(text, &at, 10);
    while (*at == ' ') {
        copy->registers[REGISTER_SP] = copy->pc;
        copy->pc = strtoull(at + 1, &at, 16);
    }
#ifdef __x86_64__
    enum { FIRST_ARGUMENT = 5 }; /* where vfork() keeps its return address */
    if (*number >= 0 && at > text) {
        copy->registers[FIRST_ARGUMENT] = strtoull(text + strcspn(text, " "), NULL, 16);
        copy->unknown &= ~(UINT64_C(1) << FIRST_ARGUMENT);
    }
#endif
    return at > text && copy->pc != 0;
}

/* `end_ns` is when the thread was last read. Unwinding may take long, but it works on the copy,
 * except for a script's frames. */
static size_t read_frames(struct th_waits *waits, const struct thread *thread,
                          struct th_stack_copy *copy, struct th_place *frames, bool *is_cut,
                          uint64_t *end_ns) {
    size_t depth = 0;
    *is_cut = true;
    for (size_t bytes = USUAL_STACK_BYTES; *is_cut && bytes <= MOST_STACK_BYTES; bytes *= 4) {
        size_t depth_before = depth;
        copy->length += th_memory_read(thread->tid, copy->registers[REGISTER_SP] + copy->length,
                                       waits->stack_bytes + copy->length, bytes - copy->length);
        *end_ns = th_system_ns(CLOCK_MONOTONIC);
        depth = waits->sampler.unwind(waits->sampler.context, thread->pid, thread->tid, copy,
                                      frames, MAX_STACK_DEPTH - 1, is_cut);
        if (copy->length < bytes || depth == MAX_STACK_DEPTH - 1 || depth == depth_before)
            break;
    }
    for (size_t i = 0; i < depth; i++)
        if (th_module_is_script(waits->recording->modules, frames[i].module))
            *end_ns = th_system_ns(CLOCK_MONOTONIC);
    return depth;
}

static void look_at(struct th_waits *waits, struct thread *thread) {
    struct sighting sighting = {.start_ns = th_system_ns(CLOCK_MONOTONIC)};
    struct th_stack_copy copy = {.bytes = waits->stack_bytes,
                                 .unknown = ~(UINT64_C(1) << REGISTER_SP)};
    struct th_place frames[MAX_STACK_DEPTH];
    char text[256];
    long cause;
    errno = 0;
    th_read_text(text, sizeof text, "/proc/%d/task/%d/syscall", thread->pid, thread->tid);
    bool is_denied = errno == EPERM || errno == EACCES, is_cut;
    sighting.end_ns = sighting.read_ns = th_system_ns(CLOCK_MONOTONIC);
    if (is_denied) {
        waits->was_denied = true;
        sighting.stack = stackless(waits, CAUSE_UNSEEN);
    } else if (parse_syscall(text, &cause, &copy)) {
        size_t depth = read_frames(waits, thread, &copy, frames, &is_cut, &sighting.end_ns);
        if (depth > 0 && cause >= 0)
            frames[0].address -= SYSTEM_CALL_BYTES;
        if (cause < 0)
            cause = CAUSE_NO_SYSTEM_CALL;
        else if (copy.registers[REGISTER_SP] <= UINT32_MAX && copy.pc <= UINT32_MAX)
            cause = CAUSE_FOREIGN_CALL;
        sighting.stack = enter_stack(waits, cause, frames, depth, is_cut);
    } else {
        return;
    }
    thread->sighting = sighting;
}

static bool needs_look(const struct thread *thread) {
    return thread->state == BLOCKED &&
           (thread->sighting.stack == NO_ROW || thread->sighting.start_ns < thread->since_ns);
}

/* Returns the CPU time that such a look can be expected to take. One that has read a module's
 * tables or analysed an interpreter is no guide, so it is the less of the last two. */
static uint64_t look_at_all(struct th_waits *waits) {
    uint64_t cpu_ns = th_system_ns(CLOCK_THREAD_CPUTIME_ID), earlier_ns = waits->cost_ns;
    bool has_looked = false;
    struct th_ids *live = &waits->live;
    for (size_t i = live->count; i-- > 0;) {
        struct thread *thread =
            th_row(&waits->threads,
                   th_rows_find(&waits->threads, (struct th_key){(uint64_t)live->ids[i], 0}));
        if (!(thread->is_listed = thread->state != ENDED)) {
            live->ids[i] = live->ids[--live->count];
        } else if (needs_look(thread)) {
            look_at(waits, thread);
            has_looked = true;
        }
    }
    uint64_t cost_ns = th_system_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    if (!has_looked)
        return cost_ns;
    waits->cost_ns = cost_ns;
    return MIN(cost_ns, earlier_ns);
}

/* The interval varies, so as not to keep step with a program's own timer. */
uint64_t th_waits_look(struct th_waits *waits) {
    if (th_system_ns(CLOCK_MONOTONIC) < waits->due_ns)
        return waits->due_ns;
    uint64_t cost_ns = look_at_all(waits), now_ns = th_system_ns(CLOCK_MONOTONIC);
    uint64_t rest_ns =
        MIN(MAX(waits->recording->facts.period, LOOK_COST_FACTOR * cost_ns), LONGEST_REST_NS);
    if (now_ns > waits->due_ns + rest_ns)
        waits->punctual_ns = now_ns;
    return waits->due_ns = now_ns + rest_ns / 2 + (uint64_t)rand_r(&waits->seed) % rest_ns;
}

/* ---- The whole ---- */

struct th_waits *th_waits_new(struct th_recording *recording, struct th_waits_sampler sampler) {
    struct th_waits *waits = calloc(1, sizeof *waits);
    if (!waits)
        return NULL;
    waits->recording = recording;
    waits->sampler = sampler;
    waits->threads = ROWS_OF(struct thread);
    waits->stacks = ROWS_OF(struct stack);
    waits->remainders = ROWS_OF(struct remainder);
    waits->for_cpu = th_wait_place(recording->modules, CAUSE_NO_CPU, NULL, 0);
    return waits;
}

static void record_stack(struct th_recording *recording, const struct stack *stack) {
    struct th_place frames[MAX_STACK_DEPTH] = {
        th_wait_place(recording->modules, (long)stack->key.low, stack->frames, stack->depth)};
    for (size_t i = 0; i < stack->depth; i++)
        frames[i + 1] = stack->frames[i];
    th_recording_add(recording, TRACK_BEST, frames, stack->depth + 1, stack->samples);
    recording->facts.cut_stacks += stack->is_cut ? stack->samples : 0;
}

void th_waits_finish(struct th_waits *waits, uint64_t end_ns) {
    end_process(waits, 0, end_ns);
    for (uint32_t i = 0; i < waits->stacks.count; i++) {
        const struct stack *stack = th_row(&waits->stacks, i);
        if (stack->samples > 0)
            record_stack(waits->recording, stack);
    }
    if (waits->was_denied)
        FACTS_NOTE(&waits->recording->facts,
                   "some waits have no stack or system call, since only a process that may attach "
                   "a debugger can see those; start the program under tallyho, run as root, or set "
                   "kernel.yama.ptrace_scope=0");
}

void th_waits_free(struct th_waits *waits) {
    if (!waits)
        return;
    for (uint32_t i = 0; i < waits->stacks.count; i++)
        free(((struct stack *)th_row(&waits->stacks, i))->frames);
    th_rows_free(&waits->threads);
    th_rows_free(&waits->stacks);
    th_rows_free(&waits->remainders);
    free(waits->live.ids);
    free(waits);
}
