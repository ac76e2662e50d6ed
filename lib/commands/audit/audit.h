/* What `audit` found, and the parts of it that have a file of their own. */
#pragma once

#include "base/ranking.h"
#include "key/patterns.h"
#include "report/report.h"
#include "session/session.h"
#include "ttl/expiries.h"

/* For a cliff that is no one pattern's. */
#define GENERAL_REMEDY "add jitter where the keys are written"

enum { AUDIT_TYPES = 7, PATTERNS_LISTED = 50, SLOW_ENTRIES = 5 };
/* As TYPE names them. The last stands for the types of modules. */
extern const char *const audit_type_names[AUDIT_TYPES];

/* With --sample, its counts and sizes are scaled to the whole keyspace. */
struct audited_pattern {
    struct slice glob, example;
    uint64_t scanned, keys, no_ttl;
    uint64_t lack_ttl; /* `no_ttl` without the queues and streams */
    struct slice lack_ttl_example;
    double bytes;                     /* NAN if not measured */
    double type_shares[AUDIT_TYPES];  /* all 0 if not measured */
    double shortest_ttl, longest_ttl; /* NAN if no key has one */
    uint64_t peak;                    /* keys that expire in one second */
    uint64_t keys_at_peak;            /* in the busiest second of the whole keyspace */
    struct cliffs cliffs;
    const char *remedy; /* for its cliffs, with the `respread` command quoted for a shell */
    bool is_over_limit;
};

struct slow_commands {
    struct slow_command {
        struct shown name; /* never its arguments, which may be secret */
        double seconds;
        uint64_t calls;
    } at[SLOW_ENTRIES];
    size_t count;
};

struct audit_result {
    bool is_done;
    uint64_t scanned, no_ttl;
    double scale; /* with --sample, how many keys each scanned one stands for */
    struct audited_pattern listed[PATTERNS_LISTED], others; /* the commonest first */
    size_t listed_count, other_count;
    bool has_more_than_a_cache; /* Redis may hold keys that must not be evicted */
    struct histogram histogram;
    struct cliffs cliffs;
    struct ranking biggest;

    /* The report's members on the server's health, with their `advice`; or only `dump`. */
    json_t *server;
    double used_memory, max_memory; /* of the fullest node; NAN if the server would not tell */
    const char *policy;
    struct slow_commands slowest;
};

/* A finding in words. `action` is NULL if all is well. */
static inline json_t *advice_of(const char *topic, struct shown finding, const char *action) {
    return JSON_OBJECT(PAIR("topic", topic), PAIR("finding", finding.text), PAIR("advice", action));
}

/* Watches Redis for ten windows. A figure that the server denies is noted as not checked. */
bool health_measure(struct session *session, struct error *err);

/* Reads the TTL and the size of each key, and the type of some. It settles the session. */
bool audit_scan(struct session *session, struct error *err);

void audit_add_json(json_t *root, const struct result *result);
void audit_print(FILE *out, const struct report *report);
