#include "gate/coverage.h"

enum { EARLIEST_KEYS = 200, ORDINARY_DELETIONS = 2 };
static const double EXPIRY_MARGIN = 1; /* a key's expiry is known to the second */

void coverage_open(struct coverage *coverage, struct session *session, size_t tier_count) {
    *coverage = (struct coverage){session, allocate(tier_count, sizeof *coverage->tiers),
                                  .tier_count = tier_count};
}

void coverage_close(struct coverage *coverage) {
    for (size_t i = 0; i < coverage->tier_count; i++)
        key_sample_free(&coverage->tiers[i]);
    free(coverage->tiers);
    key_sample_free(&coverage->earliest);
    key_set_free(&coverage->invalidated);
    *coverage = (struct coverage){0};
}

void coverage_note(struct coverage *coverage, size_t tier, struct slice key, double expires_at) {
    key_sample_offer(&coverage->tiers[tier], key, expires_at, &coverage->session->random);
    if (coverage->earliest.count < EARLIEST_KEYS)
        key_sample_offer(&coverage->earliest, key, expires_at, &coverage->session->random);
}

void coverage_leave_out(struct coverage *coverage, struct slice key) {
    key_set_add(&coverage->invalidated, key, 0);
}

static bool should_be_there(const struct coverage *coverage, const struct sampled_key *key) {
    return key->figure > session_time(coverage->session) + EXPIRY_MARGIN &&
           !key_set_has(&coverage->invalidated, buffer_slice(&key->name), 0);
}

static bool count_keys(const struct coverage *coverage, const struct key_sample *sample,
                       struct coverage_counts *counts, struct error *err) {
    bool present[KEY_SAMPLE_SIZE];
    if (!key_sample_find_present(sample, coverage->session->redis, present, err))
        return false;
    for (size_t i = 0; i < sample->count; i++)
        if (should_be_there(coverage, &sample->keys[i]))
            ++*(present[i] ? &counts->held : &counts->lost);
    return true;
}

static double share_held(size_t held, size_t lost) {
    return held + lost > 0 ? (double)held / (double)(held + lost) : (double)NAN;
}

struct coverage_reading coverage_from_counts(const struct coverage_counts *tiers, size_t count,
                                             bool evicting) {
    struct coverage_reading worst = {.share = INFINITY};
    size_t held = 0, lost = 0;
    FOR_EACH (tier, tiers, count) {
        held += tier->held;
        lost += tier->lost;
        const double share = share_held(tier->held, tier->lost);
        if (tier->lost > (evicting ? 0 : ORDINARY_DELETIONS) && share < worst.share)
            worst = (struct coverage_reading){share, .lost_any = true, .worst_tier = tier->name};
    }
    const struct coverage_reading overall = {share_held(held, lost), .lost_any = lost > 0};
    return worst.share <= overall.share ? worst : overall;
}

bool coverage_measure(const struct coverage *coverage, bool evicting,
                      struct coverage_reading *reading, struct error *err) {
    struct coverage_counts *tiers = allocate(coverage->tier_count, sizeof *tiers), earliest = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < coverage->tier_count; i++) {
        tiers[i].name = coverage->session->result->tiers[i].name;
        ok = count_keys(coverage, &coverage->tiers[i], &tiers[i], err);
    }
    ok = ok && count_keys(coverage, &coverage->earliest, &earliest, err);
    *reading = coverage_from_counts(tiers, coverage->tier_count, evicting);
    reading->lost_any |= earliest.lost > 0;
    free(tiers);
    return ok;
}
