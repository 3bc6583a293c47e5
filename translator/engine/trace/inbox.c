#include "trace/inbox.h"

/* A long string instruction can make more samples than fit, so they are then kept without their
 * data addresses. The library cannot be reading one that has only just been added. */
void inbox_add(struct tr_inbox *inbox, uint32_t first_new, const struct tr_sample *sample) {
    uint32_t waiting = inbox->added - inbox->taken;
    struct tr_sample *last = &inbox->samples[(inbox->added - 1) % TR_INBOX_SAMPLES];
    if (inbox->added != first_new && last->address == sample->address &&
        (last->data_address == sample->data_address || waiting > TR_INBOX_SAMPLES / 2)) {
        last->count += sample->count;
        last->data_address = last->data_address == sample->data_address ? last->data_address : 0;
    } else if (waiting < TR_INBOX_SAMPLES) {
        inbox->samples[inbox->added++ % TR_INBOX_SAMPLES] = *sample;
    } else {
        inbox->lost += sample->count;
    }
}

void inbox_announce(struct tr_inbox *inbox) {
    siginfo_t info = {.si_signo = inbox->signal, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &engine;
    mask_signals();
    inbox->announced = inbox->added;
    KERNEL(rt_tgsigqueueinfo, KERNEL(getpid, 0), KERNEL(gettid, 0), inbox->signal, &info);
}

bool inbox_is_announcement(const siginfo_t *info) {
    return info->si_code == SI_QUEUE && info->si_value.sival_ptr == &engine;
}
