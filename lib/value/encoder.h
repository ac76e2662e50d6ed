/* Turns a row into what Redis stores. */
#pragma once

#include "value/columns.h"
#include "value/stored_type.h"

enum value_format { FORMAT_JSON, FORMAT_COLUMN, FORMAT_HASH, FORMAT_LIST, FORMAT_SET, FORMAT_ZSET };

struct names {
    const char **at; /* ends with NULL */
    size_t count;
};

struct value_rule {
    enum value_format format;
    enum stored_type type; /* follows from the format */
    struct names columns;
    const char *column, *field, *member, *score;
};

/* Whether the rows of one key make one value together. */
static inline bool value_takes_many_rows(const struct value_rule *rule) {
    return rule->member != NULL || rule->field != NULL;
}

/* Whether a score lies beyond 2^53, where the doubles that Redis keeps skip whole numbers. */
bool score_may_be_rounded(struct slice score);

struct encoder {
    const struct value_rule *rule;
    struct encoded_column {
        size_t cell;
        enum column_type type;
        const char *name;
        struct slice label; /* the name, ready to copy */
    } * fields;
    size_t field_count;
    /* Columns that the server must turn into JSON. Each row has their to_json as extra cells. */
    size_t *server_json;
    size_t server_json_count;
};

/* How one value.format is written, and which Redis type holds the result. */
struct codec {
    enum stored_type type;
    bool (*encode)(const struct encoder *encoder, const struct slice *cells, struct buffer *out,
                   uint32_t *words);
};

extern const struct codec codecs[]; /* by enum value_format */

/* `rule` and `columns` must outlive `encoder`. Fails with ERROR_PLAN, naming the column. */
bool encoder_bind(struct encoder *encoder, const struct value_rule *rule,
                  const struct columns *columns, struct arena *arena, struct error *err);

/* The row's value has at least so many bytes. Nothing is copied to find that out. */
size_t encoder_least_size(const struct encoder *encoder, const struct slice *cells);

/* Adds a string's bytes, or the `*words` that the row gives a collection, in wire format.
 * For a bad row it returns false, and what it added is the reason. */
bool encoder_encode(const struct encoder *encoder, const struct slice *cells, struct buffer *out,
                    uint32_t *words);
