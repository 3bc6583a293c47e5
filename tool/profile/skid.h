/* An interrupt waits for the instruction that is running to end, and its sample has the address of
 * the next. So the samples of a slow instruction arrive just after it. */
#pragma once

#include "profile/profile.h"

/* Moves each sample of the track to the instruction that ran before, wherever that is known. No
 * sample leaves its function. Those in the module `kernel` stay, and have their system call for a
 * caller. Call it once, when all samples are in. */
void th_profile_undo_skid(struct th_profile *profile, enum th_track track, uint32_t kernel);
