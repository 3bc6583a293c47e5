#include "trace/inbox.h"

/* A long string instruction can make more samples than fit, so they are then kept without their
 * data addresses. The library cannot be reading one that has only just been added. */
void queue_add(struct tr_sample_queue *queue, uint32_t first_new, const struct tr_sample *sample) {
    uint32_t waiting = queue->added - queue->taken;
    struct tr_sample *last = &queue->samples[(queue->added - 1) % TR_QUEUED_SAMPLES];
    if (queue->added != first_new && last->address == sample->address &&
        (last->data_address == sample->data_address || waiting > TR_QUEUED_SAMPLES / 2)) {
        last->count += sample->count;
        last->data_address = last->data_address == sample->data_address ? last->data_address : 0;
    } else if (waiting < TR_QUEUED_SAMPLES) {
        queue->samples[queue->added++ % TR_QUEUED_SAMPLES] = *sample;
    } else {
        queue->lost += sample->count;
    }
}

void queue_announce(struct tr_sample_queue *queue) {
    siginfo_t info = {.si_signo = queue->signal, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &engine;
    mask_signals();
    queue->announced = queue->added;
    KERNEL(rt_tgsigqueueinfo, KERNEL(getpid, 0), KERNEL(gettid, 0), queue->signal, &info);
}

bool queue_is_announcement(const siginfo_t *info) {
    return info->si_code == SI_QUEUE && info->si_value.sival_ptr == &engine;
}
