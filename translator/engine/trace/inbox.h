/* Hands a thread's samples to the library, with a signal. */
#pragma once

#include "thread.h"

#include <signal.h>

/* `first_new` is the inbox's `added` as of when the thread came to the engine. */
void inbox_add(struct tr_inbox *inbox, uint32_t first_new, const struct tr_sample *sample);

/* Samples are announced once. A handler may leave them, and asking again would never end. */
static inline bool inbox_has_news(const struct tr_inbox *inbox) {
    return inbox->added != inbox->announced && inbox->added != inbox->taken && !inbox->is_abandoned;
}

/* The signal arrives as the thread leaves the engine. */
void inbox_announce(struct tr_inbox *inbox);

bool inbox_is_announcement(const siginfo_t *info);
