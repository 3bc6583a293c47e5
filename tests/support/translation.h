/* For tests of the translator. */
#pragma once

#include "support/testing.h"

#include <tallyho.h>

/* Skips the test, with the reason, where there is no translator. */
void need_translator(void);

/* The same for a test that starts programs under it. */
void need_translated_commands(void);

tallyho_counters *open_translated(const char *events);
