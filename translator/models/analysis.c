/* A thread's models and samplers, and the instrumentation mode that they need.
 *
 * Each time that a thread comes to the engine, it replays its event buffer through its own models
 * without the lock, and publishes their totals in its context. Samples go to the calling-context
 * tree, or to a queue of the library's. The mode is what all threads need together, and a change of
 * it flushes the code. */
#include "models/analysis.h"

#include "core/cache.h"
#include "core/reader.h"
#include "core/valgrind.h"
#include "models/event_buffer.h"
#include "models/heap.h"
#include "models/windows.h"
#include "pmu/pmu.h"
#include "x86/decode.h"

#include <sys/mman.h>

/* --- Sample queues ---------------------------------------------------------------------------- */

/* `first_new` is the queue's `added` as of when the thread came to the engine.
 *
 * A long string instruction can make more samples than fit, so they are then kept without their
 * data addresses. The library cannot be reading one that has only just been added. */
static void queue_add(struct tr_sample_queue *queue, uint32_t first_new,
                      const struct tr_sample *sample) {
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

/* Samples are announced once. A handler may leave them, and asking again would never end. */
static bool queue_has_news(const struct tr_sample_queue *queue) {
    return queue->added != queue->announced && queue->added != queue->taken && !queue->is_abandoned;
}

/* The signal arrives as the thread leaves the engine. */
static void queue_announce(struct tr_sample_queue *queue) {
    siginfo_t info = {.si_signo = queue->signal, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &engine;
    mask_signals();
    queue->announced = queue->added;
    KERNEL(rt_tgsigqueueinfo, KERNEL(getpid, 0), KERNEL(gettid, 0), queue->signal, &info);
}

bool queue_is_announcement(const siginfo_t *info) {
    return info->si_code == SI_QUEUE && info->si_value.sival_ptr == &engine;
}

/* --- A thread's analysis ---------------------------------------------------------------------- */

#define ANALYSIS_OFFSET (EVENT_BUFFER_BYTES + EVENT_BUFFER_SLACK_BYTES)
#define MAPPING_BYTES roundup(ANALYSIS_OFFSET + sizeof(struct analysis), PAGE_BYTES)

/* A thread that is killed, or calls exec in our memory, cannot free its own. */
static struct analysis *by_context[TR_MAX_CONTEXTS];

static struct analysis **place_of(struct thread *thread) {
    return &by_context[context_of(thread) - engine.control->contexts];
}

static char *map_aligned(void) {
    char *wide = map_pages(0, MAPPING_BYTES + EVENT_BUFFER_ALIGNMENT, PROT_READ | PROT_WRITE);
    if (!wide)
        return NULL;
    size_t before = -(uint64_t)wide % EVENT_BUFFER_ALIGNMENT;
    unmap_pages(wide, before);
    unmap_pages(wide + before + MAPPING_BYTES, EVENT_BUFFER_ALIGNMENT - before);
    return wide + before;
}

/* Tells the host whether the thread's models and samples would be short if it were killed. */
static void analysis_set_open(struct thread *thread, bool is_open) {
    context_of(thread)->open_buffers += (uint32_t)(is_open - thread->analysis->is_open);
    thread->analysis->is_open = is_open;
}

void analysis_free(struct thread *thread) {
    struct analysis *analysis = *place_of(thread);
    if (thread->analysis)
        analysis_set_open(thread, false);
    *place_of(thread) = thread->analysis = NULL;
    if (!analysis)
        return;
    hierarchy_free(analysis->hierarchy);
    windows_free(analysis->windows);
    exact_free(analysis->exact);
    frames_free(&analysis->frames);
    unmap_pages(analysis->buffer, MAPPING_BYTES);
}

bool analysis_create(struct thread *thread) {
    const struct tr_control *control = engine.control;
    analysis_free(thread);
    char *memory = map_aligned();
    if (!memory)
        return false;
    struct analysis *analysis = (struct analysis *)(memory + ANALYSIS_OFFSET);
    *place_of(thread) = thread->analysis = analysis;
    analysis->buffer = (uint64_t *)memory;
    ASSERT((uint64_t)memory % EVENT_BUFFER_ALIGNMENT == 0);
    if (control->sampling.period)
        analysis_add_sampler(analysis, &control->sampling, NULL, context_of(thread)->until_sample);
    if (is_exact_profile() && !(analysis->exact = exact_new(thread)))
        return false;
    return analysis_model(analysis, control->wanted, &control->geometry);
}

/* The calling-context tree's sampler goes on from where the context's last thread stopped. */
void analysis_inherit(struct thread *child) {
    struct analysis *analysis = child->analysis;
    for (size_t i = 0; i < LENGTH(by_context) && i < engine.control->context_count; i++)
        if (by_context[i] == analysis)
            by_context[i] = NULL;
    analysis_free(child);
    *place_of(child) = child->analysis = analysis;
    if (!analysis)
        return;
    memset(analysis->budgets_given, 0, sizeof analysis->budgets_given);
    if (analysis->windows)
        windows_inherit(analysis->windows);
    if (analysis->exact)
        exact_inherit(analysis->exact, child);
    if (!engine.control->sampling.period)
        return;
    perf_map_inherit(&analysis->tree.perf_map);
    analysis->tree.thread_node = 0;
    struct sampler *sampler = &analysis->samplers[0];
    sampler->next_at = sampler_total(analysis, sampler) +
                       (context_of(child)->until_sample ?: sampler->sampling.period);
}

struct tr_geometry analysis_geometry(const struct analysis *analysis,
                                     const struct tr_geometry *wanted) {
    struct tr_geometry geometry = analysis->windows     ? analysis->windows->geometry
                                  : analysis->hierarchy ? analysis->hierarchy->geometry
                                                        : *wanted;
    if (!analysis->windows || !wanted->core.design)
        geometry.core = wanted->core;
    return geometry;
}

bool analysis_model(struct analysis *analysis, tr_event_set wanted,
                    const struct tr_geometry *geometry) {
    struct tr_geometry settled = analysis_geometry(analysis, geometry);
    if (wanted & TR_CORE_EVENTS &&
        !(analysis->windows = analysis->windows ?: windows_new(&settled)))
        return false;
    if (wanted & TR_CACHE_EVENTS) {
        if (!(analysis->hierarchy = analysis->hierarchy ?: hierarchy_new(&settled)))
            return false;
        hierarchy_prepare(analysis->hierarchy, wanted);
    }
    if (wanted & ~analysis->wanted & TR_BRANCH_MISSES)
        touch_pages(&analysis->predictor, sizeof analysis->predictor);
    analysis->wanted |= wanted & TR_MODELLED;
    return true;
}

bool sampling_counts_down(const struct tr_sampling *sampling) {
    enum { SHORTEST_PERIOD = 1000 };
    return sampling->event.plus == TR_BIT(TR_INSTRUCTIONS) && !sampling->event.minus &&
           sampling->period >= SHORTEST_PERIOD;
}

void analysis_add_sampler(struct analysis *analysis, const struct tr_sampling *sampling,
                          struct tr_sample_queue *queue, uint64_t until_sample) {
    ASSERT(analysis->sampler_count < LENGTH(analysis->samplers));
    struct sampler *sampler = &analysis->samplers[analysis->sampler_count++];
    *sampler = (struct sampler){*sampling, queue, .counts_down = sampling_counts_down(sampling)};
    sampler->next_at = sampler_total(analysis, sampler) + (until_sample ?: sampling->period);
}

void sampler_take(struct analysis *analysis, struct sampler *sampler,
                  const struct tr_sample *sample) {
    sampler->next_at += sample->count * sampler->sampling.period;
    if (sampler->queue)
        queue_add(sampler->queue, sampler->first_new, sample);
    else if (sampler->pmu_counter)
        pmu_overflow(sampler, sample);
    else
        call_tree_add(&analysis->tree, &analysis->frames, sample, sampler->counts_down);
}

/* --- Counting down to a sample ---------------------------------------------------------------- */

/* To sample every Nth instruction, nothing need be logged. Each block spends its instructions from
 * one of several budgets, and goes to the engine when that runs out. A trace gives back what it
 * does not run, and a thread that is near a sample goes by single blocks. */

enum { SHARE_BITS = 7 };

static int64_t until_next_sample(const struct thread *thread) {
    const struct analysis *analysis = thread->analysis;
    int64_t least = INT64_C(1) << 40;
    for (size_t i = 0; i < analysis->sampler_count && !thread->pauses; i++)
        if (analysis->samplers[i].counts_down)
            least = MIN(least, (int64_t)(analysis->samplers[i].next_at - analysis->counted_down));
    return least;
}

/* Most goes by what each has spent lately. In all they get less than would reach the sample. */
void countdown_share(struct thread *thread) {
    enum { EVEN_SHARE = 6, EARNED_SHARES = (1 << SHARE_BITS) - BUDGETS * EVEN_SHARE };
    struct analysis *analysis = thread->analysis;
    uint64_t spending = 1, amount = (uint64_t)MAX(until_next_sample(thread) - 1, 0);
    for (size_t i = 0; i < BUDGETS; i++)
        spending += analysis->recent_spending[i];
    uint64_t scale = ((uint64_t)EARNED_SHARES << 48) / spending;
    for (size_t i = 0; i < BUDGETS; i++) {
        uint64_t shares = EVEN_SHARE + (analysis->recent_spending[i] * scale >> 48);
        thread->budgets[i] = analysis->budgets_given[i] = (int64_t)(amount * shares >> SHARE_BITS);
        analysis->recent_spending[i] /= 2;
    }
}

void countdown_expire_soon(struct thread *thread) {
    for (size_t i = 0; i < BUDGETS; i++) {
        thread->budgets[i] -= thread->analysis->budgets_given[i];
        thread->analysis->budgets_given[i] = 0;
    }
}

/* The block's last call may weigh for an entry of the linkage table too. */
static uint64_t find_instruction(const struct code_range *range, uint64_t pc, size_t index) {
    static struct source_block block;
    read_block(&block, range, pc);
    if (index < block.count || block.count == 0)
        return block.count ? block.instructions[index].pc : pc;
    struct instruction next;
    decode(&next, block.instructions[block.count - 1].pc, range->end);
    if (next.kind != KIND_CALL || next.target < range->start || next.target >= range->end)
        return pc;
    decode(&next, next.target, range->end);
    return index == block.count ? next.pc : end_of(&next);
}

static uint64_t address_in_block(struct thread *thread, int64_t index) {
    struct code_range range;
    uint64_t address = thread->pc;
    if (index <= 0)
        return address;
    engine_lock();
    if (mappings_find(address, &range)) {
        uint64_t thread_pointer = decoder_begin(thread);
        address = find_instruction(&range, address, (size_t)index);
        decoder_end(thread_pointer);
    }
    engine_unlock();
    return address;
}

static void take_due_samples(struct thread *thread, int64_t instructions) {
    struct analysis *analysis = thread->analysis;
    for (struct sampler *at = analysis->samplers; at < analysis->samplers + analysis->sampler_count;
         at++) {
        for (int64_t past;
             at->counts_down && (past = (int64_t)(analysis->counted_down - at->next_at)) >= 0;) {
            uint64_t address = address_in_block(thread, instructions - 1 - past);
            sampler_take(analysis, at, &(struct tr_sample){address, .count = 1});
        }
    }
}

/* The block is counted now. It starts again, and spends again, so its budget gets that much more
 * than it is said to have been given. But a trace may be left before it reaches a sample, so one
 * that has a sample in it is not counted, and the thread goes on by blocks. */
static void settle_expiry(struct thread *thread) {
    int64_t instructions = thread->expired & ~EXPIRED_IN_TRACE;
    if (thread->expired & EXPIRED_IN_TRACE && until_next_sample(thread) <= 0) {
        thread->analysis->counted_down -= (uint64_t)instructions;
        instructions = 0;
    }
    take_due_samples(thread, instructions);
    countdown_share(thread);
    thread->budgets[stripe_of(thread->pc) % BUDGETS] += instructions;
    thread->expired = 0;
}

/* Counts what has been spent, and takes the samples that are due in the block whose budget has
 * expired. Call it without the lock. */
static void countdown_settle(struct thread *thread) {
    struct analysis *analysis = thread->analysis;
    for (size_t i = 0; i < BUDGETS; i++) {
        int64_t spent = analysis->budgets_given[i] - thread->budgets[i];
        analysis->budgets_given[i] = thread->budgets[i];
        analysis->counted_down += thread->pauses ? 0 : (uint64_t)spent;
        analysis->recent_spending[i] += (uint64_t)MAX(spent, 0);
    }
    if (thread->expired)
        settle_expiry(thread);
}

bool countdown_is_near(const struct thread *thread) {
    return thread->analysis && makes_traces() && until_next_sample(thread) < EXPIRED_IN_TRACE;
}

/* --- The instrumentation mode ----------------------------------------------------------------- */

/* The outer caches hold code and data alike, so any of their events needs both. */
static uint32_t mode_for_models(tr_event_set wanted) {
    const tr_event_set only_data = TR_SPAN(TR_L1D_READ_MISSES, TR_L1D_WRITE_MISSES) |
                                   TR_SPAN(TR_DTLB_READ_MISSES, TR_STRADDLES);
    tr_event_set caches = wanted & TR_CACHE_EVENTS;
    return (caches & ~TR_BIT(TR_L1I_MISSES) ? LOGS_DATA | LOGS_ALL_DATA : 0) |
           (caches & TR_BIT(TR_STRADDLES) ? LOGS_STRADDLES : 0) |
           (caches & ~only_data ? LOGS_FETCHES : 0) |
           (wanted & TR_BRANCH_MISSES ? LOGS_BRANCHES : 0) |
           (wanted & TR_CORE_EVENTS ? LOGS_BLOCKS | LOGS_DATA | LOGS_FOR_CORE : 0);
}

static void add_sampling(struct mode *mode, const struct tr_sampling *sampling) {
    tr_event_set weighed = sampling->event.plus & TR_WEIGHED;
    if (sampling_counts_down(sampling)) {
        mode->flags |= COUNTS_DOWN;
        return;
    }
    if (sampling->event.plus & TR_HEAP_EVENTS) {
        mode->flags |= SAMPLES_HEAP;
        return;
    }
    mode->sampled |= weighed;
    mode->flags |= LOGS_SITES | (weighed & TR_MEMORY_EVENTS ? LOGS_DATA | LOGS_ALL_DATA : 0) |
                   (weighed & TR_BIT(TR_BRANCHES_TAKEN) ? LOGS_BRANCHES : 0);
}

/* A block's entry does not say which way its last branch went. */
static uint32_t mode_for_exact(tr_event_set wanted) {
    return LOGS_BLOCKS | (wanted & (TR_MEMORY_EVENTS | TR_FLOP_EVENTS) ? LOGS_AMOUNTS : 0) |
           (wanted & TR_BIT(TR_BRANCHES_TAKEN) ? LOGS_BRANCHES : 0);
}

void mode_update(void) {
    ASSERT(engine_is_locked());
    const struct tr_control *control = engine.control;
    struct mode mode = {.flags = mode_for_models(control->wanted) |
                                 (control->wants_stacks ? LOGS_CALLS : 0)};
    if (is_exact_profile())
        mode.flags |= mode_for_exact(control->wanted);
    if (emulates_callgrind() && exact_is_stopped()) /* its caches are empty when it starts again */
        mode.flags = 0;
    if (control->sampling.period)
        add_sampling(&mode, &control->sampling);
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        mode.flags |= thread->mode.flags;
        mode.sampled |= thread->mode.sampled;
    }
    /* An instruction's accesses and lanes are found only when they are weighed. */
    tr_event_set wanted =
        engine.wanted | mode.sampled | (mode.flags & LOGS_DATA ? TR_BIT(TR_LOADS) : 0);
    if (wanted != engine.wanted || mode.flags != engine.mode.flags ||
        mode.sampled != engine.mode.sampled)
        cache_flush();
    engine.wanted = wanted;
    engine.mode = mode;
    if (mode.flags & SAMPLES_HEAP)
        heap_charge_calls();
}

void mode_update_own(struct thread *thread, bool keeps_old) {
    const struct analysis *analysis = thread->analysis;
    if (!keeps_old)
        thread->mode = (struct mode){0};
    thread->mode.flags |= mode_for_models(analysis->wanted);
    for (size_t i = 0; i < analysis->sampler_count; i++)
        add_sampling(&thread->mode, &analysis->samplers[i].sampling);
    mode_update();
}

/* --- Catching up ------------------------------------------------------------------------------ */

/* A thread that is back from a signal's handler has no generation, and so no hold on any code. */
bool analysis_is_routine(const struct thread *thread) {
    bool is_full = (uint8_t)((uint64_t)thread->cursor >> 8 * CURSOR_FULL_BYTE);
    return thread->reason == REASON_DISPATCH && thread->generation && thread->analysis &&
           (is_full || thread->expired);
}

/* Translated code has counted the heap's events itself. */
static void publish(struct tr_context *context, struct analysis *analysis) {
    for (enum tr_event event = tr_first_event(TR_MODELLED); event < TR_EVENTS; event++) {
        context->modelled[event - TR_WEIGHED_EVENTS] +=
            analysis->totals[event] - analysis->published[event];
        analysis->published[event] = analysis->totals[event];
    }
    const struct sampler *first = &analysis->samplers[0];
    if (engine.control->sampling.period)
        context->until_sample =
            (uint64_t)MAX((int64_t)(first->next_at - sampler_total(analysis, first)), 1);
}

static void prepare_samplers(struct thread *thread, bool has_registers) {
    struct analysis *analysis = thread->analysis;
    for (struct sampler *at = analysis->samplers; at < analysis->samplers + analysis->sampler_count;
         at++)
        if (at->queue)
            at->first_new = at->queue->added;
        else if (!at->pmu_counter)
            call_tree_begin(&analysis->tree, thread, has_registers);
}

bool analysis_catch_up(struct thread *thread, bool has_registers) {
    ASSERT(is_running_as(thread));
    if (!thread->analysis && !is_exact_profile() &&
        !__atomic_load_n(&engine.mode.flags, __ATOMIC_RELAXED))
        return true;
    if (!thread->analysis && !analysis_create(thread))
        return false;
    struct analysis *analysis = thread->analysis;
    prepare_samplers(thread, has_registers);
    if (analysis->exact && !exact_begin(analysis->exact, has_registers))
        return false;
    if (analysis->windows && !windows_begin(analysis))
        return false;
    bool replays = thread->cursor != NO_ROOM && !thread->pauses &&
                   (analysis->wanted || analysis->sampler_count || analysis->exact);
    uint64_t *rest = heap_replay(thread, replays);
    if (replays)
        replay(analysis, rest, thread->cursor);
    if (analysis->windows &&
        !windows_end(analysis, !has_registers || thread->reason == REASON_SYSCALL))
        return false;
    if (analysis->exact && !exact_end(analysis->exact, has_registers))
        return false;
    thread->steps_left = 0;
    thread->cursor = analysis->buffer;
    if (analysis->hierarchy || engine.mode.flags & LOGS_DATA)
        thread->thread_pointer = program_thread_pointer();
    countdown_settle(thread);
    if (engine.control->sampling.period)
        call_tree_end(&analysis->tree, &analysis->frames);
    publish(context_of(thread), analysis);
    analysis_set_open(thread, logs_all_blocks());
    if (thread->reason == REASON_SYSCALL)
        analysis_close_buffer(thread);
    return true;
}

void analysis_close_buffer(struct thread *thread) {
    if (is_in_library() || !thread->analysis || !thread->analysis->is_open)
        return;
    if (thread->analysis->windows && thread->analysis->exact)
        windows_settle(thread->analysis->windows);
    if (thread->analysis->exact)
        exact_settle(thread->analysis->exact);
    thread->cursor = NO_ROOM;
    analysis_set_open(thread, false);
}

static struct tr_sample_queue *queue_with_news(const struct thread *thread) {
    const struct analysis *analysis = thread->analysis;
    for (size_t i = 0; analysis && i < analysis->sampler_count && !thread->pauses; i++)
        if (analysis->samplers[i].queue && queue_has_news(analysis->samplers[i].queue))
            return analysis->samplers[i].queue;
    return NULL;
}

void analysis_announce(struct thread *thread) {
    struct tr_sample_queue *queue = queue_with_news(thread);
    if (queue)
        queue_announce(queue);
}

void analysis_announce_later(struct thread *thread) {
    if (queue_with_news(thread))
        thread->cursor = NO_ROOM;
}
