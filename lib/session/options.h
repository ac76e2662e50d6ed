/* The options from the command line. Zero means that an option was not given. */
#pragma once

#include "base/units.h"
#include "key/shard.h"
#include "value/encoder.h"

struct result;

struct options {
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
    void (*after_pass)(const void *context, const struct result *result, const struct error *err,
                       double seconds);
    const void *context;
};

/* Whether a repeatable option such as --tier picks `name`. With none given, it picks all. */
static inline bool names_select(const struct names *selection, const char *name) {
    return selection->count == 0 || names_have(selection, name);
}
