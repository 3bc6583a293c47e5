#pragma once

#include <jansson.h>

/* Names the signal that ended the result's command. Returns the name, which is the result's. */
const char *th_document_set_signal(json_t *result, int number);
