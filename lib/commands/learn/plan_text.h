/* Writes drafts as the tiers of a plan. Names and sentences stay text, whatever they hold. */
#pragma once

#include "commands/learn/seen_keys.h"

#define PLAN_TEXT_START "tiers:\n"

/* `seen` is NULL for a table that has no keys. The list of keys takes up to `room` bytes. */
void plan_text_add_tier(struct buffer *out, const struct draft *draft, const struct seen_keys *seen,
                        bool all_rows, size_t room);
/* Adds one line, with `indent` spaces before its #. */
void plan_text_add_comment(struct buffer *out, int indent, const char *format, ...) PRINTF_LIKE(3);
/* Adds each line of `text` after a #. */
void plan_text_add_commented(struct buffer *out, struct slice text);
