/* Makes Redis right for a batch of changed keys. A key that belongs to the plan is written from its
 * row, and any other is removed. The caller adds a batch's changes, and then runs it. */
#pragma once

#include "base/key_set.h"
#include "bloom/filter.h"
#include "follow/pending.h"
#include "follow/roster.h"
#include "source/source.h"

/* What a tier's changes have come to, over all batches. Only Redis's replies count. */
struct apply_counts {
    uint64_t written; /* values and empty lists */
    uint64_t markers;
    uint64_t removed;  /* keys that are absent now, whether or not Redis had them */
    uint64_t bad;      /* rows that give no value; their keys are among the removed */
    uint64_t repeated; /* keys that a second pass wrote or removed; they are in no other count */
};

struct apply;

struct apply *apply_create(struct session *session);
/* Comes before the first batch, and again after a migration. Tiers and filters are numbered as in
 * the plan. `sources` are needed only during the call. */
bool apply_prepare(struct apply *apply, const struct sources *sources, struct error *err);
/* After a failure, call session_settle first. Takes NULL. */
void apply_close(struct apply *apply);
/* Goes by the lists in `sources` from here on, for a job that has read them again. */
bool apply_take_lists(struct apply *apply, const struct sources *sources, struct error *err);

/* Adds a changed key to the batch, which lies in spools. It never waits. Repeats, NULLs and other
 * shards' keys do no harm. `is_again` says that it is a second pass, for follow.delete_again. */
bool apply_add(struct apply *apply, struct mark mark, bool is_again, struct error *err);

/* Reads the batch's rows, so their commits must be visible. Returns when Redis has acknowledged
 * everything, and leaves the batch empty. Filters get their ids before any key is written. It takes
 * about 28 bytes of memory for each key. */
bool apply_run(struct apply *apply, struct error *err);

/* From here on, `tell` hears of each changed key before it is written or removed. NULL ends that.
 */
void apply_tell_keys(struct apply *apply, void (*tell)(void *context, struct slice key),
                     void *context);
/* Notes that the tier gives this key. */
bool apply_note_planned(struct apply *apply, size_t tier, struct slice key, struct error *err);
/* Whether any of the tier's keys so far had a colon in a text id. */
bool apply_has_seen_colons(const struct apply *apply, size_t tier);
struct roster *apply_roster(struct apply *apply, size_t tier);
/* Whether both tiers have rows, and may give one key. */
bool apply_share_keys(const struct apply *apply, size_t tier, size_t other);
const struct apply_counts *apply_counts(const struct apply *apply, size_t tier);
