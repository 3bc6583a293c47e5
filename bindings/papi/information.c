/* Descriptions of the component, the machine and the process. */
#include "base/files.h"
#include "base/rows.h"
#include "count/sources/meter.h"
#include "library.h"
#include "machine/caches.h"
#include "machine/clock.h"
#include "machine/cpu.h"
#include "machine/processes.h"
#include "sampling.h"
#include "set.h"

#include <ctype.h>
#include <errno.h>
#include <link.h>
#include <papi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The component ----
 * The one component. It has the name of PAPI's for the CPU, by which programs look that up. */

static PAPI_component_info_t component_info = {
    .name = "perf_event",
    .short_name = "perf",
    .description = "tallyho: the CPU's counters, the kernel's, translation and models",
    .num_mpx_cntrs = PAPI_SET_EVENTS,
    .default_domain = PAPI_DOM_USER,
    .available_domains = PAPI_DOM_USER | PAPI_DOM_KERNEL,
    .default_granularity = PAPI_GRN_THR,
    .available_granularities = PAPI_GRN_THR,
    .hardware_intr_sig = SIGURG,
    .hardware_intr = 1,
    .kernel_multiplex = 1,
    .fast_real_timer = 1,
    .attach = 1,
    .attach_must_ptrace = 1,
    .inherit = 1,
};

bool th_papi_is_disabled(void) {
    return component_info.disabled;
}

/* Translation counts any number of events, so the limit is then how many can overflow at once. */
static void count_counters(void) {
    component_info.num_cntrs = (int)th_forecast_hardware_counters() ?: TR_MAX_SAMPLERS;
}

int PAPI_num_cmp_hwctrs(int component) {
    static pthread_once_t counted = PTHREAD_ONCE_INIT;
    if (component != 0)
        return th_papi_fail(PAPI_ENOCMP);
    if (component_info.disabled)
        return 0;
    pthread_once(&counted, count_counters);
    return component_info.num_cntrs;
}

int PAPI_num_hwctrs(void) {
    return PAPI_num_cmp_hwctrs(0);
}

static void take_stock(void) {
    snprintf(component_info.version, sizeof component_info.version, "%s", tallyho_version());
    component_info.initialized = 1;
    component_info.fast_counter_read = th_pmus()->count > 0;
    PAPI_num_hwctrs();
    for (int i = 0; i < PAPI_END_idx; i++)
        component_info.num_preset_events += PAPI_query_event(PAPI_PRESET_MASK | i) == PAPI_OK;
    int code = PAPI_NATIVE_MASK;
    for (int step = PAPI_ENUM_FIRST; PAPI_enum_event(&code, step) == PAPI_OK;
         step = PAPI_ENUM_EVENTS)
        component_info.num_native_events++;
}

const PAPI_component_info_t *PAPI_get_component_info(int component) {
    static pthread_once_t taken = PTHREAD_ONCE_INIT;
    if (component != 0 || th_papi_check_same_minor() < 0)
        return NULL;
    if (PAPI_is_initialized())
        pthread_once(&taken, take_stock);
    return &component_info;
}

int PAPI_num_components(void) {
    return 1;
}

int PAPI_get_component_index(const char *name) {
    return name && strcmp(name, component_info.name) == 0 ? 0 : PAPI_ENOCMP;
}

int PAPI_disable_component(int component) {
    if (PAPI_is_initialized())
        return th_papi_fail_because(PAPI_ENOINIT, "disable it before PAPI_library_init");
    if (component != 0)
        return th_papi_fail(PAPI_ENOCMP);
    component_info.disabled = PAPI_ECMP_DISABLED;
    snprintf(component_info.disabled_reason, sizeof component_info.disabled_reason,
             "The program has disabled it");
    return PAPI_OK;
}

int PAPI_disable_component_by_name(const char *name) {
    return PAPI_disable_component(PAPI_get_component_index(name));
}

int PAPI_assign_eventset_component(int handle, int component) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0 || component != 0)
        return status ?: th_papi_fail(PAPI_ENOCMP);
    th_papi_set_bind(set);
    return PAPI_OK;
}

int PAPI_get_eventset_component(int handle) {
    struct th_papi_set *set;
    return th_papi_set_get(handle, &set) ?: set->has_component ? 0 : th_papi_fail(PAPI_ENOCMP);
}

static int lack_devices(void) {
    return th_papi_fail_because(PAPI_ENOCMP, "there is no sysdetect; use PAPI_get_hardware_info");
}

int PAPI_enum_dev_type(int filter, void **type) {
    (void)filter, (void)type;
    return lack_devices();
}

int PAPI_get_dev_type_attr(void *type, PAPI_dev_type_attr_e attribute, void *value) {
    (void)type, (void)attribute, (void)value;
    return lack_devices();
}

int PAPI_get_dev_attr(void *type, int device, PAPI_dev_attr_e attribute, void *value) {
    (void)type, (void)device, (void)attribute, (void)value;
    return lack_devices();
}

/* ---- The machine ---- */

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define CPUS "/sys/devices/system/cpu"

static PAPI_hw_info_t hardware_info;

static int cache_number(const char *cache, const char *name) {
    char text[32];
    th_read_text(text, sizeof text, CPUS "/cpu0/cache/%s/%s", cache, name);
    return (int)strtol(text, NULL, 10);
}

static bool add_cache(const char *name, void *hierarchy) {
    PAPI_mh_info_t *memory = hierarchy;
    int level = cache_number(name, "level");
    if (level < 1 || level > PAPI_MAX_MEM_HIERARCHY_LEVELS || cache_number(name, "size") == 0)
        return true;
    char type[16];
    th_read_text(type, sizeof type, CPUS "/cpu0/cache/%s/type", name);
    PAPI_mh_cache_info_t cache = {
        .type = *type == 'I'   ? PAPI_MH_TYPE_INST
                : *type == 'D' ? PAPI_MH_TYPE_DATA
                               : PAPI_MH_TYPE_UNIFIED,
        .size = cache_number(name, "size") * 1024,
        .line_size = cache_number(name, "coherency_line_size"),
        .associativity = cache_number(name, "ways_of_associativity"),
    };
    cache.num_lines = cache.line_size ? cache.size / cache.line_size : 0;
    memory->level[level - 1].cache[*type == 'I'] = cache;
    memory->levels = MAX(memory->levels, level);
    return true;
}

static void describe_memory(PAPI_mh_info_t *memory) {
    th_each_entry(CPUS "/cpu0/cache", add_cache, memory);
    struct tr_shape tlb = th_machine_caches().of[TR_DTLB];
    if (tlb.lines)
        memory->level[1].tlb[0] =
            (PAPI_mh_tlb_info_t){PAPI_MH_TYPE_DATA, (int)tlb.lines, TR_PAGE_BYTES, (int)tlb.ways};
}

/* The CPUs or nodes in a file that lists them as in "0-3,8". At least 1. */
static int count_listed(const char *path) {
    char text[4096], *at = text;
    long count = 0;
    th_read_text(text, sizeof text, "%s", path);
    while (isdigit((unsigned char)*at)) {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        count += last - first + 1;
        at += *at == ',';
    }
    return (int)MAX(count, 1);
}

static void describe_topology(void) {
    int in_socket = count_listed(CPUS "/cpu0/topology/core_siblings_list");
    hardware_info.totalcpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
    hardware_info.threads = count_listed(CPUS "/cpu0/topology/thread_siblings_list");
    hardware_info.cores = MAX(in_socket / hardware_info.threads, 1);
    hardware_info.sockets = MAX(hardware_info.totalcpus / in_socket, 1);
    hardware_info.nnodes = count_listed("/sys/devices/system/node/online");
    hardware_info.ncpu = MAX(hardware_info.totalcpus / hardware_info.nnodes, 1);
}

#ifdef __x86_64__
static void describe_maker(const struct th_cpu_id *id) {
    unsigned a = 0, words[3] = {0};
    hardware_info.vendor = id->vendor == VENDOR_INTEL ? PAPI_VENDOR_INTEL
                           : id->vendor == VENDOR_AMD ? PAPI_VENDOR_AMD
                                                      : PAPI_VENDOR_UNKNOWN;
    __cpuid(0, a, words[0], words[2], words[1]);
    memcpy(hardware_info.vendor_string, words, sizeof words);
    __cpuid(1, a, words[0], words[1], words[2]);
    hardware_info.cpuid_stepping = (int)(a & 15);
    if (hardware_info.virtualized) {
        __cpuid(0x40000000, a, words[0], words[1], words[2]);
        memcpy(hardware_info.virtual_vendor_string, words, sizeof words);
    }
}
#else
static void describe_maker(const struct th_cpu_id *id) {
    char midr[32];
    th_read_text(midr, sizeof midr, CPUS "/cpu0/regs/identification/midr_el1");
    hardware_info.cpuid_stepping = (int)(strtoul(midr, NULL, 16) & 15);
    hardware_info.vendor = (int)id->family;
    snprintf(hardware_info.vendor_string, sizeof hardware_info.vendor_string, "ARM");
}
#endif

static void describe(void) {
    struct th_cpu_id id;
    th_cpu_identify(0, &id);
    th_cpu_name(hardware_info.model_string, sizeof hardware_info.model_string);
    hardware_info.virtualized = th_cpu_is_virtual();
    hardware_info.cpuid_family = (int)id.family;
    hardware_info.model = hardware_info.cpuid_model = (int)id.model;
    describe_maker(&id);
    hardware_info.revision = (float)hardware_info.cpuid_stepping;

    long usual_khz = (long)(th_clock_core_ghz() * 1e6 + 500);
    hardware_info.cpu_max_mhz =
        (int)(th_read_number(CPUS "/cpu0/cpufreq/cpuinfo_max_freq", usual_khz) / 1000);
    hardware_info.cpu_min_mhz =
        (int)(th_read_number(CPUS "/cpu0/cpufreq/cpuinfo_min_freq", usual_khz) / 1000);
    hardware_info.clock_mhz = hardware_info.cpu_max_mhz;
    hardware_info.mhz = (float)hardware_info.cpu_max_mhz;
    describe_topology();
    describe_memory(&hardware_info.mem_hierarchy);
}

const PAPI_hw_info_t *PAPI_get_hardware_info(void) {
    static pthread_once_t described = PTHREAD_ONCE_INIT;
    pthread_once(&described, describe);
    return &hardware_info;
}

/* ---- The process ----
 * The program's segments, its libraries and its memory. */

static PAPI_exe_info_t program;

static void widen(vptr_t *start, vptr_t *end, uintptr_t from, uintptr_t to) {
    *start = (vptr_t)(*start ? MIN((uintptr_t)*start, from) : from);
    *end = (vptr_t)MAX((uintptr_t)*end, to);
}

static void map_segments(const struct dl_phdr_info *object, PAPI_address_map_t *map) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            widen(&map->text_start, &map->text_end, start, end);
        } else if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            widen(&map->data_start, &map->data_end, start, start + segment->p_filesz);
            if (segment->p_memsz > segment->p_filesz)
                widen(&map->bss_start, &map->bss_end, start + segment->p_filesz, end);
        }
    }
}

static int map_first(struct dl_phdr_info *object, size_t size, void *map) {
    (void)size;
    map_segments(object, map);
    return 1;
}

static void describe_program(void) {
    if (readlink("/proc/self/exe", program.fullname, sizeof program.fullname - 1) < 0)
        snprintf(program.fullname, sizeof program.fullname, "%s", program_invocation_name);
    snprintf(program.address_info.name, sizeof program.address_info.name, "%s",
             basename(program.fullname));
    dl_iterate_phdr(map_first, &program.address_info);
}

const PAPI_exe_info_t *PAPI_get_executable_info(void) {
    static pthread_once_t described = PTHREAD_ONCE_INIT;
    pthread_once(&described, describe_program);
    return &program;
}

/* The program and the vDSO have no path. */
static int add_library(struct dl_phdr_info *object, size_t size, void *list) {
    (void)size;
    PAPI_shlib_info_t *libraries = list;
    PAPI_address_map_t map = {0};
    map_segments(object, &map);
    if (!strchr(object->dlpi_name, '/') || !map.text_start)
        return 0;
    snprintf(map.name, sizeof map.name, "%s", object->dlpi_name);
    return TH_PUSH(libraries->map, libraries->count, map) ? 0 : PAPI_ENOMEM;
}

const PAPI_shlib_info_t *PAPI_get_shared_lib_info(void) {
    static PAPI_shlib_info_t libraries;
    PAPI_shlib_info_t found = {0};
    if (dl_iterate_phdr(add_library, &found) != 0) {
        free(found.map);
        th_papi_fail(PAPI_ENOMEM);
        return NULL;
    }
    th_papi_lock();
    free(libraries.map);
    libraries = found;
    th_papi_unlock();
    return &libraries;
}

int PAPI_get_dmem_info(PAPI_dmem_info_t *info) {
    char status[16384];
    if (!info)
        return th_papi_fail(PAPI_EINVAL);
    if (!th_read_text(status, sizeof status, "/proc/self/status"))
        return th_papi_fail_because(PAPI_ESYS, "cannot read /proc/self/status");
#define FIELD(key) (long long)th_status_field(status, key)
    *info = (PAPI_dmem_info_t){
        .peak = FIELD("VmPeak"),
        .size = FIELD("VmSize"),
        .resident = FIELD("VmRSS"),
        .high_water_mark = FIELD("VmHWM"),
        .shared = FIELD("RssFile") + FIELD("RssShmem"),
        .text = FIELD("VmExe"),
        .library = FIELD("VmLib"),
        .heap = FIELD("VmData"),
        .locked = FIELD("VmLck"),
        .stack = FIELD("VmStk"),
        .pagesize = getpagesize(),
        .pte = FIELD("VmPTE"),
    };
    return PAPI_OK;
}
