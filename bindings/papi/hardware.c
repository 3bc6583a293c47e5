/* The description of the machine. */
#include "base/files.h"
#include "machine/caches.h"
#include "machine/clock.h"
#include "machine/cpu.h"

#include <ctype.h>
#include <papi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define CPUS "/sys/devices/system/cpu"

static PAPI_hw_info_t info;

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
    info.totalcpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
    info.threads = count_listed(CPUS "/cpu0/topology/thread_siblings_list");
    info.cores = MAX(in_socket / info.threads, 1);
    info.sockets = MAX(info.totalcpus / in_socket, 1);
    info.nnodes = count_listed("/sys/devices/system/node/online");
    info.ncpu = MAX(info.totalcpus / info.nnodes, 1);
}

#ifdef __x86_64__
static void describe_maker(const struct th_cpu_id *id) {
    unsigned a = 0, words[3] = {0};
    info.vendor = id->vendor == VENDOR_INTEL ? PAPI_VENDOR_INTEL
                  : id->vendor == VENDOR_AMD ? PAPI_VENDOR_AMD
                                             : PAPI_VENDOR_UNKNOWN;
    __cpuid(0, a, words[0], words[2], words[1]);
    memcpy(info.vendor_string, words, sizeof words);
    __cpuid(1, a, words[0], words[1], words[2]);
    info.cpuid_stepping = (int)(a & 15);
    if (info.virtualized) {
        __cpuid(0x40000000, a, words[0], words[1], words[2]);
        memcpy(info.virtual_vendor_string, words, sizeof words);
    }
}
#else
static void describe_maker(const struct th_cpu_id *id) {
    char midr[32];
    th_read_text(midr, sizeof midr, CPUS "/cpu0/regs/identification/midr_el1");
    info.cpuid_stepping = (int)(strtoul(midr, NULL, 16) & 15);
    info.vendor = (int)id->family;
    snprintf(info.vendor_string, sizeof info.vendor_string, "ARM");
}
#endif

static void describe(void) {
    struct th_cpu_id id;
    th_cpu_identify(0, &id);
    th_cpu_name(info.model_string, sizeof info.model_string);
    info.virtualized = th_cpu_is_virtual();
    info.cpuid_family = (int)id.family;
    info.model = info.cpuid_model = (int)id.model;
    describe_maker(&id);
    info.revision = (float)info.cpuid_stepping;

    long usual_khz = (long)(th_clock_core_ghz() * 1e6 + 500);
    info.cpu_max_mhz =
        (int)(th_read_number(CPUS "/cpu0/cpufreq/cpuinfo_max_freq", usual_khz) / 1000);
    info.cpu_min_mhz =
        (int)(th_read_number(CPUS "/cpu0/cpufreq/cpuinfo_min_freq", usual_khz) / 1000);
    info.clock_mhz = info.cpu_max_mhz;
    info.mhz = (float)info.cpu_max_mhz;
    describe_topology();
    describe_memory(&info.mem_hierarchy);
}

const PAPI_hw_info_t *PAPI_get_hardware_info(void) {
    static pthread_once_t described = PTHREAD_ONCE_INIT;
    pthread_once(&described, describe);
    return &info;
}
