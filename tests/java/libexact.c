/* The native methods of Exact.java. */
#include "support/spin.h"

#include <jni.h>

JNIEXPORT void JNICALL Java_Exact_spin(JNIEnv *env, jclass class, jlong turns);
JNIEXPORT void JNICALL Java_Exact_escape(JNIEnv *env, jclass class);

JNIEXPORT void JNICALL Java_Exact_spin(JNIEnv *env, jclass class, jlong turns) {
    (void)env;
    (void)class;
    spin((uint64_t)turns);
}

/* The translator needs gs for itself, so it lets go of code that uses it. */
JNIEXPORT void JNICALL Java_Exact_escape(JNIEnv *env, jclass class) {
    (void)env;
    (void)class;
#ifdef __x86_64__
    int word = 0;
    __asm__ volatile("mov %%gs:(%1), %0" : "=r"(word) : "r"(&word) : "memory");
#endif
}
