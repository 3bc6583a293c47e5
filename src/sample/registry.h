/* All samplers of the process, and what becomes of them at close, fork and a thread's end. */
#pragma once

#include "sample/delivery.h"

/* Makes a stopped sampler the calling thread's. Not for a callback. */
void th_sampler_register(tallyho_sampler *sampler);

/* Closes and frees a sampler of any thread. Not for a callback. */
void th_sampler_unregister(tallyho_sampler *sampler);

/* The same for one that was never registered. */
void th_sampler_free(tallyho_sampler *sampler);
