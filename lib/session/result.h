/* What a command found or did. It is kept up to date, so it can be reported after any failure. */
#pragma once

#include "base/bytes.h"
#include "base/number_map.h"
#include "base/text.h"
#include "key/shard.h"
#include "ttl/schedule.h"

/* How a tier's values compare with those that the application wrote. */
enum finding {
    FINDING_NONE, /* the tier was not compared */
    FINDING_UNKNOWN,
    FINDING_SAME,
    FINDING_CHANGED,
    FINDING_WIDER,
    FINDING_INCOMPATIBLE,
    FINDING_MISNAMED,
    FINDING_COUNT
};

enum proof { PROOF_UNPROVED, PROOF_PROVED, PROOF_CONTRADICTED };

/* Why the proof is PROOF_CONTRADICTED. */
enum contradiction {
    CONTRADICTION_FINDING,    /* it is FINDING_WIDER or worse */
    CONTRADICTION_DATA,       /* one field, or a list's members, differ in most keys */
    CONTRADICTION_NO_ROWS,    /* most keys have no row */
    CONTRADICTION_UNREADABLE, /* there are keys, or there may be, and they cannot be read */
};

/* Only `values` holds cached data. The other texts go to logs and files. */
struct comparison {
    enum finding finding;
    enum proof proof;
    enum contradiction contradiction;
    uint64_t keys[FINDING_COUNT]; /* of the sample, by what each one showed */
    struct slice key;    /* one that shows the finding; its data is NULL if there is none */
    const char *reason;  /* what differs, or why nothing is known; may be NULL */
    const char *values;  /* the same with the cells, under --values; else NULL */
    const char *hint;    /* the setting that mends it; may be NULL */
    const char **fields; /* the names of those that differ in `key` */
    size_t field_count;
    /* Whatever the finding: names a key that may be the only copy of its data. May be NULL. */
    const char *only_copy;
    bool awaits_requests; /* it had nothing to compare, and a request tier comes before it */
    bool is_settled;      /* it let the job go on, so a later pass of refresh does not ask again */
};

static inline const char *proof_name(enum proof proof) {
    return (const char *[]){"unproved", "proved", "contradicted"}[proof];
}

static inline const char *finding_name(enum finding finding) {
    return (const char *[]){"off",   "unknown",      "same",    "changed",
                            "wider", "incompatible", "misnamed"}[finding];
}

static inline uint64_t comparison_size(const struct comparison *comparison) {
    uint64_t size = 0;
    for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
        size += comparison->keys[finding];
    return size;
}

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

enum { TTL_OF_APPLICATION = -1 };

struct example {
    struct slice key, value;
    int64_t ttl;          /* 0 for none, and TTL_OF_APPLICATION for a URL */
    struct slice decoded; /* for people to read; its data is NULL if it was not decoded */
    bool is_encoded;      /* `value` is not for people to read */
    bool is_shown_whole;
};

enum { GROWN_PATTERNS_KEPT = 8, TIMES_KEPT = 10 };

/* What came of a request tier's requests. Its tally counts URLs. */
struct request_result {
    bool is_set;
    uint64_t sent, retried, redirected, most_at_once;
    uint64_t appeared, spread, no_ttl; /* of the keys that request.match takes */
    struct grown_pattern {
        struct shown glob;
        uint64_t keys;
        bool is_matched;
    } patterns[GROWN_PATTERNS_KEPT];
    size_t pattern_count;
    struct shown suggested_match; /* may be empty */
    struct request_times {
        struct shown url;
        double first, repeated; /* seconds; the second may be NAN */
    } times[TIMES_KEPT];
    uint64_t timed; /* the URLs that those are a sample of */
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
    struct request_result requests;
    bool was_edited; /* since it last ran, as far as the record in Redis tells */
    bool failed;     /* the command's error is about this tier */
};

static inline void tier_result_note_ttl(struct tier_result *result, int64_t ttl) {
    result->ttl_min = result->ttl_max == 0 ? ttl : MIN(result->ttl_min, ttl);
    result->ttl_max = MAX(result->ttl_max, ttl);
}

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
    void *own;    /* the running command's own result, such as a struct audit_result */
    bool is_data; /* its text is for other tools, so --quiet still prints it */
    const char *version;
    double started_at; /* in Unix time */
    const char *plan, *plan_sha256;
    const char *redis_server, *postgres_server; /* with no user or password; NULL if not reached */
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
