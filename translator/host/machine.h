/* The fixed machine of a repeatable run: its CPU, and the files that describe it. */
#pragma once

#include "host/substitutes.h"

/* Does nothing unless th_translator_fix_machine() has been called. False with errno set. */
bool th_machine_set_up(struct tr_control *control, struct tr_substitute_folder *folder);
