/* Links the engine with a private copy of Zydis, into one image that needs nothing else. Sharing
 * the program's dynamic loader or C library would disturb them, and a static program has neither.
 */
#pragma once

#include "control.h"

struct tr_image {
    size_t bytes;
    struct tr_range zeros; /* the offsets of the engine's .bss */
    uint64_t start, enter; /* tr_start and tr_enter, at the address that it was linked for */
    uint64_t build;        /* differs for any other engine, Zydis or model of CPU */
};

/* Fills `memory`, which has TR_IMAGE_BYTES of zeros, with an image that will run at `address`.
 * Returns NULL, or the cause and the remedy. */
const char *th_image_link(char *memory, uint64_t address, struct tr_image *image);
