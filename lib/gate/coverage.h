/* How much of what a run wrote Redis still holds. */
#pragma once

#include "base/key_set.h"
#include "redis/key_sample.h"
#include "session/session.h"

struct coverage {
    struct session *session;
    struct key_sample *tiers; /* each key's figure is its expiry */
    size_t tier_count;
    /* The first keys that were written. An early flush takes too few for the samples to show. */
    struct key_sample earliest;
    struct key_set invalidated;
};

struct coverage_counts {
    const char *name; /* of the tier */
    size_t held, lost;
};

struct coverage_reading {
    double share; /* NAN with nothing to sample */
    bool lost_any;
    const char *worst_tier; /* NULL if `share` is that of all tiers together */
};

void coverage_open(struct coverage *coverage, struct session *session, size_t tier_count);
void coverage_close(struct coverage *coverage);
void coverage_note(struct coverage *coverage, size_t tier, struct slice key, double expires_at);
void coverage_leave_out(struct coverage *coverage, struct slice key);

/* Gives the share of the worst tier, so that a large cold tier cannot hide the loss of a small hot
 * one. Unless Redis is `evicting`, one or two lost keys may be the application's own deletes, and
 * count only in the total. Tiers that hold 8 of 10 and 990 of 990 give 99.8%, or 80% if
 * evicting. */
struct coverage_reading coverage_from_counts(const struct coverage_counts *tiers, size_t count,
                                             bool evicting);
bool coverage_measure(const struct coverage *coverage, bool evicting,
                      struct coverage_reading *reading, struct error *err);
