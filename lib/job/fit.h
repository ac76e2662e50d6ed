/* Whether a plan fits in each primary's memory. */
#pragma once

#include "core/footprint.h"
#include "job/reservoir.h"
#include "job/session.h"
#include "redis/observe.h"

struct fit {
    struct session *session;
    const struct observation *observation;
    enum key_layout layout;
    double total;
    double *by_node; /* in the observation's order */
    struct reservoir sample;
};

/* Whether any primary has a maxmemory. Notes in the result if that cannot be known. */
bool fit_has_limit(struct session *session, const struct observation *observation);

/* `observation` has no nodes if there is no Redis. */
void fit_open(struct fit *fit, struct session *session, const struct observation *observation);
void fit_close(struct fit *fit);
void fit_add(struct fit *fit, struct slice key, double bytes);
/* Puts the figures in the result. Fails with ERROR_BLOCKED if a node has no room. */
bool fit_judge(struct fit *fit, struct error *err);
