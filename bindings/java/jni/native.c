/* The native methods of tallyho.Native. */
#include "base/error.h"
#include "base/shortage.h"
#include "base/uncounted.h"
#include "bench/batch.h"

#include <jni.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- Glue ----
 * What the native methods of tallyho.Native share. They keep nothing of any class, since several
 * class loaders may call them. Java checks each handle's thread, and that it is still open. */

/* Declares and begins the method `name`, whose parameters follow, each after a comma. */
#define NATIVE(type, name, ...)                                                                    \
    JNIEXPORT type JNICALL Java_tallyho_Native_##name(JNIEnv *env, jclass caller, ##__VA_ARGS__);  \
    JNIEXPORT type JNICALL Java_tallyho_Native_##name(                                             \
        __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jclass caller, ##__VA_ARGS__)

/* The same for one that runs none of the program's code, and so is left out of translated counts.
 */
#define UNCOUNTED_NATIVE(type, ...) NATIVE(UNCOUNTED type, __VA_ARGS__)

static inline void *pointer(jlong handle) {
    return (void *)(uintptr_t)handle;
}

static void jni_free_text(char **text);

#define AUTO_TEXT __attribute__((cleanup(jni_free_text))) char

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

/* A copy of text from Java, which has its NUL. NULL for NULL, and without memory. */
static char *jni_text(JNIEnv *env, jbyteArray bytes) {
    jsize length = bytes ? (*env)->GetArrayLength(env, bytes) : 0;
    char *text = length ? malloc((size_t)length) : NULL;
    if (text)
        (*env)->GetByteArrayRegion(env, bytes, 0, length, (jbyte *)text);
    return text;
}

static void jni_free_text(char **text) {
    free(*text);
}

static jbyteArray array_of(JNIEnv *env, const char *bytes, size_t length) {
    jbyteArray array = (*env)->NewByteArray(env, (jsize)length);
    if (array)
        (*env)->SetByteArrayRegion(env, array, 0, (jsize)length, (const jbyte *)bytes);
    return array;
}

/* Gives Java what `write` writes, or NULL if that fails. */
static jbyteArray jni_written(JNIEnv *env, int (*write)(const void *, FILE *, tallyho_format),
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

/* Gives Java these texts, each with its NUL. The list ends with NULL. */
static jbyteArray jni_texts(JNIEnv *env, const char *const *texts) {
    return jni_written(env, write_texts, texts, 0);
}

NATIVE(jbyteArray, error) {
    return array_of(env, tallyho_error(), strlen(tallyho_error()));
}

NATIVE(jlong, addressOf, jobject buffer) {
    return (jlong)(*env)->GetDirectBufferAddress(env, buffer);
}

/* ---- Counters ---- */

UNCOUNTED_NATIVE(jlong, countersOpen, jbyteArray list, jboolean allows_unavailable) {
    AUTO_TEXT *events = jni_text(env, list);
    tallyho_counters *set;
    tallyho_counters_options options = {sizeof options, .allow_unavailable = allows_unavailable};
    return tallyho_counters_open(&set, events, &options) ?: (jlong)set;
}

UNCOUNTED_NATIVE(void, countersClose, jlong set) {
    tallyho_counters_close(pointer(set));
}

UNCOUNTED_NATIVE(jint, countersSize, jlong set) {
    return (jint)tallyho_counters_size(pointer(set));
}

UNCOUNTED_NATIVE(jint, countersRead, jlong set, jlong values) {
    return tallyho_counters_read(pointer(set), pointer(values));
}

UNCOUNTED_NATIVE(jint, countersDifference, jlong set, jlong values) {
    return tallyho_counters_difference(pointer(set), pointer(values));
}

UNCOUNTED_NATIVE(jint, countersStart, jlong set) {
    return tallyho_counters_start(pointer(set));
}

UNCOUNTED_NATIVE(jint, countersStop, jlong set) {
    return tallyho_counters_stop(pointer(set));
}

UNCOUNTED_NATIVE(jint, countersReset, jlong set) {
    return tallyho_counters_reset(pointer(set));
}

UNCOUNTED_NATIVE(jbyteArray, countersDescribe, jlong set, jint index, jdoubleArray coverage) {
    tallyho_event_info info = {.size = sizeof info};
    if (tallyho_counters_describe(pointer(set), (size_t)index, &info) < 0)
        return NULL;
    (*env)->SetDoubleArrayRegion(env, coverage, 0, 1, &info.coverage);
    return jni_texts(env, (const char *[]){info.name, info.source, info.unit, info.note, NULL});
}

UNCOUNTED_NATIVE(jint, countersMetric, jlong set, jbyteArray metric, jlong values,
                 jdoubleArray result) {
    AUTO_TEXT *name = jni_text(env, metric);
    double value = 0;
    int status = tallyho_counters_metric(pointer(set), name, pointer(values), &value);
    (*env)->SetDoubleArrayRegion(env, result, 0, 1, &value);
    return status;
}

/* ---- Regions ---- */

struct site {
    tallyho_site site;
    char name[];
};

UNCOUNTED_NATIVE(jlong, regionSite, jbyteArray name) {
    jsize length = (*env)->GetArrayLength(env, name);
    struct site *site = calloc(1, sizeof *site + (size_t)length);
    if (!site)
        return FAIL_MEMORY();
    (*env)->GetByteArrayRegion(env, name, 0, length, (jbyte *)site->name);
    return (jlong)site;
}

UNCOUNTED_NATIVE(jint, regionBegin, jlong handle) {
    struct site *site = pointer(handle);
    return tallyho_region_begin_at(&site->site, site->name);
}

UNCOUNTED_NATIVE(jint, regionEnd, jlong handle) {
    struct site *site = pointer(handle);
    return tallyho_region_end_at(&site->site, site->name);
}

UNCOUNTED_NATIVE(jint, regionWork, jlong flops, jlong bytes) {
    return tallyho_region_work((uint64_t)flops, (uint64_t)bytes);
}

UNCOUNTED_NATIVE(jint, regionsAddEvents, jbyteArray list) {
    AUTO_TEXT *events = jni_text(env, list);
    return tallyho_regions_add_events(events);
}

static int write_regions(const void *unused, FILE *stream, tallyho_format format) {
    (void)unused;
    return tallyho_regions_write(stream, format);
}

UNCOUNTED_NATIVE(jbyteArray, regionsWrite, jint format) {
    return jni_written(env, write_regions, NULL, format);
}

UNCOUNTED_NATIVE(jint, regionsSave, jbyteArray file) {
    AUTO_TEXT *path = jni_text(env, file);
    return tallyho_regions_save(path);
}

UNCOUNTED_NATIVE(jint, regionsClear) {
    return tallyho_regions_clear();
}

/* ---- Benchmarks ---- */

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
    AUTO_TEXT *events = jni_text(env, event_list);
    AUTO_TEXT *cpus = jni_text(env, cpu_list);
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
    AUTO_TEXT *name = jni_text(env, bytes);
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
    AUTO_TEXT *event = jni_text(env, name);
    tallyho_bench_figure figure = {.size = sizeof figure};
    if (tallyho_bench_get(pointer(bench), (size_t)task, event, &figure) < 0)
        return NULL;
    double each[] = {figure.median,    figure.min,        figure.max,         figure.ratio,
                     figure.ratio_low, figure.ratio_high, (double)figure.runs};
    (*env)->SetDoubleArrayRegion(env, numbers, 0, LENGTH(each), each);
    return jni_texts(env, (const char *[]){figure.source, figure.unit, figure.verdict, NULL});
}

static int write_bench(const void *bench, FILE *stream, tallyho_format format) {
    return tallyho_bench_write(bench, stream, format);
}

NATIVE(jbyteArray, benchWrite, jlong bench, jint format) {
    return jni_written(env, write_bench, pointer(bench), format);
}

NATIVE(jint, benchSave, jlong bench, jbyteArray file) {
    AUTO_TEXT *path = jni_text(env, file);
    return tallyho_bench_save(pointer(bench), path);
}
