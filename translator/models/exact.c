/* A thread's share of an exact profile.
 *
 * A block counts as a whole when it begins, and the host multiplies its runs by its steps' weights.
 * All else is a *charge* to one step: a miss, the elements of a string instruction, a stub of the
 * linkage table, and what is taken back when a signal cuts a block short. */
#include "models/exact.h"

#include "core/valgrind.h"
#include "models/analysis.h"
#include "models/calls.h"
#include "models/windows.h"
#include "x86/emit.h"

#include <linux/prctl.h>
#include <sys/mman.h>

enum { UNWANTED = UINT8_MAX };

struct exact {
    struct calls calls;
    struct thread *thread;
    struct table step_rows, cost_rows; /* by block */
    uint8_t columns[TR_EVENTS];        /* of each event among those that are wanted */

    struct logged_block *last;    /* that was replayed, until a signal comes; or NULL */
    struct logged_block *owed;    /* whose system call is yet to be made, or NULL */
    struct logged_block *charged; /* last, or NULL */
    uint64_t *charged_row;
    size_t unsettled; /* blocks */
    bool came_for_stack, is_in_exec;
    uint32_t stop_changes; /* that it has heeded */
    struct syscall_times owed_since;
    uint64_t misses[TR_EVENTS];  /* as they were last charged */
    uint64_t settled[TR_EVENTS]; /* the totals, as the thread's row last had them */
    struct tr_thread_row *row;   /* or NULL */
};

#define EXACT_BYTES roundup(sizeof(struct exact), PAGE_BYTES)

static uint32_t stop_changes; /* how often the process has been stopped or started */

/* --- Threads and parts ------------------------------------------------------------------------ */

struct exact *exact_new(struct thread *thread) {
    struct exact *exact = map_pages(0, EXACT_BYTES, PROT_READ | PROT_WRITE);
    if (!exact)
        return NULL;
    tr_event_set wanted = engine.control->wanted;
    ASSERT(wanted & TR_BIT(TR_INSTRUCTIONS)); /* so they are column 0 */
    uint8_t column = 0;
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        exact->columns[event] = wanted & TR_BIT(event) ? column++ : UNWANTED;
    exact->thread = thread;
    exact->calls.is_off = engine.control->exact.starts_off;
    engine_lock();
    rows_open(&exact->calls.rows, context_of(thread));
    engine_unlock();
    calls_start(&exact->calls, stack_pointer_in(&thread->cpu));
    return exact;
}

void exact_free(struct exact *exact) {
    if (!exact)
        return;
    calls_free(&exact->calls);
    table_free(&exact->step_rows);
    table_free(&exact->cost_rows);
    unmap_pages(exact, EXACT_BYTES);
}

static void name_thread(struct tr_thread_row *row) {
    KERNEL(prctl, PR_GET_NAME, row->name);
}

void exact_settle(struct exact *exact) {
    struct calls *calls = &exact->calls;
    calls_settle(calls);
    exact->unsettled = 0;
    for (size_t i = 0; i < calls->rows.event_count; i++) {
        if (calls->totals[i] == exact->settled[i])
            continue;
        if (!exact->row) {
            exact->row = rows_for_thread(&calls->rows);
            exact->row->pid = (uint64_t)KERNEL(getpid, 0);
            exact->row->tid = (uint64_t)KERNEL(gettid, 0);
            name_thread(exact->row);
        }
        exact->row->events[i] += calls->totals[i] - exact->settled[i];
        exact->settled[i] = calls->totals[i];
    }
}

static void settle_part(struct exact *exact) {
    struct windows *windows = exact->thread->analysis->windows;
    if (windows)
        windows_settle(windows);
    exact_settle(exact);
}

/* Call it under the lock, with nothing left to settle. */
static void begin_part(struct exact *exact) {
    rows_open(&exact->calls.rows, context_of(exact->thread));
    calls_forget_rows(&exact->calls);
    exact->row = NULL;
    table_free(&exact->step_rows);
    table_free(&exact->cost_rows);
    exact->charged = NULL;
}

void exact_inherit(struct exact *exact, struct thread *child) {
    functions_inherit();
    parts_inherit();
    exact->thread = child;
    exact->owed = NULL;
    begin_part(exact);
}

/* Call it under the lock. */
static void end_part(struct exact *exact, const char *label, size_t length,
                     struct function *cause) {
    settle_part(exact);
    parts_end(&exact->calls.rows, label, length, cause);
    begin_part(exact);
}

/* The host adds the function's name to the label. */
static __attribute__((noinline)) void pull_triggers(struct exact *exact) {
    static const char before[] = "--dump-before=", after[] = "--dump-after=";
    struct function *entered = exact->calls.entered, *left = exact->calls.left;
    exact->calls.entered = exact->calls.left = NULL;
    if (exact->calls.is_stopped)
        return;
    engine_lock();
    if (left)
        end_part(exact, after, sizeof after - 1, left);
    if (entered && entered->triggers & 1 << TR_DUMP_BEFORE)
        end_part(exact, before, sizeof before - 1, entered);
    else if (entered && entered->triggers & 1 << TR_ZERO_BEFORE)
        exact_zero(exact);
    engine_unlock();
}

/* --- Charges ---------------------------------------------------------------------------------- */

static uint64_t *row_in(struct exact *exact, struct table *known, struct logged_block *block,
                        uint32_t (*find)(struct rows *, struct logged_block *)) {
    struct rows *rows = &exact->calls.rows;
    uint64_t *row = table_enter(known, block->number);
    exact->calls.lacks_memory |= !row;
    return &rows->words[row ? (*row = *row ?: find(rows, block)) : NOWHERE];
}

/* A step's runs, and then its events. */
static uint64_t *words_of(struct exact *exact, struct logged_block *block, size_t step) {
    ASSERT(step < block->count);
    if (block != exact->charged)
        exact->charged_row = row_in(exact, &exact->step_rows, block, rows_for_steps);
    exact->charged = block;
    return exact->charged_row + step * (1 + exact->calls.rows.event_count);
}

static void charge(struct exact *exact, struct logged_block *block, size_t step,
                   enum tr_event event, uint64_t amount) {
    size_t column = exact->columns[event];
    if (!amount || column == UNWANTED || !exact->calls.is_counting || !block)
        return;
    words_of(exact, block, step)[1 + column] += amount;
    exact->calls.totals[column] += amount;
}

uint64_t *exact_core_totals(struct exact *exact) {
    bool is_wanted = (engine.control->wanted & TR_CORE_EVENTS) == TR_CORE_EVENTS;
    return is_wanted ? &exact->calls.totals[exact->columns[TR_CYCLES_WORK]] : NULL;
}

struct tr_step_costs *exact_core_costs(struct exact *exact, const struct logged_block *block) {
    return (struct tr_step_costs *)row_in(exact, &exact->cost_rows, logged_block(block->number),
                                          rows_for_costs);
}

uint64_t *exact_core_words(struct exact *exact, const struct logged_block *block, size_t step) {
    return words_of(exact, logged_block(block->number), step) + 1 + exact->columns[TR_CYCLES_WORK];
}

const struct logged_block *exact_payer(const struct exact *exact) {
    return exact->calls.is_counting ? exact->calls.now.site : NULL;
}

/* What a stub does goes to the instruction that led to it. */
void exact_charge(struct exact *exact, size_t step, enum tr_event event, uint64_t amount) {
    const struct position *now = &exact->calls.now;
    if (now->is_in_stub)
        charge(exact, now->site, now->site->count - 1U, event, amount);
    else
        charge(exact, exact->last, step, event, amount);
}

static void charge_weights(struct exact *exact, size_t step, const struct tr_weights *weights,
                           uint64_t times) {
    for (tr_event_set set = exact->calls.weighed | TR_BIT(TR_INSTRUCTIONS); set; set &= set - 1)
        exact_charge(exact, step, tr_first_event(set),
                     times * (uint64_t)weights->of[tr_first_event(set)]);
}

void exact_charge_elements(struct exact *exact, size_t step, uint64_t elements) {
    charge_weights(exact, step, state_weights(exact->last->steps[step].each), elements);
}

bool exact_return(struct exact *exact, uint64_t start, uint64_t frame) {
    calls_return(&exact->calls, start, (uint32_t)frame);
    return exact->calls.is_counting;
}

void exact_charge_caller(struct exact *exact, enum tr_event event, uint64_t amount) {
    struct logged_block *site = exact->calls.now.site;
    charge(exact, site, site ? site->count - 1U : 0, event, amount);
}

void exact_charge_misses(struct exact *exact, const uint64_t totals[TR_EVENTS],
                         struct block_cursor *cursor, const uint64_t *entry) {
    for (tr_event_set set = engine.control->wanted & (TR_CACHE_EVENTS | TR_BRANCH_MISSES); set;
         set &= set - 1) {
        enum tr_event event = tr_first_event(set);
        if (totals[event] == exact->misses[event])
            continue;
        exact_charge(exact, block_step_at(cursor, entry), event,
                     totals[event] - exact->misses[event]);
        exact->misses[event] = totals[event];
    }
}

/* Counts the last steps of the last block once more, or once less. */
static void recount_steps(struct exact *exact, size_t count, int times) {
    struct logged_block *block = exact->last;
    for (size_t i = block->count - count; exact->calls.is_counting && i < block->count; i++) {
        if (!exact->calls.now.is_in_stub)
            *words_of(exact, block, i) += (uint64_t)times;
        charge_weights(exact, i, &engine.control->classes[block->steps[i].class].weights,
                       (uint64_t)times);
    }
}

/* --- Replay ----------------------------------------------------------------------------------- */

static void begin_unusual(struct exact *exact, uint64_t entry) {
    struct logged_block *block = logged_block(block_number_in(entry));
    struct position *now = &exact->calls.now;
    if (block->function->tag == STUB_TAG && now->site) {
        now->stub_height = now->is_in_stub ? now->stub_height : (uint32_t)entry;
        now->is_in_stub = true;
        charge_weights(exact, 0, &block->weights, 1);
        return;
    }
    calls_follow(&exact->calls, block, (uint32_t)entry);
    if (exact->calls.entered || exact->calls.left)
        pull_triggers(exact);
    calls_count(&exact->calls, block);
}

size_t exact_run(struct exact *exact, const uint64_t *first, struct windows *scaler) {
    const uint64_t *entry = first;
    for (; kind_in(*(entry = calls_run(&exact->calls, entry, scaler))) == ENTRY_BLOCK; entry++) {
        begin_unusual(exact, *entry);
        if (scaler && exact->calls.is_counting && !exact->calls.now.is_in_stub) {
            windows_scale(scaler, &scaler->unflushed, block_number_in(*entry));
            costs_flush(&scaler->unflushed, scaler->totals);
        }
    }
    exact->calls.now.height = (uint32_t)entry[-1];
    exact->last = logged_block(block_number_in(entry[-1]));
    exact->unsettled += (size_t)(entry - first);
    return (size_t)(entry - first);
}

static bool is_at_syscall(const struct logged_block *block, uint64_t pc) {
    return block && block->ending == ENDS_IN_SYSCALL && block->steps[block->count - 1].pc == pc;
}

bool exact_is_stopped(void) {
    return engine.control->exact.starts_stopped !=
           __atomic_load_n(&stop_changes, __ATOMIC_RELAXED) % 2;
}

/* In place of Callgrind a stopped process logs nothing, so its calls are not known afterwards. */
static void heed_stop(struct exact *exact) {
    uint32_t changes = __atomic_load_n(&stop_changes, __ATOMIC_RELAXED);
    if (changes != exact->stop_changes && emulates_callgrind()) {
        exact_settle(exact);
        calls_restart(&exact->calls, stack_pointer_in(&exact->thread->cpu));
        exact->last = NULL;
    }
    exact->stop_changes = changes;
    exact->calls.is_stopped = exact_is_stopped();
}

static bool times_syscalls(const struct exact *exact) {
    return exact->columns[TR_SYSCALL_TIME] != UNWANTED && exact->calls.is_counting;
}

static void charge_times(struct exact *exact) {
    struct syscall_times now = syscall_times_read();
    size_t step = exact->last->count - 1U;
    exact_charge(exact, step, TR_SYSCALL_TIME, now.elapsed - exact->owed_since.elapsed);
    exact_charge(exact, step, TR_SYSCALL_CPU_TIME, now.cpu - exact->owed_since.cpu);
}

/* A system call counts once it has been made, as it does without a profile. */
static void pay_syscall(struct exact *exact, bool has_registers) {
    const struct thread *thread = exact->thread;
    if (has_registers || !is_at_syscall(exact->owed, thread->pc))
        recount_steps(exact, 1, 1);
    if (times_syscalls(exact))
        charge_times(exact);
    if (thread->last_call == SYS_prctl && exact->row)
        name_thread(exact->row);
    exact->owed = exact->last = NULL;
}

bool exact_begin(struct exact *exact, bool has_registers) {
    if (exact->owed)
        pay_syscall(exact, has_registers);
    if (rows_are_stale(&exact->calls.rows)) {
        settle_part(exact);
        engine_lock();
        begin_part(exact);
        engine_unlock();
    }
    if (exact->is_in_exec)
        parts_note_exec(exact->is_in_exec = false);
    heed_stop(exact);
    exact->calls.entered = exact->calls.left = NULL; /* a switch of stacks is neither */
    return calls_prepare(&exact->calls);
}

static void defer_syscall(struct exact *exact) {
    uint32_t call = exact->thread->last_call;
    if (call == SYS_exit || call == SYS_exit_group || call == SYS_execve || call == SYS_execveat) {
        exact_settle(exact);
        if (exact->row)
            name_thread(exact->row);
    } else if (call != SYS_rt_sigreturn) {
        recount_steps(exact, 1, -1);
        exact->owed = exact->last;
        if (times_syscalls(exact))
            exact->owed_since = syscall_times_read();
    }
}

static void cut_block(struct exact *exact) {
    const struct thread *thread = exact->thread;
    size_t left = thread->steps_left ?: is_at_syscall(exact->last, thread->pc);
    if (!left)
        return;
    recount_steps(exact, MIN(left, exact->last->count), -1);
    if (!exact->calls.now.is_in_stub)
        exact->calls.now.ending = ENDS_PLAINLY;
}

static void follow_load(struct exact *exact) {
    const struct cpu_state *cpu = &exact->thread->cpu;
    exact->calls.now.ending = ENDS_PLAINLY;
    if (calls_stay(&exact->calls, stack_pointer_in(cpu)))
        return;
    engine_lock();
    calls_switch(&exact->calls, stack_pointer_in(cpu), frame_pointer_in(cpu));
    engine_unlock();
}

bool exact_end(struct exact *exact, bool has_registers) {
    enum { MOST_UNSETTLED = 256 };
    const struct thread *thread = exact->thread;
    if (exact->last && !thread->pauses && !has_registers)
        cut_block(exact);
    else if (has_registers && thread->reason == REASON_SYSCALL && !thread->pauses &&
             is_at_syscall(exact->last, thread->pc))
        defer_syscall(exact);
    if (!has_registers)
        exact->last = NULL;
    else if (thread->reason == REASON_SYSCALL && is_in_commands_process(thread) &&
             (thread->last_call == SYS_execve || thread->last_call == SYS_execveat))
        parts_note_exec(exact->is_in_exec = true);
    exact->came_for_stack = exact->calls.now.ending == ENDS_IN_STACK_LOAD;
    if (exact->came_for_stack)
        follow_load(exact);
    if (exact->unsettled > MOST_UNSETTLED)
        exact_settle(exact);
    return !exact->calls.lacks_memory;
}

bool exact_came_for_stack(const struct exact *exact) {
    const struct thread *thread = exact->thread;
    return exact->came_for_stack && thread->reason == REASON_DISPATCH && thread->generation;
}

/* --- Signals and requests --------------------------------------------------------------------- */

void exact_begin_handler(struct exact *exact, uint64_t ucontext) {
    calls_begin_handler(&exact->calls, ucontext);
}

/* A handler that has switched to other stacks and back is no longer known as one. */
void exact_end_handler(struct exact *exact, uint64_t ucontext, uint64_t stack_pointer) {
    exact->last = NULL;
    if (calls_end_handler(&exact->calls, ucontext))
        return;
    if (!calls_stay(&exact->calls, stack_pointer))
        calls_switch(&exact->calls, stack_pointer, 0);
    calls_end_interruption(&exact->calls, ucontext);
}

void exact_toggle(struct exact *exact) {
    exact->calls.is_off = !exact->calls.is_off;
    calls_prepare(&exact->calls);
}

void exact_stop_or_start(struct exact *exact) {
    __atomic_add_fetch(&stop_changes, 1, __ATOMIC_RELAXED);
    heed_stop(exact);
}

void exact_dump(struct exact *exact, const char *label, size_t length) {
    end_part(exact, label, length, NULL);
}

void exact_zero(struct exact *exact) {
    end_part(exact, NULL, 0, NULL);
}
