/* The log of each call's arguments. */
#pragma once

#include "recorder/call.h"

extern bool th_log_is_on __attribute__((visibility("hidden")));

void th_log_set_up(void);
void th_log_call(const struct th_call *call);
