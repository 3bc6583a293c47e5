#include "symbols/cost.h"

#include "symbols/debug.h"
#include "symbols/registry.h"

enum { QUICK_TO_UNPACK_BYTES = 256 << 10 };

bool th_lines_are_slow(struct th_modules *modules, uint32_t module) {
    struct th_image *image = module < modules->count ? th_module_image(modules->all[module]) : NULL;
    struct th_section section;
    if (!image || !th_image_is_intact(image))
        return false;
    bool has_lines =
        th_section_named(image->file.elf, ".debug_info", &section) ||
        (th_debug_file(image) && th_section_named(th_debug_file(image), ".debug_info", &section));
    return has_lines && section.header.sh_flags & SHF_COMPRESSED &&
           section.header.sh_size > QUICK_TO_UNPACK_BYTES;
}
