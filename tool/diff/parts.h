/* Every kind of result, brought into one form.
 *
 * A *subject* is a benchmark, or a result's own figures. Its *parts* are its total, regions, series
 * and functions. A part has "kind" and "counts", and may have "name", "module", "metrics" and
 * "runs". A figure that was worked out from a profile also has "samples" and "period", and one that
 * covers only some of its part says why in "incomplete". */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The caller owns the list. NULL without memory. */
json_t *th_subjects_of(const json_t *result);

bool th_is_benchmark(const json_t *subject);

/* The figure for so many of a profile's samples. The caller owns it. */
json_t *th_sampled_figure(const json_t *profile, long double samples);

/* The parts, under keys that are the same for the parts of `other` that they match. The caller owns
 * the object. Either subject may be NULL. */
json_t *th_parts_of(const json_t *subject, const json_t *other);
