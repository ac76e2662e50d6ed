#include "job/coverage.h"

enum { EARLIEST_KEYS = 200, ORDINARY_DELETIONS = 2 };
static const double EXPIRY_MARGIN = 1; /* a key's expiry is known to the second */

void coverage_open(struct coverage *coverage, struct session *session, size_t tier_count) {
    *coverage = (struct coverage){session, allocate(tier_count, sizeof *coverage->tiers),
                                  .tier_count = tier_count};
}

void coverage_close(struct coverage *coverage) {
    for (size_t i = 0; i < coverage->tier_count; i++)
        reservoir_free(&coverage->tiers[i]);
    free(coverage->tiers);
    reservoir_free(&coverage->earliest);
    key_set_free(&coverage->invalidated);
    *coverage = (struct coverage){0};
}

void coverage_note(struct coverage *coverage, size_t tier, struct slice key, double expires_at) {
    reservoir_offer(&coverage->tiers[tier], key, expires_at, &coverage->session->random);
    if (coverage->earliest.count < EARLIEST_KEYS)
        reservoir_offer(&coverage->earliest, key, expires_at, &coverage->session->random);
}

void coverage_leave_out(struct coverage *coverage, struct slice key) {
    key_set_add(&coverage->invalidated, key, 0);
}

struct census {
    size_t held, lost;
};

static bool take_census(const struct coverage *coverage, const struct reservoir *sample,
                        struct census *census, struct error *err) {
    bool present[RESERVOIR_SIZE];
    if (!reservoir_find_present(sample, coverage->session->redis, present, err))
        return false;
    const double now = session_time(coverage->session);
    *census = (struct census){0};
    for (size_t i = 0; i < sample->count; i++)
        if (sample->keys[i].figure > now + EXPIRY_MARGIN &&
            !key_set_has(&coverage->invalidated, buffer_slice(&sample->keys[i].name), 0))
            ++*(present[i] ? &census->held : &census->lost);
    return true;
}

static double share_of(struct census census) {
    return census.held + census.lost > 0 ? (double)census.held / (double)(census.held + census.lost)
                                         : (double)NAN;
}

bool coverage_measure(const struct coverage *coverage, bool evicting,
                      struct coverage_reading *reading, struct error *err) {
    *reading = (struct coverage_reading){.share = INFINITY};
    struct census all = {0}, census;
    for (size_t i = 0; i < coverage->tier_count; i++) {
        if (!take_census(coverage, &coverage->tiers[i], &census, err))
            return false;
        all.held += census.held;
        all.lost += census.lost;
        if (census.lost > (evicting ? 0 : ORDINARY_DELETIONS) && share_of(census) < reading->share)
            *reading = (struct coverage_reading){
                share_of(census), .worst_tier = coverage->session->result->tiers[i].name};
    }
    if (!(reading->share <= share_of(all)))
        *reading = (struct coverage_reading){.share = share_of(all)};
    if (!take_census(coverage, &coverage->earliest, &census, err))
        return false;
    reading->lost_any = all.lost + census.lost > 0;
    return true;
}
