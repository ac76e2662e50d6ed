#include "follow/unplanned.h"

#include "base/log.h"
#include "compare/key.h"
#include "follow/key_search.h"
#include "source/keyed.h"
#include "store/store.h"
#include "write/changed.h"

/* Asks PostgreSQL about the cells of many entries, and keeps those that pass. The cells come from
 * names in Redis, so one that its column's type refuses is dropped, and is no error. */

enum { BATCH = 5000 };

struct cell_check {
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
    struct cell_check *cell_check = context;
    uint64_t number;
    if (decimal_read(cells[0], BATCH, &number))
        cell_check->batch.slots[cell_check->first + number - 1].state = KEY_LEFT;
    return true;
}

/* A cell that is refused fails its whole query, so the range is halved until it stands alone. */
static bool ask(struct cell_check *cell_check, size_t from, size_t to, struct error *err) {
    const struct pg_query query = {.sql = buffer_text(&cell_check->sql),
                                   .param_count = cell_check->source->tier->key.name_count,
                                   .cell_count = 1,
                                   .on_row = note_pass,
                                   .context = cell_check};
    const size_t middle = (from + to) / 2;
    bool is_refused;
    cell_check->first = from;
    return keyed_ask(cell_check->source, &cell_check->batch, from, to, query, &is_refused, err) ||
           (is_refused && recovered(err) &&
            (middle == from ||
             (ask(cell_check, from, middle, err) && ask(cell_check, middle, to, err))));
}

static bool flush(struct cell_check *cell_check, struct error *err) {
    struct session *session = cell_check->source->session;
    const size_t count = cell_check->batch.count;
    bool ok = count == 0 || (session_pace(session, &session->row_pacer, count, err) &&
                             ask(cell_check, 0, count, err));
    for (size_t i = 0; ok && i < count; i++) {
        const struct item entry = page_item(&cell_check->batch, i);
        ok = entry.state != KEY_LEFT || item_store(&cell_check->passed, &entry, err);
    }
    page_clear(&cell_check->batch);
    return ok;
}

static bool add_entry(void *context, const struct item *entry, struct error *err) {
    struct cell_check *cell_check = context;
    page_add(&cell_check->batch, entry);
    return cell_check->batch.count <
               pacer_portion(&cell_check->source->session->row_pacer, BATCH) ||
           flush(cell_check, err);
}

/* Leaves the statement open for its condition. */
static bool begin(struct cell_check *cell_check, struct error *err) {
    const struct source *source = cell_check->source;
    const size_t count = source->tier->key.name_count;
    buffer_add(&cell_check->sql, LITERAL("SELECT u.n FROM unnest("));
    for (size_t i = 0; i < count; i++) {
        struct pg_type type;
        if (!pg_describe_type(source->session->pg, source_key_column(source, i)->oid, false, &type,
                              &cell_check->arena, err))
            return false;
        cell_check->types[i] = type.name;
        buffer_printf(&cell_check->sql, "%s$%zu::text[]", i > 0 ? ", " : "", i + 1);
    }
    buffer_add(&cell_check->sql, LITERAL(") WITH ORDINALITY u("));
    for (size_t i = 0; i < count; i++)
        buffer_printf(&cell_check->sql, "c%zu, ", i);
    buffer_add(&cell_check->sql, LITERAL("n) WHERE "));
    return true;
}

static bool keep_passing(const struct source *source, struct spool *entries,
                         bool (*add_condition)(struct cell_check *cell_check, struct error *err),
                         struct error *err) {
    struct cell_check cell_check = {.source = source};
    const bool ok = spool_size(entries) == 0 ||
                    (begin(&cell_check, err) && add_condition(&cell_check, err) &&
                     items_visit(entries, &source->session->loop, add_entry, &cell_check, err) &&
                     flush(&cell_check, err));
    spool_free(entries);
    *entries = cell_check.passed;
    buffer_free(&cell_check.sql);
    arena_free(&cell_check.arena);
    page_free(&cell_check.batch);
    return ok;
}

static bool add_spelling(struct cell_check *cell_check, struct error *err) {
    (void)err;
    for (size_t i = 0; i < cell_check->source->tier->key.name_count; i++)
        buffer_printf(&cell_check->sql, "%slower(concat(u.c%zu::%s)) = lower(u.c%zu)",
                      i > 0 ? " AND " : "", i, cell_check->types[i], i);
    return true;
}

/* Keeps the entries whose cells PostgreSQL would spell just so. It asks only if preheat cannot
 * spell their types itself, or the database may lack some of their characters. */
static bool keep_well_spelled(const struct source *source, struct spool *entries,
                              struct error *err) {
    for (size_t i = 0; i < source->tier->key.name_count; i++)
        if (!type_is_respellable(source_key_column(source, i)->type) ||
            !postgres_is_utf8(source->session->pg))
            return keep_passing(source, entries, add_spelling, err);
    return true;
}

/* Of a key that comes from several tables, the first is asked. */
static bool add_absence(struct cell_check *cell_check, struct error *err) {
    const struct source *source = cell_check->source;
    struct table_facts table = {0};
    for (size_t i = 0; i < source->tier->key.name_count; i++) {
        const struct pg_origin origin = source->statement.description.origins[source->key_cells[i]];
        if (table.columns == NULL && origin.column > 0) {
            if (!table_facts_load(source->session->pg, NULL, origin.table, &table,
                                  &cell_check->arena, err))
                return false;
            buffer_printf(&cell_check->sql, "NOT EXISTS (SELECT FROM %s t WHERE true",
                          table.oid != 0 ? table.name.sql : "(SELECT)");
        }
        FOR_EACH (column, table.columns, table.column_count)
            if (origin.table == table.oid && origin.column == column->number)
                buffer_printf(&cell_check->sql, " AND t.%s = u.c%zu::%s", column->sql, i,
                              cell_check->types[i]);
    }
    buffer_add(&cell_check->sql, table.columns != NULL ? LITERAL(")") : LITERAL("false"));
    return true;
}

/* Keeps the entries that have no row in the table that the key comes from, whatever the tier's
 * query selects of it. It keeps none if the key comes from no table. */
static bool keep_gone(const struct source *source, struct spool *entries, struct error *err) {
    return source->tier->key.name_count == 0 || keep_passing(source, entries, add_absence, err);
}

/* Keys a second. Each removal may send a reader to the database. */
static const double REMOVAL_RATE = 10000;
enum { KEYS_NAMED = 5 };

struct unplanned {
    struct session *session;
    const struct sources *sources;
    struct repair_counts *counts;
    bool is_gap;
    struct sources keyed;
    struct transfer transfer;
    uint64_t foreign;          /* keys that only fit a template */
    uint64_t removed, endless; /* names, and those that were left for having no TTL */
    struct key_lives lives;
    struct changes changes;
    struct pacer removals;
    struct found_name name;
    struct buffer scratch;
    struct found_keys *tiers;
};

static void on_removed(const struct request *request, const reply *answer) {
    const struct slice name = request->key;
    struct unplanned *unplanned = request->context;
    const bool is_gone =
        store_take_discard(unplanned->session->redis, unplanned->sources->at[request->tag].tier,
                           name, answer, &unplanned->counts->removed);
    if (is_gone && unplanned->removed++ < KEYS_NAMED)
        log_line(LOG_INFO, "removed %s, which is not in the plan and may be stale",
                 show_quoted(name).text);
    if (!is_gone && unplanned->endless++ < KEYS_NAMED)
        session_warn(unplanned->session,
                     "left %s, which has no TTL and may be the only copy; write: {existing: "
                     "overwrite} removes such keys",
                     show_quoted(name).text);
}

static bool remove_key(struct unplanned *unplanned, const struct tier_progress *progress,
                       struct slice key, struct error *err) {
    struct session *session = unplanned->session;
    const struct store_call call = {
        session->redis, progress->source->tier, key, &unplanned->scratch,
        .request = {
            .handler = on_removed, .context = unplanned, .tag = progress->index, .lasting = true}};
    return session_pace(session, &unplanned->removals, 1, err) &&
           session_pace(session, &session->key_pacer, tier_copies(call.tier), err) &&
           store_remove(&call, true, err);
}

static bool take_compared(void *context, struct tier_progress *progress, const struct item *item,
                          struct error *err) {
    struct unplanned *unplanned = context;
    struct found_keys *tier = &unplanned->tiers[progress->index];
    if (item->state != KEY_CHANGED && item->state != KEY_DUE)
        return true;
    if (item->kind == ITEM_VALUE && item->row_digest != DIGEST_OF_NO_ROW)
        return remove_key(unplanned, progress, item->key, err);
    const enum name_fit fit =
        found_name_read(&unplanned->name, tier->source, item->key, tier->ids_have_colons);
    if (fit == FIT_DOUBTFUL && !unplanned->is_gap)
        return true;
    tier->unjudged += fit != FIT_EXACT && !unplanned->is_gap;
    return (fit != FIT_EXACT && !unplanned->is_gap) ||
           remove_key(unplanned, progress, item->key, err);
}

static bool is_foreign(void *context, struct tier_progress *progress, struct slice key,
                       const reply *answer, struct arena *scratch) {
    struct unplanned *unplanned = context;
    bool is_alike = looks_like_tier(progress->source, key, answer, &unplanned->lives, scratch);
    /* The only rows whose ids had colons may have gone in a gap. Their values still have those ids.
     */
    if (found_name_read(&unplanned->name, progress->source, key,
                        unplanned->tiers[progress->index].ids_have_colons) == FIT_DOUBTFUL)
        FOR_EACH (cell, unplanned->name.cells, progress->source->tier->key.name_count)
            is_alike &= slice_find(reply_text(answer), *cell) != NULL;
    unplanned->foreign += !is_alike;
    return !is_alike;
}

static bool take_row(void *context, struct tier_progress *progress, const struct item *item,
                     struct error *err) {
    return changes_add(&((struct unplanned *)context)->changes, progress, item, err);
}

static bool end_tier(void *context, struct tier_progress *progress, struct error *err) {
    (void)progress;
    return changes_flush(&((struct unplanned *)context)->changes, err);
}

/* The row gives no value, so nothing vouches for what its key holds. */
static bool take_bad_row(struct tier_progress *progress, const struct item *item,
                         struct error *err) {
    return item->key.length == 0 ||
           remove_key(progress->transfer->sink.context, progress, item->key, err);
}

static bool screen_ttls(void *context, struct tier_progress *progress, struct page *page,
                        struct error *err) {
    return key_lives_find(&((struct unplanned *)context)->lives, progress, page, err);
}

static bool take_rowless(void *context, const struct item *entry, struct error *err) {
    struct tier_progress *progress = context;
    return take_row(progress->transfer->sink.context, progress,
                    &(struct item){ITEM_MISSING, .key = entry->key}, err);
}

static bool count_entry(void *context, const struct item *entry, struct error *err) {
    (void)entry;
    (void)err;
    ++*(uint64_t *)context;
    return true;
}

/* For the keys that no lookup has taken. */
static bool judge_the_rest(struct unplanned *unplanned, struct tier_progress *progress,
                           struct error *err) {
    struct found_keys *tier = &unplanned->tiers[progress->index];
    struct loop *loop = &unplanned->session->loop;
    uint64_t all = 0, gone = 0;
    if (!unplanned->is_gap && !(items_visit(&tier->entries, loop, count_entry, &all, err) &&
                                items_visit(&tier->opaque, loop, count_entry, &all, err) &&
                                keep_gone(tier->source, &tier->entries, err) &&
                                items_visit(&tier->entries, loop, count_entry, &gone, err)))
        return false;
    const uint64_t unjudged = tier->unjudged + all - gone;
    unplanned->counts->unjudged += unjudged;
    if (unjudged > 0)
        session_warn(unplanned->session,
                     "tier %s: its query cannot check %s that Redis holds; each is left until its "
                     "row changes, or a gap in the changes removes them all",
                     show_quoted(slice_of(tier->source->tier->name)).text,
                     show_counted(unjudged, "key").text);
    /* After a gap a row may have come unseen, so even a null marker goes unless it soon ends. */
    unplanned->lives.marks_lasting_keys = unplanned->is_gap;
    return items_visit(&tier->entries, loop, take_rowless, progress, err) &&
           (!unplanned->is_gap || items_visit(&tier->opaque, loop, take_rowless, progress, err)) &&
           changes_flush(&unplanned->changes, err);
}

static bool add_lookup(void *keyed, const struct item *entry, struct error *err) {
    return keyed_add(keyed, entry, err);
}

static bool prepare_lookups(struct unplanned *unplanned, struct error *err) {
    for (size_t i = 0; i < unplanned->sources->count; i++) {
        struct found_keys *tier = &unplanned->tiers[i];
        if (spool_size(&tier->entries) > 0 && !keep_well_spelled(tier->source, &tier->entries, err))
            return false;
        if (!tier->source->tier->can.finds_any_row)
            continue;
        if (!items_visit(&tier->entries, &unplanned->session->loop, add_lookup,
                         &unplanned->keyed.at[i], err))
            return false;
        spool_clear(&tier->entries);
    }
    return true;
}

static bool judge_all(struct unplanned *unplanned, struct tier_result *results, struct error *err) {
    transfer_open(&unplanned->transfer, unplanned->session, &unplanned->keyed, results,
                  (struct sink){.take = take_row,
                                .end_tier = end_tier,
                                .judge_bad_row = take_bad_row,
                                .context = unplanned,
                                .takes_missing = true});
    bool ok = transfer_until(&unplanned->transfer, 100, err);
    for (size_t i = 0; ok && i < unplanned->sources->count; i++)
        ok = judge_the_rest(unplanned, &unplanned->transfer.tiers[i], err);
    if (ok && unplanned->foreign > 0)
        log_line(LOG_INFO, "left %s whose name fits a tier, but whose value is unlike the tier's",
                 show_counted(unplanned->foreign, "key").text);
    return ok && redis_drain(unplanned->session->redis, err);
}

static void unplanned_free(struct unplanned *unplanned) {
    FOR_EACH (tier, unplanned->tiers, unplanned->sources->count)
        found_keys_free(tier);
    transfer_close(&unplanned->transfer);
    sources_free(&unplanned->keyed);
    changes_free(&unplanned->changes);
    key_lives_free(&unplanned->lives);
    found_name_free(&unplanned->name);
    buffer_free(&unplanned->scratch);
}

bool unplanned_remove(const struct writer *writer, const struct apply *apply, bool is_gap,
                      struct repair_counts *counts, struct error *err) {
    struct session *session = writer->session;
    const size_t count = writer->sources->count;
    if (session->redis_settings.proxy) {
        session_warn(session, "redis.proxy rules out SCAN, so a repair reaches only the keys that "
                              "the plan's lists and queries name");
        return true;
    }
    SCOPED(arena) arena = {0};
    SCOPED(unplanned) unplanned = {
        session,
        writer->sources,
        counts,
        is_gap,
        .changes = {screen_ttls, take_compared, &unplanned, session, .is_foreign = is_foreign},
        .removals.rate = REMOVAL_RATE,
        .tiers = arena_allocate(&arena, count, sizeof(struct found_keys))};
    for (size_t i = 0; i < count; i++)
        unplanned.tiers[i] = (struct found_keys){
            &writer->sources->at[i], apply_has_seen_colons(apply, i), .takes_doubtful = is_gap};
    return (key_search_run(session, unplanned.tiers, count, &writer->transfer.named_keys, err) &&
            keyed_sources_open(&unplanned.keyed, writer->sources, NULL, err) &&
            prepare_lookups(&unplanned, err) &&
            judge_all(&unplanned, arena_allocate(&arena, count, sizeof(struct tier_result)),
                      err)) ||
           session_end_requests(session, err);
}
