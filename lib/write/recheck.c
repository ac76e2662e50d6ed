#include "write/recheck.h"

#include "base/key_set.h"
#include "source/keyed_lookup.h"
#include "value/digest.h"
#include "write/repeatable.h"

static uint64_t fingerprint(const struct tier *tier, const struct item *item) {
    if (item->row_digest != 0)
        return item->row_digest;
    return item->kind == ITEM_MISSING ? DIGEST_OF_NO_ROW
                                      : digest_value(tier->value.type, item->value, item->words);
}

/* A query tier is probed only at its end, as its one statement may hold the only connection. */
bool recheck_note(struct recheck *recheck, struct source *source, const struct item *item,
                  struct error *err) {
    if (source->kind->has_entries && !untouched_sift_ahead(&recheck->sifting, &recheck->baseline,
                                                           source, &recheck->journal, err))
        return false;
    const struct item entry = {.kind = ITEM_ENTRY,
                               .key = item->key,
                               .parts = item->parts,
                               .fingerprint = fingerprint(source->tier, item)};
    return item_store(&recheck->journal, &entry, err);
}

/* One more read of the rows. Its fingerprints wait on disk, so that only one set is in memory. */
struct reading {
    const struct tier *tier;
    struct key_set named; /* the keys that have had their first row */
    struct spool firsts;  /* as in a journal */
    uint64_t rows;
};

static void restart(void *context) {
    struct reading *reading = context;
    key_set_free(&reading->named);
    spool_clear(&reading->firsts);
    reading->rows = 0;
}

static bool see(void *context, const struct item *item, struct error *err) {
    struct reading *reading = context;
    /* Only a key's first row counts: the row that was written is stale if another now precedes it.
     */
    if (item->kind == ITEM_BAD || !key_set_add(&reading->named, item->key, 0))
        return true;
    reading->rows += item->kind == ITEM_VALUE;
    return item_store(
        &reading->firsts,
        &(struct item){.key = item->key, .fingerprint = fingerprint(reading->tier, item)}, err);
}

static bool read_again(struct source *source, struct spool *journal, struct reading *reading,
                       struct error *err) {
    restart(reading);
    const bool ok = source->kind->read(source, journal, see, restart, reading, err);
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

static bool find_stale(struct source *source, struct spool *entries, struct reading *reading,
                       struct rereading *comparison, struct error *err) {
    struct loop *loop = &source->session->loop;
    if (!read_again(source, entries, reading, err))
        return false;
    key_set_reserve(&comparison->seen, reading->rows);
    return items_visit(&reading->firsts, loop, learn, comparison, err) &&
           items_visit(entries, loop, compare, comparison, err);
}

/* A query tier has to be narrowed to the keys in doubt. */
static bool check_doubts(struct source *source, struct spool *doubts, struct reading *reading,
                         struct rereading *comparison, struct error *err) {
    if (spool_size(doubts) == 0)
        return true;
    if (source->kind->has_entries)
        return find_stale(source, doubts, reading, comparison, err);
    struct sources keyed;
    const bool ok =
        keyed_sources_open(&keyed, &(struct sources){.at = source, .count = 1}, NULL, err) &&
        find_stale(keyed.at, doubts, reading, comparison, err);
    sources_free(&keyed);
    return ok;
}

static bool check_all(struct standby *standby, struct source *source, struct spool *journal,
                      struct reading *reading, struct rereading *comparison, enum churn *churn,
                      struct error *err) {
    struct buffer snapshot = {0};
    const bool is_copy = source->tier->copy.enabled;
    bool ok = (is_copy || (standby_await_replay(standby, source->tier->write.recheck_delay, err) &&
                           repeatable_note_snapshot(source, &snapshot, err))) &&
              find_stale(source, journal, reading, comparison, err);
    /* If every value changed, a third read tells a burst of updates from a query that never repeats
     * itself. */
    if (ok && comparison->same == 0 && reading->rows > 0) {
        comparison->on_stale = NULL;
        ok = redis_drain(source->session->redis, err) &&
             read_again(source, journal, reading, err) &&
             items_visit(&reading->firsts, &source->session->loop, compare, comparison, err);
    }
    if (ok && comparison->same == 0 && reading->rows > 0) {
        bool is_repeatable = true;
        ok = is_copy || repeatable_judge(source, buffer_slice(&snapshot), &is_repeatable, err);
        *churn = MAX(*churn, is_repeatable ? CHURN_OF_ROWS : CHURN_OF_QUERY);
    }
    buffer_free(&snapshot);
    return ok;
}

bool recheck_run(struct recheck *recheck, struct standby *standby, struct source *source,
                 item_handler *on_stale, void *context, struct error *err) {
    struct spool *journal = &recheck->journal;
    if (spool_size(journal) == 0)
        return true;
    struct reading reading = {.tier = source->tier};
    struct rereading comparison = {.on_stale = on_stale, .context = context};
    struct sifting *sifting = &recheck->sifting;
    bool is_narrowed;
    const bool ok =
        untouched_sift(sifting, &recheck->baseline, source, journal, &is_narrowed, err) &&
        (is_narrowed
             ? check_doubts(source, &sifting->doubts, &reading, &comparison, err)
             : check_all(standby, source, journal, &reading, &comparison, &recheck->churn, err));
    untouched_reset(sifting, source->session->pg);
    key_set_free(&comparison.seen);
    spool_free(&reading.firsts);
    spool_clear(journal);
    return ok;
}

void recheck_free(struct recheck *recheck, struct postgres *pg) {
    untouched_reset(&recheck->sifting, pg);
    spool_free(&recheck->journal);
}
