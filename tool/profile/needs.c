#include "profile/needs.h"

#include "base/error.h"
#include "symbols/cost.h"

#include <stdlib.h>

static bool has_samples(const struct th_row_sums *sums) {
    return sums->samples[TRACK_BEST] > 0 || sums->samples[TRACK_PLAIN] > 0;
}

static bool view_needs_lines(const struct th_profile_view *view, const struct th_tally *tally,
                             const struct th_function_sums *function) {
    if (view->annotate || view->by == BY_LINE)
        return has_samples(&function->sums);
    if (view->by == BY_STACK && tally->profile->facts.has_stacks)
        return true;
    if (view->by == BY_ADDRESS || (view->by == BY_DATA && tally->profile->data->nodes.count > 0))
        return false;
    /* A list of functions needs them only for the rows of inlined code, which are not worth a wait.
     */
    return function->sums.rank < th_view_rows(view) &&
           th_view_shows_inlined(view, function->sums.samples[TRACK_BEST],
                                 tally->samples[TRACK_BEST]) &&
           (view->top == ALL_ROWS ||
            !th_lines_are_slow(tally->profile->modules, function->start.module));
}

int th_choose_lines(struct th_tally *tally, const struct th_profile_view *view, bool is_saved) {
    uint32_t *functions = th_tally_rank(tally, &tally->functions);
    uint32_t *addresses = view->by == BY_ADDRESS ? th_tally_rank(tally, &tally->addresses) : NULL;
    int status = functions && (addresses || view->by != BY_ADDRESS) ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; i < tally->functions.count; i++) {
        struct th_function_sums *function = th_row(&tally->functions, i);
        function->wants_lines = is_saved || view_needs_lines(view, tally, function);
    }
    for (uint32_t i = 0; addresses && i < MIN(tally->addresses.count, th_view_rows(view)); i++) {
        const struct th_address_sums *address = th_row(&tally->addresses, addresses[i]);
        struct th_function_sums *function = th_row(&tally->functions, address->function);
        function->wants_lines = true;
    }
    free(functions);
    free(addresses);
    return status;
}
