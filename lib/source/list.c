/* The source of a tier that has a list. It reads the entries' rows in batches, on every connection
 * at once. A batch is handed on only when its query has succeeded, so a cut-off result is never
 * mistaken for missing rows. */

#include "list/key_list.h"
#include "source/list_spelling.h"
#include "source/request.h"
#include "source/rows.h"

struct loader {
    struct source *source;
    struct key_list list;
    struct skipped skipped;
    struct spelling spelling;
    struct buffer spelled;
    /* For a list that comes from SQL. */
    size_t listed_count;
    size_t cells[TEMPLATE_MAX_NAMES]; /* of each listed placeholder */
    struct spool rows;
};

static bool take_entry(void *context, const struct slice *values, struct place place,
                       struct error *err) {
    struct loader *loader = context;
    const size_t count = loader->source->tier->key.name_count;
    if (loader->source->tier->can.asks_application)
        return request_entry_add(loader->source, values, err);
    loader->spelled.length = 0;
    if (!key_list_spell(&loader->list, values, &loader->spelled, err))
        return false;
    struct slice spelled[TEMPLATE_MAX_NAMES];
    parts_split(buffer_slice(&loader->spelled), count, spelled);
    if (loader->source->total == 0 && has_other_prefix(&loader->source->tier->key, spelled[0]))
        loader->source->odd_entry = arena_slice(&loader->source->arena, spelled[0]);
    if (loader->spelling.sql == NULL)
        return list_entries_add(loader->source, spelled, err);
    /* A failure here is about a whole batch, and must not pass for one skipped entry. */
    return spelling_add(&loader->spelling, spelled, place, err) ||
           key_list_note(&loader->list, place, err);
}

static void forget_listed(void *context) {
    spool_clear(&((struct loader *)context)->rows);
}

static bool keep_row(void *context, const struct slice *cells, struct error *err) {
    struct loader *loader = context;
    struct item row = {.kind = ITEM_ENTRY, .key = LITERAL("")};
    loader->spelled.length = 0;
    for (size_t i = 0; i < loader->listed_count; i++) {
        parts_join(&cells[loader->cells[i]], 1, &loader->spelled);
        if (cells[loader->cells[i]].length == 0) {
            row.kind = ITEM_BAD;
            row.value = LITERAL("hot_keys.query gave a NULL or empty value");
        }
    }
    row.parts = buffer_slice(&loader->spelled);
    return item_store(&loader->rows, &row, err);
}

static bool bind_list_columns(struct loader *loader, const struct columns *columns,
                              struct error *err) {
    const struct template *key = &loader->source->tier->key;
    size_t listed[TEMPLATE_MAX_NAMES];
    const size_t count = loader->listed_count = listed_names(loader->source->tier, listed);
    for (size_t i = 0; i < count && (columns->count > 1 || count > 1); i++) {
        const char *name = key->names[listed[i]];
        if (!columns_find(columns, name, show("the key needs {%s} from hot_keys.query", name).text,
                          &loader->cells[i], err))
            return false;
    }
    return true;
}

static bool take_row(void *context, const struct item *row, struct error *err) {
    struct loader *loader = context;
    const struct tier *tier = loader->source->tier;
    if (row->kind == ITEM_BAD)
        return source_keep(loader->source, row, err);
    struct slice cells[TEMPLATE_MAX_NAMES];
    parts_split(row->parts, loader->listed_count, cells);
    return loader->listed_count == 1
               ? key_list_take_text(&loader->list, cells[0], tier->hot_keys.query.place, err)
               : key_list_take_values(&loader->list, cells, tier->hot_keys.query.place, err);
}

/* The rows wait in a spool, since spelling them may need the connection that reads them. */
static bool read_from_sql(struct loader *loader, struct error *err) {
    struct source *source = loader->source;
    const struct tier *tier = source->tier;
    struct statement statement;
    struct place place;
    if (!statement_prepare(&statement, source->session, &tier->hot_keys.query, &source->arena,
                           &place, err) ||
        !bind_list_columns(loader, &statement.description.columns, err))
        return tier_failure(tier, place, err);
    struct pg_query query = {
        .mode = PG_COPY,
        .sql = arena_printf(&source->arena, "COPY (%s) TO STDOUT", statement.body),
        .cell_count = statement.description.columns.count,
        .on_start = forget_listed,
        .on_row = keep_row,
        .context = loader};
    if (!pg_run(source->session->pg, &query, err))
        return error_is_about_query(err, &query) && tier_failure(tier, place, err);
    return items_visit(&loader->rows, &source->session->loop, take_row, loader, err);
}

static bool read_list(struct source *source, struct problems *problems, struct error *err) {
    SCOPED(buffer) warnings = {0};
    struct loader loader = {.source = source,
                            .list = {source->tier, take_entry, &loader, problems, &loader.skipped,
                                     .types = loader.spelling.types, .warnings = &warnings}};
    const bool is_open = spelling_open(&loader.spelling, source, &loader.list, err);
    loader.list.handler_keeps_top = loader.spelling.sql != NULL;
    source->is_counted =
        is_open && key_list_check_each(&loader.list, err) &&
        (source->tier->hot_keys.query.text != NULL ? read_from_sql(&loader, err)
                                                   : key_list_read(&loader.list, err)) &&
        spelling_flush(&loader.spelling, err);
    session_warn_each(source->session, buffer_slice(&warnings));
    struct error warning;
    if (source->is_counted && key_list_judge_skipped(&loader.list, source->total, &warning))
        session_warn(source->session, "%s", warning.message);
    source->skipped = loader.skipped.count;
    spelling_free(&loader.spelling);
    buffer_free(&loader.spelled);
    spool_free(&loader.rows);
    return source->is_counted;
}

/* The list's problems stay out of the session's, where they would end the job. */
static bool read_faultless_list(struct source *source, struct error *err) {
    SCOPED(problems) problems = {0};
    const bool ok = read_list(source, &problems, err) && problems_check(&problems, err);
    if (!ok || spool_size(&source->items) > 0 || source->tier->allow_empty)
        return ok;
    error_set(err, ERROR_PLAN, "its list is empty");
    return tier_failure(source->tier, (struct place){0}, err);
}

/* A process has one standard input, and can read it once, so its entries stay for the next time. */
static bool load_from_stdin(struct source *source, struct error *err) {
    static struct spool kept;
    static bool is_kept;
    struct session *session = source->session;
    if (is_kept) {
        source->is_counted = items_visit(&kept, &session->loop, source_keep, source, err);
        return source->is_counted && spool_park(&kept, err);
    }
    const size_t known_problems = session->problems->total;
    if (!read_list(source, session->problems, err))
        return false;
    if (session->problems->total > known_problems)
        return true;
    is_kept = items_visit(&source->items, &session->loop, item_store_in, &kept, err);
    return is_kept && spool_park(&kept, err);
}

/* Faults in single entries go to the session's problems, unless it has a good list to use. */
bool list_entries_load(struct source *source, struct error *err) {
    if (source->tier->hot_keys.file != NULL && strcmp(source->tier->hot_keys.file, "-") == 0)
        return load_from_stdin(source, err);
    struct session *session = source->session;
    struct good_lists *lists = session->good_lists;
    if (lists == NULL)
        return read_list(source, session->problems, err);
    struct spool *good = &lists->by_tier[source->tier - session->plan->tiers.at];
    const bool has_good = spool_size(good) > 0;
    if (has_good ? read_faultless_list(source, err) : read_list(source, session->problems, err)) {
        spool_clear(good);
        return items_visit(&source->items, &session->loop, item_store_in, good, err) &&
               spool_park(good, err);
    }
    if (!has_good || err->kind != ERROR_PLAN)
        return false;
    if (lists->fault.kind == ERROR_NONE) {
        lists->fault = *err;
        error_prefix(&lists->fault, "used the last good list");
    }
    source_forget_items(source);
    source->is_counted =
        items_visit(good, &session->loop, source_keep, source, err) && spool_park(good, err);
    return source->is_counted;
}

enum { SMALL_BATCH = 200, BATCH_ENTRY_BYTES = 1 << 20, BATCH_ROW_BYTES = SPOOL_MEMORY * 3 / 4 };

struct lookup_batch {
    struct source *source;
    struct page entries;
    struct groups groups;
    struct arrays arrays;
    const char *params[TEMPLATE_MAX_NAMES];
    struct pg_query query;
};

struct row_lookup {
    struct lookup common;
    size_t most;    /* entries in a batch */
    size_t fitting; /* entries whose rows should stay in memory, going by the last batch */
    struct item entry;
    uint64_t emitted; /* rows of `entry` */
    size_t filling, batch_count;
    struct lookup_batch batches[];
};

static void forget_rows(void *context) {
    groups_forget_rows(&((struct lookup_batch *)context)->groups);
}

static bool file_row(void *context, const struct slice *cells, struct error *err) {
    struct lookup_batch *batch = context;
    const struct item row = row_item(batch->source, cells);
    size_t number;
    const struct slice key = row.key.length > 0 ? row.key : row.parts; /* see find_case_clash */
    const bool ok =
        !groups_find(&batch->groups, key, &number) || groups_add(&batch->groups, number, &row, err);
    buffer_reset(&batch->source->scratch);
    return ok;
}

static struct lookup *open_lookup(struct lookup common) {
    struct source *source = common.source;
    const size_t count = source->session->pg_settings.connections,
                 names = source->tier->key.name_count;
    struct row_lookup *lookup = allocate(1, sizeof *lookup + count * sizeof(struct lookup_batch));
    *lookup = (struct row_lookup){common, .fitting = SIZE_MAX, .batch_count = count};
    /* Under a rate limit batches are small, so that rows are read just before they are written. */
    lookup->most = pacer_portion(&(struct pacer){.rate = source_pace(source, common.pacers)},
                                 source->tier->write.batch);
    FOR_EACH (batch, lookup->batches, count)
        *batch = (struct lookup_batch){.source = source,
                                       .arrays.count = names,
                                       .query = {.params = batch->params,
                                                 .param_count = names,
                                                 .cell_count = source->cell_count,
                                                 .on_start = forget_rows,
                                                 .on_row = file_row,
                                                 .context = batch}};
    return &lookup->common;
}

static void close_lookup(struct lookup *common) {
    struct row_lookup *lookup = (struct row_lookup *)common;
    for (size_t i = 0; i < lookup->batch_count; i++) {
        pg_abandon(lookup->common.source->session->pg, &lookup->batches[i].query);
        page_free(&lookup->batches[i].entries);
        groups_free(&lookup->batches[i].groups);
        arrays_free(&lookup->batches[i].arrays);
    }
}

static bool emit_row(void *context, const struct item *row, struct error *err) {
    struct row_lookup *lookup = context;
    struct item item = *row;
    item.state = lookup->entry.state;
    if (lookup->common.source->tier->key.lowers) /* the row's own spelling may not find it again */
        item.parts = lookup->entry.parts;
    item.earlier_rows = lookup->emitted++;
    return lookup->common.handler(lookup->common.context, &item, err);
}

/* "Ann" has no row in WHERE lower(name) = ANY($1), though its key has one. So the batch is run once
 * more, with such entries in lower case. */
static bool ask_in_lower_case(struct lookup_batch *batch, struct error *err) {
    const struct template *key = &batch->source->tier->key;
    SCOPED(buffer) lowered = {0};
    bool differs = false;
    arrays_clear(&batch->arrays);
    for (size_t i = 0, groups = 0; i < batch->entries.count; i++) {
        const struct item entry = page_item(&batch->entries, i);
        if (entry.group < groups)
            continue;
        const bool has_rows = groups_has_rows(&batch->groups, groups++);
        const struct slice parts =
            has_rows ? entry.parts : key_lower_parts(key, entry.parts, &lowered);
        differs |= !slice_equal(parts, entry.parts);
        arrays_add(&batch->arrays, parts);
    }
    arrays_close(&batch->arrays, batch->params);
    return !differs || pg_run(batch->source->session->pg, &batch->query, err);
}

static bool complete(struct row_lookup *lookup, struct lookup_batch *batch, struct error *err) {
    if (batch->query.state == PG_IDLE)
        return true;
    if (!pg_finish(batch->source->session->pg, &batch->query, err) ||
        (batch->source->tier->key.lowers && !ask_in_lower_case(batch, err)))
        return source_failure(lookup->common.source, &batch->query, err);
    for (size_t i = 0; i < batch->entries.count; i++) {
        lookup->entry = page_item(&batch->entries, i);
        lookup->entry.kind = ITEM_MISSING;
        lookup->emitted = 0;
        const size_t group = lookup->entry.group;
        if (groups_has_rows(&batch->groups, group)
                ? !groups_emit(&batch->groups, group, lookup->common.source, emit_row, lookup, err)
                : !emit_row(lookup, &lookup->entry, err))
            return false;
    }
    lookup->fitting =
        BATCH_ROW_BYTES * batch->entries.count / (spool_size(&batch->groups.rows) + 1) + 1;
    batch->query.state = PG_IDLE;
    page_clear(&batch->entries);
    groups_clear(&batch->groups);
    arrays_clear(&batch->arrays);
    return true;
}

/* Starts the batch that was being filled, and frees the next one by handing on its rows. */
static bool submit(struct row_lookup *lookup, struct error *err) {
    struct source *source = lookup->common.source;
    struct session *session = source->session;
    struct lookup_batch *batch = &lookup->batches[lookup->filling];
    if (batch->entries.count > 0) {
        arrays_close(&batch->arrays, batch->params);
        source->lookups++;
        batch->query.sql = source->sql;
        batch->query.kept_as = batch->entries.count <= SMALL_BATCH ? source->kept_as : 0;
        batch->query.expected = &source->statement.description;
        if (!session_pace(session, lookup->common.pacers.rows, batch->groups.count, err) ||
            !pg_start(session->pg, &batch->query, err))
            return false;
    }
    lookup->filling = (lookup->filling + 1) % lookup->batch_count;
    return complete(lookup, &lookup->batches[lookup->filling], err);
}

static bool has_other_spelling(const struct lookup_batch *batch, const struct item *entry) {
    size_t group;
    if (!groups_find(&batch->groups, entry->key, &group))
        return false;
    size_t first = group;
    while (page_item(&batch->entries, first).group != group)
        first++;
    return !slice_equal(page_item(&batch->entries, first).parts, entry->parts);
}

static bool add_entry(struct lookup *common, const struct item *entry, struct error *err) {
    struct row_lookup *lookup = (struct row_lookup *)common;
    /* A batch asks for each key once, but "Bob" may have no row while "bob" has one. */
    if (lookup->common.source->tier->key.lowers &&
        has_other_spelling(&lookup->batches[lookup->filling], entry) && !submit(lookup, err))
        return false;
    struct lookup_batch *batch = &lookup->batches[lookup->filling];
    const size_t known = batch->groups.count;
    struct item filed = *entry;
    filed.group = groups_open(&batch->groups, entry->key);
    if (filed.group == known) /* ask once, or a join would give each row twice */
        arrays_add(&batch->arrays, entry->parts);
    page_add(&batch->entries, &filed);
    const size_t full = MIN(lookup->most, lookup->fitting);
    return (batch->entries.count < full && batch->entries.bytes.length < BATCH_ENTRY_BYTES) ||
           submit(lookup, err);
}

static bool flush(struct lookup *common, struct error *err) {
    struct row_lookup *lookup = (struct row_lookup *)common;
    for (size_t i = 0; i < lookup->batch_count; i++)
        if (!submit(lookup, err))
            return false;
    return true;
}

static bool load(struct source *source, struct error *err) {
    return row_item_bind(source, err) && list_entries_load(source, err) &&
           spool_park(&source->items, err);
}

const struct source_kind list_source = {.serves = tier_has_list,
                                        .load = load,
                                        .lookup_open = open_lookup,
                                        .lookup_add = add_entry,
                                        .lookup_flush = flush,
                                        .lookup_close = close_lookup};
