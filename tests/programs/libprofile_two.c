/* Differs from its twin only in a name, so each is loaded where the other was. */
#include "profile_work.h"

void plugin_two(char *pages, size_t count, size_t page_bytes);

UNSANITIZED void plugin_two(char *pages, size_t count, size_t page_bytes) {
    fault(pages, count, page_bytes);
}
