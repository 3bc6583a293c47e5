#include "report/profile/export.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "report/profile/exporters.h"

#include <stdlib.h>

static int print(const struct th_profile_data *data, const json_t *result, enum th_export format,
                 FILE *stream) {
    if (format == EXPORT_FOLDED)
        return th_folded_print(data, stream);
    int64_t total;
    if (__builtin_mul_overflow(data->samples.best, data->period, &total))
        return FAIL(EOVERFLOW, "the profile's samples times its period do not fit in this format's "
                               "63 bits; `--format folded` has only the samples");
    return format == EXPORT_PPROF
               ? th_pprof_print(data, stream)
               : th_callgrind_print(data, json_object_get(result, "command"), stream);
}

int th_export_save(json_t *result, const char *path, enum th_export format) {
    char *bytes = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&bytes, &length);
    if (!stream)
        return FAIL_MEMORY();
    struct th_profile_data data;
    int status = th_profile_data_open(&data, json_object_get(result, "profile"))
                     ?: print(&data, result, format, stream);
    th_profile_data_free(&data);
    if (fclose(stream) != 0)
        status = FAIL_MEMORY();
    status = status ?: th_shortage_check() ?: th_output_save(path, bytes, length);
    free(bytes);
    return status;
}
