/* Finds the `cache` and `value` settings that turn rows into what the application stored. */
#pragma once

#include "compare/evidence.h"

struct settings {
    /* Its column names are those after AS. `columns` is set only if some are left out. */
    struct value_rule rule;
    struct slice key, own_key;   /* of one sample: whole, and without the prefix of `rule.cache` */
    struct field_source *fields; /* in the value's order */
    size_t field_count, unexplained_count;
    bool is_model;         /* an ORM's model instance, which no settings can make */
    struct names left_out; /* the columns that no field uses */
    /* The samples that were judged, which leaves out markers and keys without rows, and how many
     * of them these settings reproduce. Unexplained fields aside, and of a long list only the
     * length and the first rows count. */
    size_t judged, same;
};

/* False if no sample can be judged. `out` points into `evidence` and `arena`. */
bool settings_find(const struct evidence *evidence, struct arena *arena, struct settings *out);

/* The texts below lie in the arena. */

/* One line that says what to change in a tier whose settings are `present`, or "" if there is
 * nothing to change:
 *   set value: {names: camelCase, types: node-pg}, and add "tags" to the query */
const char *settings_hint(const struct settings *found, const struct value_rule *present,
                          struct arena *arena);
/* What follows `cache: ` and `value: ` in a plan, on one line and without defaults, such as
 * `{framework: rails, prefix: shop}`; NULL if all is default. */
const char *settings_cache_text(const struct cache_rule *cache, struct arena *arena);
const char *settings_value_text(const struct value_rule *rule, struct arena *arena);
/* An explained field as a query selects it, such as `price::text AS cost`. */
const char *settings_selection(const struct field_source *field, struct arena *arena);

/* Escapes what YAML would refuse or take for the end of a line. The characters in `also` get a
 * backslash too. */
const char *yaml_escaped(struct slice text, const char *also, struct arena *arena);
/* In quotes if it needs them, and with no ${ that a plan expands. NULL gives NULL. */
const char *yaml_scalar(const char *text, struct arena *arena);
