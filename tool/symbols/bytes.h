/* Reads little-endian numbers from a part of a file, which may be damaged. A read past the end
 * gives 0, and leaves nothing more to read. */
#pragma once

#include "base/common.h"

#include <string.h>

struct th_bytes {
    const uint8_t *start;
    size_t length;
};

/* What follows the first `offset` bytes. */
static inline struct th_bytes th_bytes_from(struct th_bytes bytes, uint64_t offset) {
    return offset < bytes.length ? (struct th_bytes){bytes.start + offset, bytes.length - offset}
                                 : (struct th_bytes){0};
}

/* Takes `length` bytes off the front. They are empty unless all are there. */
static inline struct th_bytes th_bytes_take(struct th_bytes *bytes, uint64_t length) {
    struct th_bytes front = {bytes->start, length <= bytes->length ? length : 0};
    *bytes = th_bytes_from(*bytes, length);
    return front;
}

static inline uint64_t th_bytes_number(struct th_bytes *bytes, size_t width) {
    struct th_bytes front = th_bytes_take(bytes, width);
    uint64_t number = 0;
    if (front.length)
        memcpy(&number, front.start, MIN(front.length, sizeof number));
    return number;
}

static inline uint64_t th_bytes_number_at(struct th_bytes bytes, uint64_t offset, size_t width) {
    bytes = th_bytes_from(bytes, offset);
    return th_bytes_number(&bytes, width);
}

/* A signed one is returned in two's complement. */
static inline uint64_t th_bytes_leb128(struct th_bytes *bytes, bool is_signed) {
    uint64_t number = 0, byte, shift = 0;
    do {
        byte = th_bytes_number(bytes, 1);
        number |= shift < 64 ? (byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && byte & 0x40 && shift < 64 ? number | UINT64_MAX << shift : number;
}

/* NULL unless it ends within the bytes. */
static inline const char *th_bytes_text_at(struct th_bytes bytes, uint64_t offset) {
    bytes = th_bytes_from(bytes, offset);
    return bytes.length && memchr(bytes.start, '\0', bytes.length) ? (const char *)bytes.start
                                                                   : NULL;
}
