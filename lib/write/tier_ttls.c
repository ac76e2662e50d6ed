#include "write/tier_ttls.h"

#include "store/store.h"

static const double MARKER_JITTER = 0.1;

void tier_ttls_open(struct tier_ttls *tier_ttls, struct session *session, size_t tier_count,
                    struct number_map *ledger) {
    *tier_ttls = (struct tier_ttls){session, ledger, allocate(tier_count, sizeof *tier_ttls->tiers),
                                    .count = tier_count};
    number_map_clear(ledger);
    session->result->expiries_from = session_time(session);
}

void tier_ttls_close(struct tier_ttls *tier_ttls) {
    for (size_t i = 0; i < tier_ttls->count; i++) {
        schedule_free(&tier_ttls->tiers[i].values);
        number_map_free(&tier_ttls->tiers[i].lapses);
    }
    free(tier_ttls->tiers);
    *tier_ttls = (struct tier_ttls){0};
}

static uint64_t keys_of(const struct tier_progress *progress) {
    return progress_size(progress) * tier_copies(progress->source->tier);
}

struct schedule *tier_ttls_schedule(struct tier_ttls *tier_ttls,
                                    const struct tier_progress *progress) {
    struct tier_schedules *schedules = &tier_ttls->tiers[progress->index];
    if (schedules->is_open)
        return &schedules->values;
    struct session *session = tier_ttls->session;
    const struct tier *tier = progress->source->tier;
    const struct shard shard = progress->transfer->settings.shard;
    const double now = session_time(session);
    /* Not the session's random state, so that a seed gives the same TTLs whatever was sampled. */
    struct random random = {random_mix(session->options->seed) ^
                            slice_hash(slice_of(tier->name), shard.index)};
    if (tier_ttls->forecasts)
        tier_ttls_forecast(tier_ttls, progress->transfer);
    schedules->is_open = true;
    schedules->values =
        schedule_create(&tier->ttl, keys_of(progress), shard, tier_ttls->ledger, &random, now);
    schedules->marker_rule = (struct ttl_rule){
        .base = tier->missing.ttl,
        .min = 1,
        .max = NAN,
        .spread = tier->ttl.spread,
        .jitter = {tier->ttl.jitter.is_share ? fmin(tier->ttl.jitter.value, 1) : MARKER_JITTER,
                   true}};
    schedules->markers =
        schedule_create(&schedules->marker_rule, 0, shard, tier_ttls->ledger, &random, now);
    return &schedules->values;
}

/* The moment is sent, and not the time left, so that no delay can lengthen the key's life. */
static struct expiry kept_expiry(const struct tier_progress *progress, const struct item *item,
                                 double now) {
    const double at = copied_of(item).expires_at;
    if (isinf(at))
        return (struct expiry){.is_endless = true};
    const struct expiry expiry = {(int64_t)fmax(ceil(at - now), 1), (int64_t)(at * 1000),
                                  .pinned = true};
    tier_result_note_ttl(progress->result, expiry.ttl);
    return expiry;
}

bool tier_ttls_next(struct tier_ttls *tier_ttls, const struct tier_progress *progress,
                    const struct item *item, struct expiry *expiry, struct error *err) {
    struct schedule *schedule = tier_ttls_schedule(tier_ttls, progress);
    const double now = session_time(tier_ttls->session);
    if (tier_keeps_ttls(progress->source->tier)) {
        *expiry = kept_expiry(progress, item, now);
        return true;
    }
    if (item->kind == ITEM_MISSING)
        return schedule_next(&tier_ttls->tiers[progress->index].markers, now, expiry, err);
    if (!schedule_next(schedule, now, expiry, err))
        return tier_failure(progress->source->tier, progress->source->tier->ttl_place, err);
    expired_note(&tier_ttls->tiers[progress->index].lapses, expiry);
    tier_result_note_ttl(progress->result, expiry->ttl);
    progress->result->widened_by = schedule->widened_by;
    return true;
}

void tier_ttls_forget_past(struct tier_ttls *tier_ttls) {
    struct number_map *ledger = tier_ttls->ledger;
    struct number_map to_come = {allocate(ledger->capacity, sizeof *ledger->keys),
                                 allocate(ledger->capacity, sizeof *ledger->values),
                                 .capacity = ledger->capacity};
    const uint64_t now = (uint64_t)session_time(tier_ttls->session);
    for (size_t i = 0; i < ledger->capacity; i++)
        if (ledger->values[i] > 0 && ledger->keys[i] >= now)
            *number_map_at(&to_come, ledger->keys[i]) = ledger->values[i];
    number_map_free(ledger);
    *ledger = to_come;
    for (size_t i = 0; i < tier_ttls->count; i++)
        number_map_free(&tier_ttls->tiers[i].lapses);
}

static bool rehearse_tier(struct tier_ttls *tier_ttls, const struct tier_progress *progress,
                          bool fills_ledger, struct error *err) {
    struct schedule *schedule = tier_ttls_schedule(tier_ttls, progress);
    const double now = session_time(tier_ttls->session);
    struct expiry expiry;
    bool ok = schedule_check(schedule, now, err);
    for (uint64_t key = 0; ok && fills_ledger && key < keys_of(progress); key++)
        ok = schedule_next(schedule, now, &expiry, err);
    return ok || tier_failure(progress->source->tier, progress->source->tier->ttl_place, err);
}

bool tier_ttls_rehearse(struct transfer *transfer, struct error *err) {
    bool has_limit = false, has_max = false;
    for (size_t i = 0; i < transfer->tier_count; i++) {
        has_limit |= transfer->tiers[i].source->tier->ttl.max_expiries_per_second > 0;
        has_max |= !isnan(transfer->tiers[i].source->tier->ttl.max);
    }
    uint64_t total;
    bool ok = !has_limit || transfer_count(transfer, &total, err);
    SCOPED(number_map) ledger = {0};
    struct tier_ttls tier_ttls;
    tier_ttls_open(&tier_ttls, transfer->session, transfer->tier_count, &ledger);
    for (size_t i = 0; ok && has_max && i < transfer->tier_count; i++)
        ok = rehearse_tier(&tier_ttls, &transfer->tiers[i], has_limit, err);
    tier_ttls_close(&tier_ttls);
    return ok;
}

static double paced_seconds(const struct tier_progress *progress) {
    return (double)progress_size(progress) /
           source_pace(progress->source, progress->transfer->settings.pacers);
}

void tier_ttls_forecast(struct tier_ttls *tier_ttls, const struct transfer *transfer) {
    const struct tier_progress *tiers = transfer->tiers;
    double seconds = 0, expired = 0;
    for (size_t i = 0; i < transfer->tier_count; i++)
        seconds += paced_seconds(&tiers[i]);
    double from = tier_ttls->session->result->expiries_from;
    const double end = from + seconds;
    for (size_t i = 0; seconds > 0 && i < transfer->tier_count; i++) {
        const double to = from + paced_seconds(&tiers[i]);
        if (!tier_keeps_ttls(tiers[i].source->tier))
            expired += expired_forecast(&tiers[i].source->tier->ttl, (double)keys_of(&tiers[i]),
                                        from, to, end);
        from = to;
    }
    if (expired < 1)
        return;
    tier_ttls->forecasts = false;
    session_warn(tier_ttls->session,
                 "at its rate limit, writing every key takes %s, and about %s will have expired by "
                 "then; raise ttl.base or the limit",
                 show_duration(seconds).text, show_counted((uint64_t)round(expired), "key").text);
}

void tier_ttls_count_expired(const struct tier_ttls *tier_ttls, const struct transfer *transfer) {
    uint64_t total = 0;
    for (size_t i = 0; i < tier_ttls->count; i++) {
        uint64_t *counts = transfer->tiers[i].result->tally.counts;
        const uint64_t lapsed =
            expired_count(&tier_ttls->tiers[i].lapses, session_time(tier_ttls->session));
        /* A key gets its TTL before Redis has taken it. */
        counts[COUNT_EXPIRED] = MIN(lapsed, counts[COUNT_REDIS_KEYS]);
        total += counts[COUNT_EXPIRED];
    }
    if (total > 0)
        session_warn(tier_ttls->session,
                     "the run outlasted its TTLs: %s that it wrote expired before it ended; raise "
                     "ttl.base, or shorten the run",
                     show_counted(total, "key").text);
}
