/* The caches: this machine's sizes, the model's geometry, and flushing both kinds. */
#pragma once

#include "base/common.h"
#include "events.h"

/* ---- This machine's ----
 * The sizes of this machine's caches. */

/* Those of the first CPU. A level that the machine does not describe has 0 lines. */
FOR_PAPI struct tr_geometry th_machine_caches(void);

/* ---- The model's ----
 * The geometry of the cache model, as people write it: "l1d=32K/8,l2=512K/8,llc=8M/16". It may
 * name a core too, as in "core=zen3", which gives the levels that are left out. */

struct th_model_choice {
    struct tr_geometry geometry;
    bool is_chosen; /* by the user, who then wants it used even where hardware could count */
};

/* `text`, else $TALLYHO_CACHE_MODEL. The core is the one named there, else $TALLYHO_CORE, else the
 * generic one. With none of these, the geometry is zero until it is completed. `what` names the
 * source of `text` in the error. */
int th_cache_model_choose(struct th_model_choice *model, const char *what, const char *text);

/* The one that is the same on every machine. */
struct tr_geometry th_cache_model_standard(void);

/* Gives one that was not chosen this machine's geometry. */
void th_cache_model_complete(struct th_model_choice *model);

/* In the form that is read, with each level that it has. */
struct th_geometry_text {
    char text[160];
};
struct th_geometry_text th_geometry_text(const struct tr_geometry *geometry);

/* Check the values of --cache-model and --core, and put them in one text, which starts empty. */
int th_cache_model_option(const char *typed, struct th_geometry_text *text);
int th_core_option(const char *typed, struct th_geometry_text *text);
