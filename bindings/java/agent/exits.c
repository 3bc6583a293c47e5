/* Every way to exit from Java leads through two native methods of java.lang.Shutdown, which we bind
 * to our own: beforeHalt(), and then halt0(status). Between them come the shutdown hooks, unless
 * the JDK's VM.initLevel says that they have run already. So we have it say that for a while. */
#include "agent.h"

enum { SHUT_DOWN_LEVEL = 5 };

static void(JNICALL *real_before_halt)(JNIEnv *, jclass);
static void(JNICALL *real_halt)(JNIEnv *, jclass, jint);
static void (*on_exit_call)(JNIEnv *env, jint status); /* NULL while exits are real */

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

static void stop_diverting(JNIEnv *env) {
    if (__atomic_exchange_n(&on_exit_call, NULL, __ATOMIC_ACQ_REL))
        th_exits_reset(env);
    th_streams_restore();
}

static void JNICALL before_halt(JNIEnv *env, jclass class) {
    if (ACQUIRE(on_exit_call) && comes_from_runtime(env)) {
        (*env)->SetStaticIntField(env, vm, level, SHUT_DOWN_LEVEL);
        return;
    }
    stop_diverting(env);
    real_before_halt(env, class);
}

static void JNICALL halt(JNIEnv *env, jclass class, jint status) {
    void (*handler)(JNIEnv *, jint) = ACQUIRE(on_exit_call);
    if (handler)
        handler(env, status);
    else
        real_halt(env, class, status);
}

void JNICALL th_exits_on_bind(UNUSED jvmtiEnv *jvmti, JNIEnv *env, UNUSED jthread thread,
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

bool th_exits_divert(JNIEnv *env, void (*handler)(JNIEnv *env, jint status)) {
    jclass shutdown = (*env)->FindClass(env, "java/lang/Shutdown");
    if (!shutdown || !(*env)->GetStaticMethodID(env, shutdown, "beforeHalt", "()V") ||
        !(*env)->GetStaticMethodID(env, shutdown, "halt0", "(I)V") ||
        !(vm = (*env)->FindClass(env, "jdk/internal/misc/VM")) ||
        !(level = (*env)->GetStaticFieldID(env, vm, "initLevel", "I")))
        return false;
    vm = (*env)->NewGlobalRef(env, vm);
    running_level = (*env)->GetStaticIntField(env, vm, level);
    PUBLISH(on_exit_call, handler);
    return true;
}

void th_exits_reset(JNIEnv *env) {
    (*env)->SetStaticIntField(env, vm, level, running_level);
}

void th_exits_really(JNIEnv *env) {
    stop_diverting(env);
    jclass system = (*env)->FindClass(env, "java/lang/System");
    jmethodID method = system ? (*env)->GetStaticMethodID(env, system, "exit", "(I)V") : NULL;
    if (method)
        (*env)->CallStaticVoidMethod(env, system, method, 0);
}
