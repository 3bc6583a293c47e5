/* Reads the rings of all CPUs as one, in the order in which things happened. */
#pragma once

#include "profile/perf_channels.h"

typedef void th_record_visitor(void *context, struct th_channel *channel,
                               const struct perf_event_header *record);

/* Visits all records that were there at the call, and may visit later ones. */
void th_channels_drain(struct th_channels *channels, th_record_visitor *visit, void *context);
