/* Shorter forms of the names that compilers give functions. */
#pragma once

#define th_short_name th_legacy_short_name

#define th_cut_arguments th_legacy_cut_arguments
#define th_cut_templates th_legacy_cut_templates

/* These cut in place. "f(int) const [clone .cold]" becomes "f", as does C's "f.part.0". */
void th_cut_arguments(char *name);

/* Drops template arguments and ABI tags. */
void th_cut_templates(char *name);

struct th_short_name {
    char text[4096];
};

/* For a table. A long name has "<...>" for its template arguments, and if it is still long "(...)"
 * for its arguments. */
struct th_short_name th_short_name(const char *name);
