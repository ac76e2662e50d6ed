/* What one key in Redis says of a tier. */
#pragma once

#include "infer/compare_redis.h"
#include "infer/excerpt.h"
#include "value/difference.h"

struct key_verdict {
    const struct specimen *specimen;
    enum finding finding; /* FINDING_NONE for a marker that says that there is no row */
    bool is_identical;    /* byte for byte, so an earlier run may have written it */
    const char *reason;   /* set if the value as a whole is of another kind */
    const struct datum *app;
    struct difference difference;
};

/* `planned` has a value. What the verdict points to lies in `arena`. */
struct key_verdict compare_key(const struct source *source, const struct specimen *specimen,
                               const struct excerpt_key *planned, struct arena *arena);
/* What can be told without its row: false if the type, the format or a field's name is not the
 * tier's. */
bool has_planned_form(const struct source *source, const struct specimen *specimen,
                      struct arena *arena);
/* Whether a key of another name holds the planned row, in whatever format. */
bool holds_same_row(const struct tier *tier, const struct specimen *specimen, struct arena *arena);
