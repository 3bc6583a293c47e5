#include "high/folder.h"

#include "base/error.h"
#include "base/output.h"
#include "base/rank.h"
#include "base/text.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char folder[2 * PATH_MAX], file[sizeof folder + 64];
static struct timespec started;

/* By the clock that stamps files. */
__attribute__((constructor)) static void note_start(void) {
    clock_gettime(CLOCK_REALTIME_COARSE, &started);
}

/* Whether a file has that name already. */
static bool name_file(uint64_t number) {
    snprintf(file, sizeof file, "%s/rank_%06ju.json", folder, (uintmax_t)number);
    return access(file, F_OK) == 0;
}

/* A folder that has changed since this process started is that of the run's other processes. */
static bool is_from_earlier_run(const struct stat *status) {
    if (th_rank() && name_file(th_rank()->rank))
        return true;
    return status->st_mtim.tv_sec != started.tv_sec ? status->st_mtim.tv_sec < started.tv_sec
                                                    : status->st_mtim.tv_nsec <= started.tv_nsec;
}

/* rename() refuses to replace a folder with anything in it. If another rank has moved this one
 * first, or it cannot be moved, files are only added to what is there. */
static void move_aside(time_t changed) {
    char stamp[32], aside[sizeof folder + 64];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&changed, &(struct tm){0}));
    snprintf(aside, sizeof aside, "%s-%s", folder, stamp);
    for (int i = 2; rename(folder, aside) != 0 && (errno == ENOTEMPTY || errno == EEXIST); i++)
        snprintf(aside, sizeof aside, "%s-%s-%d", folder, stamp, i);
}

/* The path is made absolute, since the program may change its directory before it ends. */
void th_papi_folder_prepare(void) {
    const char *parent = th_setting("PAPI_OUTPUT_DIRECTORY") ?: ".";
    char here[PATH_MAX];
    if (parent[0] == '/' || !getcwd(here, sizeof here))
        snprintf(folder, sizeof folder, "%s/papi_hl_output", parent);
    else
        snprintf(folder, sizeof folder, "%s/%s/papi_hl_output", here, parent);
    struct stat status;
    if (stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && is_from_earlier_run(&status))
        move_aside(status.st_mtim.tv_sec);
}

/* A failure shows when the file is saved. */
static void make_folders(void) {
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    mkdir(folder, 0777);
}

const char *th_papi_folder_save(const char *bytes, size_t length) {
    make_folders();
    if (!th_rank() || name_file(th_rank()->rank))
        for (uint64_t number = (uint64_t)getpid(); name_file(number);)
            number += 1 << 22; /* past any process id */
    int status = th_output_save(file, bytes, length);
    if (status == 0)
        return file;
    th_complain("cannot save %s: %s; set PAPI_OUTPUT_DIRECTORY to a folder that can be written",
                file, th_error_words(-status));
    return NULL;
}
