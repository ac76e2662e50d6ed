#include "write/untouched.h"

#include "postgres/scans.h"

#include <limits.h>

enum { SIGNATURE, OLDEST_RUNNING, NEWEST, TABLE, KEY, KEY_TYPE, INDEX, CELLS };
/* A row's transaction number has 32 bits, so it can only be compared with a recent one. */
enum { MOST_TRANSACTIONS = 1000000000 };

/* Gives a row only if the table $1 is an ordinary one on a primary, the first of its columns $2 is
 * unique, and all of those print alike at any time. A change of definition gives its catalog row
 * another xmin. */
static const char INSPECT[] =
    "WITH own AS (SELECT xmin AS version, * FROM pg_attribute WHERE attrelid = $1::oid)"
    " SELECT concat_ws(' ', pg_postmaster_start_time(), c.xmin, c.relfilenode, n.xmin,"
    "  i.indexrelid, ARRAY(SELECT version FROM own ORDER BY attnum), ARRAY(SELECT xmin"
    "   FROM pg_enum WHERE enumtypid IN (SELECT atttypid FROM own) ORDER BY oid)),"
    " pg_snapshot_xmin(pg_current_snapshot()), pg_snapshot_xmax(pg_current_snapshot()),"
    " format('%I.%I', n.nspname, c.relname), quote_ident(k.attname), format_type(k.atttypid, NULL),"
    " i.indexrelid"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " JOIN own k ON k.attnum = ($2::int2[])[1]"
    " JOIN pg_index i ON i.indrelid = c.oid AND i.indkey[0] = k.attnum"
    " WHERE c.oid = $1::oid AND c.relkind = 'r'"
    " AND c.relam = (SELECT oid FROM pg_am WHERE amname = 'heap')"
    " AND NOT c.relhassubclass AND NOT c.relrowsecurity AND NOT pg_is_in_recovery()"
    " AND has_table_privilege(c.oid, 'SELECT')"
    " AND k.atttypid = ANY('{int2,int4,int8,uuid,text,varchar}'::regtype[])"
    " AND i.indisunique AND i.indisvalid AND i.indnkeyatts = 1 AND i.indpred IS NULL"
    " AND i.indcollation[0] = k.attcollation"
    " AND NOT EXISTS (SELECT FROM own JOIN pg_type t ON t.oid = atttypid"
    "  WHERE attnum = ANY($2::int2[]) AND NOT CASE"
    "  WHEN t.typtype = 'e' THEN NOT EXISTS (SELECT FROM pg_cast WHERE castsource = t.oid)"
    "  ELSE t.oid < 10000 AND t.typtype <> 'c' AND t.typname !~ '^_?(reg|aclitem|pg_)' END)"
    " ORDER BY i.indexrelid LIMIT 1";

/* The cells lie in `row`. Their data is NULL if the table does not qualify, or if the query's names
 * have come to mean other columns. */
static bool inspect(const struct baseline *baseline, struct source *source, struct buffer *row,
                    struct slice *cells, struct error *err) {
    const struct pg_description *before = &source->statement.description;
    SCOPED(arena) arena = {0};
    struct pg_description now = {.arena = &arena};
    struct pg_query query = {.sql = INSPECT,
                             .params = baseline->params,
                             .param_count = LENGTH(baseline->params),
                             .cell_count = CELLS,
                             .avoids_jit = true,
                             .into = row};
    const bool ok =
        pg_run(source->session->pg, &query, err) &&
        pg_run(source->session->pg,
               &(struct pg_query){PG_DESCRIBE, source->statement.body, .description = &now}, err);
    if (ok && query.rows > 0 && now.columns.count == before->columns.count &&
        memcmp(now.origins, before->origins, now.columns.count * sizeof *now.origins) == 0)
        parts_split(buffer_slice(row), CELLS, cells);
    return ok;
}

/* Forgives a fault that only means that the server refused our own query, and drops the probe. */
static bool baseline_give_up(struct baseline *baseline, const struct error *fault,
                             struct error *err) {
    if (!pg_has_refused(fault))
        return failure_from(err, fault);
    baseline->probe = NULL;
    return true;
}

/* False unless the query hands on columns of one table as they are. */
static bool set_params(struct baseline *baseline, struct source *source) {
    const struct pg_description *description = &source->statement.description;
    const struct pg_origin key = description->origins[source->key_cells[0]];
    SCOPED(buffer) numbers = {0};
    FOR_EACH (origin, description->origins, description->columns.count) {
        if (origin->table != key.table || origin->column <= 0)
            return false;
        buffer_printf(&numbers, ",%d", origin->column);
    }
    baseline->params[0] = arena_printf(&source->arena, "%u", key.table);
    baseline->params[1] = arena_printf(&source->arena, "{%d%s}", key.column, buffer_text(&numbers));
    return true;
}

/* A subtransaction's number is above its parent's, so one that commits late never counts as old.
 * A frozen row keeps its number, and at worst looks young. Without the index, a probe would
 * compare each row with each key. */
static void write_probes(struct baseline *baseline, const struct slice *cells,
                         struct source *source) {
    struct arena *arena = &source->arena;
    const char *key = cells[KEY].data, *type = cells[KEY_TYPE].data;
    const char *untouched =
        arena_printf(arena,
                     "SELECT pg_catalog.string_agg(%s::text, E'\\n') FROM ONLY %s"
                     " WHERE pg_catalog.age(xmin) > (SELECT pg_catalog.age($2::xid8::xid))"
                     " AND (SELECT indisvalid FROM pg_catalog.pg_index WHERE indexrelid = %s)",
                     key, cells[TABLE].data, cells[INDEX].data);
    if (source->form->is_integer[0])
        baseline->range_probe = arena_printf(
            arena, "%s AND %s BETWEEN ($1::bigint[])[1] AND ($1::bigint[])[2]", untouched, key);
    else if (strcmp(type, "uuid") != 0) /* a key with a line break would pass for two others */
        untouched = arena_printf(arena, "%s AND pg_catalog.strpos(%s, E'\\n') = 0", untouched, key);
    /* The subquery keeps the planner from weighing each key. */
    baseline->probe =
        arena_printf(arena, "%s AND %s = ANY(COALESCE((SELECT $1::%s[])))", untouched, key, type);
}

bool baseline_take(struct baseline *baseline, struct source *source, const struct standby *standby,
                   struct error *err) {
    *baseline = (struct baseline){0};
    const struct tier *tier = source->tier;
    const bool has_read = source_knows_keys(source) ? source->lookups > 0
                                                    : source->stream != NULL || source->is_counted;
    /* Rows may come from a standby that lags behind the server that gave `oldest_running`. */
    const bool may_lag = standby->is_standby || standby->primary != NULL;
    if (has_read || may_lag || tier->key.name_count != 1 || tier->key.lowers ||
        value_takes_many_rows(&tier->value) || !set_params(baseline, source))
        return true;
    SCOPED(buffer) row = {0};
    struct slice cells[CELLS] = {0};
    struct error fault;
    SCOPED(scans) scans = {.query = &source->statement.description};
    if (!scans_find(&scans, source->session->pg, &source->arena, &fault) ||
        !inspect(baseline, source, &row, cells, &fault))
        return baseline_give_up(baseline, &fault, err);
    if (cells[SIGNATURE].data == NULL || scans.count != 1 || !scans.only_filters ||
        scans.unseen_input != NULL)
        return true;
    baseline->signature = arena_slice(&source->arena, cells[SIGNATURE]).data;
    baseline->oldest_running = arena_slice(&source->arena, cells[OLDEST_RUNNING]).data;
    write_probes(baseline, cells, source);
    source->has_unique_keys = true;
    return true;
}

/* Drops the probe if the server or the table's definition has changed since. */
static bool baseline_confirm(struct baseline *baseline, struct source *source, struct error *err) {
    SCOPED(buffer) row = {0};
    struct slice now[CELLS] = {0};
    struct error fault;
    const bool ok =
        inspect(baseline, source, &row, now, &fault) || baseline_give_up(baseline, &fault, err);
    if (ok &&
        (now[SIGNATURE].data == NULL || strcmp(now[SIGNATURE].data, baseline->signature) != 0 ||
         strtoull(now[NEWEST].data, NULL, 10) - strtoull(baseline->oldest_running, NULL, 10) >
             MOST_TRANSACTIONS))
        baseline->probe = NULL;
    return ok;
}

/* A probe returns no values, so it takes several times the keys of a lookup. */
enum { BATCHES_A_PROBE = 4, PROBE_BYTES = 1 << 19, LEAST_PROBED = 50000 };
/* A search of the index for one key costs about as much as stepping over this many. */
enum { STEPS_A_SEARCH = 4 };
/* Beside the writes, entries are marked only in thousands, since each probe is a transaction. */
enum { ENTRIES_A_TURN = 100, LEAST_MARKED = 4000 };

/* Asks for a range of integers instead, if the entries lie close together. */
static bool ask_for_range(struct probing *probing) {
    long long least = LLONG_MAX, most = LLONG_MIN;
    for (size_t i = 0; i < probing->entries.count; i++) {
        const long long key = strtoll(page_item(&probing->entries, i).parts.data, NULL, 10);
        least = MIN(least, key);
        most = MAX(most, key);
    }
    if ((uint64_t)most - (uint64_t)least >= probing->entries.count * STEPS_A_SEARCH)
        return false;
    arrays_add(&probing->keys, slice_of(show("%lld", least).text));
    arrays_add(&probing->keys, slice_of(show("%lld", most).text));
    return true;
}

static bool start(struct probing *probing, const struct baseline *baseline,
                  const struct source *source, struct spool *journal, struct error *err) {
    struct session *session = source->session;
    const size_t most =
        pacer_portion(&session->row_pacer, source->tier->write.batch * BATCHES_A_PROBE);
    while (probing->probed < probing->acknowledged && probing->entries.count < most &&
           probing->entries.bytes.length < PROBE_BYTES) {
        struct item entry;
        if (!item_load(journal, &probing->probed, &entry, err))
            return false;
        page_add(&probing->entries, &entry);
    }
    if (probing->entries.count == 0)
        return true;
    probing->keys.count = 1;
    const bool is_range = baseline->range_probe != NULL && ask_for_range(probing);
    for (size_t i = 0; !is_range && i < probing->entries.count; i++)
        arrays_add(&probing->keys, page_item(&probing->entries, i).parts);
    arrays_close(&probing->keys, probing->params);
    probing->params[1] = baseline->oldest_running;
    probing->query = (struct pg_query){.sql = is_range ? baseline->range_probe : baseline->probe,
                                       .params = probing->params,
                                       .param_count = LENGTH(probing->params),
                                       .cell_count = 1,
                                       .into = &probing->untouched};
    return session_pace(session, &session->row_pacer, probing->entries.count, err) &&
           pg_start(session->pg, &probing->query, err);
}

static bool finish(struct probing *probing, struct postgres *pg, struct error *err) {
    if (probing->entries.count == 0)
        return true;
    if (!pg_finish(pg, &probing->query, err))
        return false;
    SCOPED(key_set) untouched = {0};
    FOR_EACH_PART (key, slice_of(buffer_text(&probing->untouched)), '\n')
        key_set_add(&untouched, key, 0);
    bool ok = true;
    for (size_t i = 0; ok && i < probing->entries.count; i++) {
        const struct item entry = page_item(&probing->entries, i);
        struct slice parts = entry.parts;
        const bool is_clear = entry.fingerprint != DIGEST_OF_NO_ROW &&
                              key_set_has(&untouched, slice_split(&parts, '\0'), 0);
        probing->cleared += is_clear;
        probing->maybe_changed_count += !is_clear;
        ok = is_clear || item_store(&probing->maybe_changed, &entry, err);
    }
    page_clear(&probing->entries);
    arrays_clear(&probing->keys);
    return ok;
}

/* When most rows are young, as under a very long transaction, probing only adds to the work. */
static bool is_futile(const struct probing *probing) {
    return probing->maybe_changed_count > MAX(probing->cleared, LEAST_PROBED);
}

bool untouched_probe_ahead(struct probing *probing, struct baseline *baseline,
                           struct source *source, struct spool *journal, struct error *err) {
    struct session *session = source->session;
    if (baseline->probe == NULL || probing->unmarked++ % ENTRIES_A_TURN != 0 || is_futile(probing))
        return true;
    if (redis_has_answered(session->redis, probing->mark)) {
        probing->acknowledged = probing->marked;
        if (probing->unmarked > LEAST_MARKED) {
            probing->marked = spool_size(journal);
            probing->mark = redis_mark(session->redis);
            probing->unmarked = 1;
        }
    }

    if (probing->query.state == PG_RUNNING || !pg_has_idle_connection(session->pg))
        return true;
    struct error fault;
    return (finish(probing, session->pg, &fault) &&
            start(probing, baseline, source, journal, &fault)) ||
           (baseline_give_up(baseline, &fault, err) && redis_check(session->redis, err));
}

bool untouched_probe_all(struct probing *probing, struct baseline *baseline, struct source *source,
                         struct spool *journal, bool *is_narrowed, struct error *err) {
    *is_narrowed = false;
    if (baseline->probe == NULL)
        return true;
    struct error fault;
    probing->acknowledged = spool_size(journal);
    bool ok;
    while ((ok = finish(probing, source->session->pg, &fault)) && !is_futile(probing) &&
           probing->probed < probing->acknowledged &&
           (ok = start(probing, baseline, source, journal, &fault)))
        continue;
    if (!ok)
        return baseline_give_up(baseline, &fault, err);
    if (is_futile(probing))
        baseline->probe = NULL;
    /* The definition is checked last, so that it is known to have held for every probe. */
    else if (probing->cleared > 0 && !baseline_confirm(baseline, source, err))
        return false;
    *is_narrowed = probing->cleared > 0 && baseline->probe != NULL;
    return true;
}

static bool visit_from(struct spool *entries, uint64_t offset, item_handler *handler, void *context,
                       struct error *err) {
    for (struct item entry; offset < spool_size(entries);)
        if (!item_load(entries, &offset, &entry, err) || !handler(context, &entry, err))
            return false;
    return true;
}

bool untouched_visit_rest(struct probing *probing, const struct baseline *baseline,
                          struct spool *journal, item_handler *handler, void *context,
                          struct error *err) {
    if (baseline->probe == NULL)
        return visit_from(journal, 0, handler, context, err);
    for (size_t i = 0; i < probing->entries.count; i++) {
        const struct item entry = page_item(&probing->entries, i);
        if (!handler(context, &entry, err))
            return false;
    }
    return visit_from(&probing->maybe_changed, 0, handler, context, err) &&
           visit_from(journal, probing->probed, handler, context, err);
}

void untouched_reset(struct probing *probing, struct postgres *pg) {
    pg_abandon(pg, &probing->query);
    page_free(&probing->entries);
    arrays_free(&probing->keys);
    buffer_free(&probing->untouched);
    spool_free(&probing->maybe_changed);
    *probing = (struct probing){0};
}
