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

struct comparison {
    enum finding finding;
    uint64_t keys[FINDING_COUNT]; /* of the sample, by what each one showed */
    struct slice key;    /* one that shows the finding; its data is NULL if there is none */
    const char *reason;  /* what differs, or why nothing is known; may be NULL */
    const char *hint;    /* the setting that mends it; may be NULL */
    const char **fields; /* the names of those that differ in `key` */
    size_t field_count;
};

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
