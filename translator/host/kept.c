#include "host/kept.h"

#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* In a place such as /tmp, anyone could have made a link called tallyho. */
static bool has_own_parent(void) {
    char path[PATH_MAX];
    struct stat status;
    if (!th_cache_path(path, ""))
        return false;
    path[strlen(path) - 1] = '\0'; /* its slash would follow a link */
    return lstat(path, &status) != 0 || status.st_uid == geteuid();
}

void th_kept_set_up(struct tr_kept *kept, uint64_t most_bytes, uint64_t build) {
    enum { FOLDERS = 3 }; /* .cache, tallyho and its own */
    char path[PATH_MAX];
    struct stat status;
    if (!most_bytes || getuid() != geteuid() || !has_own_parent() ||
        !th_cache_path(path, "translations/any") || strlen(path) >= sizeof kept->folder ||
        th_make_folders(path, FOLDERS) < 0)
        return;
    *strrchr(path, '/') = '\0';
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || !tr_is_private(&status, geteuid()))
        return;
    *kept = (struct tr_kept){most_bytes, build, status.st_dev, status.st_ino, geteuid(), ""};
    memcpy(kept->folder, path, strlen(path));
}

struct entry {
    char name[TR_KEPT_NAME_BYTES];
    uint64_t bytes;
    double used_s;
};

static int by_recency(const void *one, const void *other) {
    double first = ((const struct entry *)one)->used_s,
           second = ((const struct entry *)other)->used_s;
    return (first < second) - (first > second);
}

/* The caller frees them. Without memory, some are missing. */
static struct entry *list_files(DIR *folder, size_t *count) {
    enum { STEP = 256 };
    struct entry *entries = NULL;
    for (const struct dirent *at; (at = readdir(folder));) {
        struct stat file;
        if (strlen(at->d_name) != TR_KEPT_NAME_BYTES - 1 ||
            fstatat(dirfd(folder), at->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct entry *more =
            *count % STEP ? entries : reallocarray(entries, *count + STEP, sizeof *entries);
        if (!more)
            break;
        entries = more;
        entries[*count] =
            (struct entry){"", roundup((uint64_t)file.st_size, TR_PAGE_BYTES),
                           (double)file.st_mtim.tv_sec + 1e-9 * (double)file.st_mtim.tv_nsec};
        memcpy(entries[(*count)++].name, at->d_name, TR_KEPT_NAME_BYTES);
    }
    return entries;
}

void th_kept_trim(const struct tr_kept *kept) {
    DIR *folder = opendir(kept->folder);
    struct stat status;
    size_t count = 0;
    if (!folder)
        return;
    bool is_ours = fstat(dirfd(folder), &status) == 0 && tr_is_kept_folder(kept, &status);
    struct entry *entries = is_ours ? list_files(folder, &count) : NULL;
    if (count)
        qsort(entries, count, sizeof *entries, by_recency);
    for (uint64_t i = 0, total = 0; i < count; i++)
        if ((total += entries[i].bytes) > kept->most_bytes)
            unlinkat(dirfd(folder), entries[i].name, 0);
    free(entries);
    closedir(folder);
}
