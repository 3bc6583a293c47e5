/* Runs a thread's event buffer through its models and samplers. Call it without the lock. */
#pragma once

#include "trace/tracer.h"

void replay(struct analysis *analysis, uint64_t *end);
