/* To compare, the new profile is cut down to what the old summary lists. Both then become small
 * exact profiles again, so matching, gates and tables are those of `diff`. */
#include "baseline/summary.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "diff/diff.h"
#include "diff/names.h"
#include "diff/setup.h"
#include "profile/data.h"
#include "result/result.h"
#include "setup/build_id.h"

#include <fnmatch.h>
#include <string.h>

/* Besides what gates name. A dependency's function is listed from this share of a total up. */
enum { MOST_FUNCTIONS = 200, MOST_LINES = 1500 };
#define LEAST_SHARE 1e-3

/* The tool exits when it has no memory, so this module does not check its arena. */
static uint64_t *new_values(struct th_arena *arena, const struct th_summary *summary) {
    return th_arena_take(arena, summary->events.count * sizeof(uint64_t));
}

static void add_values(const struct th_summary *summary, uint64_t *sum, const uint64_t *values) {
    for (uint32_t i = 0; i < summary->events.count; i++)
        sum[i] += values[i];
}

/* FNV-1a, folded to 16 bits, and never 0. It is saved, so it must never change. */
static uint32_t checksum_of(const char *text) {
    uint32_t sum = 2166136261U;
    for (; *text; text++)
        sum = (uint32_t)((sum ^ (unsigned char)*text) * UINT64_C(16777619));
    return ((sum >> 16 ^ sum) & 0xffff) ?: 1;
}

static struct th_key key_of(const struct th_summary_function *function) {
    return (struct th_key){(uintptr_t)function->module, (uintptr_t)function->name};
}

static bool is_others(const struct th_summary_function *function) {
    return strcmp(function->name, OTHER_FUNCTIONS) == 0;
}

static int by_name(const void *first, const void *second) {
    const struct th_summary_function *a = first, *b = second;
    return strcmp(a->module, b->module) ?: strcmp(a->name, b->name);
}

/* ---- The setup ---- */

/* A project's folder may also hold packages that were installed for it. */
static bool is_within(const char *path, const char *project) {
    if (!path || strncmp(path, project, strlen(project)) != 0)
        return false;
    const char *rest = path + strlen(project);
    return *rest == '/' && !strstr(rest, "/site-packages/") && !strstr(rest, "/node_modules/");
}

static void keep_libraries(struct th_arena *arena, const struct th_result *result,
                           const char *project, struct th_result *setup) {
    FOR_EACH (module, result->modules) {
        struct th_loaded_module brief = {.path = basename(module->path)};
        if (is_within(module->path, project) || !th_is_dependency(module))
            continue;
        TH_APPEND(
            arena, setup->modules,
            {th_text(arena, th_is_dependency(&brief) ? brief.path : module->path),
             .build_id = module->build_id ? th_format(arena, "%.12s", module->build_id) : NULL});
    }
}

/* The baseline may come from another machine, where the program was built with other tools. */
static void keep_compilers(struct th_arena *arena, const struct th_result *result,
                           const char *project, struct th_result *setup) {
    const char *all = "";
    FOR_EACH (module, result->modules) {
        char names[512];
        bool is_own = is_within(module->path, project) || !th_is_dependency(module);
        size_t length = is_own ? th_compilers_read(module->path, names, sizeof names) : 0;
        for (const char *name = names; name < names + length; name += strlen(name) + 1)
            if (!strstr(all, name))
                all = th_format(arena, "%s%s%s", all, *all ? ", " : "", name);
    }
    if (*all)
        TH_APPEND(arena, setup->settings, {"the compiler", .value = all});
}

static void keep_setup(struct th_arena *arena, const struct th_result *result, const char *project,
                       struct th_result *setup) {
    const struct th_result *copy =
        th_record_copy(arena, &th_result_shape,
                       &(struct th_result){.repeatable = result->repeatable,
                                           .warnings = result->warnings,
                                           .counts = result->counts});
    *setup = *copy;
    TH_RESERVE(arena, setup->settings, 0);
    FOR_EACH (setting, result->settings)
        if (strncmp(setting->name, "standard ", strlen("standard ")) != 0) /* always the same */
            TH_APPEND(arena, setup->settings,
                      {th_text(arena, setting->name), .value = th_text(arena, setting->value)});
    keep_compilers(arena, result, project, setup);
    keep_libraries(arena, result, project, setup);
    const struct th_cache_model *model = result->cache_model;
    if (model && TH_NEW(arena, setup->cache_model))
        setup->cache_model->geometry =
            th_format(arena, "%s (%04x)", model->geometry, checksum_of(th_core_key(arena, model)));
}

/* ---- From a profile ---- */

/* The loader's hundred functions say nothing, and their names depend on its debug symbols. */
static const char *function_name(struct th_arena *arena, const struct th_function_row *row) {
    if (th_starts_with(row->module_name, "ld-linux"))
        return th_text(arena, OTHER_FUNCTIONS);
    return th_function_stem(arena, *row->record->name ? row->record->name : "[unnamed]");
}

static int by_place(const void *first, const void *second) {
    const struct th_summary_line *a = first, *b = second;
    return strcmp(a->inlined ?: "", b->inlined ?: "")
               ?: strcmp(a->file, b->file) ?: th_compare(a->number, b->number);
}

/* A line has a row for each place that it was inlined at. */
static void join_lines(const struct th_summary *summary, struct th_summary_lines *lines) {
    uint32_t kept = 0;
    TH_SORT(*lines, by_place);
    FOR_EACH (line, *lines) {
        if (kept > 0 && by_place(&lines->at[kept - 1], line) == 0)
            add_values(summary, lines->at[kept - 1].values, line->values);
        else
            lines->at[kept++] = *line;
    }
    lines->count = kept;
}

static void add_lines(struct th_arena *arena, const struct th_summary *summary,
                      const struct th_profile_data *data, const struct th_function_row *from,
                      struct th_summary_function *to) {
    for (uint32_t at = from->first_line; at != NO_ROW; at = data->lines[at].next) {
        const struct th_line_row *row = &data->lines[at];
        const char *file = basename(th_profile_file(data, row->file));
        const char *text = th_profile_source(data, row);
        struct th_summary_line line = {.file = th_text(arena, *file ? file : "?"),
                                       .number = *file ? row->line : 0};
        if (!th_tracks_any(row->samples) || (line.number == 0 && row->caller == NO_ROW))
            continue;
        if (row->caller != NO_ROW)
            line.inlined = th_function_stem(arena, th_profile_label(data, row->label));
        line.text = text ? th_text(arena, text + strspn(text, " ")) : NULL;
        line.checksum = text ? checksum_of(line.text) : 0;
        add_values(summary, line.values = new_values(arena, summary), row->values);
        TH_APPEND(arena, to->lines, line);
    }
}

/* Namesakes in a module are added up, and so are the pieces of a function. */
static void add_functions(struct th_arena *arena, const struct th_profile_data *data,
                          const char *project, struct th_summary *summary) {
    struct th_rows places = ROWS_OF(struct th_key);
    uint32_t *place_of = th_arena_take(arena, (data->function_count + 1UL) * sizeof *place_of);
    for (uint32_t i = 0; i < data->function_count; i++) {
        const struct th_function_row *row = &data->functions[i];
        struct th_summary_function named = {
            function_name(arena, row),
            .module = th_module_stem(arena, *row->module_name ? row->module_name : "?")};
        if ((place_of[i] = th_rows_enter(&places, key_of(&named))) == summary->functions.count) {
            named.values = new_values(arena, summary);
            TH_APPEND(arena, summary->functions, named);
        }
        struct th_summary_function *function = &summary->functions.at[place_of[i]];
        add_values(summary, function->values, row->values);
        if (is_others(function))
            continue;
        function->calls += th_whole_of(row->record->calls);
        function->is_own |=
            row->record->source.count > 0 || is_within(data->modules[row->module].path, project);
        add_lines(arena, summary, data, row, function);
    }
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        uint64_t *calls = &summary->functions.at[place_of[call->callee]].calls;
        if (call->caller != NO_ROW && call->caller != call->callee &&
            place_of[call->caller] == place_of[call->callee])
            *calls -= MIN(*calls, call->calls);
    }
    th_rows_free(&places);
    FOR_EACH (function, summary->functions)
        join_lines(summary, &function->lines);
    TH_SORT(summary->functions, by_name);
}

int th_summary_make(struct th_arena *arena, const struct th_result *result, const char *project,
                    struct th_summary *summary) {
    *summary = (struct th_summary){0};
    FOR_EACH (event, result->profile->events)
        TH_APPEND(arena, summary->events, th_text(arena, *event));
    summary->totals = new_values(arena, summary);
    for (uint32_t i = 0; i < summary->events.count; i++) {
        const struct th_figure *total = TH_FIND(result->counts, summary->events.at[i]);
        if (!total || !th_is_known(total->value))
            return FAIL(ENODATA, "%s could not be counted: %s", summary->events.at[i],
                        total && total->reason ? total->reason : "the result lacks it");
        summary->totals[i] = th_whole_of(total->value);
    }
    if (summary->events.count == 0 || summary->totals[0] == 0)
        return FAIL(ENODATA, "nothing was counted, as when no function that ran matches a toggle");
    keep_setup(arena, result, project, &summary->setup);
    struct th_profile_data data;
    int status = th_profile_data_open(&data, result->profile);
    if (status == 0)
        add_functions(arena, &data, project, summary);
    th_profile_data_free(&data);
    return status ?: th_shortage_check();
}

/* ---- Choosing what to list ---- */

enum detail { UNLISTED, WITHOUT_LINES, WITH_LINES };

static enum detail *new_details(struct th_arena *arena, const struct th_summary *summary) {
    return th_arena_take(arena, (summary->functions.count + 1UL) * sizeof(enum detail));
}

/* It may say yes of more than the gate will cover, but never of less. */
static bool is_named(struct th_arena *arena, const struct th_gate *gate, const char *name) {
    const char *colon = strchr(gate->place, ':');
    const char *readings[] = {gate->place, colon ? colon + 1 + strspn(colon + 1, " ") : ""};
    for (size_t i = 0; i < LENGTH(readings); i++)
        if (fnmatch(readings[i], name, 0) == 0 || th_function_stem(arena, readings[i]) == name)
            return true;
    return false;
}

static bool is_gated(struct th_arena *arena, const struct th_gates *gates, const char *name) {
    FOR_EACH (gate, gates->each)
        if (name && gate->place && is_named(arena, gate, name))
            return true;
    return false;
}

/* Those of the inlined functions that gates name. */
static struct th_summary_lines gated_lines(struct th_arena *arena, const struct th_gates *gates,
                                           const struct th_summary_function *function) {
    struct th_summary_lines kept = {0};
    FOR_EACH (line, function->lines)
        if (function->is_own && is_gated(arena, gates, line->inlined))
            TH_APPEND(arena, kept, *line);
    return kept;
}

static enum detail detail_for_gates(struct th_arena *arena, const struct th_gates *gates,
                                    const struct th_summary_function *function) {
    if (gated_lines(arena, gates, function).count > 0)
        return WITH_LINES;
    return is_gated(arena, gates, function->name) ? WITHOUT_LINES : UNLISTED;
}

/* The functions of `whole`, each in its detail, with a row for the rest of each module. */
static struct th_summary_functions listed(struct th_arena *arena, const struct th_summary *whole,
                                          const enum detail *details) {
    struct th_summary_functions kept = {0};
    uint64_t *others = NULL;
    FOR_EACH (function, whole->functions) {
        enum detail detail = details[function - whole->functions.at];
        if (function > whole->functions.at && function[-1].module != function->module)
            others = NULL;
        if (detail != UNLISTED && !is_others(function)) {
            TH_APPEND(arena, kept, *function);
            if (detail == WITHOUT_LINES)
                kept.at[kept.count - 1].lines = (struct th_summary_lines){0};
            continue;
        }
        if (!others)
            TH_APPEND(arena, kept,
                      {th_text(arena, OTHER_FUNCTIONS), function->module,
                       .values = others = new_values(arena, whole)});
        add_values(whole, others, function->values);
    }
    TH_SORT(kept, by_name);
    return kept;
}

struct candidate {
    double share; /* its greatest, of any event's total */
    uint32_t place;
};

static int by_share(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    return (a->share < b->share) - (a->share > b->share) ?: th_compare(a->place, b->place);
}

static struct candidate *ranked(struct th_arena *arena, const struct th_summary *whole) {
    struct candidate *all = th_arena_take(arena, (whole->functions.count + 1UL) * sizeof *all);
    for (uint32_t i = 0; i < whole->functions.count; i++) {
        all[i].place = i;
        for (uint32_t event = 0; event < whole->events.count; event++)
            all[i].share = fmax(all[i].share, (double)whole->functions.at[i].values[event] /
                                                  (double)MAX(whole->totals[event], 1));
    }
    qsort(all, whole->functions.count, sizeof *all, by_share);
    return all;
}

struct th_summary th_summary_trimmed(struct th_arena *arena, const struct th_summary *whole,
                                     const struct th_gates *gates) {
    struct th_summary trimmed = *whole;
    enum detail *details = new_details(arena, whole);
    const struct candidate *order = ranked(arena, whole);
    size_t functions_left = MOST_FUNCTIONS, lines_left = MOST_LINES;
    trimmed.unlisted = new_values(arena, whole);
    for (uint32_t i = 0; i < whole->functions.count; i++) {
        const struct th_summary_function *function = &whole->functions.at[order[i].place];
        enum detail *detail = &details[order[i].place];
        if (is_others(function))
            continue;
        *detail = detail_for_gates(arena, gates, function);
        if (functions_left > 0 && (function->is_own || order[i].share >= LEAST_SHARE)) {
            bool has_lines = function->is_own && function->lines.count <= lines_left;
            functions_left--;
            lines_left -= has_lines ? function->lines.count : 0;
            *detail = has_lines ? WITH_LINES : MAX(*detail, WITHOUT_LINES);
        }
        for (uint32_t event = 0; *detail == UNLISTED && event < whole->events.count; event++)
            trimmed.unlisted[event] = MAX(trimmed.unlisted[event], function->values[event]);
    }
    trimmed.functions = listed(arena, whole, details);
    trimmed.places = (struct th_texts){0};
    FOR_EACH (gate, gates->each)
        if (gate->place)
            TH_APPEND(arena, trimmed.places, th_text(arena, gate->place));
    return trimmed;
}

/* ---- Back to a profile ---- */

/* Units and sources are those of the run in hand. */
static struct th_figures figures_of(struct th_arena *arena, const struct th_summary *whole,
                                    const uint64_t *values) {
    struct th_figures figures = {0};
    TH_RESERVE(arena, figures, whole->events.count);
    for (uint32_t i = 0; i < whole->events.count; i++) {
        const struct th_figure *like = TH_FIND(whole->setup.counts, whole->events.at[i]);
        TH_APPEND(arena, figures,
                  {like->name, like->unit, .value = th_whole(values[i]), .source = like->source});
    }
    return figures;
}

/* Inlined lines hang from one line that has no counts. */
static void put_lines(struct th_arena *arena, const struct th_summary *whole,
                      struct th_summary_lines lines, struct th_profile *profile) {
    uint32_t function = profile->functions.count - 1, holder = profile->lines.count;
    if (lines.count > 0)
        TH_APPEND(arena, profile->lines, {.function_index = function});
    FOR_EACH (line, lines) {
        if (line == lines.at || line[-1].file != line->file)
            TH_APPEND(arena, profile->files, line->file);
        uint32_t file = profile->files.count - 1;
        TH_APPEND(arena, profile->lines,
                  {function, .file_index = th_whole(file), .line = th_whole(line->number),
                   .caller_index = line->inlined ? th_whole(holder) : NO_NUMBER,
                   .inlined = line->inlined, .counts = figures_of(arena, whole, line->values)});
        if (line->text)
            TH_APPEND(arena, profile->functions.at[function].source,
                      {file, line->number, .text = {&line->text, 1, 0}});
    }
}

static const struct th_result *result_of(struct th_arena *arena, const struct th_summary *summary,
                                         const struct th_summary *whole) {
    struct th_result *result = th_arena_take(arena, sizeof *result);
    *result = summary->setup;
    result->counts = figures_of(arena, whole, summary->totals);
    struct th_profile *profile = TH_NEW(arena, result->profile);
    *profile = (struct th_profile){.event = whole->events.at[0],
                                   .source = ORIGIN_TRANSLATED,
                                   .period = 1,
                                   .events = whole->events};
    FOR_EACH (function, summary->functions) {
        TH_APPEND(arena, profile->functions,
                  {function->name, function->module, .calls = th_whole(function->calls),
                   .counts = figures_of(arena, whole, function->values)});
        put_lines(arena, whole, function->lines, profile);
    }
    return result;
}

/* ---- Comparing ---- */

/* An old line that is still there gets its text back, so that it is known though it has moved. */
static void restore_texts(struct th_summary_lines old, struct th_summary_lines new) {
    FOR_EACH (line, old) {
        line->text = NULL;
        FOR_EACH (other, new)
            if (line->checksum == other->checksum && line->inlined == other->inlined)
                line->text = other->text;
    }
}

static bool exceeds(const struct th_summary *old, const uint64_t *values) {
    for (uint32_t i = 0; i < old->events.count; i++)
        if (values[i] > old->unlisted[i])
            return true;
    return false;
}

/* Lines are compared only where both sides have them. But gated code that the old function had
 * would have been kept, so any that it has now is new. */
static void pair_lines(struct th_arena *arena, const struct th_gates *gates,
                       struct th_summary_function *old, struct th_summary_function *new) {
    if (old->lines.count == 0)
        new->lines = gated_lines(arena, gates, new);
    if (new->lines.count == 0)
        old->lines.count = 0;
    restore_texts(old->lines, new->lines);
}

static struct th_rows places_of(const struct th_summary *summary) {
    struct th_rows places = ROWS_OF(struct th_key);
    FOR_EACH (function, summary->functions)
        th_rows_enter(&places, key_of(function));
    return places;
}

static bool is_unnamed(const struct th_summary_function *function) {
    return strstr(function->name, "+0x");
}

/* A function without a symbol is named by its address. So if a module has such, and one of its
 * functions is gone, it may only have another name: one machine has the debug symbols, or another
 * build. In those modules, what only one side has joins the others. */
static void fold_renamed(struct th_arena *arena, struct th_summary *old, struct th_summary *new,
                         const struct th_gates *gates) {
    struct th_summary *sides[] = {old, new};
    struct th_rows places[] = {places_of(old), places_of(new)};
    struct th_text_index unnamed = {0}, renamed = {0};
    for (int side = 0; side < 2; side++)
        FOR_EACH (function, sides[side]->functions)
            if (is_unnamed(function))
                th_text_index_enter(&unnamed, function->module);
    FOR_EACH (function, old->functions)
        if (th_rows_find(&places[1], key_of(function)) == NO_ROW && !is_others(function) &&
            th_text_index_find(&unnamed, function->module) != NO_ROW)
            th_text_index_enter(&renamed, function->module);
    for (int side = 0; side < 2; side++) {
        enum detail *details = new_details(arena, sides[side]);
        FOR_EACH (function, sides[side]->functions)
            if (th_text_index_find(&renamed, function->module) == NO_ROW ||
                th_rows_find(&places[!side], key_of(function)) != NO_ROW ||
                detail_for_gates(arena, gates, function) != UNLISTED)
                details[function - sides[side]->functions.at] = WITH_LINES;
        sides[side]->functions = listed(arena, sides[side], details);
    }
    th_rows_free(&places[0]);
    th_rows_free(&places[1]);
    th_text_index_free(&unnamed);
    th_text_index_free(&renamed);
}

/* Gives whether a function that seems new may have been among the old one's others. */
static bool choose_alike(struct th_arena *arena, struct th_summary *old, struct th_summary *whole,
                         const struct th_gates *gates, enum detail *details) {
    struct th_rows places = places_of(old);
    bool has_doubt = false;
    FOR_EACH (function, whole->functions) {
        enum detail *detail = &details[function - whole->functions.at];
        uint32_t place = th_rows_find(&places, key_of(function));
        if (place != NO_ROW) {
            pair_lines(arena, gates, &old->functions.at[place], function);
            *detail = WITH_LINES;
            continue;
        }
        struct th_summary_function rest = {th_text(arena, OTHER_FUNCTIONS),
                                           .module = function->module};
        bool is_surely_new = th_rows_find(&places, key_of(&rest)) == NO_ROW ||
                             detail_for_gates(arena, gates, function) != UNLISTED;
        if (is_surely_new || exceeds(old, function->values)) {
            *detail = function->is_own ? WITH_LINES : WITHOUT_LINES;
            has_doubt |= !is_surely_new;
        }
    }
    th_rows_free(&places);
    return has_doubt;
}

/* `diff` would take the lines that a summary leaves out for a want of debug information. */
static void drop_lineless(struct th_diff_subject *subject) {
    uint32_t kept = 0;
    FOR_EACH (row, subject->rows)
        if (row->kind != PART_LINE || row->file)
            subject->rows.at[kept++] = *row;
    subject->rows.count = kept;
}

int th_summary_compare(struct th_arena *arena, const struct th_summary *old,
                       const struct th_summary *whole, const struct th_gates *gates,
                       struct th_diff *diff) {
    struct th_summary before = *old, after = *whole;
    fold_renamed(arena, &before, &after, gates); /* which gives each a list of its own */
    enum detail *details = new_details(arena, &after);
    bool has_doubt = choose_alike(arena, &before, &after, gates, details);
    after.functions = listed(arena, &after, details);
    int status = th_diff_make(result_of(arena, &before, whole), "baseline",
                              result_of(arena, &after, whole), "now", diff);
    if (status < 0)
        return status;
    drop_lineless(diff->subjects.at);
    if (has_doubt)
        th_diff_note(diff,
                     "the baseline lists no small functions, so one that is shown as new may have "
                     "had up to %s %s",
                     th_whole_text(old->unlisted[0]).text, old->events.at[0]);
    if (whole->setup.repeatable && whole->setup.repeatable->threads.is_true)
        th_diff_note(diff, "the command ran threads, whose timing may move its counts");
    return (int)th_gates_apply(diff, gates);
}
