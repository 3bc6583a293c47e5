/* Protection keys, which can keep a thread from reading code that it can run. The kernel makes
 * execute-only memory with one. The engine reads code with the rights of the thread that it is on.
 */
#pragma once

#include "thread.h"

/* Whether the CPU and the kernel have them. */
bool keys_exist(void);

/* The bit of the PKRU register that denies access to this address, which must be readable; or 0 for
 * the default key. There must be keys. */
uint32_t keys_denial_for(uint64_t address);

/* Whether it is a key that keeps the thread from reading there. */
bool keys_deny(uint64_t address);
