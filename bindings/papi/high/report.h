/* The regions' JSON, as papi_hl_output_writer reads it. */
#pragma once

#include "high/log.h"
#include "high/settings.h"

/* Notes the facts about the machine, since the library may be shut down before the report. */
void th_papi_report_prepare(void);

/* Saves the report. It is printed if that is asked for, or if it cannot be saved. */
void th_papi_report(const struct th_papi_settings *settings, const struct th_papi_log *logs);
