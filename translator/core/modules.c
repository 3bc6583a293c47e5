#include "core/modules.h"

/* Room for its path, or NULL if it is known. Two processes may each add the same one. */
static char *add(uint64_t inode) {
    struct tr_modules *modules = &engine.control->modules;
    uint32_t count = __atomic_load_n(&modules->count, __ATOMIC_RELAXED);
    if (is_in_library() || !inode || count >= TR_MAX_MODULES)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (modules->inodes[i] == inode)
            return NULL;
    count = __atomic_fetch_add(&modules->count, 1, __ATOMIC_RELAXED);
    if (count >= TR_MAX_MODULES)
        return NULL;
    modules->inodes[count] = inode;
    return modules->paths[count];
}

void modules_note_line(const struct maps_line *line) {
    char *path = add(line->inode);
    const char *start = line->text, *end = line->text + line->length - 1;
    while (start < end && *start != '/')
        start++;
    if (path)
        memcpy(path, start, MIN((size_t)(end - start), TR_MODULE_PATH_BYTES - 1));
}

void modules_note_descriptor(int descriptor, uint64_t inode) {
    char *path = add(inode), link[PROC_PATH_BYTES];
    proc_path(link, "/proc/thread-self/fd/#", (const int32_t[]){descriptor});
    if (path)
        KERNEL(readlink, link, path, TR_MODULE_PATH_BYTES - 1);
}
