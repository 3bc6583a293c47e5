/* What each preset is called, and means. The catalog of events says which of ours it stands for. */
#pragma once

#include <papi.h>

struct th_papi_preset {
    const char *symbol, *meaning;
    unsigned topics; /* PAPI_PRESET_BIT_... */
};

extern const struct th_papi_preset th_papi_presets[PAPI_END_idx];
