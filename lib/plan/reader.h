/* Fills a plan's structs from a document, as the table of fields directs. */
#pragma once

#include "base/error.h"
#include "plan/fields.h"
#include "plan/plan.h"

/* One value of a plan, from its text. */
/* Replaces ${NAME} and ${NAME:-default}; $${ is a literal ${. Fails with ERROR_PLAN, and sets
 * `*unset` if the cause is a variable with no value. */
bool expand_variables(const char **text, const char **unset, struct arena *arena,
                      struct error *err);
void unset_variable_error(const char *name, struct error *err);

/* Lists the names whose bits are in `set`, as in "json, pickle or php". */
struct shown show_set(const char *const *names, unsigned set);

struct reader {
    struct plan *plan;
    struct problems *problems;
    const struct plan_node *root;
    bool needs_tiers;
};

static inline struct place reader_place(const struct reader *reader, const struct plan_node *node) {
    return (struct place){reader->plan->file, node->line, node->column};
}

/* Both note a problem at `node`. `path`, unless it is "", goes before the error's message. */
#define complain(reader, node, ...)                                                                \
    problems_note((reader)->problems, reader_place(reader, node), __VA_ARGS__)
void complain_of(const struct reader *reader, const struct plan_node *node, const char *path,
                 struct error *err);

void section_set_defaults(const struct section *section, void *target, struct arena *arena);
/* Faults go to the reader's problems. */
void plan_read(struct reader *reader);
