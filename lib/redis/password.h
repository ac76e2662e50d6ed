/* A password that is kept in a file. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Adds the file's first line to `password`. Fails with ERROR_PLAN. */
bool password_read(const char *path, struct buffer *password, struct error *err);
/* False for a pipe, which gives its content only once. */
bool password_can_be_reread(const char *path);
