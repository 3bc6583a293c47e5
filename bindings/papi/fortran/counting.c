/* The Fortran subroutines for event sets, regions and rates. */
#include "fortran/binding.h"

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
