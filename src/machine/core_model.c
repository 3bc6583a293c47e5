#include "machine/core_model.h"

#include "base/text.h"
#include "designs.h"
#include "machine/cpu.h"

/* "Zen 3" and "goldencove" will do. */
static bool is_spelled(const char *typed, const char *name) {
    for (;; typed++, name++) {
        while (*typed == ' ' || *typed == '-' || *typed == '_')
            typed++;
        name += *name == '-';
        if (th_fold(*typed) != *name || !*name)
            return !*typed && !*name;
    }
}

int th_core_model_choose(struct tr_core *core, const char *what, const char *name) {
    const char *names[TR_DESIGNS + 1] = {0};
    for (size_t i = 0; i < TR_DESIGNS; i++) {
        names[i] = tr_designs[i].name;
        name = is_spelled(name, names[i]) ? names[i] : name;
    }
    int index = th_choose(what, name, names);
    if (index >= 0)
        *core = (struct tr_core){(uint32_t)index + 1, .memory = tr_designs[index].memory};
    return MIN(index, 0);
}

static const char *intel_design(const struct th_cpu_id *id) {
    static const struct {
        const char *name;
        uint8_t models[12];
    } designs[] = {
        {"skylake", {0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6, 0x55}},
        {"ice-lake", {0x7d, 0x7e, 0x6a, 0x6c, 0x8c, 0x8d, 0xa7}},
        {"golden-cove", {0x8f, 0xcf, 0x97, 0x9a, 0xb7, 0xba, 0xbf}},
        {"redwood-cove", {0xad, 0xae, 0xaa, 0xac, 0xb5}},
        {"lion-cove", {0xbd, 0xc5, 0xc6, 0xcc}},
    };
    for (size_t i = 0; i < LENGTH(designs) && id->family == 6; i++)
        for (const uint8_t *model = designs[i].models; *model; model++)
            if (*model == id->model)
                return designs[i].name;
    return id->family > 0xf ? "lion-cove" : "generic";
}

/* Zen 3 and 4 interleave within their family. */
static const char *amd_design(const struct th_cpu_id *id) {
    if (id->family == 0x17 && id->model >= 0x30)
        return "zen2";
    if (id->family == 0x19)
        return id->model / 0x10 == 1 || id->model >= 0x60 ? "zen4" : "zen3";
    return id->family >= 0x1a ? "zen5" : "generic";
}

struct tr_core th_core_model_of_machine(void) {
    struct th_cpu_id id;
    struct tr_core core = {0};
    th_cpu_identify(0, &id);
    th_core_model_choose(&core, "",
                         id.vendor == VENDOR_INTEL ? intel_design(&id)
                         : id.vendor == VENDOR_AMD ? amd_design(&id)
                                                   : "generic");
    return core;
}

const char *th_core_model_name(const struct tr_core *core) {
    return tr_design_of(core) ? tr_design_of(core)->name : NULL;
}

struct tr_shape th_core_model_cache(const struct tr_core *core, enum tr_level level) {
    return tr_design_of(core)->caches[level];
}
