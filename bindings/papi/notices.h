/* PAPI's counts are bare numbers, so what to know about them goes to stderr, each thing once. */
#pragma once

#include "set.h"

/* For a set whose counters are open. Returns the most that any of them needs. */
enum th_papi_means th_papi_tell_of_sources(const struct th_papi_set *set);

void th_papi_tell_of_no_turn(int code);
