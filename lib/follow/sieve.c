#include "follow/sieve.h"

#include "postgres/catalog.h"
#include "source/keyed_lookup.h"
#include "sql/lexer.h"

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

bool sieve_well_spelled(const struct source *source, struct spool *entries, struct error *err) {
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

bool sieve_gone(const struct source *source, struct spool *entries, struct error *err) {
    return source->tier->key.name_count == 0 || sift(source, entries, add_absence, err);
}
