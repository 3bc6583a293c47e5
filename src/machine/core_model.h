/* Which design of core to model. */
#pragma once

#include "events.h"

/* Gives `core` the named design with its typical memory, which is the same on every machine. `what`
 * names the source of `name` in the error. */
int th_core_model_choose(struct tr_core *core, const char *what, const char *name);

/* The design that is nearest to this machine's, with its typical memory. */
struct tr_core th_core_model_of_machine(void);

/* NULL for none. */
const char *th_core_model_name(const struct tr_core *core);

/* The usual shape of its cache at that level. It must have a design. */
struct tr_shape th_core_model_cache(const struct tr_core *core, enum tr_level level);
