#include "commands/learn/tables.h"

#include "value/difference.h"

enum { CELLS = 17 };

/* A partition is read through its parent, and an extension's tables are not the application's.
 * A row is one column. Its table's unique keys are attribute numbers, such as "1,2 4". */
static const char CATALOG_SQL[] =
    "WITH t AS MATERIALIZED (SELECT c.oid, c.relname, n.nspname, c.relkind,"
    " (SELECT string_agg(array_to_string((i.indkey::int2[])[0:i.indnkeyatts - 1], ','), ' '"
    "   ORDER BY i.indisprimary DESC, i.indexrelid) FROM pg_catalog.pg_index i"
    "  WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL) AS keys,"
    " ARRAY(SELECT unnest(i.indkey::int2[]) FROM pg_catalog.pg_index i"
    "  WHERE i.indrelid = c.oid) AS indexed,"
    " ARRAY(SELECT i.indkey[0] FROM pg_catalog.pg_index i"
    "  WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL"
    "  AND pg_index_column_has_property(i.indexrelid, 1, 'orderable')) AS leaders,"
    " ARRAY(SELECT unnest(k.conkey) FROM pg_catalog.pg_constraint k"
    "  WHERE k.conrelid = c.oid AND k.contype = 'f') AS referring"
    " FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.relkind IN ('r', 'p', 'v', 'm') AND NOT c.relispartition"
    " AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'USAGE')"
    " AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d WHERE d.objid = c.oid"
    "  AND d.classid = 'pg_catalog.pg_class'::regclass AND d.deptype = 'e'))"
    " SELECT t.oid::regclass, t.relname, t.nspname, quote_ident(t.relname), t.relkind = 'v',"
    " coalesce(t.keys, ''), count(*) OVER (PARTITION BY t.oid), a.attnum, a.attname,"
    " quote_ident(a.attname), CASE y.typtype WHEN 'd' THEN y.typbasetype ELSE y.oid END,"
    " format_type(CASE y.typtype WHEN 'd' THEN y.typbasetype ELSE y.oid END, -1),"
    " NOT a.attnotnull, a.attnum = ANY(t.indexed), a.attnum = ANY(t.leaders),"
    " a.attnum = ANY(t.referring),"
    " coalesce((SELECT min(format('SELECT %I FROM %s', p.attname, k.confrelid::regclass) ||"
    "   CASE WHEN p.attnotnull THEN '' ELSE format(' WHERE %I IS NOT NULL', p.attname) END)"
    "  FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class r ON r.oid = k.confrelid"
    "  JOIN pg_catalog.pg_attribute p ON p.attrelid = k.confrelid AND p.attnum = k.confkey[1]"
    "  WHERE a.attnum = ANY(t.referring) AND k.conrelid = t.oid AND k.conkey = ARRAY[a.attnum]"
    "  AND NOT r.relispartition AND has_schema_privilege(r.relnamespace, 'USAGE')"
    "  AND has_column_privilege(p.attrelid, p.attnum, 'SELECT')), '')"
    " FROM t JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid"
    " JOIN pg_catalog.pg_type y ON y.oid = a.atttypid"
    " WHERE a.attnum > 0 AND NOT a.attisdropped"
    " AND has_column_privilege(t.oid, a.attnum, 'SELECT')"
    " ORDER BY pg_table_is_visible(t.oid) DESC, t.oid, a.attnum";

static const char *take(struct slice *rows) {
    return slice_split(rows, '\0').data;
}

/* A key is left out if it has an expression, or a column that the role cannot read. */
static void add_unique_keys(struct readable_table *table, struct slice keys,
                            const struct slice *numbers, struct arena *arena) {
    table->unique_keys = arena_allocate(arena, keys.length + 1, sizeof *table->unique_keys);
    FOR_EACH_PART (list, keys, ' ') {
        struct unique_key key = {.columns = arena_allocate(arena, list.length, sizeof(size_t))};
        bool is_whole = true;
        FOR_EACH_PART (number, list, ',') {
            size_t column = 0;
            while (column < table->columns.count && !slice_equal(numbers[column], number))
                column++;
            is_whole &= column < table->columns.count;
            key.columns[key.count++] = column;
        }
        if (is_whole)
            table->unique_keys[table->unique_key_count++] = key;
    }
}

/* Takes the cells in the order of CATALOG_SQL. */
static struct readable_table take_table(struct slice *rows, struct arena *arena) {
    struct readable_table table = {0};
    struct slice keys = LITERAL(""), *numbers = NULL;
    for (size_t i = 0; i == 0 || i < table.columns.count; i++) {
        table.sql_name = take(rows);
        table.name = take(rows);
        table.schema = take(rows);
        table.qualifier = take(rows);
        table.is_view = *take(rows) == 't';
        keys = slice_of(take(rows));
        table.columns.count = strtoul(take(rows), NULL, 10);
        if (i == 0) {
            table.columns.at = arena_allocate(arena, table.columns.count, sizeof(struct column));
            table.facts = arena_allocate(arena, table.columns.count, sizeof *table.facts);
            numbers = arena_allocate(arena, table.columns.count, sizeof *numbers);
        }
        struct column_facts *facts = &table.facts[i];
        numbers[i] = slice_of(take(rows));
        const char *name = take(rows);
        facts->sql_name = take(rows);
        const uint32_t oid = (uint32_t)strtoul(take(rows), NULL, 10);
        table.columns.at[i] = (struct column){name, pg_column_type(oid), oid};
        facts->sql_type = take(rows);
        facts->is_nullable = *take(rows) == 't';
        facts->is_indexed = *take(rows) == 't';
        facts->leads_index = *take(rows) == 't';
        facts->is_reference = *take(rows) == 't';
        const char *parents = take(rows);
        facts->parents_query = parents[0] != '\0' ? parents : NULL;
    }
    add_unique_keys(&table, keys, numbers, arena);
    return table;
}

bool tables_read(struct postgres *pg, struct arena *arena, struct tables *tables,
                 struct error *err) {
    struct buffer fetched = {0};
    const bool ok = pg_fetch(pg, CATALOG_SQL, NULL, CELLS, &fetched, err);
    struct slice rows = buffer_move(&fetched, arena);
    const size_t most = slice_count(rows, '\0') / CELLS; /* if each has one column */
    *tables = (struct tables){.at = arena_allocate(arena, most + 1, sizeof *tables->at)};
    while (ok && rows.length > 0)
        tables->at[tables->count++] = take_table(&rows, arena);
    return ok;
}

static bool is_called(const struct readable_table *table, const char *name) {
    const size_t length = strlen(table->schema);
    if (strncasecmp(name, table->schema, length) == 0 && name[length] == '.')
        name += length + 1;
    return strcasecmp(name, table->name) == 0 || strcmp(name, table->qualifier) == 0;
}

bool tables_keep_named(struct tables *tables, const char *name, struct error *err) {
    struct readable_table *found = NULL, *other = NULL, *nearest = NULL;
    FOR_EACH (table, tables->at, tables->count) {
        if (strcmp(table->sql_name, name) == 0) {
            *tables = (struct tables){table, 1};
            return true;
        }
        if (is_called(table, name))
            *(found == NULL ? &found : &other) = table;
        else if (text_distance(name, table->name) <= 2)
            nearest = table;
    }
    if (found == NULL) {
        error_set(err, ERROR_PLAN, "--table: this role can read no table or view named %s",
                  in_quotes(name).text);
        return nearest != NULL && failure_hint(err, "did you mean %s?", nearest->sql_name);
    }
    if (other != NULL) {
        error_set(err, ERROR_PLAN, "--table: several tables are named %s", in_quotes(name).text);
        return failure_hint(err, "say which, such as %s or %s", found->sql_name, other->sql_name);
    }
    *tables = (struct tables){found, 1};
    return true;
}

size_t table_find_column(const struct readable_table *table, struct slice name) {
    size_t column = 0;
    while (column < table->columns.count &&
           !names_agree(slice_of(table->columns.at[column].name), name))
        column++;
    return column;
}
