/* What the drill's reader calls: Redis, a pool of database connections, and the memory that
 * the threads of one process share. Every request is real, and is counted here. After a failure
 * a client's calls do nothing, and `error` says why. */
#pragma once

#include "commands/drill/keys.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

struct protections {
    bool id_check;     /* turn away ids that cannot be right */
    bool bloom_filter; /* turn away ids that do not exist */
    bool mutex;        /* let one caller rebuild a key */
    bool local_cache;  /* keep the very hottest values in this process */
    bool degrades;     /* cap concurrent queries, and fall back on last known values */
};

enum answer {
    ANSWER_CACHED,      /* a value or a marker, with no query */
    ANSWER_LOADED,      /* the cache missed, and this caller or another loaded the row */
    ANSWER_LAST_KNOWN,  /* the cache missed, and an old value stood in */
    ANSWER_TURNED_AWAY, /* the id is known not to exist */
    ANSWER_NONE,        /* refused, to spare the database */
};

struct traffic {
    struct protections protections;
    double seconds;
    double hottest_share, bogus_share; /* of the reads; the rest follow Zipf's law */
    uint64_t seed;
};

struct timings {
    double *at;
    size_t count, capacity;
};

void timings_add(struct timings *timings, double seconds);

/* What the clients share. */
struct application {
    const struct drill_keys *keys;
    struct session *session;
    const struct traffic *traffic;
    double starts_at, ends_at;
    atomic_bool cache_is_down, has_failed;
    atomic_uint_fast64_t redis_reads, answers[ANSWER_NONE + 1];
    sem_t query_slots, free_connections;
    struct redis_settings redis_settings;
    struct client *clients;
    size_t client_count, running;
    pthread_mutex_t lock; /* guards the rest */

    struct connection {
        struct session session;
        struct result unused;
        atomic_bool is_taken;
    } * connections;
    size_t connection_count;
    struct timings query_times, latencies;
    struct number_map reads_by_key;
    struct memory {
        struct buffer value;
        bool is_known;
        double local_until;
    } * memories; /* one for each hot entry */
};

/* What each thread has to itself. */
struct client {
    struct application *application;
    struct loop loop;
    struct redis *redis;
    struct random random, choices; /* of copies, and of entries */
    struct error error;
    struct item item; /* the row that was loaded last; its bytes are in `value` */
    struct buffer value, name, scratch;
    uint64_t token;
    pthread_t thread;
};

/* reader.c */

/* Leaves the value, if there is one, in `client->value`. */
enum answer reader_get(struct client *client, const struct protections *with,
                       const struct entry *entry);

/* client.c */

enum cached { CACHE_MISS, CACHE_FRESH, CACHE_STALE, CACHE_DOWN };
enum row { ROW_FOUND, ROW_ABSENT, ROW_UNKNOWN };

/* A tier with copies is read at a random copy, and written at all of them. */
enum cached cache_fetch(struct client *client, const struct entry *entry);
void cache_store(struct client *client,
                 const struct entry *entry); /* the row or marker that was loaded */
bool mutex_try(struct client *client, const struct entry *entry);
void mutex_release(struct client *client, const struct entry *entry);
bool bloom_may_hold(struct client *client, const struct entry *entry);
void client_sleep(struct client *client, double seconds);
struct slice mutex_name(const struct entry *entry, struct buffer *scratch);

enum row database_load(struct client *client, const struct entry *entry);
bool query_slot_take(struct client *client, double wait);
void query_slot_return(struct client *client);
bool local_get(struct client *client, const struct entry *entry);
bool last_known_get(struct client *client, const struct entry *entry);
void remember(struct client *client, const struct entry *entry);
/* Drops a published key from the local cache. */
void local_drop(struct application *application, struct slice name);

/* Connects each client to Redis, and opens as many connections to PostgreSQL as the plan allows.
 * Call application_close even if it fails. */
bool application_open(struct application *application, struct session *session,
                      const struct drill_keys *keys, size_t clients, struct error *err);
void application_close(struct application *application);
