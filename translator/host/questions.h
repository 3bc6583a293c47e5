/* The host's side of question.h. */
#pragma once

#include "translator.h"

/* Answers for as long as `*goes_on`. Whoever clears that must then count a question, and wake us.
 */
void th_questions_answer(struct tr_control *control, const bool *goes_on, tr_answerer *answer,
                         void *user_data);
