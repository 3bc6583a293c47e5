#include "count/events/event.h"

#include "base/error.h"
#include "base/files.h"
#include "base/library.h"
#include "base/rows.h"
#include "base/shortage.h"
#include "base/text.h"
#include "count/events/catalog.h"
#include "machine/cpu.h"

#include <dlfcn.h>
#include <linux/perf_event.h> /* before libpfm4's copy of it, which then stands aside */
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- perf's names ---- */

static const struct {
    const char *name, *synonym;
    uint32_t type;
    uint64_t config;
} generics[] = {
    {"cache-references", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"bus-cycles", NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"ref-cycles", "PAPI_REF_CYC", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"stalled-cycles-frontend", "idle-cycles-frontend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", "idle-cycles-backend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
    {"cpu-migrations", "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"alignment-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
};

/* In the order of the kernel's numbers for them. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const outcomes[][2] = {
    {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};

enum { OUTCOMES = 2 * LENGTH(outcomes), NAMES = LENGTH(generics) + LENGTH(caches) * OUTCOMES };

static void name_number(size_t number, struct th_event *event) {
    if (number < LENGTH(generics)) {
        snprintf(event->name, sizeof event->name, "%s", generics[number].name);
        event->code = (struct th_perf_code){true, generics[number].type, {generics[number].config}};
        return;
    }
    number -= LENGTH(generics);
    size_t cache = number / OUTCOMES, operation = number % OUTCOMES / 2, miss = number % 2;
    snprintf(event->name, sizeof event->name, "%s-%s", caches[cache], outcomes[operation][miss]);
    event->code =
        (struct th_perf_code){true, PERF_TYPE_HW_CACHE, {cache | operation << 8 | miss << 16}};
}

static bool find_raw(const char *name, struct th_event *event) {
    if (th_fold(*name) != 'r')
        return false;
    const char *digits = name + (name[1] == '0' && th_fold(name[2]) == 'x' ? 3 : 1);
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    if (length == 0 || length > 16 || digits[length])
        return false;
    for (size_t i = 0; name[i]; i++)
        event->name[i] = th_fold(name[i]);
    event->code = (struct th_perf_code){true, PERF_TYPE_RAW, {strtoull(digits, NULL, 16)}};
    return true;
}

static int perf_name_find(const char *name, struct th_event *event) {
    for (size_t i = 0; i < NAMES; i++) {
        struct th_event candidate = {0};
        name_number(i, &candidate);
        const char *synonym = i < LENGTH(generics) ? generics[i].synonym : NULL;
        if (th_same_name(name, candidate.name) || (synonym && th_same_name(name, synonym))) {
            *event = candidate;
            return 1;
        }
    }
    return find_raw(name, event);
}

bool th_perf_name_of(uint32_t type, uint64_t config, struct th_event *event) {
    for (size_t i = 0; i < NAMES; i++) {
        name_number(i, event);
        if (event->code.type == type && event->code.config[0] == config)
            return true;
    }
    return false;
}

void th_perf_names_each(th_name_visitor *visit, void *context) {
    for (size_t i = 0; i < NAMES; i++) {
        struct th_event event;
        name_number(i, &event);
        bool software = event.code.type == PERF_TYPE_SOFTWARE;
        visit(event.name, software ? "perf's software event" : "perf's generic event", context);
    }
}

/* ---- Names in sysfs ---- */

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

/* perf's PMU/NAME/ and PMU/FIELD=VALUE,.../, as sysfs describes them. */
static int sysfs_name_find(const char *name, struct th_event *event) {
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

/* ---- libpfm4's names ----
 * Linking libpfm4 would add over a millisecond to the start of every program, for relocating its
 * tables, so it is loaded only for a name that nothing else knows. */

static struct {
    int load_status;
    bool ready;
    __typeof__(pfm_initialize) *initialize;
    __typeof__(pfm_strerror) *strerror;
    __typeof__(pfm_get_os_event_encoding) *get_os_event_encoding;
    __typeof__(pfm_get_pmu_info) *get_pmu_info;
    __typeof__(pfm_get_event_info) *get_event_info;
    __typeof__(pfm_get_event_attr_info) *get_event_attr_info;
    __typeof__(pfm_get_event_next) *get_event_next;
} pfm;

#define BIND(library, function) (pfm.function = dlsym(library, "pfm_" #function))

static void load(void) {
    void *library;
    pfm.load_status = th_library_open("libpfm.so.4", "libpfm4", &library);
    pfm.ready = library && BIND(library, initialize) && BIND(library, strerror) &&
                BIND(library, get_os_event_encoding) && BIND(library, get_pmu_info) &&
                BIND(library, get_event_info) && BIND(library, get_event_attr_info) &&
                BIND(library, get_event_next) && pfm.initialize() == PFM_SUCCESS;
}

/* A program that uses libpfm4 itself may have shut it down. Else initialising again does nothing.
 */
static bool is_ready(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return pfm.ready && pfm.initialize() == PFM_SUCCESS;
}

/* Fails if libpfm4 may well be installed, and could not be loaded. */
static int check_shortage(void) {
    int cause = -pfm.load_status;
    return th_shortage_note(cause)
               ? FAIL(cause, "cannot load libpfm.so.4: %s", th_error_words(cause))
               : 0;
}

static int encode(const char *name, struct th_event *event) {
    struct perf_event_attr attributes = {.size = sizeof attributes};
    pfm_perf_encode_arg_t request = {.attr = &attributes, .size = sizeof request};
    int status = pfm.get_os_event_encoding(name, PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (status != PFM_SUCCESS)
        return status;
    event->code = (struct th_perf_code){
        true, attributes.type, {attributes.config, attributes.config1, attributes.config2}};
    event->for_one_pmu =
        attributes.type != PERF_TYPE_HARDWARE && attributes.type != PERF_TYPE_HW_CACHE;
    if (!attributes.exclude_kernel)
        event->modes = MODE_KERNEL | (attributes.exclude_user ? 0 : MODE_USER);
    return PFM_SUCCESS;
}

static int libpfm_find(const char *name, struct th_event *event) {
    if (!is_ready())
        return check_shortage();
    for (size_t i = 0; name[i]; i++) {
        char letter = th_fold(name[i]);
        if (letter >= 'a' && letter <= 'z')
            letter = (char)(letter - 'a' + 'A');
        event->name[i] = (char)(letter == '-' ? '_' : letter);
    }
    int status = encode(event->name, event);
    if (status == PFM_ERR_NOTFOUND) /* a few of its names really have a hyphen */
        status = encode(name, event);
    if (status == PFM_ERR_NOTFOUND || status == PFM_ERR_ATTR || status == PFM_ERR_INVAL)
        return 0;
    if (status != PFM_SUCCESS)
        return FAIL(EINVAL, "libpfm4 refuses the event \"%s\": %s; see `tallyho list --all`", name,
                    pfm.strerror(status));
    return 1;
}

static void visit_event(int index, th_name_visitor *visit, void *context) {
    pfm_event_info_t event = {.size = sizeof event};
    if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (pfm.get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        char name[EVENT_NAME_SIZE];
        snprintf(name, sizeof name, "%s:%s", event.name, mask.name);
        visit(name, mask.desc ? mask.desc : "", context);
        has_masks = true;
    }
    if (!has_masks)
        visit(event.name, event.desc ? event.desc : "", context);
}

/* The installed library may know more PMUs than the header that we were built with. */
static bool next_core_pmu(int *number, pfm_pmu_info_t *pmu) {
    while (*number < 4 * PFM_PMU_MAX) {
        *pmu = (pfm_pmu_info_t){.size = sizeof *pmu};
        if (pfm.get_pmu_info((pfm_pmu_t)(*number)++, pmu) == PFM_SUCCESS && pmu->is_present &&
            pmu->type == PFM_PMU_TYPE_CORE)
            return true;
    }
    return false;
}

int th_libpfm_each(th_name_visitor *visit, void *context) {
    if (!is_ready())
        return check_shortage()
                   ?: FAIL(ENOENT,
                           "native event names need libpfm4 (libpfm.so.4), which is missing");
    pfm_pmu_info_t pmu;
    for (int number = 0; next_core_pmu(&number, &pmu);)
        for (int index = pmu.first_event; index != -1; index = pfm.get_event_next(index))
            visit_event(index, visit, context);
    return 0;
}

/* Intel's few architectural events are there for any core. */
bool th_libpfm_lacks_core(void) {
    pfm_pmu_info_t pmu;
    for (int number = 0; is_ready() && next_core_pmu(&number, &pmu);)
        if (pmu.pmu != PFM_PMU_INTEL_X86_ARCH)
            return false;
    return is_ready();
}

/* ---- PAPI's presets ---- */

/* Knowing these lets us say that they cannot be counted, and not that they were mistyped. */
static const char presets[] =
    " BRU_IDL BTAC_M CA_CLN CA_INV CA_ITV CA_SHR CA_SNP CSR_FAL CSR_SUC CSR_TOT FAD_INS FDV_INS"
    " FMA_INS FML_INS FNV_INS FPU_IDL FP_STAL FSQ_INS FUL_CCY FUL_ICY FXU_IDL HW_INT INT_INS"
    " L1_ICW L2_ICW L3_ICW LSU_IDL MEM_SCY MEM_WCY PRF_DM RES_STL STL_CCY SYC_INS TLB_IM TLB_SD"
    " TLB_TL TOT_IIS VEC_DP VEC_INS VEC_SP";

/* PAPI's presets that are no alias of a portable event. None of them can be counted. */
static int preset_find(const char *name, struct th_event *event) {
    for (const char *at = presets; at; at = strchr(at + 1, ' ')) {
        char preset[24];
        snprintf(preset, sizeof preset, "PAPI_%.*s", (int)strcspn(at + 1, " "), at + 1);
        if (th_same_name(name, preset)) {
            snprintf(event->name, sizeof event->name, "%s", preset);
            event->note = "no portable event has this preset's meaning; "
                          "`tallyho list --all` shows the presets and native events that count";
            return 1;
        }
    }
    return 0;
}

/* ---- Lists ----
 * Turns a list as the user typed it into events. */

static void offer(const char *name, const char *meaning, void *nearest) {
    (void)meaning;
    th_nearest_offer(nearest, name);
}

static int fail_unknown(const char *name) {
    struct th_nearest nearest = {.typed = name};
    for (const struct th_group *group = th_groups; group->name; group++)
        if (*name == '@' || th_same_name(name, group->name + 1))
            th_nearest_offer(&nearest, group->name);
    const char *remedy = "`tallyho list` shows them all";
    if (!nearest.best[0]) {
        for (const struct th_portable *event = th_portables; event->name; event++)
            th_nearest_offer(&nearest, event->name);
        for (const struct th_alias *alias = th_aliases; alias->name; alias++)
            if (strlen(alias->name) > 2) /* "cs" is near to any short word */
                th_nearest_offer(&nearest, alias->name);
        th_perf_names_each(offer, &nearest);
        if (th_libpfm_each(offer, &nearest) < 0)
            remedy = tallyho_error();
    }
    const char *kind = *name == '@' ? "group" : "event";
    if (!th_nearest_is_close(&nearest) && nearest.distance > 1) /* "l2" is near to "@l2" */
        return FAIL(ENOENT, "unknown %s \"%s\" (%s)", kind, name, remedy);
    return FAIL(ENOENT, "unknown %s \"%s\"; the nearest is \"%s\" (%s)", kind, name, nearest.best,
                remedy);
}

/* The kernel's own list of them is for root alone, so these are just the best-known families. */
static bool names_tracepoint(const char *name) {
    static const char *const families[] = {
        "block:",  "exceptions:", "ext4:",      "filemap:",  "irq:",         "kmem:",
        "kvm:",    "lock:",       "net:",       "power:",    "sched:",       "signal:",
        "skb:",    "sock:",       "task:",      "tcp:",      "timer:",       "tlb:",
        "vmscan:", "workqueue:",  "writeback:", "syscalls:", "raw_syscalls:"};
    for (size_t i = 0; i < LENGTH(families); i++)
        if (th_starts_with(name, families[i]))
            return true;
    return false;
}

static int fail_tracepoint(const char *name) {
    return FAIL(ENOENT,
                "\"%s\" is a kernel tracepoint, which tallyho does not count; use perf for it",
                name);
}

static int find_portable(const char *name, struct th_event *event) {
    const struct th_portable *portable = th_portable_find(name);
    /* perf's event of this spelling has a counter, and ours in lower case only a model. */
    if (!portable || strcmp(name, "LLC-load-misses") == 0)
        return 0;
    *event = (struct th_event){.portable = portable->name,
                               .unit = portable->unit,
                               .quantity = portable->quantity,
                               .code = portable->code,
                               .note = portable->note};
    snprintf(event->name, sizeof event->name, "%s", portable->name);
    return 1;
}

/* Cuts off a modifier: ":u", ":k" or ":uk", whose colon is left out after PMU/TERMS/. */
static unsigned take_modes(char *name) {
    char *mark = strrchr(name, ':') ?: strrchr(name, '/');
    if (!mark || !mark[1] || mark[1 + strspn(mark + 1, "ukUK")])
        return 0;
    unsigned modes =
        (strpbrk(mark, "uU") ? MODE_USER : 0) | (strpbrk(mark, "kK") ? MODE_KERNEL : 0);
    mark[*mark == '/'] = '\0';
    return modes | take_modes(name);
}

static int apply_modes(struct th_event *event, unsigned modes) {
    static const char *const suffixes[] = {"", ":u", ":k", ":uk"};
    if (!modes)
        return 0;
    if (event->unit == UNIT_NS || (event->quantity && !event->code.exists))
        return FAIL(EINVAL, "%s takes no :u or :k; user-time and system-time split cpu-time",
                    event->name);
    event->modes |= modes;
    event->quantity = QUANTITY_NONE; /* the kernel's accounting does not split by mode */
    size_t length = strlen(event->name);
    snprintf(event->name + length, sizeof event->name - length, "%s", suffixes[modes]);
    return 0;
}

static int resolve(char *name, struct th_event *event) {
    static int (*const finders[])(const char *, struct th_event *) = {
        find_portable, perf_name_find, preset_find, sysfs_name_find, libpfm_find};
    unsigned modes = take_modes(name);
    if (!*name)
        return FAIL(EINVAL, "a modifier stands alone; put it after each event, as in cycles:u");
    if (names_tracepoint(name))
        return fail_tracepoint(name);
    for (size_t i = 0; i < LENGTH(finders); i++) {
        *event = (struct th_event){0};
        int found = finders[i](name, event);
        if (found > 0 && event->code.type == PERF_TYPE_TRACEPOINT)
            return fail_tracepoint(name);
        if (found)
            return found < 0 ? found : apply_modes(event, modes);
    }
    return fail_unknown(name);
}

static int add_event(struct th_events *events, char *name, bool keep_repeats) {
    struct th_event event;
    int status = resolve(name, &event);
    if (status < 0)
        return status;
    for (size_t i = 0; i < events->count && !keep_repeats; i++)
        if (strcmp(events->each[i].name, event.name) == 0)
            return 0;
    if (events->count == MAX_EVENTS)
        return FAIL(E2BIG, "more than %d events in one list", MAX_EVENTS);
    return TH_PUSH(events->each, events->count, event) ? 0 : FAIL_MEMORY();
}

static int add_item(struct th_events *events, char *name, bool keep_repeats) {
    if (*name != '@')
        return add_event(events, name, keep_repeats);
    const struct th_group *group = th_group_find(name);
    return group ? th_events_add(events, group->events, false) : fail_unknown(name);
}

/* The commas in PMU/TERMS/ do not end an item. perf's braces do: the groups are ours to plan. */
static size_t item_length(const char *list) {
    size_t length = 0;
    for (bool in_terms = false; list[length]; length++) {
        in_terms ^= list[length] == '/';
        if (!in_terms && strchr(",{}\n", list[length]))
            break;
    }
    return length;
}

size_t th_events_next_item(const char **list, char *item, size_t size) {
    *list += strspn(*list, ",{} \t\r\n");
    size_t length = item_length(*list);
    snprintf(item, size, "%.*s", (int)length, *list);
    *list += length;
    return length;
}

int th_events_add(struct th_events *events, const char *list, bool keep_repeats) {
    bool named_one = false;
    char item[EVENT_NAME_SIZE - sizeof ":uk"];
    for (size_t length; (length = th_events_next_item(&list, item, sizeof item));) {
        if (length >= sizeof item)
            return FAIL(ENAMETOOLONG, "the event name \"%.32s...\" is longer than %zu bytes", item,
                        sizeof item - 1);
        int status = add_item(events, th_trim(item), keep_repeats);
        if (status < 0)
            return status;
        named_one = true;
    }
    return named_one ? 0 : FAIL(EINVAL, "the list of events is empty; `tallyho list` shows them");
}

void th_events_free(struct th_events *events) {
    free(events->each);
    *events = (struct th_events){0};
}
