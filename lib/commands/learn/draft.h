/* A tier as `learn` proposes it from a few keys, before it knows which rows are served. */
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
    size_t key_columns[KEY_MOST_PARTS];
    const char *key_names[KEY_MOST_PARTS]; /* of those columns, in the query */
    size_t key_column_count;
    const char *selection, *order; /* as SQL; `order` may be NULL */
    struct names conditions;       /* against the NULLs that would make bad rows */
    /* For a tier of all rows; either may be NULL. The first is its hot_keys. */
    const char *parents_query, *split_by;
    const char *cache, *value; /* as YAML, or NULL for the defaults */
    const char *marker;        /* as YAML, or NULL */
    const char *created_key;   /* of Laravel's Cache::flexible, or NULL */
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

/* Adds the key's columns, with commas. */
void draft_add_key_columns(struct buffer *sql, const struct draft *draft);
/* Adds FROM and WHERE, each on a new line. With `looks_up`, $1, $2, ... give the keys. */
void draft_add_source(struct buffer *sql, const struct draft *draft, bool looks_up,
                      const struct names *conditions);
