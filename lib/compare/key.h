/* The one judge of a key in Redis against its row, for the comparison, `verify`, `learn`,
 * `refresh --changed` and the repair of `follow`. What is decoded goes into the arena. */
#pragma once

#include "compare/stored_value.h"
#include "session/result.h"
#include "source/source.h"
#include "value/difference.h"

/* Applications cache "no such row" too, and give that a short TTL. */
enum { LONGEST_NULL_MARKER_MS = 300000 };

/* In place of a field's name: a list or a collection has other members. */
#define MEMBERS ""

struct key_verdict {
    enum agreement {
        DISAGREES,
        AGREES_WHEN_READ, /* the bytes differ, but the application reads the same from both */
        AGREES_EXACTLY,   /* with what `run` writes: the item's value, or the marker for no row */
    } agreement;
    enum finding finding; /* FINDING_NONE for a marker that says that there is no row */
    const char *reason;   /* set if the value as a whole is of another kind */

    /* These are set only if the two were compared field by field. */
    const struct datum *app;
    struct difference difference;
    struct field_difference *faults; /* those of its fields that are more than a NULL left out */
    size_t fault_count;

    struct names changed; /* with FINDING_CHANGED: the fields that differ, or only MEMBERS */
    size_t app_members, plan_members; /* of a list or a collection */

    /* The comparison adds these. */
    const struct cached_key *cached;
    const char *hint; /* for `reason`, if no setting mends it */
    /* Set if the application may not read the plan's compression. `finding` leaves that out. */
    const char *other_compression;
    bool has_planned_compression; /* which shows that the application does read it */
};

enum strictness { EVERY_FIELD_COUNTS, SOME_MAY_DIFFER /* as write.may_differ says */ };

/* `held` is what a key that exists holds. For a missing item only `agreement` is set. */
struct key_verdict judge_key(const struct source *source, struct stored_value held,
                             const struct item *item, enum strictness strictness,
                             struct arena *arena);
