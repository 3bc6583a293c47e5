/* Where the main program's code is. */
#include "base/error.h"

#include <link.h>
#include <tallyho.h>

static int take_code_segments(struct dl_phdr_info *object, size_t size, void *result) {
    (void)size;
    tallyho_range *range = result;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        range->start = MIN(range->start, start);
        range->end = MAX(range->end, start + segment->p_memsz);
    }
    return 1; /* the first object is the main program */
}

int tallyho_range_of_program(tallyho_range *range) {
    if (!range)
        return FAIL(EINVAL, "the range is NULL");
    range->start = UINTPTR_MAX;
    range->end = 0;
    dl_iterate_phdr(take_code_segments, range);
    return 0;
}
