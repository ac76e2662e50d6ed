/* Finds the `cache` and `value` settings that turn rows into what the application stored. */
#pragma once

#include "compare/field_sources.h"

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
