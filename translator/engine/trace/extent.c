#include "trace/extent.h"

#include <elf.h>
#include <sys/uio.h>

/* Through the kernel, since the file may have shrunk, or another thread may unmap it. */
static bool copy_in(void *to, uint64_t address, size_t bytes) {
    struct iovec ours = {to, bytes}, theirs = {(void *)address, bytes};
    return KERNEL(process_vm_readv, KERNEL(gettid, 0), &ours, 1, &theirs, 1, 0) == (long)bytes;
}

uint64_t module_end(uint64_t start) {
    Elf64_Ehdr header = {0};
    if (!copy_in(&header, start, sizeof header))
        return UNKNOWN_END;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum == 0)
        return 0;
    uint64_t first = 0, last = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment = {0};
        if (!copy_in(&segment, start + header.e_phoff + i * sizeof segment, sizeof segment))
            return UNKNOWN_END;
        if (segment.p_type != PT_LOAD)
            continue;
        first = last ? first : segment.p_vaddr - segment.p_offset;
        last = MAX(last, segment.p_vaddr + segment.p_memsz);
    }
    return last ? start + (last - first) : 0;
}
