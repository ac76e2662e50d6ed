#include "commands/drill/scenarios.h"

#include "base/formulas.h"

static const double READ_INTERVAL = 0.005, MALFORMED_SHARE = 0.3, SETTLE_SECONDS = 0.2;

static const struct entry *choose(const struct application *application, struct random *choices) {
    const struct drill_keys *keys = application->keys;
    const double point = random_share(choices) - application->traffic->hottest_share;
    if (point < 0)
        return keys->entries;
    if (point >= application->traffic->bogus_share)
        return drill_keys_pick_hot(keys, choices);
    const struct entry *malformed = keys->entries + keys->hot_count;
    if (keys->malformed_count > 0 && random_share(choices) < MALFORMED_SHARE)
        return malformed + random_below(choices, keys->malformed_count);
    return malformed + keys->malformed_count + random_below(choices, keys->absent_count);
}

/* All clients read at the same moments, so that their misses coincide as in a real stampede. One
 * that falls behind reads without a pause until it has caught up. */
static void *keep_reading(void *argument) {
    struct client *client = argument;
    struct application *application = client->application;
    const struct traffic *traffic = application->traffic;
    for (size_t turn = 0; (double)turn * READ_INTERVAL < traffic->seconds; turn++) {
        client_sleep(client, application->starts_at + (double)turn * READ_INTERVAL - clock_now());
        const double started = clock_now();
        if (client->error.kind != ERROR_NONE || application->has_failed ||
            started >= application->ends_at)
            break;
        application->answers[reader_get(client, &traffic->protections,
                                        choose(application, &client->choices))]++;
        pthread_mutex_lock(&application->lock);
        timings_add(&application->latencies, clock_now() - started);
        pthread_mutex_unlock(&application->lock);
    }
    if (client->error.kind != ERROR_NONE) {
        application->has_failed = true;
        loop_close_within(&client->loop, SETTLE_SECONDS);
        redis_settle(client->redis); /* so that no write lands after the keys are removed */
    }
    return NULL;
}

bool readers_start(struct application *application, const struct traffic *traffic,
                   struct error *err) {
    application->traffic = traffic;
    application->starts_at = clock_now();
    application->ends_at = application->starts_at + traffic->seconds;
    for (size_t i = 0; i < application->client_count; application->running = ++i) {
        struct client *client = &application->clients[i];
        client->random.state = random_mix(traffic->seed - i - 1);
        client->choices.state = random_mix(traffic->seed + i);
        const int status = pthread_create(&client->thread, NULL, keep_reading, client);
        if (status != 0)
            return failure(err, ERROR_FAILED, "cannot start client %zu: %s", i + 1,
                           strerror(status));
    }
    return true;
}

/* The times are in order, because they were taken under the lock. */
static uint64_t worst_second(const struct timings *times) {
    size_t most = 0;
    for (size_t first = 0, last = 0; last < times->count; last++) {
        while (times->at[last] - times->at[first] >= 1)
            first++;
        most = MAX(most, last - first + 1);
    }
    return most;
}

bool readers_finish(struct application *application, struct drill_run *run, struct error *err) {
    bool ok = true;
    FOR_EACH (client, application->clients, application->running) {
        pthread_join(client->thread, NULL);
        ok = ok && (client->error.kind == ERROR_NONE || failure_from(err, &client->error));
    }
    const struct timings *latencies = &application->latencies;
    const uint64_t turned_away = application->answers[ANSWER_TURNED_AWAY];
    *run = (struct drill_run){.reads = latencies->count,
                              .db_queries = application->query_times.count,
                              .worst_second = worst_second(&application->query_times),
                              .redis_reads = application->redis_reads,
                              .turned_away = turned_away,
                              .unanswered = application->answers[ANSWER_NONE],
                              .hit_rate = (double)application->answers[ANSWER_CACHED] /
                                          (double)(latencies->count - turned_away),
                              .p50 = percentile(latencies->at, latencies->count, 0.5),
                              .p99 = percentile(latencies->at, latencies->count, 0.99)};
    FOR_EACH (reads, application->reads_by_key.values, application->reads_by_key.capacity)
        run->busiest_key_reads = MAX(run->busiest_key_reads, *reads);
    return ok;
}

/* Every key has a TTL, so that even a drill that is killed leaves nothing for long. */
enum { DRILL_TTL = 600, STAMPEDE_TTL = 1, AVALANCHE_TTL = 2, MAX_COPIES = 16 };
static const double HOT_KEY_SHARE = 0.8, BOGUS_SHARE = 0.5, SPREAD_A_RUN = 4.0 / 3;

const struct names scenario_names = {
    (const char *[]){"cold-start", "stampede", "penetration", "avalanche", "hot-key", "outage"},
    SCENARIO_COUNT};

static const struct tier *plan_tier(const struct drill_keys *keys, const struct source *source) {
    return &keys->originals[source - keys->sources.at];
}

/* Makes every tier write plain keys that all have the same TTL. */
static void remove_protections(struct drill_keys *keys, double ttl) {
    FOR_EACH (tier, keys->tiers, keys->sources.count) {
        tier->ttl = (struct ttl_rule){.base = ttl, .min = 1, .max = NAN};
        tier->write = (struct write_rule){.batch = tier->write.batch,
                                          .max_value_size = tier->write.max_value_size,
                                          .max_bad_rows = tier->write.max_bad_rows};
        tier->allow_empty = true;
        tier->max_missing = (struct amount){1, true};
        tier->missing.bytes = (struct slice){0};
        tier->logical_expiry.enabled = false;
        tier->logical_expiry.grace = DRILL_TTL;
        tier->copies = 0;
    }
}

static void use_markers(struct drill_keys *keys, const struct source *source) {
    struct tier *tier = &keys->tiers[source - keys->sources.at];
    tier->missing.bytes = plan_tier(keys, source)->missing.bytes;
    tier->missing.ttl = DRILL_TTL;
}

static double spread_of(const struct tier *tier) {
    const struct ttl_range range = ttl_rule_range(&tier->ttl);
    return (double)(range.high - range.low);
}

/* In an avalanche, real TTLs are too long to wait for. So keys live for 2 seconds plus the plan's
 * jitter, which is capped at 4/3 of --duration. */
struct run_setup scenario_prepare(enum scenario scenario, struct drill_keys *keys, double seconds) {
    struct run_setup setup = {{.seconds = seconds},
                              .is_warmed = scenario != COLD_START,
                              .loses_cache = scenario == OUTAGE};
    setup.traffic.bogus_share = scenario == PENETRATION ? BOGUS_SHARE : 0;
    setup.traffic.hottest_share = scenario == STAMPEDE  ? 1
                                  : scenario == HOT_KEY ? HOT_KEY_SHARE
                                                        : 0;
    if (scenario == STAMPEDE)
        setup.traffic.seconds = fmax(seconds, STAMPEDE_TTL) + STAMPEDE_TTL / 2.0;
    if (scenario == AVALANCHE)
        setup.traffic.seconds = AVALANCHE_TTL + ceil(seconds * SPREAD_A_RUN) + 1;
    keys->refill_ttl = scenario == STAMPEDE ? STAMPEDE_TTL : DRILL_TTL;
    remove_protections(keys, scenario == AVALANCHE ? AVALANCHE_TTL : (double)keys->refill_ttl);
    return setup;
}

/* `advice` is what to say if the plan lacks the protection. Returns `has_it`. */
static bool note(struct scenario_result *result, struct arena *arena, bool has_it,
                 const char *protection, const char *advice) {
    names_add(has_it ? &result->protections : &result->advice, has_it ? protection : advice, arena);
    return has_it;
}

void scenario_protect(enum scenario scenario, struct drill_keys *keys, struct run_setup *setup,
                      struct scenario_result *result, struct arena *arena) {
    struct protections *with = &setup->traffic.protections;
    const struct tier *planned = plan_tier(keys, keys->entries[0].source);
    struct tier *hottest = &keys->tiers[planned - keys->originals];
    const bool has_lock = planned->write.rebuild_lock.key.text != NULL;
    switch (scenario) {
    case COLD_START:
        setup->is_warmed = note(result, arena, true, "the warm-up", NULL);
        for (size_t i = 0; i < keys->sources.count; i++)
            use_markers(keys, &keys->sources.at[i]);
        break;
    case STAMPEDE:
        with->mutex = true;
        names_add(has_lock ? &result->protections : &result->assumed, "a mutex with a second check",
                  arena);
        hottest->logical_expiry.enabled =
            note(result, arena, planned->logical_expiry.enabled, "logical expiry",
                 "logical_expiry on the tier would spare readers the wait for a rebuild");
        note(result, arena, has_lock, NULL,
             "write.rebuild_lock would make preheat take the same mutex");
        break;
    case PENETRATION:
        with->id_check = true;
        names_add(&result->assumed,
                  keys->entries[keys->hot_count].has_id_rule ? "an id check" : NULL, arena);
        with->bloom_filter = note(
            result, arena, keys->filter != NULL, "the Bloom filter",
            "blooms, with a filter of this tier's ids, would turn away those that do not exist");
        use_markers(keys, keys->guarded);
        note(result, arena, entry_takes_marker(&keys->entries[keys->hot_count]), "markers",
             "missing on the tier would answer a repeated absent id from the cache");
        break;
    case AVALANCHE:
        for (size_t i = 0; i < keys->sources.count; i++)
            keys->tiers[i].ttl.jitter.value =
                fmin(spread_of(&keys->originals[i]), setup->traffic.seconds - AVALANCHE_TTL - 1);
        note(result, arena, spread_of(planned) > 0, "jitter",
             "ttl.jitter above 0 would spread the expiries");
        break;
    case HOT_KEY:
        hottest->copies = MIN(planned->copies, MAX_COPIES);
        note(result, arena, planned->copies > 1, "copies",
             "copies on the tier would spread the reads over several keys");
        setup->channel = planned->write.publish;
        with->local_cache =
            note(result, arena, setup->channel != NULL, "an in-process cache",
                 "write.publish would let readers keep the key in their own process");
        break;
    default:
        with->degrades = true;
        names_add(&result->assumed, "a cap on concurrent queries", arena);
        names_add(&result->assumed, "last known values", arena);
    }
}
