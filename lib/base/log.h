/* Everything that goes to stderr: log lines, and the progress bar that they must not garble. */
#pragma once

#include "base/error.h"

/* LOG_NOTICE is printed like LOG_INFO, but --quiet does not hide it. */
enum log_level { LOG_ERROR, LOG_WARNING, LOG_NOTICE, LOG_INFO, LOG_DEBUG };
enum log_format { LOG_TEXT, LOG_JSON };

void log_configure(enum log_level most_detailed, enum log_format format);
/* One line, whatever bytes the arguments hold. */
void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2);
void log_error(const struct error *err);
/* The last line of a log in JSON, whatever its level. `message` must be printable. */
void log_outcome(const char *message, const char *status, int exit_code);

/* A bar on a terminal, otherwise a line now and then. Cheap to call often. `total` 0 is unknown. */
void log_progress(const char *label, uint64_t done, uint64_t total);
void log_progress_end(void);

bool stream_takes_colour(FILE *stream);
