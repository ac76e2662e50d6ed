#include "drill/traffic.h"

#include "stats/percentile.h"

static const double BEAT = 0.005, MALFORMED_SHARE = 0.3, SETTLE_SECONDS = 0.2;

bool crowd_open(struct crowd *crowd, struct session *session, size_t count, struct error *err) {
    *crowd = (struct crowd){allocate(count, sizeof *crowd->members),
                            .settings = session->redis_settings};

    crowd->settings.retry_timeout = 0;
    while (crowd->count < count) {
        struct client *client = &crowd->members[crowd->count++].client;
        client->loop = loop_create(session->options->deadline);
        if ((client->redis = redis_open(&crowd->settings, &client->loop, err)) == NULL)
            return false;
    }
    return true;
}

void crowd_free(struct crowd *crowd) {
    for (size_t i = 0; i < crowd->count; i++) {
        struct client *client = &crowd->members[i].client;
        redis_close(client->redis);
        loop_free(&client->loop);
        buffer_free(&client->value);
        buffer_free(&client->name);
        buffer_free(&client->scratch);
        number_map_free(&client->reads_by_key);
        free(crowd->members[i].latencies.at);
    }
    free(crowd->members);
}

static const struct entry *choose(struct member *member) {
    const struct catalog *catalog = member->client.application->catalog;
    const double point = random_share(&member->choices);
    if (point < member->traffic->hottest_share)
        return catalog->entries;
    if (point >= member->traffic->hottest_share + member->traffic->bogus_share)
        return catalog_pick_hot(catalog, &member->choices);
    const struct entry *malformed = catalog->entries + catalog->hot_count;
    if (catalog->malformed_count > 0 && random_share(&member->choices) < MALFORMED_SHARE)
        return malformed + random_below(&member->choices, catalog->malformed_count);
    return malformed + catalog->malformed_count +
           random_below(&member->choices, catalog->absent_count);
}

/* All clients share one beat, as requests do that wait on the same thing. One that falls behind
 * reads without a pause until it has caught up. */
static void *read_on(void *argument) {
    struct member *member = argument;
    struct client *client = &member->client;
    struct application *application = client->application;
    for (size_t beat = 0; (double)beat * BEAT < member->traffic->seconds; beat++) {
        client_sleep(client, member->starts_at + (double)beat * BEAT - clock_now());
        const double started = clock_now();
        if (client->error.kind != ERROR_NONE || application->has_failed ||
            started >= application->ends_at)
            break;
        member->answers[reader_get(client, &member->traffic->protections, choose(member))]++;
        figures_add(&member->latencies, clock_now() - started);
    }
    if (client->error.kind != ERROR_NONE) {
        application->has_failed = true;
        loop_close_within(&client->loop, SETTLE_SECONDS);
        redis_settle(client->redis); /* so that no write lands after the keys are removed */
    }
    return NULL;
}

bool crowd_start(struct crowd *crowd, struct application *application,
                 const struct traffic *traffic, struct error *err) {
    const double now = clock_now();
    application->ends_at = now + traffic->seconds;
    for (size_t i = 0; i < crowd->count; i++) {
        struct member *member = &crowd->members[i];
        member->client.application = application;
        member->client.redis_reads = member->latencies.count = 0;
        member->client.random.state = random_mix(traffic->seed - i - 1);
        number_map_clear(&member->client.reads_by_key);
        member->traffic = traffic;
        member->starts_at = now;
        member->choices.state = random_mix(traffic->seed + i);
        memset(member->answers, 0, sizeof member->answers);
        const int status = pthread_create(&member->thread, NULL, read_on, member);
        member->is_running = status == 0;
        if (status != 0)
            return failure(err, ERROR_FAILED, "cannot start client %zu: %s", i + 1,
                           strerror(status));
    }
    return true;
}

/* The times rise, as they were taken under the lock. */
static uint64_t worst_second(const struct figures *times) {
    size_t most = 0;
    for (size_t first = 0, last = 0; last < times->count; last++) {
        while (times->at[last] - times->at[first] >= 1)
            first++;
        most = MAX(most, last - first + 1);
    }
    return most;
}

static void add_up(const struct crowd *crowd, struct drill_run *run) {
    struct figures latencies = {0};
    struct number_map reads_by_key = {0};
    uint64_t hits = 0;
    for (const struct member *member = crowd->members; member < crowd->members + crowd->count;
         member++) {
        for (size_t i = 0; i < member->latencies.count; i++)
            figures_add(&latencies, member->latencies.at[i]);
        const struct number_map *own = &member->client.reads_by_key;
        for (size_t i = 0; i < own->capacity; i++) {
            if (own->values[i] > 0) {
                const uint32_t reads = *number_map_at(&reads_by_key, own->keys[i]) +=
                    own->values[i];
                run->busiest_key_reads = MAX(run->busiest_key_reads, reads);
            }
        }
        run->redis_reads += member->client.redis_reads;
        run->turned_away += member->answers[ANSWER_TURNED_AWAY];
        run->unanswered += member->answers[ANSWER_NONE];
        hits += member->answers[ANSWER_CACHED];
    }
    run->reads = latencies.count;
    run->hit_rate = run->reads > run->turned_away
                        ? (double)hits / (double)(run->reads - run->turned_away)
                        : (double)NAN;
    run->p50 = percentile(latencies.at, latencies.count, 0.5);
    run->p99 = percentile(latencies.at, latencies.count, 0.99);
    free(latencies.at);
    number_map_free(&reads_by_key);
}

bool crowd_finish(struct crowd *crowd, struct application *application, struct drill_run *run,
                  struct error *err) {
    bool ok = true;
    for (struct member *member = crowd->members; member < crowd->members + crowd->count; member++) {
        if (member->is_running)
            pthread_join(member->thread, NULL);
        member->is_running = false;
        ok = ok &&
             (member->client.error.kind == ERROR_NONE || failure_from(err, &member->client.error));
    }
    *run = (struct drill_run){.db_queries = application->query_times.count,
                              .worst_second = worst_second(&application->query_times)};
    add_up(crowd, run);
    return ok;
}
