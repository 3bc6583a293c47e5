/* How Fortran calls C: every argument by address, and each string's length after the last. */
#pragma once

#include <papi.h>
#include <string.h>

#define FORTRAN_API __attribute__((visibility("default")))

#define FORTRAN_ALIAS(name, other)                                                                 \
    FORTRAN_API __typeof__(papif_##name)(other) __attribute__((alias("papif_" #name)))

/* Starts the definition of a subroutine, under each name that compilers give it. */
#define SUBROUTINE(name, NAME, ...)                                                                \
    FORTRAN_API void papif_##name(__VA_ARGS__);                                                    \
    FORTRAN_ALIAS(name, papif_##name##_);                                                          \
    FORTRAN_ALIAS(name, papif_##name##__);                                                         \
    FORTRAN_ALIAS(name, PAPIF_##NAME);                                                             \
    void papif_##name(__VA_ARGS__)

/* Some compilers pass a length as an int and some as a size_t, whose low half this is. */
typedef int fortran_length;

static inline size_t without_padding(const char *string, fortran_length length) {
    size_t used = strnlen(string, length > 0 ? (size_t)length : 0);
    while (used > 0 && string[used - 1] == ' ')
        used--;
    return used;
}

/* A C string that lasts as long as the calling function. */
#define FROM_FORTRAN(string, length) strndupa(string, without_padding(string, length))

/* Cuts `text` to fit, or pads it with blanks. */
static inline void to_fortran(char *string, fortran_length length, const char *text) {
    size_t room = length > 0 ? (size_t)length : 0;
    memset(string, ' ', room);
    memcpy(string, text, strnlen(text, room));
}
