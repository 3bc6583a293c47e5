/* What to say of one cause in one function: the claim, its evidence, and what usually helps. */
#pragma once

#include "why/causes.h"
#include "why/places.h"

/* Causes that have the same remedies make one finding. */
enum th_topic {
    TOPIC_WORK, /* with busy units */
    TOPIC_CHAIN,
    TOPIC_DIVIDER,
    TOPIC_DATA, /* from any level */
    TOPIC_TLB,
    TOPIC_SHARING,
    TOPIC_BRANCH,
    TOPIC_FETCH,
    TOPICS
};

double th_topic_cycles(const struct th_split *split, enum th_topic topic);

/* The texts are in the result's arena, or last for ever. */
struct th_wording {
    const char *kind;
    const char *claim; /* follows "91% of the cycles" */
    const char *evidence, *remedy;
    const char *variable; /* or NULL */
    struct th_spot spot;
    double cycles; /* the function's modelled ones that it is about, at the spot and elsewhere */
};

struct th_wording th_word_function(struct th_result *result, const struct th_profile_data *data,
                                   uint32_t function, enum th_topic topic);

/* For cycles that are spread over many functions. It has only a kind, a claim and a remedy. */
struct th_wording th_word_topic(enum th_topic topic);
