/* How calls fail: they return false and fill the caller's `struct error`. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

enum error_kind {
    ERROR_NONE,
    ERROR_FAILED,      /* a retry will not help */
    ERROR_MIGRATED,    /* a query's columns changed under the job; preparing it anew may work */
    ERROR_PLAN,        /* the call, the plan, its SQL or a key file is wrong */
    ERROR_BLOCKED,     /* a gate or a check said no */
    ERROR_OUTAGE,      /* a server is away; trying again now may work */
    ERROR_TIMEOUT,     /* the time for trying again is over */
    ERROR_LOCKED,      /* another run holds the lease */
    ERROR_INTERRUPTED, /* by a signal */
};

struct error {
    enum error_kind kind;
    char message[1024];
    char hint[512];
};

/* Where in a user's file something stands. Line and column count from 1; 0 is "not known". */
struct place {
    const char *file;
    uint32_t line, column;
};

void error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
void error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts "CONTEXT: " before the message. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts "FILE:LINE:COL: " before the message. */
void error_place(struct error *err, struct place place);

/* The same as expressions that are false, for `return failure(...)`. */
#define failure(...) (error_set(__VA_ARGS__), false)
#define failure_hint(...) (error_hint(__VA_ARGS__), false)
#define failure_in(...) (error_prefix(__VA_ARGS__), false)
#define failure_at(...) (error_place(__VA_ARGS__), false)

static inline bool failure_from(struct error *err, const struct error *cause) {
    *err = *cause;
    return false;
}

/* For a failure that was dealt with: `return recovered(err)`. */
static inline bool recovered(struct error *err) {
    *err = (struct error){0};
    return true;
}
