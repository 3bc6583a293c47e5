#include "machine/processes.h"

#include "base/error.h"
#include "base/files.h"
#include "base/rows.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Processes ---- */

/* Field numbers in /proc/PID/stat, from proc(5). */
enum { PPID = 4, MINFLT = 10, CMINFLT, MAJFLT, CMAJFLT, UTIME, STIME, CUTIME, CSTIME };
enum { SIGIGNORE = 33, EXIT_SIGNAL = 38 };

bool th_process_read(pid_t pid, struct th_process *process) {
    char text[1024];
    th_read_text(text, sizeof text, "/proc/%d/stat", pid);
    /* The name is in brackets, and may hold any character, brackets too. */
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (!name || !rest || strlen(rest) < 3)
        return false;
    *process = (struct th_process){.pid = pid, .state = rest[2]};
    snprintf(process->name, sizeof process->name, "%.*s", (int)(rest - name - 1), name + 1);

    uint64_t field[EXIT_SIGNAL + 1];
    rest += 3;
    for (int i = PPID; i <= EXIT_SIGNAL; i++)
        field[i] = strtoull(rest, &rest, 10);
    uint64_t tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    process->parent = (pid_t)field[PPID];
    process->minor_faults = field[MINFLT] + field[CMINFLT];
    process->major_faults = field[MAJFLT] + field[CMAJFLT];
    process->user_ns = (field[UTIME] + field[CUTIME]) * tick_ns;
    process->system_ns = (field[STIME] + field[CSTIME]) * tick_ns;
    process->children_cpu_ns = (field[CUTIME] + field[CSTIME]) * tick_ns;
    process->own.minor_faults = field[MINFLT];
    process->own.major_faults = field[MAJFLT];
    process->own.user_ns = field[UTIME] * tick_ns;
    process->own.system_ns = field[STIME] * tick_ns;
    process->exit_signal = (int)field[EXIT_SIGNAL];
    process->ignores_sigchld = field[SIGIGNORE] >> (SIGCHLD - 1) & 1;
    return true;
}

bool th_ids_add(struct th_ids *list, pid_t id) {
    return TH_PUSH(list->ids, list->count, id);
}

bool th_ids_contain(const struct th_ids *list, pid_t id) {
    for (size_t i = 0; list && i < list->count; i++)
        if (list->ids[i] == id)
            return true;
    return false;
}

static bool add_numbered(const char *name, void *list) {
    pid_t id = (pid_t)strtol(name, NULL, 10);
    return id <= 0 || th_ids_add(list, id);
}

/* Not every kernel has the `children` file, so this asks every process for its parent. */
int th_process_tree(pid_t root, const struct th_ids *ignored, struct th_ids *tree) {
    struct th_ids all = {0};
    if (!th_each_entry("/proc", add_numbered, &all))
        return th_fail_errno("cannot list the processes in /proc");
    pid_t *parents = calloc(all.count + 1, sizeof *parents);
    size_t next = tree->count;
    bool enough_memory = parents && th_ids_add(tree, root);
    for (size_t i = 0; enough_memory && i < all.count; i++) {
        struct th_process process;
        if (all.ids[i] != root && !th_ids_contain(ignored, all.ids[i]) &&
            th_process_read(all.ids[i], &process))
            parents[i] = process.parent;
    }
    for (; enough_memory && next < tree->count; next++)
        for (size_t i = 0; enough_memory && i < all.count; i++)
            if (parents[i] == tree->ids[next])
                enough_memory = th_ids_add(tree, all.ids[i]);
    free(parents);
    free(all.ids);
    return enough_memory ? 0 : FAIL_MEMORY();
}

void th_process_threads(pid_t pid, struct th_ids *threads) {
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d/task", pid);
    th_each_entry(folder, add_numbered, threads);
}

uint64_t th_status_field(const char *status, const char *key) {
    char label[48];
    int length = snprintf(label, sizeof label, "\n%s:", key);
    const char *line = strstr(status, label);
    return line ? strtoull(line + length, NULL, 10) : 0;
}

/* ---- Without allocating ---- */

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

/* ---- The tool's memory files ---- */

int th_host_file_create(const char *name) {
    prctl(PR_SET_NAME, HOST_PROCESS_NAME);
    return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

struct search {
    char folder[32], target[64];
    char *path;
};

static bool visit_descriptor(const char *name, void *context) {
    const struct search *search = context;
    char path[HOST_PATH_SIZE], target[sizeof search->target] = "";
    snprintf(path, sizeof path, "%s/%s", search->folder, name);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, search->target) != 0)
        return true;
    memcpy(search->path, path, sizeof path);
    return false;
}

bool th_host_file_find(const char *name, char path[HOST_PATH_SIZE]) {
    struct search search = {.path = path};
    snprintf(search.target, sizeof search.target, "/memfd:%s (deleted)", name);
    struct th_process ancestor = {.parent = getauxval(AT_SECURE) ? 0 : getppid()};
    path[0] = '\0';
    while (!path[0] && ancestor.parent > 0 && th_process_read(ancestor.parent, &ancestor)) {
        snprintf(search.folder, sizeof search.folder, "/proc/%d/fd", ancestor.pid);
        if (strcmp(ancestor.name, HOST_PROCESS_NAME) == 0)
            th_each_entry(search.folder, visit_descriptor, &search);
    }
    return path[0];
}
