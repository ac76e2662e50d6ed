/* Measures what a run would write, without writing it: for `preview`, and before a first write. */
#pragma once

#include "bloom/filter.h"
#include "store/store.h"
#include "write/memory_fit.h"
#include "write/tier_ttls.h"

struct dry_run {
    struct session *session;
    bool keeps_examples;
    /* Is told of each name that would be written. May be NULL. */
    void (*on_name)(void *context, size_t tier_index, const struct write *write);
    void *on_name_context;
    struct transfer transfer;
    struct tier_ttls tier_ttls;
    struct fit fit;
    struct buffer name, string;
};

/* `sink` gives the limits and the label. */
void dry_run_open(struct dry_run *dry_run, struct session *session, const struct sources *sources,
                  struct tier_result *results, struct sink sink, struct number_map *ledger,
                  const struct observation *observation);
void dry_run_close(struct dry_run *dry_run);
bool dry_run_add_filters(struct dry_run *dry_run, const struct bloom_filters *filters,
                         struct error *err);

/* If the plan is sure not to fit, `*fits` becomes false and `err` says why. Reads every query tier
 * that has no row count, and a sample of every list. */
bool dry_run_check_fit(struct transfer *writing, const struct sources *sources,
                       const struct bloom_filters *filters, const struct observation *observation,
                       bool *fits, struct error *err);
/* What the steps of a run need to know of the plan before its first write. */
enum step_needs { STEPS_NEED_NOTHING, STEPS_NEED_COUNT, STEPS_NEED_KEYS };

/* Refuses a schedule that passes ttl.max. With an `observation` of a memory limit, checks the fit.
 */
bool dry_run_before_writing(struct transfer *writing, const struct sources *sources,
                            const struct bloom_filters *filters,
                            const struct observation *observation, enum step_needs needs,
                            bool *fits, struct error *err);

/* Of row_count.c: */

/* Takes the row count if a tier allows it, and then has read every other query tier. */
bool count_largest_tier(struct transfer *writing, bool must_fit, struct error *err);
/* `fit` holds the rest of the plan. Reads on until the rows so far, with a bound on those to come,
 * are sure to fit, and adds the tier's likely size. If that moment does not come, it drops the
 * source's row count. */
bool add_counted_tier_to_fit(struct source *source, struct fit *fit, struct error *err);
