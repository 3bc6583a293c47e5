/* The native methods of Exact.java. */
#include "support/spin.h"

#include <jni.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_Exact_spin(JNIEnv *env, jclass class, jlong turns);
JNIEXPORT void JNICALL Java_Exact_spinElsewhere(JNIEnv *env, jclass class, jlong turns);
JNIEXPORT void JNICALL Java_Exact_escape(JNIEnv *env, jclass class);

JNIEXPORT void JNICALL Java_Exact_spin(JNIEnv *env, jclass class, jlong turns) {
    (void)env;
    (void)class;
    spin((uint64_t)turns);
}

static sem_t has_spun;

static void *spin_and_stay(void *turns) {
    spin(*(const uint64_t *)turns);
    sem_post(&has_spun);
    for (;;)
        pause();
    return NULL;
}

JNIEXPORT void JNICALL Java_Exact_spinElsewhere(JNIEnv *env, jclass class, jlong turns) {
    (void)env;
    (void)class;
    pthread_t thread;
    sem_init(&has_spun, 0, 0);
    if (pthread_create(&thread, NULL, spin_and_stay, &turns) == 0)
        while (sem_wait(&has_spun) != 0)
            continue;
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
