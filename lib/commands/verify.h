/* `verify`: compares Redis with PostgreSQL. */
#pragma once

#include "session/session.h"
#include "value/difference.h"

enum { FINDINGS_NAMED = 10 }; /* of each kind, in each tier */

/* How one key differs from its row. The texts lie in the result's arena. */
struct key_difference {
    struct key_difference *next;
    size_t finding; /* its place among the result's findings */
    const char *tier;
    struct slice key;
    uint64_t total; /* of fields that differ, kept or not */
    size_t count;
    struct shown_field {
        const char *path, *in_redis, *in_plan; /* a side that lacks the field is NULL */
        const char *sentence;
        enum difference_kind kind;
    } fields[DIFFERENCE_FIELDS_KEPT];
};

struct verify_result {
    struct key_difference *first, *last;
};

/* Fails with ERROR_BLOCKED on any finding. */
bool command_verify(struct session *session, struct error *err);
