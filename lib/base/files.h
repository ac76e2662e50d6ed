/* Writes whole files, reads a password's, and says where temporary ones go. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* A reader sees the old file or the new, never a part. The mode stays. What is not a plain file,
 * such as a link or /dev/stdout, is written in place. */
bool file_replace(const char *path, struct slice content, struct error *err);
/* For a file that is mounted, and so cannot be renamed over. */
bool file_overwrite(const char *path, struct slice content, struct error *err);
/* Fails as one of those two would, as far as can be told without writing. */
bool file_check_writable(const char *path, bool is_overwritten, struct error *err);
/* TMPDIR, or /tmp. */
const char *temporary_directory(void);
/* Adds the file's first line to `password`. Fails with ERROR_PLAN. */
bool password_read(const char *path, struct buffer *password, struct error *err);
