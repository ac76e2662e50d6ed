#include "commands/drill/traffic.h"

#include "stats/percentile.h"

static const double READ_INTERVAL = 0.005, MALFORMED_SHARE = 0.3, SETTLE_SECONDS = 0.2;

bool readers_open(struct readers *readers, struct session *session, size_t count,
                  struct error *err) {
    *readers =
        (struct readers){allocate(count, sizeof *readers->at), .settings = session->redis_settings};

    readers->settings.retry_timeout = 0;
    while (readers->count < count) {
        struct client *client = &readers->at[readers->count++].client;
        client->loop = (struct loop){.deadline = session->options->deadline};
        if ((client->redis = redis_open(&readers->settings, &client->loop, err)) == NULL)
            return false;
    }
    return true;
}

void readers_free(struct readers *readers) {
    for (size_t i = 0; i < readers->count; i++) {
        struct client *client = &readers->at[i].client;
        redis_close(client->redis);
        loop_free(&client->loop);
        buffer_free(&client->value);
        buffer_free(&client->name);
        buffer_free(&client->scratch);
        number_map_free(&client->reads_by_key);
        free(readers->at[i].latencies.at);
    }
    free(readers->at);
}

static const struct entry *choose(struct reader_thread *reader) {
    const struct drill_keys *keys = reader->client.application->keys;
    const double point = random_share(&reader->choices);
    if (point < reader->traffic->hottest_share)
        return keys->entries;
    if (point >= reader->traffic->hottest_share + reader->traffic->bogus_share)
        return drill_keys_pick_hot(keys, &reader->choices);
    const struct entry *malformed = keys->entries + keys->hot_count;
    if (keys->malformed_count > 0 && random_share(&reader->choices) < MALFORMED_SHARE)
        return malformed + random_below(&reader->choices, keys->malformed_count);
    return malformed + keys->malformed_count + random_below(&reader->choices, keys->absent_count);
}

/* All clients read at the same moments, so that their misses coincide as in a real stampede. One
 * that falls behind reads without a pause until it has caught up. */
static void *keep_reading(void *argument) {
    struct reader_thread *reader = argument;
    struct client *client = &reader->client;
    struct application *application = client->application;
    for (size_t turn = 0; (double)turn * READ_INTERVAL < reader->traffic->seconds; turn++) {
        client_sleep(client, reader->starts_at + (double)turn * READ_INTERVAL - clock_now());
        const double started = clock_now();
        if (client->error.kind != ERROR_NONE || application->has_failed ||
            started >= application->ends_at)
            break;
        reader->answers[reader_get(client, &reader->traffic->protections, choose(reader))]++;
        timings_add(&reader->latencies, clock_now() - started);
    }
    if (client->error.kind != ERROR_NONE) {
        application->has_failed = true;
        loop_close_within(&client->loop, SETTLE_SECONDS);
        redis_settle(client->redis); /* so that no write lands after the keys are removed */
    }
    return NULL;
}

bool readers_start(struct readers *readers, struct application *application,
                   const struct traffic *traffic, struct error *err) {
    const double now = clock_now();
    application->ends_at = now + traffic->seconds;
    for (size_t i = 0; i < readers->count; i++) {
        struct reader_thread *reader = &readers->at[i];
        reader->client.application = application;
        reader->client.redis_reads = reader->latencies.count = 0;
        reader->client.random.state = random_mix(traffic->seed - i - 1);
        number_map_clear(&reader->client.reads_by_key);
        reader->traffic = traffic;
        reader->starts_at = now;
        reader->choices.state = random_mix(traffic->seed + i);
        memset(reader->answers, 0, sizeof reader->answers);
        const int status = pthread_create(&reader->thread, NULL, keep_reading, reader);
        reader->is_running = status == 0;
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

static void add_up(const struct readers *readers, struct drill_run *run) {
    struct timings latencies = {0};
    struct number_map reads_by_key = {0};
    uint64_t hits = 0;
    for (const struct reader_thread *reader = readers->at; reader < readers->at + readers->count;
         reader++) {
        for (size_t i = 0; i < reader->latencies.count; i++)
            timings_add(&latencies, reader->latencies.at[i]);
        const struct number_map *own = &reader->client.reads_by_key;
        for (size_t i = 0; i < own->capacity; i++) {
            if (own->values[i] > 0) {
                const uint32_t reads = *number_map_at(&reads_by_key, own->keys[i]) +=
                    own->values[i];
                run->busiest_key_reads = MAX(run->busiest_key_reads, reads);
            }
        }
        run->redis_reads += reader->client.redis_reads;
        run->turned_away += reader->answers[ANSWER_TURNED_AWAY];
        run->unanswered += reader->answers[ANSWER_NONE];
        hits += reader->answers[ANSWER_CACHED];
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

bool readers_finish(struct readers *readers, struct application *application, struct drill_run *run,
                    struct error *err) {
    bool ok = true;
    for (struct reader_thread *reader = readers->at; reader < readers->at + readers->count;
         reader++) {
        if (reader->is_running)
            pthread_join(reader->thread, NULL);
        reader->is_running = false;
        ok = ok &&
             (reader->client.error.kind == ERROR_NONE || failure_from(err, &reader->client.error));
    }
    *run = (struct drill_run){.db_queries = application->query_times.count,
                              .worst_second = worst_second(&application->query_times)};
    add_up(readers, run);
    return ok;
}
