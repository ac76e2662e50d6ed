/* Walks the keyspace of every primary with SCAN: pipelined, rate-limited, and without preheat's
 * own keys. A walk that a restart or a failover may have left incomplete is made again. */
#pragma once

#include "base/ranking.h"
#include "session/session.h"

struct keyspace_scan {
    struct session *session;
    /* May wait, and usually sends a request about the key. */
    bool (*visit)(void *context, struct slice key, struct error *err);
    void *context;
    /* SCAN may give a key twice, and miss one that a reshard moves. Mending both costs memory. */
    bool tolerates_repeats;
    /* If set, this Redis is walked in place of the session's: all of it, with no rate limit. */
    struct redis *other;
    const char *match; /* if set, it takes the place of --match */
    const char *type;  /* if set, only keys of this type are visited */

    uint64_t sample;    /* if not 0, it takes the place of --sample */
    double until;       /* if not 0, the walk ends then, by clock_now */
    bool may_be_denied; /* a Redis that denies SCAN then seems empty */

    uint64_t visited;
    bool is_whole; /* it was neither cut short nor denied */
    double scale;  /* how many keys each visited one stands for, if --sample cut the walk short */
};

/* Connects, with the scan's rate limit. */
bool keyspace_scan_connect(struct session *session, enum redis_use use, struct error *err);
/* Follows the options --match and --sample. Every reply has come when it returns. */
bool keyspace_scan_run(struct keyspace_scan *scan, struct error *err);

/* Ranks a Redis's keys by how hot the server says they are. */
enum hotness { HOT_BY_FREQUENCY, HOT_BY_IDLE_TIME, HOT_BY_READS };

/* Set `redis`; the rest is zero. Its first key shows which measure the server keeps. */
struct heat_meter {
    struct redis *redis;
    bool is_decided;
    enum hotness hotness;
};

/* The request's handler takes every error, and gives a number to heat_of, where more is hotter. */
bool heat_ask(struct heat_meter *meter, struct request request, struct error *err);
double heat_of(const struct request *request, const reply *answer);

/* Set `ranking.limit`; the rest is zero. */
struct hottest {
    uint64_t scanned;
    enum hotness hotness;
    struct ranking ranking;
};

/* Runs the scan with a visitor of its own. `way_out` is the hint for a server that cannot tell.
 * After a failure, settle or close the scan's client before any other wait. */
bool hottest_find(struct hottest *found, const struct keyspace_scan *scan, const char *way_out,
                  struct error *err);
