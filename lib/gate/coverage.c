#include "gate/coverage.h"

#include "protocol/resp.h"

enum { EARLIEST_KEYS = 200, FIRST_KEYS = 10, ORDINARY_DELETIONS = 2 };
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

struct census {
    size_t held, lost;
};

static bool should_be_there(const struct coverage *coverage, const struct sampled_key *key) {
    return key->figure > session_time(coverage->session) + EXPIRY_MARGIN &&
           !key_set_has(&coverage->invalidated, buffer_slice(&key->name), 0);
}

static bool take_census(const struct coverage *coverage, const struct key_sample *sample,
                        struct census *census, struct error *err) {
    bool present[KEY_SAMPLE_SIZE];
    if (!key_sample_find_present(sample, coverage->session->redis, present, err))
        return false;
    *census = (struct census){0};
    for (size_t i = 0; i < sample->count; i++)
        if (should_be_there(coverage, &sample->keys[i]))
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

struct inspection {
    const struct coverage *coverage;
    bool is_intact[EARLIEST_KEYS];
};

/* An application refills its hottest keys right after a flush, but with expiries of its own. */
static void on_ttl(void *context, uint64_t index, struct slice name, const reply *answer) {
    (void)name;
    struct inspection *inspection = context;
    const struct coverage *coverage = inspection->coverage;
    const double left = (double)reply_number(answer) / 1000,
                 expected = coverage->earliest.keys[index].figure - session_time(coverage->session);
    redis_note_read(coverage->session->redis, reply_number(answer) != -2);
    const struct plan *plan = coverage->session->plan;
    for (const struct tier *tier = plan->tiers.at; tier < plan->tiers.at + plan->tiers.count;
         tier++) {
        const double grace = tier->logical_expiry.enabled ? tier->logical_expiry.grace : 0;
        inspection->is_intact[index] |=
            left > 0 && fabs(left - grace - expected) <= 2 * EXPIRY_MARGIN;
    }
}

bool coverage_outlasted_flush(const struct coverage *coverage, size_t known, bool *outlasted,
                              struct error *err) {
    const struct key_sample *earliest = &coverage->earliest;
    struct redis *redis = coverage->session->redis;
    struct inspection inspection = {.coverage = coverage};
    for (size_t i = 0; i < earliest->count; i++) {
        const struct slice name = buffer_slice(&earliest->keys[i].name);
        RESP(redis_command(redis), LITERAL("PTTL"), name);
        const struct request request = {
            .key = name, .handler = on_ttl, .context = &inspection, .tag = i};
        if (!redis_send(redis, &request, err))
            return false;
    }
    if (!redis_drain(redis, err))
        return false;
    size_t oldest_intact = SIZE_MAX;
    bool has_later_loss = false;
    for (size_t i = 0; i < earliest->count; i++)
        if (inspection.is_intact[i])
            oldest_intact = MIN(oldest_intact, i);
        else
            has_later_loss |= i > oldest_intact && should_be_there(coverage, &earliest->keys[i]);
    /* A flush takes every key before some moment and none after it, whereas deletes are strewn. */
    *outlasted = earliest->count == 0 || oldest_intact < MAX(known, 1) ||
                 (oldest_intact < FIRST_KEYS && has_later_loss);
    return true;
}
