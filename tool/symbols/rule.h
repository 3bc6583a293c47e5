/* An image's unwinding tables, and their expressions. */
#pragma once

#include "symbols/image.h"
#include "symbols/modules.h"
#include "symbols/registers.h"

enum th_rule_kind {
    RULE_NONE, /* no table covers the address */
    RULE_CALL,
    RULE_SIGNAL, /* the "caller" is what a signal interrupted */
    RULE_OUTERMOST,
};

struct th_rule;

/* The rules for recent addresses. It starts zeroed. */
struct th_rules {
    struct th_rule **slots;
};

/* It lasts until the next call. NULL without memory, or if the image can no longer be read. */
const struct th_rule *th_rules_find(struct th_rules *rules, struct th_image *image,
                                    struct th_place place);
void th_rules_clear(struct th_rules *rules);

enum th_rule_kind th_rule_kind(const struct th_rule *rule);

/* For RULE_CALL and RULE_SIGNAL. False when it needs what the copy lacks. */
bool th_rule_apply(const struct th_rule *rule, const struct th_stack_copy *copy,
                   const struct th_registers *callee, struct th_registers *caller);
