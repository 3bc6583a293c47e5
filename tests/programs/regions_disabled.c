/* Every region call, compiled out. Any warning that this causes is an error. */
#pragma GCC diagnostic error "-Wunused-parameter"
#pragma GCC diagnostic error "-Wunused-value"
#pragma GCC diagnostic error "-Wunused-variable"
#pragma GCC diagnostic error "-Wempty-body"

#define TALLYHO_DISABLE
#include <tallyho.h>

static int evaluations;

static const char *evaluated(void) {
    evaluations++;
    return "name";
}

static int use_everything(const char *only_for_a_region, uint64_t amount, int signal_number) {
    static tallyho_site site;
    TALLYHO_SCOPE(only_for_a_region);
    TALLYHO_BEGIN(evaluated());
    if (evaluations == 0)
        TALLYHO_END("literal");
    tallyho_region_work(amount, amount);
    tallyho_region_work_as(amount, amount, TALLYHO_PRECISION_SINGLE, 2);
    tallyho_region_begin(evaluated());
    tallyho_region_begin_at(&site, evaluated());
    return tallyho_region_end_at(&site, "name") + tallyho_region_end("name") +
           tallyho_regions_add_events("cycles") + tallyho_regions_save("saved.json") +
           tallyho_regions_write(stdout, TALLYHO_FORMAT_TABLE) + tallyho_regions_clear() +
           tallyho_regions_print_on_signal(signal_number);
}

int main(void) {
    int status = use_everything(evaluated(), 1, 10);
    printf("status %d, evaluations %d\n", status, evaluations);
    return 0;
}
