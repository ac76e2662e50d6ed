/* What the checks of a whole plan share. */
#pragma once

#include "plan/reader.h"

struct validator {
    struct reader *reader;
    struct plan *plan;
    const struct plan_node *root;
};

/* Notes a problem at `node`. */
void complain(const struct validator *validator, const struct plan_node *node, const char *format,
              ...) PRINTF_LIKE(3);
const struct plan_node *child_or_self(const struct plan_node *node, const char *key);
/* Where a tier's `section.field` was set: in the tier, in the plan, or nowhere (NULL). */
const struct plan_node *inherited(const struct validator *validator, const struct plan_node *tier,
                                  const char *section, const char *field);
/* Checks that `node`, if there is one, is one statement. `advice` completes the complaint about
 * another number of parameters; if it is NULL, any number will do. */
void check_sql(const struct validator *validator, const struct plan_node *node, size_t parameters,
               const char *advice);
/* Checks a map from placeholders of `key` to the names of columns. `field` is its name. */
void check_column_map(const struct validator *validator, const struct plan_node *map,
                      const struct template *key, const char *field);
