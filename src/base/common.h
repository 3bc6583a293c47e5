/* Small macros that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* A private function that bindings/papi needs from the shared library. List it in tallyho.map. */
#define FOR_PAPI __attribute__((visibility("default")))

/* One load from the thread pointer, where the default model in a shared library makes a call. */
#define FAST_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* For a word that one thread writes while others may read it. These compile to plain moves. */
#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELAXED)
#define ADD(word, amount) STORE(word, LOAD(word) + (amount))

/* For a word that makes earlier writes visible. */
#define ACQUIRE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define PUBLISH(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
