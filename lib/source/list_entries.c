#include "source/list_entries.h"

#include "list/skipped.h"
#include "source/list_spelling.h"

struct loader {
    struct source *source;
    struct key_list list;
    struct skipped skipped;
    struct spelling spelling;
    struct buffer spelled;
    /* For a list that comes from SQL. */
    size_t cells[TEMPLATE_MAX_NAMES];
    struct spool rows;
};

static bool take_entry(void *context, const struct slice *values, struct place place,
                       struct error *err) {
    struct loader *loader = context;
    const size_t count = loader->source->tier->key.name_count;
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

static void forget_rows(void *context) {
    spool_clear(&((struct loader *)context)->rows);
}

static bool keep_row(void *context, const struct slice *cells, struct error *err) {
    struct loader *loader = context;
    const struct template *key = &loader->source->tier->key;
    struct item row = {.kind = ITEM_ENTRY, .key = LITERAL("")};
    loader->spelled.length = 0;
    for (size_t i = 0; i < key->name_count; i++) {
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
    for (size_t i = 0; i < key->name_count && (columns->count > 1 || key->name_count > 1); i++)
        if (!columns_find(columns, key->names[i],
                          show("the key needs {%s} from hot_keys.query", key->names[i]).text,
                          &loader->cells[i], err))
            return false;
    return true;
}

static bool take_row(void *context, const struct item *row, struct error *err) {
    struct loader *loader = context;
    const struct tier *tier = loader->source->tier;
    if (row->kind == ITEM_BAD)
        return source_keep(loader->source, row, err);
    struct slice values[TEMPLATE_MAX_NAMES];
    parts_split(row->parts, tier->key.name_count, values);
    return tier->key.name_count == 1
               ? key_list_take_text(&loader->list, values[0], tier->hot_keys.query.place, err)
               : key_list_take_values(&loader->list, values, tier->hot_keys.query.place, err);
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
        .on_start = forget_rows,
        .on_row = keep_row,
        .context = loader};
    if (!pg_run(source->session->pg, &query, err))
        return error_is_about_query(err, &query) && tier_failure(tier, place, err);
    return items_visit(&loader->rows, &source->session->loop, take_row, loader, err);
}

static bool read_list(struct source *source, struct problems *problems, struct error *err) {
    struct loader loader = {.source = source,
                            .list = {source->tier, take_entry, &loader, problems, &loader.skipped,
                                     .types = loader.spelling.types}};
    const bool is_open = spelling_open(&loader.spelling, source, &loader.list, err);
    loader.list.handler_keeps_top = loader.spelling.sql != NULL;
    source->is_counted =
        is_open &&
        (source->tier->hot_keys.query.text != NULL ? read_from_sql(&loader, err)
                                                   : key_list_read(&loader.list, err)) &&
        spelling_flush(&loader.spelling, err);
    struct error warning;
    if (source->is_counted && key_list_judge_skipped(&loader.list, source->total, &warning))
        session_warn(source->session, "%s", warning.message);
    source->skipped = loader.skipped.count;
    spelling_free(&loader.spelling);
    buffer_free(&loader.spelled);
    spool_free(&loader.rows);
    return source->is_counted;
}

static bool store_entry(void *context, const struct item *entry, struct error *err) {
    return item_store(context, entry, err);
}

/* The list's problems stay out of the session's, where they would end the job. */
static bool read_faultless_list(struct source *source, struct error *err) {
    struct problems problems = {0};
    const bool ok = read_list(source, &problems, err) && problems_check(&problems, err);
    problems_free(&problems);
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
    is_kept = items_visit(&source->items, &session->loop, store_entry, &kept, err);
    return is_kept && spool_park(&kept, err);
}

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
        return items_visit(&source->items, &session->loop, store_entry, good, err) &&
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
