/* What x86's drivers do with a request to sample, and what the hardware then records. The rules are
 * those of Linux's arch/x86/events/, and of the vendors' lists of events. */
#include "base/common.h"
#include "fake/machine.h"

#include <errno.h>

static bool is_model(const struct fake_core *core, const uint32_t *models) {
    while (*models && *models != core->id.model)
        models++;
    return core->id.vendor == VENDOR_INTEL && *models;
}

/* Haswell, Broadwell, Skylake and Cascade Lake. */
static bool is_before_ice_lake(const struct fake_core *core) {
    return is_model(core, (const uint32_t[]){0x3c, 0x3d, 0x5e, 0x55, 0});
}

/* Sierra Forest. */
static bool is_crestmont(const struct fake_core *core) {
    return is_model(core, (const uint32_t[]){0xaf, 0});
}

/* The code that the driver gives a generic event. */
static uint64_t code_of(const struct perf_event_attr *attributes) {
    static const uint64_t generic[] = {0x3c, 0xc0, 0x4f2e, 0x412e, 0xc4, 0xc5, 0x13c};
    enum { L1D_READS = 0, L1D_READ_MISSES = 1 << 16 };
    uint32_t config = (uint32_t)attributes->config;
    if (attributes->type == PERF_TYPE_HW_CACHE)
        return config == L1D_READS ? 0x81d0 : config == L1D_READ_MISSES ? 0x151 : 0x1b7;
    if (attributes->type == PERF_TYPE_HARDWARE)
        return config < LENGTH(generic) ? generic[config] : 0;
    return attributes->config;
}

static int ibs_error(const struct perf_event_attr *attributes) {
    bool has_modes =
        attributes->exclude_kernel || attributes->exclude_user || attributes->exclude_hv;
    if (attributes->precise_ip > 2)
        return EOPNOTSUPP;
    if (attributes->type != PERF_TYPE_HARDWARE || attributes->config != PERF_COUNT_HW_CPU_CYCLES)
        return ENOENT;
    if (has_modes && !(fake.filters_ibs && attributes->config2 & 1))
        return EINVAL;
    return attributes->exclude_guest || attributes->sample_period % 16 ? EINVAL : 0;
}

/* Intel's driver does not look at the event. */
int fake_sampling_error(const struct perf_event_attr *attributes, int cpu) {
    if (fake.has_no_interrupt || attributes->precise_ip > fake.most_precise[cpu])
        return EOPNOTSUPP;
    bool is_ibs = fake_machine.cores[cpu].id.vendor == VENDOR_AMD && attributes->precise_ip;
    return is_ibs ? ibs_error(attributes) : 0;
}

/* Sapphire Rapids. */
bool fake_needs_first_counter(const struct fake_event *event) {
    return event->attributes.precise_ip == 3 && code_of(&event->attributes) != 0xc0 &&
           is_model(&fake_machine.cores[event->cpu], (const uint32_t[]){0x8f, 0});
}

enum fake_samples fake_samples_of(int descriptor) {
    const struct fake_event *event = &fake_machine.events[descriptor];
    const struct fake_core *core = &fake_machine.cores[event->cpu];
    if (event->running_ns == 0)
        return SAMPLES_NONE;
    if (!event->attributes.precise_ip || core->id.vendor == VENDOR_ARM64)
        return SAMPLES_LATE;
    if (core->id.vendor == VENDOR_AMD)
        return SAMPLES_EXACT_WITH_DATA;
    uint64_t code = code_of(&event->attributes), select = code & 0xff;
    if (select >= 0xd0 && select <= 0xd4)
        return is_crestmont(core) && select != 0xd0 ? SAMPLES_EXACT : SAMPLES_EXACT_WITH_DATA;
    bool is_branch = select == 0xc4 || select == 0xc5;
    if (code == 0x3c || code == 0xc0 || (is_branch && (code >> 8 || !is_before_ice_lake(core))))
        return SAMPLES_EXACT;
    return is_before_ice_lake(core) ? SAMPLES_NONE : SAMPLES_LATE;
}
