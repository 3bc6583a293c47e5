#include "diff/change_text.h"

#include "diff/sampled.h"
#include "result/document.h"

#include <math.h>

struct th_sheet_number th_change_text(const json_t *row) {
    const json_t *change = json_object_get(row, "change_percent");
    double percent = json_number_value(change), size = fabs(percent);
    struct th_sheet_number words = {"-"};
    if (change && !json_is_null(change) && size <= 0)
        words = (struct th_sheet_number){"same"};
    else if (th_is_within_noise(row))
        words = (struct th_sheet_number){"within noise"};
    else if (json_object_get(row, "only_in"))
        snprintf(words.text, sizeof words.text, "only in %s", th_json_get_text(row, "only_in"));
    else if (json_is_null(change))
        words = (struct th_sheet_number){"up from 0"};
    else if (change && (size < 0.00005 || size >= 1e6)) /* a change is never rounded to none */
        snprintf(words.text, sizeof words.text, "%+.1e%%", percent);
    else if (change)
        snprintf(words.text, sizeof words.text, "%+.*f%%",
                 size < 0.01  ? 4
                 : size < 100 ? 2
                              : 0,
                 percent);
    return words;
}
