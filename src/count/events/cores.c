#include "count/events/cores.h"

#include "base/common.h"
#include "count/events/core_tables.h"

#include <string.h>

static const struct th_core_models *vendor_models(enum th_vendor vendor) {
    switch (vendor) {
    case VENDOR_INTEL:
        return th_intel_models;
    case VENDOR_AMD:
        return th_amd_models;
    case VENDOR_ARM64:
        return th_arm_models;
    default:
        return NULL;
    }
}

static bool matches(const struct th_core_models *models, const struct th_cpu_id *id) {
    return id->family == models->family && id->model >= models->first_model &&
           id->model <= models->last_model && (!models->pmu || strcmp(id->pmu, models->pmu) == 0);
}

const struct th_core *th_core_find(const struct th_cpu_id *id) {
    const struct th_core_models *models = vendor_models(id->vendor);
    for (; models && models->core; models++)
        if (matches(models, id))
            return models->core;
    return NULL;
}

const char *th_core_name(const struct th_core *core) {
    return core->name;
}

static const struct th_recipe *find_recipe(const struct th_recipe *const *sets, size_t count,
                                           const char *event) {
    for (size_t i = 0; i < count && sets[i]; i++)
        for (const struct th_recipe *recipe = sets[i]; recipe->event; recipe++)
            if (strcmp(recipe->event, event) == 0)
                return recipe;
    return NULL;
}

const struct th_recipe *th_core_recipe(const struct th_core *core, const char *event) {
    return find_recipe(core->sets, LENGTH(core->sets), event);
}

const struct th_recipe *th_core_pebs_recipe(const struct th_core *core, const char *event) {
    return core->pebs ? find_recipe(core->pebs->sets, LENGTH(core->pebs->sets), event) : NULL;
}
