/* Writes a plan of drafts as YAML. Names and sentences stay text, whatever they hold. */
#pragma once

#include "infer/draft.h"

/* Adds what comes before the first tier. */
void plan_text_begin(struct buffer *out);
void plan_text_add_tier(struct buffer *out, const struct draft *draft);
/* Adds one line, with `indent` spaces before its #. */
void plan_text_add_comment(struct buffer *out, int indent, const char *format, ...) PRINTF_LIKE(3);
