/* The sections that are still drawn from a JSON tree, and the calls that still take one. */
#pragma once

#include "report/report.h"

#include <jansson.h>

enum th_legacy_part {
    LEGACY_RANK_TOTALS,
    LEGACY_SERIES,
    LEGACY_REGIONS,
    LEGACY_BENCHMARKS,
    LEGACY_PROFILE,
    LEGACY_RANK_FINDINGS
};

int th_legacy(struct th_view *view, const struct th_result *result,
              const struct th_report_options *options, enum th_legacy_part part);
int th_legacy_csv(json_t *result, const struct th_report_options *view, enum th_legacy_part part,
                  FILE *stream);

int th_document_write(json_t *result, FILE *stream, tallyho_format format);
int th_document_show(json_t *result, FILE *stream, const struct th_report_options *view);
int th_document_save(json_t *result, const char *path, tallyho_format format);
int th_documents_save(const json_t *results, const char *path, tallyho_format format,
                      const struct th_report_options *view);
