#include "page.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "contents.h"
#include "result/document.h"
#include "script_data.h"

#include <stdlib.h>
#include <string.h>

/* bundle.cmake makes this file from assets/. */
__asm__(".pushsection .rodata\n"
        "page_template: .incbin \"" PAGE_TEMPLATE_FILE "\"\n"
        ".byte 0\n"
        ".popsection\n");
extern const char page_template[] __attribute__((visibility("hidden")));

static const char contents_mark[] = "{{contents}}";

static int print_page(json_t *contents, char **bytes, size_t *length) {
    FILE *stream = th_memory_stream(bytes, length);
    if (!stream)
        return FAIL_MEMORY();
    const char *mark = strstr(page_template, contents_mark);
    fwrite(page_template, 1, (size_t)(mark - page_template), stream);
    int status = script_data_print(contents, stream);
    fputs(mark + strlen(contents_mark), stream);
    return fclose(stream) != 0 ? FAIL_MEMORY() : status;
}

int page_save(const struct th_result *first, const struct th_result *second,
              const char *const *names, const struct th_diff *diff, const char *path) {
    json_auto_t *result = th_record_to_json(&th_result_shape, first);
    json_auto_t *new = th_record_to_json(&th_result_shape, second);
    json_auto_t *contents = NULL;
    char *bytes = NULL;
    size_t length = 0;
    int status = page_contents(result, new, (char *const *)names, diff, &contents)
                     ?: print_page(contents, &bytes, &length);
    /* A browser holds the contents as one string, and V8's longest is just under 512 MiB. */
    if (status == 0 && length > (size_t)500 << 20)
        status = FAIL(EFBIG, "the page would be over 500 MiB, which a browser cannot open; "
                             "measure with a larger `--period` or interval");
    status = status ?: th_output_save(path, bytes, length);
    free(bytes);
    return status;
}
