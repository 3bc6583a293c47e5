/* Both profiles are added up into one set of rows, whose keys are what lasts from one build to the
 * next: a function's stem, a module that both have, and a source file's base name. */
#include "diff/exact.h"

#include "base/shortage.h"
#include "base/text.h"
#include "diff/align.h"
#include "diff/names.h"
#include "profile/data.h"
#include "result/result.h"

#include <inttypes.h>
#include <string.h>

/* What one profile has of a part. */
struct half {
    bool is_present, has_several_names, has_several_holders, lacks_lines;
    uint32_t line;
    const char *name, *module, *holder, *file, *text, *incomplete, *note;
    uint64_t *values; /* for each event, and then how often it was called */
};

struct sum {
    struct th_key key; /* its kind and module; its stem */
    struct half in[SIDES];
};

/* A line of one profile, wherever it was inlined. */
struct line_sum {
    struct th_key key; /* its module and stem; its file, and its number and side */
    struct half half;
};

struct profile {
    const struct th_result *result;
    struct th_profile_data data;
    uint32_t *events;  /* where it has each of the shared events */
    uint32_t *modules; /* of each function */
    uint32_t *stems;   /* of each label */
};

struct matcher {
    struct th_arena *arena, *scratch;
    struct profile in[SIDES];
    struct th_texts events;     /* that both have */
    struct th_text_index names; /* of modules, stems and files */
    struct th_rows sums, lines;
    struct LIST_OF(struct sum) changed_lines;
    struct sum spare; /* is filled in when there is no memory */
    uint64_t *spare_values;
};

/* ---- Sums ---- */

static struct half *opened(struct matcher *matcher, struct half *half) {
    half->values = half->values
                       ?: th_arena_take(matcher->scratch, (matcher->events.count + 1UL) * sizeof(uint64_t))
                          ?: matcher->spare_values;
    return half;
}

/* The half stays where it is until the next is entered. */
static struct half *enter(struct matcher *matcher, enum th_side side, enum th_part_kind kind,
                          const struct th_function_row *holder, uint32_t label) {
    const struct profile *own = &matcher->in[side];
    struct th_key key = {th_pair(kind, own->modules[holder - own->data.functions]),
                         own->stems[label]};
    struct sum *sum = th_row_enter(&matcher->sums, key) ?: &matcher->spare;
    return opened(matcher, &sum->in[side]);
}

static void name_half(struct half *half, const char *name, const struct th_function_row *holder) {
    half->has_several_names |= half->is_present && strcmp(half->name, name) != 0;
    half->has_several_holders |=
        half->is_present && strcmp(half->holder, holder->record->name) != 0;
    half->is_present = true;
    half->name = name;
    half->holder = holder->record->name;
    half->module = holder->record->module;
}

/* `values` may be NULL. */
static void add_values(const struct matcher *matcher, enum th_side side, struct half *half,
                       const uint64_t *values) {
    for (uint32_t i = 0; values && i < matcher->events.count; i++)
        half->values[i] += values[matcher->in[side].events[i]];
}

static const struct th_line_row *outer_line(const struct profile *own,
                                            const struct th_line_row *line) {
    return line->caller == NO_ROW ? NULL : &own->data.lines[line->caller];
}

/* ---- Functions ---- */

static bool are_pieces(const struct profile *own, uint32_t a, uint32_t b) {
    return own->modules[a] == own->modules[b] &&
           own->stems[own->data.functions[a].label] == own->stems[own->data.functions[b].label];
}

/* One piece of a function that calls another adds neither a call nor an inclusive count. */
static void leave_out_inner_calls(struct matcher *matcher, enum th_side side) {
    const struct profile *own = &matcher->in[side];
    const struct th_profile_data *data = &own->data;
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        if (call->caller == NO_ROW || call->caller == call->callee ||
            !are_pieces(own, call->caller, call->callee))
            continue;
        const struct th_function_row *callee = &data->functions[call->callee];
        uint64_t *calls = &enter(matcher, side, PART_FUNCTION, callee, callee->label)
                               ->values[matcher->events.count];
        *calls -= MIN(*calls, call->calls);
        uint64_t *values = enter(matcher, side, PART_INCLUSIVE, callee, callee->label)->values;
        for (uint32_t i = 0; i < matcher->events.count; i++)
            values[i] -= MIN(values[i], th_outermost_of(data, call, own->events[i]));
    }
}

#define NO_INCLUSIVE "the profile has no inclusive counts"

static void add_functions(struct matcher *matcher, enum th_side side) {
    const struct th_profile_data *data = &matcher->in[side].data;
    for (uint32_t i = 0; i < data->function_count; i++) {
        const struct th_function_row *function = &data->functions[i];
        struct half *half = enter(matcher, side, PART_FUNCTION, function, function->label);
        name_half(half, function->record->name, function);
        add_values(matcher, side, half, function->values);
        half->values[matcher->events.count] += th_whole_of(function->record->calls);
        half->lacks_lines |= matcher->in[side].result->why && function->file == NO_ROW;
        half = enter(matcher, side, PART_INCLUSIVE, function, function->label);
        name_half(half, function->record->name, function);
        add_values(matcher, side, half, function->inclusive_values);
        half->incomplete = data->has_inclusive ? NULL : NO_INCLUSIVE;
    }
    leave_out_inner_calls(matcher, side);
}

/* ---- Inclusive counts of inlined functions ----
 * They are those of the code, of what was inlined into it, and of the calls that it makes. */

/* A line that is inlined code, or that lies within some. */
struct member {
    struct th_key key; /* its module and stem; the line */
};

struct call_graph {
    uint32_t *first_to, *next_to;     /* the calls to each function */
    uint32_t *first_from, *next_from; /* the calls from each line */
    uint32_t *marks, *queue;          /* for each function */
};

static bool link_calls(struct matcher *matcher, const struct profile *own,
                       struct call_graph *graph) {
    const struct th_profile_data *data = &own->data;
    uint32_t calls = data->call_count;
    *graph = (struct call_graph){th_new_indexes(matcher->scratch, data->function_count),
                                 th_new_indexes(matcher->scratch, calls),
                                 th_new_indexes(matcher->scratch, data->line_count),
                                 th_new_indexes(matcher->scratch, calls),
                                 th_new_indexes(matcher->scratch, data->function_count),
                                 th_new_indexes(matcher->scratch, data->function_count)};
    if (!graph->first_to || !graph->next_to || !graph->first_from || !graph->next_from ||
        !graph->marks || !graph->queue)
        return false;
    for (uint32_t i = 0; i < calls; i++) {
        const struct th_call_row *call = &data->calls[i];
        if (call->caller == NO_ROW)
            continue;
        uint32_t line = data->addresses[call->address].line;
        graph->next_to[i] = graph->first_to[call->callee];
        graph->next_from[i] = graph->first_from[line];
        graph->first_to[call->callee] = graph->first_from[line] = i;
    }
    return true;
}

/* Whether a call that this code makes may lead back to it, and so would count twice. */
static bool may_recur(const struct profile *own, const struct call_graph *graph,
                      const struct member *members, uint32_t count, uint32_t mark) {
    const struct th_call_row *calls = own->data.calls;
    uint32_t queued = 0;
    bool has_calls = false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t holder = own->data.lines[members[i].key.low].function;
        has_calls |= graph->first_from[members[i].key.low] != NO_ROW;
        if (graph->marks[holder] != mark)
            graph->marks[graph->queue[queued++] = holder] = mark;
    }
    for (uint32_t next = 0; has_calls && next < queued; next++)
        for (uint32_t at = graph->first_to[graph->queue[next]]; at != NO_ROW;
             at = graph->next_to[at]) {
            uint32_t caller = calls[at].caller;
            if (graph->marks[caller] != mark)
                graph->marks[graph->queue[queued++] = caller] = mark;
        }
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t at = graph->first_from[members[i].key.low]; at != NO_ROW;
             at = graph->next_from[at])
            if (graph->marks[calls[at].callee] == mark)
                return true;
    return false;
}

/* The label of the inlined function that a member's key stands for. */
static uint32_t label_of(const struct profile *own, const struct member *member) {
    const struct th_line_row *line = &own->data.lines[member->key.low];
    while (own->stems[line->label] != (uint32_t)member->key.high)
        line = outer_line(own, line);
    return line->label;
}

/* `members` are all the lines of one name: those of its inlined copies, and any of its own. */
static void include_inlined(struct matcher *matcher, enum th_side side,
                            const struct call_graph *graph, const struct member *members,
                            uint32_t count, uint32_t mark) {
    const struct profile *own = &matcher->in[side];
    const struct th_function_row *holder =
        &own->data.functions[own->data.lines[members->key.low].function];
    uint32_t label = label_of(own, members);
    bool recurs = may_recur(own, graph, members, count, mark);
    struct half *half = enter(matcher, side, PART_INCLUSIVE, holder, label);
    if (half->is_present && (recurs || half->incomplete)) {
        half->note =
            "it leaves out the function's inlined copies, since calls may lead back to them";
        return;
    }
    if (!half->is_present)
        name_half(half, th_profile_label(&own->data, label), holder);
    if (!own->data.has_inclusive || recurs)
        half->incomplete =
            recurs ? "it is inlined, and its calls may lead back to it" : NO_INCLUSIVE;
    memset(half->values, 0, matcher->events.count * sizeof *half->values);
    for (const struct member *member = members; member < members + count; member++) {
        add_values(matcher, side, half, own->data.lines[member->key.low].values);
        for (uint32_t at = graph->first_from[member->key.low]; at != NO_ROW && !recurs;
             at = graph->next_from[at])
            add_values(matcher, side, half, own->data.calls[at].values);
    }
}

/* `why` looks up lines only in hot functions. Those of a function that it left without any would
 * all seem to have come or gone. */
static bool has_lines_to_match(struct matcher *matcher, enum th_side side,
                               const struct th_function_row *function) {
    const struct half *both = enter(matcher, side, PART_FUNCTION, function, function->label) - side;
    return !both[OLD].lacks_lines && !both[NEW].lacks_lines;
}

static void add_inclusive_of_inlined(struct matcher *matcher, enum th_side side) {
    const struct profile *own = &matcher->in[side];
    const struct th_profile_data *data = &own->data;
    struct th_rows members = ROWS_OF(struct member);
    bool *is_inlined = th_arena_take(matcher->scratch, matcher->names.count + 1UL); /* by stem */
    struct call_graph graph;
    if (!is_inlined || !link_calls(matcher, own, &graph))
        return;
    for (uint32_t i = 0; i < data->line_count; i++)
        is_inlined[own->stems[data->lines[i].label]] |= data->lines[i].caller != NO_ROW;
    for (uint32_t i = 0; i < data->line_count; i++)
        for (const struct th_line_row *line = &data->lines[i]; line; line = outer_line(own, line))
            if (is_inlined[own->stems[line->label]] &&
                has_lines_to_match(matcher, side, &data->functions[line->function]))
                th_rows_enter(&members, (struct th_key){th_pair(own->modules[line->function],
                                                                own->stems[line->label]),
                                                        i});
    if (members.count > 0)
        qsort(members.bytes, members.count, sizeof(struct member), th_compare_keys);
    const struct member *all = (const void *)members.bytes;
    for (uint32_t first = 0, end = 0; first < members.count; first = end) {
        while (end < members.count && all[end].key.high == all[first].key.high)
            end++;
        include_inlined(matcher, side, &graph, all + first, end - first, first);
    }
    th_rows_free(&members);
}

/* ---- Lines ---- */

static const char *trimmed_source(struct matcher *matcher, const struct th_profile_data *data,
                                  const struct th_line_row *line) {
    const char *text = th_profile_source(data, line);
    return text ? th_text(matcher->arena, text + strspn(text, " ")) : NULL;
}

static void add_line(struct matcher *matcher, enum th_side side, const struct th_line_row *line) {
    const struct profile *own = &matcher->in[side];
    const struct th_function_row *holder = &own->data.functions[line->function];
    const char *name =
        line->caller == NO_ROW ? holder->record->name : th_profile_label(&own->data, line->label);
    if (line->caller != NO_ROW) {
        struct half *inlined = enter(matcher, side, PART_INLINED, holder, line->label);
        name_half(inlined, name, holder);
        add_values(matcher, side, inlined, line->values);
    }
    const char *file = line->line > 0 ? th_profile_file(&own->data, line->file) : "";
    uint32_t number = *file ? MIN(line->line, INT32_MAX) : 0;
    struct th_key key = {
        th_pair(own->modules[line->function], own->stems[line->label]),
        th_pair(th_text_index_enter(&matcher->names, basename(file)), number * SIDES + side)};
    struct line_sum *sum = th_row_enter(&matcher->lines, key);
    if (!sum)
        return;
    struct half *half = opened(matcher, &sum->half);
    name_half(half, name, holder);
    add_values(matcher, side, half, line->values);
    half->line = number;
    half->file = *file ? file : NULL;
    half->text = half->text ?: trimmed_source(matcher, &own->data, line);
}

static void add_lines(struct matcher *matcher, enum th_side side) {
    const struct th_profile_data *data = &matcher->in[side].data;
    for (uint32_t i = 0; i < data->line_count; i++)
        if (th_tracks_any(data->lines[i].samples) &&
            has_lines_to_match(matcher, side, &data->functions[data->lines[i].function]))
            add_line(matcher, side, &data->lines[i]);
}

static uint64_t value_of(const struct half *half, uint32_t event) {
    return half->values ? half->values[event] : 0;
}

static uint64_t distance(const struct sum *sum, uint32_t event) {
    uint64_t old = value_of(&sum->in[OLD], event), new = value_of(&sum->in[NEW], event);
    return MAX(old, new) - MIN(old, new);
}

/* Either may be NULL. */
static void keep_if_changed(struct matcher *matcher, const struct line_sum *old,
                            const struct line_sum *new) {
    static const struct line_sum none;
    uint64_t key = (new ?: old ?: &none)->key.high;
    struct sum sum = {{th_pair(PART_LINE, (uint32_t)(key >> 32)), (uint32_t)key},
                      {(old ?: &none)->half, (new ?: &none)->half}};
    bool has_changed = false;
    for (uint32_t i = 0; i < matcher->events.count; i++)
        has_changed |= distance(&sum, i) > 0;
    if (has_changed)
        TH_APPEND(matcher->scratch, matcher->changed_lines, sum);
}

/* `lines` are those of one function in one file, in order. */
static void match_lines(struct matcher *matcher, const struct line_sum *lines, uint32_t count) {
    struct th_arena scratch = {0};
    struct th_aligned_lines aligned[SIDES] = {0};
    struct LIST_OF(ptrdiff_t) places[SIDES] = {0};
    for (const struct line_sum *line = lines; line < lines + count; line++) {
        size_t side = line->key.low % SIDES;
        TH_APPEND(&scratch, places[side], line - lines);
        TH_APPEND(&scratch, aligned[side],
                  {line->half.line, NO_ROW, line->half.values[0], line->half.text});
    }
    th_align_lines(aligned[OLD], aligned[NEW]);
    for (uint32_t i = 0; th_shortage() != ENOMEM && i < aligned[NEW].count; i++) {
        uint32_t partner = aligned[NEW].at[i].partner;
        keep_if_changed(matcher, partner == NO_ROW ? NULL : lines + places[OLD].at[partner],
                        lines + places[NEW].at[i]);
    }
    for (uint32_t i = 0; th_shortage() != ENOMEM && i < aligned[OLD].count; i++)
        if (aligned[OLD].at[i].partner == NO_ROW)
            keep_if_changed(matcher, lines + places[OLD].at[i], NULL);
    th_arena_free(&scratch);
}

static void match_all_lines(struct matcher *matcher) {
    uint32_t count = matcher->lines.count;
    if (count > 0)
        qsort(matcher->lines.bytes, count, sizeof(struct line_sum), th_compare_keys);
    const struct line_sum *lines = (const void *)matcher->lines.bytes;
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && lines[end].key.high == lines[first].key.high &&
               lines[end].key.low >> 32 == lines[first].key.low >> 32)
            end++;
        match_lines(matcher, lines + first, end - first);
    }
}

/* ---- Parts ---- */

static enum th_part_kind kind_of(const struct sum *sum) {
    return (enum th_part_kind)(sum->key.high >> 32);
}

/* It has the total's note, and is unavailable if that is. */
static struct th_diff_figure figure_of(const struct matcher *matcher, const struct sum *sum,
                                       enum th_side side, uint32_t event) {
    const struct profile *own = &matcher->in[side];
    const struct half *half = &sum->in[side];
    const char *name = matcher->events.at[event];
    const struct th_event_row *row = &own->data.events[own->events[event]];
    const struct th_figure *total = TH_FIND(own->result->counts, name);
    struct th_figure figure = {name, row->unit,
                               .note = half->note
                                           ?: total ? total->note
                                                    : NULL,
                               .value = th_whole(value_of(half, event)), .source = row->source};
    if (total && !th_is_known(total->value))
        figure = (struct th_figure){name, .reason = total->reason, .value = NULL_NUMBER,
                                    .source = total->source};
    if (kind_of(sum) == PART_FUNCTION)
        figure.name = th_event_beside_calls(name);
    return (struct th_diff_figure){th_kept_figure(matcher->arena, figure),
                                   .incomplete = half->incomplete};
}

static const struct th_part *part_of(const struct matcher *matcher, const struct sum *sum,
                                     enum th_side side) {
    struct th_arena *arena = matcher->arena;
    const struct half *half = &sum->in[side];
    const struct half *named = half->is_present ? half : &sum->in[!side];
    struct th_part *part;
    if (!TH_NEW(matcher->scratch, part))
        return NULL;
    *part = (struct th_part){kind_of(sum),
                             named->has_several_names ? th_function_stem(arena, named->name)
                                                      : th_text(arena, named->name),
                             named->module, .did_not_run = !half->is_present};
    if (part->kind == PART_INLINED && !named->has_several_holders)
        part->function = named->holder;
    if (part->kind == PART_LINE) {
        part->function = part->name;
        part->name = named->file
                         ? th_format(arena, "%s:%" PRIu32, basename(named->file), named->line)
                         : "(no line)";
        part->file = named->file;
        part->text = named->text;
        part->line = half->file ? th_whole(half->line) : NO_NUMBER;
    }
    TH_RESERVE(arena, part->counts, matcher->events.count + 1);
    for (uint32_t i = 0; i < matcher->events.count; i++)
        TH_APPEND(arena, part->counts, figure_of(matcher, sum, side, i));
    struct th_figure calls = {"calls", .value = th_whole(value_of(half, matcher->events.count))};
    if (part->kind == PART_FUNCTION)
        TH_APPEND(arena, part->counts, {.figure = th_kept_figure(arena, calls)});
    return part;
}

static int by_change(const void *first, const void *second, void *context) {
    const struct matcher *matcher = context;
    const struct sum *a = first, *b = second;
    int order = th_compare(kind_of(a), kind_of(b));
    for (uint32_t i = 0; order == 0 && i <= matcher->events.count; i++)
        order = th_compare(distance(b, i), distance(a, i));
    return order ?: th_compare_keys(a, b) ?: th_compare(a->in[NEW].line, b->in[NEW].line)
                                          ?: th_compare(a->in[OLD].line, b->in[OLD].line);
}

static void add_pairs(struct matcher *matcher, struct sum *sums, size_t count,
                      struct th_part_pairs *pairs) {
    if (count > 0)
        qsort_r(sums, count, sizeof *sums, by_change, matcher);
    for (const struct sum *sum = sums; sum < sums + count && th_shortage() != ENOMEM; sum++)
        TH_APPEND(matcher->scratch, *pairs,
                  {{part_of(matcher, sum, OLD), part_of(matcher, sum, NEW)}});
}

/* ---- The whole ---- */

static uint32_t place_of(struct th_texts events, const char *event) {
    FOR_EACH (other, events)
        if (strcmp(*other, event) == 0)
            return (uint32_t)(other - events.at);
    return NO_ROW;
}

/* Two builds of a program may have different file names, so a module tells functions apart only if
 * both profiles have it. */
static void number_names(struct matcher *matcher, enum th_side side) {
    struct profile *own = &matcher->in[side];
    const struct th_profile_data *data = &own->data, *other = &matcher->in[!side].data;
    own->events = th_new_indexes(matcher->scratch, matcher->events.count);
    own->modules = th_new_indexes(matcher->scratch, data->function_count);
    own->stems = th_new_indexes(matcher->scratch, data->labels.count);
    if (!own->events || !own->modules || !own->stems)
        return;
    for (uint32_t i = 0; i < matcher->events.count; i++)
        own->events[i] = place_of(data->profile->events, matcher->events.at[i]);
    struct th_text_index shared = {0};
    for (uint32_t i = 0; i < other->function_count; i++)
        th_text_index_enter(&shared, other->functions[i].module_name);
    for (uint32_t i = 0; i < data->labels.count; i++)
        own->stems[i] = th_text_index_enter(
            &matcher->names, th_function_stem(matcher->scratch, th_profile_label(data, i)));
    for (uint32_t i = 0; i < data->function_count; i++) {
        const struct th_function_row *function = &data->functions[i];
        bool is_shared = th_text_index_find(&shared, function->module_name) != NO_ROW;
        own->modules[i] =
            th_text_index_enter(&matcher->names, is_shared ? function->module_name : "");
        own->stems[function->label] = th_text_index_enter(
            &matcher->names, th_function_stem(matcher->scratch, function->record->name));
    }
    th_text_index_free(&shared);
}

static void match(struct matcher *matcher, struct th_part_pairs *pairs) {
    TH_RESERVE(matcher->arena, matcher->events, 0);
    FOR_EACH (event, matcher->in[NEW].data.profile->events)
        if (place_of(matcher->in[OLD].data.profile->events, *event) != NO_ROW)
            TH_APPEND(matcher->arena, matcher->events, *event);
    matcher->spare_values = opened(matcher, &matcher->spare.in[OLD])->values;
    for (enum th_side side = OLD; side < SIDES; side++)
        number_names(matcher, side);
    for (enum th_side side = OLD; side < SIDES && th_shortage() != ENOMEM; side++)
        add_functions(matcher, side);
    for (enum th_side side = OLD; side < SIDES && th_shortage() != ENOMEM; side++) {
        add_lines(matcher, side);
        add_inclusive_of_inlined(matcher, side);
    }
    match_all_lines(matcher);
    add_pairs(matcher, (struct sum *)(void *)matcher->sums.bytes, matcher->sums.count, pairs);
    add_pairs(matcher, matcher->changed_lines.at, matcher->changed_lines.count, pairs);
}

int th_match_exact_parts(struct th_arena *arena, struct th_arena *scratch,
                         const struct th_subject_pair *subjects, struct th_part_pairs *pairs,
                         struct th_texts *shared_events) {
    struct matcher matcher = {arena, scratch, .sums = ROWS_OF(struct sum),
                              .lines = ROWS_OF(struct line_sum)};
    int status = 0;
    for (enum th_side side = OLD; side < SIDES; side++) {
        struct profile *own = &matcher.in[side];
        own->result = subjects->in[side]->result;
        status = status ?: th_profile_data_open(&own->data, own->result->profile);
    }
    if (status == 0)
        match(&matcher, pairs);
    *shared_events = matcher.events;
    for (enum th_side side = OLD; side < SIDES; side++)
        th_profile_data_free(&matcher.in[side].data);
    th_text_index_free(&matcher.names);
    th_rows_free(&matcher.sums);
    th_rows_free(&matcher.lines);
    return status ?: th_shortage_check();
}
