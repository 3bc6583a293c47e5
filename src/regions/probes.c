/* The calls that mark regions. Each has a quick path, for a thread that only times and has met the
 * region before, and a general one. */
#include "base/error.h"
#include "base/uncounted.h"
#include "machine/clock.h"
#include "regions/process.h"
#include "regions/signal_thread.h"

#include <string.h>

/* Times batches of empty regions, on a thread state that no report lists. */
static UNCOUNTED void calibrate(struct th_process_log *log) {
    enum { BATCHES = 8 };
    static tallyho_site batch, empty;
    struct th_thread *thread = th_process_scratch_thread();
    if (!thread)
        return;
    th_self = thread;
    for (int i = 0; i < BATCHES; i++) {
        tallyho_region_begin_at(&batch, "batch");
        for (int j = 0; j < PROBES_PER_BATCH; j++) {
            tallyho_region_begin_at(&empty, "empty");
            tallyho_region_end_at(&empty, "empty");
        }
        tallyho_region_end_at(&batch, "batch");
    }
    th_self = &th_busy_thread;
    th_process_drop_scratch_thread(thread);
    PUBLISH(log->calibration, &thread->log);
}

static UNCOUNTED COLD void set_up_thread(void) {
    struct th_own_work work = th_own_work_begin();
    int status = th_process_start();
    if (status == 1) {
        th_report_prepare();
        calibrate(th_process_log());
    }
    if (status >= 0) {
        th_signal_thread_hold();
        work.thread = th_process_add_thread() ?: &th_no_thread;
    }
    th_own_work_end(&work);
}

static COLD int fail_to_record(void) {
    if (th_process_log())
        th_store_note_lost_call();
    return FAIL_MEMORY();
}

/* 0 without memory. */
static uint32_t id_of(tallyho_site *site, const char *text) {
    uint32_t id = LOAD(site->id);
    if (id)
        return id;
    const struct th_name *name = th_name_find(text);
    if (!name) {
        th_regions_lock();
        name = th_name_add(text);
        th_regions_unlock();
    }
    id = name ? name->id : 0;
    STORE(site->id, id);
    return id;
}

struct probe {
    tallyho_site *site;
    const char *name;
    struct th_work work;
};

static UNCOUNTED int run_generally(int (*action)(struct th_thread *, const struct probe *),
                                   const struct probe *probe) {
    if (th_self == &th_no_thread)
        set_up_thread();
    struct th_thread *thread = th_self;
    if (thread == &th_busy_thread)
        return 0;
    if (thread == &th_no_thread)
        return fail_to_record();
    int saved_errno = errno;
    th_self = &th_busy_thread;
    th_thread_catch_up(thread);
    int status = action(thread, probe);
    th_self = thread;
    errno = saved_errno;
    return status;
}

static int fail_unnamed(void) {
    return FAIL(EINVAL, "a region's name is NULL");
}

static int begin(struct th_thread *thread, const struct probe *probe) {
    if (!probe->name)
        return fail_unnamed();
    uint32_t id = id_of(probe->site, probe->name);
    struct th_record *record = id ? th_thread_record(thread, id, probe->name) : NULL;
    return record && th_thread_begin(thread, record, id) ? 0 : fail_to_record();
}

static COLD int end_out_of_turn(struct th_thread *thread, uint32_t id, const char *name) {
    struct th_record *record = id < thread->record_room ? thread->records[id] : NULL;
    const char *innermost = th_thread_depth(thread) > 0 ? thread->top->record->name : NULL;
    bool is_open = record && record->depth > 0;
    if (is_open || th_process_end_inherited(id)) {
        while (th_thread_depth(thread) > 0 && thread->top->id != id)
            th_thread_cut_short(thread);
        if (is_open)
            th_thread_end(thread);
        return innermost
                   ? FAIL(EINVAL, "a region ended while \"%s\" was still open inside it", innermost)
                   : 0;
    }
    if (!record && name)
        record = th_thread_record(thread, id, name);
    if (record)
        ADD(record->stray_ends, 1);
    return FAIL(EINVAL, "the region \"%s\" cannot end, since it is not open on this thread",
                record ? record->name : "");
}

/* The name is NULL at the end of a scope, which has the id already. */
static int end(struct th_thread *thread, const struct probe *probe) {
    if (!probe->name && !LOAD(probe->site->id))
        return fail_unnamed();
    uint32_t id = id_of(probe->site, probe->name);
    if (!id)
        return fail_to_record();
    if (thread->top->id != id)
        return end_out_of_turn(thread, id, probe->name);
    th_thread_end(thread);
    return 0;
}

static int declare(struct th_thread *thread, const struct probe *probe) {
    if (th_thread_depth(thread) == 0)
        return th_process_has_inherited() ? 0
                                          : FAIL(EINVAL, "work was declared outside any region");
    th_thread_declare(thread, probe->work);
    return 0;
}

/* A forked child that only finishes its parent's regions needs no table of its own. */
static bool is_finishing_for_parent(void) {
    return th_self == &th_no_thread && th_process_has_inherited();
}

static tallyho_site site_of(const char *text) {
    const struct th_name *name = text ? th_name_find(text) : NULL;
    return (tallyho_site){name ? name->id : 0};
}

/* These three keep the quick paths from needing a stack frame. */
static UNCOUNTED __attribute__((noinline)) int begin_generally(tallyho_site *site,
                                                               const char *name) {
    return run_generally(begin, &(struct probe){.site = site, .name = name});
}

static UNCOUNTED __attribute__((noinline)) int end_generally(tallyho_site *site, const char *name) {
    if (is_finishing_for_parent() && th_process_end_inherited(LOAD(site->id) ?: site_of(name).id))
        return 0;
    return run_generally(end, &(struct probe){.site = site, .name = name});
}

static UNCOUNTED __attribute__((noinline)) int declare_generally(uint64_t flops, uint64_t bytes,
                                                                 bool is_single, unsigned threads) {
    struct th_work work = {flops, bytes, is_single, threads};
    return is_finishing_for_parent() ? 0 : run_generally(declare, &(struct probe){.work = work});
}

ALWAYS_INLINE bool is_quick(const struct th_thread *thread) {
    return LIKELY(thread->quick_since == LOAD(th_cleared_at));
}

UNCOUNTED int tallyho_region_begin_at(tallyho_site *site, const char *name) {
    struct th_thread *thread = th_self;
    uint32_t id = LOAD(site->id);
    if (UNLIKELY(!is_quick(thread) || id >= thread->record_room || !thread->records[id] ||
                 thread->top == thread->last_frame))
        return begin_generally(site, name);
    th_thread_push(thread, thread->records[id], id, th_counter_ticks());
    return 0;
}

UNCOUNTED int tallyho_region_end_at(tallyho_site *site, const char *name) {
    struct th_thread *thread = th_self;
    uint32_t id = LOAD(site->id);
    if (UNLIKELY(!is_quick(thread) || thread->top->id != id || id == 0))
        return end_generally(site, name);
    return th_thread_pop(thread, th_counter_ticks());
}

UNCOUNTED int tallyho_region_begin(const char *name) {
    tallyho_site site = site_of(name);
    return tallyho_region_begin_at(&site, name);
}

UNCOUNTED int tallyho_region_end(const char *name) {
    struct th_thread *thread = th_self;
    if (is_quick(thread) && name && thread->top->id && strcmp(name, thread->top->record->name) == 0)
        return th_thread_pop(thread, th_counter_ticks());
    return end_generally(&(tallyho_site){0}, name);
}

UNCOUNTED tallyho_site tallyho_scope_begin(tallyho_site *site, const char *name) {
    tallyho_site own = site ? (tallyho_site){0} : site_of(name);
    site = site ?: &own;
    bool is_begun = tallyho_region_begin_at(site, name) == 0;
    return (tallyho_site){is_begun ? LOAD(site->id) : 0};
}

UNCOUNTED void tallyho_scope_end(tallyho_site *scope) {
    if (scope->id)
        tallyho_region_end_at(scope, NULL);
}

ALWAYS_INLINE int declare_work(uint64_t flops, uint64_t bytes, bool is_single, unsigned threads) {
    struct th_thread *thread = th_self;
    if (UNLIKELY(!is_quick(thread) || !thread->top->id))
        return declare_generally(flops, bytes, is_single, threads);
    th_thread_declare(thread, (struct th_work){flops, bytes, is_single, threads});
    return 0;
}

UNCOUNTED int tallyho_region_work(uint64_t flops, uint64_t bytes) {
    return declare_work(flops, bytes, false, 1);
}

static COLD int fail_precision(tallyho_precision precision) {
    return FAIL(EINVAL,
                "%d is not a precision; use TALLYHO_PRECISION_DOUBLE or TALLYHO_PRECISION_SINGLE",
                (int)precision);
}

UNCOUNTED int tallyho_region_work_as(uint64_t flops, uint64_t bytes, tallyho_precision precision,
                                     unsigned threads) {
    if (UNLIKELY((unsigned)precision > TALLYHO_PRECISION_SINGLE))
        return fail_precision(precision);
    return declare_work(flops, bytes, precision == TALLYHO_PRECISION_SINGLE, threads);
}
