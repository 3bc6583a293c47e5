/* A module with a region, for regions_loader. */
#include <tallyho.h>

void plugin_work(void);

void plugin_work(void) {
    TALLYHO_SCOPE("plugin");
}
