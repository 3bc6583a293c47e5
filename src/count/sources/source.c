#include "count/sources/source.h"

#include "count/sources/unreaped.h"

#include <assert.h>
#include <string.h>
#include <sys/time.h>

/* ---- Targets ---- */

static void add_usage(struct rusage *total, const struct rusage *more) {
    timeradd(&total->ru_utime, &more->ru_utime, &total->ru_utime);
    timeradd(&total->ru_stime, &more->ru_stime, &total->ru_stime);
    total->ru_minflt += more->ru_minflt;
    total->ru_majflt += more->ru_majflt;
    total->ru_nvcsw += more->ru_nvcsw;
    total->ru_nivcsw += more->ru_nivcsw;
    total->ru_maxrss = MAX(total->ru_maxrss, more->ru_maxrss);
}

bool th_command_reap(struct th_command *command) {
    struct rusage usage;
    struct th_exit ending;
    pid_t pid;
    th_unreaped_before_reaping(command->unreaped);
    while ((pid = th_child_reap_any(&ending, &usage)) > 0) {
        if (!th_ids_contain(&command->other_children, pid))
            add_usage(&command->reaped, &usage);
        if (pid == command->pid) {
            command->has_ended = true;
            command->ending = ending;
        }
    }
    command->has_processes = pid == 0;
    return command->has_ended;
}

/* ---- Sources ---- */

bool th_is_cycles(const struct th_event *event) {
    return event->portable && strcmp(event->portable, "cycles") == 0;
}

enum th_span th_span_of(const struct th_event *event) {
    if (th_is_cycles(event) && event->modes & MODE_KERNEL)
        return event->modes & MODE_USER ? SPAN_CPU : SPAN_KERNEL;
    if (event->quantity == QUANTITY_WALL_TIME || event->quantity == QUANTITY_TICKS)
        return SPAN_WALL;
    if (event->quantity == QUANTITY_CPU_TIME)
        return SPAN_CPU;
    return th_is_cycles(event) ? SPAN_USER : SPAN_NONE;
}

bool th_plan_claim_quantities(struct th_plan *plan, enum th_quantity first, enum th_quantity last,
                              enum th_origin origin, uint16_t words[QUANTITY_COUNT]) {
    struct th_layout *layout = plan->layout;
    assert(first <= last && last < QUANTITY_COUNT);
    uint32_t words_before = layout->word_count;
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        words[i] = NO_WORD;
    for (size_t i = 0; i < layout->event_count; i++) {
        enum th_quantity quantity = plan->events[i].quantity;
        if (!th_plan_wants(plan, i) || quantity < first || quantity > last)
            continue;
        if (words[quantity] == NO_WORD)
            words[quantity] = (uint16_t)layout->word_count++;
        if (quantity == QUANTITY_MAX_RSS) {
            assert(layout->level_word == NO_WORD || layout->level_word == words[quantity]);
            layout->level_word = words[quantity];
        }
        struct th_formula *formula = &layout->formulas[i];
        formula->origin = (uint8_t)origin;
        formula->note[0] = '\0';
        formula->terms[0] = (struct th_term){words[quantity], NO_WORD, 1};
        formula->term_count = 1;
    }
    return layout->word_count > words_before;
}

/* ---- Shortcuts ---- */

#ifdef __aarch64__
/* One stub for each counter register: event counters 0 to 30, the cycle counter, and Armv9.4's
 * instruction counter, by number since older assemblers lack its name. Each is
 *
 *     bti c
 *     mrs x16, REGISTER
 *     ret
 */
__asm__(
    ".macro register_stub name\n"
    "    hint #34\n"
    "    mrs x16, \\name\n"
    "    ret\n"
    ".endm\n"
    ".pushsection .text\n"
    ".balign 4\n"
    ".globl th_register_stubs\n"
    ".hidden th_register_stubs\n"
    "th_register_stubs:\n"
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    register_stub pmevcntr\\n\\()_el0\n"
    ".endr\n"
    "    register_stub pmccntr_el0\n"
    "    register_stub s3_3_c9_c4_0\n"
    ".popsection\n");
#endif
