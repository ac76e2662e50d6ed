/* The TTL schedules of a run's tiers, and the record of what they chose. */
#pragma once

#include "transfer/transfer.h"

struct tier_ttls {
    struct session *session;
    struct number_map *ledger;
    struct tier_schedules {
        bool is_open;
        struct schedule values, markers;
        struct ttl_rule marker_rule;
        struct number_map lapses; /* when values expire; markers are left out */
    } * tiers;
    size_t count;
    bool forecasts; /* tier_ttls_forecast is called as each tier begins, until it warns */
};

/* Expiries are counted in `ledger`, which starts empty. */
void tier_ttls_open(struct tier_ttls *tier_ttls, struct session *session, size_t tier_count,
                    struct number_map *ledger);
void tier_ttls_close(struct tier_ttls *tier_ttls);
/* A tier's schedule begins when it is first asked for, after those of the tiers before it. */
struct schedule *tier_ttls_schedule(struct tier_ttls *tier_ttls,
                                    const struct tier_progress *progress);
bool tier_ttls_next(struct tier_ttls *tier_ttls, const struct tier_progress *progress,
                    const struct item *item, struct expiry *expiry, struct error *err);

/* For a job that writes for days: drops the record of expiries that have passed. */
void tier_ttls_forget_past(struct tier_ttls *tier_ttls);

/* Plays the whole plan's schedule through without writing, to refuse one that passes ttl.max.
 * It counts the plan first if a limit on expiries needs that. */
bool tier_ttls_rehearse(struct transfer *transfer, struct error *err);

/* Warns if the rate limits make the run outlast its TTLs, going by the tiers counted so far. */
void tier_ttls_forecast(struct tier_ttls *tier_ttls, const struct transfer *transfer);
/* Counts the keys that have expired by now in each tier's result, and warns of them. */
void tier_ttls_count_expired(const struct tier_ttls *tier_ttls, const struct transfer *transfer);
