/* Finding the function of a profile that someone named. */
#pragma once

#define th_choose_function th_legacy_choose_function

#include "result/profile/data.h"

/* `typed` is a name, which may lack its arguments, template arguments, namespaces or the compiler's
 * suffix; or module+0xaddress. An inlined function stands for the one that holds it. Fails with
 * -ENOENT, and the nearest name or the candidates, unless there is just one. */
int th_choose_function(const struct th_profile_data *data, const char *typed, uint32_t *function);
