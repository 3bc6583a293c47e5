/* Lists folders in a fixed order in a repeatable run.
 *
 * A file system's own order differs between two copies of a folder, and shows in the count of any
 * Python program. So a folder that one call lists whole is sorted. Each entry keeps the position
 * that the kernel gave it, and a program that seeks to one gets the sorted entries after it. */
#include "core/listings.h"

#include "core/syscalls.h"
#include "x86/runtime.h"

#include <dirent.h>
#include <unistd.h>

enum { MOST_BYTES = 64 << 10, LEAST_ENTRY_BYTES = 24 };

/* By descriptor, modulo their number: those whose listing was sorted, and has been sought in. */
static struct listing { bool is_sorted, was_sought; } descriptors[1024];

void listings_start(void) {
    syscalls_watch(SYS_getdents64);
    syscalls_watch(SYS_lseek);
}

/* The dots come first, and numbers stay in order, as in /proc. */
static size_t rank_of(const char *name) {
    return strlen(name) + (is_same_text(name, ".") || is_same_text(name, "..") ? 0 : 2);
}

static bool goes_before(const struct dirent64 *one, const struct dirent64 *other) {
    size_t own = rank_of(one->d_name), others = rank_of(other->d_name);
    return own != others ? own < others
                         : memcmp(one->d_name, other->d_name, strlen(one->d_name)) < 0;
}

/* Shell's sort. */
static void sort(struct dirent64 **entries, size_t count) {
    for (size_t gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (size_t i = gap; i < count; i++) {
            struct dirent64 *entry = entries[i];
            size_t place = i;
            for (; place >= gap && goes_before(entry, entries[place - gap]); place -= gap)
                entries[place] = entries[place - gap];
            entries[place] = entry;
        }
        if (gap == 1)
            return;
    }
}

/* Leaves out the entries up to the one at `after`, if there is one. Returns the bytes left. */
static long sort_listing(char *listing, size_t bytes, long after) {
    static _Alignas(struct dirent64) char copy[MOST_BYTES + sizeof(struct dirent64)];
    static struct dirent64 *entries[MOST_BYTES / LEAST_ENTRY_BYTES];
    size_t count = 0, used = 0;
    memcpy(copy, listing, bytes);
    for (size_t at = 0; at < bytes; at += entries[count++]->d_reclen) {
        entries[count] = (struct dirent64 *)(copy + at);
        if (entries[count]->d_reclen < LEAST_ENTRY_BYTES || entries[count]->d_reclen > bytes - at)
            return (long)bytes; /* another thread has written there */
    }
    struct dirent64 *last = entries[count - 1];
    off64_t end = last->d_off;
    sort(entries, count);
    last->d_off = entries[count - 1]->d_off;
    entries[count - 1]->d_off = end;
    for (size_t i = 0; i < count; i++) {
        memcpy(listing + used, entries[i], entries[i]->d_reclen);
        used = after && entries[i]->d_off == after ? 0 : used + entries[i]->d_reclen;
    }
    return (long)used;
}

static long list_folder(struct thread *thread, const struct syscall *call) {
    int folder = (int)call->args[0];
    struct listing *known = &descriptors[(unsigned)folder % LENGTH(descriptors)];
    long position = KERNEL(lseek, folder, 0, SEEK_CUR);
    bool starts_again =
        position > 0 && known->was_sought && KERNEL(lseek, folder, 0, SEEK_SET) == 0;
    known->was_sought = false;
    engine_unlock();
    long bytes = forward_syscall(thread);
    engine_lock();
    if (bytes <= 0 || (position != 0 && !starts_again))
        return bytes;
    bool is_whole = (uint64_t)bytes + sizeof(struct dirent64) <= (uint32_t)call->args[2];
    known->is_sorted = bytes <= MOST_BYTES && (is_whole || starts_again);
    return known->is_sorted ? sort_listing((char *)call->args[1], (size_t)bytes, position) : bytes;
}

bool listings_serve(struct thread *thread, long *result) {
    const struct syscall call = syscall_in(&thread->cpu);
    struct listing *known = &descriptors[(unsigned)call.args[0] % LENGTH(descriptors)];
    if (call.number == SYS_lseek && call.args[1])
        known->was_sought = known->is_sorted;
    if (call.number == SYS_getdents64)
        *result = list_folder(thread, &call);
    return call.number == SYS_getdents64;
}
