/* Lets the command link while the translator has no exact counts. exact.c takes its place. */
#include "base/error.h"
#include "profile/exact.h"

int th_exact_open(struct th_exact **exact, const struct th_exact_request *request,
                  const struct th_target *target, struct th_recording *recording) {
    (void)exact, (void)request, (void)target, (void)recording;
    return FAIL(EOPNOTSUPP, "the translator cannot count exact profiles");
}

void th_exact_launch(struct th_exact *exact) {
    (void)exact;
}

int th_exact_finish(struct th_exact *exact, const struct th_exact_profile **profile) {
    (void)exact, (void)profile;
    return FAIL(EOPNOTSUPP, "the translator cannot count exact profiles");
}

void th_exact_close(struct th_exact *exact) {
    (void)exact;
}
