#include "follow/origins.h"

enum { OID, SCHEMA, NAME, QUOTED, KIND, COLUMN, NUMBER, KEY_POSITION, GENERATED, CELLS };

#define FACTS_OF(table)                                                                            \
    "SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname), c.relkind,"        \
    " a.attname, a.attnum,"                                                                        \
    " (SELECT k.place FROM pg_catalog.pg_constraint p,"                                            \
    "   unnest(p.conkey) WITH ORDINALITY k(attnum, place)"                                         \
    "  WHERE p.conrelid = c.oid AND p.contype = 'p' AND k.attnum = a.attnum), a.attgenerated"      \
    " FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"         \
    " LEFT JOIN pg_catalog.pg_attribute a"                                                         \
    "  ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"                              \
    " WHERE c.oid = " table

bool table_facts_load(struct postgres *pg, const char *name, uint32_t oid,
                      struct table_facts *facts, struct arena *arena, struct error *err) {
    struct buffer rows = {0};
    const bool ok =
        name != NULL ? pg_fetch(pg, FACTS_OF("to_regclass($1)"), name, CELLS, &rows, err)
                     : pg_fetch(pg, FACTS_OF("$1::oid"), show("%u", oid).text, CELLS, &rows, err);
    size_t cell_count = 0;
    for (size_t i = 0; i < rows.length; i++)
        cell_count += rows.data[i] == '\0';
    *facts = (struct table_facts){
        .columns = arena_allocate(arena, cell_count / CELLS + 1, sizeof *facts->columns)};
    for (struct slice rest = buffer_move(&rows, arena); ok && rest.length > 0;) {
        const char *cells[CELLS];
        for (size_t i = 0; i < CELLS; i++)
            cells[i] = slice_split(&rest, '\0').data;
        facts->oid = (uint32_t)strtoul(cells[OID], NULL, 10);
        facts->name = (struct table_name){cells[SCHEMA], cells[NAME], cells[QUOTED]};
        facts->kind = cells[KIND][0];
        facts->columns[facts->column_count++] = (struct table_column){
            cells[COLUMN], (int)strtol(cells[NUMBER], NULL, 10),
            (int)strtol(cells[KEY_POSITION], NULL, 10), cells[GENERATED][0] != '\0'};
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
    struct buffer definition = {0};
    struct pg_query query = {.mode = PG_DESCRIBE, .description = description};
    bool ok = pg_fetch(pg, "SELECT pg_catalog.pg_get_viewdef($1::oid)", show("%u", oid).text, 1,
                       &definition, err);
    query.sql = buffer_text(&definition);
    ok = ok && pg_run(pg, &query, err);
    buffer_free(&definition);
    if (ok || strcmp(query.sqlstate, "42501") != 0)
        return ok;
    *err = (struct error){0};
    return true;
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
