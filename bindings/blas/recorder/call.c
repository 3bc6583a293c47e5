/* Makes each call of a routine a region, and declares its work. */
#include "recorder/call.h"

#include "base/uncounted.h"
#include "recorder/callers.h"
#include "recorder/log.h"
#include "recorder/sizes.h"

#include <errno.h>
#include <pthread.h>

static FAST_THREAD_LOCAL struct {
    const struct th_call *open; /* never read through: a jump may have left that frame */
    struct th_class *class;     /* of the open call */
    struct th_caller *caller;
    bool is_busy;  /* with calls of our own */
    bool is_quick; /* it has a caller, is not busy, and writes no log */
} self;

static pthread_key_t caller_key;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static const struct th_objects *offered_objects;

static UNCOUNTED void end_thread(void *caller) {
    self.caller = NULL;
    self.is_quick = false;
    self.open = NULL;
    th_caller_release(caller);
}

static UNCOUNTED void after_fork_in_child(void) {
    th_plan_after_fork();
    th_callers_after_fork(self.caller);
}

static void set_up(void) {
    th_objects = LOAD(offered_objects);
    th_uncounted_add(th_uncounted_section());
    th_uncounted_add(th_objects->hook_code);
    pthread_key_create(&caller_key, end_thread);
    pthread_atfork(NULL, NULL, after_fork_in_child);
    th_log_set_up();
}

void *tallyho_blas_start(const struct th_objects *objects) {
    STORE(offered_objects, objects);
    pthread_once(&once, set_up);
    return (void *)th_wrapper;
}

ALWAYS_INLINE void close_call(void) {
    STORE(self.caller->is_leading, false);
    self.open = NULL;
    tallyho_region_end_at(&self.class->site, self.class->name);
}

static bool reports_errors(const struct th_binding *binding) {
    return th_routines[binding->name.routine].traits & REPORTS_ERRORS;
}

/* xerbla often leaves by longjmp() or an exception, so a call ends as soon as it gets there. A jump
 * from elsewhere, as from a signal handler, shows only at the thread's next call. */
static __attribute__((noinline)) bool is_inside_open_call(const struct th_call *call) {
    bool is_inside = (uintptr_t)call < (uintptr_t)self.open && !reports_errors(call->binding) &&
                     (call->return_address == th_wrapper_return ||
                      th_address_is_in_library(call->return_address) || th_stack_has_routine());
    if (!is_inside)
        close_call();
    return is_inside;
}

/* For the first call of a binding, or of a thread. Returns whether it can be measured. */
static COLD bool prepare(struct th_binding *binding) {
    if (reports_errors(binding))
        return false;
    /* It has run, but the stubs that order it before us are hidden from ThreadSanitizer. */
    pthread_once(&once, set_up);
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    self.is_busy = true;
    self.is_quick = false;
    if (!self.caller && (self.caller = th_caller_take()))
        pthread_setspecific(caller_key, self.caller);
    if (!ACQUIRE(binding->is_planned))
        th_plan_make(binding);
    self.is_busy = false;
    self.is_quick = self.caller && !th_log_is_on;
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return self.caller;
}

ALWAYS_INLINE void open_call(struct th_call *call, bool is_leading) {
    const struct th_plan *plan = &call->binding->plan;
    struct th_class *class = &plan->classes[th_sizes_read(call)];
    call->stack_words = plan->stack_words;
    self.open = call;
    self.class = class;
    STORE(self.caller->is_leading, is_leading);
    tallyho_region_begin_at(&class->site, class->name);
}

static UNCOUNTED __attribute__((noinline)) void begin_generally(struct th_call *call) {
    struct th_binding *binding = call->binding;
    call->stack_words = PASS;
    if (self.is_busy || (self.open && is_inside_open_call(call)))
        return;
    if ((!ACQUIRE(binding->is_planned) || !self.caller) && !prepare(binding))
        return;
    bool is_worker =
        th_address_is_in_library(call->return_address) && th_caller_is_worker(self.caller, call);
    if (is_worker && th_any_caller_leads())
        return;
    if (th_log_is_on)
        th_log_call(call);
    open_call(call, !is_worker);
}

/* The usual call is straight from the program. It needs no stack frame here. */
UNCOUNTED void th_call_begin(struct th_call *call) {
    if (LIKELY(self.is_quick && !self.open && ACQUIRE(call->binding->is_planned) &&
               !th_address_is_in_library(call->return_address)))
        open_call(call, true);
    else
        begin_generally(call);
}

static __attribute__((noinline)) bool has_finished(const struct th_call *call) {
    const struct th_binding *binding = call->binding;
    int64_t info = th_call_integer(call, binding->plan.info);
    return info == 0 || (info > 0 && th_routines[binding->name.routine].traits & ALWAYS_FINISHES);
}

static __attribute__((noinline)) unsigned count_threads(const struct th_binding *binding) {
    int saved_errno = errno, count = binding->object->findings.count_threads();
    errno = saved_errno;
    return (unsigned)MAX(count, 1);
}

void th_call_end(struct th_call *call) {
    const struct th_plan *plan = &call->binding->plan;
    if (UNLIKELY(self.open != call))
        return;
    if (call->has_work && (!plan->info || has_finished(call))) {
        struct th_blas_cost cost = plan->formula(&call->problem);
        tallyho_region_work_as(cost.flops, cost.elements * plan->element_bytes, plan->precision,
                               cost.flops >= plan->shared_from ? count_threads(call->binding) : 1);
    }
    close_call();
}
