/* What the virtual PMU offers a command: its events, and the files that describe it. */
#pragma once

#include "base/arena.h"
#include "count/sources/definitions.h"
#include "virtual_pmu.h"

/* Start it at zero. */
struct th_pmu_offer {
    struct tr_pmu_offer shared;
    struct th_pmu_event {
        const char *name;                       /* as perf has it, or that of its definition */
        const struct th_definition *definition; /* NULL for a time or an estimate */
    } events[TR_PMU_CODES];                     /* for each code */
    const char *libpfm_core;                    /* that libpfm4 is told of, or NULL */
    struct LIST_OF(struct tr_substitute) files;
    struct th_arena arena;
    struct tr_settings settings; /* for the translator; they point into this */
};

/* Whether the machine's own PMU counts for us. */
bool th_pmu_is_real(void);

int th_pmu_offer_make(struct th_pmu_offer *offer, struct th_model_choice *model,
                      bool models_cycles);
void th_pmu_offer_close(struct th_pmu_offer *offer);

/* perf's name for any event, offered or not. */
void th_pmu_code_name(uint32_t type, uint64_t config, char name[EVENT_NAME_SIZE]);
