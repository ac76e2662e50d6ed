/* Bounded reads of an application's keys. The comparison gives them a client of their own, so that
 * a server which refuses them does not touch the job's client. */
#pragma once

#include "compare/stored_value.h"
#include "key/patterns.h"
#include "session/session.h"

/* One database of one Redis. It must not move once it has read. */
struct sampler {
    struct session *session;
    struct redis_settings settings;
    struct redis *redis; /* may be the session's, which must then be settled after a failure */
    struct page names;   /* some of the keyspace, without preheat's own keys */
    bool has_all_names;  /* a key that is not among them does not exist */
    bool was_scanned;
    bool is_job_server;           /* so the gate must not take its reads for traffic */
    bool has_failed, denies_ttls; /* at the last read */
    unsigned denied_steps;
    struct shown denial; /* Redis's words for the latest */
};

enum cached_state {
    CACHED_UNASKED,
    CACHED_ABSENT,
    CACHED_DENIED,
    CACHED_PRESENT,    /* and not read, as it is too large or there were enough others */
    CACHED_OTHER_TYPE, /* than the tier's, and one that could not be read */
    CACHED_READ,
};

/* One key in Redis. Set `stored.key` and `stored.type`, which is corrected if Redis has another. */
struct cached_key {
    struct stored_value stored;
    enum cached_state state;
    uint64_t bytes; /* an estimate; 0 until there is one */
    double ttl;     /* in seconds; negative if it has none */
    bool lacks_ttl;
    bool is_chosen;    /* to be read */
    bool is_preferred; /* to the others, where only some can be taken */
    struct excerpt_key *planned;
    uint64_t form; /* of a key with another name: the same for keys with the same literals */
};

struct cached_keys {
    struct cached_key *at;
    size_t count;
};

/* The database that the job writes to. */
struct sampler sampler_of_job(struct session *session);
/* That of --compare-with. Fails with ERROR_PLAN. */
bool sampler_of_option(struct session *session, struct sampler *sampler, struct error *err);

/* Opens `redis`, unless it is open. */
bool sampler_connect(struct sampler *sampler, struct error *err);
/* Fills `names` with a bounded SCAN of each primary, unless that was done before. */
bool sampler_scan(struct sampler *sampler, struct error *err);
/* Adds to `found` some keys that have no TTL and the template's literals, as far as a SCAN gets in
 * `seconds`. It does nothing unless INFO shows a key without a TTL. */
bool sampler_find_endless(struct sampler *sampler, const struct template *tpl, double seconds,
                          struct page *found, struct error *err);

/* READ_VALUES reads about a MiB in all, and READ_EVERY_VALUE up to that much of each key. */
enum reading_depth { READ_TTLS, READ_VALUES, READ_EVERY_VALUE };

/* Reads the first `most` keys that exist, without the values that are too large. */
bool sampler_read(struct sampler *sampler, struct cached_keys keys, size_t most,
                  enum reading_depth depth, struct arena *arena, struct error *err);
void sampler_free(struct sampler *sampler);

/* Its name for a message, which may go to a log. */
static inline struct slice cached_key_name(const struct cached_key *cached, struct arena *arena) {
    return key_masked(cached->stored.key, arena);
}

static inline bool cached_key_exists(const struct cached_key *cached) {
    return cached->state >= CACHED_PRESENT;
}
