/* PAPI's programming interface, version 7.0, as tallyho provides it.
 *
 * Names, values and layouts are those of PAPI 7.0, so a program may be built with either header and
 * run with either library. Unless its comment says otherwise, a function that returns int gives
 * PAPI_OK or a negative PAPI_E... code. Link with `pkg-config --libs tallyho-papi`.
 */
#ifndef _PAPI
#define _PAPI

#include "papiStdEventDefs.h"

#include <limits.h>
#include <signal.h>
#include <sys/types.h>

/* Lets a program tell this header from PAPI's. */
#define TALLYHO_PAPI 1

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

#define long_long long long
#define u_long_long unsigned long long
typedef void *vptr_t;

/* Sizes of the strings in structs. */
#define PAPI_MIN_STR_LEN 64
#define PAPI_MAX_STR_LEN 128
#define PAPI_2MAX_STR_LEN 256
#define PAPI_HUGE_STR_LEN 1024

/* ---- The library ----------------------------------------------------------------------------- */

#define PAPI_VERSION_NUMBER(major, minor, revision, increment)                                     \
    ((major) << 24 | (minor) << 16 | (revision) << 8 | (increment))
#define PAPI_VERSION_MAJOR(version) ((version) >> 24 & 255)
#define PAPI_VERSION_MINOR(version) ((version) >> 16 & 255)
#define PAPI_VERSION_REVISION(version) ((version) >> 8 & 255)
#define PAPI_VERSION_INCREMENT(version) (255 & (version))
#define PAPI_VERSION PAPI_VERSION_NUMBER(7, 0, 0, 0)
#define PAPI_VER_CURRENT (PAPI_VERSION & 0xffff0000)

/* Comes before any other call but the timers. Give it PAPI_VER_CURRENT, which it returns. */
int PAPI_library_init(int version);

/* Ends all event sets. The library may then be started again. */
void PAPI_shutdown(void);

/* Returns these bits. */
int PAPI_is_initialized(void);
#define PAPI_NOT_INITED 0
#define PAPI_LOW_LEVEL_INITED 1
#define PAPI_HIGH_LEVEL_INITED 2
#define PAPI_THREAD_LEVEL_INITED 4

/* ---- Errors ---------------------------------------------------------------------------------- */

#define PAPI_OK 0
#define PAPI_EINVAL (-1)
#define PAPI_ENOMEM (-2)
#define PAPI_ESYS (-3) /* errno has the cause */
#define PAPI_ECMP (-4) /* the component cannot do it */
#define PAPI_ESBSTR PAPI_ECMP
#define PAPI_ECLOST (-5) /* counting broke off */
#define PAPI_EBUG (-6)
#define PAPI_ENOEVNT (-7) /* unknown, or not counted here */
#define PAPI_ECNFLCT (-8) /* not together with the others */
#define PAPI_ENOTRUN (-9)
#define PAPI_EISRUN (-10)
#define PAPI_ENOEVST (-11) /* no such event set */
#define PAPI_ENOTPRESET (-12)
#define PAPI_ENOCNTR (-13)
#define PAPI_EMISC (-14)
#define PAPI_EPERM (-15)
#define PAPI_ENOINIT (-16)
#define PAPI_ENOCMP (-17) /* no such component, or the set has none yet */
#define PAPI_ENOSUPP (-18)
#define PAPI_ENOIMPL (-19)
#define PAPI_EBUF (-20)
#define PAPI_EINVAL_DOM (-21)
#define PAPI_EATTR (-22)
#define PAPI_ECOUNT (-23) /* too many events */
#define PAPI_ECOMBO (-24)
#define PAPI_ECMP_DISABLED (-25)
#define PAPI_EDELAY_INIT (-26)
#define PAPI_EMULPASS (-27)
#define PAPI_NUM_ERRORS 28

/* NULL for a code that is none of these. */
char *PAPI_strerror(int code);
#define PAPI_descr_error(code) PAPI_strerror(code)

/* Prints the calling thread's last error on stderr, with its cause. */
void PAPI_perror(const char *prefix);

/* Has each error printed, or printed and the program ended. */
int PAPI_set_debug(int level);
#define PAPI_QUIET 0
#define PAPI_VERB_ECONT 1
#define PAPI_VERB_ESTOP 2

/* ---- Events ---------------------------------------------------------------------------------- */

#define IS_PRESET(code) ((PAPI_UE_MASK & (code)) == PAPI_PRESET_MASK)
#define IS_NATIVE(code) ((PAPI_UE_MASK & (code)) == PAPI_NATIVE_MASK)
#define IS_USER_DEFINED(code) ((PAPI_UE_MASK & (code)) == PAPI_UE_MASK)

int PAPI_event_name_to_code(const char *name, int *code);

/* `name` has room for PAPI_MAX_STR_LEN bytes. */
int PAPI_event_code_to_name(int code, char *name);

/* PAPI_OK if it counts here. */
int PAPI_query_event(int code);
int PAPI_query_named_event(const char *name);

/* Moves *code on to the next event of its kind, preset or native, that `filter` lets through. */
int PAPI_enum_event(int *code, int filter);
int PAPI_enum_cmp_event(int *code, int filter, int component);

enum {
    PAPI_ENUM_EVENTS,
    PAPI_ENUM_FIRST,
    PAPI_PRESET_ENUM_AVAIL,
    PAPI_PRESET_ENUM_MSC,
    PAPI_PRESET_ENUM_INS,
    PAPI_PRESET_ENUM_IDL,
    PAPI_PRESET_ENUM_BR,
    PAPI_PRESET_ENUM_CND,
    PAPI_PRESET_ENUM_MEM,
    PAPI_PRESET_ENUM_CACH,
    PAPI_PRESET_ENUM_L1,
    PAPI_PRESET_ENUM_L2,
    PAPI_PRESET_ENUM_L3,
    PAPI_PRESET_ENUM_TLB,
    PAPI_PRESET_ENUM_FP,
    PAPI_NTV_ENUM_UMASKS,
    PAPI_NTV_ENUM_UMASK_COMBOS,
    PAPI_NTV_ENUM_IARR,
    PAPI_NTV_ENUM_DARR,
    PAPI_NTV_ENUM_OPCM,
    PAPI_NTV_ENUM_IEAR,
    PAPI_NTV_ENUM_DEAR,
    PAPI_NTV_ENUM_GROUPS
};
#define PAPI_ENUM_ALL PAPI_ENUM_EVENTS
#define PAPI_NTV_GROUP_SHIFT 16
#define PAPI_NTV_GROUP_AND_MASK (255 << PAPI_NTV_GROUP_SHIFT)

/* The topics of a preset, for `event_type`. */
#define PAPI_PRESET_BIT_MSC (1 << PAPI_PRESET_ENUM_MSC)
#define PAPI_PRESET_BIT_INS (1 << PAPI_PRESET_ENUM_INS)
#define PAPI_PRESET_BIT_IDL (1 << PAPI_PRESET_ENUM_IDL)
#define PAPI_PRESET_BIT_BR (1 << PAPI_PRESET_ENUM_BR)
#define PAPI_PRESET_BIT_CND (1 << PAPI_PRESET_ENUM_CND)
#define PAPI_PRESET_BIT_MEM (1 << PAPI_PRESET_ENUM_MEM)
#define PAPI_PRESET_BIT_CACH (1 << PAPI_PRESET_ENUM_CACH)
#define PAPI_PRESET_BIT_L1 (1 << PAPI_PRESET_ENUM_L1)
#define PAPI_PRESET_BIT_L2 (1 << PAPI_PRESET_ENUM_L2)
#define PAPI_PRESET_BIT_L3 (1 << PAPI_PRESET_ENUM_L3)
#define PAPI_PRESET_BIT_TLB (1 << PAPI_PRESET_ENUM_TLB)
#define PAPI_PRESET_BIT_FP (1 << PAPI_PRESET_ENUM_FP)

enum { PAPI_LOCATION_CORE, PAPI_LOCATION_CPU, PAPI_LOCATION_PACKAGE, PAPI_LOCATION_UNCORE };
enum { PAPI_DATATYPE_INT64, PAPI_DATATYPE_UINT64, PAPI_DATATYPE_FP64, PAPI_DATATYPE_BIT64 };
enum { PAPI_VALUETYPE_RUNNING_SUM, PAPI_VALUETYPE_ABSOLUTE };
enum {
    PAPI_TIMESCOPE_SINCE_START,
    PAPI_TIMESCOPE_SINCE_LAST,
    PAPI_TIMESCOPE_UNTIL_NEXT,
    PAPI_TIMESCOPE_POINT
};
enum {
    PAPI_UPDATETYPE_ARBITRARY,
    PAPI_UPDATETYPE_PUSH,
    PAPI_UPDATETYPE_PULL,
    PAPI_UPDATETYPE_FIXEDFREQ
};

#define PAPI_DERIVED 1
#define PAPI_MAX_INFO_TERMS 12

typedef struct event_info {
    unsigned event_code;
    char symbol[PAPI_HUGE_STR_LEN];
    char short_descr[PAPI_MIN_STR_LEN];
    char long_descr[PAPI_HUGE_STR_LEN]; /* says so if the count is modelled or estimated */
    int component_index;
    char units[PAPI_MIN_STR_LEN];
    int location, data_type, value_type, timescope, update_type, update_freq;
    unsigned count; /* of the native events behind a preset; 0 if it is not counted here */
    unsigned event_type;
    char derived[PAPI_MIN_STR_LEN];
    char postfix[PAPI_2MAX_STR_LEN];
    unsigned code[PAPI_MAX_INFO_TERMS];
    char name[PAPI_MAX_INFO_TERMS][PAPI_2MAX_STR_LEN];
    char note[PAPI_HUGE_STR_LEN]; /* how it is counted, or why it is not */
} PAPI_event_info_t;

int PAPI_get_event_info(int code, PAPI_event_info_t *info);

/* ---- Event sets ------------------------------------------------------------------------------ */

#define PAPI_NULL (-1)
#define PAPI_INIT_SLOTS 64

/* *handle must be PAPI_NULL. */
int PAPI_create_eventset(int *handle);

/* Cleaning up empties a stopped set and puts its options back. Only an empty one is destroyed. */
int PAPI_cleanup_eventset(int handle);
int PAPI_destroy_eventset(int *handle);

/* The plural calls stop at the first failure, and return how many worked if any did. */
int PAPI_add_event(int handle, int code);
int PAPI_add_named_event(int handle, const char *name);
int PAPI_add_events(int handle, int *codes, int count);
int PAPI_remove_event(int handle, int code);
int PAPI_remove_named_event(int handle, const char *name);
int PAPI_remove_events(int handle, int *codes, int count);

/* Returns the number. */
int PAPI_num_events(int handle);

/* *count is the room in `codes`, and becomes the number given, or with no room the number of all.
 */
int PAPI_list_events(int handle, int *codes, int *count);

/* Counts from zero. A thread runs one set at a time, besides those attached to others. */
int PAPI_start(int handle);

/* `values` may be NULL. */
int PAPI_stop(int handle, long long *values);

int PAPI_read(int handle, long long *values);

/* Also gives PAPI_get_real_cyc(). */
int PAPI_read_ts(int handle, long long *values, long long *cycles);

/* Adds the counts to `values`, and resets them. */
int PAPI_accum(int handle, long long *values);

int PAPI_reset(int handle);

/* Has the counts go on from `values`. */
int PAPI_write(int handle, long long *values);

/* Gives these bits. */
int PAPI_state(int handle, int *state);
#define PAPI_STOPPED 0x001
#define PAPI_RUNNING 0x002
#define PAPI_PAUSED 0x004
#define PAPI_NOT_INIT 0x008
#define PAPI_OVERFLOWING 0x010
#define PAPI_PROFILING 0x020
#define PAPI_MULTIPLEXING 0x040
#define PAPI_ATTACHED 0x080
#define PAPI_CPU_ATTACHED 0x100

/* Counts another thread or process, by its kernel id. */
int PAPI_attach(int handle, unsigned long thread);
int PAPI_detach(int handle);

/* Lets a set's events take turns on the hardware, and scales their counts. */
int PAPI_multiplex_init(void);
int PAPI_set_multiplex(int handle);
int PAPI_get_multiplex(int handle);
#define PAPI_MULTIPLEX_DEFAULT 0
#define PAPI_MULTIPLEX_FORCE_SW 1

/* The processor modes that sets made from now on count in. */
int PAPI_set_domain(int domain);
int PAPI_set_cmp_domain(int domain, int component);
#define PAPI_DOM_USER 1
#define PAPI_DOM_KERNEL 2
#define PAPI_DOM_OTHER 4
#define PAPI_DOM_SUPERVISOR 8
#define PAPI_DOM_ALL 15
#define PAPI_DOM_MIN PAPI_DOM_USER
#define PAPI_DOM_MAX PAPI_DOM_ALL
#define PAPI_DOM_HWSPEC 0x80000000

/* Whom they count. Only PAPI_GRN_THR is supported. */
int PAPI_set_granularity(int granularity);
int PAPI_set_cmp_granularity(int granularity, int component);
#define PAPI_GRN_THR 1
#define PAPI_GRN_PROC 2
#define PAPI_GRN_PROCG 4
#define PAPI_GRN_SYS 8
#define PAPI_GRN_SYS_CPU 16
#define PAPI_GRN_MIN PAPI_GRN_THR
#define PAPI_GRN_MAX PAPI_GRN_SYS_CPU

/* ---- Overflow and profiles ------------------------------------------------------------------- */

typedef void (*PAPI_overflow_handler_t)(int set, void *address, long long vector, void *context);

/* Calls `handler`, in a signal handler, at every `threshold` events. 0 turns that off. */
int PAPI_overflow(int set, int code, int threshold, int flags, PAPI_overflow_handler_t handler);
#define PAPI_OVERFLOW_FORCE_SW 0x40
#define PAPI_OVERFLOW_HARDWARE 0x80

/* The places in the set of the events in a handler's `vector`. *count is the room, then how many.
 */
int PAPI_get_overflow_event_index(int set, long long vector, int *places, int *count);

/* An address belongs to bucket (address - pr_off) * pr_scale / 131072. */
typedef struct _papi_sprofil {
    void *pr_base;
    unsigned pr_size; /* in bytes */
    vptr_t pr_off;
    unsigned pr_scale;
} PAPI_sprofil_t;

/* Adds to a histogram of addresses at every `threshold` events. 0 turns that off. */
int PAPI_profil(void *buckets, unsigned bytes, vptr_t start, unsigned scale, int set, int code,
                int threshold, int flags);
int PAPI_sprofil(PAPI_sprofil_t *ranges, int count, int set, int code, int threshold, int flags);
#define PAPI_PROFIL_POSIX 0x000
#define PAPI_PROFIL_RANDOM 0x001
#define PAPI_PROFIL_WEIGHTED 0x002
#define PAPI_PROFIL_COMPRESS 0x004
#define PAPI_PROFIL_BUCKET_16 0x008
#define PAPI_PROFIL_BUCKET_32 0x010
#define PAPI_PROFIL_BUCKET_64 0x020
#define PAPI_PROFIL_BUCKETS 0x038
#define PAPI_PROFIL_FORCE_SW 0x040
#define PAPI_PROFIL_DATA_EAR 0x080
#define PAPI_PROFIL_INST_EAR 0x100

/* ---- Regions and rates ----------------------------------------------------------------------- */

int PAPI_hl_region_begin(const char *region);
int PAPI_hl_read(const char *region);
int PAPI_hl_region_end(const char *region);
int PAPI_hl_stop(void);

/* The first call starts counting. Times are in seconds. */
int PAPI_flips_rate(int code, float *real_time, float *cpu_time, long long *instructions,
                    float *mflips);
int PAPI_flops_rate(int code, float *real_time, float *cpu_time, long long *operations,
                    float *mflops);
int PAPI_ipc(float *real_time, float *cpu_time, long long *instructions, float *ipc);
int PAPI_epc(int code, float *real_time, float *cpu_time, long long *reference_cycles,
             long long *core_cycles, long long *events, float *epc);
int PAPI_rate_stop(void);

/* The calls that PAPI 6 removed. */
int PAPI_num_counters(void);
int PAPI_start_counters(int *codes, int count);
int PAPI_read_counters(long long *values, int count);
int PAPI_accum_counters(long long *values, int count);
int PAPI_stop_counters(long long *values, int count);
int PAPI_flips(float *real_time, float *cpu_time, long long *instructions, float *mflips);
int PAPI_flops(float *real_time, float *cpu_time, long long *operations, float *mflops);

/* ---- Timers ---------------------------------------------------------------------------------- */

/* Elapsed time, since an arbitrary moment. */
long long PAPI_get_real_cyc(void);
long long PAPI_get_real_nsec(void);
long long PAPI_get_real_usec(void);

/* The calling thread's CPU time. */
long long PAPI_get_virt_cyc(void);
long long PAPI_get_virt_nsec(void);
long long PAPI_get_virt_usec(void);

/* ---- Threads --------------------------------------------------------------------------------- */

typedef unsigned long PAPI_thread_id_t;

/* `identify`, such as pthread_self, gives the ids that the next two calls report. */
int PAPI_thread_init(unsigned long (*identify)(void));
unsigned long PAPI_thread_id(void);
int PAPI_list_threads(unsigned long *ids, int *count);

int PAPI_register_thread(void);
int PAPI_unregister_thread(void);

/* Each thread has a pointer for each tag. With PAPI_TLS_ALL_THREADS added to the tag, `pointer` is
 * really a PAPI_all_thr_spec_t. */
int PAPI_set_thr_specific(int tag, void *pointer);
int PAPI_get_thr_specific(int tag, void **pointer);
#define PAPI_USR1_TLS 0
#define PAPI_USR2_TLS 1
#define PAPI_TLS_HIGH_LEVEL 2
#define PAPI_NUM_TLS 3
#define PAPI_TLS_ALL_THREADS 16
#define PAPI_TLS_USR1 PAPI_USR1_TLS
#define PAPI_TLS_USR2 PAPI_USR2_TLS
#define PAPI_TLS_NUM PAPI_NUM_TLS

typedef struct _papi_all_thr_spec {
    int num; /* the room in the arrays, then the number of threads */
    PAPI_thread_id_t *id;
    void **data;
} PAPI_all_thr_spec_t;

/* Two mutexes for the program's own use. */
int PAPI_lock(int lock);
int PAPI_unlock(int lock);
#define PAPI_USR1_LOCK 0
#define PAPI_USR2_LOCK 1
#define PAPI_NUM_LOCK 2
#define PAPI_LOCK_USR1 PAPI_USR1_LOCK
#define PAPI_LOCK_USR2 PAPI_USR2_LOCK
#define PAPI_LOCK_NUM PAPI_NUM_LOCK

/* ---- Components: there is one, number 0 ------------------------------------------------------ */

#define PAPI_PMU_MAX 80

typedef struct _papi_component_option {
    char name[PAPI_MAX_STR_LEN];
    char short_name[PAPI_MIN_STR_LEN];
    char description[PAPI_MAX_STR_LEN];
    char version[PAPI_MIN_STR_LEN], support_version[PAPI_MIN_STR_LEN],
        kernel_version[PAPI_MIN_STR_LEN];
    char disabled_reason[PAPI_HUGE_STR_LEN];
    int disabled, initialized, CmpIdx;
    int num_cntrs, num_mpx_cntrs, num_preset_events, num_native_events;
    int default_domain, available_domains;
    int default_granularity, available_granularities;
    int hardware_intr_sig, component_type;
    char *pmu_names[PAPI_PMU_MAX];
    int reserved[8];
    unsigned hardware_intr : 1, precise_intr : 1, posix1b_timers : 1;
    unsigned kernel_profile : 1, kernel_multiplex : 1;
    unsigned fast_counter_read : 1, fast_real_timer : 1, fast_virtual_timer : 1;
    unsigned attach : 1, attach_must_ptrace : 1, cntr_umasks : 1, cpu : 1, inherit : 1;
    unsigned reserved_bits : 19;
} PAPI_component_info_t;

const PAPI_component_info_t *PAPI_get_component_info(int component);

/* These return a count or a component's number. */
int PAPI_num_components(void);
int PAPI_num_hwctrs(void);
int PAPI_num_cmp_hwctrs(int component);
int PAPI_get_component_index(const char *name);
int PAPI_get_event_component(int code);
int PAPI_get_eventset_component(int handle);
#define PAPI_COMPONENT_INDEX(code) PAPI_get_event_component(code)

/* An empty set needs this before it takes options. */
int PAPI_assign_eventset_component(int handle, int component);

/* Only before PAPI_library_init(). */
int PAPI_disable_component(int component);
int PAPI_disable_component_by_name(const char *name);

/* ---- The machine ----------------------------------------------------------------------------- */

#define PAPI_VENDOR_UNKNOWN 0
#define PAPI_VENDOR_INTEL 1
#define PAPI_VENDOR_AMD 2
#define PAPI_VENDOR_IBM 3
#define PAPI_VENDOR_CRAY 4
#define PAPI_VENDOR_SUN 5
#define PAPI_VENDOR_FREESCALE 6
#define PAPI_VENDOR_ARM 7
#define PAPI_VENDOR_MIPS 8

/* Arm's codes for its implementers. */
#define PAPI_VENDOR_ARM_ARM 0x41
#define PAPI_VENDOR_ARM_BROADCOM 0x42
#define PAPI_VENDOR_ARM_CAVIUM 0x43
#define PAPI_VENDOR_ARM_FUJITSU 0x46
#define PAPI_VENDOR_ARM_HISILICON 0x48
#define PAPI_VENDOR_ARM_APM 0x50
#define PAPI_VENDOR_ARM_QUALCOMM 0x51

/* A cache's `type` has a hexadecimal digit for each of these. */
#define PAPI_MH_CACHE_TYPE(type) (0x0000f & (type))
#define PAPI_MH_TYPE_EMPTY 0x00000
#define PAPI_MH_TYPE_INST 0x00001
#define PAPI_MH_TYPE_DATA 0x00002
#define PAPI_MH_TYPE_UNIFIED 0x00003
#define PAPI_MH_TYPE_VECTOR 0x00004
#define PAPI_MH_TYPE_TRACE 0x00008

#define PAPI_MH_CACHE_WRITE_POLICY(type) (0x000f0 & (type))
#define PAPI_MH_TYPE_WT 0x00000
#define PAPI_MH_TYPE_WB 0x00010

#define PAPI_MH_CACHE_REPLACEMENT_POLICY(type) (0x00f00 & (type))
#define PAPI_MH_TYPE_UNKNOWN 0x00000
#define PAPI_MH_TYPE_LRU 0x00100
#define PAPI_MH_TYPE_PSEUDO_LRU 0x00200
#define PAPI_MH_TYPE_FIFO 0x00400

#define PAPI_MH_TYPE_TLB 0x01000
#define PAPI_MH_TYPE_PREF 0x02000

#define PAPI_MH_CACHE_ALLOCATION_POLICY(type) (0xf0000 & (type))
#define PAPI_MH_TYPE_RD_ALLOC 0x10000
#define PAPI_MH_TYPE_WR_ALLOC 0x20000
#define PAPI_MH_TYPE_RW_ALLOC 0x40000

#define PAPI_MAX_MEM_HIERARCHY_LEVELS 4
#define PAPI_MH_MAX_LEVELS 6 /* caches or TLBs at one level */

typedef struct _papi_mh_tlb_info {
    int type, num_entries, page_size, associativity;
} PAPI_mh_tlb_info_t;

typedef struct _papi_mh_cache_info {
    int type, size, line_size, num_lines, associativity;
} PAPI_mh_cache_info_t;

typedef struct _papi_mh_level_info {
    PAPI_mh_tlb_info_t tlb[PAPI_MH_MAX_LEVELS];
    PAPI_mh_cache_info_t cache[PAPI_MH_MAX_LEVELS];
} PAPI_mh_level_t;

typedef struct _papi_mh_info {
    int levels;
    PAPI_mh_level_t level[PAPI_MAX_MEM_HIERARCHY_LEVELS];
} PAPI_mh_info_t;

typedef struct _papi_hw_info {
    int ncpu;    /* in a NUMA node */
    int threads; /* in a core */
    int cores;   /* in a socket */
    int sockets, nnodes, totalcpus;
    int vendor;
    char vendor_string[PAPI_MAX_STR_LEN];
    int model;
    char model_string[PAPI_MAX_STR_LEN];
    float revision;
    int cpuid_family, cpuid_model, cpuid_stepping;
    int cpu_max_mhz, cpu_min_mhz;
    PAPI_mh_info_t mem_hierarchy;
    int virtualized;
    char virtual_vendor_string[PAPI_MAX_STR_LEN], virtual_vendor_version[PAPI_MAX_STR_LEN];
    float mhz;
    int clock_mhz;
    int reserved[8];
} PAPI_hw_info_t;

const PAPI_hw_info_t *PAPI_get_hardware_info(void);

/* Devices need PAPI's sysdetect component, so these three return PAPI_ENOCMP. */
typedef enum {
    PAPI_DEV_TYPE_ID__CPU,
    PAPI_DEV_TYPE_ID__CUDA,
    PAPI_DEV_TYPE_ID__ROCM,
    PAPI_DEV_TYPE_ID__MAX_NUM
} PAPI_dev_type_id_e;

enum {
    PAPI_DEV_TYPE_ENUM__FIRST = 0,
    PAPI_DEV_TYPE_ENUM__CPU = 1,
    PAPI_DEV_TYPE_ENUM__CUDA = 2,
    PAPI_DEV_TYPE_ENUM__ROCM = 4,
    PAPI_DEV_TYPE_ENUM__ALL = 7
};

typedef enum {
    PAPI_DEV_TYPE_ATTR__INT_PAPI_ID,
    PAPI_DEV_TYPE_ATTR__INT_VENDOR_ID,
    PAPI_DEV_TYPE_ATTR__CHAR_NAME,
    PAPI_DEV_TYPE_ATTR__INT_COUNT,
    PAPI_DEV_TYPE_ATTR__CHAR_STATUS
} PAPI_dev_type_attr_e;

typedef enum {
    PAPI_DEV_ATTR__CPU_CHAR_NAME,
    PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_LINE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_LINE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_LINE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_LINE_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_LINE_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_LINE_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_LINE_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_LINE_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_ASSOC,
    PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_ASSOC,
    PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_ASSOC,
    PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_ASSOC,
    PAPI_DEV_ATTR__CPU_UINT_SOCKET_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_NUMA_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_CORE_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_THREAD_COUNT,
    PAPI_DEV_ATTR__CPU_UINT_FAMILY,
    PAPI_DEV_ATTR__CPU_UINT_MODEL,
    PAPI_DEV_ATTR__CPU_UINT_STEPPING,
    PAPI_DEV_ATTR__CPU_UINT_NUMA_MEM_SIZE,
    PAPI_DEV_ATTR__CPU_UINT_THR_NUMA_AFFINITY,
    PAPI_DEV_ATTR__CPU_UINT_THR_PER_NUMA,
    PAPI_DEV_ATTR__CUDA_ULONG_UID,
    PAPI_DEV_ATTR__CUDA_CHAR_DEVICE_NAME,
    PAPI_DEV_ATTR__CUDA_UINT_WARP_SIZE,
    PAPI_DEV_ATTR__CUDA_UINT_SHM_PER_BLK,
    PAPI_DEV_ATTR__CUDA_UINT_SHM_PER_SM,
    PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_X,
    PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_Y,
    PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_Z,
    PAPI_DEV_ATTR__CUDA_UINT_GRD_DIM_X,
    PAPI_DEV_ATTR__CUDA_UINT_GRD_DIM_Y,
    PAPI_DEV_ATTR__CUDA_UINT_GRD_DIM_Z,
    PAPI_DEV_ATTR__CUDA_UINT_THR_PER_BLK,
    PAPI_DEV_ATTR__CUDA_UINT_SM_COUNT,
    PAPI_DEV_ATTR__CUDA_UINT_MULTI_KERNEL,
    PAPI_DEV_ATTR__CUDA_UINT_MAP_HOST_MEM,
    PAPI_DEV_ATTR__CUDA_UINT_MEMCPY_OVERLAP,
    PAPI_DEV_ATTR__CUDA_UINT_UNIFIED_ADDR,
    PAPI_DEV_ATTR__CUDA_UINT_MANAGED_MEM,
    PAPI_DEV_ATTR__CUDA_UINT_COMP_CAP_MAJOR,
    PAPI_DEV_ATTR__CUDA_UINT_COMP_CAP_MINOR,
    PAPI_DEV_ATTR__CUDA_UINT_BLK_PER_SM,
    PAPI_DEV_ATTR__ROCM_ULONG_UID,
    PAPI_DEV_ATTR__ROCM_CHAR_DEVICE_NAME,
    PAPI_DEV_ATTR__ROCM_UINT_WAVEFRONT_SIZE,
    PAPI_DEV_ATTR__ROCM_UINT_WORKGROUP_SIZE,
    PAPI_DEV_ATTR__ROCM_UINT_WAVE_PER_CU,
    PAPI_DEV_ATTR__ROCM_UINT_SHM_PER_WG,
    PAPI_DEV_ATTR__ROCM_UINT_WG_DIM_X,
    PAPI_DEV_ATTR__ROCM_UINT_WG_DIM_Y,
    PAPI_DEV_ATTR__ROCM_UINT_WG_DIM_Z,
    PAPI_DEV_ATTR__ROCM_UINT_GRD_DIM_X,
    PAPI_DEV_ATTR__ROCM_UINT_GRD_DIM_Y,
    PAPI_DEV_ATTR__ROCM_UINT_GRD_DIM_Z,
    PAPI_DEV_ATTR__ROCM_UINT_CU_COUNT,
    PAPI_DEV_ATTR__ROCM_UINT_SIMD_PER_CU,
    PAPI_DEV_ATTR__ROCM_UINT_COMP_CAP_MAJOR,
    PAPI_DEV_ATTR__ROCM_UINT_COMP_CAP_MINOR
} PAPI_dev_attr_e;

int PAPI_enum_dev_type(int filter, void **type);
int PAPI_get_dev_type_attr(void *type, PAPI_dev_type_attr_e attribute, void *value);
int PAPI_get_dev_attr(void *type, int device, PAPI_dev_attr_e attribute, void *value);

/* ---- The process ----------------------------------------------------------------------------- */

typedef struct _papi_address_map {
    char name[PAPI_HUGE_STR_LEN];
    vptr_t text_start, text_end, data_start, data_end, bss_start, bss_end;
} PAPI_address_map_t;

typedef struct _papi_program_info {
    char fullname[PAPI_HUGE_STR_LEN];
    PAPI_address_map_t address_info;
} PAPI_exe_info_t;

typedef struct _papi_shared_lib_info {
    PAPI_address_map_t *map;
    int count;
} PAPI_shlib_info_t;

const PAPI_exe_info_t *PAPI_get_executable_info(void);

/* The list lasts until the next call. */
const PAPI_shlib_info_t *PAPI_get_shared_lib_info(void);

/* In KiB, but for `pagesize`, in bytes. */
typedef struct _dmem_t {
    long long peak, size, resident, high_water_mark, shared, text, library, heap, locked, stack;
    long long pagesize, pte;
} PAPI_dmem_info_t;

int PAPI_get_dmem_info(PAPI_dmem_info_t *info);

/* Those fields' places in Fortran's array. */
#define PAPIF_DMEM_VMPEAK 1
#define PAPIF_DMEM_VMSIZE 2
#define PAPIF_DMEM_RESIDENT 3
#define PAPIF_DMEM_HIGH_WATER 4
#define PAPIF_DMEM_SHARED 5
#define PAPIF_DMEM_TEXT 6
#define PAPIF_DMEM_LIBRARY 7
#define PAPIF_DMEM_HEAP 8
#define PAPIF_DMEM_LOCKED 9
#define PAPIF_DMEM_STACK 10
#define PAPIF_DMEM_PAGESIZE 11
#define PAPIF_DMEM_PTE 12
#define PAPIF_DMEM_MAXVAL 12

/* ---- Options --------------------------------------------------------------------------------- */

#define PAPI_DETACH 1
#define PAPI_DEBUG 2
#define PAPI_MULTIPLEX 3
#define PAPI_DEFDOM 4
#define PAPI_DOMAIN 5
#define PAPI_DEFGRN 6
#define PAPI_GRANUL 7
#define PAPI_DEF_MPX_NS 8
#define PAPI_MAX_MPX_CTRS 11
#define PAPI_PROFIL 12
#define PAPI_PRELOAD 13
#define PAPI_CLOCKRATE 14
#define PAPI_MAX_HWCTRS 15
#define PAPI_HWINFO 16
#define PAPI_EXEINFO 17
#define PAPI_MAX_CPUS 18
#define PAPI_ATTACH 19
#define PAPI_SHLIBINFO 20
#define PAPI_LIB_VERSION 21
#define PAPI_COMPONENTINFO 22
#define PAPI_DATA_ADDRESS 23
#define PAPI_INSTR_ADDRESS 24
#define PAPI_DEF_ITIMER 25
#define PAPI_DEF_ITIMER_NS 26
#define PAPI_CPU_ATTACH 27
#define PAPI_INHERIT 28
#define PAPI_USER_EVENTS_FILE 29

#define PAPI_INHERIT_NONE 0
#define PAPI_INHERIT_ALL 1

typedef int (*PAPI_debug_handler_t)(int code);
typedef char *PAPI_user_defined_events_file_t;

typedef struct _papi_debug_option {
    int level;
    PAPI_debug_handler_t handler;
} PAPI_debug_option_t;

typedef struct _papi_preload_option {
    char lib_preload_env[PAPI_MAX_STR_LEN], lib_preload_sep;
    char lib_dir_env[PAPI_MAX_STR_LEN], lib_dir_sep;
} PAPI_preload_info_t;

typedef struct _papi_inherit_option {
    int eventset, inherit;
} PAPI_inherit_option_t;

typedef struct _papi_domain_option {
    int def_cidx, eventset, domain;
} PAPI_domain_option_t;

typedef struct _papi_granularity_option {
    int def_cidx, eventset, granularity;
} PAPI_granularity_option_t;

typedef struct _papi_attach_option {
    int eventset;
    unsigned long tid;
} PAPI_attach_option_t;

typedef struct _papi_cpu_option {
    int eventset;
    unsigned cpu_num;
} PAPI_cpu_option_t;

typedef struct _papi_multiplex_option {
    int eventset, ns, flags;
} PAPI_multiplex_option_t;

typedef struct _papi_mpx_info {
    int timer_sig, timer_num, timer_us;
} PAPI_mpx_info_t;

typedef struct _papi_itimer_option {
    int itimer_num, itimer_sig, ns, flags;
} PAPI_itimer_option_t;

typedef struct _papi_addr_range_option {
    int eventset;
    vptr_t start, end;
    int start_off, end_off;
} PAPI_addr_range_option_t;

typedef union {
    PAPI_debug_option_t debug;
    PAPI_preload_info_t preload;
    PAPI_inherit_option_t inherit;
    PAPI_domain_option_t domain, defdomain;
    PAPI_granularity_option_t granularity, defgranularity;
    PAPI_attach_option_t attach;
    PAPI_cpu_option_t cpu;
    PAPI_multiplex_option_t multiplex;
    PAPI_itimer_option_t itimer;
    PAPI_addr_range_option_t addr;
    PAPI_user_defined_events_file_t events_file;
    PAPI_hw_info_t *hw_info;
    PAPI_exe_info_t *exe_info;
    PAPI_shlib_info_t *shlib_info;
    PAPI_component_info_t *cmp_info;
} PAPI_option_t;

int PAPI_set_opt(int option, PAPI_option_t *value);

/* An option that is one number is returned, and `value` may then be NULL. */
int PAPI_get_opt(int option, PAPI_option_t *value);
int PAPI_get_cmp_opt(int option, PAPI_option_t *value, int component);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

#endif
