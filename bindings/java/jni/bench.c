#include "bench/batch.h"
#include "glue.h"

#include <stdlib.h>

/* It lasts for the one native call that does all the runs. */
struct task {
    JNIEnv *env;
    jobject object;
    jmethodID set_up, repeat;
};

static void set_up(void *data) {
    const struct task *task = data;
    JNIEnv *env = task->env;
    if (!(*env)->ExceptionCheck(env))
        (*env)->CallVoidMethod(env, task->object, task->set_up);
}

static int repeat(void *data, uint64_t calls) {
    const struct task *task = data;
    JNIEnv *env = task->env;
    if (!(*env)->ExceptionCheck(env))
        (*env)->CallVoidMethod(env, task->object, task->repeat, (jlong)calls);
    return (*env)->ExceptionCheck(env) ? FAIL(ECANCELED, "a task threw an exception") : 0;
}

NATIVE(jlong, benchOpen, jbyteArray event_list, jlong runs, jlong budget_ns, jlong calls,
       jbyteArray cpu_list, jboolean is_cold, jlong pollute_bytes) {
    AUTO_TEXT *events = th_jni_text(env, event_list);
    AUTO_TEXT *cpus = th_jni_text(env, cpu_list);
    tallyho_conditions_options conditions = {sizeof conditions, cpus, is_cold,
                                             .pollute_bytes = (size_t)pollute_bytes};
    tallyho_bench_options options = {sizeof options,           events,
                                     (uint64_t)runs,           .budget_ns = (uint64_t)budget_ns,
                                     .calls = (uint64_t)calls, .conditions = &conditions};
    tallyho_bench *bench;
    return tallyho_bench_open(&bench, &options) ?: (jlong)bench;
}

NATIVE(void, benchClose, jlong bench) {
    tallyho_bench_close(pointer(bench));
}

static int add_task(JNIEnv *env, tallyho_bench *bench, jbyteArray bytes, bool has_setup,
                    struct task *task) {
    AUTO_TEXT *name = th_jni_text(env, bytes);
    jclass class = (*env)->GetObjectClass(env, task->object);
    if (!(task->set_up = (*env)->GetMethodID(env, class, "setUp", "()V")) ||
        !(task->repeat = (*env)->GetMethodID(env, class, "repeat", "(J)V")))
        return FAIL(ENOENT, "a task lacks its methods");
    return th_bench_add_loop(bench, name, repeat, has_setup ? set_up : NULL, task);
}

NATIVE(jint, benchRun, jlong bench, jobjectArray names, jobjectArray objects,
       jbooleanArray have_setups) {
    enum { REFERENCES_EACH = 3 };
    jsize count = (*env)->GetArrayLength(env, objects);
    struct task *tasks = calloc((size_t)count + 1, sizeof *tasks);
    int status =
        tasks && (*env)->EnsureLocalCapacity(env, REFERENCES_EACH * count) == 0 ? 0 : FAIL_MEMORY();
    for (jsize i = 0; i < count && status == 0; i++) {
        jboolean has_setup;
        (*env)->GetBooleanArrayRegion(env, have_setups, i, 1, &has_setup);
        tasks[i] = (struct task){env, .object = (*env)->GetObjectArrayElement(env, objects, i)};
        status = add_task(env, pointer(bench), (*env)->GetObjectArrayElement(env, names, i),
                          has_setup, &tasks[i]);
    }
    status = status ?: tallyho_bench_run(pointer(bench));
    free(tasks);
    return status;
}

NATIVE(jbyteArray, benchGet, jlong bench, jint task, jbyteArray name, jdoubleArray numbers) {
    AUTO_TEXT *event = th_jni_text(env, name);
    tallyho_bench_figure figure = {.size = sizeof figure};
    if (tallyho_bench_get(pointer(bench), (size_t)task, event, &figure) < 0)
        return NULL;
    double each[] = {figure.median,    figure.min,        figure.max,         figure.ratio,
                     figure.ratio_low, figure.ratio_high, (double)figure.runs};
    (*env)->SetDoubleArrayRegion(env, numbers, 0, LENGTH(each), each);
    return th_jni_texts(env, (const char *[]){figure.source, figure.unit, figure.verdict, NULL});
}

static int write_bench(const void *bench, FILE *stream, tallyho_format format) {
    return tallyho_bench_write(bench, stream, format);
}

NATIVE(jbyteArray, benchWrite, jlong bench, jint format) {
    return th_jni_written(env, write_bench, pointer(bench), format);
}

NATIVE(jint, benchSave, jlong bench, jbyteArray file) {
    AUTO_TEXT *path = th_jni_text(env, file);
    return tallyho_bench_save(pointer(bench), path);
}
