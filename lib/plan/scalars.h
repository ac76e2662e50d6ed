/* One value of a plan, from its text. */
#pragma once

#include "base/error.h"
#include "plan/fields.h"

/* Replaces ${NAME} and ${NAME:-default}; $${ is a literal ${. Fails with ERROR_PLAN, and sets
 * `*unset` if the cause is a variable with no value. */
bool expand_variables(const char **text, const char **unset, struct arena *arena,
                      struct error *err);
void unset_variable_error(const char *name, struct error *err);

/* Stores `text`, which must outlive the plan, at `target` as the field's type. */
bool scalar_store(const struct field *field, const char *text, void *target, struct arena *arena,
                  struct error *err);

/* Lists the names whose bits are in `set`, as in "json, pickle or php". */
struct shown show_set(const char *const *names, unsigned set);
