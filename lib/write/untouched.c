#include "write/untouched.h"

#include "base/key_set.h"
#include "sql/lexer.h"

#include <limits.h>

/* A probe returns no values, so it takes several times the keys of a lookup. */
enum { BATCHES_A_PROBE = 4, PROBE_BYTES = 1 << 19, FAIR_TRIAL = 50000 };
/* A search of the index for one key costs about as much as stepping over this many. */
enum { STEPS_A_SEARCH = 4 };
/* Beside the writes, entries are marked only in thousands, since each probe is a transaction. */
enum { ENTRIES_A_TURN = 100, LEAST_MARKED = 4000 };

struct probe {
    struct page entries;
    struct arrays keys;
    const char *params[2];
    struct buffer untouched;
    struct pg_query query;
};

static bool keep_answer(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct probe *probe = context;
    probe->untouched.length = 0;
    if (cells[0].data != NULL)
        buffer_add(&probe->untouched, cells[0]);
    return true;
}

/* Asks for a range of integers instead, if the entries lie close together. */
static bool ask_for_range(struct probe *probe) {
    long long least = LLONG_MAX, most = LLONG_MIN;
    for (size_t i = 0; i < probe->entries.count; i++) {
        const long long key = strtoll(page_item(&probe->entries, i).parts.data, NULL, 10);
        least = MIN(least, key);
        most = MAX(most, key);
    }
    if ((uint64_t)most - (uint64_t)least >= probe->entries.count * STEPS_A_SEARCH)
        return false;
    arrays_add(&probe->keys, slice_of(show("%lld", least).text));
    arrays_add(&probe->keys, slice_of(show("%lld", most).text));
    return true;
}

static void choose_query(const struct baseline *baseline, struct probe *probe) {
    const bool is_range = baseline->range_probe != NULL && ask_for_range(probe);
    for (size_t i = 0; !is_range && i < probe->entries.count; i++)
        arrays_add(&probe->keys, page_item(&probe->entries, i).parts);
    arrays_close(&probe->keys, probe->params);
    probe->query.sql = is_range ? baseline->range_probe : baseline->probe;
}

static void open_probes(struct sifting *sifting, const struct baseline *baseline,
                        const struct session *session) {
    if (sifting->probes != NULL)
        return;
    sifting->probe_count = MAX(session->pg_settings.connections, 1);
    sifting->probes = allocate(sifting->probe_count, sizeof *sifting->probes);
    for (struct probe *probe = sifting->probes; probe < sifting->probes + sifting->probe_count;
         probe++)
        *probe = (struct probe){.keys.count = 1,
                                .params[1] = baseline->horizon,
                                .query = {.params = probe->params,
                                          .param_count = LENGTH(probe->params),
                                          .cell_count = 1,
                                          .on_row = keep_answer,
                                          .context = probe}};
}

static bool start(struct sifting *sifting, struct probe *probe, const struct baseline *baseline,
                  const struct source *source, struct spool *journal, struct error *err) {
    struct session *session = source->session;
    const size_t most =
        pacer_portion(&session->row_pacer, source->tier->write.batch * BATCHES_A_PROBE);
    while (sifting->probed < sifting->acknowledged && probe->entries.count < most &&
           probe->entries.bytes.length < PROBE_BYTES) {
        struct item entry;
        if (!item_load(journal, &sifting->probed, &entry, err))
            return false;
        page_add(&probe->entries, &entry);
    }
    if (probe->entries.count == 0)
        return true;
    choose_query(baseline, probe);
    return session_pace(session, &session->row_pacer, probe->entries.count, err) &&
           pg_start(session->pg, &probe->query, err);
}

static bool finish(struct sifting *sifting, struct probe *probe, struct postgres *pg,
                   struct error *err) {
    if (probe->entries.count == 0)
        return true;
    if (!pg_finish(pg, &probe->query, err))
        return false;
    struct key_set untouched = {0};
    key_set_reserve(&untouched, probe->entries.count);
    for (struct slice lines = buffer_slice(&probe->untouched); lines.length > 0;)
        key_set_add(&untouched, slice_split(&lines, '\n'), 0);
    bool ok = true;
    for (size_t i = 0; ok && i < probe->entries.count; i++) {
        const struct item entry = page_item(&probe->entries, i);
        struct slice parts = entry.parts;
        const bool is_clear = entry.fingerprint != DIGEST_OF_NO_ROW &&
                              key_set_has(&untouched, slice_split(&parts, '\0'), 0);
        sifting->cleared += is_clear;
        sifting->doubted += !is_clear;
        ok = is_clear || item_store(&sifting->doubts, &entry, err);
    }
    key_set_free(&untouched);
    page_clear(&probe->entries);
    arrays_clear(&probe->keys);
    return ok;
}

/* When most rows are young, as under a very long transaction, probing only adds to the work. */
static bool is_futile(const struct sifting *sifting) {
    return sifting->doubted > MAX(sifting->cleared, FAIR_TRIAL);
}

bool untouched_sift_ahead(struct sifting *sifting, struct baseline *baseline, struct source *source,
                          struct spool *journal, struct error *err) {
    struct session *session = source->session;
    if (baseline->probe == NULL || sifting->unmarked++ % ENTRIES_A_TURN != 0 || is_futile(sifting))
        return true;
    if (redis_has_answered(session->redis, sifting->mark)) {
        sifting->acknowledged = sifting->marked;
        if (sifting->unmarked > LEAST_MARKED) {
            sifting->marked = spool_size(journal);
            sifting->mark = redis_mark(session->redis);
            sifting->unmarked = 1;
        }
    }
    open_probes(sifting, baseline, session);
    struct probe *probe = &sifting->probes[0];
    if (probe->query.state == PG_RUNNING || !pg_has_idle_connection(session->pg))
        return true;
    struct error fault;
    return (finish(sifting, probe, session->pg, &fault) &&
            start(sifting, probe, baseline, source, journal, &fault)) ||
           (baseline_give_up(baseline, &fault, err) && redis_check(session->redis, err));
}

static bool sift_rest(struct sifting *sifting, const struct baseline *baseline,
                      struct source *source, struct spool *journal, struct error *err) {
    struct postgres *pg = source->session->pg;
    open_probes(sifting, baseline, source->session);
    struct probe *probes = sifting->probes;
    const size_t count = sifting->probe_count;
    sifting->acknowledged = spool_size(journal);
    bool ok = true;
    size_t turn = 0;
    for (; ok && sifting->probed < sifting->acknowledged && !is_futile(sifting); turn++)
        ok = finish(sifting, &probes[turn % count], pg, err) &&
             start(sifting, &probes[turn % count], baseline, source, journal, err);
    const bool has_stopped = is_futile(sifting);
    for (size_t i = 0; ok && i < count; i++)
        ok = finish(sifting, &probes[(turn + i) % count], pg, err);
    if (has_stopped)
        sifting->cleared = 0;
    return ok;
}

bool untouched_sift(struct sifting *sifting, struct baseline *baseline, struct source *source,
                    struct spool *journal, bool *is_narrowed, struct error *err) {
    *is_narrowed = false;
    if (baseline->probe == NULL)
        return true;
    struct error fault;
    if (!sift_rest(sifting, baseline, source, journal, &fault)) {
        if (!baseline_give_up(baseline, &fault, err))
            return false;
        untouched_reset(sifting, source->session->pg);
        return true;
    }
    if (is_futile(sifting))
        baseline->probe = NULL;
    /* The definition is checked last, so that it is known to have held for every probe. */
    else if (sifting->cleared > 0 && !baseline_confirm(baseline, source, err))
        return false;
    *is_narrowed = sifting->cleared > 0 && baseline->probe != NULL;
    return true;
}

static bool visit_from(struct spool *entries, uint64_t offset, item_handler *handler, void *context,
                       struct error *err) {
    for (struct item entry; offset < spool_size(entries);)
        if (!item_load(entries, &offset, &entry, err) || !handler(context, &entry, err))
            return false;
    return true;
}

bool untouched_visit_rest(struct sifting *sifting, const struct baseline *baseline,
                          struct spool *journal, item_handler *handler, void *context,
                          struct error *err) {
    if (baseline->probe == NULL)
        return visit_from(journal, 0, handler, context, err);
    for (const struct probe *probe = sifting->probes;
         probe < sifting->probes + sifting->probe_count; probe++) {
        for (size_t i = 0; i < probe->entries.count; i++) {
            const struct item entry = page_item(&probe->entries, i);
            if (!handler(context, &entry, err))
                return false;
        }
    }
    return visit_from(&sifting->doubts, 0, handler, context, err) &&
           visit_from(journal, sifting->probed, handler, context, err);
}

void untouched_reset(struct sifting *sifting, struct postgres *pg) {
    for (size_t i = 0; i < sifting->probe_count; i++) {
        struct probe *probe = &sifting->probes[i];
        pg_abandon(pg, &probe->query);
        page_free(&probe->entries);
        arrays_free(&probe->keys);
        buffer_free(&probe->untouched);
    }
    free(sifting->probes);
    spool_free(&sifting->doubts);
    *sifting = (struct sifting){0};
}
