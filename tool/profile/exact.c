/* Counts a command's events for every instruction and call, by translating it.
 *
 * The engine counts the runs of blocks, in rows of its calling-context tree
 * (translator/sampling.h). They are read once, at the end, and multiplied out by the steps of each
 * block. The command can write over the tree, so every number in it is checked. */
#include "profile/exact.h"

#include "base/error.h"
#include "base/shortage.h"
#include "count/sources/definitions.h"
#include "profile/translated_spaces.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

enum { NOTE_BYTES = sizeof(struct th_profile_facts){0}.note };

struct th_exact {
    const struct th_exact_request *request;
    struct th_recording *recording;
    const struct th_definition *definitions[MAX_EVENTS];
    struct tr_settings settings;
    struct tr_command *command;
    struct th_toggles toggles;
    struct th_translated_spaces spaces;
    struct th_exact_profile profile;
    struct th_arena labels;
    char notes[MAX_EVENTS][NOTE_BYTES];
};

/* ---- Starting ---- */

static int define_events(struct th_exact *exact) {
    const struct th_exact_request *request = exact->request;
    struct th_model_choice model;
    assert(request->events->count > 0 && request->events->count <= MAX_EVENTS);
    for (size_t i = 0; i < request->events->count; i++)
        if (!(exact->definitions[i] = th_definition_of(&request->events->each[i])))
            return FAIL(EOPNOTSUPP,
                        "an exact profile cannot count %s, which is neither translated nor "
                        "modelled; sample it instead, without --exact",
                        request->events->each[i].name);
    int status = th_cache_model_choose(&model, "cache_model", request->cache_model)
                     ?: th_definitions_settle(exact->definitions, request->events->count, &model,
                                              &exact->settings);
    bool counts_only_inside = request->toggles.count > 0 && !request->toggles_flip;
    exact->settings.wanted |= TR_BIT(TR_INSTRUCTIONS);
    exact->settings.valgrind = request->valgrind;
    exact->settings.exact = (struct tr_exact){true,
                                              request->separates,
                                              request->separates_threads,
                                              request->toggles_flip,
                                              request->starts_off || counts_only_inside,
                                              request->starts_stopped};
    return status;
}

static int prepare(struct th_exact *exact, const struct th_target *target) {
    const char *obstacle =
        target->kind == TARGET_COMMAND
            ? th_translator_prepare(&exact->command, &exact->settings, target->pid, target->program)
            : "a process that is already running cannot be translated";
    return obstacle ? FAIL(EOPNOTSUPP,
                           "an exact profile needs translation, but %s; or take a sampled "
                           "profile, without --exact",
                           obstacle)
                    : 0;
}

static void describe(const struct th_exact *exact, struct th_profile_facts *facts) {
    const struct th_event *first = exact->request->events->each;
    *facts = (struct th_profile_facts){.origin = th_definition_origin(exact->definitions[0]),
                                       .unit = first->unit,
                                       .period = 1,
                                       .attribution = ATTRIBUTION_EXACT,
                                       .method = "by translation",
                                       .geometry = exact->settings.geometry,
                                       .coverage = 1};
    snprintf(facts->event, sizeof facts->event, "%s", first->name);
}

int th_exact_open(struct th_exact **result, const struct th_exact_request *request,
                  const struct th_target *target, struct th_recording *recording) {
    struct th_exact *exact = calloc(1, sizeof *exact + request->toggles.count * sizeof(bool));
    *result = NULL;
    if (!exact)
        return FAIL_MEMORY();
    exact->request = request;
    exact->recording = recording;
    exact->toggles = (struct th_toggles){request->toggles, request->toggles_flip,
                                         (bool *)(exact + 1), request->triggers};
    int status = define_events(exact) ?: prepare(exact, target);
    if (status < 0) {
        free(exact);
        return status;
    }
    if (target->command)
        target->command->translation = exact->command;
    describe(exact, &recording->facts);
    th_translated_spaces_start(&exact->spaces, exact->command, recording->modules, &exact->toggles);
    *result = exact;
    return 0;
}

void th_exact_launch(struct th_exact *exact) {
    th_translator_launch(exact->command);
}

/* ---- Reading the tree ---- */

struct reading {
    struct th_exact *exact;
    const struct tr_call_tree *tree;
    const struct tr_class *classes;
    const uint64_t *words;
    size_t node_count, word_limit;
    size_t column_count;  /* of the translator's events */
    size_t event_count;   /* of the request's */
    struct th_rows ends;  /* struct end_row */
    struct th_rows parts; /* struct part_row */
    struct th_rows blocks;
    uint64_t *class_values; /* for each class: whether these are known, and each event's weight */
};

struct end_row {
    struct th_key key; /* the process, and the dumps before */
    uint64_t label;    /* where it starts in the tree's text, or TR_ZEROED */
    uint32_t cause;    /* the node of a function, or 0 */
    bool is_known;
};

struct part_row {
    struct th_key key; /* the process; the dumps before, and the thread's number */
    uint32_t index;    /* among the profile's parts, plus one */
};

struct block_row {
    struct th_key key; /* its part's index, and its node */
    uint64_t runs;
    uint32_t home;           /* the node of the code that was called, if it had no name; or 0 */
    uint32_t charge_count;   /* of words */
    const uint64_t *charges; /* as in TR_NODE_STEPS, or NULL */
    uint64_t *sums;          /* the same, if they are of several rows of the tree; or NULL */
};

static void *enter(struct th_rows *rows, uint64_t high, uint64_t low) {
    return th_row_enter(rows, (struct th_key){high, low});
}

/* A copy, which cannot change under us. Its kind is TR_NODE_UNUSED unless it is the one wanted. */
static struct tr_node node_at(const struct reading *reading, uint64_t number,
                              enum tr_node_kind kind) {
    struct tr_node node =
        number < reading->node_count ? reading->tree->nodes[number] : (struct tr_node){0};
    return node.kind == kind ? node : (struct tr_node){0};
}

static const uint64_t *words_of(const struct reading *reading, const struct tr_node *node,
                                size_t count) {
    bool fits = node->value <= reading->word_limit && count <= reading->word_limit - node->value;
    return node->kind && fits ? reading->words + node->value : NULL;
}

/* From the translator's events to the request's. Returns whether any is not zero. */
static bool add_columns(const struct reading *reading, const uint64_t *columns, uint64_t *values,
                        size_t stride) {
    uint64_t totals[TR_EVENTS], any = 0;
    for (tr_event_set set = reading->exact->settings.wanted & TR_ALL_EVENTS; set; set &= set - 1)
        any |= totals[tr_first_event(set)] = *columns++;
    for (size_t i = 0; any && i < reading->event_count; i++)
        values[i * stride] += tr_sum_of(reading->exact->definitions[i]->sum, totals);
    return any;
}

static bool is_zero(const uint64_t *words, size_t count) {
    while (count > 0 && words[count - 1] == 0)
        count--;
    return count == 0;
}

static struct th_place place_of(const struct reading *reading, uint32_t area, uint64_t address) {
    return th_translated_place(&reading->exact->spaces, reading->tree, reading->node_count,
                               &(struct tr_node){address, .area = area});
}

static const char *text_at(const struct reading *reading, uint64_t start) {
    return start < TR_TEXT_BYTES
               ? th_format(&reading->exact->labels, "%.*s", (int)(TR_TEXT_BYTES - start),
                           reading->tree->text + start)
               : "";
}

/* ---- Parts ---- */

static uint32_t add_part(struct reading *reading, struct th_exact_part part) {
    struct th_exact_profile *profile = &reading->exact->profile;
    size_t bytes = reading->event_count * sizeof(uint64_t);
    part.addresses.row_bytes = sizeof(struct th_exact_address) + bytes;
    part.calls.row_bytes = sizeof(struct th_exact_call) + 2 * bytes;
    part.threads.row_bytes = sizeof(struct th_exact_thread) + bytes;
    bool is_added = th_needed(TH_PUSH(profile->parts, profile->part_count, part) ? profile : NULL);
    return is_added ? (uint32_t)profile->part_count : 0;
}

static const char *label_of(const struct reading *reading, const struct end_row *end) {
    struct tr_node start = node_at(reading, end->cause, TR_NODE_CODE);
    struct th_symbol cause = {0};
    if (start.kind)
        th_symbol_at(reading->exact->recording->modules,
                     place_of(reading, start.area, start.address), &cause);
    return end->is_known ? th_format(&reading->exact->labels, "%s%s", text_at(reading, end->label),
                                     cause.name ?: "")
                         : NULL;
}

/* NULL for one that was zeroed. */
static struct th_exact_part *part_at(struct reading *reading, uint32_t number) {
    struct tr_node node = node_at(reading, number, TR_NODE_PART);
    const struct end_row *end = node.kind ? enter(&reading->ends, node.address, node.area) : NULL;
    if (!end || (end->is_known && end->label == TR_ZEROED))
        return NULL;
    if (!reading->exact->request->separates)
        return reading->exact->profile.parts;
    struct part_row *row = enter(&reading->parts, node.address, th_pair(node.area, node.caller));
    if (row && !row->index)
        row->index =
            add_part(reading, (struct th_exact_part){node.address, (pid_t)node.value, node.area,
                                                     .label = label_of(reading, end),
                                                     .tid = (pid_t)(node.value >> 32)});
    return row && row->index ? &reading->exact->profile.parts[row->index - 1] : NULL;
}

static void read_ends(struct reading *reading) {
    for (size_t number = 1; number < reading->node_count; number++) {
        struct tr_node node = node_at(reading, number, TR_NODE_DUMP);
        struct end_row *end = node.kind ? enter(&reading->ends, node.address, node.area) : NULL;
        if (end)
            *end = (struct end_row){end->key, node.value, node.caller, true};
    }
}

/* A part or a process may have counted nothing, and so have no rows. */
static void read_processes(struct reading *reading) {
    for (uint32_t number = 1; number < reading->node_count; number++) {
        struct tr_node node = node_at(reading, number, TR_NODE_PROCESS);
        if (node.kind)
            TH_APPEND(&reading->exact->labels, reading->exact->profile.processes,
                      {node.address, (pid_t)node.area, (pid_t)node.caller,
                       text_at(reading, node.value), node.context_index});
        else
            part_at(reading, number);
    }
}

/* ---- Blocks ---- */

static uint64_t address_in(uint64_t step) {
    return step % (UINT64_C(1) << TR_STEP_ADDRESS_BITS);
}

static struct th_key block_key(const struct reading *reading, const struct th_exact_part *part,
                               const struct tr_node *node) {
    return (struct th_key){(uint64_t)(part - reading->exact->profile.parts), node->address};
}

static void add_charges(struct block_row *row, const uint64_t *words, size_t count) {
    if (!row->charges) {
        row->charges = words;
        row->charge_count = (uint32_t)count;
        return;
    }
    size_t bytes = row->charge_count * sizeof *words;
    if (!row->sums && (row->sums = th_needed(malloc(bytes))))
        row->charges = memcpy(row->sums, row->charges, bytes);
    for (size_t i = 0; row->sums && i < MIN(count, row->charge_count); i++)
        row->sums[i] += words[i];
}

/* Threads and processes that ran the same block are added up before it is multiplied out. */
static void read_block_row(struct reading *reading, const struct th_exact_part *part,
                           const struct tr_node *node) {
    size_t steps = node_at(reading, node->address, TR_NODE_BLOCK).context_index;
    size_t count = node->kind == TR_NODE_RUNS ? 1 : steps * (1 + reading->column_count);
    const uint64_t *words = steps ? words_of(reading, node, count) : NULL;
    struct block_row *row =
        words ? th_row_enter(&reading->blocks, block_key(reading, part, node)) : NULL;
    if (row && node->kind == TR_NODE_RUNS) {
        row->runs += *words;
        row->home = row->home ?: node->area;
    } else if (row) {
        add_charges(row, words, count);
    }
}

static const uint64_t *weights_of(const struct reading *reading, size_t class) {
    uint64_t *values = reading->class_values + class * (1 + reading->event_count);
    if (!values[0]) {
        uint64_t totals[TR_EVENTS] = {0};
        for (size_t event = 0; event < TR_WEIGHED_EVENTS; event++)
            totals[event] = (uint64_t)reading->classes[class].weights.of[event];
        for (size_t i = 0; i < reading->event_count; i++)
            values[1 + i] = tr_sum_of(reading->exact->definitions[i]->sum, totals);
        values[0] = true;
    }
    return values + 1;
}

/* What stands for the way into tallyho's own functions is no instruction. */
static void add_step(const struct reading *reading, struct th_exact_address *address, size_t class,
                     uint64_t runs, const uint64_t *charges) {
    const uint64_t *weights = weights_of(reading, class);
    uint64_t own = (uint64_t)reading->classes[class].weights.of[TR_INSTRUCTIONS];
    uint64_t own_runs = own ? runs + (charges ? charges[0] : 0) : 0;
    address->runs += own_runs;
    address->in_stubs += runs * own + (charges ? charges[1 + TR_INSTRUCTIONS] : 0) - own_runs;
    address->operation = (uint8_t)MIN(reading->classes[class].operation, TR_OPERATION_KINDS - 1);
    for (size_t i = 0; i < reading->event_count; i++)
        address->values[i] += runs * weights[i];
    if (charges)
        add_columns(reading, charges + 1, address->values, 1);
}

static bool is_in_no_function(const struct reading *reading, struct th_place place) {
    struct th_symbol symbol;
    return !th_symbol_at(reading->exact->recording->modules, place, &symbol) && symbol.bytes == 0;
}

/* A perf map file may have named the code since. */
static struct th_place home_of(const struct reading *reading, const struct block_row *row,
                               struct th_place place) {
    struct tr_node start = node_at(reading, row->home, TR_NODE_CODE);
    struct th_place home =
        start.kind ? place_of(reading, start.area, start.address) : (struct th_place){0};
    return start.kind && is_in_no_function(reading, place) && is_in_no_function(reading, home)
               ? home
               : (struct th_place){0};
}

static void multiply_out(const struct reading *reading, const struct block_row *row) {
    struct th_exact_part *part = &reading->exact->profile.parts[row->key.high];
    struct tr_node node = node_at(reading, row->key.low, TR_NODE_BLOCK);
    size_t count = node.context_index, stride = 1 + reading->column_count;
    const uint64_t *steps = words_of(reading, &node, count);
    if (!steps || !count || (row->charges && row->charge_count != count * stride))
        return;
    uint64_t first = address_in(steps[0]);
    struct th_place place = place_of(reading, node.area, first);
    struct th_place home = home_of(reading, row, place);
    for (size_t i = 0; i < count; i++) {
        const uint64_t *charges = row->charges ? row->charges + i * stride : NULL;
        uint64_t step = steps[i];
        if (charges ? row->runs + charges[0] == 0 && row->runs + charges[1] == 0 &&
                          (row->runs || is_zero(charges, stride))
                    : row->runs == 0)
            continue;
        struct th_exact_address *address =
            enter(&part->addresses, place.module, place.address + address_in(step) - first);
        if (!address)
            return;
        if (!address->home.module || address->key.low == home.address)
            address->home = home;
        add_step(reading, address, (step >> TR_STEP_ADDRESS_BITS) % TR_CLASSES, row->runs, charges);
    }
}

/* They are widened to charges, for a block that has no runs of its own. */
static void read_costs(const struct reading *reading, const struct th_exact_part *part,
                       const struct tr_node *node) {
    size_t steps = node_at(reading, node->address, TR_NODE_BLOCK).context_index;
    const struct tr_step_costs *costs = (const struct tr_step_costs *)words_of(
        reading, node, steps * sizeof *costs / sizeof(uint64_t));
    tr_event_set wanted = reading->exact->settings.wanted;
    size_t stride = 1 + reading->column_count;
    size_t first = 1 + (size_t)__builtin_popcountll(wanted & (TR_BIT(TR_CYCLES_WORK) - 1));
    uint64_t *charges = costs ? th_needed(calloc(steps * stride + 1, sizeof *charges)) : NULL;
    for (size_t i = 0; charges && i < steps; i++)
        for (size_t lane = 0; lane < MIN(LENGTH(costs->of), stride - first); lane++)
            charges[i * stride + first + lane] = costs[i].of[lane];
    multiply_out(reading, &(struct block_row){block_key(reading, part, node), .charges = charges,
                                              .charge_count = (uint32_t)(steps * stride)});
    free(charges);
}

/* ---- Calls and threads ---- */

static bool find_site(const struct reading *reading, uint64_t block, struct th_place *site) {
    struct tr_node node = node_at(reading, block, TR_NODE_BLOCK);
    const uint64_t *steps =
        node.context_index ? words_of(reading, &node, node.context_index) : NULL;
    if (steps)
        *site = place_of(reading, node.area, address_in(steps[node.context_index - 1]));
    return steps;
}

/* The row of an address, which may have counted nothing itself. */
static uint32_t index_of(struct th_exact_part *part, struct th_place place) {
    return th_rows_enter(&part->addresses, (struct th_key){place.module, place.address});
}

static void read_calls(const struct reading *reading, struct th_exact_part *part,
                       const struct tr_node *node) {
    size_t count = 1 + 2 * reading->column_count;
    const uint64_t *words = words_of(reading, node, count);
    struct tr_node start = node_at(reading, node->area, TR_NODE_CODE);
    if (!words || !start.kind || is_zero(words, count))
        return;
    struct th_place site = {0}, callee = place_of(reading, start.area, start.address);
    bool has_site = find_site(reading, node->address, &site);
    struct th_exact_call *call =
        enter(&part->calls, has_site ? index_of(part, site) : NO_ROW, index_of(part, callee));
    if (!call)
        return;
    call->has_site = has_site;
    call->site = site;
    call->callee = callee;
    call->calls += words[0];
    add_columns(reading, words + 1, &call->values->outermost, 2);
    add_columns(reading, words + 1 + reading->column_count, &call->values->nested, 2);
}

static void read_thread(const struct reading *reading, struct th_exact_part *part,
                        const struct tr_node *node) {
    const struct tr_thread_row *row = (const struct tr_thread_row *)words_of(
        reading, node, sizeof *row / sizeof(uint64_t) + reading->column_count);
    struct th_exact_thread *thread = row ? enter(&part->threads, node->address, node->area) : NULL;
    if (!thread)
        return;
    thread->pid = (pid_t)row->pid;
    thread->tid = (pid_t)row->tid;
    memcpy(thread->name, row->name, sizeof thread->name - 1);
    add_columns(reading, row->events, thread->values, 1);
}

static void read_sharing(const struct reading *reading, const struct tr_node *node) {
    struct th_exact_sharing sharing = {.waits = node->value};
    for (size_t side = 0; side < 2; side++) {
        struct tr_node code = node_at(reading, side ? node->area : node->caller, TR_NODE_CODE);
        struct tr_node data =
            node_at(reading, (uint32_t)(node->address >> 32 * side), TR_NODE_DATA);
        sharing.code[side] = place_of(reading, code.area, code.address);
        sharing.data[side] = place_of(reading, data.area, data.address);
    }
    TH_APPEND(&reading->exact->labels, reading->exact->profile.sharing, sharing);
}

static void read_rows(struct reading *reading) {
    struct th_exact_part *part = NULL;
    uint32_t part_node = 0;
    for (size_t number = 1; number < reading->node_count; number++) {
        struct tr_node node = reading->tree->nodes[number];
        if (node.kind == TR_NODE_SHARING)
            read_sharing(reading, &node);
        if (node.kind < TR_NODE_RUNS || node.kind > TR_NODE_THREAD)
            continue;
        if (node.caller != part_node)
            part = part_at(reading, part_node = node.caller);
        if (part && node.kind == TR_NODE_CALLS)
            read_calls(reading, part, &node);
        else if (part && node.kind == TR_NODE_THREAD)
            read_thread(reading, part, &node);
        else if (part && node.kind == TR_NODE_COSTS)
            read_costs(reading, part, &node);
        else if (part)
            read_block_row(reading, part, &node);
    }
    for (uint32_t i = 0; i < reading->blocks.count; i++) {
        struct block_row *row = th_row(&reading->blocks, i);
        multiply_out(reading, row);
        free(row->sums);
    }
}

/* Returns its flaws. */
static uint32_t read_tree(struct th_exact *exact) {
    struct reading reading = {
        exact,
        .classes = th_translator_classes(exact->command),
        .column_count = (size_t)__builtin_popcountll(exact->settings.wanted & TR_ALL_EVENTS),
        .event_count = exact->request->events->count,
        .ends = ROWS_OF(struct end_row),
        .parts = ROWS_OF(struct part_row),
        .blocks = ROWS_OF(struct block_row)};
    size_t node_limit;
    reading.tree = th_translator_call_tree(exact->command, &node_limit);
    reading.node_count = MIN(node_limit, (size_t)reading.tree->last_batch + TR_NODE_BATCH);
    reading.words = (const uint64_t *)&reading.tree->nodes[node_limit];
    reading.word_limit = tr_exact_word_limit(node_limit);
    reading.class_values =
        th_needed(calloc(TR_CLASSES * (1 + reading.event_count), sizeof(uint64_t)));
    if (reading.class_values &&
        (exact->request->separates || add_part(&reading, (struct th_exact_part){0}))) {
        read_ends(&reading);
        if (exact->request->separates)
            read_processes(&reading);
        read_rows(&reading);
    }
    free(reading.class_values);
    th_rows_free(&reading.ends);
    th_rows_free(&reading.parts);
    th_rows_free(&reading.blocks);
    return reading.tree->flaws;
}

/* ---- Finishing ---- */

static void add_to_counts(struct th_exact_profile *profile, const struct th_exact_part *part) {
    for (uint32_t i = 0; i < part->addresses.count; i++) {
        const struct th_exact_address *address = th_row(&part->addresses, i);
        for (size_t event = 0; event < profile->event_count; event++)
            profile->counts[event].value += address->values[event];
    }
}

static void make_counts(struct th_exact *exact, const char *lost_code) {
    uint64_t followed;
    const char *lost_heap = lost_code ?: th_translator_heap(exact->command, &followed);
    struct th_exact_profile *profile = &exact->profile;
    uint64_t totals[TR_EVENTS] = {0};
    th_translator_totals(exact->command, totals);
    profile->event_count = exact->request->events->count;
    for (size_t i = 0; i < profile->event_count; i++) {
        const struct th_event *event = &exact->request->events->each[i];
        const char *loss = exact->definitions[i]->sum.plus & TR_HEAP_EVENTS ? lost_heap : lost_code;
        if (loss)
            snprintf(exact->notes[i], NOTE_BYTES, "%s", loss);
        else
            th_definition_note(exact->definitions[i], &exact->settings.geometry, exact->notes[i],
                               NOTE_BYTES);
        if (!loss)
            th_definition_note_run(exact->definitions[i], totals, exact->notes[i], NOTE_BYTES);
        profile->counts[i] = (struct th_count){event->name, exact->notes[i],
                                               loss ? ORIGIN_UNAVAILABLE
                                                    : th_definition_origin(exact->definitions[i]),
                                               event->unit, .is_partial = lost_code};
    }
    for (size_t i = 0; i < profile->part_count; i++)
        add_to_counts(profile, &profile->parts[i]);
}

static const char *loss_in(const struct th_exact *exact, uint32_t flaws) {
    uint64_t unused[TR_EVENTS];
    const char *loss = th_translator_totals(exact->command, unused);
    if (!loss && flaws & TR_ROWS_LOST)
        loss = "the command ran more code than the translator has room to count; profile a part of "
               "it, or raise `ulimit -v`";
    if (!loss && flaws & TR_NOT_ZEROED)
        loss = "one of very many processes asked to zero its counts; profile it on its own";
    return loss;
}

static void add_notes(const struct th_exact *exact, uint32_t flaws, const char *loss) {
    struct th_profile_facts *facts = &exact->recording->facts;
    if (loss)
        FACTS_NOTE(facts, "it is incomplete: %s", loss);
    if (th_translator_open_buffers(exact->command))
        FACTS_NOTE(facts, "a thread that was killed as it ran, or still runs, lacks its last few "
                          "thousand blocks");
    if (flaws & TR_FUNCTIONS_UNKNOWN)
        FACTS_NOTE(facts, "there are no inclusive counts, since tallyho could not look into one of "
                          "the processes as it ran");
    else if (flaws & TR_STACKS_LOST)
        FACTS_NOTE(facts, "there are no inclusive counts, since coroutines waited in over a "
                          "million different calls");
    for (size_t i = 0; i < exact->toggles.patterns.count; i++)
        if (!exact->toggles.have_matched[i] && !exact->request->toggles_flip)
            FACTS_NOTE(facts,
                       "no function that ran matches \"%s\"; an inlined one cannot be toggled",
                       exact->toggles.patterns.at[i]);
}

int th_exact_finish(struct th_exact *exact, const struct th_exact_profile **profile) {
    th_translated_spaces_stop(&exact->spaces);
    uint32_t flaws = read_tree(exact);
    const char *loss = loss_in(exact, flaws);
    make_counts(exact, loss);
    add_notes(exact, flaws, loss);
    exact->profile.has_inclusive = !(flaws & (TR_FUNCTIONS_UNKNOWN | TR_STACKS_LOST));
    *profile = &exact->profile;
    return th_shortage() ? FAIL_MEMORY() : 0;
}

void th_exact_close(struct th_exact *exact) {
    if (!exact)
        return;
    for (size_t i = 0; i < exact->profile.part_count; i++) {
        th_rows_free(&exact->profile.parts[i].addresses);
        th_rows_free(&exact->profile.parts[i].calls);
        th_rows_free(&exact->profile.parts[i].threads);
    }
    free(exact->profile.parts);
    th_arena_free(&exact->labels);
    th_translated_spaces_free(&exact->spaces);
    th_translator_close(exact->command);
    free(exact);
}
