/* Telling a profile's functions apart. */
#pragma once

#include "result/profile/data.h"

/* Gives each function a label of its own, and a module if it has none. */
int th_profile_label_functions(struct th_profile_data *data);
