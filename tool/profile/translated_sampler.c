/* The sampler of `tallyho profile` that uses the translator. */
#include "base/error.h"
#include "base/files.h"
#include "base/rows.h"
#include "base/shortage.h"
#include "machine/clock.h"
#include "machine/processes.h"
#include "profile/sampler.h"
#include "sample/translated.h"
#include "symbols/space.h"
#include "symbols/unwind.h"
#include "translator.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* ---- Address spaces ----
 * What the areas in the translator's calling-context tree had mapped. A thread of ours answers the
 * engine's questions as the command runs, and so takes hold of files and names while they are
 * there. */

struct th_translated_spaces {
    struct tr_command *command;
    struct th_modules *modules; /* which are the thread's until it is stopped */
    uint64_t began_ns;
    struct th_rows areas, processes;
    void *stack; /* room for a copy of one */
    pthread_t thread;
    bool has_thread;
    int shortage;
};

enum { SHORT_STACK_BYTES = 16 << 10, LONG_STACK_BYTES = 512 << 10, THREAD_STACK_BYTES = 1 << 20 };

struct area_row {
    struct th_key key; /* its node */
    struct th_space *space;
};

struct process_row {
    struct th_key key;
    struct th_space *names; /* is empty, and has the names of its generated code */
    struct th_space *whole; /* for unwinding, as of so many changes; or NULL */
    uint32_t mapping_changes;
};

static void *row_of(struct th_rows *rows, uint64_t key) {
    uint32_t index = th_rows_enter(rows, (struct th_key){key, 0});
    return th_needed(index == NO_ROW ? NULL : th_row(rows, index));
}

static pid_t process_of(pid_t thread) {
    char status[1024];
    th_read_text(status, sizeof status, "/proc/%d/status", thread);
    return (pid_t)th_status_field(status, "Tgid") ?: thread;
}

static struct th_space *new_names(struct th_translated_spaces *spaces, pid_t pid) {
    return th_space_new(spaces->modules, (struct th_owner){pid, .born_ns = spaces->began_ns,
                                                           .generates_code = true});
}

static struct th_space *names_of(struct th_translated_spaces *spaces, pid_t thread,
                                 const struct tr_lineage *lineage) {
    const struct process_row *row = row_of(&spaces->processes, lineage->parent);
    struct th_space *parent = row && lineage->parent ? row->names : NULL;
    struct process_row *process = row_of(&spaces->processes, lineage->process);
    if (process && !process->names)
        process->names = parent ? th_space_fork(parent, process_of(thread), lineage->forked_ns)
                                : new_names(spaces, process_of(thread));
    return process ? process->names : NULL;
}

/* An area, and the files' on either side, which tell what its .bss or its moved code is. */
struct neighbours {
    uint64_t address;
    struct th_area below, own, above; /* without their paths */
    struct th_space *space;
};

static int find_neighbours(const struct th_area *area, void *context) {
    struct neighbours *found = context;
    if (area->start <= found->address && found->address < area->end)
        found->own = *area;
    else if (area->inode)
        *(area->start > found->address ? &found->above : &found->below) = *area;
    return found->above.end != 0;
}

static int map_neighbour(const struct th_area *area, void *context) {
    const struct neighbours *found = context;
    bool is_wanted = area->start == found->own.start || area->start == found->below.start ||
                     area->start == found->above.start;
    return is_wanted ? th_space_map(found->space, area) : 0;
}

static void describe(const struct neighbours *found, struct tr_question *question) {
    question->start = found->own.start;
    question->end = found->own.end;
    question->is_executable = !found->own.is_data;
    question->is_generated = th_space_is_generated(found->space, question->address);
    question->has_symbols = found->own.inode || found->own.start == found->below.end;
}

static void answer_area(struct th_translated_spaces *spaces, pid_t thread,
                        struct tr_question *question) {
    struct th_space *names = names_of(spaces, thread, &question->lineage);
    struct area_row *area = row_of(&spaces->areas, question->node);
    struct neighbours found = {.address = question->address};
    char *maps = names && area && !area->space ? th_maps_read(thread) : NULL;
    if (maps)
        th_each_area(maps, find_neighbours, &found);
    if (found.own.end && (found.space = area->space = th_needed(th_space_beside(names)))) {
        th_each_area(maps, map_neighbour, &found);
        th_space_find_copies(found.space);
        describe(&found, question);
    }
    free(maps);
}

/* `now_ns` lies between two looks at the file, so each line is surely before or after it. */
static void answer_moment(struct th_translated_spaces *spaces, pid_t thread,
                          struct tr_question *question) {
    struct th_space *names = names_of(spaces, thread, &question->lineage);
    if (!names)
        return;
    th_space_watch(names);
    question->now_ns = th_system_ns(CLOCK_MONOTONIC);
    question->moment_ns = th_space_set_time(names, UINT64_MAX);
}

static struct th_space *whole_space_of(struct th_translated_spaces *spaces, pid_t thread,
                                       const struct tr_question *question) {
    struct th_space *names = names_of(spaces, thread, &question->lineage);
    struct process_row *process = row_of(&spaces->processes, question->lineage.process);
    if (!names || !process)
        return NULL;
    if (process->whole && process->mapping_changes == question->mapping_changes)
        return process->whole;
    th_space_free(process->whole);
    process->whole = th_space_beside(names);
    process->mapping_changes = question->mapping_changes;
    char *maps = process->whole ? th_maps_read(thread) : NULL;
    if (maps)
        th_space_map_text(process->whole, maps);
    free(maps);
    return process->whole;
}

/* To the engine a handler's caller is what it interrupted, and not the code that ends a signal. */
static void add_caller(struct tr_question *question, const struct th_raw_frame *frame) {
    struct tr_caller *next = &question->callers[question->caller_count];
    if (frame->is_interrupted && question->caller_count > 0) {
        next[-1] = (struct tr_caller){frame->address, next[-1].stack_pointer, true};
    } else if (!frame->is_interrupted) {
        *next = (struct tr_caller){frame->address, frame->stack_pointer, false};
        question->caller_count++;
    }
}

static void answer_callers(struct th_translated_spaces *spaces, pid_t thread,
                           struct tr_question *question) {
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    enum { STACK_POINTER = 4 };
    struct th_space *space = whole_space_of(spaces, thread, question);
    question->is_cut = true;
    question->caller_count = 0;
    if (!space || !(spaces->stack = spaces->stack ?: malloc(LONG_STACK_BYTES)))
        return;
    struct th_stack_copy copy = {.pc = question->address, .bytes = spaces->stack};
    for (size_t i = 0; i < LENGTH(dwarf_numbers); i++)
        copy.registers[dwarf_numbers[i]] = question->registers[i];
    struct th_raw_frame frames[TR_MOST_CALLERS];
    size_t count;
    for (size_t bytes = SHORT_STACK_BYTES;; bytes = LONG_STACK_BYTES) {
        copy.length =
            th_memory_read(thread, question->registers[STACK_POINTER], spaces->stack, bytes);
        count = th_unwind_raw(space, &copy, frames, LENGTH(frames), &question->is_cut);
        if (!question->is_cut || copy.length != SHORT_STACK_BYTES || count == LENGTH(frames))
            break;
    }
    for (size_t i = 0; i < count; i++)
        add_caller(question, &frames[i]);
}

static void answer(void *spaces, pid_t thread, struct tr_question *question) {
    if (question->topic == TR_ASK_AREA)
        answer_area(spaces, thread, question);
    else if (question->topic == TR_ASK_MOMENT)
        answer_moment(spaces, thread, question);
    else if (question->topic == TR_ASK_CALLERS)
        answer_callers(spaces, thread, question);
}

static void *serve(void *context) {
    struct th_translated_spaces *spaces = context;
    th_translator_answer(spaces->command, answer, spaces);
    spaces->shortage = th_shortage();
    return NULL;
}

/* Without a thread, the areas are found at the end, from what the tree says of them. */
static void translated_spaces_start(struct th_translated_spaces *spaces, struct tr_command *command,
                                    struct th_modules *modules) {
    *spaces = (struct th_translated_spaces){.command = command,
                                            .modules = modules,
                                            .began_ns = th_system_ns(CLOCK_MONOTONIC),
                                            .areas = ROWS_OF(struct area_row),
                                            .processes = ROWS_OF(struct process_row)};
    mallopt(M_ARENA_MAX, 1); /* another would take 64 MiB of a limited address space */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    th_translator_take_questions(command, true);
    spaces->has_thread = pthread_create(&spaces->thread, &attributes, serve, spaces) == 0;
    if (!spaces->has_thread)
        th_translator_take_questions(command, false);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    pthread_attr_destroy(&attributes);
}

static void translated_spaces_stop(struct th_translated_spaces *spaces) {
    if (!spaces->has_thread)
        return;
    th_translator_take_questions(spaces->command, false);
    pthread_join(spaces->thread, NULL);
    spaces->has_thread = false;
    th_shortage_note(spaces->shortage);
}

struct area_reader {
    struct th_space *space;
    uint64_t changed_ns;
};

static int map_dated(const struct th_area *area, void *context) {
    const struct area_reader *reader = context;
    struct th_area dated = *area;
    dated.as_of_ns = reader->changed_ns;
    return th_space_map(reader->space, &dated);
}

/* For an area that the engine did not ask about, or got no answer for. */
static struct th_space *read_area(struct th_translated_spaces *spaces,
                                  const struct tr_call_tree *tree, uint64_t offset) {
    struct tr_area_head head = {0};
    char *maps = NULL;
    if (offset < TR_TEXT_BYTES - sizeof head) {
        memcpy(&head, tree->text + offset, sizeof head);
        offset += sizeof head;
        maps = th_needed(strndup(tree->text + offset, TR_TEXT_BYTES - offset));
    }
    struct process_row *process = row_of(&spaces->processes, head.process);
    if (process && !process->names)
        process->names = new_names(spaces, (pid_t)head.pid);
    struct area_reader reader = {process && process->names ? th_space_beside(process->names) : NULL,
                                 head.changed_ns};
    if (maps && th_needed(reader.space))
        th_each_area(maps, map_dated, &reader);
    free(maps);
    return reader.space;
}

/* Once stopped: the place of the address on a node of the tree, which has `node_count`. */
static struct th_place translated_place(struct th_translated_spaces *spaces,
                                        const struct tr_call_tree *tree, size_t node_count,
                                        const struct tr_node *node) {
    uint32_t number = node->area;
    uint64_t moment_ns = 0;
    if (number < node_count && tree->nodes[number].kind == TR_NODE_MOMENT) {
        moment_ns = tree->nodes[number].address;
        number = tree->nodes[number].area;
    }
    struct area_row *area = number < node_count && tree->nodes[number].kind == TR_NODE_AREA
                                ? row_of(&spaces->areas, number)
                                : NULL;
    if (area && !area->space)
        area->space = read_area(spaces, tree, tree->nodes[number].value);
    if (!area || !area->space)
        return (struct th_place){.address = node->address};
    th_space_set_time(area->space, moment_ns);
    return th_space_place(area->space, node->address);
}

/* Stops it too. */
static void translated_spaces_free(struct th_translated_spaces *spaces) {
    translated_spaces_stop(spaces);
    for (uint32_t i = 0; i < spaces->areas.count; i++)
        th_space_free(((struct area_row *)th_row(&spaces->areas, i))->space);
    for (uint32_t i = 0; i < spaces->processes.count; i++) {
        struct process_row *process = th_row(&spaces->processes, i);
        th_space_free(process->names);
        th_space_free(process->whole);
    }
    th_rows_free(&spaces->areas);
    th_rows_free(&spaces->processes);
    free(spaces->stack);
}

/* ---- The sampler ----
 * Samples a command by translating it. The engine adds its samples up in a calling-context tree,
 * which is read once, at the end. */

struct translated_sampler {
    struct th_sampler base;
    struct th_recording *recording;
    struct th_translated_plan plan;
    struct tr_command *command;
    struct th_translated_spaces spaces;
    char note[sizeof(struct th_profile_facts){0}.note];
};

struct reading {
    const struct tr_call_tree *tree;
    size_t node_count;
    struct th_recording *recording;
    struct th_translated_spaces *spaces;
    /* What has been worked out for each node. */
    struct known_line {
        struct th_place place;
        bool has_place;
    } * known;
};

static int open_sampler(const struct th_sampling_request *request, const struct th_target *target,
                        struct th_recording *recording, struct th_sampler **sampler) {
    if (target->kind != TARGET_COMMAND)
        return FAIL(
            EOPNOTSUPP,
            "cannot sample %s: it needs translation here, and a process that is already running "
            "cannot be translated; start it under `tallyho profile`, or "
            "sample cpu-time",
            request->event.name);
    struct translated_sampler *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY();
    /* The tree can take every miss, but not the stack of each. */
    int status = th_translated_plan(&self->plan, request, request->wants_stacks ? 101 : 1);
    const char *obstacle = status < 0 ? NULL
                                      : th_translator_prepare(&self->command, &self->plan.settings,
                                                              target->pid, target->program);
    if (status < 0 || obstacle) {
        free(self);
        return status
                   ?: FAIL(EOPNOTSUPP, "cannot sample %s: no hardware samples it here, and %s",
                           request->event.name, obstacle);
    }
    if (target->command)
        target->command->translation = self->command;
    th_translated_facts(&self->plan, request, &recording->facts);
    self->base =
        (struct th_sampler){.type = &th_translated_sampler, .descriptor = -1, .due_ns = UINT64_MAX};
    self->recording = recording;
    translated_spaces_start(&self->spaces, self->command, recording->modules);
    *sampler = &self->base;
    return 0;
}

static void launch(struct th_sampler *sampler) {
    th_translator_launch(((struct translated_sampler *)sampler)->command);
}

static struct th_place place_of(const struct reading *reading, size_t number) {
    const struct tr_node *node = &reading->tree->nodes[number];
    struct known_line *known = &reading->known[number];
    if (!known->has_place)
        known->place = translated_place(reading->spaces, reading->tree, reading->node_count, node);
    known->has_place = true;
    return known->place;
}

static void add_stack(const struct reading *reading, size_t number, uint64_t samples) {
    struct th_place frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    for (; number && number < reading->node_count && depth < LENGTH(frames);
         number = reading->tree->nodes[number].caller)
        frames[depth++] = place_of(reading, number);
    reading->recording->facts.cut_stacks += number ? samples : 0;
    th_recording_add(reading->recording, TRACK_BEST, frames, depth, samples);
}

/* Returns all the samples of code. */
static uint64_t read_nodes(const struct reading *reading) {
    uint64_t total = 0;
    for (size_t number = 1; number < reading->node_count; number++) {
        const struct tr_node *node = &reading->tree->nodes[number];
        uint64_t samples = LOAD(node->value);
        total += node->kind == TR_NODE_CODE ? samples : 0;
        if (samples && node->kind == TR_NODE_CODE && reading->known)
            add_stack(reading, number, samples);
        else if (samples && node->kind == TR_NODE_CODE)
            reading->recording->facts.lost += samples;
        else if (samples && node->kind == TR_NODE_DATA && reading->known)
            th_recording_add_data(reading->recording, place_of(reading, number), samples);
    }
    return total;
}

/* Returns the samples that were taken, with those that were lost. */
static uint64_t read_call_tree(struct translated_sampler *self) {
    struct th_profile_facts *facts = &self->recording->facts;
    struct reading reading = {.recording = self->recording, .spaces = &self->spaces};
    translated_spaces_stop(&self->spaces);
    reading.tree = th_translator_call_tree(self->command, &reading.node_count);
    reading.node_count = MIN(reading.node_count, (size_t)reading.tree->last_batch + TR_NODE_BATCH);
    reading.known = calloc(reading.node_count, sizeof *reading.known);
    uint64_t taken = read_nodes(&reading) + reading.tree->lost;
    free(reading.known);

    facts->lost += reading.tree->lost;
    facts->cut_stacks += reading.tree->cut_stacks;
    if (reading.tree->lost)
        FACTS_NOTE(facts, "there were too many different stacks to keep; use a longer period");
    if (reading.tree->lost_data)
        FACTS_NOTE(facts, "the data addresses of %ju samples did not fit; use a longer period",
                   (uintmax_t)reading.tree->lost_data);
    return taken;
}

/* With a period of 1, the count shows how many were still in the traces of killed threads. */
static void note_unreplayed(struct translated_sampler *self, uint64_t count, uint64_t taken) {
    struct th_profile_facts *facts = &self->recording->facts;
    uint64_t lost = facts->period == 1 && count > taken ? count - taken : 0;
    facts->lost += lost;
    if (lost || th_translator_open_buffers(self->command))
        FACTS_NOTE(facts, "a thread that is killed as it runs loses its last samples");
}

static struct th_count finish(struct th_sampler *sampler) {
    struct translated_sampler *self = (struct translated_sampler *)sampler;
    const struct th_profile_facts *facts = &self->recording->facts;
    uint64_t totals[TR_EVENTS] = {0};
    const char *loss = th_translator_totals(self->command, totals);
    uint64_t taken = read_call_tree(self);
    th_definition_note(self->plan.definition, &facts->geometry, self->note, sizeof self->note);
    if (!loss) {
        uint64_t count = tr_sum_of(self->plan.definition->sum, totals);
        note_unreplayed(self, count, taken);
        return (struct th_count){facts->event, self->note, facts->origin, facts->unit,
                                 .value = count};
    }
    snprintf(self->note, sizeof self->note, "%s", loss);
    FACTS_NOTE(&self->recording->facts, "it is incomplete: %s", loss);
    return (struct th_count){facts->event,
                             self->note,
                             ORIGIN_UNAVAILABLE,
                             facts->unit,
                             .value = tr_sum_of(self->plan.definition->sum, totals),
                             .is_partial = true};
}

static void close_sampler(struct th_sampler *sampler) {
    struct translated_sampler *self = (struct translated_sampler *)sampler;
    translated_spaces_free(&self->spaces);
    th_translator_close(self->command);
    free(sampler);
}

const struct th_sampler_type th_translated_sampler = {
    .open = open_sampler, .launch = launch, .finish = finish, .close = close_sampler};
