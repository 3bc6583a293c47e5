#include "host/questions.h"

#include "exec_request.h"
#include "host/inject.h"
#include "host/tasks.h"

#include <unistd.h>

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

void th_questions_answer(struct tr_control *control, const bool *goes_on, tr_answerer *answer,
                         void *user_data) {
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
