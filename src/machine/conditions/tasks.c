#include "machine/conditions/tasks.h"

#include "base/error.h"
#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STAT_STATE = 3, STAT_BYTES = 1280 };

int th_tasks_check_proc(void) {
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid())
        return 0;
    return FAIL(ENOENT, "/proc is missing, or is that of another PID namespace; mount it, as "
                        "`unshare --mount-proc` does");
}

void th_listing_open(struct th_listing *listing, const char *folder) {
    listing->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    listing->at = listing->end = 0;
}

void th_listing_of_threads(struct th_listing *listing, pid_t pid) {
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    th_listing_open(listing, folder);
}

bool th_listing_next(struct th_listing *listing, int *number) {
    while (listing->folder >= 0) {
        if (listing->at < listing->end) {
            const struct dirent64 *entry = (const void *)(listing->entries + listing->at);
            listing->at += entry->d_reclen;
            char *end;
            *number = (int)strtol(entry->d_name, &end, 10);
            if (!*end)
                return true;
            continue;
        }
        ssize_t bytes = getdents64(listing->folder, listing->entries, sizeof listing->entries);
        listing->at = 0;
        listing->end = (size_t)MAX(bytes, 0);
        if (bytes <= 0) {
            close(listing->folder);
            listing->folder = -1;
        }
    }
    return false;
}

/* The text from that field on, or "". The name, in brackets, may hold brackets and spaces. */
static const char *find_field(const char *stat, int field) {
    const char *at = strrchr(stat, ')');
    for (int i = STAT_STATE; at && i <= field; i++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

uint64_t th_task_field(pid_t pid, enum th_stat_field field) {
    char stat[STAT_BYTES];
    th_read_text(stat, sizeof stat, "/proc/%d/stat", pid);
    return strtoull(find_field(stat, (int)field), NULL, 10);
}

static bool count_thread(pid_t pid, pid_t thread, struct th_thread_states *states) {
    char stat[STAT_BYTES];
    th_read_text(stat, sizeof stat, "/proc/%d/task/%d/stat", pid, thread);
    char state = *find_field(stat, STAT_STATE);
    if (!state || state == 'Z' || state == 'X')
        return false;
    ++*(state == 'T' ? &states->stopped : state == 't' ? &states->traced : &states->going);
    states->blocked += state == 'D';
    return true;
}

struct th_thread_states th_task_thread_states(pid_t pid) {
    struct th_thread_states states = {0};
    struct th_listing threads;
    th_listing_of_threads(&threads, pid);
    for (pid_t thread; th_listing_next(&threads, &thread);)
        count_thread(pid, thread, &states);
    return states;
}

struct th_thread_states th_task_main_state(pid_t pid) {
    struct th_thread_states states = {0};
    return count_thread(pid, pid, &states) ? states : th_task_thread_states(pid);
}

bool th_task_is_to_stop(pid_t pid) {
    char status[8192];
    th_read_text(status, sizeof status, "/proc/%d/status", pid);
    const char *line = strstr(status, "\nShdPnd:");
    return line && strtoull(line + strlen("\nShdPnd:"), NULL, 16) >> (SIGSTOP - 1) & 1;
}

int th_pidfd_open(pid_t pid) {
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

bool th_pidfd_signal(int pidfd, int signal_number) {
    return syscall(SYS_pidfd_send_signal, pidfd, signal_number, NULL, 0) == 0;
}

bool th_pidfd_has_ended(int pidfd) {
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}
