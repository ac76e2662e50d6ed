/* Concurrent clients that read on a steady beat, and what they measured. */
#pragma once

#include "drill/drill.h"
#include "drill/reader.h"

struct traffic {
    struct protections protections;
    double seconds;
    double hottest_share, bogus_share; /* of the reads; the rest follow Zipf's law */
    uint64_t seed;
};

struct crowd {
    struct member {
        struct client client;
        const struct traffic *traffic;
        pthread_t thread;
        bool is_running;
        double starts_at;
        struct random choices;
        struct figures latencies;
        uint64_t answers[ANSWER_NONE + 1];
    } * members;
    size_t count;
    struct redis_settings settings;
};

/* Connects each client to Redis. Call crowd_free even if it fails. */
bool crowd_open(struct crowd *crowd, struct session *session, size_t count, struct error *err);
void crowd_free(struct crowd *crowd);
/* The clients read on their own threads until crowd_finish, which must follow. The same seed gives
 * each the same reads. */
bool crowd_start(struct crowd *crowd, struct application *application,
                 const struct traffic *traffic, struct error *err);
bool crowd_finish(struct crowd *crowd, struct application *application, struct drill_run *run,
                  struct error *err);
