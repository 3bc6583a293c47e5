/* What the planning of a meter needs to know of the translator. */
#pragma once

#include "events/event.h"

bool th_translator_counts(const struct th_event *event);
