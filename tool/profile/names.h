/* The names that compilers give functions: their shorter forms, and finding the function that
 * someone means by one. */
#pragma once

#include "profile/data.h"

struct th_short_name {
    char text[4096];
};

/* For a table. A long name has "<...>" for its template arguments, and if it is still long "(...)"
 * for its arguments. */
struct th_short_name th_short_name(const char *name);

/* For a narrow column. If those are not enough, the name loses both, then most of the module that
 * sets it apart, and then its outer scopes. It may still be longer than `bytes`. */
struct th_short_name th_name_within(const char *name, size_t bytes);

/* What a table puts after the name of an inlined function, and of one that calls itself. */
#define INLINED_MARK " (inlined)"
#define FRAMES_MARK " frames)"

/* How much of a table's text comes before any such mark. */
size_t th_name_length(const char *text);

/* As th_name_within(), in place, for the first `length` bytes. What follows them stays. */
void th_name_abridge(char *text, size_t length, size_t bytes);

/* Whether a module of this name is the dynamic loader, and not a linker such as ld-new. */
bool th_is_loader(const char *module_name);

/* For formats that have no quoting. Writes `text` as a table has it, and also spells out, as in
 * \x3b, each of `separators` and any space that a reader would drop or would take for the start of
 * a count. */
void th_put_name(const char *text, const char *separators, FILE *stream);

/* `typed` is a name, which may lack its arguments, template arguments, namespaces or the compiler's
 * suffix; or module+0xaddress. An inlined function stands for the one that holds it. Fails with
 * -ENOENT, and the nearest name or the candidates, unless there is just one. */
int th_choose_function(const struct th_profile_data *data, const char *typed, uint32_t *function);
