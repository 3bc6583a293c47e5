/* The life of one of a benchmark's JVMs, and our side of the talk with its agent. */
#pragma once

#include "bench/jvm.h"

/* Has main called once for the pass, after any preparation, and starts a JVM for that kind of pass
 * if none is running. The caller owns the reply, even after a failure. Fails with -EOPNOTSUPP if
 * the pass is the translated one, and the JVM is not wholly under translation. */
int th_jvm_call_main(struct th_jvm *jvm, const struct th_pass *pass, json_t **reply);

/* Ends the JVM, if one is running, after its shutdown hooks. Leaves the error's text as it is.
 * Returns what th_commands_read_store() does. */
json_t *th_jvm_end(struct th_jvm *jvm);
