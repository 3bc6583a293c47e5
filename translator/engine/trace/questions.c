#include "trace/questions.h"

#include "exec_request.h"
#include "trace/lines.h"

static struct tr_lineage lineage;

struct tr_lineage *question_lineage(void) {
    if (!lineage.process) {
        struct timespec now = {0};
        KERNEL(clock_gettime, CLOCK_MONOTONIC, &now);
        lineage.process = ((uint64_t)KERNEL(getpid, 0) << 41) + (uint64_t)now.tv_sec * 1000000000 +
                          (uint64_t)now.tv_nsec;
    }
    return &lineage;
}

void questions_after_fork(uint64_t parent_ns) {
    if (parent_ns) {
        lineage.parent = lineage.process;
        lineage.forked_ns = parent_ns;
    }
    lineage.process = 0;
}

struct tr_question *question_begin(enum tr_topic topic) {
    struct tr_question *question = &engine.control->question;
    memset(question, 0, offsetof(struct tr_question, callers));
    question->topic = topic;
    question->lineage = *question_lineage();
    return question;
}

/* A host that has once kept us waiting too long is not asked again. */
bool question_ask(struct tr_context *context) {
    static bool has_given_up;
    struct tr_call_tree *tree = call_tree();
    struct tr_question *question = &engine.control->question;
    if (has_given_up || !__atomic_load_n(&tree->is_served, __ATOMIC_SEQ_CST))
        return false;
    question->id = (int32_t)KERNEL(gettid, 0);
    question->context_index = (uint32_t)(context - engine.control->contexts);
    int32_t *asker = &tree->askers[question->context_index], id = question->id;
    __atomic_store_n(asker, id, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&tree->questions, 1, __ATOMIC_SEQ_CST);
    has_given_up = id <= 0 || KERNEL(futex, &tree->questions, FUTEX_WAKE, 1) < 0 ||
                   !tr_await(engine.control, asker, (uint32_t)id) ||
                   __atomic_load_n(&question->topic, __ATOMIC_SEQ_CST) != TR_ANSWERED;
    return !has_given_up;
}
