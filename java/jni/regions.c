#include "glue.h"

#include <stdlib.h>

struct site {
    tallyho_site site;
    char name[];
};

NATIVE(jlong, regionSite, jbyteArray name) {
    jsize length = (*env)->GetArrayLength(env, name);
    struct site *site = calloc(1, sizeof *site + (size_t)length);
    if (!site)
        return FAIL_MEMORY();
    (*env)->GetByteArrayRegion(env, name, 0, length, (jbyte *)site->name);
    return (jlong)site;
}

NATIVE(jint, regionBegin, jlong handle) {
    struct site *site = pointer(handle);
    return tallyho_region_begin_at(&site->site, site->name);
}

NATIVE(jint, regionEnd, jlong handle) {
    struct site *site = pointer(handle);
    return tallyho_region_end_at(&site->site, site->name);
}

NATIVE(jint, regionWork, jlong flops, jlong bytes) {
    return tallyho_region_work((uint64_t)flops, (uint64_t)bytes);
}

NATIVE(jint, regionsAddEvents, jbyteArray list) {
    AUTO_TEXT *events = th_jni_text(env, list);
    return tallyho_regions_add_events(events);
}

static int write_regions(const void *unused, FILE *stream, tallyho_format format) {
    (void)unused;
    return tallyho_regions_write(stream, format);
}

NATIVE(jbyteArray, regionsWrite, jint format) {
    return th_jni_written(env, write_regions, NULL, format);
}

NATIVE(jint, regionsSave, jbyteArray file) {
    AUTO_TEXT *path = th_jni_text(env, file);
    return tallyho_regions_save(path);
}

NATIVE(jint, regionsClear) {
    return tallyho_regions_clear();
}
