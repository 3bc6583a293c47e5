/* The fields of a result that readers rely on, and their types. docs/results.md describes them. */
#pragma once

#include <stdbool.h>

enum th_field_type { TEXT, AMOUNT, AMOUNT_OR_NULL, WHOLE, WHOLE_OR_NULL, FLAG, OBJECT };
enum th_container { ONE, LIST, MAP };

struct th_field {
    const char *key; /* NULL ends the fields */
    enum th_container container;
    enum th_field_type type;
    const struct th_field *fields; /* of an object */
    bool is_required;
};

extern const struct th_field th_result_fields[];
