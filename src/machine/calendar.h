/* Ticks as the time of day, which other processes and machines share. */
#pragma once

#include "base/common.h"

/* Nanoseconds since 1970. A process ties the two clocks together only once, so the distances
 * between its answers are those of the ticks, even if the time of day is set meanwhile. */
uint64_t th_calendar_ns(uint64_t ticks);
