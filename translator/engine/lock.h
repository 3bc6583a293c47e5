/* Guards all that the engine's threads share. No handler runs while a thread is in the engine. */
#pragma once

#include <stdbool.h>

/* If its holder has been killed, the caller gets it, and the engine is abandoned. */
void engine_lock(void);
void engine_unlock(void);
bool engine_is_locked(void);

/* Call it under the lock, with 1 before another process starts to share our memory, and with -1
 * once that has gone. */
void lock_count_sharers(int change);
