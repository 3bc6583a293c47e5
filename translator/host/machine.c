/* The fixed machine of a repeatable run: its CPU, and the files that describe it.
 *
 * The CPU has just the features of its level of x86-64, and those that the engine emulates. It goes
 * by the number of the first Intel model with that level, for libraries that choose code by model.
 * Having no "fast strings", it keeps the C library from doing a large copy in one instruction. */
#include "host/machine.h"

#include <cpuid.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define EXTENDED 0x80000000U

static struct tr_fixed_machine chosen;

/* --- Features --------------------------------------------------------------------------------- */

enum { EAX, EBX, ECX, EDX };

static const struct feature {
    const char *name; /* as in /proc/cpuinfo */
    uint32_t leaf;
    uint8_t word, bit, level;
    bool is_emulated;
} features[] = {
    {"fpu", 1, EDX, 0, 1, false},
    {"tsc", 1, EDX, 4, 1, true},
    {"cx8", 1, EDX, 8, 1, false},
    {"cmov", 1, EDX, 15, 1, false},
    {"clflush", 1, EDX, 19, 1, false},
    {"mmx", 1, EDX, 23, 1, false},
    {"fxsr", 1, EDX, 24, 1, false},
    {"sse", 1, EDX, 25, 1, false},
    {"sse2", 1, EDX, 26, 1, false},
    {"syscall", EXTENDED + 1, EDX, 11, 1, false},
    {"nx", EXTENDED + 1, EDX, 20, 1, true},
    {"rdtscp", EXTENDED + 1, EDX, 27, 1, true},
    {"lm", EXTENDED + 1, EDX, 29, 1, false},
    {"constant_tsc nonstop_tsc", EXTENDED + 7, EDX, 8, 1, true},
    {"pni", 1, ECX, 0, 2, false},
    {"ssse3", 1, ECX, 9, 2, false},
    {"cx16", 1, ECX, 13, 2, false},
    {"sse4_1", 1, ECX, 19, 2, false},
    {"sse4_2", 1, ECX, 20, 2, false},
    {"popcnt", 1, ECX, 23, 2, false},
    {"lahf_lm", EXTENDED + 1, ECX, 0, 2, false},
    {"avx", 1, ECX, 28, 3, false},
    {"avx2", 7, EBX, 5, 3, false},
    {"fma", 1, ECX, 12, 3, false},
    {"movbe", 1, ECX, 22, 3, false},
    {"xsave", 1, ECX, 26, 3, false},
    {"osxsave", 1, ECX, 27, 3, false},
    {"f16c", 1, ECX, 29, 3, false},
    {"rdrand", 1, ECX, 30, 3, true},
    {"abm", EXTENDED + 1, ECX, 5, 3, false},
    {"bmi1", 7, EBX, 3, 3, false},
    {"bmi2", 7, EBX, 8, 3, false},
    {"avx512f", 7, EBX, 16, 4, false},
    {"avx512dq", 7, EBX, 17, 4, false},
    {"avx512cd", 7, EBX, 28, 4, false},
    {"avx512bw", 7, EBX, 30, 4, false},
    {"avx512vl", 7, EBX, 31, 4, false},
};

static const struct model {
    uint8_t number, stepping;
    uint8_t xcr0;
} models[] = {
    [2] = {0x1a, 5, 0x03}, /* Nehalem */
    [3] = {0x3c, 3, 0x07}, /* Haswell */
    [4] = {0x55, 4, 0xe7}, /* Skylake for servers */
};

/* A hypervisor takes long over cpuid, so features of one leaf share an answer. */
static const char *missing_feature(unsigned level, unsigned *its_level) {
    unsigned values[4] = {0}, leaf = 0, enabled = 0, unused;
    for (const struct feature *at = features; at < features + LENGTH(features); at++) {
        if (at->level < 2 || at->level > level || at->is_emulated)
            continue;
        if (at->leaf != leaf && !__get_cpuid_count(leaf = at->leaf, 0, &values[EAX], &values[EBX],
                                                   &values[ECX], &values[EDX]))
            memset(values, 0, sizeof values);
        *its_level = at->level;
        if (!(values[at->word] >> at->bit & 1))
            return at->name;
    }
    if (level < 3)
        return NULL;
    __asm__("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
    *its_level = ~enabled & models[3].xcr0 ? 3 : 4;
    return ~enabled & models[level].xcr0 ? "the kernel's support for its vector registers" : NULL;
}

const char *th_translator_fix_machine(const struct tr_fixed_machine *machine) {
    static char words[160];
    unsigned level = 0;
    const char *missing = missing_feature(machine->level, &level);
    if (!missing) {
        chosen = *machine;
        return NULL;
    }
    int length = snprintf(words, sizeof words, "this CPU is not x86-64-v%u, since it lacks %s",
                          machine->level, missing);
    if (level > 2)
        snprintf(words + length, sizeof words - (size_t)length, "; use --repeatable=v%u",
                 level - 1);
    return words;
}

/* --- cpuid ------------------------------------------------------------------------------------ */

static const struct cache {
    enum tr_level shape;
    uint8_t level, type; /* as cpuid numbers them */
} caches[] = {{TR_L1D, 1, 1}, {TR_L1I, 1, 2}, {TR_L2, 2, 3}, {TR_LLC, 3, 3}};

static uint32_t *leaf_of(struct tr_machine *machine, uint32_t leaf, uint32_t subleaf) {
    struct tr_cpuid_leaf *at = machine->leaves, *end = at + machine->leaf_count;
    while (at < end && (at->leaf != leaf || at->subleaf != subleaf))
        at++;
    if (at == end && machine->leaf_count + 1 < LENGTH(machine->leaves))
        machine->leaf_count++;
    at->leaf = leaf;
    at->subleaf = subleaf;
    at->has_subleaves = leaf == 4 || leaf == 7 || leaf == 0xb || leaf == 0xd;
    return at->values;
}

static void set_leaf(struct tr_machine *machine, uint32_t leaf, uint32_t subleaf, uint32_t eax,
                     uint32_t ebx, uint32_t ecx, uint32_t edx) {
    memcpy(leaf_of(machine, leaf, subleaf), (const uint32_t[]){eax, ebx, ecx, edx}, 16);
}

static unsigned kib_of(struct tr_shape shape) {
    return shape.lines / (1024 / TR_LINE_BYTES);
}

static void describe_caches(struct tr_machine *machine) {
    enum { SEE_LEAF_4 = 0xff01, INITIALISES_ITSELF = 1 << 8, SIXTEEN_WAYS = 8 };
    set_leaf(machine, 2, 0, SEE_LEAF_4, 0, 0, 0);
    for (uint32_t i = 0; i < LENGTH(caches); i++) {
        struct tr_shape shape = chosen.caches.of[caches[i].shape];
        set_leaf(machine, 4, i,
                 INITIALISES_ITSELF | (uint32_t)caches[i].level << 5 | caches[i].type,
                 (shape.ways - 1) << 22 | (TR_LINE_BYTES - 1), shape.lines / shape.ways - 1, 0);
    }
    set_leaf(machine, EXTENDED + 6, 0, 0, 0,
             kib_of(chosen.caches.of[TR_L2]) << 16 | SIXTEEN_WAYS << 12 | TR_LINE_BYTES, 0);
}

/* AMD and Intel put AVX-512's components at different offsets, so those stay the real ones. There
 * is always room for them, as a process that goes native has no mask put on its xsave. */
static void describe_xsave(struct tr_machine *machine, struct tr_xsave_layout *layout) {
    enum { FIRST_EXTENDED = 2, AREA_BYTES = 2696 };
    const struct model *model = &models[machine->level];
    machine->xcr0 = model->xcr0;
    if (machine->level < 3)
        return;
    layout->enabled &= model->xcr0;
    set_leaf(machine, 0xd, 0, model->xcr0, AREA_BYTES, AREA_BYTES, 0);
    for (uint32_t i = FIRST_EXTENDED; i < TR_XSAVE_COMPONENTS; i++)
        if (layout->enabled >> i & 1)
            set_leaf(machine, 0xd, i, layout->components[i].bytes, layout->components[i].offset, 0,
                     0);
}

enum { BRAND_BYTES = 48 };

static void write_brand(char brand[BRAND_BYTES], unsigned level) {
    snprintf(brand, BRAND_BYTES, "tallyho x86-64-v%u CPU @ %d.00GHz", level, TR_TICKS_PER_NS);
}

static void describe_cpu(struct tr_machine *machine) {
    enum { FAMILY = 6, THREAD_LEVEL = 0x100, CORE_LEVEL = 0x201, ADDRESS_BITS = 48 << 8 | 46 };
    const struct model *model = &models[machine->level];
    char brand[BRAND_BYTES] = "";
    set_leaf(machine, 0, 0, 0xd, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx);
    set_leaf(machine, 1, 0,
             (model->number & 0xf0U) << 12 | FAMILY << 8 | (model->number & 0xfU) << 4 |
                 model->stepping,
             1 << 16 | TR_LINE_BYTES / 8 << 8, 0, 0);
    set_leaf(machine, 0xb, 0, 0, 1, THREAD_LEVEL, 0);
    set_leaf(machine, 0xb, 1, 0, 1, CORE_LEVEL, 0);
    set_leaf(machine, EXTENDED, 0, EXTENDED + 8, 0, 0, 0);
    set_leaf(machine, EXTENDED + 8, 0, ADDRESS_BITS, 0, 0, 0);
    write_brand(brand, machine->level);
    for (size_t i = 0; i < BRAND_BYTES / 16; i++)
        memcpy(leaf_of(machine, EXTENDED + 2 + (uint32_t)i, 0), brand + 16 * i, 16);
    for (const struct feature *at = features; at < features + LENGTH(features); at++)
        if (at->level <= machine->level)
            leaf_of(machine, at->leaf, 0)[at->word] |= 1U << at->bit;
}

/* The CPU that Valgrind shows on any of x86-64-v3, so that libraries choose the same code as they
 * do under Callgrind. It is a Haswell with fast strings and four cores of two threads, and has
 * those of some other features that this CPU has. Nothing else is fixed, so the level is then 0. */
static void describe_valgrinds_cpu(struct tr_control *control) {
    enum { LEVEL = 3, FAST_STRINGS = 1 << 9, MANY_THREADS = 1 << 28 };
    struct tr_machine *machine = &control->machine;
    unsigned unused, basic, more;
    if (missing_feature(LEVEL, &unused))
        return;
    machine->level = LEVEL;
    describe_cpu(machine);
    describe_xsave(machine, &control->xsave);
    machine->level = 0;
    __cpuid(1, unused, unused, basic, unused);
    __cpuid_count(7, 0, unused, more, unused, unused);
    uint32_t *first = leaf_of(machine, 1, 0);
    first[EBX] = 0x02100800;
    first[ECX] = (first[ECX] & ~(uint32_t)bit_RDRND) | (basic & (bit_PCLMUL | bit_AES | bit_RDRND));
    first[EDX] |= MANY_THREADS;
    leaf_of(machine, 7, 0)[EBX] |= FAST_STRINGS | (more & bit_RDSEED);
    set_leaf(machine, 2, 0, 0x76036301, 0x00f0b6ff, 0, 0x00c10000);
    set_leaf(machine, 4, 0, 0x1c004121, 0x01c0003f, 0x3f, 0);   /* 32 KiB of data */
    set_leaf(machine, 4, 1, 0x1c004122, 0x01c0003f, 0x3f, 0);   /* 32 KiB of code */
    set_leaf(machine, 4, 2, 0x1c004143, 0x01c0003f, 0x1ff, 0);  /* 256 KiB */
    set_leaf(machine, 4, 3, 0x1c03c163, 0x03c0003f, 0x1fff, 6); /* 8 MiB */
    set_leaf(machine, 0xb, 0, 1, 2, 0x100, 2);
    set_leaf(machine, 0xb, 1, 4, 8, 0x201, 2);
    set_leaf(machine, EXTENDED + 6, 0, 0, 0, 0x01006040, 0);
}

/* --- Files ------------------------------------------------------------------------------------ */

#define CPUS "/sys/devices/system/cpu"
#define NODES "/sys/devices/system/node"
#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage"

/* A second CPU is possible, since old JVMs leave out their locks where it is not. */
static const struct tr_substitute plain_files[] = {
    {.path = CPUS},
    {CPUS "/online", .text = "0\n"},
    {CPUS "/present", .text = "0\n"},
    {CPUS "/possible", .text = "0-1\n"},
    {CPUS "/offline", .text = "1\n"},
    {CPUS "/kernel_max", .text = "63\n"},
    {CPUS "/cpu0/topology/core_id", .text = "0\n"},
    {CPUS "/cpu0/topology/physical_package_id", .text = "0\n"},
    {CPUS "/cpu0/topology/core_siblings", .text = "1\n"},
    {CPUS "/cpu0/topology/core_siblings_list", .text = "0\n"},
    {CPUS "/cpu0/topology/thread_siblings", .text = "1\n"},
    {CPUS "/cpu0/topology/thread_siblings_list", .text = "0\n"},
    {CPUS "/cpu1/online", .text = "0\n"},
    {.path = NODES},
    {NODES "/online", .text = "0\n"},
    {NODES "/possible", .text = "0\n"},
    {NODES "/node0/cpumap", .text = "1\n"},
    {NODES "/node0/cpulist", .text = "0\n"},
    {.path = HUGE_PAGES},
    {HUGE_PAGES "/enabled", .text = "always [madvise] never\n"},
    {HUGE_PAGES "/hpage_pmd_size", .text = "2097152\n"},
    {.path = "/sys/fs/cgroup"},
    {"/sys/fs/cgroup/cgroup.controllers", .text = "cpu memory\n"},
    {"/sys/fs/cgroup/cpu.max", .text = "max 100000\n"},
    {"/sys/fs/cgroup/memory.max", .text = "max\n"},
    {"/proc/self/cgroup", .text = "0::/\n"},
    {"/proc/loadavg", .text = "0.00 0.00 0.00 1/1 1\n"},
    {"/proc/stat", .text = "cpu  100 0 100 5800 0 0 0 0 0 0\ncpu0 100 0 100 5800 0 0 0 0 0 0\n"
                           "intr 0\nctxt 0\nbtime 0\nprocesses 1\nprocs_running 1\n"
                           "procs_blocked 0\n"},
};

struct writer {
    struct tr_substitute_folder *folder;
    struct tr_substitutes *shown;
    bool has_failed;
};

static void add_file(struct writer *writer, const char *path, const char *text) {
    writer->has_failed =
        writer->has_failed || !th_substitutes_add(writer->folder, writer->shown,
                                                  &(struct tr_substitute){path, .text = text}, 1);
}

static void add_cache_files(struct writer *writer, unsigned index) {
    static const char *const types[] = {[1] = "Data\n", "Instruction\n", "Unified\n"};
    const struct cache *cache = &caches[index];
    struct tr_shape shape = chosen.caches.of[cache->shape];
    const struct {
        const char *name, *unit;
        unsigned value;
    } files[] = {{"level", "", cache->level},
                 {"size", "K", kib_of(shape)},
                 {"ways_of_associativity", "", shape.ways},
                 {"number_of_sets", "", shape.lines / shape.ways},
                 {"coherency_line_size", "", TR_LINE_BYTES},
                 {"shared_cpu_map", "", 1},
                 {"shared_cpu_list", "", 0}};
    char path[96], text[16];
    for (size_t i = 0; i < LENGTH(files); i++) {
        snprintf(path, sizeof path, CPUS "/cpu0/cache/index%u/%s", index, files[i].name);
        snprintf(text, sizeof text, "%u%s\n", files[i].value, files[i].unit);
        add_file(writer, path, text);
    }
    snprintf(path, sizeof path, CPUS "/cpu0/cache/index%u/type", index);
    add_file(writer, path, types[cache->type]);
}

static void add_cpuinfo(struct writer *writer) {
    const struct model *model = &models[chosen.level];
    char text[1024], flags[400] = "", brand[BRAND_BYTES], *end = flags;
    for (const struct feature *at = features; at < features + LENGTH(features); at++)
        if (at->level <= chosen.level)
            end = stpcpy(stpcpy(end, " "), at->name);
    write_brand(brand, chosen.level);
    snprintf(text, sizeof text,
             "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: %d\n"
             "model name\t: %s\nstepping\t: %d\ncpu MHz\t\t: %d000.000\ncache size\t: %u KB\n"
             "physical id\t: 0\nsiblings\t: 1\ncore id\t\t: 0\ncpu cores\t: 1\nfpu\t\t: yes\n"
             "cpuid level\t: 13\nflags\t\t:%s\nclflush size\t: 64\ncache_alignment\t: 64\n"
             "address sizes\t: 46 bits physical, 48 bits virtual\n\n",
             model->number, brand, model->stepping, TR_TICKS_PER_NS,
             kib_of(chosen.caches.of[TR_LLC]), flags);
    add_file(writer, "/proc/cpuinfo", text);
}

static void add_meminfo(struct writer *writer) {
    unsigned total = TR_MEMORY_BYTES >> 10, free = TR_FREE_BYTES >> 10;
    char text[512];
    snprintf(text, sizeof text,
             "MemTotal:       %8u kB\nMemFree:        %8u kB\nMemAvailable:   %8u kB\n"
             "Buffers:               0 kB\nCached:                0 kB\n"
             "Active:                0 kB\nInactive:              0 kB\n"
             "SwapTotal:             0 kB\nSwapFree:              0 kB\n"
             "Shmem:                 0 kB\nSReclaimable:          0 kB\n"
             "HugePages_Total:       0\nHugePages_Free:        0\nHugepagesize:       2048 kB\n",
             total, free, free);
    add_file(writer, "/proc/meminfo", text);
    snprintf(text, sizeof text, "Node 0 MemTotal:       %8u kB\nNode 0 MemFree:        %8u kB\n",
             total, free);
    add_file(writer, NODES "/node0/meminfo", text);
}

/* The date is rounded up, so that no file from before the start is in the future. */
bool th_machine_set_up(struct tr_control *control, struct tr_substitute_folder *folder) {
    if (!chosen.level && control->valgrind.is_emulated)
        describe_valgrinds_cpu(control);
    if (!chosen.level)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    control->wanted |= TR_BIT(TR_INSTRUCTIONS);
    control->machine =
        (struct tr_machine){.level = chosen.level,
                            .first_date_s = chosen.date_s ?: (uint64_t)now.tv_sec + 1,
                            .has_chosen_date = chosen.date_s};
    describe_cpu(&control->machine);
    describe_caches(&control->machine);
    describe_xsave(&control->machine, &control->xsave);
    struct writer writer = {
        folder, &control->substitutes,
        !th_substitutes_add(folder, &control->substitutes, plain_files, LENGTH(plain_files))};
    for (unsigned i = 0; i < LENGTH(caches); i++)
        add_cache_files(&writer, i);
    add_cpuinfo(&writer);
    add_meminfo(&writer);
    return !writer.has_failed;
}
