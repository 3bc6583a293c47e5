#include "glue.h"

#include "base/shortage.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* The linker puts this in the way of $TALLYHO_SIGNAL, so that the JVM keeps its handlers. */
int __real_th_signal_thread_listen(int signal_number, void (*callback)(void));
int __wrap_th_signal_thread_listen(int signal_number, void (*callback)(void));
int __wrap_th_signal_thread_listen(int signal_number, void (*callback)(void)) {
    struct sigaction now;
    if (sigaction(signal_number, NULL, &now) == 0 && now.sa_handler != SIG_DFL &&
        now.sa_handler != SIG_IGN)
        return FAIL(EBUSY, "the JVM handles signal %d itself; choose one such as USR1",
                    signal_number);
    return __real_th_signal_thread_listen(signal_number, callback);
}

char *th_jni_text(JNIEnv *env, jbyteArray bytes) {
    jsize length = bytes ? (*env)->GetArrayLength(env, bytes) : 0;
    char *text = length ? malloc((size_t)length) : NULL;
    if (text)
        (*env)->GetByteArrayRegion(env, bytes, 0, length, (jbyte *)text);
    return text;
}

void th_jni_free_text(char **text) {
    free(*text);
}

static jbyteArray array_of(JNIEnv *env, const char *bytes, size_t length) {
    jbyteArray array = (*env)->NewByteArray(env, (jsize)length);
    if (array)
        (*env)->SetByteArrayRegion(env, array, 0, (jsize)length, (const jbyte *)bytes);
    return array;
}

jbyteArray th_jni_written(JNIEnv *env, int (*write)(const void *, FILE *, tallyho_format),
                          const void *what, jint format) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = th_memory_stream(&text, &length);
    int status = stream ? write(what, stream, (tallyho_format)format) : FAIL_MEMORY();
    if (stream && (fclose(stream) != 0 || length > INT32_MAX))
        status = FAIL_MEMORY();
    jbyteArray array = status == 0 ? array_of(env, text, length) : NULL;
    free(text);
    return array;
}

static int write_texts(const void *texts, FILE *stream, tallyho_format format) {
    (void)format;
    for (const char *const *text = texts; *text; text++)
        fwrite(*text, strlen(*text) + 1, 1, stream);
    return 0;
}

jbyteArray th_jni_texts(JNIEnv *env, const char *const *texts) {
    return th_jni_written(env, write_texts, texts, 0);
}

NATIVE(jbyteArray, error) {
    return array_of(env, tallyho_error(), strlen(tallyho_error()));
}

NATIVE(jlong, addressOf, jobject buffer) {
    return (jlong)(*env)->GetDirectBufferAddress(env, buffer);
}
