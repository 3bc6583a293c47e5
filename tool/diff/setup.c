#include "diff/setup.h"

#include "base/text.h"
#include "diff/names.h"

#include <inttypes.h>
#include <string.h>

#define MAY_BE_CAUSE "; that, and not your change, may be the cause"

/* ---- What was fixed ---- */

static void put_machine(const void *subject, FILE *stream) {
    const struct th_repeatable *machine = subject;
    fprintf(stream, "%s, version %" PRIu64 " (", machine->cpu, th_whole_of(machine->version));
    FOR_EACH (part, machine->fixed)
        fprintf(stream, "%s%s", part > machine->fixed.at ? ", " : "", *part);
    fprintf(stream, ")%s%s", machine->date ? " on " : "", machine->date ?: "");
}

static void note_machines(struct th_diff *diff, const struct th_repeatable *old,
                          const struct th_repeatable *new) {
    if (!old != !new)
        th_diff_note(diff, "only the %s result is from a --repeatable run" MAY_BE_CAUSE,
                     old ? "old" : "new");
    if (!old || !new)
        return;
    const char *before = th_printed(&diff->arena, put_machine, old),
               *after = th_printed(&diff->arena, put_machine, new);
    if (!th_same_text(before, after))
        th_diff_note(diff,
                     "the fixed machines differ: %s in the old result, and %s in the "
                     "new" MAY_BE_CAUSE,
                     before, after);
}

/* ---- Settings ---- */

static void note_setting(struct th_diff *diff, const char *name, const struct th_run_setting *old,
                         const struct th_run_setting *new) {
    if (!old || !new || !th_same_text(old->value, new->value))
        th_diff_note(diff, "%s differs: %s in the old result, and %s in the new" MAY_BE_CAUSE, name,
                     !old          ? "not set"
                     : *old->value ? old->value
                                   : "empty",
                     !new          ? "not set"
                     : *new->value ? new->value
                                   : "empty");
}

static void note_settings(struct th_diff *diff, const struct th_result *old,
                          const struct th_result *new) {
    if (!old->settings.at || !new->settings.at)
        return;
    FOR_EACH (setting, old->settings)
        note_setting(diff, setting->name, setting, TH_FIND(new->settings, setting->name));
    FOR_EACH (setting, new->settings)
        if (!TH_FIND(old->settings, setting->name))
            note_setting(diff, setting->name, NULL, setting);
}

/* ---- Libraries ---- */

bool th_is_dependency(const struct th_loaded_module *module) {
    static const char *const folders[] = {"/usr/", "/bin/", "/opt/", "/nix/"};
    bool is_found = strstr(module->path, ".so");
    for (size_t i = 0; i < LENGTH(folders); i++)
        is_found |= strncmp(module->path, folders[i], strlen(folders[i])) == 0;
    return is_found;
}

enum match { NO_MATCH, SAME_NAME, SAME_BUILD };

static enum match match_of(struct th_arena *arena, const struct th_loaded_module *module,
                           const struct th_result *other, const char **other_id) {
    const char *name = th_module_stem(arena, module->path);
    enum match best = NO_MATCH;
    FOR_EACH (candidate, other->modules) {
        bool is_same_build = th_same_text(candidate->build_id, module->build_id);
        bool is_namesake = th_module_stem(arena, candidate->path) == name;
        if (is_same_build && (module->build_id || is_namesake))
            return SAME_BUILD;
        if (is_namesake) {
            best = SAME_NAME;
            *other_id = candidate->build_id;
        }
    }
    return best;
}

static void note_modules(struct th_diff *diff, const struct th_result *own,
                         const struct th_result *other, bool is_old) {
    enum { MOST_NAMED = 8 };
    struct th_arena *arena = &diff->arena;
    const char *changed = "", *alone = "";
    size_t changed_count = 0, alone_count = 0;
    FOR_EACH (module, own->modules) {
        const char *other_id = NULL;
        enum match match =
            th_is_dependency(module) ? match_of(arena, module, other, &other_id) : SAME_BUILD;
        if (match == SAME_NAME && is_old && changed_count++ < MOST_NAMED)
            changed =
                th_format(arena, "%s%s%s (build id %.8s, now %.8s)", changed, *changed ? ", " : "",
                          basename(module->path), module->build_id ?: "none", other_id ?: "none");
        if (match == NO_MATCH && alone_count++ < MOST_NAMED)
            alone = th_format(arena, "%s%s%s", alone, *alone ? ", " : "",
                              th_module_stem(arena, module->path));
    }
    if (changed_count > 0)
        th_diff_note(diff, "the libraries differ: %s%s" MAY_BE_CAUSE, changed,
                     changed_count > MOST_NAMED ? " and more" : "");
    if (alone_count > 0)
        th_diff_note(diff, "only the %s run loaded %s%s", is_old ? "old" : "new", alone,
                     alone_count > MOST_NAMED ? " and more" : "");
}

/* One repeatable run against a plain one differs in most settings. */
void th_diff_note_setups(struct th_diff *diff, const struct th_result *old,
                         const struct th_result *new) {
    note_machines(diff, old->repeatable, new->repeatable);
    if (!old->repeatable == !new->repeatable)
        note_settings(diff, old, new);
    if (old->modules.count > 0 && new->modules.count > 0) {
        note_modules(diff, old, new, true);
        note_modules(diff, new, old, false);
    }
}
