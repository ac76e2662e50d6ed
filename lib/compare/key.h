/* Judges one key in Redis against its row. What is decoded goes into the arena that is passed. */
#pragma once

#include "compare/excerpt.h"
#include "compare/sampler.h"
#include "compare/stored_value.h"
#include "value/difference.h"

/* Applications cache "no such row" too, and give that a short TTL. */
enum { LONGEST_NULL_MARKER_MS = 300000 };

enum agreement {
    DISAGREES,
    AGREES_WHEN_READ, /* the bytes differ, but the application reads the same from both */
    AGREES_EXACTLY, /* with what `run` writes: the item's value, or the marker for a missing one */
};

/* Judges the reply for a key that exists. If it disagrees, `found` has the fields that differ, or
 * none where the two cannot be compared field by field. */
enum agreement held_judge(const struct tier *tier, const struct item *item, const reply *answer,
                          struct arena *scratch, struct difference *found);
/* Whether it tells the application that the key has no row. */
bool held_says_no_row(const struct tier *tier, struct slice key, const reply *answer,
                      struct arena *scratch);

/* In place of a field's name: a list or a collection has other members. */
#define MEMBERS ""

struct key_verdict {
    const struct cached_key *cached;
    enum finding finding; /* FINDING_NONE for a marker that says that there is no row */
    bool is_identical;    /* byte for byte, so an earlier run may have written it */
    const char *reason;   /* set if the value as a whole is of another kind */
    const char *hint;     /* for that reason, if no setting mends it */
    /* Set if the application may not read the plan's compression. `finding` leaves that out. */
    const char *other_compression;
    bool has_planned_compression; /* which shows that the application does read it */
    const struct datum *app;
    struct difference difference;
    /* With FINDING_CHANGED: the names of the fields that differ, or only MEMBERS. */
    const char *changed[DIFFERENCE_FIELDS_KEPT];
    size_t changed_count;
    size_t app_members, plan_members; /* of a list or a collection */
};

static inline bool verdict_has_changed(const struct key_verdict *verdict, const char *field) {
    for (size_t i = 0; i < verdict->changed_count; i++)
        if (strcmp(verdict->changed[i], field) == 0)
            return true;
    return false;
}

/* `planned` has a value. What the verdict points to lies in `arena`. */
struct key_verdict compare_key(const struct source *source, const struct cached_key *cached,
                               const struct excerpt_key *planned, struct arena *arena);
/* Whether the value in `answer` differs from the item's only in what may differ. */
bool differs_as_allowed(const struct source *source, const struct item *item, const reply *answer,
                        struct arena *arena);
/* As digest_value gives for what wrote it. */
uint64_t stored_digest(const struct stored_value *stored, struct arena *arena);
/* Whether a key of another name holds the planned row, in whatever format. */
bool holds_same_row(const struct tier *tier, const struct cached_key *cached, struct arena *arena);
