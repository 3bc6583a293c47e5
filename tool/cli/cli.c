#include "cli.h"

#include "base/error.h"
#include "base/process.h"
#include "base/shortage.h"
#include "report/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>
#include <unistd.h>

int complain(int status) {
    th_complain("%s", tallyho_error());
    return status;
}

int complain_of_exec(const char *program, int error) {
    int status = th_exec_failure_status(program, &error);
    th_error_set("cannot run \"%.300s\": %s%s", program, th_error_words(error),
                 error == ENOENT && strchr(program, ' ')
                     ? " (do not quote a command together with its arguments)"
                     : "");
    return complain(status);
}

int complain_of_report(int failure) {
    return failure == -EPIPE ? STATUS_ERROR : complain(STATUS_ERROR);
}

int finish_output(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return th_shortage_check() < 0 ? complain(STATUS_ERROR) : status;
    th_fail_errno("cannot write the output");
    return complain(STATUS_ERROR);
}

int finish_view(struct th_view *view, int status) {
    int failure =
        th_view_check(view) ?: th_views_write(view, 1, TALLYHO_FORMAT_TABLE, NULL, stdout);
    th_view_close(view);
    return failure ? complain_of_report(failure) : finish_output(status);
}

/* Where it is installed, or else where it is in a build tree. */
int module_find(const char *name, const char *separators, char path[PATH_MAX]) {
    static const char *const folders[] = {TALLYHO_MODULE_FOLDER, "../lib/tallyho"};
    char tool[PATH_MAX], place[PATH_MAX];
    if (!realpath("/proc/self/exe", tool))
        return FAIL(EIO, "cannot find tallyho's own file through /proc: %s", th_error_words(errno));
    *strrchr(tool, '/') = '\0';
    for (size_t i = 0; i < LENGTH(folders); i++) {
        snprintf(place, sizeof place, "%s/%s/%s", tool, folders[i], name);
        if (!realpath(place, path))
            continue;
        const char *separator = strpbrk(path, separators);
        return separator ? FAIL(EINVAL,
                                "a program cannot be told to load %s, because of the '%c'; move "
                                "tallyho to another folder",
                                path, *separator)
                         : 0;
    }
    return FAIL(ENOENT, "%s/%s/%s is missing; install tallyho again", tool, folders[0], name);
}

void remove_perf_map(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    unlink(path);
}

int set_joined_variable(const char *name, const char *first, const char *second) {
    char *both;
    if (asprintf(&both, "%s%s%s", first, *first && *second ? ":" : "", second) < 0)
        return FAIL_MEMORY();
    int status = setenv(name, both, 1) == 0 ? 0 : FAIL_MEMORY();
    free(both);
    return status;
}
