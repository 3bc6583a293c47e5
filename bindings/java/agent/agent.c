#include "agent.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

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
        if (!has_tools || !th_names_start())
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
