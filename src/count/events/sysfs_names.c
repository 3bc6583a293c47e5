#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "count/events/names.h"
#include "machine/cpu.h"

#include <stdlib.h>
#include <string.h>

/* Spreads `value` over the bits that a format such as "config:0-7,32-35" names. */
static bool place_bits(char *format, uint64_t value, struct th_perf_code *code) {
    const char *word = strsep(&format, ":");
    if (strncmp(word, "config", 6) != 0)
        return false;
    size_t index = word[6] ? (size_t)(word[6] - '0') : 0;
    if (index >= LENGTH(code->config))
        return false;
    for (char *range; (range = strsep(&format, ","));) {
        unsigned long low = strtoul(range, &range, 10);
        unsigned long high = *range == '-' ? strtoul(range + 1, NULL, 10) : low;
        for (unsigned long bit = low; bit <= high && bit < 64; bit++, value >>= 1)
            code->config[index] = (code->config[index] & ~(1ULL << bit)) | (value & 1) << bit;
    }
    return value == 0;
}

static int apply_field(const char *pmu, char *term, struct th_perf_code *code) {
    const char *field = th_trim(strsep(&term, "="));
    char format[128];
    if (strncmp(field, "config", 6) == 0 && strlen(field) <= 7)
        snprintf(format, sizeof format, "%s:0-63", field);
    else if (!th_read_text(format, sizeof format, PMU_FOLDER "/%s/format/%s", pmu, field))
        return FAIL(ENOENT, "the PMU %s has no event or field \"%s\"; see " PMU_FOLDER "/%s", pmu,
                    field, pmu);
    uint64_t value = 1;
    if ((term && !th_parse_number(th_trim(term), &value)) || !place_bits(format, value, code))
        return FAIL(EINVAL, "\"%s\" is no value for the field %s of the PMU %s", term ? term : "1",
                    field, pmu);
    return 0;
}

/* A term is a field, or the name of an event, which stands for a list of fields. */
static int apply_term(const char *pmu, char *term, struct th_perf_code *code) {
    char fields[256], *rest = fields;
    if (!th_read_text(fields, sizeof fields, PMU_FOLDER "/%s/events/%s", pmu, term))
        return apply_field(pmu, term, code);
    int status = 0;
    while (rest && status == 0)
        status = apply_field(pmu, strsep(&rest, ","), code);
    return status;
}

int th_sysfs_name_find(const char *name, struct th_event *event) {
    const char *slash = strchr(name, '/');
    if (!slash)
        return 0;
    if (strchr(slash + 1, '/') != name + strlen(name) - 1)
        return FAIL(EINVAL, "the event \"%s\" is not of the form PMU/TERMS/", name);
    for (size_t i = 0; name[i]; i++)
        event->name[i] = (char)(name[i] == '_' ? '_' : th_fold(name[i]));

    char copy[EVENT_NAME_SIZE], *rest = copy, type[16];
    memcpy(copy, event->name, sizeof copy);
    const char *pmu = strsep(&rest, "/");
    if (!th_read_text(type, sizeof type, PMU_FOLDER "/%s/type", pmu)) {
        event->note = "this machine has no PMU of that name; " PMU_FOLDER " lists those it has";
        return 1;
    }
    event->code = (struct th_perf_code){.exists = true, .type = (uint32_t)strtoul(type, NULL, 10)};
    event->for_one_pmu = true;
    for (char *terms = strsep(&rest, "/"); terms;) {
        int status = apply_term(pmu, th_trim(strsep(&terms, ",")), &event->code);
        if (status < 0)
            return status;
    }
    return 1;
}
