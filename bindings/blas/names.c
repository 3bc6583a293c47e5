#include "routines.h"

/* A Fortran name without its underscore is left alone, since it may well be something else. */
static bool parse_suffix(const char *suffix, struct th_blas_name *name) {
    name->is_wide = th_is_text(suffix, "_64_") || th_is_text(suffix, "_64") ||
                    (name->is_cblas && th_is_text(suffix, "64_"));
    return name->is_wide || th_is_text(suffix, name->is_cblas ? "" : "_");
}

static bool is_routine(const char *text, size_t routine, size_t type, struct th_blas_name *name) {
    const char *plain = th_routines[routine].names[type];
    const char *rest = *plain == *text ? th_after(text, plain) : NULL;
    if (rest && name->is_cblas && th_routines[routine].traits & RETURNS_COMPLEX)
        rest = th_after(rest, "_sub");
    return rest && parse_suffix(rest, name);
}

/* Every symbol of every library comes here, so most must leave after a letter or two. */
static bool may_be_routine(const char *text, bool is_cblas) {
    if (*text != 's' && *text != 'd' && *text != 'c' && *text != 'z' && *text != 'i' &&
        *text != 'x')
        return false;
    size_t length = 0;
    while (length < ROUTINE_NAME_SIZE && text[length] && text[length] != '_')
        length++;
    return is_cblas || (text[length] == '_' && (!text[length + 1] || text[length + 1] == '6'));
}

bool th_blas_name_parse(const char *symbol, struct th_blas_name *name) {
    const char *bare = th_after(symbol, BLAS_PREFIX) ?: symbol;
    const char *text = th_after(bare, "cblas_") ?: bare;
    *name = (struct th_blas_name){.is_cblas = text != bare, .has_prefix = bare != symbol};
    if (!may_be_routine(text, name->is_cblas))
        return false;
    for (name->routine = 0; name->routine < th_routine_count; name->routine++)
        for (name->type = 0; name->type < TYPE_COUNT; name->type++)
            if (is_routine(text, name->routine, name->type, name))
                return true;
    return false;
}
