/* The calls that still take a JSON tree. */
#pragma once

#include "report/report.h"

#include <jansson.h>

int th_document_write(json_t *result, FILE *stream, tallyho_format format);
int th_document_show(json_t *result, FILE *stream, const struct th_report_options *view);
int th_document_save(json_t *result, const char *path, tallyho_format format);
int th_documents_save(const json_t *results, const char *path, tallyho_format format,
                      const struct th_report_options *view);
