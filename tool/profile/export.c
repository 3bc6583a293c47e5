#include "profile/export.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "profile/callgrind_format.h"
#include "profile/listing.h"
#include "profile/names.h"
#include "profile/pprof.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- Folded stacks ----
 * As flame graphs take them: "main;solve;step 120". */

static void put_frame(const void *label, FILE *stream) {
    th_put_name(label, ";", stream);
}

static void print_stacks(struct th_named_stacks *stacks, const char *const *names, FILE *stream) {
    for (uint32_t i = 0; i < stacks->rows.count; i++) {
        const struct th_named_stack *stack = th_row(&stacks->rows, i);
        if (stack->samples == 0)
            continue;
        for (size_t depth = th_named_stack_labels(stacks, i); depth-- > 0;) {
            fputs_unlocked(names[stacks->labels[depth]], stream);
            fputc_unlocked(depth > 0 ? ';' : ' ', stream);
        }
        fprintf(stream, "%" PRIu64 "\n", stack->samples);
    }
}

static int print_folded(const struct th_profile_data *data, FILE *stream) {
    struct th_arena arena = {0};
    struct th_texts names = {0};
    for (uint32_t i = 0; i < data->labels.count; i++)
        TH_APPEND(&arena, names, th_printed(&arena, put_frame, th_profile_label(data, i)));
    struct th_named_stacks stacks;
    int status = th_named_stacks_open(&stacks, data) ?: th_shortage_check();
    if (status == 0)
        print_stacks(&stacks, names.at, stream);
    th_named_stacks_free(&stacks);
    th_arena_free(&arena);
    return status;
}

/* ---- Callgrind's format ---- */

static void put_command(const void *subject, FILE *stream) {
    const struct th_texts *command = subject;
    fputs("cmd:", stream);
    FOR_EACH (word, *command)
        fprintf(stream, " %s", *word);
}

static int print_callgrind(struct th_profile_data *data, struct th_texts command,
                           const char *summary, FILE *stream) {
    struct th_arena *arena = &data->arena;
    struct th_callgrind_style style = {0};
    if (command.count > 0)
        TH_APPEND(arena, style.header, th_printed(arena, put_command, &command));
    TH_APPEND(arena, style.header, th_format(arena, "desc: Profile: %s", summary));
    if (data->has_stacks && data->profile->events.count == 0)
        TH_APPEND(arena, style.header,
                  "desc: Calls: not counted; each place that calls a function is 1");
    return th_callgrind_print(data, &style, stream);
}

/* ---- Saving ---- */

static void put_count(const char *key, struct th_number count, FILE *stream) {
    if (th_is_known(count))
        fprintf(stream, ", %s %" PRIu64, key, th_whole_of(count));
}

/* Where the samples came from, in one line for formats that have no fields for it. */
static void put_sampling(const void *subject, FILE *stream) {
    const struct th_profile *profile = subject;
    fprintf(stream, "event %.96s", profile->event);
    if (profile->source != ORIGIN_NONE)
        fprintf(stream, ", source %s", th_origin_name(profile->source));
    put_count("period", th_whole(profile->period), stream);
    if (profile->attribution)
        fprintf(stream, ", attribution %.96s", profile->attribution);
    put_count("lost", profile->lost, stream);
    put_count("throttled", profile->throttled, stream);
    put_count("cut_stacks", profile->cut_stacks, stream);
}

/* The same for an exact profile. */
static void put_counting(const void *subject, FILE *stream) {
    const struct th_result *result = subject;
    fputs("exact", stream);
    FOR_EACH (event, result->profile->events) {
        const struct th_figure *total = TH_FIND(result->counts, *event);
        fprintf(stream, ", %.96s", *event);
        if (total && total->source != ORIGIN_NONE)
            fprintf(stream, " (%s)", th_origin_name(total->source));
    }
    FOR_EACH (toggle, result->profile->toggles)
        fprintf(stream, ", inside %.200s", *toggle);
}

static int print(struct th_profile_data *data, const struct th_result *result,
                 enum th_export format, FILE *stream) {
    if (format == EXPORT_FOLDED)
        return print_folded(data, stream);
    int64_t total;
    if (__builtin_mul_overflow(data->samples.best, data->profile->period, &total))
        return FAIL(EOVERFLOW, "the profile's samples times its period do not fit in this format's "
                               "63 bits; `--format folded` has only the samples");
    const char *summary = data->profile->events.count > 0
                              ? th_printed(&data->arena, put_counting, result)
                              : th_printed(&data->arena, put_sampling, data->profile);
    return format == EXPORT_PPROF ? th_pprof_print(data, summary, stream)
                                  : print_callgrind(data, result->command, summary, stream);
}

int th_export_save(const struct th_result *result, const char *path, enum th_export format) {
    char *bytes = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&bytes, &length);
    if (!stream)
        return FAIL_MEMORY();
    struct th_profile_data data;
    int status =
        th_profile_data_open(&data, result->profile) ?: print(&data, result, format, stream);
    th_profile_data_free(&data);
    if (fclose(stream) != 0)
        status = FAIL_MEMORY();
    status = status ?: th_shortage_check() ?: th_output_save(path, bytes, length);
    free(bytes);
    return status;
}
