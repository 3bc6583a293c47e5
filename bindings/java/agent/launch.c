/* The JDK's own launcher reads the options, the manifest or the module, and finds main, or says why
 * it cannot. It then calls main through JNI's table of functions, where we wait for it. */
#include "agent.h"
#include "bench/channel.h"
#include "bench/thread_meters.h"

#include <classfile_constants.h>
#include <fcntl.h>
#include <string.h>

static int channel;
static JNIEnv *launcher; /* its thread's */
static jniNativeInterface *originals;

static bool is_main(JNIEnv *env, jmethodID method) {
    jint depth;
    return env == launcher && !(*th_jvmti)->GetFrameCount(th_jvmti, NULL, &depth) && depth == 0 &&
           th_method_is_named(method, "main");
}

static void take_over(JNIEnv *env, jclass class, jmethodID method, va_list arguments) {
    (*th_jvmti)->SetJNIFunctionTable(th_jvmti, originals);
    if (th_method_is_of(env, method, "Lcom/sun/tools/javac/launcher/")) {
        th_channel_send(channel, json_pack("{s:s}", "error",
                                           "each run of a source file would compile it; compile it "
                                           "with javac, and name its class"));
        return;
    }
    char *signature;
    jint modifiers;
    if ((*th_jvmti)->GetMethodName(th_jvmti, method, NULL, &signature, NULL) ||
        (*th_jvmti)->GetMethodModifiers(th_jvmti, method, &modifiers))
        return;
    jobjectArray words = strcmp(signature, "()V") == 0 ? NULL : va_arg(arguments, jobjectArray);
    th_runs_serve(env, channel,
                  (struct th_main){class, signature, modifiers & JVM_ACC_STATIC, words});
}

static void JNICALL call_static(JNIEnv *env, jclass class, jmethodID method, ...) {
    va_list arguments;
    va_start(arguments, method);
    if (is_main(env, method))
        take_over(env, class, method, arguments);
    else
        originals->CallStaticVoidMethodV(env, class, method, arguments);
    va_end(arguments);
}

/* Since JDK 25, main need not be static. */
static void JNICALL call_instance(JNIEnv *env, jobject object, jmethodID method, ...) {
    va_list arguments;
    va_start(arguments, method);
    if (is_main(env, method))
        take_over(env, (*env)->GetObjectClass(env, object), method, arguments);
    else
        originals->CallVoidMethodV(env, object, method, arguments);
    va_end(arguments);
}

static void JNICALL on_thread_start(UNUSED jvmtiEnv *jvmti, JNIEnv *env, UNUSED jthread thread) {
    if (env != launcher)
        th_thread_meters_join();
}

static void JNICALL on_thread_end(jvmtiEnv *jvmti, UNUSED JNIEnv *env, jthread thread) {
    jvmtiThreadInfo info = {0};
    (*jvmti)->GetThreadInfo(jvmti, thread, &info);
    th_thread_meters_leave(!info.is_daemon);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)info.name);
}

/* The Java threads from before now are the JVM's. */
static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *env, UNUSED jthread thread) {
    static const jvmtiEvent events[] = {JVMTI_EVENT_THREAD_START, JVMTI_EVENT_THREAD_END};
    jniNativeInterface *table; /* which may be longer than our header knows */
    launcher = env;
    if (!th_agent_listen(events, LENGTH(events)) ||
        (*jvmti)->GetJNIFunctionTable(jvmti, &originals) ||
        (*jvmti)->GetJNIFunctionTable(jvmti, &table))
        (*env)->FatalError(env, "tallyho cannot watch this JVM's threads and calls");
    else {
        table->CallStaticVoidMethod = call_static;
        table->CallVoidMethod = call_instance;
        (*jvmti)->SetJNIFunctionTable(jvmti, table);
        (*jvmti)->Deallocate(jvmti, (unsigned char *)table);
    }
}

bool th_launch_start(int descriptor) {
    static const jvmtiEvent events[] = {JVMTI_EVENT_VM_INIT, JVMTI_EVENT_NATIVE_METHOD_BIND};
    jvmtiCapabilities needs = {.can_generate_native_method_bind_events = 1, .can_signal_thread = 1};
    jvmtiEventCallbacks callbacks = {.VMInit = on_start,
                                     .ThreadStart = on_thread_start,
                                     .ThreadEnd = on_thread_end,
                                     .NativeMethodBind = th_exits_on_bind};
    channel = descriptor;
    th_streams_keep();
    return fcntl(channel, F_SETFD, FD_CLOEXEC) == 0 &&
           !(*th_jvmti)->AddCapabilities(th_jvmti, &needs) &&
           !(*th_jvmti)->SetEventCallbacks(th_jvmti, &callbacks, sizeof callbacks) &&
           th_agent_listen(events, LENGTH(events));
}
