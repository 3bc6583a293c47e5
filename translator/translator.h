/* The translator, as its host sees it. A function that returns text gives NULL on success, and
 * otherwise the cause and the remedy, which last until the thread's next call. */
#pragma once

#include "control.h"
#include "markers.h"

#include <sys/types.h>

/* What a command finds at an absolute path, when it opens that to read or asks about it. With
 * neither a text nor a link it is a folder, which holds only the substitutes that follow it. */
struct tr_substitute {
    const char *path, *text, *link;
};

struct tr_settings {
    tr_event_set wanted;  /* a command's overhead is counted without TR_WANTS_OVERHEAD */
    uint32_t cache_bytes; /* for translated code; 0 for the default */
    struct tr_geometry geometry;
    /* For a command. */
    uint64_t kept_bytes;         /* the most that translations may take on disk; 0 to keep none */
    struct tr_sampling sampling; /* its period is 0 for none */
    bool wants_stacks;
    const struct tr_substitute *substitutes;
    size_t substitute_count;
    const struct tr_pmu_offer *pmu;     /* or NULL; see virtual_pmu.h. It rules out sampling */
    const struct tr_valgrind *valgrind; /* or NULL */
    struct tr_exact exact;
};

/* Counts the calling thread, translating it from here on if it is not already. Each success needs a
 * tr_ask(TR_RELEASE). Modelled events need TR_HOLD_MODEL as well. */
const char *th_translator_hold(const struct tr_settings *settings);

/* Whether th_translator_hold() has ever succeeded in this process. */
bool th_translator_has_run(void);

/* Why a thread that was held runs natively. */
const char *th_translator_own_loss(void);

/* The machine that commands see in a repeatable run. */
struct tr_fixed_machine {
    unsigned level;  /* of x86-64, from 2 to 4 */
    uint64_t date_s; /* at the start, or 0 for the real one */
    struct tr_geometry caches;
};

/* It holds for every command that this process prepares afterwards. */
const char *th_translator_fix_machine(const struct tr_fixed_machine *machine);

/* Why the allocations of the process with this name cannot be counted, or NULL if they can. */
const char *th_translator_heap_words(enum tr_heap_loss loss, const char *name, pid_t id);

/* The translation of a command and all that it starts. */
struct tr_command;

/* `child` is ours, and has yet to call exec on `program`, which is looked for on PATH. */
const char *th_translator_prepare(struct tr_command **result, const struct tr_settings *settings,
                                  pid_t child, const char *program);

/* Call this once the child has been told to go on. It stops after exec until then. */
void th_translator_launch(struct tr_command *command);

/* The counts so far. It fails if some code has run natively, and they are then those of the rest.
 */
const char *th_translator_totals(const struct tr_command *command, uint64_t totals[TR_EVENTS]);

/* Why its heap events are of no use, if that is so. Either way it gives the bytes that have been
 * allocated and taken into account for the peak. */
const char *th_translator_heap(const struct tr_command *command, uint64_t *followed_bytes);

/* What translating it has cost so far. False if the engine could not be timed. */
bool th_translator_cost(const struct tr_command *command, struct tr_cost *cost);

/* Our share of its faults, switches and memory. False if that of some process is missing. */
bool th_translator_footprint(const struct tr_command *command, struct tr_footprint *footprint);

/* Whether it has made a client request of Callgrind or Cachegrind, to no effect. */
bool th_translator_has_ignored_request(const struct tr_command *command);

const struct tr_machine_state *th_translator_machine_state(const struct tr_command *command);

/* Gives the path of a file that it has run code from, which may be "". False past the last. */
bool th_translator_module(const struct tr_command *command, size_t index,
                          char path[TR_MODULE_PATH_BYTES]);

/* What a command that was prepared with a virtual PMU has asked of it. The program can write over
 * this. */
const struct tr_pmu_uses *th_translator_pmu_uses(const struct tr_command *command);

/* Notes the times of the threads that it counts for other processes, in case they are killed. */
void th_translator_pmu_poll(const struct tr_command *command);

/* The threads that were killed, or are running, with the end of their event buffers not yet
 * replayed. */
size_t th_translator_open_buffers(const struct tr_command *command);

/* The samples of a command that was prepared with some, and how many lines it has room for. The
 * program can write over them, so check each number in them. */
const struct tr_call_tree *th_translator_call_tree(const struct tr_command *command,
                                                   size_t *node_limit);

/* All TR_CLASSES of them, for the steps of an exact profile. */
const struct tr_class *th_translator_classes(const struct tr_command *command);

/* Whether the engine of such a command is to ask questions, and wait for the answers. */
void th_translator_take_questions(struct tr_command *command, bool takes);

/* Answers them, until another thread says to take no more. `thread` is our id for the asker. */
typedef void tr_answerer(void *user_data, pid_t thread, struct tr_question *question);
void th_translator_answer(struct tr_command *command, tr_answerer *answer, void *user_data);

/* Programs that are still running stay translated, but those that they start are not. */
void th_translator_close(struct tr_command *command);
