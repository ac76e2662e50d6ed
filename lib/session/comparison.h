/* How a tier's values compare with those that the application wrote. */
#pragma once

#include "base/bytes.h"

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
    bool is_settled; /* it let the job go on, so a later pass of refresh does not ask again */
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
