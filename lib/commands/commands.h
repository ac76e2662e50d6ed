/* What cmd/ calls. Each command keeps its result and its view to itself. */
#pragma once

#include "report/report.h"
#include "session/session.h"

struct command_ops {
    bool (*perform)(struct session *session, struct error *err);
    struct view view;
    /* `perform` and `view` find this many zeroed bytes at `result->own`. */
    size_t result_size;
    void (*free_result)(void *own); /* NULL if the result's arena holds all of it */
};

extern const struct command_ops audit_ops, check_ops, discover_ops, drill_ops, follow_ops,
    learn_ops, preview_ops, purge_ops, refresh_ops, respread_ops, run_ops, verify_ops;

/* These two of `check` also come before any other command. */

/* Fails with ERROR_PLAN if the options do not suit the session's plan. */
bool check_options(struct session *session, struct error *err);
/* Warns of settings that are valid but probably mistakes. */
void check_warnings(struct session *session, const struct plan *plan);
