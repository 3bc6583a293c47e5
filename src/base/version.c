#include <tallyho.h>

#define DOTTED_(major, minor, patch) #major "." #minor "." #patch
#define DOTTED(major, minor, patch) DOTTED_(major, minor, patch)

const char *tallyho_version(void) {
    return DOTTED(TALLYHO_VERSION_MAJOR, TALLYHO_VERSION_MINOR, TALLYHO_VERSION_PATCH);
}
