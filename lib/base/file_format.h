/* Names a file that cannot be read as text, so that its refusal can say what to do. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Fails with ERROR_PLAN if `start`, a file's first block, shows that it is no text in `encoding`.
 * NULL stands for UTF-8, and a wide encoding is one such as UTF-16. */
bool file_format_check(struct slice start, const char *encoding, bool is_wide, struct error *err);
