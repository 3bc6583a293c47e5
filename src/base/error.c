#include "base/error.h"

#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <tallyho.h>

enum { ERROR_SIZE = 640 };

static __thread char last_error[ERROR_SIZE];

const char *tallyho_error(void) {
    return last_error;
}

__attribute__((format(printf, 2, 0))) static void set_error(const char *cause, const char *format,
                                                            va_list arguments) {
    char text[ERROR_SIZE - 128];
    vsnprintf(text, sizeof text, format, arguments);
    snprintf(last_error, sizeof last_error, "%s%s%s", text, *cause ? ": " : "", cause);
}

void th_error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_error("", format, arguments);
    va_end(arguments);
}

int th_fail_errno(const char *format, ...) {
    int code = errno ? errno : EIO;
    va_list arguments;
    va_start(arguments, format);
    set_error(th_error_words(code), format, arguments);
    va_end(arguments);
    return -code;
}

const char *th_error_words(int code) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const char *words = strerror_l(code, plain);
    freelocale(plain);
    return words;
}
