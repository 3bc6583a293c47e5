/* Turns a list as the user typed it into events. */
#include "count/events/event.h"

#include "base/error.h"
#include "count/events/catalog.h"
#include "count/events/names.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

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
    return FAIL(ENOENT, "unknown %s \"%s\"; the nearest is \"%s\" (%s)",
                *name == '@' ? "group" : "event", name, nearest.best, remedy);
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
    if (!portable)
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
        find_portable, th_perf_name_find, th_preset_find, th_sysfs_name_find, th_libpfm_find};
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
    struct th_event *each = reallocarray(events->each, events->count + 1, sizeof event);
    if (!each)
        return FAIL_MEMORY();
    each[events->count++] = event;
    events->each = each;
    return 0;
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

int th_events_add(struct th_events *events, const char *list, bool keep_repeats) {
    bool named_one = false;
    while (*(list += strspn(list, ",{} \t\r\n"))) {
        char item[EVENT_NAME_SIZE - sizeof ":uk"];
        size_t length = item_length(list);
        if (length >= sizeof item)
            return FAIL(ENAMETOOLONG, "the event name \"%.32s...\" is longer than %zu bytes", list,
                        sizeof item - 1);
        snprintf(item, sizeof item, "%.*s", (int)length, list);
        int status = add_item(events, th_trim(item), keep_repeats);
        if (status < 0)
            return status;
        list += length;
        named_one = true;
    }
    return named_one ? 0 : FAIL(EINVAL, "the list of events is empty; `tallyho list` shows them");
}

void th_events_free(struct th_events *events) {
    free(events->each);
    *events = (struct th_events){0};
}
