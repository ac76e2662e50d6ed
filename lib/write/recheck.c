#include "write/recheck.h"

#include "source/keyed.h"
#include "write/repeatable.h"

enum { MOST_UNCHECKED = 32000 };
static const double PERIOD = 0.5, FIXED_COST_SHARE = 0.1, LATE_WRITE_SECONDS = 10;

bool recheck_open(struct recheck *recheck, struct source *source, const struct standby *standby,
                  struct error *err) {
    if (!source->tier->can.has_rows)
        return true;
    if (standby->is_standby && standby->primary == NULL)
        recheck->fixed_cost = source->tier->write.recheck_delay;
    return baseline_take(&recheck->baseline, source, standby, err) &&
           (recheck->baseline.probe != NULL ||
            repeatable_inspect(source, &recheck->has_changing_calls, err));
}

bool recheck_is_due(const struct recheck *recheck, const struct redis *redis) {
    /* The first attempt of a write that was sent again may still arrive, and undo a removal. */
    if (redis_resent_at(redis) > 0 && clock_now() < redis_resent_at(redis) + LATE_WRITE_SECONDS)
        return false;
    const bool is_cheap = recheck->fixed_cost < PERIOD * FIXED_COST_SHARE;
    return recheck->count > 0 &&
           (clock_now() >= recheck->due_at ||
            (is_cheap && recheck->count - recheck->probing.cleared >= MOST_UNCHECKED));
}

bool recheck_note(struct recheck *recheck, struct source *source, const struct item *item,
                  struct error *err) {
    if (!untouched_probe_ahead(&recheck->probing, &recheck->baseline, source, &recheck->journal,
                               err))
        return false;
    if (recheck->count++ == 0)
        recheck->due_at = clock_now() + fmax(PERIOD, recheck->fixed_cost / FIXED_COST_SHARE);
    const struct item entry = {.kind = ITEM_ENTRY,
                               .key = item->key,
                               .parts = item->parts,
                               .fingerprint = source_fingerprint(source, item)};
    return item_store(&recheck->journal, &entry, err);
}

/* One more read of the rows. Its fingerprints wait on disk, so that only one set is in memory. */
struct second_read {
    const struct source *source;
    struct key_set named; /* the keys that have had their first row */
    struct spool firsts;  /* as in a journal */
    uint64_t rows;
};

static void restart(void *context) {
    struct second_read *reading = context;
    key_set_free(&reading->named);
    spool_clear(&reading->firsts);
    reading->rows = 0;
}

static bool see(void *context, const struct item *item, struct error *err) {
    struct second_read *reading = context;
    /* Only a key's first row counts: the row that was written is stale if another now precedes it.
     */
    if (item->kind == ITEM_BAD || !key_set_add(&reading->named, item->key, 0))
        return true;
    reading->rows += item->kind == ITEM_VALUE;
    return item_store(
        &reading->firsts,
        &(struct item){.key = item->key, .fingerprint = source_fingerprint(reading->source, item)},
        err);
}

static bool read_again(struct source *source, struct spool *journal, struct second_read *reading,
                       struct error *err) {
    restart(reading);
    const bool ok = source_read(source, journal, see, restart, reading, err);
    key_set_free(&reading->named);
    return ok;
}

/* Each key in `seen` is salted with its fingerprint. */
struct rereading {
    struct key_set seen;
    uint64_t same;
    item_handler *on_stale; /* may be NULL */
    void *context;
};

static bool learn(void *context, const struct item *entry, struct error *err) {
    (void)err;
    key_set_add(&((struct rereading *)context)->seen, entry->key, entry->fingerprint);
    return true;
}

static bool compare(void *context, const struct item *entry, struct error *err) {
    struct rereading *comparison = context;
    const bool is_same = key_set_has(&comparison->seen, entry->key, entry->fingerprint);
    comparison->same += is_same;
    return is_same || comparison->on_stale == NULL ||
           comparison->on_stale(comparison->context, entry, err);
}

static bool find_stale(struct source *source, struct spool *entries, struct second_read *reading,
                       struct rereading *comparison, struct error *err) {
    struct loop *loop = &source->session->loop;
    return read_again(source, entries, reading, err) &&
           items_visit(&reading->firsts, loop, learn, comparison, err) &&
           items_visit(entries, loop, compare, comparison, err);
}

/* The source that finds the journal's rows by their keys. */
static struct source *lookup_source(struct recheck *recheck, struct source *source,
                                    struct error *err) {
    if (source_knows_keys(source))
        return source;
    if (recheck->keyed.count == 0 &&
        !keyed_sources_open(&recheck->keyed, &(struct sources){.at = source, .count = 1}, NULL,
                            err))
        return NULL;
    keyed_sources_clear(&recheck->keyed);
    recheck->keyed.at->changing_cells = source->changing_cells;
    return recheck->keyed.at;
}

/* A range is short, and a constant key has nothing to look up by. */
static bool choose_way(struct recheck *recheck, struct source *source, struct error *err) {
    bool is_selective = false;
    if (source->sample == NULL && source->tier->key.name_count > 0) {
        struct source *keyed = lookup_source(recheck, source, err);
        struct item first;
        if (keyed == NULL || !item_load(&recheck->journal, &(uint64_t){0}, &first, err) ||
            !keyed_is_selective(keyed, &first, &is_selective, err))
            return false;
    }
    recheck->way = is_selective ? REREAD_BY_LOOKUP : REREAD_WHOLE;
    return true;
}

/* If every value changed, a third read tells a burst of updates from a query that never repeats
 * itself. */
static bool judge_churn(struct recheck *recheck, struct source *source, struct slice snapshot,
                        struct second_read *reading, struct rereading *comparison,
                        struct error *err) {
    comparison->on_stale = NULL;
    if (!redis_drain(source->session->redis, err) ||
        !read_again(source, &recheck->journal, reading, err) ||
        !items_visit(&reading->firsts, &source->session->loop, compare, comparison, err))
        return false;
    if (comparison->same > 0 || reading->rows == 0)
        return true;
    SCOPED(buffer) now = {0};
    const bool ok = repeatable_note_snapshot(source, &now, err);
    const bool is_of_query =
        recheck->has_changing_calls || slice_equal(snapshot, buffer_slice(&now));
    recheck->churn = MAX(recheck->churn, is_of_query ? CHURN_OF_QUERY : CHURN_OF_ROWS);
    return ok;
}

static bool check_all(struct recheck *recheck, struct standby *standby, struct source *source,
                      bool is_last, struct second_read *reading, struct rereading *comparison,
                      struct error *err) {
    if (!source_knows_keys(source) && recheck->way == REREAD_UNDECIDED && !is_last &&
        !choose_way(recheck, source, err))
        return false;
    if (recheck->way == REREAD_BY_LOOKUP && (source = lookup_source(recheck, source, err)) == NULL)
        return false;
    SCOPED(buffer) snapshot = {0};
    const double started = clock_now();
    bool ok = !source->tier->can.has_rows ||
              (standby_await_replay(standby, source->tier->write.recheck_delay, err) &&
               repeatable_note_snapshot(source, &snapshot, err));
    const double replayed = clock_now();
    ok = ok && find_stale(source, &recheck->journal, reading, comparison, err);
    recheck->fixed_cost = (source_knows_keys(source) ? replayed : clock_now()) - started;
    return ok && (comparison->same > 0 || reading->rows == 0 || !source->tier->can.has_rows ||
                  judge_churn(recheck, source, buffer_slice(&snapshot), reading, comparison, err));
}

bool recheck_run(struct recheck *recheck, struct standby *standby, struct source *source,
                 bool is_last, item_handler *on_stale, void *context, struct error *err) {
    struct second_read reading = {.source = source};
    struct rereading comparison = {.on_stale = on_stale, .context = context};
    struct spool *maybe_changed = &recheck->probing.maybe_changed;
    bool is_narrowed;
    bool ok = untouched_probe_all(&recheck->probing, &recheck->baseline, source, &recheck->journal,
                                  &is_narrowed, err);
    if (ok && !is_narrowed)
        ok = check_all(recheck, standby, source, is_last, &reading, &comparison, err);
    else if (ok && spool_size(maybe_changed) > 0)
        ok = (source = lookup_source(recheck, source, err)) != NULL &&
             find_stale(source, maybe_changed, &reading, &comparison, err);
    key_set_free(&comparison.seen);
    spool_free(&reading.firsts);
    return ok;
}

void recheck_clear(struct recheck *recheck, struct postgres *pg) {
    untouched_reset(&recheck->probing, pg);
    spool_clear(&recheck->journal);
    recheck->count = 0;
}

bool recheck_give_up(struct recheck *recheck, item_handler *on_stale, void *context,
                     struct error *err) {
    return untouched_visit_rest(&recheck->probing, &recheck->baseline, &recheck->journal, on_stale,
                                context, err);
}

void recheck_free(struct recheck *recheck, struct postgres *pg) {
    untouched_reset(&recheck->probing, pg);
    spool_free(&recheck->journal);
    sources_free(&recheck->keyed);
}
