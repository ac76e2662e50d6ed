/* Finds the keys that appear in Redis while a tier's URLs are requested, by one scan before and one
 * after. Those that request.match takes get their TTLs spread. */
#pragma once

#include "gate/coverage.h"
#include "key/patterns.h"
#include "transfer/transfer.h"
#include "ttl/schedule.h"

/* Set the first four; the rest is zero. It must live until the session has settled. */
struct filled_keys {
    struct tier_progress *progress;
    /* These three are NULL for a job that changes no TTL. */
    struct coverage *coverage;
    struct number_map *ledger, *lapses;

    struct session *session;
    uint64_t scans, visited;
    struct pacer pacer;
    struct key_set known;     /* the matching keys that a scan has seen */
    struct patterns patterns; /* of all keys */
    struct buffer secrets;    /* words that no pattern may show, each followed by a NUL */
    struct buffer name;
    struct spreader spreader;
    uint64_t present;   /* matching keys at the last scan */
    uint64_t misplaced; /* those whose expiry breaks the plan's ttl */
    double longest_ttl;
    bool is_indexed; /* a set that expires lists matching keys */
};

/* The first scan notes what is there. Each later one updates the tier's result. */
bool filled_keys_scan(struct filled_keys *filled, struct error *err);
void filled_keys_free(struct filled_keys *filled);
