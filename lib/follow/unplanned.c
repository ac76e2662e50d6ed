#include "follow/unplanned.h"

#include "base/log.h"
#include "follow/key_search.h"
#include "compare/key.h"
#include "postgres/catalog.h"
#include "source/keyed.h"
#include "source/source.h"
#include "sql/lexer.h"
#include "store/store.h"
#include "write/changed.h"

/* Asks PostgreSQL about the cells of many entries, and keeps those that pass. The cells come from
 * names in Redis, so one that its column's type refuses is dropped, and is no error. */

enum { BATCH = 5000 };

struct sieve {
    const struct source *source;
    struct buffer sql; /* selects from `u` the number of each entry that passes */
    const char *types[TEMPLATE_MAX_NAMES];
    struct arena arena;
    struct page batch;
    size_t first; /* of the batch's entries that are being asked about */
    struct spool passed;
};

static bool note_pass(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct sieve *sieve = context;
    uint64_t number;
    if (decimal_read(cells[0], BATCH, &number))
        sieve->batch.slots[sieve->first + number - 1].state = KEY_LEFT;
    return true;
}

/* A cell that is refused fails its whole query, so the range is halved until it stands alone. */
static bool ask(struct sieve *sieve, size_t first, size_t count, struct error *err) {
    struct session *session = sieve->source->session;
    struct arrays arrays = {.count = sieve->source->tier->key.name_count};
    const char *params[TEMPLATE_MAX_NAMES];
    for (size_t i = first; i < first + count; i++)
        arrays_add(&arrays, page_item(&sieve->batch, i).parts);
    arrays_close(&arrays, params);
    sieve->first = first;
    struct pg_query query = {.sql = buffer_text(&sieve->sql),
                             .params = params,
                             .param_count = arrays.count,
                             .cell_count = 1,
                             .on_row = note_pass,
                             .context = sieve};
    const bool ok = pg_run(session->pg, &query, err);
    arrays_free(&arrays);
    if (ok || !error_is_about_query(err, &query))
        return ok;
    if (strncmp(query.sqlstate, "22", 2) != 0 && strncmp(query.sqlstate, "23", 2) != 0)
        return source_failure(sieve->source, &query, err);
    *err = (struct error){0};
    return count == 1 || (ask(sieve, first, count / 2, err) &&
                          ask(sieve, first + count / 2, count - count / 2, err));
}

static bool flush(struct sieve *sieve, struct error *err) {
    struct session *session = sieve->source->session;
    const size_t count = sieve->batch.count;
    bool ok = count == 0 ||
              (session_pace(session, &session->row_pacer, count, err) && ask(sieve, 0, count, err));
    for (size_t i = 0; ok && i < count; i++) {
        const struct item entry = page_item(&sieve->batch, i);
        ok = entry.state != KEY_LEFT || item_store(&sieve->passed, &entry, err);
    }
    page_clear(&sieve->batch);
    return ok;
}

static bool add_entry(void *context, const struct item *entry, struct error *err) {
    struct sieve *sieve = context;
    page_add(&sieve->batch, entry);
    return sieve->batch.count < pacer_portion(&sieve->source->session->row_pacer, BATCH) ||
           flush(sieve, err);
}

/* Leaves the statement open for its condition. */
static bool begin(struct sieve *sieve, struct error *err) {
    const struct source *source = sieve->source;
    const size_t count = source->tier->key.name_count;
    buffer_add(&sieve->sql, LITERAL("SELECT u.n FROM unnest("));
    for (size_t i = 0; i < count; i++) {
        struct pg_type type;
        if (!pg_describe_type(source->session->pg, source_key_column(source, i)->oid, false, &type,
                              &sieve->arena, err))
            return false;
        sieve->types[i] = type.name;
        buffer_printf(&sieve->sql, "%s$%zu::text[]", i > 0 ? ", " : "", i + 1);
    }
    buffer_add(&sieve->sql, LITERAL(") WITH ORDINALITY u("));
    for (size_t i = 0; i < count; i++)
        buffer_printf(&sieve->sql, "c%zu, ", i);
    buffer_add(&sieve->sql, LITERAL("n) WHERE "));
    return true;
}

static bool sift(const struct source *source, struct spool *entries,
                 bool (*add_condition)(struct sieve *sieve, struct error *err), struct error *err) {
    struct sieve sieve = {.source = source};
    const bool ok = spool_size(entries) == 0 ||
                    (begin(&sieve, err) && add_condition(&sieve, err) &&
                     items_visit(entries, &source->session->loop, add_entry, &sieve, err) &&
                     flush(&sieve, err));
    spool_free(entries);
    *entries = sieve.passed;
    buffer_free(&sieve.sql);
    arena_free(&sieve.arena);
    page_free(&sieve.batch);
    return ok;
}

static bool add_spelling(struct sieve *sieve, struct error *err) {
    (void)err;
    for (size_t i = 0; i < sieve->source->tier->key.name_count; i++)
        buffer_printf(&sieve->sql, "%slower(concat(u.c%zu::%s)) = lower(u.c%zu)",
                      i > 0 ? " AND " : "", i, sieve->types[i], i);
    return true;
}

/* Keeps the entries whose cells PostgreSQL would spell just so. It asks only if preheat cannot
 * spell their types itself, or the database may lack some of their characters. */
static bool sieve_well_spelled(const struct source *source, struct spool *entries,
                               struct error *err) {
    for (size_t i = 0; i < source->tier->key.name_count; i++)
        if (!type_is_respellable(source_key_column(source, i)->type) ||
            !postgres_is_utf8(source->session->pg))
            return sift(source, entries, add_spelling, err);
    return true;
}

/* Of a key that comes from several tables, the first is asked. */
static bool add_absence(struct sieve *sieve, struct error *err) {
    static const char names_sql[] =
        "SELECT attrelid::regclass, quote_ident(attname) FROM pg_catalog.pg_attribute "
        "WHERE attrelid = ($1::oid[])[1] AND attnum = ($1::oid[])[2]::int";
    const struct source *source = sieve->source;
    struct buffer row = {0};
    uint32_t table = 0;
    bool ok = true;
    for (size_t i = 0; i < source->tier->key.name_count; i++) {
        const struct pg_origin *origin =
            &source->statement.description.origins[source->key_cells[i]];
        if (origin->table == 0 || origin->column <= 0 || (table != 0 && origin->table != table))
            continue;
        ok = pg_fetch(source->session->pg, names_sql,
                      show("{%u,%d}", origin->table, origin->column).text, 2, &row, err);
        if (!ok || row.length == 0)
            break;
        struct slice names[2];
        parts_split(buffer_slice(&row), LENGTH(names), names);
        if (table == 0)
            buffer_printf(&sieve->sql, "NOT EXISTS (SELECT FROM %s t WHERE true", names[0].data);
        table = origin->table;
        buffer_printf(&sieve->sql, " AND t.%s = u.c%zu::%s", names[1].data, i, sieve->types[i]);
    }
    buffer_add(&sieve->sql, table != 0 ? LITERAL(")") : LITERAL("false"));
    buffer_free(&row);
    return ok;
}

/* Keeps the entries that have no row in the table that the key comes from, whatever the tier's
 * query selects of it. It keeps none if the key comes from no table. */
static bool sieve_gone(const struct source *source, struct spool *entries, struct error *err) {
    return source->tier->key.name_count == 0 || sift(source, entries, add_absence, err);
}

/* Keys a second. Each removal may send a reader to the database. */
static const double REMOVAL_RATE = 10000;
enum { KEYS_NAMED = 5 };

struct strays {
    struct session *session;
    const struct sources *sources;
    struct repair_counts *counts;
    bool is_gap;
    struct sources keyed;
    struct transfer transfer;
    struct tier_result *results; /* of that transfer */
    uint64_t *unjudged;          /* by tier, of the keys that were looked up */
    uint64_t foreign;            /* keys that only fit a template */
    uint64_t removed, endless;   /* names, and those that were left for having no TTL */
    struct key_lives lives;
    struct changes changes;
    struct pacer removals;
    struct stray_name name;
    struct buffer scratch;
    size_t count;
    struct stray_keys tiers[];
};

static void on_removed(void *context, uint64_t index, struct slice name, const reply *answer) {
    struct strays *strays = context;
    const struct tier *tier = strays->sources->at[index].tier;
    uint64_t copy;
    if (!store_take_discard(strays->session->redis, tier, answer)) {
        if (strays->endless++ < KEYS_NAMED)
            session_warn(strays->session,
                         "left %s, which has no TTL and may be the only copy; write: {existing: "
                         "overwrite} removes such keys",
                         show_quoted(name).text);
        return;
    }
    if (strays->removed++ < KEYS_NAMED)
        log_line(LOG_INFO, "removed %s, which is not in the plan and may be stale",
                 show_quoted(name).text);
    store_announce(tier, strays->session->redis, name);
    key_copy_split(&name, tier->copies, &copy);
    strays->counts->removed += copy <= 1; /* once for each key */
}

static bool remove_key(struct strays *strays, const struct flow *flow, struct slice key,
                       struct error *err) {
    struct session *session = strays->session;
    const struct store_call call = {
        session->redis, flow->source->tier, key, &strays->scratch,
        .request = {.handler = on_removed, .context = strays, .tag = flow->index, .lasting = true}};
    return session_pace(session, &strays->removals, 1, err) &&
           session_pace(session, &session->key_pacer, tier_copies(call.tier), err) &&
           store_discard(&call, false, err);
}

static bool take_compared(void *context, struct flow *flow, const struct item *item,
                          struct error *err) {
    struct strays *strays = context;
    const struct stray_keys *tier = &strays->tiers[flow->index];
    if (item->state != KEY_CHANGED && item->state != KEY_DUE)
        return true;
    if (item->kind == ITEM_VALUE && item->row_digest != DIGEST_OF_NO_ROW)
        return remove_key(strays, flow, item->key, err);
    const enum stray_fit fit =
        stray_name_read(&strays->name, tier->source, item->key, tier->ids_have_colons);
    if (fit == FIT_DOUBTFUL)
        return true;
    strays->unjudged[flow->index] += fit != FIT_EXACT && !strays->is_gap;
    return (fit != FIT_EXACT && !strays->is_gap) || remove_key(strays, flow, item->key, err);
}

static bool is_foreign(void *context, struct flow *flow, struct slice key, const reply *answer,
                       struct arena *scratch) {
    struct strays *strays = context;
    const bool is_alike = resembles_tier(flow->source, key, answer, &strays->lives, scratch);
    strays->foreign += !is_alike;
    return !is_alike;
}

static bool take_row(void *context, struct flow *flow, const struct item *item, struct error *err) {
    return changes_add(&((struct strays *)context)->changes, flow, item, err);
}

static bool end_tier(void *context, struct flow *flow, struct error *err) {
    (void)flow;
    return changes_flush(&((struct strays *)context)->changes, err);
}

/* The row gives no value, so nothing vouches for what its key holds. */
static bool take_bad_row(struct flow *flow, const struct item *item, struct error *err) {
    return item->key.length == 0 || remove_key(flow->transfer->sink.context, flow, item->key, err);
}

static bool screen_ttls(void *context, struct flow *flow, struct page *page, struct error *err) {
    return key_lives_find(&((struct strays *)context)->lives, flow, page, err);
}

static bool take_rowless(void *context, const struct item *entry, struct error *err) {
    struct flow *flow = context;
    return take_row(flow->transfer->sink.context, flow,
                    &(struct item){ITEM_MISSING, .key = entry->key}, err);
}

static bool count_entry(void *context, const struct item *entry, struct error *err) {
    (void)entry;
    (void)err;
    ++*(uint64_t *)context;
    return true;
}

/* For the keys that no lookup has taken. */
static bool judge_the_rest(struct strays *strays, struct flow *flow, struct error *err) {
    struct stray_keys *tier = &strays->tiers[flow->index];
    struct loop *loop = &strays->session->loop;
    uint64_t all = 0, gone = 0;
    if (!strays->is_gap && !(items_visit(&tier->entries, loop, count_entry, &all, err) &&
                             items_visit(&tier->opaque, loop, count_entry, &all, err) &&
                             sieve_gone(tier->source, &tier->entries, err) &&
                             items_visit(&tier->entries, loop, count_entry, &gone, err)))
        return false;
    const uint64_t unjudged = strays->unjudged[flow->index] + all - gone;
    strays->counts->unjudged += unjudged;
    if (unjudged > 0)
        session_warn(strays->session,
                     "tier %s: its query cannot check %s that Redis holds; each is left until its "
                     "row changes, or a gap in the changes removes them all",
                     show_quoted(slice_of(tier->source->tier->name)).text,
                     show_counted(unjudged, "key").text);
    /* After a gap a row may have come unseen, so even a null marker goes unless it soon ends. */
    strays->lives.marks_lasting_keys = strays->is_gap;
    return items_visit(&tier->entries, loop, take_rowless, flow, err) &&
           (!strays->is_gap || items_visit(&tier->opaque, loop, take_rowless, flow, err)) &&
           changes_flush(&strays->changes, err);
}

static bool add_lookup(void *keyed, const struct item *entry, struct error *err) {
    return keyed_add(keyed, entry, err);
}

static bool prepare_lookups(struct strays *strays, struct error *err) {
    for (size_t i = 0; i < strays->count; i++) {
        struct stray_keys *tier = &strays->tiers[i];
        if (spool_size(&tier->entries) > 0 &&
            !sieve_well_spelled(tier->source, &tier->entries, err))
            return false;
        if (!tier->source->tier->can.finds_any_row)
            continue;
        if (!items_visit(&tier->entries, &strays->session->loop, add_lookup, &strays->keyed.at[i],
                         err))
            return false;
        spool_clear(&tier->entries);
    }
    return true;
}

bool strays_sweep(struct strays *strays, const struct key_set *named, struct error *err) {
    struct session *session = strays->session;
    if (session->redis_settings.proxy) {
        session_warn(session, "redis.proxy rules out SCAN, so a repair reaches only the keys that "
                              "the plan's lists and queries name");
        return true;
    }
    if (!stray_search(session, strays->tiers, strays->count, named, err) ||
        !keyed_sources_open(&strays->keyed, strays->sources, NULL, err) ||
        !prepare_lookups(strays, err))
        return false;
    strays->unjudged = allocate(strays->count, sizeof *strays->unjudged);
    strays->results = allocate(strays->count, sizeof *strays->results);
    transfer_open(&strays->transfer, session, &strays->keyed, strays->results,
                  (struct sink){.take = take_row,
                                .end_tier = end_tier,
                                .judge_bad_row = take_bad_row,
                                .context = strays,
                                .takes_missing = true});
    bool ok = transfer_until(&strays->transfer, 100, err);
    for (size_t i = 0; ok && i < strays->count; i++)
        ok = judge_the_rest(strays, &strays->transfer.flows[i], err);
    if (ok && strays->foreign > 0)
        log_line(LOG_INFO, "left %s whose name fits a tier, but whose value is unlike the tier's",
                 show_counted(strays->foreign, "key").text);
    return ok && redis_drain(session->redis, err);
}

struct strays *strays_create(struct session *session, struct sources *sources, bool is_gap,
                             struct repair_counts *counts) {
    struct strays *strays = allocate(1, sizeof *strays + sources->count * sizeof *strays->tiers);
    *strays = (struct strays){
        session,
        sources,
        counts,
        is_gap,
        .changes = {screen_ttls, take_compared, strays, session, .is_foreign = is_foreign},
        .removals.rate = REMOVAL_RATE,
        .count = sources->count};
    for (size_t i = 0; i < sources->count; i++)
        stray_keys_open(&strays->tiers[i], &sources->at[i]);
    return strays;
}

void strays_free(struct strays *strays) {
    if (strays == NULL)
        return;
    for (size_t i = 0; i < strays->count; i++)
        stray_keys_free(&strays->tiers[i]);
    transfer_close(&strays->transfer);
    free(strays->results);
    free(strays->unjudged);
    sources_free(&strays->keyed);
    changes_free(&strays->changes);
    key_lives_free(&strays->lives);
    stray_name_free(&strays->name);
    buffer_free(&strays->scratch);
    free(strays);
}
