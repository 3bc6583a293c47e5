/* The figures of the totals and of every region, added up over ranks. */
#pragma once

#include "merge/figure.h"
#include "merge/roofline.h"
#include "result/profile/strings.h"

/* Whatever has figures: the command, the regions' total, a region, or a class of sizes. */
struct th_owner {
    struct th_key key;
    struct th_rank_sums calls; /* its count is that of the ranks that had this */
    long double open;
    struct th_roofline_sum roofline;
    json_t *identity;  /* those of its name, parent and sizes that all ranks agree on */
    uint32_t last_met; /* the number of ranks added, when it last had one */
    uint32_t namesakes;
};

enum th_owner_kind { OWNER_COMMAND, OWNER_TOTAL, OWNER_REGION, OWNER_SIZE };
enum th_section { SECTION_COUNTS, SECTION_EXCLUSIVE, SECTION_CALL_NS, SECTION_METRICS };

extern const char *const th_section_keys[];

/* Its key is the owner's index and the section, and then the index of its name. */
struct th_owned_figure {
    struct th_key key;
    struct th_figure_sum sum;
};

struct th_sums_of_ranks {
    struct th_rows owners, figures;
    struct th_strings names;
    uint32_t ranks;
};

#define EMPTY_SUMS                                                                                 \
    ((struct th_sums_of_ranks){.owners = ROWS_OF(struct th_owner),                                 \
                               .figures = ROWS_OF(struct th_owned_figure)})

static inline enum th_owner_kind th_kind_of(const struct th_owner *owner) {
    return (enum th_owner_kind)(owner->key.high >> 32);
}

static inline uint32_t th_region_of_size(const struct th_owner *size) {
    return (uint32_t)(size->key.low >> 32);
}

int th_sums_add(struct th_sums_of_ranks *sums, json_t *result, uint32_t rank);
void th_sums_free(struct th_sums_of_ranks *sums);
