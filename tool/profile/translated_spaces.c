#include "profile/translated_spaces.h"

#include "base/files.h"
#include "base/shortage.h"
#include "machine/clock.h"
#include "machine/processes.h"
#include "symbols/space.h"
#include "symbols/unwind.h"

#include <fnmatch.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Areas and stacks ---- */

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
    return th_row_enter(rows, (struct th_key){key, 0});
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

/* ---- Functions ---- */

/* The compiler's copies of a function are called "solve.constprop.0" or "solve(int) [clone .cold]".
 */
static bool matches(const char *pattern, const char *name, bool is_whole) {
    if (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0)
        return true;
    for (const char *end = name; !is_whole && *end && (end = strpbrk(end + 1, "(."));) {
        char start[1024];
        snprintf(start, sizeof start, "%.*s", (int)(end - name), name);
        if (strcmp(pattern, start) == 0 || fnmatch(pattern, start, 0) == 0)
            return true;
    }
    return false;
}

static bool is_toggled(const struct th_toggles *toggles, const char *name) {
    bool is_any = false;
    for (size_t i = 0; name && toggles && i < toggles->patterns.count; i++)
        if (matches(toggles->patterns.at[i], name, toggles->are_whole_names))
            is_any = toggles->have_matched[i] = true;
    return is_any;
}

static uint8_t triggers_of(const struct th_toggles *toggles, const char *name) {
    unsigned triggers = 0;
    for (enum tr_trigger trigger = 0; name && toggles && trigger < TR_TRIGGERS; trigger++)
        FOR_EACH (pattern, toggles->triggers[trigger])
            triggers |= (unsigned)matches(*pattern, name, true) << trigger;
    return (uint8_t)triggers;
}

/* False if nothing is known of the code there. */
static bool find_function(struct th_translated_spaces *spaces, struct th_space *space,
                          uint64_t address, struct tr_function *function) {
    struct th_place place = th_space_place(space, address);
    struct th_symbol symbol = {0};
    bool is_stub = th_linkage_table_at(spaces->modules, place, &symbol);
    if (!is_stub)
        th_symbol_at(spaces->modules, place, &symbol);
    *function = (struct tr_function){address - (place.address - symbol.start),
                                     symbol.is_generated
                                         ? (uintptr_t)symbol.name
                                         : ~(th_pair(symbol.module, 0) << 15 ^ symbol.start),
                                     (uint32_t)MIN(symbol.bytes, UINT32_MAX),
                                     is_stub,
                                     is_toggled(spaces->toggles, symbol.name),
                                     triggers_of(spaces->toggles, symbol.name)};
    return place.address - symbol.start < function->bytes;
}

/* Functions lie end to end, or else start at the next multiple of 16 bytes. */
static void answer_functions(struct th_translated_spaces *spaces, struct tr_question *question) {
    enum { ALIGNMENT = 16 };
    const struct area_row *area = row_of(&spaces->areas, question->node);
    uint64_t at = question->start;
    if (!area || !area->space) {
        question->end = 0;
        return;
    }
    th_space_set_time(area->space, UINT64_MAX);
    while (at < question->end && question->caller_count < TR_MOST_CALLERS) {
        struct tr_function *next = &question->functions[question->caller_count];
        bool is_found = find_function(spaces, area->space, at, next);
        question->caller_count += is_found;
        at = is_found ? next->start + next->bytes : at - at % ALIGNMENT + ALIGNMENT;
    }
    question->end = MIN(at, question->end);
}

/* ---- The thread that answers ---- */

static void answer(void *spaces, pid_t thread, struct tr_question *question) {
    if (question->topic == TR_ASK_AREA)
        answer_area(spaces, thread, question);
    else if (question->topic == TR_ASK_MOMENT)
        answer_moment(spaces, thread, question);
    else if (question->topic == TR_ASK_CALLERS)
        answer_callers(spaces, thread, question);
    else if (question->topic == TR_ASK_FUNCTIONS)
        answer_functions(spaces, question);
}

static void *serve(void *context) {
    struct th_translated_spaces *spaces = context;
    th_translator_answer(spaces->command, answer, spaces);
    spaces->shortage = th_shortage();
    return NULL;
}

/* Without a thread, the areas are found at the end, from what the tree says of them. */
void th_translated_spaces_start(struct th_translated_spaces *spaces, struct tr_command *command,
                                struct th_modules *modules, const struct th_toggles *toggles) {
    *spaces = (struct th_translated_spaces){.command = command,
                                            .modules = modules,
                                            .toggles = toggles,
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

void th_translated_spaces_stop(struct th_translated_spaces *spaces) {
    if (!spaces->has_thread)
        return;
    th_translator_take_questions(spaces->command, false);
    pthread_join(spaces->thread, NULL);
    spaces->has_thread = false;
    th_shortage_note(spaces->shortage);
}

/* ---- Afterwards ---- */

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

struct th_place th_translated_place(struct th_translated_spaces *spaces,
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

void th_translated_spaces_free(struct th_translated_spaces *spaces) {
    th_translated_spaces_stop(spaces);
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
