/* Runs a thread's trace through its models and samplers. Call it without the lock. */
#pragma once

#include "trace/tracer.h"

void replay(struct tracer *tracer, uint64_t *end);
