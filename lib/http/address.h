/* The parts of an HTTP address. A target is a path that begins with a slash, and its query. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Adds the text without its fragment, and with an escape for each space, control and non-ASCII
 * byte. Escapes that it has already stay as they are. */
void address_escape(struct slice text, struct buffer *out);
void address_unescape(struct slice text, struct buffer *out);
/* Takes an absolute http or https URL apart, and drops its fragment. False for anything else. */
bool address_split(struct slice url, struct buffer *host, struct buffer *target);
/* Fails with ERROR_PLAN if the target could climb out of its path, however it is escaped. */
bool target_check(struct slice target, struct error *err);
