/* Translating a command.
 *
 * We see its first program through exec ourselves, and the exec injector does so for each later
 * one. The counts are the sum of the thread contexts in the control segment. */
#include "exec.h"
#include "host/control.h"
#include "host/inject.h"
#include "host/injector.h"
#include "host/kept.h"
#include "host/machine.h"
#include "task_times.h"
#include "translator.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* --- Answering the engine's questions --------------------------------------------------------- */

_Static_assert((int)TR_ASKERS >= (int)TR_MAX_CONTEXTS, "each context has an asker");

#define QUESTION_ADDRESS (TR_CONTROL_ADDRESS + offsetof(struct tr_control, question))

struct asking {
    int32_t id;
    uint32_t context_index;
    struct tr_question question;
};

/* Any process can put an id among the askers. Only the thread itself can have written this. */
static bool is_asking(pid_t task, void *user_data) {
    struct asking *asking = user_data;
    struct tr_question *question = &asking->question;
    return th_inject_read(task, QUESTION_ADDRESS, question,
                          offsetof(struct tr_question, callers)) &&
           question->topic != TR_ANSWERED && question->id == asking->id &&
           question->context_index == asking->context_index;
}

/* `task` is the last that asked from the context, which saves a search in another PID namespace. */
static void answer_one(struct asking *asking, pid_t *task, tr_answerer *answer, void *user_data) {
    struct tr_question *question = &asking->question;
    if (is_asking(asking->id, asking))
        *task = asking->id;
    else if (!*task || !is_asking(*task, asking))
        *task = th_find_task(getpid(), asking->id, is_asking, asking);
    if (!*task)
        return;
    question->caller_count = 0;
    answer(user_data, *task, question);
    question->topic = TR_ANSWERED;
    th_inject_write(*task, QUESTION_ADDRESS, question,
                    offsetof(struct tr_question, callers) +
                        question->caller_count * sizeof *question->callers);
}

/* Answers for as long as `*goes_on`. Whoever clears that must then count a question, and wake us.
 */
static void th_questions_answer(struct tr_control *control, const bool *goes_on,
                                tr_answerer *answer, void *user_data) {
    const struct timespec patience = {1, 0};
    struct tr_call_tree *tree = tr_call_tree_of(control, control->context_limit);
    pid_t tasks[TR_ASKERS] = {0};
    struct asking asking = {0};
    for (bool is_last = false; !is_last;) {
        uint32_t questions = __atomic_load_n(&tree->questions, __ATOMIC_SEQ_CST);
        is_last = !__atomic_load_n(goes_on, __ATOMIC_SEQ_CST);
        for (asking.context_index = 0;
             asking.context_index < tr_contexts_in_use(control, control->context_limit);
             asking.context_index++) {
            int32_t *asker = &tree->askers[asking.context_index];
            if (!(asking.id = __atomic_load_n(asker, __ATOMIC_SEQ_CST)))
                continue;
            answer_one(&asking, &tasks[asking.context_index], answer, user_data);
            __atomic_store_n(asker, 0, __ATOMIC_SEQ_CST);
            KERNEL(futex, asker, FUTEX_WAKE, 1);
        }
        if (!is_last)
            KERNEL(futex, &tree->questions, FUTEX_WAIT, questions, &patience);
    }
}

/* --- The command ------------------------------------------------------------------------------ */

struct tr_command {
    struct tr_payload payload;
    pid_t child, injector;
    bool takes_questions;
};

/* The seals keep one process from taking the memory away from under the others. */
static bool share_control(struct tr_payload *payload) {
    payload->file = memfd_create("tallyho-translator", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return payload->file >= 0 && ftruncate(payload->file, (off_t)payload->control_bytes) == 0 &&
           fcntl(payload->file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
           mmap((char *)payload->control + TR_PRIVATE_BYTES,
                payload->control_bytes - TR_PRIVATE_BYTES, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, payload->file, TR_PRIVATE_BYTES) != MAP_FAILED;
}

/* The control segment is a file. */
static size_t contexts_within(rlim_t file_bytes) {
    size_t bytes = file_bytes - MIN(file_bytes, sizeof(struct tr_control));
    return th_control_context_limit(MIN(TR_MAX_CONTEXTS, bytes / sizeof(struct tr_context)));
}

static const char *build_payload(struct tr_payload *payload, const struct tr_settings *settings) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t context_limit = contexts_within(limit.rlim_cur);
    size_t tree_nodes =
        settings->sampling.period || settings->exact.is_on ? th_control_tree_nodes() : 0;
    size_t pmu_pages = settings->pmu ? th_control_pmu_pages() : 0;
    payload->control_bytes = tr_control_bytes(context_limit, tree_nodes) + tr_pmu_bytes(pmu_pages);
    if (limit.rlim_cur < payload->control_bytes)
        return "`ulimit -f` leaves no room for the translator's memory; raise it";
    char *memory = mmap(NULL, TR_IMAGE_BYTES + payload->control_bytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return "there is not enough memory for the translator";
    payload->memory = memory;
    payload->control = (struct tr_control *)(memory + TR_IMAGE_BYTES);
    if (mprotect(memory, TR_IMAGE_BYTES + TR_PRIVATE_BYTES, PROT_READ | PROT_WRITE) != 0)
        return "there is not enough memory for the translator";
    const char *failure = th_image_link(memory, TR_IMAGE_ADDRESS, &payload->image);
    if (failure || !share_control(payload))
        return failure ?: "there is not enough memory for the translator";
    th_control_set_up(payload->control, context_limit, settings);
    th_kept_set_up(&payload->control->kept, settings->kept_bytes, payload->image.build);
    payload->control->tree_nodes = (uint32_t)tree_nodes;
    payload->control->pmu_pages = (uint32_t)pmu_pages;
    if (settings->pmu)
        tr_pmu_of(payload->control)->offer = *settings->pmu;
    payload->control->pid_namespace = tr_pid_namespace();
    struct stat file = {0};
    fstat(payload->file, &file);
    payload->control->device = file.st_dev;
    payload->control->inode = file.st_ino;
    snprintf(payload->control->path, sizeof payload->control->path, "/proc/%d/fd/%d", getpid(),
             payload->file);
    return NULL;
}

/* Looks for it as execvp() will. */
static bool is_privileged(const char *program) {
    const char *folders = strchr(program, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin";
    for (size_t length;; folders += length + 1) {
        char path[PATH_MAX];
        struct stat file;
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s%s%s", (int)length, folders, length ? "/" : "", program);
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
            return tr_is_privileged(file, AT_FDCWD, path);
        if (!folders[length])
            return false;
    }
}

static const char *set_up(struct tr_command *command, const struct tr_settings *settings,
                          const char *program) {
    if (is_privileged(program))
        return th_loss_words(TR_PRIVILEGED, basename(program), command->child);
    const char *failure = build_payload(&command->payload, settings);
    if (failure)
        return failure;
    if (!th_substitutes_add(&command->payload.substitutes, &command->payload.control->substitutes,
                            settings->substitutes, settings->substitute_count) ||
        !th_machine_set_up(command->payload.control, &command->payload.substitutes))
        return "the files that stand in for those of /proc and /sys could not be written to "
               "/dev/shm or /tmp; make room there";
    if ((command->injector = th_injector_start(&command->payload)) < 0)
        return "the translator needs one more process than `ulimit -u` allows";
    return th_inject_seize(command->child)
               ? NULL
               : th_loss_words(TR_CANNOT_TRACE, basename(program), command->child);
}

const char *th_translator_prepare(struct tr_command **result, const struct tr_settings *settings,
                                  pid_t child, const char *program) {
    struct tr_command *command = *result = malloc(sizeof *command);
    if (!command)
        return "there is not enough memory for the translator";
    *command = (struct tr_command){.payload.file = -1, .child = child};
    const char *failure = set_up(command, settings, program);
    if (failure) {
        th_translator_close(command);
        *result = NULL;
    }
    return failure;
}

void th_translator_launch(struct tr_command *command) {
    th_inject_follow(&command->payload, command->child, NULL);
}

const char *th_translator_totals(const struct tr_command *command, uint64_t totals[TR_EVENTS]) {
    const struct tr_control *control = command->payload.control;
    memset(totals, 0, TR_EVENTS * sizeof *totals);
    for (size_t i = 0; i < tr_contexts_in_use(control, control->context_limit); i++)
        tr_add_context(control, &control->contexts[i], totals);
    if (control->canary != TR_CANARY)
        memset(totals, 0, TR_EVENTS * sizeof *totals);
    return th_control_loss_words(control);
}

const char *th_translator_heap(const struct tr_command *command, uint64_t *followed_bytes) {
    struct tr_heap heap = command->payload.control->heap;
    *followed_bytes = heap.followed_bytes;
    return th_translator_heap_words(heap.first_loss.loss, heap.first_loss.name, heap.first_loss.id);
}

bool th_translator_cost(const struct tr_command *command, struct tr_cost *cost) {
    const struct tr_control *control = command->payload.control;
    for (size_t i = 0; i < tr_contexts_in_use(control, control->context_limit); i++)
        tr_add_cost(control, &control->contexts[i], cost);
    return !__atomic_load_n(&control->is_untimed, __ATOMIC_RELAXED);
}

bool th_translator_footprint(const struct tr_command *command, struct tr_footprint *footprint) {
    const struct tr_control *control = command->payload.control;
    struct tr_cost cost = {0};
    th_translator_cost(command, &cost);
    *footprint = control->canary == TR_CANARY ? control->footprint : (struct tr_footprint){0};
    return footprint->settled && footprint->settled == cost.processes && !control->native_count;
}

bool th_translator_has_ignored_request(const struct tr_command *command) {
    return command->payload.control->has_ignored_request;
}

const struct tr_machine_state *th_translator_machine_state(const struct tr_command *command) {
    return &command->payload.control->machine_state;
}

bool th_translator_module(const struct tr_command *command, size_t index,
                          char path[TR_MODULE_PATH_BYTES]) {
    const struct tr_modules *modules = &command->payload.control->modules;
    if (index >= MIN(modules->count, TR_MAX_MODULES))
        return false;
    memcpy(path, modules->paths[index], TR_MODULE_PATH_BYTES);
    path[TR_MODULE_PATH_BYTES - 1] = '\0';
    return true;
}

const struct tr_pmu_uses *th_translator_pmu_uses(const struct tr_command *command) {
    return &tr_pmu_of(command->payload.control)->uses;
}

void th_translator_pmu_poll(const struct tr_command *command) {
    struct tr_control *control = command->payload.control;
    struct tr_pmu *pmu = tr_pmu_of(control);
    for (size_t i = 1; i <= pmu->last_task % TR_PMU_TASKS; i++) {
        struct tr_pmu_task *task = &pmu->tasks[i];
        uint32_t serial = __atomic_load_n(&task->serial, __ATOMIC_ACQUIRE);
        char path[64];
        if (!task->is_watched || task->name.space != (uint32_t)control->pid_namespace)
            continue;
        snprintf(path, sizeof path, "/proc/%d/task/%d", task->name.id, task->name.id);
        struct tr_pmu_times times = tr_task_times(path);
        if (serial != __atomic_load_n(&task->serial, __ATOMIC_ACQUIRE))
            continue;
        if (times.cpu_ns)
            task->polled = times;
        else if (task->polled.cpu_ns) /* it has gone */
            task->is_watched = false;
    }
}

size_t th_translator_open_buffers(const struct tr_command *command) {
    const struct tr_control *control = command->payload.control;
    size_t count = 0;
    for (size_t i = 0; i < tr_contexts_in_use(control, control->context_limit); i++)
        count += __atomic_load_n(&control->contexts[i].open_buffers, __ATOMIC_RELAXED);
    return count;
}

const struct tr_call_tree *th_translator_call_tree(const struct tr_command *command,
                                                   size_t *node_limit) {
    struct tr_control *control = command->payload.control;
    *node_limit = tr_node_limit(control);
    return tr_call_tree_of(control, control->context_limit);
}

const struct tr_class *th_translator_classes(const struct tr_command *command) {
    return command->payload.control->classes;
}

void th_translator_take_questions(struct tr_command *command, bool takes) {
    struct tr_call_tree *tree =
        tr_call_tree_of(command->payload.control, command->payload.control->context_limit);
    __atomic_store_n(&command->takes_questions, takes, __ATOMIC_SEQ_CST);
    __atomic_store_n(&tree->is_served, takes, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&tree->questions, 1, __ATOMIC_SEQ_CST);
    KERNEL(futex, &tree->questions, FUTEX_WAKE, 1);
}

void th_translator_answer(struct tr_command *command, tr_answerer *answer, void *user_data) {
    th_questions_answer(command->payload.control, &command->takes_questions, answer, user_data);
}

void th_translator_close(struct tr_command *command) {
    if (!command)
        return;
    struct tr_payload *payload = &command->payload;
    if (command->injector > 0)
        th_injector_stop(payload->control);
    if (command->injector > 0 && payload->control->kept.most_bytes && payload->control->kept_bytes)
        th_kept_trim(&payload->control->kept);
    th_image_release(&payload->image);
    if (payload->memory)
        munmap(payload->memory, TR_IMAGE_BYTES + payload->control_bytes);
    if (payload->file >= 0)
        close(payload->file);
    th_substitutes_remove(&payload->substitutes);
    free(payload->substitutes.made);
    free(command);
}
