/* Compressing what is written to a stream. zlib is loaded on first use. */
#pragma once

#include <stdio.h>

/* What is written to *stream goes into `into` as a gzip file, which closing *stream completes. */
int th_gzip_open(FILE *into, FILE **stream);
