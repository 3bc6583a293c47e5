/* Links the engine with a private copy of Zydis, into one image that needs nothing else. Sharing
 * the program's dynamic loader or C library would disturb them, and a static program has neither.
 */
#pragma once

#include "control.h"

#include <sys/uio.h>

enum { TR_IMAGE_PIECES = 16 };

struct tr_image {
    size_t bytes;
    /* All else is zeros. */
    size_t piece_count;
    struct tr_piece {
        size_t offset, bytes;
        const char *source;
    } pieces[TR_IMAGE_PIECES];
    struct iovec zydis;    /* the mapping of its file */
    uint64_t start, enter; /* tr_start and tr_enter, at the address that it was linked for */
    uint64_t build;        /* differs for any other engine, Zydis or model of CPU */
};

/* Links an image that will run at `address`. Only its writable pieces go in `memory`, which has
 * TR_IMAGE_BYTES of zeros. Returns NULL, or the cause and the remedy. Start the image at zero, and
 * release it either way. */
const char *th_image_link(char *memory, uint64_t address, struct tr_image *image);

/* Puts the other pieces in that memory too. */
void th_image_fill(const struct tr_image *image, char *memory);

void th_image_release(const struct tr_image *image);
