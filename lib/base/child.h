/* A program of the user's, started from an argument list and never through a shell. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <sys/types.h>

enum child_use {
    CHILD_LOGS,    /* it reads nothing, and all that it prints goes to the log */
    CHILD_ANSWERS, /* only its stderr goes to the log */
};

/* Set `name`; the rest is zero. No descriptor blocks, and one that is not in use is -1. */
struct child {
    const char *name; /* for messages, which never show the arguments, as they may hold secrets */
    pid_t pid;        /* 0 unless it is running */
    int status;       /* once it has ended: 0 for success */
    int input, output, log;
    struct buffer line;
    bool is_mid_line;       /* `line` continues one that was too long for the log */
    struct shown last_line; /* the start of the last one that was not blank, made safe to show */
};

/* Whether child_start would find the program. */
bool child_is_runnable(const char *program, const char *directory);
/* `arguments` ends with NULL. Call child_close even if it fails. */
bool child_start(struct child *child, const char *const *arguments, const char *directory,
                 enum child_use use, struct error *err);
/* Logs what it has printed so far. */
void child_relay_log(struct child *child);
/* Does not wait. */
bool child_has_ended(struct child *child);
/* Says how it ended. Returns false. */
bool child_failure(const struct child *child, struct error *err);
/* Gives it `patience` seconds to end at the end of its input, and then ends it and its children. */
void child_close(struct child *child, double patience);
