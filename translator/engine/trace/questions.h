/* The engine's side of question.h. Call these under the lock. */
#pragma once

#include "thread.h"

/* The process's one question, cleared for a topic. */
struct tr_question *question_begin(enum tr_topic topic);

/* Waits for the host. False if it does not answer, as for a process that it may not read. */
bool question_ask(struct tr_context *context);

struct tr_lineage *question_lineage(void);

/* In the child. `parent_ns` is when the host read the parent's perf map file, or 0 without one. */
void questions_after_fork(uint64_t parent_ns);
