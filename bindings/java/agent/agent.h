/* The JVMTI agent behind `tallyho java` and `tallyho profile`. Its argument is the descriptor of
 * the channel for the first, and "names" for the second. It asks for no capability that would
 * change the code that the JVM compiles. */
#pragma once

#include "base/common.h"

#include <jvmti.h>

#define UNUSED __attribute__((unused))

extern jvmtiEnv *th_jvmti;

/* Takes the place of the launcher's call of main. */
bool th_launch_start(int channel);

bool th_agent_listen(const jvmtiEvent *events, size_t count);
bool th_method_is_named(jmethodID method, const char *name);
bool th_method_is_of(JNIEnv *env, jmethodID method, const char *class_prefix);
