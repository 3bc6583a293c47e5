/* The shared store: memory that `tallyho stat` shares with the programs below it, so that their
 * regions outlive them. It is a sparse memory file: a header, and then chunks that each belong to
 * one process. */
#pragma once

#include "machine/host_file.h"
#include "regions/pages.h"

#include <sys/types.h>

#define SHARED_STORE_NAME "tallyho-regions"

/* Why a program that found the shared store could not use it. */
enum { REFUSED_VERSION = 1, REFUSED_CLOCK = 2 };

/* A `call_limit` that leaves it to each program's TALLYHO_TRACE. */
#define PROGRAMS_OWN_LIMIT UINT32_MAX

/* The first two words are the same in every release. */
struct th_shared_header {
    uint32_t store_version;
    uint32_t refusals;
    uint32_t has_system_clock;
    uint32_t call_limit;   /* of each thread's log of calls */
    uint64_t used_bytes;   /* chunks are taken from here on, in multiples of CHUNK_UNIT */
    uint32_t is_closed;    /* the host has taken its last look */
    uint32_t translate;    /* a tallyho_translate */
    char cache_model[160]; /* or "" */
    char events[32000];
};

/* At the start of each chunk. A process's first chunk goes on with its struct th_process_log. */
struct th_chunk_header {
    _Alignas(64) uint64_t bytes;
    uint64_t address;      /* in its process, whose pointers the chunk holds */
    uint64_t first_offset; /* of that process's first chunk */
};

/* A program's side. */
struct th_shared_store {
    struct th_shared_header *header;
    char path[HOST_PATH_SIZE];
    ino_t inode;
    uint64_t first_offset;
};

/* False when no `tallyho stat` that we can work with is above this process. */
bool th_shared_store_join(struct th_shared_store *shared);

/* Gives the arena a chunk of the shared store, with room for `bytes`. */
bool th_shared_store_grow(struct th_shared_store *shared, struct th_arena *arena, size_t bytes);
