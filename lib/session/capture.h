/* Reads a file of MONITOR's output, for `discover --from` and `preview --traffic`. */
#pragma once

#include "session/session.h"

/* A NUL follows the key. */
typedef bool capture_handler(void *context, uint32_t database, struct slice key, struct error *err);

/* Calls `on_read` for each key that is read, except for preheat's own keys. "-" is standard input.
 * Fails with ERROR_PLAN if the file has text, and none of it is MONITOR's. */
bool capture_read(struct session *session, const char *path, capture_handler *on_read,
                  void *context, struct error *err);
