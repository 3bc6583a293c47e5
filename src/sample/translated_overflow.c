/* Samples the calling thread by translating it. The engine fills an inbox, and sends the signal for
 * a batch of samples at a time. */
#include "base/error.h"
#include "count/sources/hold.h"
#include "sample/overflow.h"
#include "sample/translated.h"

#include <stdlib.h>

/* Each sample is handed over by translated code, which costs far more than modelling its event. */
enum { MODELLED_PERIOD = 1009 };

struct translated_overflow {
    struct th_overflow base;
    struct th_profile_facts *facts;
    struct th_hold hold;
    bool is_enabled;
    struct tr_inbox inbox;
};

static int open_overflow(const struct th_sampling_request *request, int signal_number,
                         struct th_profile_facts *facts, struct th_overflow **overflow) {
    struct th_translated_plan plan;
    int status = th_translated_plan(&plan, request, MODELLED_PERIOD);
    if (status < 0)
        return status;
    struct translated_overflow *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY();
    if ((status = th_hold_take(&self->hold, &plan.settings, plan.model.is_chosen)) < 0) {
        free(self);
        return FAIL(-status, "cannot sample %s: %s", request->event.name, tallyho_error());
    }
    th_translated_facts(&plan, request, facts);
    self->base.type = &th_translated_overflow;
    self->facts = facts;
    self->inbox.sampling = plan.settings.sampling;
    self->inbox.signal = signal_number;
    *overflow = &self->base;
    return 0;
}

static int enable(struct th_overflow *overflow, bool enabled) {
    struct translated_overflow *self = (struct translated_overflow *)overflow;
    if (enabled == self->is_enabled)
        return 0;
    tr_ask(enabled ? TR_START_SAMPLING : TR_STOP_SAMPLING, (uintptr_t)&self->inbox);
    bool is_translated = th_hold_seat(&self->hold);
    self->is_enabled = enabled && is_translated && self->inbox.is_accepted;
    return !is_translated ? -ENODATA : self->is_enabled == enabled ? 0 : -ENOSPC;
}

/* Anywhere but in the engine's own signal, taking samples would be sampled too, perhaps for ever.
 */
static bool next(struct th_overflow *overflow, struct th_overflow_sample *sample) {
    struct translated_overflow *self = (struct translated_overflow *)overflow;
    struct tr_inbox *inbox = &self->inbox;
    self->facts->lost = LOAD(inbox->lost);
    if ((self->is_enabled && !LOAD(inbox->is_in_handler)) || inbox->taken == ACQUIRE(inbox->added))
        return false;
    const struct tr_sample *oldest = &inbox->samples[inbox->taken % TR_INBOX_SAMPLES];
    *sample = (struct th_overflow_sample){oldest->address, oldest->data_address, oldest->count};
    PUBLISH(inbox->taken, inbox->taken + 1);
    return true;
}

/* Only its own thread can take the inbox from the engine, so after any other it must stay. */
static void close_overflow(struct th_overflow *overflow, bool is_inherited) {
    (void)is_inherited;
    struct translated_overflow *self = (struct translated_overflow *)overflow;
    STORE(self->inbox.is_abandoned, true);
    if (self->is_enabled && !pthread_equal(self->hold.thread, pthread_self()))
        return;
    enable(overflow, false);
    th_hold_release(&self->hold);
    free(self);
}

const struct th_overflow_type th_translated_overflow = {
    .open = open_overflow, .enable = enable, .next = next, .close = close_overflow};
