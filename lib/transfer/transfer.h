/* The one transfer loop, which moves each source's items to a sink, page by page. It counts
 * duplicates and missing and bad rows; each command chooses how those counts are judged. */
#pragma once

#include "base/key_set.h"
#include "source/source.h"

/* One tier's progress in a transfer. */
struct tier_progress {
    struct transfer *transfer;
    size_t index;
    struct source *source;
    struct tier_result *result;
    struct value_command *command; /* NULL unless its rows go through one */
    uint64_t offset, position;     /* in the source's items: bytes, and this shard's count */
    uint64_t sample;               /* how many of the rest to take; UINT64_MAX is all */
    uint64_t claimed;              /* keys that this tier was first to name */
    uint64_t replayed;             /* of those, how many a restarted query has yet to name again */
    struct key_set values; /* each key of a query tier, with its value's fingerprint as the salt */
    bool has_restarted;    /* its query broke off, and has begun again */
    bool wants_page_end;   /* the sink may set this, to have `end_page` called early */
    size_t page_size;
    bool has_begun, has_rows, is_done;
    bool has_skipped;     /* some entries were not looked up, so they may have a row */
    bool is_marking;      /* the last pass, over `missing`, has begun */
    struct spool missing; /* entries that had no row, for the last pass */
};

struct sink {
    /* Comes before anything of a tier is read. May be NULL. */
    bool (*begin_tier)(void *context, struct tier_progress *progress, struct error *err);
    /* Sets the state of a page's keys before their rows are read. May be NULL. */
    bool (*screen)(void *context, struct tier_progress *progress, struct page *page,
                   struct error *err);
    /* Gets each key once, and counts it as written or kept. ITEM_MISSING asks for a marker. */
    bool (*take)(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err);
    /* Follows each page of a tier that has write.recheck or a rebuild_lock. May be NULL. */
    bool (*end_page)(void *context, struct tier_progress *progress, struct error *err);
    /* Follows a tier's last item. May be NULL. */
    bool (*end_tier)(void *context, struct tier_progress *progress, struct error *err);
    /* Fail if a bad row, or a tier that has ended, is unacceptable (limits.c). Both may be NULL. */
    bool (*judge_bad_row)(struct tier_progress *progress, const struct item *item,
                          struct error *err);
    bool (*judge_tier)(struct tier_progress *progress, struct error *err);
    void *context;
    bool defers_verdicts; /* a tier that `judge_tier` blocks does not stop the later tiers */
    bool needs_only_keys; /* entries are not looked up, and a bad row's key is taken too */
    bool takes_missing;   /* it gets entries that have no row even if the tier has no marker */
    const char *label;    /* for the progress bar */
};

struct transfer_settings {
    struct shard shard; /* the session's, or WHOLE_PLAN */
    struct pacers pacers;
    struct random *random; /* chooses samples */
    bool samples_ranges;   /* a tier with split_by gives only its sample */
};

struct transfer {
    struct session *session;
    struct sink sink;
    struct transfer_settings
        settings; /* the session's, unless they are changed before the first item */
    struct tier_progress *tiers;
    size_t tier_count;
    struct key_set named_keys; /* the keys that a tier has named, to find duplicates */
    bool keeps_named_keys;     /* the caller needs them all afterwards */
    struct page page;
};

/* The number of the tier's items that are in the transfer's shard. */
static inline uint64_t progress_size(const struct tier_progress *progress) {
    return progress->transfer->settings.shard.count == 1 ? progress->source->total
                                                         : progress->source->count;
}

/* counts.c counts what becomes of each item, so that the report adds up. Each `context` is a tier's
 * progress. */

/* Whether the item goes on a page: it is this shard's, in the sample, and not a known duplicate. */
bool counts_admit(struct tier_progress *progress, const struct item *item);
/* Whether a tier has given the sink this key's value or marker. */
bool counts_has_key(const struct transfer *transfer, struct slice key);
/* Counts the item as a duplicate, missing, bad or kept, or else gives it to the sink. */
bool counts_deliver(void *context, const struct item *item, struct error *err);
/* The tier's query is about to give its rows again. Keys that it has delivered are not repeated. */
void counts_restart(struct tier_progress *progress);

/* `results` has an element for each source, whose counts start again from zero. */
void transfer_open(struct transfer *transfer, struct session *session,
                   const struct sources *sources, struct tier_result *results, struct sink sink);
void transfer_close(struct transfer *transfer);

/* Reads the tier's rows now, unless their number is known or it is read in ranges. */
bool progress_count_rows(struct tier_progress *progress, struct error *err);
/* Gives the number of items in the plan. Reads every query tier now that has no row count. */
bool transfer_count(struct transfer *transfer, uint64_t *total, struct error *err);
/* After a failure: the rows of a row count that were not reached count as pending. */
void transfer_plan_unread(struct transfer *transfer);
/* Goes on until `percent` of the plan has been handed to the sink. Below 100 it has to count the
 * plan first. At 100 the markers follow, when no later tier can bring a row for their key. */
bool transfer_until(struct transfer *transfer, double percent, struct error *err);

/* limits.c has the limits that a command may set on a transfer: bad rows, missing rows and empty
 * tiers. */

enum { BAD_ROWS_NAMED = 20 }; /* in warnings, for each tier */

/* Fails with ERROR_BLOCKED. */
bool judge_missing(const struct tier *tier, uint64_t missing, uint64_t entries, struct error *err);

/* For a sink's `judge_bad_row`. Both warn of the first 20; the second fails past max_bad_rows. */
bool warn_of_bad_row(struct tier_progress *progress, const struct item *item, struct error *err);
bool limit_bad_rows(struct tier_progress *progress, const struct item *item, struct error *err);
/* For a sink's `judge_tier`. Before they fail, they wait for the replies that Redis owes. */
bool refuse_empty(struct tier_progress *progress, struct error *err);
bool refuse_empty_or_missing(struct tier_progress *progress, struct error *err);

/* With --tier, a tier that was left out may have the row of a key that this one lacks. */
bool shares_keys_with_skipped_tier(const struct tier_progress *progress);
/* Whether a tier that has ended gave no row for its constant key, which is known without one. */
bool progress_lacks_constant_key(const struct tier_progress *progress);
