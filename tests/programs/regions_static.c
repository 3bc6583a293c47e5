/* One region, linked statically. It says whether it runs with changed privileges. */
#include <sys/auxv.h>
#include <tallyho.h>

int main(void) {
    TALLYHO_SCOPE("static");
    puts(getauxval(AT_SECURE) ? "secure" : "ordinary");
    return 0;
}
