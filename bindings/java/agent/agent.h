/* The JVMTI agent behind `tallyho java` and `tallyho profile`. Its argument is the descriptor of
 * the channel for the first, and "names" for the second. It asks for no capability that would
 * change the code that the JVM compiles. */
#pragma once

#include "base/common.h"

#include <jvmti.h>

#define UNUSED __attribute__((unused))

extern jvmtiEnv *th_jvmti;

/* names.c: writes /tmp/perf-PID.map. */
bool th_names_start(void);

/* launch.c: takes the place of the launcher's call of main. */
bool th_launch_start(int channel);

/* runs.c */
struct th_main {
    jclass class;
    const char *signature;
    bool is_static;
    jobjectArray arguments;
};

/* Makes runs until it is told to stop, and then ends the JVM. */
void th_runs_serve(JNIEnv *env, int channel, struct th_main found);

/* streams.c: the program's stdin, stdout and stderr. */
void th_streams_keep(void);
void th_streams_restore(void);
void th_streams_rewind(bool empties_output);
void th_streams_mute(void);

/* exits.c */
void JNICALL th_exits_on_bind(jvmtiEnv *jvmti, JNIEnv *env, jthread thread, jmethodID method,
                              void *address, void **new_address);

/* From now on, the program's exits call `handler`, which must throw. False if this JDK's insides
 * are not as we know them, with an exception pending. */
bool th_exits_divert(JNIEnv *env, void (*handler)(JNIEnv *env, jint status));

/* Undoes what a diverted exit has changed in the JVM. */
void th_exits_reset(JNIEnv *env);

/* Runs the shutdown hooks, and ends the JVM. */
void th_exits_really(JNIEnv *env);

/* agent.c */
bool th_agent_listen(const jvmtiEvent *events, size_t count);
bool th_method_is_named(jmethodID method, const char *name);
bool th_method_is_of(JNIEnv *env, jmethodID method, const char *class_prefix);
