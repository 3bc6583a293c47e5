/* The rules of a result that its shapes cannot state: lengths, indexes and order. */
#pragma once

#include "result/types.h"

int th_result_check(const struct th_result *result);
