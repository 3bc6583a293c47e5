/* Feeding a file to YAJL: its size, its encoding, and where it stops being JSON. */
#pragma once

#include <stdio.h>
#include <yajl/yajl_parse.h>

/* The parser's callbacks keep this up to date. */
struct th_json_progress {
    size_t tokens;
    int status; /* of a failure with which one of them ended the parse */
};

/* Fails, with the cause, unless the stream is one whole document. */
int th_json_feed(FILE *stream, yajl_handle parser, const struct th_json_progress *progress);
