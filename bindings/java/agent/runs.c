/* Makes the runs that tallyho asks for, with Program.java. */
#include "agent.h"
#include "bench/channel.h"
#include "bench/thread_meters.h"
#include "result/document.h"

#include <tallyho.h>

extern const jbyte th_program_class[], th_program_class_end[];
__asm__(".pushsection .rodata\n"
        ".hidden th_program_class, th_program_class_end\n"
        "th_program_class: .incbin \"" PROGRAM_CLASS_FILE "\"\n"
        "th_program_class_end:\n"
        ".popsection");

/* By the names that HotSpot gives them. The serial collector works on the VM thread. */
static const struct th_thread_group groups[THREAD_GROUPS] = {
    {"compiler",
     (const char *const[]){"C1 Compiler", "C2 Compiler", "JVMCI", "Sweeper thread", NULL}},
    {"collector", (const char *const[]){"GC ", "G1 ", "VM Thread", "ZWorker", "ZDriver",
                                        "ZDirector", "ZStat", "ZUn", "XWorker", "XDriver",
                                        "RuntimeWorker", "Shenandoah", "CMS ", "ParGC", "StrDedup",
                                        "StringDedup", "Reference Handl", "Finalizer", NULL}},
    {"other", (const char *const[]){"", NULL}},
};

static struct th_main entry;
static jclass program_class;
static jobject program;
static jmethodID run_once, load, note_exception, exit_run;

static void invoke(JNIEnv *env, jclass class, jobjectArray arguments) {
    if (entry.is_static) {
        jmethodID method = (*env)->GetStaticMethodID(env, class, "main", entry.signature);
        if (method)
            (*env)->CallStaticVoidMethod(env, class, method, arguments);
        return;
    }
    jmethodID method = (*env)->GetMethodID(env, class, "main", entry.signature);
    jmethodID constructor = method ? (*env)->GetMethodID(env, class, "<init>", "()V") : NULL;
    jobject object = constructor ? (*env)->NewObject(env, class, constructor) : NULL;
    if (!(*env)->ExceptionCheck(env))
        (*env)->CallVoidMethod(env, object, method, arguments);
}

static void JNICALL call_main(JNIEnv *env, UNUSED jclass caller, jobject loader,
                              jobjectArray arguments) {
    th_thread_meters_start();
    jclass class = loader ? (*env)->CallObjectMethod(env, program, load, loader) : entry.class;
    if (!(*env)->ExceptionCheck(env))
        invoke(env, class, arguments);
    th_thread_meters_leave(true);
    jthrowable exception = (*env)->ExceptionOccurred(env);
    if (!exception)
        return;
    (*env)->ExceptionClear(env);
    (*env)->CallVoidMethod(env, program, note_exception);
    if (!(*env)->ExceptionCheck(env))
        (*env)->Throw(env, exception);
}

static void JNICALL stop_counting(UNUSED JNIEnv *env, UNUSED jclass caller) {
    th_thread_meters_stop(false);
}

static void JNICALL reopen(JNIEnv *env, UNUSED jclass caller, jobject descriptor, jint number) {
    jclass class = (*env)->GetObjectClass(env, descriptor);
    jfieldID own_number = (*env)->GetFieldID(env, class, "fd", "I");
    jfieldID is_closed = own_number ? (*env)->GetFieldID(env, class, "closed", "Z") : NULL;
    if (is_closed) {
        (*env)->SetIntField(env, descriptor, own_number, number);
        (*env)->SetBooleanField(env, descriptor, is_closed, JNI_FALSE);
    }
}

static bool is_in_state(jthread thread, jint state) {
    jint states = 0;
    (*th_jvmti)->GetThreadState(th_jvmti, thread, &states);
    return states & state;
}

static jboolean JNICALL is_parked(UNUSED JNIEnv *env, UNUSED jclass caller, jthread thread) {
    return is_in_state(thread, JVMTI_THREAD_STATE_PARKED);
}

static jboolean JNICALL throw_in(UNUSED JNIEnv *env, UNUSED jclass caller, jthread thread,
                                 jobject error) {
    (*th_jvmti)->StopThread(th_jvmti, thread, error);
    return !is_in_state(thread, JVMTI_THREAD_STATE_IN_NATIVE);
}

/* The program would have done no more, so what it does from here on is neither counted nor shown.
 */
static void on_exit_call(JNIEnv *env, jint status) {
    th_thread_meters_stop(true);
    th_streams_mute();
    (*env)->CallVoidMethod(env, program, exit_run, status);
}

static bool make_program(JNIEnv *env) {
    JNINativeMethod natives[] = {
        {(char *)"callMain", (char *)"(Ljava/lang/ClassLoader;[Ljava/lang/String;)V", call_main},
        {(char *)"stopCounting", (char *)"()V", stop_counting},
        {(char *)"reopen", (char *)"(Ljava/io/FileDescriptor;I)V", reopen},
        {(char *)"isParked", (char *)"(Ljava/lang/Thread;)Z", is_parked},
        {(char *)"throwIn", (char *)"(Ljava/lang/Thread;Ljava/lang/Error;)Z", throw_in}};
    jvmtiThreadInfo thread = {0};
    (*th_jvmti)->GetThreadInfo(th_jvmti, NULL, &thread);
    jclass class = (*env)->DefineClass(
        env, "tallyho/agent/Program", thread.context_class_loader, th_program_class,
        (jsize)((uintptr_t)th_program_class_end - (uintptr_t)th_program_class));
    jmethodID constructor;
    if (!class || (*env)->RegisterNatives(env, class, natives, LENGTH(natives)) != 0 ||
        !(constructor = (*env)->GetMethodID(env, class, "<init>",
                                            "(Ljava/lang/Class;[Ljava/lang/String;)V")) ||
        !(run_once = (*env)->GetMethodID(env, class, "runOnce", "(ZJ)Ljava/lang/String;")) ||
        !(load = (*env)->GetMethodID(env, class, "load",
                                     "(Ljava/lang/ClassLoader;)Ljava/lang/Class;")) ||
        !(note_exception = (*env)->GetMethodID(env, class, "noteException", "()V")) ||
        !(exit_run = (*env)->GetMethodID(env, class, "exit", "(I)V")))
        return false;
    jobject made = (*env)->NewObject(env, class, constructor, entry.class, entry.arguments);
    if ((*env)->ExceptionCheck(env))
        return false;
    program_class = class;
    program = (*env)->NewGlobalRef(env, made);
    entry.class = (*env)->NewGlobalRef(env, entry.class);
    return true;
}

static json_t *failure(JNIEnv *env, const char *text) {
    th_streams_restore();
    if ((*env)->ExceptionCheck(env))
        (*env)->ExceptionDescribe(env);
    return json_pack("{s:o}", "error", th_json_text(text ?: "out of memory"));
}

static bool flag(JNIEnv *env, const char *name) {
    return (*env)->GetBooleanField(env, program, (*env)->GetFieldID(env, program_class, name, "Z"));
}

static int plan(const json_t *request) {
    struct th_thread_meters_run wanted = {th_json_get_text(request, "events"),
                                          json_is_true(json_object_get(request, "translated")),
                                          {json_is_true(json_object_get(request, "cold")),
                                           th_json_get_whole(request, "pollute_bytes")}};
    return th_thread_meters_plan(&wanted, groups);
}

static json_t *run(JNIEnv *env, const json_t *request) {
    if (plan(request) < 0)
        return failure(env, tallyho_error());
    th_streams_restore();
    th_streams_rewind(json_is_true(json_object_get(request, "empties_output")));
    jstring why = (*env)->CallObjectMethod(env, program, run_once,
                                           json_is_true(json_object_get(request, "fresh_loader")),
                                           (jlong)th_json_get_whole(request, "unwind_ns"));
    if ((*env)->ExceptionCheck(env))
        return failure(env, "cannot start a run, because of the exception above");
    if (why)
        return failure(env, (*env)->GetStringUTFChars(env, why, NULL));
    th_exits_reset(env);
    json_t *counts, *own_threads;
    th_thread_meters_figures(&counts, &own_threads);
    jint status =
        (*env)->GetIntField(env, program, (*env)->GetFieldID(env, program_class, "status", "I"));
    return json_pack("{s:i, s:b, s:b, s:b, s:o, s:o}", "status", status, "threw",
                     flag(env, "hasThrown"), "others_threw", flag(env, "haveOthersThrown"),
                     "threads_left", flag(env, "hasLeftThreads"), "counts", counts, "jvm",
                     own_threads);
}

void th_runs_serve(JNIEnv *env, int channel, struct th_main found) {
    entry = found;
    json_t *reply =
        make_program(env) && th_exits_divert(env, on_exit_call)
            ? json_object()
            : failure(
                  env,
                  "cannot run main many times in this JVM; use one based on OpenJDK 11 or later");
    for (json_t *request; th_channel_send(channel, reply) &&
                          json_object_size(request = th_channel_receive(channel));) {
        reply = run(env, request);
        json_decref(request);
    }
    th_exits_really(env);
}
