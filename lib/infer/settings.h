/* Finds the `cache` and `value` settings that turn rows into what the application stored. */
#pragma once

#include "infer/recognise.h"
#include "value/columns.h"

/* One key: what the application stored, and the rows that the database has for it. */
struct sample {
    struct stored_value stored;
    /* Row after row. Each has the cells of `columns`, and then those of `server_json`. */
    const struct slice *cells;
    size_t row_count;
};

struct evidence {
    const struct columns *columns;
    /* The columns whose to_json follows each row, as in struct encoder. It may be empty: a
     * TYPE_OTHER column without it is judged for `types: postgres` by its text. */
    const size_t *server_json;
    size_t server_json_count;
    const struct sample *samples; /* null markers and odd keys may be among them */
    size_t sample_count;
    const struct value_rule *present; /* may be NULL; its choices win a tie */
};

/* One field of the application's value. A value that is one cell has one, whose name is "". So have
 * a list's or set's members, and both halves of a zset's or a hash's pairs. */
struct field_source {
    const char *name;            /* as the application spells it */
    const struct column *column; /* NULL if no column explains it */
    const char *alias;           /* the query must say AS this; NULL if the column's name will do */
    const char *cast;            /* the query must cast to this type, such as "text"; or NULL */
    /* With no `column`: one that has the field's name, but other values. May be NULL. */
    const struct column *namesake;
    bool namesake_has_its_type; /* so only the data differs, though in every sample */
};

struct settings {
    /* Its column names are those after AS. `columns` is set only if some are left out. */
    struct value_rule rule;
    struct slice key, own_key;   /* of one sample: whole, and without the prefix of `rule.cache` */
    struct field_source *fields; /* in the value's order */
    size_t field_count, unexplained_count;
    bool is_model;         /* an ORM's model instance, which no settings can make */
    struct names left_out; /* the columns that no field uses */
    /* The samples that were judged, which leaves out markers and keys without rows, and how many
     * of them these settings reproduce, or would but for a changed row. Unexplained fields aside,
     * and of a long list only the length and the first rows count. */
    size_t judged, same, changed;
};

/* False if no sample can be judged. `out` points into `evidence` and `arena`. */
bool settings_find(const struct evidence *evidence, struct arena *arena, struct settings *out);

/* Adds one line, without a newline, that says what to change in a tier whose settings are
 * `present`, or nothing if there is nothing to change:
 *   set value: {names: camelCase, types: node-pg}, and add "tags" to the query */
void settings_add_hint(struct buffer *out, const struct settings *found,
                       const struct value_rule *present);

/* These add what follows `cache: ` and `value: ` in a plan, on one line and without defaults, such
 * as `{framework: rails, prefix: shop}`. They are false, and add nothing, if all is default. */
bool settings_add_cache(struct buffer *out, const struct cache_rule *cache);
bool settings_add_value(struct buffer *out, const struct value_rule *rule);
/* Escapes what YAML would refuse or take for the end of a line, and returns whether there was any.
 * The characters in `also` get a backslash too. */
bool settings_add_escaped(struct buffer *out, struct slice text, const char *also);
/* Adds `text` as a YAML scalar, in quotes if it needs them, and with no ${ that a plan expands. */
void settings_add_scalar(struct buffer *out, const char *text);
/* Adds an explained field as a query selects it, such as `price::text AS cost`. */
void settings_add_selection(struct buffer *out, const struct field_source *field);
