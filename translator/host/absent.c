/* Takes the translator's place in a build that has none. */
#include "translator.h"

#ifdef __x86_64__
#define REASON                                                                                     \
    "this tallyho was built without Zydis 4, which translation needs; rebuild it with "            \
    "libzydis-dev"
#else
#define REASON "translation is x86-64 only"
#endif

const char *th_translator_hold(const struct tr_settings *settings) {
    (void)settings;
    return REASON;
}

bool th_translator_has_run(void) {
    return false;
}

const char *th_translator_own_loss(void) {
    return REASON;
}

const char *th_translator_fix_machine(const struct tr_fixed_machine *machine) {
    (void)machine;
    return REASON;
}

const char *th_translator_heap_words(enum tr_heap_loss loss, const char *name, pid_t id) {
    (void)name;
    (void)id;
    return loss ? REASON : NULL;
}

const char *th_translator_heap(const struct tr_command *command, uint64_t *followed_bytes) {
    (void)command;
    *followed_bytes = 0;
    return REASON;
}

const char *th_translator_prepare(struct tr_command **result, const struct tr_settings *settings,
                                  pid_t child, const char *program) {
    (void)settings;
    (void)child;
    (void)program;
    *result = NULL;
    return REASON;
}

void th_translator_launch(struct tr_command *command) {
    (void)command;
}

const char *th_translator_totals(const struct tr_command *command, uint64_t totals[TR_EVENTS]) {
    (void)command;
    (void)totals;
    return REASON;
}

bool th_translator_cost(const struct tr_command *command, struct tr_cost *cost) {
    (void)command;
    (void)cost;
    return false;
}

bool th_translator_footprint(const struct tr_command *command, struct tr_footprint *footprint) {
    (void)command;
    (void)footprint;
    return false;
}

bool th_translator_has_ignored_request(const struct tr_command *command) {
    (void)command;
    return false;
}

const struct tr_machine_state *th_translator_machine_state(const struct tr_command *command) {
    (void)command;
    return NULL;
}

const struct tr_pmu_uses *th_translator_pmu_uses(const struct tr_command *command) {
    (void)command;
    return NULL;
}

bool th_translator_module(const struct tr_command *command, size_t index,
                          char path[TR_MODULE_PATH_BYTES]) {
    (void)command;
    (void)index;
    *path = '\0';
    return false;
}

void th_translator_pmu_poll(const struct tr_command *command) {
    (void)command;
}

size_t th_translator_open_buffers(const struct tr_command *command) {
    (void)command;
    return 0;
}

const struct tr_call_tree *th_translator_call_tree(const struct tr_command *command,
                                                   size_t *node_limit) {
    (void)command;
    *node_limit = 0;
    return NULL;
}

const struct tr_class *th_translator_classes(const struct tr_command *command) {
    (void)command;
    return NULL;
}

void th_translator_take_questions(struct tr_command *command, bool takes) {
    (void)command;
    (void)takes;
}

void th_translator_answer(struct tr_command *command, tr_answerer *answer, void *user_data) {
    (void)command;
    (void)answer;
    (void)user_data;
}

void th_translator_close(struct tr_command *command) {
    (void)command;
}
