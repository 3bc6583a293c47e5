/* The one component. It has the name of PAPI's for the CPU, by which programs look that up. */
#include "count/sources/forecast.h"
#include "errors.h"
#include "library.h"
#include "machine/cpu.h"
#include "sampling.h"
#include "set.h"

#include <pthread.h>
#include <string.h>

static PAPI_component_info_t info = {
    .name = "perf_event",
    .short_name = "perf",
    .description = "tallyho: the CPU's counters, the kernel's, translation and models",
    .num_mpx_cntrs = PAPI_SET_EVENTS,
    .default_domain = PAPI_DOM_USER,
    .available_domains = PAPI_DOM_USER | PAPI_DOM_KERNEL,
    .default_granularity = PAPI_GRN_THR,
    .available_granularities = PAPI_GRN_THR,
    .hardware_intr_sig = SIGURG,
    .hardware_intr = 1,
    .kernel_multiplex = 1,
    .fast_real_timer = 1,
    .attach = 1,
    .attach_must_ptrace = 1,
    .inherit = 1,
};

bool th_papi_is_disabled(void) {
    return info.disabled;
}

/* Translation counts any number of events, so the limit is then how many can overflow at once. */
static void count_counters(void) {
    info.num_cntrs = (int)th_forecast_hardware_counters() ?: TR_MAX_SAMPLERS;
}

int PAPI_num_cmp_hwctrs(int component) {
    static pthread_once_t counted = PTHREAD_ONCE_INIT;
    if (component != 0)
        return th_papi_fail(PAPI_ENOCMP);
    if (info.disabled)
        return 0;
    pthread_once(&counted, count_counters);
    return info.num_cntrs;
}

int PAPI_num_hwctrs(void) {
    return PAPI_num_cmp_hwctrs(0);
}

static void take_stock(void) {
    snprintf(info.version, sizeof info.version, "%s", tallyho_version());
    info.initialized = 1;
    info.fast_counter_read = th_pmus()->count > 0;
    PAPI_num_hwctrs();
    for (int i = 0; i < PAPI_END_idx; i++)
        info.num_preset_events += PAPI_query_event(PAPI_PRESET_MASK | i) == PAPI_OK;
    int code = PAPI_NATIVE_MASK;
    for (int step = PAPI_ENUM_FIRST; PAPI_enum_event(&code, step) == PAPI_OK;
         step = PAPI_ENUM_EVENTS)
        info.num_native_events++;
}

const PAPI_component_info_t *PAPI_get_component_info(int component) {
    static pthread_once_t taken = PTHREAD_ONCE_INIT;
    if (component != 0 || th_papi_check_same_minor() < 0)
        return NULL;
    if (PAPI_is_initialized())
        pthread_once(&taken, take_stock);
    return &info;
}

int PAPI_num_components(void) {
    return 1;
}

int PAPI_get_component_index(const char *name) {
    return name && strcmp(name, info.name) == 0 ? 0 : PAPI_ENOCMP;
}

int PAPI_disable_component(int component) {
    if (PAPI_is_initialized())
        return th_papi_fail_because(PAPI_ENOINIT, "disable it before PAPI_library_init");
    if (component != 0)
        return th_papi_fail(PAPI_ENOCMP);
    info.disabled = PAPI_ECMP_DISABLED;
    snprintf(info.disabled_reason, sizeof info.disabled_reason, "The program has disabled it");
    return PAPI_OK;
}

int PAPI_disable_component_by_name(const char *name) {
    return PAPI_disable_component(PAPI_get_component_index(name));
}

int PAPI_assign_eventset_component(int handle, int component) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0 || component != 0)
        return status ?: th_papi_fail(PAPI_ENOCMP);
    th_papi_set_bind(set);
    return PAPI_OK;
}

int PAPI_get_eventset_component(int handle) {
    struct th_papi_set *set;
    return th_papi_set_get(handle, &set) ?: set->has_component ? 0 : th_papi_fail(PAPI_ENOCMP);
}

static int lack_devices(void) {
    return th_papi_fail_because(PAPI_ENOCMP, "there is no sysdetect; use PAPI_get_hardware_info");
}

int PAPI_enum_dev_type(int filter, void **type) {
    (void)filter, (void)type;
    return lack_devices();
}

int PAPI_get_dev_type_attr(void *type, PAPI_dev_type_attr_e attribute, void *value) {
    (void)type, (void)attribute, (void)value;
    return lack_devices();
}

int PAPI_get_dev_attr(void *type, int device, PAPI_dev_attr_e attribute, void *value) {
    (void)type, (void)device, (void)attribute, (void)value;
    return lack_devices();
}
