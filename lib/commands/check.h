/* The checks of a plan that need no server. */
#pragma once

#include "session/session.h"

enum { ENTRIES_SHOWN = 5 };

struct checked_list {
    const char *tier, *key;
    uint64_t entries, skipped;
    const char *first[ENTRIES_SHOWN]; /* the values of each, with commas between them */
};

struct checked_plan {
    const char *file;
    uint64_t tiers, entries, problems;
    struct checked_list *lists;
    size_t list_count;
};

struct check_result {
    struct checked_plan *plans;
    size_t count;
};

/* `check`: loads each plan and its key files. Every fault goes to the session's problems. */
bool command_check(struct session *session, struct error *err);

/* Fails with ERROR_PLAN if the options do not suit the session's plan. */
bool check_options(const struct session *session, struct error *err);
/* Warns of settings that are valid but probably mistakes. */
void check_warnings(struct session *session, const struct plan *plan);
