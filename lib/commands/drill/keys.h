/* The keys that the drill reads: the plan's hottest, under the drill's own prefix, and
 * invented ids that have no row. */
#pragma once

#include "bloom/filter.h"
#include "source/source.h"

struct entry {
    const struct source *source;
    struct slice key, parts;
    bool has_id_rule; /* the tier's real ids all pass id_is_well_formed */
};

struct drill_keys {
    struct shown prefix;
    struct sources sources;
    struct bloom_filters filters;
    const struct tier *originals;
    struct tier *tiers;    /* copies of `originals`, which each run changes */
    struct entry *entries; /* the hot ones, hottest first; then the malformed; then the absent */
    size_t hot_count, malformed_count, absent_count;
    const struct source *guarded; /* the tier that ids are invented for, or NULL */
    struct bloom_filter *filter;  /* a filter of that tier's ids, or NULL */
    int64_t refill_ttl;           /* of the keys that readers write */
    struct arena arena;
};

/* Takes the session's hot-key tiers. Fails with ERROR_PLAN if there are none. */
bool drill_keys_open(struct drill_keys *keys, struct session *session, struct error *err);
void drill_keys_free(struct drill_keys *keys);
const struct entry *drill_keys_pick_hot(const struct drill_keys *keys, struct random *random);

static inline bool entry_takes_marker(const struct entry *entry) {
    return entry->source->tier->missing.bytes.data != NULL;
}

/* The value of the key's first placeholder. */
struct slice entry_id(const struct entry *entry);
/* An application's first defence: a positive number, a UUID with a version, text of sane length. */
bool id_is_well_formed(const struct entry *entry);
