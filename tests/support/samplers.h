/* Work whose events fall in two known functions, and short ways to sample it. */
#pragma once

#include "support/sets.h"

/* One share of work: turns of a loop, then reads of fresh pages, then reads of cold cache lines. */
struct work {
    uint64_t turns, pages, lines;
};

/* Does three shares in one function and one in another. */
void work_three_to_one(struct work share);

/* The two functions, as the linker knows them, each with one 64-bit bucket of `samples`. */
void range_both_functions(tallyho_range ranges[2], uint64_t samples[2]);

/* Fills in `size`. Skips the test if the event cannot be sampled here. */
tallyho_sampler *open_sampler(const char *event, tallyho_sampler_options options);

/* The same with a histogram of the two functions. */
tallyho_sampler *sample_both_functions(const char *event, tallyho_sampler_options options,
                                       uint64_t samples[2]);

/* Both take every page fault. */
tallyho_sampler *sample_faults(uint64_t samples[2]);
tallyho_sampler *call_on_faults(tallyho_sample_callback *callback, void *user_data);

tallyho_sampler_info sampler_info(const tallyho_sampler *sampler);

/* Stops and closes it, and gives the figures of its description. */
tallyho_sampler_info finish_sampler(tallyho_sampler *sampler);

/* The open must fail with -code, and with `reason` in the error. */
void assert_sampler_refused(const char *event, tallyho_sampler_options options, int code,
                            const char *reason);

/* A callback that adds to the uint64_t that is its user data. */
tallyho_sample_callback count_samples;

/* Memory that has not been touched, so that each page faults once. */
char *map_fresh_pages(size_t pages);
void unmap_pages(char *memory, size_t pages);

/* Reads the first byte of each page, in the first of the two functions. */
void touch_pages(const char *memory, size_t pages);

/* `how` is SIG_BLOCK or SIG_UNBLOCK. */
void mask_signal(int how, int signal_number);
