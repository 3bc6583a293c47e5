#include "subject.h"

#include "base/error.h"
#include "base/files.h"
#include "cli.h"
#include "count/sources/unreaped.h"
#include "machine/clock.h"
#include "setup/setup.h"
#include "translator.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* ---- The watch */

static struct watch *open_watch;

static int check_process(pid_t pid) {
    char status[1024];
    if (!th_read_text(status, sizeof status, "/proc/%d/status", pid))
        return errno == ENOENT || errno == ESRCH ? FAIL(ESRCH, "there is no process %d", pid)
                                                 : th_fail_errno("cannot look at process %d", pid);
    pid_t leader = (pid_t)th_status_field(status, "Tgid");
    if (leader != pid)
        return FAIL(EINVAL, "%d is a thread; name its process, %d", pid, leader);
    return pid == getpid() ? FAIL(EINVAL, "process %d is tallyho itself", pid) : 0;
}

/* From here on, signals that would end us are passed on to the command instead. */
static int watch_open(struct watch *watch, pid_t process) {
    *watch = (struct watch){.process = process, .signals = -1, .process_end = -1};
    if (process) {
        int status = check_process(process);
        if (status < 0)
            return status;
        /* Before Linux 5.3 this fails, and we see the end only at the next deadline. */
        watch->process_end = th_pidfd_open(process);
    }
    sigset_t signals;
    static sigset_t first_mask; /* which a later command must get too */
    static bool has_blocked;
    th_signals_block(&signals, true, has_blocked ? NULL : &first_mask);
    has_blocked = true;
    watch->mask_before = first_mask;
    watch->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    open_watch = watch;
    return watch->signals < 0 ? th_fail_errno("cannot wait for signals") : 0;
}

/* It can be read until the command is reaped. */
static void note_queued_time(struct watch *watch) {
    char text[96];
    if (watch->command && !watch->command->has_ended &&
        th_read_text(text, sizeof text, "/proc/%d/schedstat", watch->command->pid))
        watch->queued_ns = strtoull(text + strcspn(text, " "), NULL, 10);
}

/* Returns whether one of them ends the measurement. */
static bool take_signals(struct watch *watch) {
    struct signalfd_siginfo signal;
    while (read(watch->signals, &signal, sizeof signal) == sizeof signal) {
        int number = (int)signal.ssi_signo;
        if (number == SIGCHLD) {
            note_queued_time(watch);
            continue;
        }
        watch->was_asked_to_stop |= th_signal_asks_to_stop(number);
        if (!watch->command)
            return true;
        th_signal_pass_on(watch->command->pid, number, signal.ssi_code, (pid_t)signal.ssi_pid);
    }
    return watch->command && th_command_reap(watch->command);
}

static bool has_process_ended(const struct watch *watch, const struct pollfd *end) {
    if (watch->command || !watch->process)
        return false;
    return watch->process_end >= 0 ? end->revents != 0 : check_process(watch->process) == -ESRCH;
}

bool watch_wait(struct watch *watch, uint64_t deadline_ns, int other) {
    for (;;) {
        uint64_t poll_ns = th_unreaped_poll(watch->command ? watch->command->unreaped : NULL);
        uint64_t wake_ns = MIN(deadline_ns, poll_ns);
        uint64_t left_ns = wake_ns - MIN(wake_ns, th_system_ns(CLOCK_MONOTONIC));
        struct timespec left = {(time_t)(left_ns / NS_PER_SECOND), (long)(left_ns % NS_PER_SECOND)};
        struct pollfd events[] = {{watch->signals, POLLIN, 0},
                                  {watch->command ? -1 : watch->process_end, POLLIN, 0},
                                  {other, POLLIN, 0}};
        int ready = ppoll(events, LENGTH(events), wake_ns == NO_DEADLINE ? NULL : &left, NULL);
        if (take_signals(watch) || has_process_ended(watch, &events[1]))
            return true;
        if (((ready == 0 || left_ns == 0) && wake_ns == deadline_ns) || events[2].revents)
            return false;
    }
}

void watch_outlast_command(void) {
    const struct th_command *command = open_watch ? open_watch->command : NULL;
    if (command && command->has_processes && !command->has_ended)
        watch_wait(open_watch, NO_DEADLINE, -1);
}

/* A zeroed one is fine. */
static void watch_close(struct watch *watch) {
    open_watch = NULL;
    if (watch->signals > STDERR_FILENO)
        close(watch->signals);
    if (watch->process_end > STDERR_FILENO)
        close(watch->process_end);
}

/* ---- The subject */

/* A shell that has replaced itself with us leaves us its background jobs. */
static int prepare_command(struct subject *subject) {
    if (!subject->words)
        return 0;
    struct th_command *command = subject->watch.command = &subject->command;
    int status = th_has_children() ? th_process_tree(getpid(), NULL, &command->other_children) : 0;
    status =
        status
            ?: th_child_hold(&subject->child, subject->words,
                             th_setup_environment(subject->words[0]), &subject->watch.mask_before);
    command->pid = subject->child.pid;
    return status;
}

static int open_meter(struct subject *subject, const struct th_events *events,
                      const tallyho_counters_options *options) {
    subject->target = subject->process
                          ? (struct th_target){.kind = TARGET_PROCESS, .pid = subject->process}
                          : th_command_target(&subject->command, subject->words[0]);
    /* Attaching takes descriptors for every thread, and sampling for every CPU. The command has its
     * own limit by now. */
    th_allow_more_files();
    int status = th_meter_open(&subject->meter, events, &subject->target, options);
    if (status < 0)
        return status;
    for (size_t i = 0; i < events->count; i++)
        subject->quantities[i] = events->each[i].quantity;
    size_t words = subject->meter.layout->word_count;
    subject->first = calloc(2 * words, sizeof *subject->first);
    if (!subject->first)
        return FAIL_MEMORY();
    subject->latest = subject->first + words;
    return 0;
}

int subject_open(struct subject *subject, const struct th_events *events,
                 const tallyho_counters_options *options) {
    tallyho_clock_ticks(); /* the clock's rate is measured from here, so it needs no wait later */
    if (subject->process)  /* its command line goes when it does */
        th_result_open_for(&subject->result, subject->process);
    return watch_open(&subject->watch, subject->process)
               ?: prepare_command(subject) ?: open_meter(subject, events, options);
}

/* Addresses change a program's counts a little, so translation fixes them unless told not to. */
static void settle_addresses(struct subject *subject) {
    bool wants_fixed = subject->aslr == ASLR_OFF || (subject->aslr == ASLR_DEFAULT &&
                                                     subject->meter.layout->is_under_translation);
    subject->has_fixed_addresses =
        (wants_fixed && th_exec_fix_addresses()) || th_setup_is_repeatable();
    subject->lacks_fixed_addresses = wants_fixed && !subject->has_fixed_addresses;
}

int subject_start(struct subject *subject, void (*launch)(void *context), void *context) {
    if ((!subject->is_reference &&
         th_setup_check(subject->command.translation, subject->meter.layout) < 0) ||
        th_meter_read(&subject->meter, subject->first) < 0)
        return complain(STATUS_OWN_FAILURE);
    subject->start_ticks = tallyho_clock_ticks();
    if (!subject->words)
        return 0;
    settle_addresses(subject);
    th_child_release(&subject->child, subject->has_fixed_addresses);
    th_meter_launch(&subject->meter);
    if (launch)
        launch(context);
    int status = th_child_await_exec(&subject->child, &subject->command.before_exec);
    subject->command.has_processes = status == 0;
    return status == 0 ? 0 : complain_of_exec(subject->words[0], -status);
}

/* A process that is not our child takes its figures in /proc with it, so we keep recent ones. */
uint64_t subject_next_reading(const struct subject *subject) {
    return subject->process ? th_system_ns(CLOCK_MONOTONIC) + 100 * NS_PER_MS : NO_DEADLINE;
}

bool subject_read(struct subject *subject) {
    subject->end_ticks = tallyho_clock_ticks();
    int status = th_meter_read(&subject->meter, subject->latest);
    snprintf(subject->failure, sizeof subject->failure, "%s", status < 0 ? tallyho_error() : "");
    return status >= 0;
}

void subject_describe(struct subject *subject) {
    if (subject->process)
        return;
    struct th_result *result = &subject->result;
    const struct th_command *command = &subject->command;
    th_result_open(result, subject->words);
    result->exit_status = th_number(command->ending.status);
    if (command->ending.signal_number)
        result->signal = th_signal_name(&result->arena, command->ending.signal_number);
    result->aslr = th_flag(!subject->has_fixed_addresses);
    th_result_set_model(result, &subject->meter.layout->geometry);
    if (command->has_processes && command->other_children.count == 0)
        th_result_warn(result,
                       "the command left processes running; their counts so far are included");
    if (command->translation && th_translator_has_ignored_request(command->translation))
        th_result_warn(result, "the command made a client request of Valgrind's Callgrind or "
                               "Cachegrind, which was ignored; `tallyho callgrind` honours those");
    th_setup_record(result, command->translation);
    th_setup_record_streams(result);
    if (subject->lacks_fixed_addresses)
        th_result_warn(result,
                       "address randomisation is on, so counts may differ a little between runs; a "
                       "seccomp filter, such as Docker's default one, denies turning it off");
}

/* A count that is no more than our share must lack some processes, and is left alone. */
static void take_out_translator(struct subject *subject, struct th_count *counts) {
    struct tr_footprint ours = {0};
    bool is_whole = th_translator_footprint(subject->command.translation, &ours);
    for (size_t i = 0; i < subject->meter.layout->event_count; i++) {
        enum th_quantity quantity = subject->quantities[i];
        struct th_formula *formula = &subject->meter.layout->formulas[i];
        uint64_t *value = &counts[i].value;
        bool is_faults = th_is_faults(quantity);
        if (counts[i].origin != ORIGIN_KERNEL)
            continue;
        if (is_faults)
            counts[i].doubt = 0;
        if (is_faults && *value > ours.faults)
            *value -= ours.faults;
        if (quantity == QUANTITY_CONTEXT_SWITCHES && *value > ours.switches)
            *value -= ours.switches;
        if (quantity == QUANTITY_MAX_RSS && is_whole) {
            enum { PEAK_DOUBT_BYTES = 512 << 10 };
            *value = MIN(*value, ours.peak_bytes);
            counts[i].has_own_cost = true;
            counts[i].doubt = PEAK_DOUBT_BYTES;
        }
        if (!is_whole && (is_faults || quantity == QUANTITY_MAX_RSS))
            th_note_add(
                formula->note, sizeof formula->note,
                "includes the translator's share in a process that was killed, still runs, went "
                "native or could not read /proc");
    }
}

void subject_counts(struct subject *subject, struct th_count *counts) {
    const struct th_layout *layout = subject->meter.layout;
    th_words_subtract(layout, subject->latest, subject->latest, subject->first);
    th_layout_counts(layout, subject->latest, counts);
    if (subject->command.translation)
        take_out_translator(subject, counts);
    th_counts_withhold(counts, layout->event_count);
    for (size_t i = 0; i < layout->event_count && subject->failure[0]; i++)
        counts[i] = (struct th_count){counts[i].name, subject->failure, ORIGIN_UNAVAILABLE,
                                      .unit = counts[i].unit};
}

int subject_exit_status(const struct subject *subject) {
    return subject->command.ending.status;
}

void subject_close(struct subject *subject) {
    th_meter_close(&subject->meter);
    th_child_close(&subject->child);
    free(subject->command.other_children.ids);
    watch_close(&subject->watch);
    free(subject->first);
    th_result_close(&subject->result);
}
