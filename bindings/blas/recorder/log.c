#include "recorder/log.h"

#include "base/error.h"
#include "base/output.h"
#include "base/text.h"
#include "recorder/arguments.h"
#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool th_log_is_on;
static char path[PATH_MAX], error_path[64];
static locale_t plain_locale;

void th_log_set_up(void) {
    snprintf(path, sizeof path, "%s", secure_getenv(BLAS_LOG_SETTING) ?: "");
    snprintf(error_path, sizeof error_path, "%s", secure_getenv(BLAS_LOG_ERROR_SETTING) ?: "");
    th_log_is_on = *path && (plain_locale = newlocale(LC_ALL_MASK, "C", NULL));
}

struct line {
    char text[512];
    size_t length;
};

static PRINTF(2) void add(struct line *line, const char *format, ...) {
    va_list values;
    va_start(values, format);
    size_t room = sizeof line->text - line->length;
    int length = vsnprintf(line->text + line->length, room, format, values);
    line->length += MIN((size_t)MAX(length, 0), room - 1);
    va_end(values);
}

/* With the digits that give the same number when it is read back. */
static void add_part(struct line *line, const void *value, size_t part, bool is_double) {
    float single;
    double real;
    if (is_double)
        memcpy(&real, (const double *)value + part, sizeof real);
    else
        real = *(float *)memcpy(&single, (const float *)value + part, sizeof single);
    add(line, part ? "%+.*gi" : "%.*g", is_double ? 17 : 9, real);
}

static void add_scalar(struct line *line, const struct th_call *call,
                       const struct th_argument *argument) {
    struct th_blas_name name = call->binding->name;
    bool is_double = name.type == TYPE_DOUBLE || name.type == TYPE_DOUBLE_COMPLEX;
    const void *value =
        th_call_value(call, argument->place, name.is_cblas && argument->kind == ARGUMENT_REAL);
    for (size_t part = 0; value && part < (argument->kind == ARGUMENT_COMPLEX ? 2 : 1); part++)
        add_part(line, value, part, is_double);
}

static void add_argument(struct line *line, const struct th_call *call,
                         const struct th_argument *argument) {
    add(line, " %s=", argument->name);
    if (argument->kind == ARGUMENT_INTEGER) {
        add(line, "%" PRId64, th_call_integer(call, argument->place));
    } else if (argument->kind == ARGUMENT_OPTION) {
        char letter = th_call_option(call, argument->place, call->binding->name.is_cblas);
        add(line, "%c", letter >= 'A' && letter <= 'Z' ? letter : '?');
    } else {
        add_scalar(line, call, argument);
    }
}

static void describe(struct line *line, const struct th_call *call) {
    struct th_blas_name name = call->binding->name;
    add(line, "%d %d %s", getpid(), gettid(), th_routines[name.routine].names[name.type]);
    struct th_arguments arguments = th_arguments_of(name, call->binding->plan.has_result_argument);
    for (struct th_argument argument; th_arguments_next(&arguments, &argument);)
        if (argument.kind != ARGUMENT_ARRAY)
            add_argument(line, call, &argument);
    add(line, "\n");
}

/* If the tool has gone, its process id may be another's. */
static void report_loss(int cause) {
    char target[64] = "";
    if (readlink(error_path, target, sizeof target - 1) <= 0 ||
        !strstr(target, BLAS_LOG_ERROR_NAME) ||
        utimensat(AT_FDCWD, error_path, (struct timespec[]){{cause, 0}, {cause, 0}}, 0) != 0)
        th_complain("the log of BLAS calls lacks lines of process %d: %s", getpid(),
                    th_error_words(cause));
}

/* One write to a file opened for appending is not mixed with another's. The file is opened each
 * time, because the program may close a descriptor that we keep, and reuse its number. */
static void append(const struct line *line) {
    static bool has_reported;
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    int status = file < 0 ? -errno : th_output_write(file, line->text, line->length);
    if (file >= 0 && close(file) != 0 && errno != EINTR)
        status = status ?: -errno;
    if (status < 0 && !__atomic_exchange_n(&has_reported, true, __ATOMIC_RELAXED))
        report_loss(-status);
}

void th_log_call(const struct th_call *call) {
    int saved_errno = errno, cancel_state;
    fenv_t environment;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    feholdexcept(&environment);
    locale_t locale = uselocale(plain_locale);
    struct line line;
    line.length = 0;
    describe(&line, call);
    append(&line);
    uselocale(locale);
    fesetenv(&environment);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}
