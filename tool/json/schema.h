/* The published JSON Schema, docs/result.schema.json, which is made from the shapes. */
#pragma once

#include "result/fields.h"

/* `other` is one more document to define, which is no part of a result. */
void th_schema_print(const struct th_shape *other, FILE *stream);
