#include "postgres/catalog.h"

#include "base/text.h"
#include "key/template.h"

static const double REPLAY_POLL = 0.01, ASYNC_COMMIT_DELAY = 0.7;

bool pg_describe_type(struct postgres *pg, uint32_t oid, bool element, struct pg_type *type,
                      struct arena *arena, struct error *err) {
    static const char sql[] = "SELECT t.typcategory = 'A', t.oid, format_type(t.oid, -1), "
                              "t.typelem, format_type(t.typelem, -1) "
                              "FROM pg_catalog.pg_type t WHERE t.oid = $1";
    SCOPED(buffer) row = {0};
    const bool ok = pg_fetch(pg, sql, show("%u", oid).text, 5, &row, err);
    struct slice cells[5];
    parts_split(buffer_slice(&row), LENGTH(cells), cells);
    const struct slice *described = element ? &cells[3] : &cells[1];
    *type = (struct pg_type){arena_copy(arena, described[1].data, described[1].length),
                             pg_column_type((uint32_t)strtoul(described[0].data, NULL, 10)),
                             slice_equal(cells[0], LITERAL("t"))};
    return ok;
}

/* Reads one row of up to two numbers; NULL is NAN. */
static bool fetch_figures(struct postgres *pg, const char *sql, const char *parameter, size_t count,
                          double *figures, struct error *err) {
    SCOPED(buffer) row = {0};
    const bool ok = pg_fetch(pg, sql, parameter, count, &row, err);
    struct slice rest = buffer_slice(&row);
    for (size_t i = 0; i < count; i++) {
        const struct slice cell = slice_split(&rest, '\0');
        figures[i] = cell.length > 0 ? strtod(cell.data, NULL) : (double)NAN;
    }
    return ok;
}

bool pg_measure_load(struct postgres *pg, struct pg_load *load, struct error *err) {
    /* Another role's session shows with no backend_type unless we have pg_read_all_stats. */
    static const char sql[] = "SELECT (SELECT CASE WHEN NOT bool_or(backend_type IS NULL AND datid "
                              "IS NOT NULL AND usesysid IS NOT NULL)"
                              " THEN count(*) FILTER (WHERE state = 'active' AND backend_type = "
                              "'client backend' AND pid <> pg_backend_pid()) END"
                              " FROM pg_catalog.pg_stat_activity),"
                              " (SELECT xact_commit + xact_rollback FROM "
                              "pg_catalog.pg_stat_database WHERE datname = current_database())";
    double figures[2];
    const bool ok = fetch_figures(pg, sql, NULL, LENGTH(figures), figures, err);
    *load = (struct pg_load){figures[0], figures[1]};
    return ok;
}

bool pg_is_standby(struct postgres *pg, bool *is_standby, struct error *err) {
    double answer;
    const bool ok = fetch_figures(pg, "SELECT pg_is_in_recovery()::int", NULL, 1, &answer, err);
    *is_standby = answer > 0;
    return ok;
}

/* Leaves `identifier` empty where the server does not tell. */
static bool fetch_system_identifier(struct postgres *pg, struct buffer *identifier,
                                    struct error *err) {
    return pg_fetch(pg, "SELECT system_identifier FROM pg_catalog.pg_control_system()", NULL, 1,
                    identifier, err) ||
           (pg_has_refused(err) && recovered(err));
}

/* Aurora's replicas share the writer's storage, and refuse the functions that give positions. */
static bool check_positions(struct postgres *standby, struct postgres *primary, struct error *err) {
    SCOPED(buffer) position = {0};
    const bool ok =
        pg_fetch(standby, PG_HAS_REPLAYED, "0/0", 1, &position, err) &&
        pg_fetch(primary, "SELECT pg_current_wal_insert_lsn()", NULL, 1, &position, err);
    if (ok || !pg_has_refused(err))
        return ok;
    error_prefix(err, "postgres.primary_url needs servers that tell their WAL positions");
    return failure_hint(err, "Aurora does not; point postgres.url at the writer, or drop "
                             "primary_url and set write.recheck_delay above the replica's lag");
}

bool pg_check_primary(struct postgres *standby, struct postgres *primary, struct error *err) {
    SCOPED(buffer) ours = {0}, theirs = {0};
    bool is_standby;
    if (!pg_is_standby(primary, &is_standby, err) ||
        !fetch_system_identifier(standby, &ours, err) ||
        !fetch_system_identifier(primary, &theirs, err))
        return false;
    if (is_standby)
        return failure(err, ERROR_PLAN, "postgres.primary_url names a standby");
    if (ours.length > 0 && theirs.length > 0 &&
        !slice_equal(buffer_slice(&ours), buffer_slice(&theirs)))
        return failure(
            err, ERROR_PLAN,
            "postgres.primary_url names a server that is not the primary of this standby");
    return check_positions(standby, primary, err);
}

/* The insert position covers asynchronous commits too, but an idle server may take many seconds
 * to send it. Once every such commit must have been flushed, the flush position is enough. */
bool pg_await_replay(struct postgres *standby, struct postgres *primary, struct loop *loop,
                     double timeout, struct error *err) {
    postgres_require_replay(standby, NULL);
    SCOPED(buffer) position = {0};
    bool ok = pg_fetch(primary, "SELECT pg_current_wal_insert_lsn()", NULL, 1, &position, err);
    const double started = clock_now();
    bool relaxed = false;
    double replayed = 0;
    while (ok && (ok = fetch_figures(standby, PG_HAS_REPLAYED, position.data, 1, &replayed, err)) &&
           !(replayed > 0)) {
        const double waited = clock_now() - started;
        if (!relaxed && waited > ASYNC_COMMIT_DELAY) {
            relaxed = true;
            ok = pg_fetch(primary, "SELECT least($1::pg_lsn, pg_current_wal_flush_lsn())",
                          show("%s", position.data).text, 1, &position, err);
        } else if (relaxed && waited > timeout) {
            ok = failure(err, ERROR_TIMEOUT,
                         "the standby has not replayed the primary's position %s after %s",
                         position.data, show_duration(waited).text);
        } else {
            ok = loop_sleep(loop, REPLAY_POLL, err);
        }
    }
    if (ok)
        postgres_require_replay(standby, position.data);
    return ok;
}

enum {
    OID,
    SCHEMA,
    NAME,
    QUOTED,
    KIND,
    COLUMN,
    NUMBER,
    KEY_POSITION,
    GENERATED,
    COLUMN_SQL,
    TYPE,
    BASE_TYPE,
    CELLS
};

#define FACTS_OF(table)                                                                            \
    "SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname), c.relkind,"        \
    " a.attname, a.attnum,"                                                                        \
    " (SELECT k.place FROM pg_catalog.pg_constraint p,"                                            \
    "   unnest(p.conkey) WITH ORDINALITY k(attnum, place)"                                         \
    "  WHERE p.conrelid = c.oid AND p.contype = 'p' AND k.attnum = a.attnum), a.attgenerated,"     \
    " quote_ident(a.attname), format_type(b.oid, -1), CASE WHEN NOT EXISTS (SELECT"                \
    " FROM pg_catalog.pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic)"        \
    " THEN b.oid END"                                                                              \
    " FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"         \
    " LEFT JOIN pg_catalog.pg_attribute a"                                                         \
    "  ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"                              \
    " LEFT JOIN LATERAL (SELECT coalesce(nullif(typbasetype, 0), oid) AS oid"                      \
    "  FROM pg_catalog.pg_type WHERE oid = a.atttypid) b ON true"                                  \
    " WHERE c.oid = " table

enum spelling_kind pg_type_spelling(uint32_t type) {
    static const struct {
        uint32_t oid;
        enum spelling_kind kind;
    } types[] = {{16, SPELLING_BOOL},    {20, SPELLING_INTEGER},     {21, SPELLING_INTEGER},
                 {23, SPELLING_INTEGER}, {25, SPELLING_TEXT},        {1043, SPELLING_TEXT},
                 {1082, SPELLING_DATE},  {1114, SPELLING_TIMESTAMP}, {1184, SPELLING_TIMESTAMPTZ},
                 {2950, SPELLING_UUID}};
    FOR_EACH (known, types, LENGTH(types))
        if (known->oid == type)
            return known->kind;
    return SPELLING_SEVERAL;
}

bool pg_find_root(struct postgres *pg, const char *schema, const char *name, uint32_t *oid,
                  struct error *err) {
    SCOPED(buffer) cell = {0};
    struct pg_query query = {
        .sql = "SELECT coalesce(pg_partition_root(c.oid)::oid, c.oid) FROM pg_catalog.pg_class c"
               " JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE nspname = $1::name "
               "AND relname = $2::name",
        .params = (const char *[]){schema, name},
        .param_count = 2,
        .cell_count = 1,
        .into = &cell};
    const bool ok = pg_run(pg, &query, err);
    *oid = (uint32_t)strtoul(buffer_text(&cell), NULL, 10);
    return ok;
}

bool table_sends_changes(const struct table_facts *facts) {
    return (facts->kind == 'r' || facts->kind == 'p') &&
           strcmp(facts->name.schema, "pg_catalog") != 0;
}

bool table_facts_load(struct postgres *pg, const char *name, uint32_t oid,
                      struct table_facts *facts, struct arena *arena, struct error *err) {
    struct buffer rows = {0};
    const bool ok =
        name != NULL ? pg_fetch(pg, FACTS_OF("to_regclass($1)"), name, CELLS, &rows, err)
                     : pg_fetch(pg, FACTS_OF("$1::oid"), show("%u", oid).text, CELLS, &rows, err);
    const size_t cell_count = slice_count(buffer_slice(&rows), '\0');
    *facts = (struct table_facts){
        .columns = arena_allocate(arena, cell_count / CELLS + 1, sizeof *facts->columns)};
    for (struct slice rest = buffer_move(&rows, arena); ok && rest.length > 0;) {
        const char *cells[CELLS];
        for (size_t i = 0; i < CELLS; i++)
            cells[i] = slice_split(&rest, '\0').data;
        facts->oid = (uint32_t)strtoul(cells[OID], NULL, 10);
        facts->name = (struct table_name){cells[SCHEMA], cells[NAME], cells[QUOTED]};
        facts->kind = cells[KIND][0];
        facts->columns[facts->column_count++] =
            (struct table_column){cells[COLUMN],
                                  (int)strtol(cells[NUMBER], NULL, 10),
                                  (int)strtol(cells[KEY_POSITION], NULL, 10),
                                  cells[GENERATED][0] != '\0',
                                  cells[COLUMN_SQL],
                                  cells[TYPE],
                                  pg_type_spelling((uint32_t)strtoul(cells[BASE_TYPE], NULL, 10))};
    }
    return ok;
}

const struct table_column *table_facts_column(const struct table_facts *facts, const char *name) {
    for (size_t i = 0; i < facts->column_count; i++)
        if (strcmp(facts->columns[i].name, name) == 0)
            return &facts->columns[i];
    return NULL;
}

/* Leaves `description` empty if the role may not name what the view reads. */
static bool describe_view(struct postgres *pg, uint32_t oid, struct pg_description *description,
                          struct error *err) {
    SCOPED(buffer) definition = {0};
    struct pg_query query = {.mode = PG_DESCRIBE, .description = description};
    bool ok = pg_fetch(pg, "SELECT pg_catalog.pg_get_viewdef($1::oid)", show("%u", oid).text, 1,
                       &definition, err);
    query.sql = buffer_text(&definition);
    ok = ok && pg_run(pg, &query, err);
    if (ok || strcmp(query.sqlstate, "42501") != 0)
        return ok;
    return recovered(err);
}

bool column_origin_find(struct postgres *pg, struct pg_origin source, struct column_origin *origin,
                        struct arena *arena, struct error *err) {
    *origin = (struct column_origin){0};
    if (source.table == 0 || source.column <= 0)
        return true;
    if (!table_facts_load(pg, NULL, source.table, &origin->table, arena, err))
        return false;
    if (origin->table.kind == 'v') {
        struct pg_description view = {.arena = arena};
        const size_t index = (size_t)source.column - 1;
        return describe_view(pg, source.table, &view, err) &&
               (index >= view.columns.count ||
                column_origin_find(pg, view.origins[index], origin, arena, err));
    }
    for (size_t i = 0; i < origin->table.column_count; i++)
        if (origin->table.columns[i].number == source.column)
            origin->column = origin->table.columns[i].name;
    return true;
}
