/* Text that stays text in GitHub's Markdown. It must have no control characters. */
#pragma once

#include <stdio.h>

void th_put_markdown(const char *text, FILE *stream);

/* The same at the start of a line, where it could also begin a list or a rule. */
void th_put_markdown_line(const char *text, FILE *stream);
