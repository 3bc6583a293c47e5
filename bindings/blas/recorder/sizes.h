/* Reads a call's sizes. It is all inline, so that each interface and width gets code of its own. */
#pragma once

#include "recorder/call.h"

struct th_reading {
    struct th_call *call;
    const struct th_plan *plan;
    bool is_cblas, is_wide;
};

ALWAYS_INLINE int64_t th_read_integer(struct th_reading from, th_place place) {
    return th_integer_at(th_call_value(from.call, place, from.is_cblas), from.is_wide);
}

/* These return whether there is work to do. */
ALWAYS_INLINE bool th_read_size(struct th_reading from, th_place place, uint64_t *size) {
    int64_t value = place ? th_read_integer(from, place) : 1;
    *size = (uint64_t)value;
    return LIKELY(value > 0);
}

ALWAYS_INLINE bool th_read_extras(struct th_reading from) {
    const struct th_plan *plan = from.plan;
    for (size_t i = 0; i < LENGTH(plan->bands) && plan->bands[i]; i++) {
        int64_t width = th_read_integer(from, plan->bands[i]);
        if (width < 0)
            return false;
        from.call->problem.bands[i] = (uint64_t)width;
    }
    for (size_t i = 0; i < LENGTH(plan->positives) && plan->positives[i]; i++)
        if (th_read_integer(from, plan->positives[i]) <= 0)
            return false;
    return true;
}

/* By its bits, since comparing could raise a floating-point exception. */
ALWAYS_INLINE bool th_read_alpha(struct th_reading from) {
    bool is_real = from.plan->alpha_parts == 1;
    const char *alpha = th_call_value(from.call, from.plan->alpha, from.is_cblas && is_real);
    if (from.plan->precision == TALLYHO_PRECISION_DOUBLE)
        return LIKELY((uint64_t)th_integer_at(alpha, true) << 1) ||
               (!is_real && (uint64_t)th_integer_at(alpha + sizeof(double), true) << 1);
    return LIKELY((uint32_t)th_integer_at(alpha, false) << 1) ||
           (!is_real && (uint32_t)th_integer_at(alpha + sizeof(float), false) << 1);
}

ALWAYS_INLINE unsigned th_read_all(struct th_reading from) {
    const struct th_plan *plan = from.plan;
    struct th_problem *problem = &from.call->problem;
    uint64_t m, n, k;
    if (!th_read_size(from, plan->m, &m) || !th_read_size(from, plan->n, &n) ||
        !th_read_size(from, plan->k, &k) || (UNLIKELY(plan->has_extras) && !th_read_extras(from)) ||
        (plan->alpha && !th_read_alpha(from))) {
        from.call->has_work = false;
        return 0;
    }
    problem->m = m;
    problem->n = n;
    problem->k = k;
    problem->is_complex = plan->is_complex;
    from.call->has_work = plan->formula;
    if (plan->way)
        problem->is_other_way =
            th_call_option(from.call, plan->way, from.is_cblas) != plan->usual_way;
    unsigned doublings = 63 ^ (unsigned)__builtin_clzll(m * n * k | 1);
    return 1 + (doublings * plan->root >> 8);
}

/* Sets the call's `problem` and `has_work`, and returns its size class. */
ALWAYS_INLINE unsigned th_sizes_read(struct th_call *call) {
    const struct th_plan *plan = &call->binding->plan;
    if (call->binding->name.is_cblas)
        return plan->is_wide ? th_read_all((struct th_reading){call, plan, true, true})
                             : th_read_all((struct th_reading){call, plan, true, false});
    return plan->is_wide ? th_read_all((struct th_reading){call, plan, false, true})
                         : th_read_all((struct th_reading){call, plan, false, false});
}
