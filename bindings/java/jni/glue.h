/* What the native methods of tallyho.Native share. They keep nothing of any class, since several
 * class loaders may call them. Java checks each handle's thread, and that it is still open. */
#pragma once

#include "base/error.h"
#include "base/uncounted.h"

#include <jni.h>
#include <tallyho.h>

/* Declares and begins the method `name`, whose parameters follow, each after a comma. */
#define NATIVE(type, name, ...)                                                                    \
    JNIEXPORT type JNICALL Java_tallyho_Native_##name(JNIEnv *env, jclass caller, ##__VA_ARGS__);  \
    JNIEXPORT type JNICALL Java_tallyho_Native_##name(                                             \
        __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jclass caller, ##__VA_ARGS__)

/* The same for one that runs none of the program's code, and so is left out of translated counts.
 */
#define UNCOUNTED_NATIVE(type, ...) NATIVE(UNCOUNTED type, __VA_ARGS__)

static inline void *pointer(jlong handle) {
    return (void *)(uintptr_t)handle;
}

/* A copy of text from Java, which has its NUL. NULL for NULL, and without memory. */
char *th_jni_text(JNIEnv *env, jbyteArray bytes);

void th_jni_free_text(char **text);
#define AUTO_TEXT __attribute__((cleanup(th_jni_free_text))) char

/* Gives Java what `write` writes, or NULL if that fails. */
jbyteArray th_jni_written(JNIEnv *env, int (*write)(const void *what, FILE *, tallyho_format),
                          const void *what, jint format);

/* Gives Java these texts, each with its NUL. The list ends with NULL. */
jbyteArray th_jni_texts(JNIEnv *env, const char *const *texts);
