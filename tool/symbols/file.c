#include "symbols/file.h"

#include "base/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int th_open_regular(const char *path, struct stat *status) {
    if (stat(path, status))
        return -errno;
    if (!S_ISREG(status->st_mode))
        return -ENOEXEC;
    /* It may have been swapped in the meantime. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        th_shortage_note(errno);
        return -errno;
    }
    if (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode))
        return descriptor;
    close(descriptor);
    return -ENOEXEC;
}

bool th_same_contents(const struct stat *a, const struct stat *b) {
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool starts_as_elf(int descriptor) {
    char magic[SELFMAG];
    return pread(descriptor, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool th_can_spare(int descriptor) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)descriptor < limit.rlim_cur / 4;
}

int th_elf_open(struct th_elf_file *file, const char *path) {
    int descriptor = th_open_regular(path, &file->status);
    if (descriptor < 0)
        return descriptor;
    file->descriptor = descriptor;
    file->elf = starts_as_elf(descriptor)
                    ? th_dw.elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL)
                    : NULL;
    if (!file->elf) {
        close(descriptor);
        return -ENOEXEC;
    }
    if (th_dw.elf_cntl(file->elf, ELF_C_FDREAD) || !(file->path = strdup(path))) {
        th_elf_close(file);
        return -ENOEXEC;
    }
    /* A descriptor shows changes to a file that has since lost its name. */
    if (!th_can_spare(descriptor)) {
        close(descriptor);
        file->descriptor = -1;
    }
    return 0;
}

void th_elf_close(struct th_elf_file *file) {
    if (!file->elf)
        return;
    th_dw.elf_end(file->elf);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->path);
    free(file->copy);
    *file = (struct th_elf_file){0};
}

bool th_elf_adopt(struct th_elf_file *file, char *bytes, size_t size) {
    Elf *elf = th_dw.elf_memory(bytes, size);
    if (elf)
        *file = (struct th_elf_file){.elf = elf, .descriptor = -1, .copy = bytes};
    else
        free(bytes);
    return elf;
}

void th_elf_detach(struct th_elf_file *file, size_t *budget_bytes) {
    enum { LARGEST_COPY_BYTES = 64 << 20 };
    size_t size = (size_t)file->status.st_size;
    if (!file->elf || file->descriptor < 0 || size > MIN(*budget_bytes, LARGEST_COPY_BYTES))
        return;
    char *bytes = malloc(size);
    struct th_elf_file copy;
    if (!bytes || pread(file->descriptor, bytes, size, 0) != (ssize_t)size ||
        !th_elf_is_intact(file)) {
        free(bytes);
    } else if (th_elf_adopt(&copy, bytes, size)) {
        copy.status = file->status;
        copy.path = file->path;
        file->path = NULL;
        th_elf_close(file);
        *file = copy;
        *budget_bytes -= size;
    }
}

bool th_elf_is_intact(const struct th_elf_file *file) {
    struct stat now;
    if (!file->path || file->copy ||
        (file->descriptor >= 0 ? fstat(file->descriptor, &now) : stat(file->path, &now)))
        return true;
    return now.st_ino != file->status.st_ino || now.st_dev != file->status.st_dev ||
           th_same_contents(&now, &file->status);
}

void th_build_id_spell(const void *bytes, ssize_t length, char text[BUILD_ID_SIZE]) {
    *text = '\0';
    for (ssize_t i = 0; i < MIN(length, BUILD_ID_SIZE / 2); i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
}

void th_elf_build_id(Elf *elf, char text[BUILD_ID_SIZE]) {
    const void *bytes = NULL;
    ssize_t length = th_dw.dwelf_elf_gnu_build_id(elf, &bytes);
    th_build_id_spell(bytes, length, text);
}
