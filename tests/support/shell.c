#include "support/shell.h"

#include "support/testing.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char scratch[PATH_MAX];

/* Tests are in tests/ of a build tree, or in a folder below that. */
static int put_build_on_path(void) {
    char build[PATH_MAX] = "", *last = NULL, *path;
    if (readlink("/proc/self/exe", build, sizeof build - 1) < 0)
        return -1;
    for (char *found = build; (found = strstr(found, "/tests/")); found++)
        last = found;
    if (!last)
        return -1;
    *last = '\0';
    if (asprintf(&path, "%s/bin:%s/examples:%s/tests/programs:%s", build, build, build,
                 getenv("PATH") ?: "/usr/bin:/bin") < 0)
        return -1;
    int status = setenv("PATH", path, 1);
    free(path);
    return status;
}

int enter_scratch(void **state) {
    (void)state;
    snprintf(scratch, sizeof scratch, "%s/tallyho-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (put_build_on_path() != 0 || !mkdtemp(scratch))
        return -1;
    /* A test of the peak turns it on. None may write in the real home folder. */
    setenv("TALLYHO_PEAK", "off", 1);
    setenv("XDG_CACHE_HOME", scratch, 1);
    return chdir(scratch);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int leave_scratch(void **state) {
    (void)state;
    return chdir("/") == 0 ? nftw(scratch, remove_one, 16, FTW_DEPTH | FTW_PHYS) : -1;
}

char *read_file(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        fail_msg("cannot read %s", path);
    char *text = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&text, &length);
    for (int byte; file && (byte = getc(file)) != EOF;)
        putc(byte, copy);
    fclose(copy);
    if (file)
        fclose(file);
    return text;
}

static int run_to_files(const char *line) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, ".out", O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_addopen(&files, 2, ".err", O_WRONLY | O_CREAT | O_TRUNC, 0666);
    const char *words[] = {"sh", "-c", line, NULL};
    pid_t pid;
    int status;
    assert_int_equal(posix_spawn(&pid, "/bin/sh", &files, NULL, (char **)words, environ), 0);
    posix_spawn_file_actions_destroy(&files);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

struct outcome shell(const char *format, ...) {
    static char *out, *err;
    char *line;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    assert_true(length >= 0);
    int status = run_to_files(line);
    free(line);
    free(out);
    free(err);
    out = read_file(".out");
    err = read_file(".err");
    return (struct outcome){status, out, err};
}

json_t *load_result(const char *path) {
    static json_t *result;
    json_error_t error;
    json_decref(result);
    result = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!result)
        fail_msg("%s: %s", path, error.text);
    return result;
}

static json_t *step_into(json_t *value, const char *step) {
    if (!json_is_array(value))
        return json_object_get(value, step);
    if (!step[strspn(step, "0123456789")])
        return json_array_get(value, strtoul(step, NULL, 10));
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(value, i), "name"));
        if (name && strcmp(name, step) == 0)
            return json_array_get(value, i);
    }
    return NULL;
}

json_t *at(json_t *root, const char *path) {
    char steps[512], *rest = steps;
    snprintf(steps, sizeof steps, "%s", path);
    while (rest)
        root = step_into(root, strsep(&rest, "/"));
    return root;
}

double number_at(json_t *root, const char *path) {
    if (!json_is_number(at(root, path)))
        fail_msg("there is no number at %s", path);
    return json_number_value(at(root, path));
}

const char *text_at(json_t *root, const char *path) {
    if (!json_is_string(at(root, path)))
        fail_msg("there is no text at %s", path);
    return json_string_value(at(root, path));
}

double number_atf(json_t *root, const char *format, ...) {
    char path[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return number_at(root, path);
}

int enter_plain_scratch(void **state) {
    static const char *const settings[] = {"TALLYHO_EVENTS", "TALLYHO_OUTPUT", "TALLYHO_QUIET",
                                           "TALLYHO_READ",   "TALLYHO_SIGNAL", "TALLYHO_VERBOSE"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        unsetenv(settings[i]);
    setenv("TALLYHO_TRANSLATE", "never", 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* some tests crash programs on purpose */
    return enter_scratch(state);
}

struct outcome shell_expecting(int status, const char *format, ...) {
    char line[8192];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    assert_in_range(length, 0, sizeof line - 1);
    struct outcome outcome = shell("%s", line);
    if (outcome.status != status)
        fail_msg("status %d, not %d, from: %s\n%s", outcome.status, status, line, outcome.err);
    return outcome;
}

void write_file(const char *path, const void *bytes, size_t length) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file < 0 || write(file, bytes, length) != (ssize_t)length || close(file) != 0)
        fail_msg("cannot write %s", path);
}

size_t occurrences(const char *text, const char *part) {
    size_t count = 0, length = strlen(part);
    for (; *text; text++)
        count += *text == *part && strncmp(text, part, length) == 0;
    return count;
}

const char *squeezed(const char *text) {
    static char *copy;
    free(copy);
    char *end = copy = strdup(text);
    for (; end && *text; text++)
        if (text[0] != ' ' || text[1] != ' ')
            *end++ = *text;
    if (end)
        *end = '\0';
    return copy;
}

void assert_no_warnings_but_of_load(json_t *result) {
    size_t i;
    json_t *warning;
    json_array_foreach (at(result, "warnings"), i, warning)
        if (!strstr(json_string_value(warning), "(steal time)"))
            assert_contains(json_string_value(warning), "other processes kept");
}
