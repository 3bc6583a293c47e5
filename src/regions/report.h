/* The reports that a process makes of its own regions: on request, on a signal and at exit. */
#pragma once

/* Called before a process's first region. */
void th_report_prepare(void);
