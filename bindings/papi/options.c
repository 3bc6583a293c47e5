/* The options of sets and of the library. */
#include "library.h"
#include "set.h"

#include <errno.h>
#include <sys/time.h>
#include <unistd.h>

static const PAPI_itimer_option_t usual_timer = {ITIMER_PROF, SIGURG, (int)NS_PER_MS, 0};

static int default_domain = PAPI_DOM_USER;
static PAPI_itimer_option_t timer; /* zero means the usual */

int th_papi_default_domain(void) {
    return LOAD(default_domain);
}

void th_papi_options_reset(void) {
    STORE(default_domain, PAPI_DOM_USER);
    timer = (PAPI_itimer_option_t){0};
}

PAPI_itimer_option_t th_papi_timer(void) {
    PAPI_itimer_option_t settled = usual_timer;
    settled.itimer_sig = timer.itimer_sig ?: usual_timer.itimer_sig;
    settled.ns = timer.ns ?: usual_timer.ns;
    return settled;
}

/* Programs choose an interval timer to keep PAPI off their own, and ours uses none of them. */
static int set_timer(int signal_number, int ns) {
    if (signal_number < 0 || signal_number >= NSIG || ns < 0)
        return th_papi_fail(PAPI_EINVAL);
    timer.itimer_sig = signal_number ?: timer.itimer_sig;
    timer.ns = ns ?: timer.ns;
    return PAPI_OK;
}

/* As in PAPI, PAPI_DOM_ALL means all that there are. */
static int settle_domain(int *domain) {
    enum { KNOWN = PAPI_DOM_USER | PAPI_DOM_KERNEL };
    if (*domain < PAPI_DOM_MIN || *domain > PAPI_DOM_MAX)
        return th_papi_fail(PAPI_EINVAL);
    if (*domain != PAPI_DOM_ALL && *domain & ~KNOWN)
        return th_papi_fail_because(PAPI_ENOSUPP, "the domains are the user's and the kernel's");
    *domain &= KNOWN;
    return PAPI_OK;
}

static int check_granularity(int granularity) {
    if (granularity < PAPI_GRN_MIN || granularity > PAPI_GRN_MAX)
        return th_papi_fail(PAPI_EINVAL);
    return granularity == PAPI_GRN_THR
               ? PAPI_OK
               : th_papi_fail_because(PAPI_ECMP, "sets count threads, not processes or CPUs");
}

static int check_component(int component) {
    return th_papi_check_started() ?: component == 0 ? PAPI_OK : th_papi_fail(PAPI_ENOCMP);
}

int PAPI_set_cmp_domain(int domain, int component) {
    int status = check_component(component) ?: settle_domain(&domain);
    if (status == PAPI_OK)
        STORE(default_domain, domain);
    return status;
}

int PAPI_set_domain(int domain) {
    return PAPI_set_cmp_domain(domain, 0);
}

int PAPI_set_cmp_granularity(int granularity, int component) {
    return check_component(component) ?: check_granularity(granularity);
}

int PAPI_set_granularity(int granularity) {
    return PAPI_set_cmp_granularity(granularity, 0);
}

static int check_thread(unsigned long thread, const struct th_papi_spec *spec) {
    if (spec->attached)
        return th_papi_fail_because(PAPI_EINVAL, "the set is attached already; detach it first");
    if (thread == 0 || thread > INT_MAX || (kill((pid_t)thread, 0) != 0 && errno == ESRCH))
        return th_papi_fail_because(PAPI_EINVAL, "there is no thread %lu", thread);
    return PAPI_OK;
}

static int apply(int option, const PAPI_option_t *value, struct th_papi_spec *spec) {
    switch (option) {
    case PAPI_ATTACH: {
        int status = check_thread(value->attach.tid, spec);
        spec->attached = (pid_t)value->attach.tid;
        return status;
    }
    case PAPI_DETACH:
        if (!spec->attached)
            return th_papi_fail_because(PAPI_EINVAL, "the set is not attached");
        spec->attached = 0;
        return PAPI_OK;
    case PAPI_MULTIPLEX:
        if (spec->is_multiplexed)
            return th_papi_fail_because(PAPI_EINVAL, "the set is multiplexed already");
        spec->is_multiplexed = true;
        return PAPI_OK;
    case PAPI_INHERIT:
        spec->inherits = value->inherit.inherit != PAPI_INHERIT_NONE;
        return PAPI_OK;
    case PAPI_DOMAIN:
        spec->domain = value->domain.domain;
        return settle_domain(&spec->domain);
    default:
        return check_granularity(value->granularity.granularity);
    }
}

static int change_set(int handle, int option, const PAPI_option_t *value) {
    struct th_papi_set *set;
    int status = th_papi_set_get_stopped(handle, &set);
    if (status < 0 || !set->has_component)
        return status
                   ?: th_papi_fail_because(PAPI_ENOCMP, "add an event, or call "
                                                        "PAPI_assign_eventset_component, first");
    struct th_papi_spec spec = set->spec;
    return apply(option, value, &spec) ?: th_papi_set_change(set, &spec);
}

int PAPI_set_opt(int option, PAPI_option_t *value) {
    int status = option == PAPI_DEBUG ? PAPI_OK : th_papi_check_started();
    if (status < 0 || !value)
        return status ?: th_papi_fail(PAPI_EINVAL);
    switch (option) {
    case PAPI_ATTACH:
    case PAPI_DETACH:
        return change_set(value->attach.eventset, option, value);
    case PAPI_MULTIPLEX:
        return change_set(value->multiplex.eventset, option, value);
    case PAPI_INHERIT:
        return change_set(value->inherit.eventset, option, value);
    case PAPI_DOMAIN:
        return change_set(value->domain.eventset, option, value);
    case PAPI_GRANUL:
        return change_set(value->granularity.eventset, option, value);
    case PAPI_DEFDOM:
        return PAPI_set_cmp_domain(value->defdomain.domain, value->defdomain.def_cidx);
    case PAPI_DEFGRN:
        return PAPI_set_cmp_granularity(value->defgranularity.granularity,
                                        value->defgranularity.def_cidx);
    case PAPI_DEBUG:
        if ((status = PAPI_set_debug(value->debug.level)) == PAPI_OK)
            th_papi_debug.handler = value->debug.handler;
        return status;
    case PAPI_DEF_ITIMER:
        return set_timer(value->itimer.itimer_sig, value->itimer.ns);
    case PAPI_DEF_ITIMER_NS:
        return set_timer(0, value->itimer.ns);
    case PAPI_CPU_ATTACH:
        return th_papi_fail_because(PAPI_ECMP, "sets count threads, not CPUs");
    case PAPI_DATA_ADDRESS:
    case PAPI_INSTR_ADDRESS:
    case PAPI_DEF_MPX_NS:
    case PAPI_USER_EVENTS_FILE:
        return th_papi_fail(PAPI_ENOSUPP);
    default:
        return th_papi_fail(PAPI_EINVAL);
    }
}

int PAPI_attach(int handle, unsigned long thread) {
    return PAPI_set_opt(PAPI_ATTACH, &(PAPI_option_t){.attach = {handle, thread}});
}

int PAPI_detach(int handle) {
    return PAPI_set_opt(PAPI_DETACH, &(PAPI_option_t){.attach = {handle, 0}});
}

/* The kernel does the multiplexing, and needs nothing set up. */
int PAPI_multiplex_init(void) {
    return PAPI_OK;
}

int PAPI_set_multiplex(int handle) {
    return PAPI_set_opt(PAPI_MULTIPLEX, &(PAPI_option_t){.multiplex = {.eventset = handle}});
}

int PAPI_get_multiplex(int handle) {
    struct th_papi_set *set;
    return th_papi_set_get(handle, &set) ?: set->spec.is_multiplexed;
}

static int get_of_set(int handle, int option, PAPI_option_t *value) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0)
        return status;
    if (option == PAPI_ATTACH || option == PAPI_DETACH) {
        value->attach.tid = (unsigned long)set->spec.attached;
        return (set->spec.attached != 0) == (option == PAPI_ATTACH);
    }
    if (option == PAPI_MULTIPLEX) {
        value->multiplex = (PAPI_multiplex_option_t){.eventset = handle};
        return set->spec.is_multiplexed;
    }
    if (option == PAPI_INHERIT)
        value->inherit.inherit = set->spec.inherits;
    if (option == PAPI_DOMAIN)
        value->domain.domain = set->has_component ? set->spec.domain : th_papi_default_domain();
    if (option == PAPI_GRANUL)
        value->granularity.granularity = PAPI_GRN_THR;
    return PAPI_OK;
}

/* PAPI hands its own structs out without const. */
static int get_struct(int option, PAPI_option_t *value) {
    switch (option) {
    case PAPI_ATTACH:
    case PAPI_DETACH:
        return get_of_set(value->attach.eventset, option, value);
    case PAPI_MULTIPLEX:
        return get_of_set(value->multiplex.eventset, option, value);
    case PAPI_INHERIT:
        return get_of_set(value->inherit.eventset, option, value);
    case PAPI_DOMAIN:
        return get_of_set(value->domain.eventset, option, value);
    case PAPI_GRANUL:
        return get_of_set(value->granularity.eventset, option, value);
    case PAPI_DEBUG:
        value->debug = th_papi_debug;
        return PAPI_OK;
    case PAPI_PRELOAD:
        value->preload = (PAPI_preload_info_t){"LD_PRELOAD", ' ', "LD_LIBRARY_PATH", ':'};
        return PAPI_OK;
    case PAPI_HWINFO:
        value->hw_info = (PAPI_hw_info_t *)PAPI_get_hardware_info();
        return PAPI_OK;
    case PAPI_EXEINFO:
        value->exe_info = (PAPI_exe_info_t *)PAPI_get_executable_info();
        return PAPI_OK;
    case PAPI_SHLIBINFO:
        value->shlib_info = (PAPI_shlib_info_t *)PAPI_get_shared_lib_info();
        return value->shlib_info ? PAPI_OK : PAPI_ENOMEM;
    case PAPI_COMPONENTINFO:
        value->cmp_info = (PAPI_component_info_t *)PAPI_get_component_info(0);
        return value->cmp_info ? PAPI_OK : PAPI_ENOSUPP;
    case PAPI_DEF_ITIMER:
    case PAPI_DEF_ITIMER_NS:
        value->itimer = th_papi_timer();
        return PAPI_OK;
    case PAPI_CPU_ATTACH:
    case PAPI_DEF_MPX_NS:
        return th_papi_fail(PAPI_ENOSUPP);
    default:
        return th_papi_fail(PAPI_EINVAL);
    }
}

int PAPI_get_cmp_opt(int option, PAPI_option_t *value, int component) {
    if (option == PAPI_LIB_VERSION)
        return PAPI_VERSION;
    int status = option == PAPI_DEBUG ? PAPI_OK : check_component(component);
    if (status < 0)
        return status;
    switch (option) {
    case PAPI_MAX_HWCTRS:
        return PAPI_num_cmp_hwctrs(component);
    case PAPI_MAX_MPX_CTRS:
        return PAPI_SET_EVENTS;
    case PAPI_DEFDOM:
        return th_papi_default_domain();
    case PAPI_DEFGRN:
        return PAPI_GRN_THR;
    case PAPI_CLOCKRATE:
        return PAPI_get_hardware_info()->cpu_max_mhz;
    case PAPI_MAX_CPUS:
        return PAPI_get_hardware_info()->totalcpus;
    default:
        return value ? get_struct(option, value) : th_papi_fail(PAPI_EINVAL);
    }
}

int PAPI_get_opt(int option, PAPI_option_t *value) {
    return PAPI_get_cmp_opt(option, value, 0);
}
