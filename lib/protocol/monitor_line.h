/* Reads the output of Redis's MONITOR. */
#pragma once

#include "base/bytes.h"

/* How many of a command's first arguments are keys that it reads. */
size_t monitor_keys_read_by(const char *command);
/* Calls `on_read` with each key that the line's command reads; a NUL follows the key. Commands
 * that only inspect a key, such as TTL, are no reads. False if the line is not MONITOR's. */
bool monitor_line_read(struct slice line, struct buffer *scratch,
                       void (*on_read)(void *context, struct slice key), void *context);
