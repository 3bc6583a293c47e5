#include "glue.h"

UNCOUNTED_NATIVE(jlong, countersOpen, jbyteArray list, jboolean allows_unavailable) {
    AUTO_TEXT *events = th_jni_text(env, list);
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
    return th_jni_texts(env, (const char *[]){info.name, info.source, info.unit, info.note, NULL});
}

UNCOUNTED_NATIVE(jint, countersMetric, jlong set, jbyteArray metric, jlong values,
                 jdoubleArray result) {
    AUTO_TEXT *name = th_jni_text(env, metric);
    double value = 0;
    int status = tallyho_counters_metric(pointer(set), name, pointer(values), &value);
    (*env)->SetDoubleArrayRegion(env, result, 0, 1, &value);
    return status;
}
