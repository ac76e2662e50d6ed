#include "job/recheck.h"

#include "base/key_set.h"
#include "core/digest.h"
#include "job/lookup.h"
#include "job/scan.h"
#include "postgres/catalog.h"

enum { NO_ROW = 1, ITEMS_A_POLL = 4096 };

bool recheck_open(struct recheck *recheck, struct session *session, struct error *err) {
    *recheck = (struct recheck){session, .primary_settings = session->pg_settings};
    recheck->primary_settings.connections = 1;
    if (!pg_is_standby(session->pg, &recheck->is_standby, err))
        return false;
    if (!recheck->is_standby)
        return true;
    if (!setting_get(&session->plan->postgres.primary_url, &recheck->primary_settings.url, err))
        return false;
    if (recheck->primary_settings.url == NULL) {
        session_warn(
            session,
            "PostgreSQL is a standby and there is no postgres.primary_url, so write.recheck is "
            "right only if replay lags by less than write.recheck_delay");
        return true;
    }
    recheck->primary = postgres_open(&recheck->primary_settings, &session->loop, err);
    return recheck->primary != NULL && pg_check_primary(session->pg, recheck->primary, err);
}

void recheck_close(struct recheck *recheck) {
    postgres_close(recheck->primary);
    recheck->primary = NULL;
}

static uint64_t fingerprint(const struct tier *tier, const struct item *item) {
    return item->kind == ITEM_MISSING ? NO_ROW
                                      : digest_value(tier->value.format, item->value, item->words);
}

bool recheck_note(struct spool *journal, const struct tier *tier, const struct item *item,
                  struct error *err) {
    const struct item entry = {.kind = ITEM_ENTRY,
                               .key = item->key,
                               .parts = item->parts,
                               .note = fingerprint(tier, item)};
    return item_store(journal, &entry, err);
}

struct reading {
    const struct tier *tier;
    struct key_set seen;  /* each key, salted with its fingerprint */
    struct key_set named; /* the keys that have had their first row */
    uint64_t rows, repeated;
    bool is_comparing; /* with `seen`, in place of adding to it */
};

static void restart(void *context) {
    struct reading *reading = context;
    if (!reading->is_comparing)
        key_set_free(&reading->seen);
    key_set_free(&reading->named);
    reading->rows = reading->repeated = 0;
}

static bool see(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct reading *reading = context;
    /* The first row wins, so the one that was written may still be there, but outranked. */
    if (item->kind == ITEM_BAD || !key_set_add(&reading->named, item->key, 0))
        return true;
    reading->rows += item->kind == ITEM_VALUE;
    if (reading->is_comparing)
        reading->repeated +=
            key_set_has(&reading->seen, item->key, fingerprint(reading->tier, item));
    else
        key_set_add(&reading->seen, item->key, fingerprint(reading->tier, item));
    return true;
}

static bool read_again(struct source *source, struct spool *journal, struct reading *reading,
                       struct error *err) {
    if (!tier_has_list(source->tier))
        return scan_all(source, see, restart, reading, err);
    struct lookup *lookup = lookup_create(source, see, reading);
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < spool_size(journal);) {
        struct item entry;
        ok = item_load(journal, &offset, &entry, err) && lookup_add(lookup, &entry, err);
    }
    ok = ok && lookup_flush(lookup, err);
    lookup_free(lookup);
    return ok;
}

bool recheck_await_replay(struct recheck *recheck, double delay, struct error *err) {
    struct session *session = recheck->session;
    if (recheck->primary != NULL)
        return pg_await_replay(session->pg, recheck->primary, &session->loop,
                               session->plan->retry.timeout, err);
    return !recheck->is_standby || loop_sleep(&session->loop, delay, err);
}

/* Every value changed. A third read tells a burst of updates from a query that never repeats
 * itself. */
static bool check_stable(struct source *source, struct spool *journal, struct reading *reading,
                         bool *never_repeats, struct error *err) {
    reading->is_comparing = true;
    restart(reading);
    if (!redis_drain(source->session->redis, err) || !read_again(source, journal, reading, err))
        return false;
    *never_repeats |= reading->rows > 0 && reading->repeated == 0;
    return true;
}

bool recheck_run(struct recheck *recheck, struct source *source, struct spool *journal,
                 item_handler *on_stale, void *context, bool *never_repeats, struct error *err) {
    if (spool_size(journal) == 0)
        return true;
    struct reading reading = {.tier = source->tier};
    bool ok = recheck_await_replay(recheck, source->tier->write.recheck_delay, err) &&
              read_again(source, journal, &reading, err);
    uint64_t fresh = 0;
    for (uint64_t offset = 0; ok && offset < spool_size(journal);) {
        struct item entry;
        ok = item_load(journal, &offset, &entry, err);
        if (ok && !key_set_has(&reading.seen, entry.key, entry.note))
            ok = on_stale(context, &entry, err);
        else if (ok && ++fresh % ITEMS_A_POLL == 0)
            ok = loop_wait(&recheck->session->loop, 0, err);
    }
    ok = ok && (fresh > 0 || reading.rows == 0 ||
                check_stable(source, journal, &reading, never_repeats, err));
    key_set_free(&reading.seen);
    key_set_free(&reading.named);
    spool_clear(journal);
    return ok;
}
