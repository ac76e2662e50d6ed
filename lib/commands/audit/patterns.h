/* What `audit` finds for each key pattern. */
#pragma once

#include "key/patterns.h"
#include "ttl/expiries.h"

enum { AUDIT_TYPES = 7, PATTERNS_LISTED = 50 };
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
    struct cliff cliffs[CLIFFS_KEPT];
    size_t cliff_count;
    const char *remedy; /* for its cliffs, with the `respread` command quoted for a shell */
    bool is_over_limit;
};

/* Zero is empty. It must not move once it has counted a key. */
struct audited_patterns {
    struct patterns patterns;
    size_t tally_slots;
    uint64_t counted, types_asked;
    uint64_t last_serial;
    struct pattern_figures *last;

    /* The rest is set by audited_patterns_finish. The commonest pattern comes first. */
    struct audited_pattern listed[PATTERNS_LISTED], others;
    size_t listed_count, other_count;
    bool has_more_than_a_cache; /* Redis may hold keys that must not be evicted */
};

/* `serial` is the key's own number, from 1. `ttl` is in seconds, and negative if there is none.
 * Returns whether the key is in its pattern's sample of types. */
bool audit_note_key(struct audited_patterns *by_pattern, uint64_t serial, struct slice key,
                    double ttl, double now);
void audit_note_size(struct audited_patterns *by_pattern, uint64_t serial, struct slice key,
                     uint64_t bytes);
void audit_note_type(struct audited_patterns *by_pattern, struct slice key, bool has_ttl,
                     struct slice type);

/* What is known of all the scanned keys together. */
struct keyspace_figures {
    double scale;
    int64_t now, peak_at;
    const struct cliff *cliffs;
    size_t cliff_count;
};

void audited_patterns_finish(struct audited_patterns *by_pattern,
                             const struct keyspace_figures *whole, struct arena *arena);
void audited_patterns_free(struct audited_patterns *by_pattern);
