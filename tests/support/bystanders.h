/* Processes for the tests of conditions to act on. The tests aim at no others. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <tallyho.h>

/* Runs `part` in a child with a session of its own, which exits with 0 when that returns. */
pid_t start_child(void (*part)(void));

/* A child that sleeps, under that name, with that many more threads. */
pid_t start_sleeper(const char *name, int threads);

/* A tear-down for cmocka: kills and reaps the children above. */
int end_children(void **state);

/* Waits for one of them. 128+N for a signal. */
int status_of(pid_t child);

/* For such a child, where cmocka's assertions do not work. */
#define REQUIRE(condition) require(condition, #condition, __LINE__)
void require(bool holds, const char *condition, int line);

/* Stops a child until it is killed. */
__attribute__((noreturn)) void sleep_for_ever(void);
void *sleep_in_thread(void *unused);

/* The child says that it is ready, and the test waits for that. */
void say_ready(void);
void await_ready(void);

/* The letter in /proc, or 0. It may be a thread's. */
char state_of(pid_t pid);

/* Fails the test unless the condition holds within 20 s. */
#define assert_soon(condition)                                                                     \
    for (int tries_ = 0; !(condition); usleep(2000))                                               \
        if (++tries_ == 10000)                                                                     \
    fail_msg("%s never held", #condition)

/* The child of `parent` with that name, or 0. */
pid_t child_named(pid_t parent, const char *name);

/* The text lasts until the next call. */
__attribute__((format(printf, 1, 2))) const char *text_of(const char *format, ...);

#define OPTIONS(...)                                                                               \
    (&(tallyho_conditions_options){sizeof(tallyho_conditions_options), __VA_ARGS__})

/* Skips the test under qemu-user, which cannot start a helper. */
void need_helpers(void);

/* Skips the test unless a child can have real-time priority 2. */
void need_realtime(void);

/* Runs `part` as the second process of a PID namespace of its own, and fails the test unless it
 * returns. Skips the test if there can be no such namespace. */
void run_in_namespace(void (*part)(void));
