/* What every command works with: the plan, the loop, the servers and the result. */
#pragma once

#include "base/retry.h"
#include "base/units.h"
#include "key/shard.h"
#include "plan/plan.h"
#include "postgres/postgres.h"
#include "redis/lease.h"
#include "session/result.h"
#include "value/encoder.h"

/* The options from the command line. Zero means that an option was not given. */
struct result;

struct options {
    const char *command;
    const char *redis_url, *postgres_url, *compare_with;
    struct names plans, tiers, scenarios;
    uint64_t seed;
    double deadline; /* by clock_now */
    struct shard shard;
    bool resume, changed, yes, outside;
    bool exact, values, reports_json;
    uint64_t sample, top, max_keys_per_second, max_expiries_per_second, clients, max_db_qps;
    const char *match, *table, *from;
    bool all_rows;
    const char *spread;
    const char *rdb;
    uint64_t database; /* of that dump */
    double every, over, again, window, jitter, duration;
    bool setup, drop_slot;
    double follow_for;
    const char *ready_file;
    /* Called after each pass of refresh --every, and each second of follow. `err` is NULL if it
     * went well. */
    void (*after_pass)(void *context, const struct result *result, const struct error *err,
                       double seconds);
    void *context;
};

/* Whether a repeatable option such as --tier picks `name`. With none given, it picks all. */
static inline bool names_select(const struct names *selection, const char *name) {
    return selection->count == 0 || names_have(selection, name);
}

struct session {
    const struct plan *plan;
    const struct options *options;
    struct result *result;
    struct problems *problems;
    struct loop loop;
    struct random random;
    struct pacer row_pacer, key_pacer;
    struct redis_settings redis_settings;
    struct pg_settings pg_settings;
    struct redis *redis;
    struct postgres *pg;
    bool has_met_primary;          /* `pg` has led to one */
    bool has_made_pass;            /* of refresh --every */
    struct good_lists *good_lists; /* NULL except in refresh --every */
    struct recorded_tier *records; /* one for each selected tier, once they are compared */
    const bool *idle_tiers; /* by place in the plan: those with no part in the job; may be NULL */
    struct lease lease;
    struct arena arena;
};

/* The arguments must outlive the session, which must not move once it has connected. */
struct session session_create(const struct plan *plan, const struct options *options,
                              struct result *result, struct problems *problems);
void session_free(struct session *session);

enum redis_use { REDIS_IF_GIVEN, REDIS_READS, REDIS_WRITES };

bool session_open_redis(struct session *session, enum redis_use use, struct error *err);
bool session_read_tls(const struct tls_rule *rule, struct redis_settings *settings,
                      struct error *err);
/* Leaves `pg` NULL if the selected tiers and the gate have no use for the database. */
bool session_open_postgres(struct session *session, struct error *err);
/* Connects to the servers of `main`, with one connection to PostgreSQL, unless that is done. A
 * standby must then have replayed as much as for `main`. */
bool session_connect_beside(struct session *session, const struct session *main, struct error *err);
/* Takes the lock in Redis that keeps out other runs of this plan and shard. */
bool session_lock(struct session *session, struct error *err);
/* Ends the work: cancels queries, waits briefly for outstanding replies, and releases the lock.
 * After a failure, call it before any other function that waits. The handlers of requests marked
 * `lasting` still run. The caller then has a moment left to send commands that clean up. */
void session_settle(struct session *session);
/* The same for the failure in `err`, unless PostgreSQL has refused a query. That may be for a
 * migration, which `follow` outlasts, so it then only waits for Redis's replies. Returns false. */
bool session_end_requests(struct session *session, const struct error *err);

/* Calls the options' `after_pass`. */
void session_report_pass(const struct session *session, const struct error *err, double seconds);
/* Limits the keys a second to `default_rate`, unless the flag or the plan has set a limit. */
void session_limit_keys(struct session *session, double default_rate);
/* Waits until the pacer's rate allows `count` more rows or keys. */
bool session_pace(struct session *session, struct pacer *pacer, size_t count, struct error *err);
/* Unix time, by Redis's clock if there is a Redis. */
double session_time(const struct session *session);
/* Each logs its text and adds it to the result, unless the same text was given before. */
void session_warn(struct session *session, const char *format, ...) PRINTF_LIKE(2);
/* Each of `warnings` has a NUL after it. */
void session_warn_each(struct session *session, struct slice warnings);
void session_skip_check(struct session *session, const char *what);
