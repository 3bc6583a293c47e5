/* Tells the tool that a program below it has translated itself, as for a set, and so has changed
 * the times, faults and memory of the whole command. The program touches a file of the tool's.
 * This source counts nothing: it only marks the layout. */
#include "base/error.h"
#include "count/sources/hold.h"
#include "count/sources/source.h"
#include "machine/host_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "tallyho-translated"

void th_announce_self_translation(void) {
    char path[HOST_PATH_SIZE];
    if (th_host_file_find(FILE_NAME, path))
        utimensat(AT_FDCWD, path, NULL, 0);
}

struct watch {
    struct th_source base;
    struct th_layout *layout;
    int file;
};

static int open_watch(struct th_plan *plan, struct th_source **source) {
    if (plan->target.kind != TARGET_COMMAND || plan->layout->is_under_translation)
        return 0;
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return FAIL_MEMORY();
    *watch = (struct watch){.layout = plan->layout, .file = th_host_file_create(FILE_NAME)};
    *source = &watch->base;
    return watch->file >= 0 && futimens(watch->file, (struct timespec[2]){{0}}) == 0
               ? 0
               : th_fail_errno("cannot make a file for the command's library to answer by");
}

static int read_watch(struct th_source *source, uint64_t *words) {
    (void)words;
    const struct watch *watch = (const struct watch *)source;
    struct stat status;
    if (fstat(watch->file, &status) == 0 && status.st_mtime != 0)
        watch->layout->is_under_translation = true;
    return 0;
}

static void close_watch(struct th_source *source) {
    if (((struct watch *)source)->file >= 0)
        close(((struct watch *)source)->file);
}

const struct th_source_type th_self_translation_source = {
    .name = "watch for translation",
    .open = open_watch,
    .read = read_watch,
    .close = close_watch,
};
