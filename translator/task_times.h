/* Reading short files of /proc, and a thread's times from them, for the engine and the host alike.
 */
#pragma once

#include "virtual_pmu.h"
#include "x86/kernel.h"

#include <fcntl.h>

/* The number in a field of a file's one line. The fields count from after any ')'. */
static inline uint64_t tr_proc_field(const char *text, size_t length, int field) {
    size_t at = length;
    while (at > 0 && text[at - 1] != ')')
        at--;
    while (at < length && field > 0)
        field -= text[at++] == ' ';
    uint64_t number = 0;
    for (; at < length && text[at] >= '0' && text[at] <= '9'; at++)
        number = 10 * number + (uint64_t)(text[at] - '0');
    return number;
}

/* Returns the length, or 0 if it cannot be read. */
static inline size_t tr_read_at(long folder, const char *name, char *text, size_t room) {
    long file = KERNEL(openat, folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    long length = KERNEL(read, file, text, room);
    KERNEL(close, file);
    return length > 0 ? (size_t)length : 0;
}

/* `path` is /proc/ID/task/ID. All are zero if the thread has gone. */
static inline struct tr_pmu_times tr_task_times(const char *path) {
    enum { USER_FIELD = 12, SYSTEM_FIELD, NS_PER_CLOCK_TICK = 10000000 };
    char text[512] = "";
    struct tr_pmu_times times = {0};
    long folder = KERNEL(open, path, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return times;
    size_t length = tr_read_at(folder, "stat", text, sizeof text);
    times.user_ns = tr_proc_field(text, length, USER_FIELD) * NS_PER_CLOCK_TICK;
    times.system_ns = tr_proc_field(text, length, SYSTEM_FIELD) * NS_PER_CLOCK_TICK;
    length = tr_read_at(folder, "schedstat", text, sizeof text);
    times.cpu_ns = tr_proc_field(text, length, 0) ?: times.user_ns + times.system_ns;
    KERNEL(close, folder);
    return times;
}
