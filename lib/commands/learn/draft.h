/* A tier as `learn` proposes it: first from a few keys, then with the rows that all its keys show
 * to be served, and last as text. */
#pragma once

#include "commands/learn/origin.h"

enum { GUESSED_TTL = 3600, MOST_IDENTITY_FIELDS = 8 };

/* What the cached values have in common. */
struct value_form {
    enum stored_type type;
    bool is_list;        /* a value has several rows */
    struct names fields; /* of a row, if it is a map */
    /* The fields by which a member of a list is known for a row. A bare member's field is "". */
    struct {
        const char *field;
        size_t column;
    } identity[MOST_IDENTITY_FIELDS];
    size_t identity_count;
    bool has_unique_identity;
};

struct draft {
    const char *name, *key;
    const struct readable_table *table;
    struct template whole_key; /* with the framework's prefix; its text is NULL if it is faulty */
    struct key_column {
        const struct column *column;
        const struct column_facts *facts;
        const char *name; /* in the query */
    } key_columns[KEY_MOST_PARTS];
    size_t key_column_count;
    const char *key_sql;           /* those columns, with commas */
    const char *selection, *order; /* as SQL; `order` may be empty */
    struct names conditions;       /* against the NULLs that would make bad rows */
    /* For a tier of all rows; either may be NULL. The first is its hot_keys. */
    const char *parents_query, *split_by;
    const char *cache, *value;         /* as YAML, or NULL for the defaults */
    const char *marker;                /* as YAML, or NULL */
    const struct time_keys *time_keys; /* NULL unless the application keeps them */
    const char *time_key;
    struct value_form form;
    const char *secret;          /* what looks secret in its keys or values, or NULL */
    struct names secret_columns; /* that a draft from a table leaves out */
    struct names unexplained;    /* fields */
    struct names to_mend;        /* what must be put right by hand, each in a sentence */
};

struct draft draft_from_origin(const struct value_origin *origin, const struct live_values *values,
                               struct arena *arena);
/* For a table that has no keys yet. `match` is a SCAN pattern to shape the key by, or NULL. */
struct draft draft_from_table(const struct readable_table *table, const char *match,
                              struct arena *arena);

/* FROM and WHERE, each on a new line. With `looks_up`, $1, $2, ... give the keys. */
const char *draft_source(const struct draft *draft, bool looks_up, const struct names *conditions,
                         struct arena *arena);

/* seen_keys.c */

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

/* plan_text.c */

#define PLAN_TEXT_START "tiers:\n"

/* `seen` is NULL for a table that has no keys. The list of keys takes up to `room` bytes. */
void plan_text_add_tier(struct buffer *out, const struct draft *draft, const struct seen_keys *seen,
                        size_t room);
/* Adds one line, with `indent` spaces before its #. */
void plan_text_add_comment(struct buffer *out, int indent, const char *format, ...) PRINTF_LIKE(3);
/* Adds each line of `text` after `before`. */
void plan_text_add_lines(struct buffer *out, const char *before, struct slice text);
