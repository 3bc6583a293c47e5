/* The Fortran subroutines for the library, threads, event names and timers. */
#include "fortran/binding.h"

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
