/* Callgrind's events, and its log. Harnesses read the log, so its labels and its order are
 * Callgrind's. */
#include "callgrind.h"

#include "report/cell_text.h"

#include <inttypes.h>
#include <string.h>
#include <tallyho.h>

const char *const callgrind_event_names[CALLGRIND_EVENTS] = {
    "Ir",   "Dr", "Dw",  "I1mr", "D1mr", "D1mw",     "ILmr",    "DLmr",
    "DLmw", "Bc", "Bcm", "Bi",   "Bim",  "sysCount", "sysTime", "sysCpuTime"};

bool callgrind_collects(const struct callgrind_options *options, enum callgrind_event event) {
    return event == IR         ? true
           : event < BC        ? options->simulates_caches
           : event < SYS_COUNT ? options->simulates_branches
           : event <= SYS_TIME ? options->systime != SYSTIME_NO
                               : options->systime == SYSTIME_NSEC;
}

static FILE *new_line(const struct callgrind_log *log, FILE *stream) {
    fprintf(stream, "==%d== ", log->pid);
    return stream;
}

static void put_header(const struct callgrind_log *log, FILE *stream) {
    fprintf(new_line(log, stream), "tallyho %s, in place of Callgrind\n", tallyho_version());
    fputs("Command: ", new_line(log, stream));
    th_put_visible(log->command, stream);
    fputc('\n', stream);
    if (log->options->log_file)
        fprintf(new_line(log, stream), "Parent PID: %d\n", log->parent);
    fputc('\n', new_line(log, stream));
}

/* ---- The summary */

static struct th_label rate_of(uint64_t misses, uint64_t uses, int decimals) {
    struct th_label figure;
    snprintf(figure.text, sizeof figure.text, "%.*f%%", decimals,
             100.0 * (double)misses / (double)MAX(uses, 1));
    return figure;
}

/* A sum of two, such as of reads and writes. */
struct pair {
    uint64_t first, second;
};

struct summary {
    const struct callgrind_log *log;
    FILE *stream;
    int width; /* of the largest count */
};

static void put_figure(const struct summary *summary, const char *label, struct th_label figure) {
    fprintf(new_line(summary->log, summary->stream), "%-14s %*s", label, summary->width,
            figure.text);
}

static void put_alone(const struct summary *summary, const char *label, struct th_label figure) {
    put_figure(summary, label, figure);
    fputc('\n', summary->stream);
}

static void put_counts(const struct summary *summary, const char *label, struct pair counts,
                       bool of_branches) {
    put_figure(summary, label, th_whole_text(counts.first + counts.second));
    fprintf(summary->stream, "  (%*s %s + %*s %s)\n", summary->width,
            th_whole_text(counts.first).text, of_branches ? "cond" : "rd", summary->width,
            th_whole_text(counts.second).text, of_branches ? "ind" : "wr");
}

static void put_rates(const struct summary *summary, const char *label, struct pair misses,
                      struct pair uses, bool of_branches) {
    put_figure(summary, label, rate_of(misses.first + misses.second, uses.first + uses.second, 1));
    fprintf(summary->stream, "  (%*s %*s + %*s %*s)\n", summary->width,
            rate_of(misses.first, uses.first, 1).text, of_branches ? 4 : 2, "", summary->width,
            rate_of(misses.second, uses.second, 1).text, of_branches ? 3 : 2, "");
}

static void put_gap(const struct summary *summary) {
    fputc('\n', new_line(summary->log, summary->stream));
}

static void put_caches(const struct summary *summary, const uint64_t *of) {
    struct pair uses = {of[DR], of[DW]}, first = {of[D1MR], of[D1MW]}, last = {of[DLMR], of[DLMW]};
    struct pair all_last = {of[ILMR] + of[DLMR], of[DLMW]};
    put_alone(summary, "I1  misses:", th_whole_text(of[I1MR]));
    put_alone(summary, "LLi misses:", th_whole_text(of[ILMR]));
    put_alone(summary, "I1  miss rate:", rate_of(of[I1MR], of[IR], 2));
    put_alone(summary, "LLi miss rate:", rate_of(of[ILMR], of[IR], 2));
    put_gap(summary);
    put_counts(summary, "D   refs:", uses, false);
    put_counts(summary, "D1  misses:", first, false);
    put_counts(summary, "LLd misses:", last, false);
    put_rates(summary, "D1  miss rate:", first, uses, false);
    put_rates(summary, "LLd miss rate:", last, uses, false);
    put_gap(summary);
    put_counts(summary, "LL refs:", (struct pair){of[I1MR] + of[D1MR], of[D1MW]}, false);
    put_counts(summary, "LL misses:", all_last, false);
    put_rates(summary, "LL miss rate:", all_last, (struct pair){of[IR] + of[DR], of[DW]}, false);
}

static void put_branches(const struct summary *summary, const uint64_t *of) {
    struct pair branches = {of[BC], of[BI]}, misses = {of[BCM], of[BIM]};
    put_gap(summary);
    put_counts(summary, "Branches:", branches, true);
    put_counts(summary, "Mispredicts:", misses, true);
    put_rates(summary, "Mispred rate:", misses, branches, true);
}

void callgrind_log_print(const struct callgrind_log *log, FILE *stream) {
    struct summary summary = {log, stream, (int)strlen(th_whole_text(log->totals[IR]).text)};
    put_header(log, stream);
    fputs("Events    :", new_line(log, stream));
    for (enum callgrind_event event = 0; event < CALLGRIND_EVENTS; event++)
        if (callgrind_collects(log->options, event))
            fprintf(stream, " %s", callgrind_event_names[event]);
    fputc('\n', stream);
    fputs("Collected :", new_line(log, stream));
    for (enum callgrind_event event = 0; event < CALLGRIND_EVENTS; event++)
        if (callgrind_collects(log->options, event))
            fprintf(stream, " %" PRIu64, log->totals[event]);
    fputc('\n', stream);
    put_gap(&summary);
    put_alone(&summary, "I   refs:", th_whole_text(log->totals[IR]));
    if (log->options->simulates_caches)
        put_caches(&summary, log->totals);
    if (log->options->simulates_branches)
        put_branches(&summary, log->totals);
}
