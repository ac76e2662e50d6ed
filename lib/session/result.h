/* What a command found or did. It is kept up to date, so it can be reported after any failure. */
#pragma once

#include "base/number_map.h"
#include "key/shard.h"
#include "session/comparison.h"
#include "ttl/calendar.h"

enum count {
    /* These five and the pending keys add up to `planned`. */
    COUNT_WRITTEN, /* for commands that do not write: checked, or selected */
    COUNT_KEPT,
    COUNT_MISSING,
    COUNT_DUPLICATE,
    COUNT_BAD,
    COUNT_MARKERS,
    COUNT_CHANGED, /* of those written, the keys that held another value */
    COUNT_REMOVED, /* keys that held a value, but have no row */
    COUNT_INVALIDATED,
    COUNT_UNCHECKED,
    COUNT_EXPIRED,
    COUNT_REDIS_KEYS,
    COUNT_BYTES,
    COUNT_ABSENT,
    COUNT_DIFFERENT,
    COUNT_WRONG_TYPE,
    COUNT_NO_TTL,
    COUNT_KINDS
};

struct tally {
    uint64_t planned; /* only those seen so far, until `is_known` is set */
    bool is_known;
    uint64_t counts[COUNT_KINDS];
};

uint64_t tally_pending(const struct tally *tally);

enum { EXAMPLES_KEPT = 3, NOTES_KEPT = 200 };

struct example {
    struct slice key, value;
    int64_t ttl;
    struct slice decoded; /* for people to read; its data is NULL if it was not decoded */
    bool is_encoded;      /* `value` is not for people to read */
    bool is_shown_whole;
};

struct tier_result {
    const char *name;
    struct tally tally;
    uint64_t skipped_entries;             /* of its list; they are no part of the tally */
    int64_t ttl_min, ttl_max, widened_by; /* 0 until a TTL is chosen */
    struct example examples[EXAMPLES_KEPT];
    size_t example_count;
    struct daily_windows avoid;
    const char *timezone;
    struct comparison comparison;
    bool was_edited; /* since it last ran, as far as the record in Redis tells */
    bool failed;     /* the command's error is about this tier */
};

enum bloom_state { BLOOM_PENDING, BLOOM_BUILT, BLOOM_KEPT, BLOOM_CHECKED, BLOOM_REMOVED };

struct bloom_result {
    const char *key;
    enum bloom_state state;
    bool is_module, failed;
    uint64_t items, capacity, bytes;
    uint64_t hidden; /* false negatives: ids that have a row but are not in the filter */
};

struct node_memory {
    const char *address, *policy;
    double estimate, used, max; /* bytes; NAN if unknown, and `max` 0 for no limit */
};

struct notes {
    const char **at;
    size_t count, capacity;
    struct number_map unkept; /* hashes of the notes after the first NOTES_KEPT */
};

/* Zero is an empty result. Text lives in `arena`, or in the plan. */
struct result {
    void *own; /* the running command's own result, such as a struct audit_result */
    const char *plan;
    struct shard shard;
    struct tier_result *tiers;
    size_t tier_count;
    struct bloom_result *filters;
    size_t filter_count;
    struct number_map expiries; /* keys by Unix second */
    double expiries_from;       /* the Unix time that reports count from */
    bool has_evicted_count;     /* the command writes */
    double evicted; /* keys that Redis evicted during the job; NAN if it does not tell */
    double memory_estimate;
    struct node_memory *nodes;
    size_t node_count;
    struct notes warnings, not_checked, findings;
    struct arena arena;
};

struct tally result_totals(const struct result *result);
/* Copies the text, for the first NOTES_KEPT notes. Returns false if it was noted before. */
bool result_note(struct result *result, struct notes *notes, const char *text);
void result_free(struct result *result);
