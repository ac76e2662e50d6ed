/* Lays every key that `learn` saw of a tier beside its rows. That gives the query's conditions, the
 * TTL, and the keys that are safe to warm: those that hold what the query gives them. */
#pragma once

#include "commands/learn/draft.h"

enum { KEYS_IN_A_PROOF = 60 };

struct seen_keys {
    struct slice *entries; /* the parts of each key that is safe to warm, hottest first */
    size_t count;
    struct slice proof[KEYS_IN_A_PROOF]; /* the names of the first of those */
    size_t proof_count;
    struct names conditions;   /* as SQL, with those that the draft had */
    uint64_t ttl;              /* in seconds; 0 if no key has one */
    bool lacks_ttl;            /* some key has none */
    size_t lists, other_lists; /* that were read, and that hold other rows than the query gives */
    size_t refused;            /* keys that hold a marker, though the query gives them a row */
    bool is_widened;           /* to all rows that meet the conditions */
    /* Only if it is widened: */
    uint64_t rows, rows_left_out; /* of the table */
    const char *open_gap; /* a column by which rows seem hidden, in a way no condition says */
};

/* Fails with ERROR_PLAN if PostgreSQL refuses to look the keys up. */
bool seen_keys_study(struct session *session, const struct draft *draft,
                     const struct key_group *group, struct arena *arena, struct seen_keys *out,
                     struct error *err);
