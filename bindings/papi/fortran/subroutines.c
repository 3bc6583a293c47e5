/* PAPI's Fortran subroutines. */
#include "base/common.h"

#include <papi.h>
#include <string.h>

/* ---- Calling conventions ----
 * How Fortran calls C: every argument by address, and each string's length after the last. */

#define FORTRAN_API __attribute__((visibility("default")))

#define FORTRAN_ALIAS(name, other)                                                                 \
    FORTRAN_API __typeof__(papif_##name)(other) __attribute__((alias("papif_" #name)))

/* Starts the definition of a subroutine, under each name that compilers give it. */
#define SUBROUTINE(name, NAME, ...)                                                                \
    FORTRAN_API void papif_##name(__VA_ARGS__);                                                    \
    FORTRAN_ALIAS(name, papif_##name##_);                                                          \
    FORTRAN_ALIAS(name, papif_##name##__);                                                         \
    FORTRAN_ALIAS(name, PAPIF_##NAME);                                                             \
    void papif_##name(__VA_ARGS__)

/* Some compilers pass a length as an int and some as a size_t, whose low half this is. */
typedef int fortran_length;

static inline size_t without_padding(const char *string, fortran_length length) {
    size_t used = strnlen(string, length > 0 ? (size_t)length : 0);
    while (used > 0 && string[used - 1] == ' ')
        used--;
    return used;
}

/* A C string that lasts as long as the calling function. */
#define FROM_FORTRAN(string, length) strndupa(string, without_padding(string, length))

/* Cuts `text` to fit, or pads it with blanks. */
static inline void to_fortran(char *string, fortran_length length, const char *text) {
    size_t room = length > 0 ? (size_t)length : 0;
    memset(string, ' ', room);
    memcpy(string, text, strnlen(text, room));
}

/* ---- The library ----
 * The Fortran subroutines for the library, threads, event names and timers. */

SUBROUTINE(library_init, LIBRARY_INIT, int *check) {
    *check = PAPI_library_init(*check);
}

SUBROUTINE(is_initialized, IS_INITIALIZED, int *level) {
    *level = PAPI_is_initialized();
}

SUBROUTINE(shutdown, SHUTDOWN, void) {
    PAPI_shutdown();
}

SUBROUTINE(perror, PERROR, const char *message, fortran_length length) {
    PAPI_perror(FROM_FORTRAN(message, length));
}

SUBROUTINE(set_debug, SET_DEBUG, const int *level, int *check) {
    *check = PAPI_set_debug(*level);
}

SUBROUTINE(multiplex_init, MULTIPLEX_INIT, int *check) {
    *check = PAPI_multiplex_init();
}

SUBROUTINE(register_thread, REGISTER_THREAD, int *check) {
    *check = PAPI_register_thread();
}

SUBROUTINE(unregister_thread, UNREGISTER_THREAD, int *check) {
    *check = PAPI_unregister_thread();
}

/* PAPI also has it under this misspelling. */
SUBROUTINE(unregster_thread, UNREGSTER_THREAD, int *check) {
    *check = PAPI_unregister_thread();
}

SUBROUTINE(thread_init, THREAD_INIT, unsigned long (*id_of)(void), int *check) {
    *check = PAPI_thread_init(id_of);
}

SUBROUTINE(thread_id, THREAD_ID, unsigned long *id) {
    *id = PAPI_thread_id();
}

SUBROUTINE(lock, LOCK, const int *lock, int *check) {
    *check = PAPI_lock(*lock);
}

SUBROUTINE(unlock, UNLOCK, const int *lock, int *check) {
    *check = PAPI_unlock(*lock);
}

SUBROUTINE(set_domain, SET_DOMAIN, const int *domain, int *check) {
    *check = PAPI_set_domain(*domain);
}

SUBROUTINE(set_cmp_domain, SET_CMP_DOMAIN, const int *domain, const int *component, int *check) {
    *check = PAPI_set_cmp_domain(*domain, *component);
}

SUBROUTINE(set_granularity, SET_GRANULARITY, const int *granularity, int *check) {
    *check = PAPI_set_granularity(*granularity);
}

SUBROUTINE(set_cmp_granularity, SET_CMP_GRANULARITY, const int *granularity, const int *component,
           int *check) {
    *check = PAPI_set_cmp_granularity(*granularity, *component);
}

SUBROUTINE(query_event, QUERY_EVENT, const int *event, int *check) {
    *check = PAPI_query_event(*event);
}

SUBROUTINE(query_named_event, QUERY_NAMED_EVENT, const char *name, int *check,
           fortran_length length) {
    *check = PAPI_query_named_event(FROM_FORTRAN(name, length));
}

SUBROUTINE(event_name_to_code, EVENT_NAME_TO_CODE, const char *name, int *event, int *check,
           fortran_length length) {
    *check = PAPI_event_name_to_code(FROM_FORTRAN(name, length), event);
}

SUBROUTINE(enum_event, ENUM_EVENT, int *event, const int *modifier, int *check) {
    *check = PAPI_enum_event(event, *modifier);
}

SUBROUTINE(num_hwctrs, NUM_HWCTRS, int *count) {
    *count = PAPI_num_cmp_hwctrs(0);
}

SUBROUTINE(num_cmp_hwctrs, NUM_CMP_HWCTRS, const int *component, int *count) {
    *count = PAPI_num_cmp_hwctrs(*component);
}

SUBROUTINE(get_real_cyc, GET_REAL_CYC, long long *time) {
    *time = PAPI_get_real_cyc();
}

SUBROUTINE(get_real_nsec, GET_REAL_NSEC, long long *time) {
    *time = PAPI_get_real_nsec();
}

SUBROUTINE(get_real_usec, GET_REAL_USEC, long long *time) {
    *time = PAPI_get_real_usec();
}

SUBROUTINE(get_virt_cyc, GET_VIRT_CYC, long long *time) {
    *time = PAPI_get_virt_cyc();
}

SUBROUTINE(get_virt_usec, GET_VIRT_USEC, long long *time) {
    *time = PAPI_get_virt_usec();
}

/* PAPI has these three in mixed case. */
FORTRAN_ALIAS(num_hwctrs, PAPIF_num_hwctrs);
FORTRAN_ALIAS(num_cmp_hwctrs, PAPIF_num_cmp_hwctrs);
FORTRAN_ALIAS(unlock, PAPIF_unlock);

/* ---- Counting ----
 * The Fortran subroutines for event sets, regions and rates. */

SUBROUTINE(create_eventset, CREATE_EVENTSET, int *set, int *check) {
    *check = PAPI_create_eventset(set);
}

SUBROUTINE(assign_eventset_component, ASSIGN_EVENTSET_COMPONENT, const int *set,
           const int *component, int *check) {
    *check = PAPI_assign_eventset_component(*set, *component);
}

SUBROUTINE(cleanup_eventset, CLEANUP_EVENTSET, const int *set, int *check) {
    *check = PAPI_cleanup_eventset(*set);
}

SUBROUTINE(destroy_eventset, DESTROY_EVENTSET, int *set, int *check) {
    *check = PAPI_destroy_eventset(set);
}

SUBROUTINE(add_event, ADD_EVENT, const int *set, const int *event, int *check) {
    *check = PAPI_add_event(*set, *event);
}

SUBROUTINE(add_events, ADD_EVENTS, const int *set, int *events, const int *count, int *check) {
    *check = PAPI_add_events(*set, events, *count);
}

SUBROUTINE(add_named_event, ADD_NAMED_EVENT, const int *set, const char *name, int *check,
           fortran_length length) {
    *check = PAPI_add_named_event(*set, FROM_FORTRAN(name, length));
}

SUBROUTINE(remove_event, REMOVE_EVENT, const int *set, const int *event, int *check) {
    *check = PAPI_remove_event(*set, *event);
}

SUBROUTINE(remove_events, REMOVE_EVENTS, const int *set, int *events, const int *count,
           int *check) {
    *check = PAPI_remove_events(*set, events, *count);
}

SUBROUTINE(remove_named_event, REMOVE_NAMED_EVENT, const int *set, const char *name, int *check,
           fortran_length length) {
    *check = PAPI_remove_named_event(*set, FROM_FORTRAN(name, length));
}

SUBROUTINE(list_events, LIST_EVENTS, const int *set, int *events, int *count, int *check) {
    *check = PAPI_list_events(*set, events, count);
}

SUBROUTINE(num_events, NUM_EVENTS, const int *set, int *count) {
    *count = PAPI_num_events(*set);
}

SUBROUTINE(get_multiplex, GET_MULTIPLEX, const int *set, int *check) {
    *check = PAPI_get_multiplex(*set);
}

SUBROUTINE(set_multiplex, SET_MULTIPLEX, const int *set, int *check) {
    *check = PAPI_set_multiplex(*set);
}

SUBROUTINE(state, STATE, const int *set, int *state, int *check) {
    *check = PAPI_state(*set, state);
}

SUBROUTINE(start, START, const int *set, int *check) {
    *check = PAPI_start(*set);
}

SUBROUTINE(stop, STOP, const int *set, long long *values, int *check) {
    *check = PAPI_stop(*set, values);
}

SUBROUTINE(read, READ, const int *set, long long *values, int *check) {
    *check = PAPI_read(*set, values);
}

SUBROUTINE(read_ts, READ_TS, const int *set, long long *values, long long *cycles, int *check) {
    *check = PAPI_read_ts(*set, values, cycles);
}

SUBROUTINE(accum, ACCUM, const int *set, long long *values, int *check) {
    *check = PAPI_accum(*set, values);
}

SUBROUTINE(write, WRITE, const int *set, long long *values, int *check) {
    *check = PAPI_write(*set, values);
}

SUBROUTINE(reset, RESET, const int *set, int *check) {
    *check = PAPI_reset(*set);
}

SUBROUTINE(hl_region_begin, HL_REGION_BEGIN, const char *name, int *check, fortran_length length) {
    *check = PAPI_hl_region_begin(FROM_FORTRAN(name, length));
}

SUBROUTINE(hl_read, HL_READ, const char *name, int *check, fortran_length length) {
    *check = PAPI_hl_read(FROM_FORTRAN(name, length));
}

SUBROUTINE(hl_region_end, HL_REGION_END, const char *name, int *check, fortran_length length) {
    *check = PAPI_hl_region_end(FROM_FORTRAN(name, length));
}

SUBROUTINE(hl_stop, HL_STOP, int *check) {
    *check = PAPI_hl_stop();
}

SUBROUTINE(flips_rate, FLIPS_RATE, const int *event, float *real_time, float *cpu_time,
           long long *count, float *rate, int *check) {
    *check = PAPI_flips_rate(*event, real_time, cpu_time, count, rate);
}

SUBROUTINE(flops_rate, FLOPS_RATE, const int *event, float *real_time, float *cpu_time,
           long long *count, float *rate, int *check) {
    *check = PAPI_flops_rate(*event, real_time, cpu_time, count, rate);
}

SUBROUTINE(ipc, IPC, float *real_time, float *cpu_time, long long *count, float *rate, int *check) {
    *check = PAPI_ipc(real_time, cpu_time, count, rate);
}

SUBROUTINE(epc, EPC, const int *event, float *real_time, float *cpu_time, long long *reference,
           long long *core, long long *count, float *rate, int *check) {
    *check = PAPI_epc(*event, real_time, cpu_time, reference, core, count, rate);
}

SUBROUTINE(rate_stop, RATE_STOP, int *check) {
    *check = PAPI_rate_stop();
}

/* Those that PAPI 6 removed. */

SUBROUTINE(num_counters, NUM_COUNTERS, int *count) {
    *count = PAPI_num_counters();
}

SUBROUTINE(start_counters, START_COUNTERS, int *events, const int *count, int *check) {
    *check = PAPI_start_counters(events, *count);
}

SUBROUTINE(read_counters, READ_COUNTERS, long long *values, const int *count, int *check) {
    *check = PAPI_read_counters(values, *count);
}

SUBROUTINE(accum_counters, ACCUM_COUNTERS, long long *values, const int *count, int *check) {
    *check = PAPI_accum_counters(values, *count);
}

SUBROUTINE(stop_counters, STOP_COUNTERS, long long *values, const int *count, int *check) {
    *check = PAPI_stop_counters(values, *count);
}

SUBROUTINE(flips, FLIPS, float *real_time, float *cpu_time, long long *count, float *rate,
           int *check) {
    *check = PAPI_flips(real_time, cpu_time, count, rate);
}

SUBROUTINE(flops, FLOPS, float *real_time, float *cpu_time, long long *count, float *rate,
           int *check) {
    *check = PAPI_flops(real_time, cpu_time, count, rate);
}

/* ---- Information ----
 * The Fortran subroutines that take C's structs and strings apart. */

SUBROUTINE(event_code_to_name, EVENT_CODE_TO_NAME, const int *event, char *name, int *check,
           fortran_length length) {
    char text[PAPI_HUGE_STR_LEN];
    if ((*check = PAPI_event_code_to_name(*event, text)) == PAPI_OK)
        to_fortran(name, length, text);
}

SUBROUTINE(get_event_info, GET_EVENT_INFO, const int *event, char *symbol, char *description,
           char *label, int *count, char *note, int *flags, int *check,
           fortran_length symbol_length, fortran_length description_length,
           fortran_length label_length, fortran_length note_length) {
    PAPI_event_info_t info;
    if ((*check = PAPI_get_event_info(*event, &info)) != PAPI_OK)
        return;
    to_fortran(symbol, symbol_length, info.symbol);
    to_fortran(description, description_length, info.long_descr);
    to_fortran(label, label_length, info.short_descr);
    to_fortran(note, note_length, info.note);
    *count = (int)info.count;
    *flags = info.count > 1 ? PAPI_DERIVED : 0;
}

SUBROUTINE(get_exe_info, GET_EXE_INFO, char *path, char *name, long long *text_start,
           long long *text_end, long long *data_start, long long *data_end, long long *bss_start,
           long long *bss_end, int *check, fortran_length path_length, fortran_length name_length) {
    const PAPI_exe_info_t *info = PAPI_get_executable_info();
    if ((*check = info ? PAPI_OK : PAPI_ENOINIT) != PAPI_OK)
        return;
    const PAPI_address_map_t *map = &info->address_info;
    to_fortran(path, path_length, info->fullname);
    to_fortran(name, name_length, map->name);
    *text_start = (intptr_t)map->text_start;
    *text_end = (intptr_t)map->text_end;
    *data_start = (intptr_t)map->data_start;
    *data_end = (intptr_t)map->data_end;
    *bss_start = (intptr_t)map->bss_start;
    *bss_end = (intptr_t)map->bss_end;
}

SUBROUTINE(get_hardware_info, GET_HARDWARE_INFO, int *cpus, int *nodes, int *total_cpus,
           int *vendor, char *vendor_name, int *model, char *model_name, float *revision,
           float *mhz, fortran_length vendor_length, fortran_length model_length) {
    static const PAPI_hw_info_t unknown;
    const PAPI_hw_info_t *info = PAPI_get_hardware_info() ?: &unknown;
    *cpus = info->ncpu;
    *nodes = info->nnodes;
    *total_cpus = info->totalcpus;
    *vendor = info->vendor;
    *model = info->model;
    *revision = info->revision;
    *mhz = (float)info->cpu_max_mhz;
    to_fortran(vendor_name, vendor_length, info->vendor_string);
    to_fortran(model_name, model_length, info->model_string);
}

/* `sizes` has PAPIF_DMEM_MAXVAL elements, in the order of the struct. */
SUBROUTINE(get_dmem_info, GET_DMEM_INFO, long long *sizes, int *check) {
    PAPI_dmem_info_t info;
    if ((*check = PAPI_get_dmem_info(&info)) == PAPI_OK)
        memcpy(sizes, &info, sizeof info);
}

SUBROUTINE(get_clockrate, GET_CLOCKRATE, int *mhz) {
    *mhz = PAPI_get_opt(PAPI_CLOCKRATE, NULL);
}

SUBROUTINE(get_preload, GET_PRELOAD, char *variable, int *check, fortran_length length) {
    PAPI_option_t option;
    if ((*check = PAPI_get_opt(PAPI_PRELOAD, &option)) == PAPI_OK)
        to_fortran(variable, length, option.preload.lib_preload_env);
}

/* An option that PAPI_get_opt gives as its result. */
static int get_default(int option, int *value) {
    int result = PAPI_get_opt(option, NULL);
    if (result >= 0)
        *value = result;
    return MIN(result, PAPI_OK);
}

SUBROUTINE(get_domain, GET_DOMAIN, const int *set, int *domain, const int *mode, int *check) {
    PAPI_option_t option = {.domain.eventset = *set};
    if (*mode != PAPI_DOMAIN)
        *check = *mode == PAPI_DEFDOM ? get_default(*mode, domain) : PAPI_EINVAL;
    else if ((*check = PAPI_get_opt(*mode, &option)) == PAPI_OK)
        *domain = option.domain.domain;
}

SUBROUTINE(get_granularity, GET_GRANULARITY, const int *set, int *granularity, const int *mode,
           int *check) {
    PAPI_option_t option = {.granularity.eventset = *set};
    if (*mode != PAPI_GRANUL)
        *check = *mode == PAPI_DEFGRN ? get_default(*mode, granularity) : PAPI_EINVAL;
    else if ((*check = PAPI_get_opt(*mode, &option)) == PAPI_OK)
        *granularity = option.granularity.granularity;
}

SUBROUTINE(set_event_domain, SET_EVENT_DOMAIN, const int *set, const int *domain, int *check) {
    PAPI_option_t option = {.domain = {.eventset = *set, .domain = *domain}};
    *check = PAPI_set_opt(PAPI_DOMAIN, &option);
}

/* It names no set, so as in PAPI it can mean only the first. */
SUBROUTINE(set_inherit, SET_INHERIT, const int *inherit, int *check) {
    PAPI_option_t option = {.inherit = {.eventset = 0, .inherit = *inherit}};
    *check = PAPI_set_opt(PAPI_INHERIT, &option);
}

/* A handle does not fit a Fortran integer, so the latest is kept here and is called 0. */
static _Thread_local void *device_type;

SUBROUTINE(enum_dev_type, ENUM_DEV_TYPE, const int *modifier, int *handle, int *check) {
    *check = PAPI_enum_dev_type(*modifier, &device_type);
    *handle = 0;
}

union attribute {
    int number;
    unsigned long wide;
    const char *text;
};

static void give_attribute(union attribute attribute, bool is_text, int *number, char *string,
                           fortran_length length) {
    if (is_text)
        to_fortran(string, length, attribute.text ?: "");
    else
        *number = attribute.number;
}

SUBROUTINE(get_dev_type_attr, GET_DEV_TYPE_ATTR, const int *handle, const int *which, int *number,
           char *string, int *check, fortran_length length) {
    union attribute attribute = {.wide = 0};
    *check = *handle == 0 && device_type ? PAPI_get_dev_type_attr(device_type, *which, &attribute)
                                         : PAPI_EINVAL;
    bool is_text =
        *which == PAPI_DEV_TYPE_ATTR__CHAR_NAME || *which == PAPI_DEV_TYPE_ATTR__CHAR_STATUS;
    if (*check == PAPI_OK)
        give_attribute(attribute, is_text, number, string, length);
}

SUBROUTINE(get_dev_attr, GET_DEV_ATTR, const int *handle, const int *id, const int *which,
           int *number, char *string, int *check, fortran_length length) {
    union attribute attribute = {.wide = 0};
    *check = *handle == 0 && device_type ? PAPI_get_dev_attr(device_type, *id, *which, &attribute)
                                         : PAPI_EINVAL;
    bool is_text = *which == PAPI_DEV_ATTR__CPU_CHAR_NAME ||
                   *which == PAPI_DEV_ATTR__CUDA_CHAR_DEVICE_NAME ||
                   *which == PAPI_DEV_ATTR__ROCM_CHAR_DEVICE_NAME;
    if (*check == PAPI_OK)
        give_attribute(attribute, is_text, number, string, length);
}
