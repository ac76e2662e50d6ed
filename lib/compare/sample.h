/* A sample of one tier's keys in one database, with their rows, and what it shows. */
#pragma once

#include "compare/excerpt.h"
#include "compare/record.h"

enum sample_purpose {
    FOR_COMPARISON,
    FOR_TTLS,     /* no value is read */
    FOR_DATABASE, /* whether another database of the server has the tier's keys */
};

/* Set the first six; the rest is zero. */
struct tier_sample {
    struct source *source;
    struct recorded_tier *recorded; /* NULL if every key is to count as the application's */
    struct comparison *comparison;  /* its texts go to the result's arena */
    struct excerpt excerpt;
    struct sampler *sampler;
    enum sample_purpose purpose;

    struct run_record *record; /* the one in the sampler's database */
    struct run_record other_record;
    struct cached_keys own, others; /* with the tier's names, and with names like them */
    struct key_set names;           /* of those keys */
    struct arena arena, *kept;      /* the second is the result's */
};

/* Finds keys that have the tier's names or ones like them. It reads the first kind, and their rows.
 */
bool sample_take(struct tier_sample *sample, struct error *err);
bool sample_read_others(struct tier_sample *sample, struct error *err);
/* Sets the comparison's `only_copy` if the tier would replace a key that has no TTL. */
bool sample_find_only_copy(struct tier_sample *sample, struct error *err);
void tier_sample_free(struct tier_sample *sample);

static inline bool tiers_share_keys(const struct tier *a, const struct tier *b) {
    return a->copies == b->copies && strcmp(a->key.text, b->key.text) == 0;
}

/* finding.c */

struct authorship {
    size_t application; /* keys that the record does not claim */
    size_t certain;     /* of those, the ones that the plan would have written otherwise */
    bool was_proved;    /* the tier, by an earlier run */
};

/* Fills the comparison from the keys that have the tier's names. */
struct authorship judge_own_keys(struct tier_sample *sample);

/* lookalike.c */

/* Tiers with this one's own template do not count. */
bool name_is_of_other_tier(const struct source *source, struct slice name);
/* For a lookalike, the template_form of its literals, with what stands for each placeholder in
 * `pieces`. For any other name, 0. */
uint64_t lookalike_form(const struct source *source, struct slice name, struct slice *pieces);
/* If the keys of one form hold the tier's rows, fills `found`. */
bool judge_lookalikes(struct tier_sample *sample, struct cached_keys keys, struct comparison *found,
                      struct error *err);
/* If the application keeps `time_keys` beside the values and no tier gives them, fills the
 * comparison. */
bool lacks_time_keys(const struct tier_sample *sample);
