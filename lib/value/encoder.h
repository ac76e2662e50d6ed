/* Turns a row into what Redis stores. */
#pragma once

#include "value/columns.h"
#include "value/driver.h"

struct encoder {
    const struct value_rule *rule;
    struct encoded_column {
        size_t cell;
        enum column_type type;
        const char *name;
        struct slice label; /* the name in the value, ready to copy as JSON or as a hash's field */
        struct datum name_in_value;
        struct cell_rule reading;
    } * fields;
    size_t field_count;
    size_t cell_count; /* every field's `cell` is below this */
    /* Columns that the server must turn into JSON. Each row has their to_json as extra cells. */
    size_t *server_json;
    size_t server_json_count;
    struct arena row_arena; /* holds the datum of the row that was encoded last */
};

/* `rule` and `columns` must outlive `encoder`. Fails with ERROR_PLAN, naming the column. With
 * value.command, it encodes the JSON that the command gets. */
bool encoder_bind(struct encoder *encoder, const struct value_rule *rule,
                  const struct columns *columns, struct arena *arena, struct error *err);
void encoder_free(struct encoder *encoder);

/* PostgreSQL's own JSON is copied from the cells' text, with no datum in between. */
bool value_is_plain_json(const struct value_rule *rule);

/* Whether a value can be much smaller than its row. */
static inline bool value_may_shrink(const struct value_rule *rule) {
    return rule->compress != COMPRESS_NONE || rule->command.count > 0;
}

/* The value has at least the bytes that are copied. Text that is parsed, such as an array's, may
 * take far less room in it. */
struct row_size {
    size_t copied, parsed;
};

/* Reads no cell. Both figures are 0 if the whole value may shrink. */
struct row_size encoder_measure(const struct encoder *encoder, const struct slice *cells);

/* Adds a string's bytes, or the `*words` that the row gives a collection, in wire format.
 * For a bad row it returns false, and what it added is the reason. */
bool encoder_encode(struct encoder *encoder, const struct slice *cells, struct buffer *out,
                    uint32_t *words);

/* For `rows: many`. A row's cells wait in packed form until all rows of their key have come. The
 * packed rows, one after another, then become one list, or a reason as above. */
void encoder_pack_row(const struct encoder *encoder, const struct slice *cells, struct buffer *out);
bool encoder_encode_list(struct encoder *encoder, struct slice packed, struct buffer *out);

/* A column's name under value.names: unit_price is unitPrice in camelCase, and UnitPrice in
 * PascalCase. Leading and trailing underscores stay, as in _id. */
struct slice naming_apply(enum naming naming, const char *column, struct arena *arena);
