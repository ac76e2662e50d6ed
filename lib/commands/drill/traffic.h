/* Concurrent clients that read at a steady rate, and what they measured. */
#pragma once

#include "commands/drill/reader.h"

struct drill_run {
    uint64_t reads, db_queries, worst_second, redis_reads, busiest_key_reads, turned_away,
        unanswered;
    double hit_rate, p50, p99;
};

struct traffic {
    struct protections protections;
    double seconds;
    double hottest_share, bogus_share; /* of the reads; the rest follow Zipf's law */
    uint64_t seed;
};

struct readers {
    struct reader_thread {
        struct client client;
        const struct traffic *traffic;
        pthread_t thread;
        bool is_running;
        double starts_at;
        struct random choices;
        struct timings latencies;
        uint64_t answers[ANSWER_NONE + 1];
    } * at;
    size_t count;
    struct redis_settings settings;
};

/* Connects each client to Redis. Call readers_free even if it fails. */
bool readers_open(struct readers *readers, struct session *session, size_t count,
                  struct error *err);
void readers_free(struct readers *readers);
/* The clients read on their own threads until readers_finish, which must follow. The same seed
 * gives each the same reads. */
bool readers_start(struct readers *readers, struct application *application,
                   const struct traffic *traffic, struct error *err);
bool readers_finish(struct readers *readers, struct application *application, struct drill_run *run,
                    struct error *err);
