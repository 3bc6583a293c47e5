#include "host/substitutes.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* The command may become another user. */
enum { FOLDER_MODE = 0755, FILE_MODE = 0444 };

static bool note_made(struct tr_substitute_folder *folder, const char *path) {
    size_t bytes = strlen(path) + 1;
    char *made = realloc(folder->made, folder->made_bytes + bytes);
    if (!made) {
        remove(path);
        return false;
    }
    memcpy(made + folder->made_bytes, path, bytes);
    folder->made = made;
    folder->made_bytes += bytes;
    return true;
}

/* The host and its injector share a lock on their folder, and only then make it sticky, as no
 * folder of the user's would be. So a sticky one with no lock is from a run that was killed. */
enum { LOCKED_MODE = FOLDER_MODE | S_ISVTX };

static int open_folder(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool lock_own_folder(struct tr_substitute_folder *folder, const char *path) {
    folder->lock = open_folder(path);
    return chmod(path, flock(folder->lock, LOCK_EX | LOCK_NB) == 0 ? LOCKED_MODE : FOLDER_MODE) ==
           0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_if_abandoned(const char *path) {
    enum { OPEN_FOLDERS = 8 };
    struct stat status;
    int lock = open_folder(path);
    if (lock < 0)
        return;
    if (fstat(lock, &status) == 0 && status.st_uid == geteuid() &&
        status.st_mode == (S_IFDIR | LOCKED_MODE) && flock(lock, LOCK_EX | LOCK_NB) == 0)
        nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    close(lock);
}

static void sweep(const char *place) {
    char pattern[PATH_MAX];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/tallyho-??????", place);
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            remove_if_abandoned(found.gl_pathv[i]);
    globfree(&found);
}

/* Memory is quickest, and lists a folder in the same order on every machine. */
static bool make_own_folder(struct tr_substitute_folder *folder, struct tr_substitutes *shown) {
    const char *const places[] = {"/dev/shm", "/tmp"};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        sweep(places[i]);
        snprintf(shown->folder, sizeof shown->folder, "%s/tallyho-XXXXXX", places[i]);
        if (mkdtemp(shown->folder))
            return note_made(folder, shown->folder) && lock_own_folder(folder, shown->folder);
    }
    return false;
}

static bool make_folder(struct tr_substitute_folder *folder, const char *path) {
    return mkdir(path, FOLDER_MODE) == 0 ? note_made(folder, path) && chmod(path, FOLDER_MODE) == 0
                                         : errno == EEXIST;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool make_parents(struct tr_substitute_folder *folder, char *path) {
    char *slash = strrchr(path, '/');
    *slash = '\0';
    bool is_there =
        access(path, F_OK) == 0 || (make_parents(folder, path) && make_folder(folder, path));
    *slash = '/';
    return is_there;
}

static bool write_file(struct tr_substitute_folder *folder, const char *path, const char *text) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (file < 0)
        return false;
    bool is_written = note_made(folder, path) && fchmod(file, FILE_MODE) == 0 &&
                      write(file, text, strlen(text)) == (ssize_t)strlen(text);
    close(file);
    return is_written;
}

/* Only what is below no other substitute need be looked for. */
static bool add_top(struct tr_substitutes *shown, const char *path) {
    char *top = shown->tops;
    for (; *top; top += strlen(top) + 1)
        if (strncmp(path, top, strlen(top)) == 0 && strchr("/", path[strlen(top)]))
            return true;
    errno = ENAMETOOLONG;
    return top + strlen(path) + 2 <= shown->tops + sizeof shown->tops &&
           memcpy(top, path, strlen(path));
}

static bool add(struct tr_substitute_folder *folder, struct tr_substitutes *shown,
                const struct tr_substitute *file) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", shown->folder, file->path);
    if (!add_top(shown, file->path) || !make_parents(folder, path))
        return false;
    if (file->link)
        return symlink(file->link, path) == 0 && note_made(folder, path);
    return file->text ? write_file(folder, path, file->text) : make_folder(folder, path);
}

bool th_substitutes_add(struct tr_substitute_folder *folder, struct tr_substitutes *shown,
                        const struct tr_substitute *files, size_t count) {
    bool is_done = count == 0 || folder->made || make_own_folder(folder, shown);
    for (size_t i = 0; i < count && is_done; i++)
        is_done = add(folder, shown, &files[i]);
    return is_done;
}

void th_substitutes_remove(const struct tr_substitute_folder *folder) {
    for (size_t end = folder->made_bytes; end > 0;) {
        while (--end > 0 && folder->made[end - 1])
            continue;
        remove(folder->made + end);
    }
    if (folder->made && folder->lock >= 0)
        close(folder->lock);
}
