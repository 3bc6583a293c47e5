/* Runs a Java program's main again and again in one JVM. */
#include "agent.h"
#include "bench/channel.h"
#include "bench/thread_meters.h"

#include <classfile_constants.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>
#include <unistd.h>

/* ---- Standard streams ---- */

static int kept[3];

static void streams_keep(void) {
    for (int stream = 0; stream < 3; stream++)
        kept[stream] = fcntl(stream, F_DUPFD_CLOEXEC, 3);
}

static void streams_restore(void) {
    for (int stream = 0; stream < 3; stream++)
        dup2(kept[stream], stream);
}

/* A device can be neither rewound nor emptied, and needs neither. */
static void streams_rewind(bool empties_output) {
    lseek(kept[STDIN_FILENO], 0, SEEK_SET);
    if (empties_output && ftruncate(kept[STDOUT_FILENO], 0) == 0)
        lseek(kept[STDOUT_FILENO], 0, SEEK_SET);
}

static void streams_mute(void) {
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
}

/* ---- Exits ----
 * Every way to exit from Java leads through two native methods of java.lang.Shutdown, which we bind
 * to our own: beforeHalt(), and then halt0(status). Between them come the shutdown hooks, unless
 * the JDK's VM.initLevel says that they have run already. So we have it say that for a while. */

enum { SHUT_DOWN_LEVEL = 5 };

static void(JNICALL *real_before_halt)(JNIEnv *, jclass);
static void(JNICALL *real_halt)(JNIEnv *, jclass, jint);
static void (*exit_handler)(JNIEnv *env, jint status); /* NULL while exits are real */

static jclass vm;
static jfieldID level;
static jint running_level;

/* The JVM's handlers of SIGINT and SIGTERM call Shutdown directly. */
static bool comes_from_runtime(JNIEnv *env) {
    jvmtiFrameInfo frames[2];
    jint count = 0;
    (*th_jvmti)->GetStackTrace(th_jvmti, NULL, 1, LENGTH(frames), frames, &count);
    for (jint i = 0; i < count; i++)
        if (th_method_is_of(env, frames[i].method, "Ljava/lang/Runtime;"))
            return true;
    return false;
}

/* Undoes what a diverted exit has changed in the JVM. */
static void exits_reset(JNIEnv *env) {
    (*env)->SetStaticIntField(env, vm, level, running_level);
}

static void stop_diverting(JNIEnv *env) {
    if (__atomic_exchange_n(&exit_handler, NULL, __ATOMIC_ACQ_REL))
        exits_reset(env);
    streams_restore();
}

static void JNICALL before_halt(JNIEnv *env, jclass class) {
    if (ACQUIRE(exit_handler) && comes_from_runtime(env)) {
        (*env)->SetStaticIntField(env, vm, level, SHUT_DOWN_LEVEL);
        return;
    }
    stop_diverting(env);
    real_before_halt(env, class);
}

static void JNICALL halt(JNIEnv *env, jclass class, jint status) {
    void (*handler)(JNIEnv *, jint) = ACQUIRE(exit_handler);
    if (handler)
        handler(env, status);
    else
        real_halt(env, class, status);
}

static void JNICALL exits_on_bind(UNUSED jvmtiEnv *jvmti, JNIEnv *env, UNUSED jthread thread,
                                  jmethodID method, void *address, void **new_address) {
    if (!env)
        return;
    bool is_halt = th_method_is_named(method, "halt0");
    if (!(is_halt || th_method_is_named(method, "beforeHalt")) ||
        !th_method_is_of(env, method, "Ljava/lang/Shutdown;"))
        return;
    if (is_halt)
        real_halt = address;
    else
        real_before_halt = address;
    *new_address = is_halt ? (void *)halt : (void *)before_halt;
}

/* From now on, the program's exits call `handler`, which must throw. False if this JDK's insides
 * are not as we know them, with an exception pending. */
static bool exits_divert(JNIEnv *env, void (*handler)(JNIEnv *env, jint status)) {
    jclass shutdown = (*env)->FindClass(env, "java/lang/Shutdown");
    if (!shutdown || !(*env)->GetStaticMethodID(env, shutdown, "beforeHalt", "()V") ||
        !(*env)->GetStaticMethodID(env, shutdown, "halt0", "(I)V") ||
        !(vm = (*env)->FindClass(env, "jdk/internal/misc/VM")) ||
        !(level = (*env)->GetStaticFieldID(env, vm, "initLevel", "I")))
        return false;
    vm = (*env)->NewGlobalRef(env, vm);
    running_level = (*env)->GetStaticIntField(env, vm, level);
    PUBLISH(exit_handler, handler);
    return true;
}

/* Runs the shutdown hooks, and ends the JVM. */
static void exits_really(JNIEnv *env) {
    stop_diverting(env);
    jclass system = (*env)->FindClass(env, "java/lang/System");
    jmethodID method = system ? (*env)->GetStaticMethodID(env, system, "exit", "(I)V") : NULL;
    if (method)
        (*env)->CallStaticVoidMethod(env, system, method, 0);
}

/* ---- Runs ----
 * Makes the runs that tallyho asks for, with Program.java. */

struct th_main {
    jclass class;
    const char *signature;
    bool is_static;
    jobjectArray arguments;
};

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
    streams_mute();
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

static struct th_jvm_reply failure(JNIEnv *env, const char *text) {
    streams_restore();
    if ((*env)->ExceptionCheck(env))
        (*env)->ExceptionDescribe(env);
    return (struct th_jvm_reply){.error = text ?: "out of memory"};
}

static bool flag(JNIEnv *env, const char *name) {
    return (*env)->GetBooleanField(env, program, (*env)->GetFieldID(env, program_class, name, "Z"));
}

static struct th_jvm_reply run(JNIEnv *env, const struct th_jvm_request *request,
                               struct th_arena *arena) {
    struct th_thread_meters_run wanted = {
        request->events.text, request->is_translated, {request->is_cold, request->pollute_bytes}};
    if (th_thread_meters_plan(&wanted, groups) < 0)
        return failure(env, th_text(arena, tallyho_error()));
    streams_restore();
    streams_rewind(request->empties_output);
    jstring why = (*env)->CallObjectMethod(env, program, run_once, request->has_fresh_loader,
                                           (jlong)request->unwind_ns);
    if ((*env)->ExceptionCheck(env))
        return failure(env, "cannot start a run, because of the exception above");
    if (why)
        return failure(env, (*env)->GetStringUTFChars(env, why, NULL));
    exits_reset(env);
    jint status =
        (*env)->GetIntField(env, program, (*env)->GetFieldID(env, program_class, "status", "I"));
    struct th_jvm_reply reply = {.status = th_number(status),
                                 .threw = flag(env, "hasThrown"),
                                 .others_threw = flag(env, "haveOthersThrown"),
                                 .threads_left = flag(env, "hasLeftThreads")};
    if (TH_NEW(arena, reply.run))
        *reply.run = th_thread_meters_figures(arena);
    return reply;
}

/* Makes runs until it is told to stop, and then ends the JVM. */
static void runs_serve(JNIEnv *env, int channel, struct th_main found) {
    entry = found;
    struct th_arena arena = {0};
    struct th_jvm_reply reply = {0};
    if (!make_program(env) || !exits_divert(env, on_exit_call))
        reply = failure(
            env, "cannot run main many times in this JVM; use one based on OpenJDK 11 or later");
    size_t length;
    for (void *request;
         th_channel_reply(channel, &reply) && (request = th_channel_receive(channel, &length));
         free(request)) {
        th_arena_free(&arena);
        reply = run(env, request, &arena);
    }
    th_arena_free(&arena);
    exits_really(env);
}

/* ---- The launch ----
 * The JDK's own launcher reads the options, the manifest or the module, and finds main, or says why
 * it cannot. It then calls main through JNI's table of functions, where we wait for it. */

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
        const char *error =
            "each run of a source file would compile it; compile it with javac, and name its class";
        th_channel_reply(channel, &(struct th_jvm_reply){.error = error});
        return;
    }
    char *signature;
    jint modifiers;
    if ((*th_jvmti)->GetMethodName(th_jvmti, method, NULL, &signature, NULL) ||
        (*th_jvmti)->GetMethodModifiers(th_jvmti, method, &modifiers))
        return;
    jobjectArray words = strcmp(signature, "()V") == 0 ? NULL : va_arg(arguments, jobjectArray);
    runs_serve(env, channel, (struct th_main){class, signature, modifiers & JVM_ACC_STATIC, words});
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
                                     .NativeMethodBind = exits_on_bind};
    channel = descriptor;
    streams_keep();
    return fcntl(channel, F_SETFD, FD_CLOEXEC) == 0 &&
           !(*th_jvmti)->AddCapabilities(th_jvmti, &needs) &&
           !(*th_jvmti)->SetEventCallbacks(th_jvmti, &callbacks, sizeof callbacks) &&
           th_agent_listen(events, LENGTH(events));
}
