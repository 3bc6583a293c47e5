/* Each row of a rank's profile is found in a merged list by what it stands for, since its position
 * differs from rank to rank. Until the lists are sorted at the end, links between merged rows are
 * indexes in the order of arrival. Texts are interned, so their addresses serve as keys. */
#include "merge/profile.h"

#include "base/shortage.h"
#include "merge/spread.h"
#include "result/fields.h"
#include "result/result.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The start of a row of any list. */
struct tally {
    struct th_key key;
    uint64_t samples, plain_samples, inclusive_samples;
};

struct module_row {
    struct tally tally;
    struct th_profile_module module;
};

struct function_row {
    struct tally tally;
    struct th_profile_function function;
    uint64_t in_this_rank; /* samples, until they go into the spread */
    struct th_spread_sum spread;
};

struct line_row {
    struct tally tally;
    struct th_profile_line line;
};

struct variable_row {
    struct tally tally;
    struct th_profile_variable variable;
};

struct node {
    struct th_key key; /* the caller and the address */
    uint64_t samples;
};

struct source_line {
    struct th_key key; /* the function, and then the file and the line */
    const char *text;
};

/* ---- Adding a rank ---- */

/* One rank's profile on its way in. */
struct visit {
    struct th_profile_sum *sum;
    struct th_arena *arena; /* the merged result's */
    const struct th_profile *profile;
    struct th_arena scratch;
    uint32_t *indexes[MERGED_LIST_COUNT]; /* of each of its rows in the merged list, or NO_ROW */
};

static uint64_t text_key(const struct visit *visit, const char *text) {
    return (uintptr_t)th_text(visit->arena, text ?: "");
}

/* A number for two others, for a key that would not fit otherwise. */
static uint32_t pair_key(const struct visit *visit, uint64_t high, uint64_t low) {
    return th_rows_enter(&visit->sum->pairs, (struct th_key){high, low});
}

static uint32_t index_key(struct th_number index) {
    return th_is_known(index) ? (uint32_t)index.whole : NO_ROW;
}

static struct th_number merged_index(const uint32_t *indexes, struct th_number index) {
    return th_is_known(index) ? th_whole(indexes[index.whole]) : NO_NUMBER;
}

static struct th_number merged_file(const struct visit *visit, struct th_number index) {
    if (!th_is_known(index))
        return NO_NUMBER;
    const char *path = th_text(visit->arena, visit->profile->files.at[index.whole]);
    return th_whole(th_text_index_enter(&visit->sum->files, path));
}

/* Adds the samples of the rank's row. Gives the merged row if that is new, for the caller to fill.
 */
static void *add_tally(const struct visit *visit, enum th_profile_list list, size_t position,
                       struct tally own) {
    struct th_rows *rows = &visit->sum->lists[list];
    uint32_t before = rows->count;
    uint32_t index = visit->indexes[list][position] = th_rows_enter(rows, own.key);
    if (index == NO_ROW)
        return NULL;
    struct tally *tally = th_row(rows, index);
    tally->samples += own.samples;
    tally->plain_samples += own.plain_samples;
    tally->inclusive_samples += MAX(own.inclusive_samples, own.samples);
    return index == before ? tally : NULL;
}

/* Hosts may keep one program under different paths. */
static void add_module(const struct visit *visit, size_t position) {
    const struct th_profile_module *own = &visit->profile->modules.at[position];
    bool has_id = own->build_id && *own->build_id;
    struct tally tally = {.key = {has_id, text_key(visit, has_id ? own->build_id : own->path)},
                          .samples = th_whole_of(own->samples),
                          .plain_samples = th_whole_of(own->plain_samples)};
    struct module_row *row = add_tally(visit, MERGED_MODULES, position, tally);
    if (row)
        row->module = (struct th_profile_module){.name = th_text(visit->arena, own->name),
                                                 .path = th_text(visit->arena, own->path),
                                                 .build_id = th_text(visit->arena, own->build_id)};
}

/* Generated code is at other addresses in each rank, so only its name tells what it is. */
static bool is_generated(const struct th_profile *profile,
                         const struct th_profile_function *function) {
    const char *path = th_is_known(function->module_index)
                           ? profile->modules.at[function->module_index.whole].path
                           : NULL;
    return path && *path == '[';
}

static struct th_profile_function copy_of(struct th_arena *arena,
                                          struct th_profile_function function) {
    const struct th_profile_function *copy =
        th_record_copy(arena, &th_profile_function_shape, &function);
    return copy ? *copy : (struct th_profile_function){0};
}

static void add_function(const struct visit *visit, size_t position) {
    const struct th_profile_function *own = &visit->profile->functions.at[position];
    struct th_number module = merged_index(visit->indexes[MERGED_MODULES], own->module_index);
    struct th_number file = merged_file(visit, own->file_index);
    struct th_number address = is_generated(visit->profile, own) ? NO_NUMBER : own->address;
    uint32_t place = pair_key(visit, th_pair(index_key(module), th_is_known(address)),
                              th_is_known(module) ? 0 : text_key(visit, own->module));
    struct tally tally = {
        .key = {place, pair_key(visit, th_whole_of(address), text_key(visit, own->name))},
        .samples = own->samples,
        .plain_samples = th_whole_of(own->plain_samples),
        .inclusive_samples = th_whole_of(own->inclusive_samples)};
    struct function_row *row = add_tally(visit, MERGED_FUNCTIONS, position, tally);
    if (row)
        row->function = copy_of(visit->arena, (struct th_profile_function){.name = own->name,
                                                                           .module = own->module,
                                                                           .module_index = module,
                                                                           .address = own->address,
                                                                           .file_index = file,
                                                                           .line = own->line,
                                                                           .notes = own->notes});
}

static void add_line(const struct visit *visit, size_t position) {
    const struct th_profile_line *own = &visit->profile->lines.at[position];
    struct th_profile_line line = {
        .function_index = visit->indexes[MERGED_FUNCTIONS][own->function_index],
        .caller_index = merged_index(visit->indexes[MERGED_LINES], own->caller_index),
        .file_index = merged_file(visit, own->file_index),
        .line = own->line,
        .inlined = th_text(visit->arena, own->inlined)};
    uint32_t what = pair_key(visit, th_whole_of(own->line), text_key(visit, own->inlined));
    struct tally tally = {
        .key = {th_pair((uint32_t)line.function_index, index_key(line.caller_index)),
                th_pair(index_key(line.file_index), what)},
        .samples = own->samples,
        .plain_samples = th_whole_of(own->plain_samples)};
    struct line_row *row = add_tally(visit, MERGED_LINES, position, tally);
    if (row)
        row->line = line;
}

/* Each comes after the line that it was inlined at. `waiting` has room for all of them. */
static void add_lines(const struct visit *visit, uint32_t *waiting) {
    const uint32_t *indexes = visit->indexes[MERGED_LINES];
    for (uint32_t i = 0; i < visit->profile->lines.count; i++) {
        size_t count = 0;
        for (uint32_t at = i; at != NO_ROW && indexes[at] == NO_ROW;
             at = index_key(visit->profile->lines.at[at].caller_index)) {
            assert(count < visit->profile->lines.count);
            waiting[count++] = at;
        }
        while (count > 0)
            add_line(visit, waiting[--count]);
    }
}

/* Its key says all that there is to say of it. */
static void add_address(const struct visit *visit, size_t position) {
    const struct th_profile_address *own = &visit->profile->addresses.at[position];
    struct tally tally = {
        .key = {visit->indexes[MERGED_LINES][own->line_index], th_whole_of(own->address)},
        .samples = own->samples,
        .plain_samples = th_whole_of(own->plain_samples)};
    add_tally(visit, MERGED_ADDRESSES, position, tally);
}

static void add_variable(const struct visit *visit, size_t position) {
    const struct th_profile_variable *own = &visit->profile->data.at[position];
    struct tally tally = {
        .key = {pair_key(visit, text_key(visit, own->module), th_is_known(own->address)),
                pair_key(visit, th_whole_of(own->address), text_key(visit, own->name))},
        .samples = own->samples};
    struct variable_row *row = add_tally(visit, MERGED_DATA, position, tally);
    if (row)
        row->variable = (struct th_profile_variable){.name = th_text(visit->arena, own->name),
                                                     .module = th_text(visit->arena, own->module),
                                                     .address = own->address,
                                                     .bytes = own->bytes};
}

/* Each rank has the source around its own samples. */
static void add_excerpt(const struct visit *visit, uint32_t function,
                        const struct th_excerpt *excerpt) {
    uint32_t file = index_key(merged_file(visit, th_whole(excerpt->file_index)));
    for (uint32_t i = 0; i < excerpt->text.count; i++) {
        struct th_key key = {function, th_pair(file, (uint32_t)excerpt->line + i)};
        struct source_line *line = th_row_enter(&visit->sum->source, key);
        if (!line)
            return;
        line->text = line->text ?: th_text(visit->arena, excerpt->text.at[i]);
    }
}

/* Several of a rank's functions may have become one, which then has one entry in its spread. */
static void add_function_details(const struct visit *visit, uint32_t rank) {
    const struct th_rows *rows = &visit->sum->lists[MERGED_FUNCTIONS];
    const uint32_t *indexes = visit->indexes[MERGED_FUNCTIONS];
    const struct th_profile_function *own = visit->profile->functions.at;
    for (size_t i = 0; i < visit->profile->functions.count; i++)
        ((struct function_row *)th_row(rows, indexes[i]))->in_this_rank += own[i].samples;
    for (size_t i = 0; i < visit->profile->functions.count; i++) {
        struct function_row *row = th_row(rows, indexes[i]);
        if (row->in_this_rank > 0)
            th_spread_add(&row->spread, (long double)row->in_this_rank, rank);
        row->in_this_rank = 0;
        if (own[i].assembly.count > row->function.assembly.count)
            row->function.assembly =
                copy_of(visit->arena, (struct th_profile_function){.assembly = own[i].assembly})
                    .assembly;
        FOR_EACH (excerpt, own[i].source)
            add_excerpt(visit, indexes[i], excerpt);
    }
}

static void add_stacks(struct visit *visit, const struct th_profile_stacks *stacks) {
    uint32_t *indexes = th_new_indexes(&visit->scratch, stacks->samples.count);
    for (size_t i = 0; indexes && i < stacks->samples.count; i++) {
        struct th_key key = {index_key(merged_index(indexes, stacks->caller_index.at[i])),
                             visit->indexes[MERGED_ADDRESSES][stacks->address_index.at[i]]};
        if ((indexes[i] = th_rows_enter(&visit->sum->nodes, key)) == NO_ROW)
            return;
        ((struct node *)th_row(&visit->sum->nodes, indexes[i]))->samples += stacks->samples.at[i];
    }
}

static void add_rows(struct visit *visit, uint32_t rank) {
    const struct th_profile *profile = visit->profile;
    const size_t counts[MERGED_LIST_COUNT] = {profile->modules.count, profile->functions.count,
                                              profile->lines.count, profile->addresses.count,
                                              profile->data.count};
    for (size_t list = 0; list < MERGED_LIST_COUNT; list++)
        if (!(visit->indexes[list] = th_new_indexes(&visit->scratch, counts[list])))
            return;
    uint32_t *waiting = th_new_indexes(&visit->scratch, profile->lines.count);
    if (!waiting)
        return;
    for (size_t i = 0; i < profile->modules.count; i++)
        add_module(visit, i);
    for (size_t i = 0; i < profile->functions.count; i++)
        add_function(visit, i);
    add_lines(visit, waiting);
    for (size_t i = 0; i < profile->addresses.count; i++)
        add_address(visit, i);
    for (size_t i = 0; i < profile->data.count; i++)
        add_variable(visit, i);
    if (th_shortage() == ENOMEM)
        return;
    add_function_details(visit, rank);
    if (profile->stacks)
        add_stacks(visit, profile->stacks);
    if (profile->events.count > 0)
        th_counts_sum_add(&visit->sum->counts, visit->arena, profile, visit->indexes);
    FOR_EACH (thread, profile->threads)
        TH_APPEND(
            visit->arena, visit->sum->common.threads,
            {th_text(visit->arena, thread->name), thread->pid, thread->tid, thread->samples,
             th_whole(rank), thread->waiting_samples,
             .counts = th_counts_sum_like(&visit->sum->counts, visit->arena, thread->counts)});
}

static struct th_texts copy_texts(struct th_arena *arena, struct th_texts texts) {
    struct th_texts copy = {0};
    FOR_EACH (text, texts)
        TH_APPEND(arena, copy, th_text(arena, *text));
    return copy;
}

/* A sample must stand for the same thing in every rank. */
static const char *find_clash(const struct th_profile_sum *sum, const struct th_profile *own,
                              uint32_t rank) {
    const struct th_profile *common = &sum->common;
    const char *field = !th_same_text(common->event, own->event) ? "event"
                        : common->source != own->source          ? "source"
                        : !th_same_text(common->unit, own->unit) ? "unit"
                        : common->period != own->period          ? "period"
                                                                 : NULL;
    if (!th_same_texts(common->events, own->events) ||
        !th_same_texts(common->toggles, own->toggles))
        return th_format(&sum->merged->arena,
                         "ranks %u and %u differ in what they counted; profile all ranks with one "
                         "--exact, -e and --toggle",
                         sum->first_rank, rank);
    if (field)
        return th_format(&sum->merged->arena,
                         "ranks %u and %u differ in its %s; profile all ranks with one -e, "
                         "--period and --translate",
                         sum->first_rank, rank, field);
    if (own->samples > INT64_MAX - common->samples || th_counts_sum_is_full(&sum->counts, own) ||
        th_whole_of(own->plain_samples) > INT64_MAX - sum->plain_samples)
        return "its samples are too many to count";
    return NULL;
}

void th_profile_sum_add(struct th_profile_sum *sum, const struct th_profile *profile,
                        uint32_t rank) {
    struct th_arena *arena = &sum->merged->arena;
    if (sum->ranks++ == 0) {
        sum->first_rank = rank;
        sum->common = (struct th_profile){.event = th_text(arena, profile->event),
                                          .events = copy_texts(arena, profile->events),
                                          .toggles = copy_texts(arena, profile->toggles),
                                          .source = profile->source,
                                          .unit = th_text(arena, profile->unit),
                                          .period = profile->period,
                                          .attribution = th_text(arena, profile->attribution),
                                          .method = th_text(arena, profile->method),
                                          .note = th_text(arena, profile->note)};
    }
    sum->clash = sum->clash ?: find_clash(sum, profile, rank);
    if (sum->clash)
        return;
    th_keep_common_text(&sum->common.attribution, profile->attribution);
    th_keep_common_text(&sum->common.method, profile->method);
    th_keep_common_text(&sum->common.note, profile->note);
    sum->common.samples += profile->samples;
    sum->plain_samples += th_whole_of(profile->plain_samples);
    sum->lost += th_exact_of(profile->lost);
    sum->throttled += th_exact_of(profile->throttled);
    sum->cut_stacks += th_exact_of(profile->cut_stacks);
    sum->with_plain += th_is_known(profile->plain_samples);
    sum->with_stacks += profile->stacks != NULL;
    sum->with_inclusive +=
        th_is_known(profile->cut_stacks) || profile->stacks || profile->events.count > 0;
    struct visit visit = {.sum = sum, .arena = arena, .profile = profile};
    add_rows(&visit, rank);
    th_arena_free(&visit.scratch);
}

/* ---- Finishing ---- */

struct writer {
    const struct th_profile_sum *sum;
    struct th_arena *arena;
    struct th_profile *profile;
    uint32_t *positions[MERGED_LIST_COUNT]; /* where each merged row goes in its list */
};

static struct th_number plain_samples(const struct th_profile_sum *sum, uint64_t samples) {
    return sum->with_plain == sum->ranks ? th_whole(samples) : NO_NUMBER;
}

static void write_module(const struct writer *writer, const void *merged) {
    const struct module_row *row = merged;
    struct th_profile_module module = row->module;
    module.samples = th_whole(row->tally.samples);
    module.plain_samples = plain_samples(writer->sum, row->tally.plain_samples);
    TH_APPEND(writer->arena, writer->profile->modules, module);
}

static void write_function(const struct writer *writer, const void *merged) {
    const struct th_profile_sum *sum = writer->sum;
    const struct function_row *row = merged;
    struct th_profile_function function = row->function;
    function.samples = row->tally.samples;
    function.plain_samples = plain_samples(sum, row->tally.plain_samples);
    function.module_index = merged_index(writer->positions[MERGED_MODULES], function.module_index);
    /* Generated namesakes may share a stack. */
    if (sum->with_inclusive == sum->ranks && !sum->counts.lacks_inclusive)
        function.inclusive_samples =
            th_whole(MIN(row->tally.inclusive_samples, sum->common.samples));
    if (row->spread.count > 0 && TH_NEW(writer->arena, function.ranks))
        *function.ranks = (struct th_row_ranks){
            .count = row->spread.count,
            .samples = th_spread_new(writer->arena, &row->spread, sum->ranks)};
    TH_APPEND(writer->arena, writer->profile->functions, function);
}

static void write_line(const struct writer *writer, const void *merged) {
    const struct line_row *row = merged;
    struct th_profile_line line = row->line;
    line.samples = row->tally.samples;
    line.plain_samples = plain_samples(writer->sum, row->tally.plain_samples);
    line.function_index = writer->positions[MERGED_FUNCTIONS][line.function_index];
    line.caller_index = merged_index(writer->positions[MERGED_LINES], line.caller_index);
    TH_APPEND(writer->arena, writer->profile->lines, line);
}

static void write_address(const struct writer *writer, const void *merged) {
    const struct tally *tally = merged;
    TH_APPEND(writer->arena, writer->profile->addresses,
              {.line_index = writer->positions[MERGED_LINES][tally->key.high],
               .address = th_whole(tally->key.low),
               .samples = tally->samples,
               .plain_samples = plain_samples(writer->sum, tally->plain_samples)});
}

static void write_variable(const struct writer *writer, const void *merged) {
    const struct variable_row *row = merged;
    struct th_profile_variable variable = row->variable;
    variable.samples = row->tally.samples;
    TH_APPEND(writer->arena, writer->profile->data, variable);
}

static const struct {
    size_t row_bytes;
    void (*write)(const struct writer *writer, const void *row);
} lists[MERGED_LIST_COUNT] = {[MERGED_MODULES] = {sizeof(struct module_row), write_module},
                              [MERGED_FUNCTIONS] = {sizeof(struct function_row), write_function},
                              [MERGED_LINES] = {sizeof(struct line_row), write_line},
                              [MERGED_ADDRESSES] = {sizeof(struct tally), write_address},
                              [MERGED_DATA] = {sizeof(struct variable_row), write_variable}};

static int by_falling_samples(const void *first, const void *second) {
    const struct tally *a = first, *b = second;
    return th_compare(b->samples, a->samples)
               ?: th_compare(b->inclusive_samples, a->inclusive_samples);
}

/* Gives false without memory. */
static bool write_list(struct writer *writer, enum th_profile_list list, struct th_arena *scratch) {
    const struct th_rows *rows = &writer->sum->lists[list];
    uint32_t *positions = writer->positions[list] = th_new_indexes(scratch, rows->count);
    uint32_t *order = positions ? th_rows_order(rows, by_falling_samples) : NULL;
    if (!order)
        return false;
    for (uint32_t i = 0; i < rows->count; i++)
        positions[order[i]] = i;
    for (uint32_t i = 0; i < rows->count; i++)
        lists[list].write(writer, th_row(rows, order[i]));
    free(order);
    return th_shortage() != ENOMEM;
}

/* Lines that follow each other make one excerpt. */
static void write_source(const struct writer *writer) {
    const struct th_rows *source = &writer->sum->source;
    uint32_t *order = th_rows_order(source, th_compare_keys);
    struct th_excerpt *excerpt = NULL;
    struct th_key next = {0};
    for (uint32_t i = 0; order && i < source->count; i++) {
        const struct source_line *line = th_row(source, order[i]);
        if (!excerpt || th_compare_keys(&line->key, &next) != 0) {
            uint32_t function = writer->positions[MERGED_FUNCTIONS][line->key.high];
            excerpt = TH_ADD(writer->arena, writer->profile->functions.at[function].source);
            if (!excerpt)
                break;
            excerpt->file_index = line->key.low >> 32;
            excerpt->line = (uint32_t)line->key.low;
        }
        TH_APPEND(writer->arena, excerpt->text, line->text);
        next = (struct th_key){line->key.high, line->key.low + 1};
    }
    free(order);
}

static void write_stacks(const struct writer *writer, struct th_profile_stacks *stacks) {
    const struct th_rows *nodes = &writer->sum->nodes;
    TH_RESERVE(writer->arena, stacks->caller_index, nodes->count);
    TH_RESERVE(writer->arena, stacks->address_index, nodes->count);
    TH_RESERVE(writer->arena, stacks->samples, nodes->count);
    for (uint32_t i = 0; i < nodes->count; i++) {
        const struct node *node = th_row(nodes, i);
        TH_APPEND(writer->arena, stacks->caller_index,
                  node->key.high == NO_ROW ? NULL_NUMBER : th_whole(node->key.high));
        TH_APPEND(writer->arena, stacks->address_index,
                  writer->positions[MERGED_ADDRESSES][node->key.low]);
        TH_APPEND(writer->arena, stacks->samples, node->samples);
    }
}

static int by_thread_samples(const void *first, const void *second) {
    const struct th_profile_thread *a = first, *b = second;
    return th_compare(b->samples, a->samples)
               ?: th_compare(a->rank.whole, b->rank.whole) ?: th_compare(a->tid, b->tid);
}

/* A later rank may have lacked an event. */
static void write_threads(const struct th_profile_sum *sum, struct th_profile *profile) {
    FOR_EACH (thread, profile->threads)
        thread->counts = th_counts_sum_like(&sum->counts, &sum->merged->arena, thread->counts);
    TH_SORT(profile->threads, by_thread_samples);
}

static void write_profile(const struct th_profile_sum *sum, struct th_profile *profile) {
    struct th_arena *arena = &sum->merged->arena, scratch = {0};
    *profile = sum->common;
    profile->plain_samples = plain_samples(sum, sum->plain_samples);
    profile->lost = th_number(sum->lost);
    profile->throttled = th_number(sum->throttled);
    profile->cut_stacks = sum->with_inclusive == sum->ranks && !profile->events.at
                              ? th_number(sum->cut_stacks)
                              : NO_NUMBER;
    for (uint32_t i = 0; i < sum->files.count; i++)
        TH_APPEND(arena, profile->files, sum->files.at[i]);
    struct writer writer = {.sum = sum, .arena = arena, .profile = profile};
    bool is_whole = true;
    for (enum th_profile_list list = 0; is_whole && list < MERGED_LIST_COUNT; list++)
        is_whole = write_list(&writer, list, &scratch);
    if (is_whole)
        write_source(&writer);
    if (is_whole && profile->events.at)
        th_counts_sum_write(&sum->counts, arena, profile, writer.positions);
    write_threads(sum, profile);
    if (is_whole && sum->with_stacks == sum->ranks && TH_NEW(arena, profile->stacks))
        write_stacks(&writer, profile->stacks);
    th_arena_free(&scratch);
}

static bool uses_cache_model(const struct th_profile_sum *sum) {
    FOR_EACH (event, sum->counts.events)
        if (th_uses_cache_model(event->name, event->source))
            return true;
    return sum->ranks > 0 && th_uses_cache_model(sum->common.event, sum->common.source);
}

void th_profile_sum_finish(struct th_profile_sum *sum, uint32_t ranks, bool models_differ) {
    struct th_result *merged = sum->merged;
    if (!sum->clash && models_differ && uses_cache_model(sum))
        sum->clash = "the ranks modelled different caches; give all of them one --cache-model";
    if (sum->clash)
        th_result_warn(merged, "the profile is left out: %s", sum->clash);
    if (sum->clash || sum->ranks == 0)
        return;
    if (sum->ranks < ranks)
        th_result_warn(merged, "the profile is that of only %u of %u ranks", sum->ranks, ranks);
    if (sum->with_stacks > 0 && sum->with_stacks < sum->ranks)
        th_result_warn(merged, "the profile has no stacks, since only %u of %u ranks had them",
                       sum->with_stacks, sum->ranks);
    if (TH_NEW(&merged->arena, merged->profile))
        write_profile(sum, merged->profile);
}

void th_profile_sum_open(struct th_profile_sum *sum, struct th_result *merged) {
    *sum = (struct th_profile_sum){.merged = merged,
                                   .nodes = ROWS_OF(struct node),
                                   .source = ROWS_OF(struct source_line),
                                   .pairs = ROWS_OF(struct th_key)};
    for (size_t list = 0; list < MERGED_LIST_COUNT; list++)
        sum->lists[list].row_bytes = lists[list].row_bytes;
}

void th_profile_sum_close(struct th_profile_sum *sum) {
    for (size_t list = 0; list < MERGED_LIST_COUNT; list++)
        th_rows_free(&sum->lists[list]);
    th_rows_free(&sum->nodes);
    th_rows_free(&sum->source);
    th_rows_free(&sum->pairs);
    th_counts_sum_close(&sum->counts);
    th_text_index_free(&sum->files);
}
