/* Estimates whether a plan fits in each primary's memory. gate/room watches the real use. */
#pragma once

#include "gate/room.h"
#include "redis/key_sample.h"
#include "redis/observe.h"
#include "source/source.h"
#include "value/footprint.h"

struct fit {
    struct session *session;
    const struct observation *observation;
    enum key_layout layout;
    double own_total; /* of this shard */
    struct node_need {
        struct estimate whole; /* of all shards */
        double own;
    } * by_node; /* in the observation's order */
    struct weighted_sample sample;
};

/* Whether any primary has a maxmemory. Notes in the result if that cannot be known. */
bool fit_has_limit(struct session *session, const struct observation *observation);

/* `observation` has no nodes if there is no Redis. */
void fit_open(struct fit *fit, struct session *session, const struct observation *observation);
void fit_close(struct fit *fit);
/* `stands_for` is 1, or 20 if one key in 20 was sampled. `is_own`: this shard writes the key. */
void fit_add(struct fit *fit, struct slice key, double bytes, double stands_for, bool is_own);
/* Whether each primary has room for its part and for `bytes` more, even if every key is new. */
bool fit_has_room_for(const struct fit *fit, double bytes);
/* Puts this shard's figures in the result. */
void fit_report(const struct fit *fit);
/* Fails with ERROR_BLOCKED if a node is sure to have no room for all that was added. */
bool fit_judge(const struct fit *fit, const struct sources *sources, struct error *err);
