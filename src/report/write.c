#include "report/write.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "report/csv.h"
#include "report/plots.h"
#include "report/tables.h"
#include "result/document.h"
#include "result/json_text.h"
#include "result/read.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

struct text {
    char *bytes;
    size_t length;
};

static const struct th_profile_options default_view;

static int print(json_t *result, tallyho_format format, const struct th_profile_options *view,
                 struct th_sheet *sheet) {
    if (format == TALLYHO_FORMAT_JSON) {
        th_json_print(result, sheet->stream);
        return 0;
    }
    if (format == TALLYHO_FORMAT_CSV)
        return th_csv_print(result, view, sheet->stream);
    return th_tables_print(result, view, sheet);
}

/* `destination` is the stream that the text will go to, or NULL for a file. */
static int render(const json_t *results, tallyho_format format,
                  const struct th_profile_options *view, FILE *destination, struct text *text) {
    if (format > TALLYHO_FORMAT_MARKDOWN)
        return FAIL(EINVAL, "%u is not a format", (unsigned)format);
    FILE *stream = th_shortage() == ENOMEM ? NULL : th_memory_stream(&text->bytes, &text->length);
    if (!stream)
        return th_shortage_check();
    bool is_shown = destination && format == TALLYHO_FORMAT_TABLE;
    bool has_colour = is_shown && th_wants_colour(destination);
    bool has_blocks = is_shown && th_wants_blocks(destination);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    int status = 0;
    for (size_t i = 0; status == 0 && i < json_array_size(results); i++) {
        struct th_sheet sheet = {.stream = stream,
                                 .is_markdown = format == TALLYHO_FORMAT_MARKDOWN,
                                 .has_colour = has_colour,
                                 .has_blocks = has_blocks};
        fputs(i > 0 ? "\n" : "", stream);
        status = print(json_array_get(results, i), format, view, &sheet);
    }
    uselocale(before);
    freelocale(plain);
    return fclose(stream) != 0 || th_shortage() == ENOMEM ? th_shortage_check() : status;
}

/* Too few descriptors cost a result only names and facts about the machine, so it is still worth
 * showing, with a warning. */
static int write_view(json_t *result, FILE *stream, tallyho_format format,
                      const struct th_profile_options *view) {
    if (!stream)
        return FAIL(EINVAL, "the stream to write to is NULL");
    if (th_shortage_check() < 0)
        th_result_warn(result, "%s", tallyho_error());
    json_auto_t *results = json_pack("[O]", result);
    struct text text = {0};
    int status = render(results, format, view, stream, &text)
                     ?: th_output_send(stream, text.bytes, text.length);
    free(text.bytes);
    return status;
}

int th_result_write(json_t *result, FILE *stream, tallyho_format format) {
    return write_view(result, stream, format, &default_view);
}

int th_result_show(json_t *result, FILE *stream, const struct th_profile_options *view) {
    view = view ?: &default_view;
    int status = write_view(result, stream, TALLYHO_FORMAT_TABLE, view);
    if (status != -ENOENT)
        return status ?: th_shortage_check();
    struct th_profile_options without = {.by = view->by, .top = view->top};
    return write_view(result, stream, TALLYHO_FORMAT_TABLE, &without) ?: th_shortage_check() ?: status;
}

int th_results_save(const json_t *results, const char *path, tallyho_format format,
                    const struct th_profile_options *view) {
    if (!path)
        return FAIL(EINVAL, "the path to write to is NULL");
    if (th_shortage())
        return th_shortage_check();
    struct text text = {0};
    FILE *destination = strcmp(path, "-") == 0 ? stdout : NULL;
    int status = format == TALLYHO_FORMAT_JSON
                     ? th_json_fit(json_array_get(results, 0), (size_t)RESULT_LIMIT_MIB << 20,
                                   &text.bytes, &text.length)
                     : render(results, format, view, destination, &text);
    status = th_shortage_check() ?: status ?: th_output_save(path, text.bytes, text.length);
    free(text.bytes);
    return status;
}

int th_result_save(json_t *result, const char *path, tallyho_format format) {
    json_auto_t *results = json_pack("[O]", result);
    return th_results_save(results, path, format, &default_view);
}
