#include "glue.h"

#include <stdlib.h>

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
    AUTO_TEXT *events = th_jni_text(env, list);
    return tallyho_regions_add_events(events);
}

static int write_regions(const void *unused, FILE *stream, tallyho_format format) {
    (void)unused;
    return tallyho_regions_write(stream, format);
}

UNCOUNTED_NATIVE(jbyteArray, regionsWrite, jint format) {
    return th_jni_written(env, write_regions, NULL, format);
}

UNCOUNTED_NATIVE(jint, regionsSave, jbyteArray file) {
    AUTO_TEXT *path = th_jni_text(env, file);
    return tallyho_regions_save(path);
}

UNCOUNTED_NATIVE(jint, regionsClear) {
    return tallyho_regions_clear();
}
