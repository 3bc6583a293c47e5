/* Linking libpfm4 would add over a millisecond to the start of every program, for relocating its
 * tables, so it is loaded only for a name that nothing else knows. */
#include "base/error.h"
#include "base/library.h"
#include "base/shortage.h"
#include "base/text.h"
#include "count/events/names.h"

#include <linux/perf_event.h> /* before libpfm4's copy of it, which then stands aside */

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <string.h>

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

int th_libpfm_find(const char *name, struct th_event *event) {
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

int th_libpfm_each(th_name_visitor *visit, void *context) {
    if (!is_ready())
        return check_shortage()
                   ?: FAIL(ENOENT,
                           "native event names need libpfm4 (libpfm.so.4), which is missing");
    /* The installed library may know more PMUs than the header that we were built with. */
    for (int number = 0; number < 4 * PFM_PMU_MAX; number++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm.get_pmu_info((pfm_pmu_t)number, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm.get_event_next(index))
            visit_event(index, visit, context);
    }
    return 0;
}
