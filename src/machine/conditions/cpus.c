#include "machine/conditions/cpus.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

int th_cpus_next(const struct th_cpus *cpus, int cpu) {
    while (++cpu < MAX_CPUS)
        if (th_cpus_have(cpus, cpu))
            return cpu;
    return -1;
}

/* These two move past what they take, and past any spaces after it. */
static bool take_number(const char **text, unsigned long *number) {
    if (**text < '0' || **text > '9')
        return false;
    char *end;
    *number = strtoul(*text, &end, 10);
    *text = end + strspn(end, SPACES);
    return true;
}

static bool take_sign(const char **text, char sign) {
    if (**text != sign)
        return false;
    *text += 1 + strspn(*text + 1, SPACES);
    return true;
}

static int take_range(const char **text, struct th_cpus *cpus) {
    unsigned long first = 0, step = 1;
    bool is_valid = take_number(text, &first);
    unsigned long last = first;
    if (is_valid && take_sign(text, '-'))
        is_valid = take_number(text, &last) && (!take_sign(text, ':') || take_number(text, &step));
    if (!is_valid || step == 0)
        return FAIL(EINVAL, "give CPU numbers and ranges, as in 2 or 0-3,8");
    if (first > last)
        return FAIL(EINVAL, "a range starts with its lower end, as in %lu-%lu", last, first);
    if (last >= MAX_CPUS)
        return FAIL(EINVAL, "no machine has a CPU above %d", MAX_CPUS - 1);
    for (unsigned long cpu = first; cpu <= last; cpu += MIN(step, MAX_CPUS))
        th_cpus_add(cpus, (int)cpu);
    return 0;
}

int th_cpus_parse(const char *list, struct th_cpus *cpus) {
    *cpus = (struct th_cpus){0};
    int status;
    list += strspn(list, "," SPACES);
    do {
        status = take_range(&list, cpus);
        list += strspn(list, "," SPACES);
    } while (status == 0 && *list);
    return status;
}

struct th_cpus_text th_cpus_text(const struct th_cpus *cpus) {
    struct th_cpus_text list = {""};
    size_t length = 0;
    for (int first, last = -1; (first = th_cpus_next(cpus, last)) >= 0;) {
        if (length > sizeof list.text - sizeof ",8190-8191,...") {
            memcpy(list.text + length, ",...", sizeof ",...");
            break;
        }
        for (last = first; th_cpus_have(cpus, last + 1);)
            last++;
        length += (size_t)sprintf(list.text + length, "%s%d", length ? "," : "", first);
        if (last > first)
            length += (size_t)sprintf(list.text + length, "-%d", last);
    }
    return list;
}

int th_cpus_of_thread(pid_t thread, struct th_cpus *cpus) {
    return sched_getaffinity(thread, sizeof *cpus, cpus->sets) == 0 ? 0 : -errno;
}

int th_cpus_bind(pid_t thread, const struct th_cpus *cpus) {
    return sched_setaffinity(thread, sizeof *cpus, cpus->sets) == 0 ? 0 : -errno;
}

int th_cpus_move_to(int cpu) {
    struct th_cpus one = {0};
    th_cpus_add(&one, cpu);
    return th_cpus_bind(0, &one);
}
