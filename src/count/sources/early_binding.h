/* Binds the program's calls of tallyho and PAPI ahead of time. The loader would do it at the first
 * call of each, and its thousand instructions would be counted as the program's. */
#pragma once

/* Covers the modules that are loaded now. It is quick if there is no new one. */
void th_bind_our_calls(void);
