#include "report/profile/gzip.h"

#include "base/error.h"
#include "base/library.h"

#include <limits.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define EACH(DO) DO(deflateInit2_) DO(deflate) DO(deflateEnd)

struct gzip {
    struct {
        EACH(LIBRARY_MEMBER)
    } zlib;
    z_stream state;
    FILE *into;
};

static void compress_input(struct gzip *gzip, int flush) {
    unsigned char output[16384];
    do {
        gzip->state.next_out = output;
        gzip->state.avail_out = sizeof output;
        gzip->zlib.deflate(&gzip->state, flush);
        fwrite(output, 1, sizeof output - gzip->state.avail_out, gzip->into);
    } while (gzip->state.avail_out == 0);
}

static ssize_t write_bytes(void *cookie, const char *bytes, size_t length) {
    struct gzip *gzip = cookie;
    length = MIN(length, INT_MAX);
    gzip->state.next_in = (const unsigned char *)bytes;
    gzip->state.avail_in = (unsigned)length;
    compress_input(gzip, Z_NO_FLUSH);
    return (ssize_t)length;
}

static int finish(void *cookie) {
    struct gzip *gzip = cookie;
    compress_input(gzip, Z_FINISH);
    gzip->zlib.deflateEnd(&gzip->state);
    free(gzip);
    return 0;
}

int th_gzip_open(FILE *into, FILE **stream) {
    enum { WITH_GZIP_HEADER = 16, MEMORY_LEVEL = 8 };
    struct gzip *gzip = calloc(1, sizeof *gzip);
    if (!gzip)
        return FAIL_MEMORY();
    gzip->into = into;
    int status = th_library_load("libz.so.1", "zlib1g", EACH(LIBRARY_NAME), &gzip->zlib);
    if (status == 0 &&
        gzip->zlib.deflateInit2_(&gzip->state, Z_BEST_SPEED, Z_DEFLATED,
                                 MAX_WBITS + WITH_GZIP_HEADER, MEMORY_LEVEL, Z_DEFAULT_STRATEGY,
                                 ZLIB_VERSION, sizeof(z_stream)) != Z_OK)
        status = FAIL_MEMORY();
    if (status < 0) {
        free(gzip);
        return status;
    }
    *stream =
        fopencookie(gzip, "w", (cookie_io_functions_t){.write = write_bytes, .close = finish});
    if (!*stream)
        finish(gzip);
    return *stream ? 0 : FAIL_MEMORY();
}
