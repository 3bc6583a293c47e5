#include "agent.h"

#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* ---- Names of compiled code ----
 * Lists the JVM's code as it is made, so that the names are there however the JVM ends. */

static int map = -1;

/* JVMTI spells a character beyond U+FFFF as two surrogates of three bytes each. */
static void mend_surrogates(unsigned char *text) {
    unsigned char *to = text;
    while (*text) {
        if (text[0] != 0xed || (text[1] & 0xf0) != 0xa0 || !text[2] || text[3] != 0xed ||
            !text[4] || !text[5]) {
            *to++ = *text++;
            continue;
        }
        unsigned code = 0x10000 + ((text[1] & 0xfU) << 16 | (text[2] & 0x3fU) << 10 |
                                   (text[4] & 0xfU) << 6 | (text[5] & 0x3fU));
        *to++ = (unsigned char)(0xf0 | code >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *to++ = (unsigned char)(0x80 | (code >> shift & 0x3f));
        text += 6;
    }
    *to = '\0';
}

/* One write for each line, since any thread may be here. */
static void list(const void *start, jint bytes, char *name) {
    mend_surrogates((unsigned char *)name);
    for (char *at = name; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    dprintf(map, "%" PRIxPTR " %x %s\n", (uintptr_t)start, (unsigned)bytes, name);
}

static void JNICALL on_stub(UNUSED jvmtiEnv *jvmti, const char *name, const void *start,
                            jint bytes) {
    char copy[256];
    snprintf(copy, sizeof copy, "%s", name);
    list(start, bytes, copy);
}

/* The class "Lcom/example/Main;" and the method "run" make com.example.Main.run. */
static void JNICALL on_method(jvmtiEnv *jvmti, jmethodID method, jint bytes, const void *start,
                              UNUSED jint place_count, UNUSED const jvmtiAddrLocationMap *places,
                              UNUSED const void *details) {
    char *name = NULL, *owner = NULL, whole[2048];
    jclass class;
    if (!(*jvmti)->GetMethodName(jvmti, method, &name, NULL, NULL) &&
        !(*jvmti)->GetMethodDeclaringClass(jvmti, method, &class) &&
        !(*jvmti)->GetClassSignature(jvmti, class, &owner, NULL)) {
        for (char *at = owner; (at = strchr(at, '/'));)
            *at = '.';
        snprintf(whole, sizeof whole, "%.*s.%s", (int)strlen(owner) - 2, owner + 1, name);
        list(start, bytes, whole);
    }
    (*jvmti)->Deallocate(jvmti, (unsigned char *)name);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)owner);
}

/* News of the first methods comes too early for us, and news of the last may be still on its way.
 */
static void JNICALL list_all(jvmtiEnv *jvmti, UNUSED JNIEnv *env) {
    (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_DYNAMIC_CODE_GENERATED);
    (*jvmti)->GenerateEvents(jvmti, JVMTI_EVENT_COMPILED_METHOD_LOAD);
}

static void JNICALL on_start(jvmtiEnv *jvmti, JNIEnv *env, UNUSED jthread thread) {
    list_all(jvmti, env);
}

/* Writes /tmp/perf-PID.map.
 * Anyone can write to /tmp, so the file must be a new one. */
static bool names_start(void) {
    static const jvmtiEvent events[] = {JVMTI_EVENT_COMPILED_METHOD_LOAD,
                                        JVMTI_EVENT_DYNAMIC_CODE_GENERATED, JVMTI_EVENT_VM_INIT,
                                        JVMTI_EVENT_VM_DEATH};
    jvmtiCapabilities needs = {.can_generate_compiled_method_load_events = 1};
    jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = on_method,
                                     .DynamicCodeGenerated = on_stub,
                                     .VMInit = on_start,
                                     .VMDeath = list_all};
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    unlink(path);
    map = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (map < 0 || (*th_jvmti)->AddCapabilities(th_jvmti, &needs) ||
        (*th_jvmti)->SetEventCallbacks(th_jvmti, &callbacks, sizeof callbacks) ||
        !th_agent_listen(events, LENGTH(events)))
        return false;
    list_all(th_jvmti, NULL); /* in a JVM that is running already */
    return true;
}

/* ---- Loading the agent ---- */

jvmtiEnv *th_jvmti;

bool th_agent_listen(const jvmtiEvent *events, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((*th_jvmti)->SetEventNotificationMode(th_jvmti, JVMTI_ENABLE, events[i], NULL))
            return false;
    return true;
}

bool th_method_is_named(jmethodID method, const char *name) {
    char *own = NULL;
    (*th_jvmti)->GetMethodName(th_jvmti, method, &own, NULL, NULL);
    bool is_same = own && strcmp(own, name) == 0;
    (*th_jvmti)->Deallocate(th_jvmti, (unsigned char *)own);
    return is_same;
}

bool th_method_is_of(JNIEnv *env, jmethodID method, const char *class_prefix) {
    jclass class;
    char *own = NULL;
    if ((*th_jvmti)->GetMethodDeclaringClass(th_jvmti, method, &class))
        return false;
    (*th_jvmti)->GetClassSignature(th_jvmti, class, &own, NULL);
    bool is_same = own && strncmp(own, class_prefix, strlen(class_prefix)) == 0;
    (*th_jvmti)->Deallocate(th_jvmti, (unsigned char *)own);
    (*env)->DeleteLocalRef(env, class);
    return is_same;
}

/* A program is still worth running without the names of its methods. */
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, UNUSED void *reserved) {
    uint64_t channel;
    bool has_tools = (*vm)->GetEnv(vm, (void **)&th_jvmti, JVMTI_VERSION_1_2) == JNI_OK;
    if (!options || !th_parse_number(options, &channel) || channel > INT_MAX) {
        if (!has_tools || !names_start())
            th_complain("cannot list the JVM's code in /tmp, so Java methods will have no names");
        return JNI_OK;
    }
    if (has_tools && th_launch_start((int)channel))
        return JNI_OK;
    th_complain("this JVM lacks the tool interface that tallyho needs; use one based on HotSpot");
    return JNI_ERR;
}

/* For `jcmd PID JVMTI.agent_load`. */
JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, UNUSED char *options, UNUSED void *reserved) {
    return th_jvmti ? JNI_OK : Agent_OnLoad(vm, NULL, NULL);
}
