#include "result/read.h"

#include "base/error.h"
#include "result/document.h"
#include "result/profile/data.h"
#include "result/shape.h"

#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tallyho.h>
#include <unistd.h>

#define LIMIT_BYTES ((size_t)RESULT_LIMIT_MIB << 20)

struct bytes {
    char *start;
    size_t length;
};

static int fail_too_large(void) {
    return FAIL(EFBIG, "it is larger than the limit of %d MiB", RESULT_LIMIT_MIB);
}

static int read_all(int file, struct bytes *bytes) {
    struct stat status;
    if (fstat(file, &status) == 0 && (size_t)status.st_size > LIMIT_BYTES)
        return fail_too_large();
    for (size_t room = 0;;) {
        if (bytes->length == room) {
            room = MIN(2 * room + 65536, LIMIT_BYTES + 1);
            char *larger = realloc(bytes->start, room);
            if (!larger)
                return FAIL_MEMORY();
            bytes->start = larger;
        }
        ssize_t got = read(file, bytes->start + bytes->length, room - bytes->length);
        if (got <= 0)
            return got == 0 ? 0 : FAIL(errno, "%s", th_error_words(errno));
        bytes->length += (size_t)got;
        if (bytes->length > LIMIT_BYTES)
            return fail_too_large();
    }
}

static bool starts_with(const struct bytes *bytes, const char *prefix) {
    return bytes->length >= strlen(prefix) && memcmp(bytes->start, prefix, strlen(prefix)) == 0;
}

/* PowerShell saves text as UTF-16. What does not convert is left off, and then fails to parse. */
static int convert_utf16(struct bytes *bytes) {
    size_t room = 2 * bytes->length, left = bytes->length;
    char *converted = malloc(room), *in = bytes->start, *out = converted;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1 || !converted) {
        free(converted);
        return FAIL(EILSEQ, "it is UTF-16; save it as UTF-8");
    }
    iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    free(bytes->start);
    *bytes = (struct bytes){converted, (size_t)(out - converted)};
    return 0;
}

static int fail_too_deep(void) {
    return FAIL(ELOOP, "it nests deeper than the limit of %d levels", RESULT_LIMIT_DEPTH);
}

static bool is_within_depth(json_t *value, int levels) {
    if (!json_is_object(value) && !json_is_array(value))
        return true;
    bool is_within = levels > 0;
    for (size_t i = 0; is_within && i < json_array_size(value); i++)
        is_within = is_within_depth(json_array_get(value, i), levels - 1);
    for (void *at = json_object_iter(value); is_within && at; at = json_object_iter_next(value, at))
        is_within = is_within_depth(json_object_iter_value(at), levels - 1);
    return is_within;
}

/* A cut inside a word, an escape or a character is some other error to Jansson. It is at the very
 * end, though, and no closing brace follows. */
static bool is_cut_short(const struct bytes *text, const json_error_t *error) {
    size_t tail = MIN(text->length, 3);
    size_t unread = json_error_code(error) == json_error_invalid_utf8 ? tail : 0;
    return json_error_code(error) == json_error_premature_end_of_input ||
           ((size_t)error->position + unread >= text->length &&
            !memchr(text->start + text->length - tail, '}', tail));
}

static int fail_to_parse(const struct bytes *text, const json_error_t *error) {
    size_t first = 0;
    while (first < text->length && text->start[first] && strchr(" \t\r\n", text->start[first]))
        first++;
    if (first == text->length)
        return FAIL(ENODATA, "it is empty");
    if (json_error_code(error) == json_error_stack_overflow)
        return fail_too_deep();
    if (text->start[first] != '{')
        return FAIL(EBADMSG, "it is not a tallyho result: those are JSON, as -o saves them");
    if (is_cut_short(text, error))
        return FAIL(EBADMSG, "it is cut short at line %d", error->line);
    return FAIL(EBADMSG, "it is damaged at line %d, column %d: %s", error->line, error->column,
                error->text);
}

static int check_version(const json_t *result) {
    const json_t *version = json_object_get(result, "tallyho");
    if (json_number_value(version) < 1)
        return FAIL(EBADMSG, "it is not a tallyho result: it has no \"tallyho\" format version");
    if (json_number_value(version) > RESULT_VERSION)
        return FAIL(ENOTSUP,
                    "it is from a newer tallyho: its format version is %.0f, and tallyho %s reads "
                    "up to %d; upgrade tallyho",
                    json_number_value(version), tallyho_version(), RESULT_VERSION);
    return 0;
}

static int check_profile(json_t *section) {
    struct th_profile_data data = {0};
    int status = section ? th_profile_data_open(&data, section) : 0;
    th_profile_data_free(&data);
    return status;
}

static int check_rank(const json_t *job) {
    uint64_t size = json_object_get(job, "size") ? th_json_get_whole(job, "size") : UINT32_MAX;
    if (size > UINT32_MAX || th_json_get_whole(job, "rank") >= size)
        return FAIL(EBADMSG, "it is damaged: job.rank and job.size are not those of a job");
    return 0;
}

static int parse(struct bytes *bytes, json_t **result) {
    if ((starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff")) &&
        convert_utf16(bytes) < 0)
        return -EILSEQ;
    size_t mark = starts_with(bytes, "\xef\xbb\xbf") ? 3 : 0;
    struct bytes text = {bytes->start + mark, bytes->length - mark};
    json_error_t error;
    *result = json_loadb(text.start, text.length, JSON_REJECT_DUPLICATES, &error);
    if (!*result)
        return fail_to_parse(&text, &error);
    if (!is_within_depth(*result, RESULT_LIMIT_DEPTH))
        return fail_too_deep();
    int status = check_version(*result) ?: th_result_check_shape(*result);
    status = status ?: check_rank(json_object_get(*result, "job"));
    return status ?: check_profile(json_object_get(*result, "profile"));
}

int th_result_read(const char *path, json_t **result) {
    *result = NULL;
    int file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return th_fail_errno("cannot read \"%s\"", path);
    struct bytes bytes = {0};
    int status = read_all(file, &bytes);
    close(file);
    status = status ?: parse(&bytes, result);
    free(bytes.start);
    if (status == 0)
        return 0;
    json_decref(*result);
    *result = NULL;
    return FAIL(-status, "cannot read \"%.200s\": %s", path, tallyho_error());
}
