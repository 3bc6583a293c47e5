/* What ReadCost.java compares a read from Java with. */
#include <jni.h>
#include <tallyho.h>

#define UNUSED __attribute__((unused))

JNIEXPORT void JNICALL Java_ReadCost_nothing(JNIEnv *env, jclass caller);
JNIEXPORT jboolean JNICALL Java_ReadCost_readInC(JNIEnv *env, jclass caller, jstring event,
                                                 jint count);

void Java_ReadCost_nothing(UNUSED JNIEnv *env, UNUSED jclass caller) {
}

/* The first call opens the set. */
jboolean Java_ReadCost_readInC(JNIEnv *env, UNUSED jclass caller, jstring event, jint count) {
    static tallyho_counters *set;
    tallyho_counters_options options = {sizeof options, .translate = TALLYHO_TRANSLATE_NEVER};
    if (!set &&
        tallyho_counters_open(&set, (*env)->GetStringUTFChars(env, event, NULL), &options) < 0)
        return JNI_FALSE;
    uint64_t value;
    int status = 0;
    for (jint i = 0; i < count; i++)
        status |= tallyho_counters_read(set, &value);
    return status == 0;
}
