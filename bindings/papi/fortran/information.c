/* The Fortran subroutines that take C's structs and strings apart. */
#include "fortran/binding.h"

#include "base/common.h"

SUBROUTINE(event_code_to_name, EVENT_CODE_TO_NAME, const int *event, char *name, int *check,
           fortran_length length) {
    char text[PAPI_HUGE_STR_LEN];
    if ((*check = PAPI_event_code_to_name(*event, text)) == PAPI_OK)
        to_fortran(name, length, text);
}

SUBROUTINE(get_event_info, GET_EVENT_INFO, const int *event, char *symbol, char *description,
           char *label, int *count, char *note, int *flags, int *check,
           fortran_length symbol_length, fortran_length description_length,
           fortran_length label_length, fortran_length note_length) {
    PAPI_event_info_t info;
    if ((*check = PAPI_get_event_info(*event, &info)) != PAPI_OK)
        return;
    to_fortran(symbol, symbol_length, info.symbol);
    to_fortran(description, description_length, info.long_descr);
    to_fortran(label, label_length, info.short_descr);
    to_fortran(note, note_length, info.note);
    *count = (int)info.count;
    *flags = info.count > 1 ? PAPI_DERIVED : 0;
}

SUBROUTINE(get_exe_info, GET_EXE_INFO, char *path, char *name, long long *text_start,
           long long *text_end, long long *data_start, long long *data_end, long long *bss_start,
           long long *bss_end, int *check, fortran_length path_length, fortran_length name_length) {
    const PAPI_exe_info_t *info = PAPI_get_executable_info();
    if ((*check = info ? PAPI_OK : PAPI_ENOINIT) != PAPI_OK)
        return;
    const PAPI_address_map_t *map = &info->address_info;
    to_fortran(path, path_length, info->fullname);
    to_fortran(name, name_length, map->name);
    *text_start = (intptr_t)map->text_start;
    *text_end = (intptr_t)map->text_end;
    *data_start = (intptr_t)map->data_start;
    *data_end = (intptr_t)map->data_end;
    *bss_start = (intptr_t)map->bss_start;
    *bss_end = (intptr_t)map->bss_end;
}

SUBROUTINE(get_hardware_info, GET_HARDWARE_INFO, int *cpus, int *nodes, int *total_cpus,
           int *vendor, char *vendor_name, int *model, char *model_name, float *revision,
           float *mhz, fortran_length vendor_length, fortran_length model_length) {
    static const PAPI_hw_info_t unknown;
    const PAPI_hw_info_t *info = PAPI_get_hardware_info() ?: &unknown;
    *cpus = info->ncpu;
    *nodes = info->nnodes;
    *total_cpus = info->totalcpus;
    *vendor = info->vendor;
    *model = info->model;
    *revision = info->revision;
    *mhz = (float)info->cpu_max_mhz;
    to_fortran(vendor_name, vendor_length, info->vendor_string);
    to_fortran(model_name, model_length, info->model_string);
}

/* `sizes` has PAPIF_DMEM_MAXVAL elements, in the order of the struct. */
SUBROUTINE(get_dmem_info, GET_DMEM_INFO, long long *sizes, int *check) {
    PAPI_dmem_info_t info;
    if ((*check = PAPI_get_dmem_info(&info)) == PAPI_OK)
        memcpy(sizes, &info, sizeof info);
}

SUBROUTINE(get_clockrate, GET_CLOCKRATE, int *mhz) {
    *mhz = PAPI_get_opt(PAPI_CLOCKRATE, NULL);
}

SUBROUTINE(get_preload, GET_PRELOAD, char *variable, int *check, fortran_length length) {
    PAPI_option_t option;
    if ((*check = PAPI_get_opt(PAPI_PRELOAD, &option)) == PAPI_OK)
        to_fortran(variable, length, option.preload.lib_preload_env);
}

/* An option that PAPI_get_opt gives as its result. */
static int get_default(int option, int *value) {
    int result = PAPI_get_opt(option, NULL);
    if (result >= 0)
        *value = result;
    return MIN(result, PAPI_OK);
}

SUBROUTINE(get_domain, GET_DOMAIN, const int *set, int *domain, const int *mode, int *check) {
    PAPI_option_t option = {.domain.eventset = *set};
    if (*mode != PAPI_DOMAIN)
        *check = *mode == PAPI_DEFDOM ? get_default(*mode, domain) : PAPI_EINVAL;
    else if ((*check = PAPI_get_opt(*mode, &option)) == PAPI_OK)
        *domain = option.domain.domain;
}

SUBROUTINE(get_granularity, GET_GRANULARITY, const int *set, int *granularity, const int *mode,
           int *check) {
    PAPI_option_t option = {.granularity.eventset = *set};
    if (*mode != PAPI_GRANUL)
        *check = *mode == PAPI_DEFGRN ? get_default(*mode, granularity) : PAPI_EINVAL;
    else if ((*check = PAPI_get_opt(*mode, &option)) == PAPI_OK)
        *granularity = option.granularity.granularity;
}

SUBROUTINE(set_event_domain, SET_EVENT_DOMAIN, const int *set, const int *domain, int *check) {
    PAPI_option_t option = {.domain = {.eventset = *set, .domain = *domain}};
    *check = PAPI_set_opt(PAPI_DOMAIN, &option);
}

/* It names no set, so as in PAPI it can mean only the first. */
SUBROUTINE(set_inherit, SET_INHERIT, const int *inherit, int *check) {
    PAPI_option_t option = {.inherit = {.eventset = 0, .inherit = *inherit}};
    *check = PAPI_set_opt(PAPI_INHERIT, &option);
}

/* A handle does not fit a Fortran integer, so the latest is kept here and is called 0. */
static _Thread_local void *device_type;

SUBROUTINE(enum_dev_type, ENUM_DEV_TYPE, const int *modifier, int *handle, int *check) {
    *check = PAPI_enum_dev_type(*modifier, &device_type);
    *handle = 0;
}

union attribute {
    int number;
    unsigned long wide;
    const char *text;
};

static void give_attribute(union attribute attribute, bool is_text, int *number, char *string,
                           fortran_length length) {
    if (is_text)
        to_fortran(string, length, attribute.text ?: "");
    else
        *number = attribute.number;
}

SUBROUTINE(get_dev_type_attr, GET_DEV_TYPE_ATTR, const int *handle, const int *which, int *number,
           char *string, int *check, fortran_length length) {
    union attribute attribute = {.wide = 0};
    *check = *handle == 0 && device_type ? PAPI_get_dev_type_attr(device_type, *which, &attribute)
                                         : PAPI_EINVAL;
    bool is_text =
        *which == PAPI_DEV_TYPE_ATTR__CHAR_NAME || *which == PAPI_DEV_TYPE_ATTR__CHAR_STATUS;
    if (*check == PAPI_OK)
        give_attribute(attribute, is_text, number, string, length);
}

SUBROUTINE(get_dev_attr, GET_DEV_ATTR, const int *handle, const int *id, const int *which,
           int *number, char *string, int *check, fortran_length length) {
    union attribute attribute = {.wide = 0};
    *check = *handle == 0 && device_type ? PAPI_get_dev_attr(device_type, *id, *which, &attribute)
                                         : PAPI_EINVAL;
    bool is_text = *which == PAPI_DEV_ATTR__CPU_CHAR_NAME ||
                   *which == PAPI_DEV_ATTR__CUDA_CHAR_DEVICE_NAME ||
                   *which == PAPI_DEV_ATTR__ROCM_CHAR_DEVICE_NAME;
    if (*check == PAPI_OK)
        give_attribute(attribute, is_text, number, string, length);
}
