#include "why/heat.h"

#include "base/shortage.h"

struct function {
    struct th_key key; /* its module and start */
    double modelled, measured, inclusive;
    enum { UNJUDGED, IS_COLD, IS_HOT } verdict;
    uint64_t stand_ins[TR_OPERATION_KINDS]; /* addresses, or 0 */
};

struct th_heat th_heat_of(struct th_modules *modules) {
    return (struct th_heat){modules, .functions = ROWS_OF(struct function)};
}

void th_heat_free(struct th_heat *heat) {
    th_rows_free(&heat->functions);
}

static struct function *function_at(struct th_heat *heat, struct th_place place) {
    if (place.module != heat->last.module || place.address < heat->last.address ||
        place.address >= heat->until) {
        struct th_symbol symbol;
        th_symbol_at(heat->modules, place, &symbol);
        heat->last = place;
        heat->until = symbol.holds_until;
        heat->last_function = (struct th_key){symbol.module, symbol.start};
    }
    return th_row_enter(&heat->functions, heat->last_function);
}

void th_heat_add(struct th_heat *heat, struct th_place place, uint64_t modelled, uint64_t measured,
                 uint64_t inclusive) {
    struct function *function = function_at(heat, place);
    if (!function)
        return;
    function->modelled += (double)modelled;
    function->measured += (double)measured;
    function->inclusive += (double)inclusive;
    heat->modelled += (double)modelled;
    heat->measured += (double)measured;
}

/* A function that has little of its own may still make the calls that matter. A distribution's
 * compressed lines are worth their wait only for a finding, in a run of some length. */
static bool is_hot(const struct th_heat *heat, struct function *function) {
    if (function->verdict == UNJUDGED) {
        double share = MAX(function->modelled / MAX(heat->modelled, 1),
                           function->measured / MAX(heat->measured, 1));
        bool matters = share >= 0.002 || function->inclusive >= 0.02 * heat->modelled;
        bool is_worth_a_wait = share >= 0.04 && heat->modelled > 1e8;
        function->verdict =
            matters && (is_worth_a_wait ||
                        !th_lines_are_slow(heat->modules, (uint32_t)function->key.high))
                ? IS_HOT
                : IS_COLD;
    }
    return function->verdict == IS_HOT;
}

bool th_is_hot(struct th_heat *heat, struct th_place place) {
    struct function *function = function_at(heat, place);
    return function && is_hot(heat, function);
}

struct th_place th_heat_fold(struct th_heat *heat, struct th_place place,
                             enum tr_operation operation) {
    struct function *function = function_at(heat, place);
    if (!function || is_hot(heat, function))
        return place;
    uint64_t *stand_in =
        &function->stand_ins[operation < TR_OPERATION_KINDS ? operation : TR_OTHER];
    *stand_in = *stand_in ?: place.address;
    return (struct th_place){place.module, *stand_in};
}
