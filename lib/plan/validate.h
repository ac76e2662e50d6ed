/* The rules that join several fields. */
#pragma once

#include "plan/reader.h"

/* Also fills in what follows from the fields: places, the default rollout, decoded markers. */
void plan_validate(const struct reader *reader);

/* Unless the plan is `sound`, checks that would only repeat a field's own fault are left out. */
void check_tier(const struct reader *reader, struct tier *tier, bool sound);

/* Checks that `node`, if there is one, is one statement. `advice` completes the complaint about
 * another number of parameters; if it is NULL, any number will do. */
void check_sql(const struct reader *reader, const struct plan_node *node, size_t parameters,
               const char *advice);
/* Checks a map from placeholders of `key` to the names of columns. `field` is its name. */
void check_column_map(const struct reader *reader, const struct plan_node *map,
                      const struct template *key, const char *field);
/* Checks a Redis's URL, which is `field` of the section `name`, and that section's `tls`. False if
 * the URL is known not to ask for TLS. */
bool check_server(const struct reader *reader, const struct setting *text,
                  const struct plan_node *tls, const char *name, const char *field);
/* `key` is NULL for a Bloom filter, whose column only the server knows. */
void check_watch(const struct reader *reader, struct watch_rules *rules, const struct template *key,
                 const struct plan_node *node);

/* Checks `value`, `cache` and `missing` together. Also fills in what the framework and the format
 * imply, and the marker's bytes. */
void check_value(const struct reader *reader, struct tier *tier);

/* Checks the key against the tier's framework, and adds its prefix. From then on the tier's
 * templates give whole keys, as Redis holds them. */
bool apply_key_form(const struct reader *reader, struct tier *tier);
/* For a tier with logical_expiry, whose node is `logical`. */
void check_stampable(const struct reader *reader, const struct tier *tier,
                     const struct plan_node *logical);
void check_library_limits(const struct reader *reader, const struct tier *tier);

/* Checks hot_keys.each against the key, and fills each_values. */
void check_each(const struct reader *reader, struct tier *tier);

/* Checks `request`, and gives the tier its key. */
void check_request(const struct reader *reader, struct tier *tier);

/* The node of a field such as "write.evict": in the tier, or NULL; in the tier, or else the tier's
 * own; in the tier, or else in the plan, or else NULL. */
const struct plan_node *field_of(const struct tier *tier, const char *path);
const struct plan_node *field_or_tier(const struct tier *tier, const char *path);
const struct plan_node *inherited(const struct reader *reader, const struct tier *tier,
                                  const char *path);
