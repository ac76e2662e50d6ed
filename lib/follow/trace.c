#include "follow/trace.h"

/* The SQL that leads from a table's rows to their keys: SELECT `keys` FROM `tables`. */
struct way {
    const char *keys, *tables; /* NULL while none is known */
    size_t number;             /* the table itself is t0, t1 and so on there */
};

struct tracing {
    struct trace *trace;
    struct arena *arena;
    struct scans scans;
    struct way *ways; /* one for each scan */
    struct way origin_way;
};

/* Columns that are equal to those of another table, for the rows that matter. */
struct join {
    const struct table_column *own[TEMPLATE_MAX_NAMES], *other[TEMPLATE_MAX_NAMES];
    size_t count;
};

/* NULL if PostgreSQL does not send it, or an array cannot hold it. */
static const struct table_column *sent_column(const struct table_facts *table, const char *name,
                                              bool is_cast) {
    const struct table_column *column = table_facts_column(table, name);
    return column == NULL || column->is_generated || (is_cast && column->spelling != SPELLING_TEXT)
               ? NULL
               : column;
}

static const struct table_column *column_of_key(const struct tracing *tracing, size_t scan,
                                                size_t placeholder) {
    const struct table_scan *own = &tracing->scans.at[scan];
    FOR_EACH (equality, own->equalities, own->equality_count)
        if (equality->other_column == NULL && equality->placeholder == placeholder)
            return sent_column(tracing->trace->routes[scan].table, equality->column,
                               equality->is_cast);
    return NULL;
}

/* Equal values need not be spelled alike, as 1.0 and 1.00 are not, or Bob and BOB in citext. */
static bool spells_key(const struct trace *trace, size_t placeholder,
                       const struct table_column *column) {
    const struct column_origin *origin = &trace->origins[placeholder];
    const enum spelling_kind wanted =
        origin->column != NULL
            ? table_facts_column(&origin->table, origin->column)->spelling
            : pg_type_spelling(trace->query->columns.at[trace->key_cells[placeholder]].oid);
    return wanted != SPELLING_SEVERAL && column->spelling == wanted;
}

static struct way way_of_columns(const struct route *route, size_t number, struct arena *arena) {
    struct way way = {"", arena_printf(arena, "%s t%zu", route->table->name.sql, number), number};
    for (size_t i = 0; i < route->column_count; i++)
        way.keys = arena_printf(arena, "%s%st%zu.%s", way.keys, i > 0 ? ", " : "", number,
                                table_facts_column(route->table, route->columns[i])->sql);
    return way;
}

/* `columns` has one for each placeholder, or NULL. */
static bool trace_by_columns(struct tracing *tracing, size_t scan,
                             const struct table_column *const *columns) {
    const struct trace *trace = tracing->trace;
    struct route route = {trace->routes[scan].table, .is_traced = true};
    for (size_t i = 0; i < trace->key_cell_count; i++) {
        if (columns[i] == NULL || !spells_key(trace, i, columns[i]))
            return false;
        route.columns[route.column_count++] = columns[i]->name;
    }
    trace->routes[scan] = route;
    tracing->ways[scan] = way_of_columns(&route, scan, tracing->arena);
    return true;
}

static bool trace_by_key(struct tracing *tracing, size_t scan) {
    const struct table_column *columns[TEMPLATE_MAX_NAMES] = {0};
    for (size_t i = 0; i < tracing->trace->key_cell_count; i++)
        columns[i] = column_of_key(tracing, scan, i);
    return trace_by_columns(tracing, scan, columns);
}

/* A join on the very columns that hold the key needs no query. */
static bool trace_by_joined_key(struct tracing *tracing, size_t scan, const struct join *join,
                                const struct route *next) {
    const struct table_column *columns[TEMPLATE_MAX_NAMES] = {0};
    for (size_t i = 0; next->sql == NULL && i < next->column_count; i++)
        for (size_t j = 0; j < join->count; j++)
            if (strcmp(join->other[j]->name, next->columns[i]) == 0)
                columns[i] = join->own[j];
    return trace_by_columns(tracing, scan, columns);
}

static bool trace_by_join(struct tracing *tracing, size_t scan, const struct join *join,
                          const struct way *next) {
    struct route *route = &tracing->trace->routes[scan];
    const char *where = "", *on = "";
    for (size_t i = 0; i < join->count; i++) {
        const char *and = i > 0 ? " AND " : "",
                   *other =
                       arena_printf(tracing->arena, "t%zu.%s", next->number, join->other[i]->sql);
        where = arena_printf(tracing->arena, "%s%s%s = ANY($%zu::%s[])", where, and, other, i + 1,
                             join->own[i]->type);
        on = arena_printf(tracing->arena, "%s%s%s = t%zu.%s", on, and, other, scan,
                          join->own[i]->sql);
        route->columns[i] = join->own[i]->name;
    }
    if (join->count == 0)
        return false;
    route->is_traced = true;
    route->column_count = join->count;
    route->sql =
        arena_printf(tracing->arena, "SELECT %s FROM %s WHERE %s", next->keys, next->tables, where);
    tracing->ways[scan] = (struct way){next->keys,
                                       arena_printf(tracing->arena, "%s JOIN %s t%zu ON %s",
                                                    next->tables, route->table->name.sql, scan, on),
                                       scan};
    return true;
}

static void join_add(struct join *join, const struct table_column *own,
                     const struct table_column *other) {
    if (own == NULL || other == NULL || strstr(own->type, "[]") != NULL ||
        join->count == TEMPLATE_MAX_NAMES)
        return;
    join->own[join->count] = own;
    join->other[join->count++] = other;
}

/* Whether all the partitions that an equality names lead to their keys in one way. */
static bool leads_on(const struct tracing *tracing, const struct equality *equality) {
    const struct route *first = &tracing->trace->routes[equality->first_other];
    FOR_EACH (route, first, equality->other_count)
        if (!route->is_traced || route->column_count != first->column_count)
            return false;
    return equality->other_column != NULL;
}

static bool trace_by_neighbour(struct tracing *tracing, size_t scan) {
    const struct table_scan *own = &tracing->scans.at[scan];
    const struct route *routes = tracing->trace->routes;
    FOR_EACH (first, own->equalities, own->equality_count) {
        struct join join = {0};
        FOR_EACH (equality, own->equalities, own->equality_count) {
            if (!leads_on(tracing, equality) || equality->first_other != first->first_other)
                continue;
            const struct table_column *other =
                table_facts_column(routes[equality->first_other].table, equality->other_column);
            if (other != NULL && (!equality->is_cast || other->spelling == SPELLING_TEXT))
                join_add(&join,
                         sent_column(routes[scan].table, equality->column, equality->is_cast),
                         other);
        }
        if (trace_by_joined_key(tracing, scan, &join, &routes[first->first_other]) ||
            trace_by_join(tracing, scan, &join, &tracing->ways[first->first_other]))
            return true;
    }
    return false;
}

/* The key's own table has the rest of a key, and its spelling. */
static bool trace_by_origin(struct tracing *tracing, size_t scan) {
    const struct route *origin = &tracing->trace->origin;
    struct join join = {0};
    for (size_t i = 0; origin->is_traced && i < origin->column_count; i++)
        join_add(&join, column_of_key(tracing, scan, i),
                 table_facts_column(origin->table, origin->columns[i]));
    return trace_by_join(tracing, scan, &join, &tracing->origin_way);
}

static bool trace_one_more(struct tracing *tracing, bool (*attempt)(struct tracing *, size_t)) {
    for (size_t i = 0; i < tracing->scans.count; i++)
        if (!tracing->trace->routes[i].is_traced && attempt(tracing, i))
            return true;
    return false;
}

static void find_origin(struct tracing *tracing) {
    struct trace *trace = tracing->trace;
    struct route origin = {&trace->origins->table, .is_traced = trace->key_cell_count > 0};
    FOR_EACH (part, trace->origins, trace->key_cell_count) {
        if (part->column == NULL || part->table.oid != origin.table->oid ||
            !table_sends_changes(origin.table) ||
            sent_column(origin.table, part->column, false) == NULL)
            return;
        origin.columns[origin.column_count++] = part->column;
    }
    if (!origin.is_traced)
        return;
    trace->origin = origin;
    tracing->origin_way = way_of_columns(&origin, tracing->scans.count, tracing->arena);
}

static bool find_tables(struct tracing *tracing, struct postgres *pg, struct error *err) {
    struct trace *trace = tracing->trace;
    for (size_t i = 0; i < tracing->scans.count; i++) {
        const struct table_scan *scan = &tracing->scans.at[i];
        uint32_t oid;
        if (!pg_find_root(pg, scan->schema, scan->table, &oid, err))
            return false;
        FOR_EACH (earlier, trace->routes, i)
            if (earlier->table->oid == oid)
                trace->routes[i].table = earlier->table;
        if (trace->routes[i].table != NULL)
            continue;
        struct table_facts *table = arena_allocate(tracing->arena, 1, sizeof *table);
        if (!table_facts_load(pg, NULL, oid, table, tracing->arena, err))
            return false;
        if (table->oid == 0)
            return failure(err, ERROR_FAILED, "a table was dropped while the query was planned");
        if (!table_sends_changes(table))
            trace->unseen_input = table->name.sql;
        trace->routes[i].table = table;
    }
    return true;
}

bool trace_query(struct trace *trace, struct postgres *pg, struct arena *arena, struct error *err) {
    struct tracing tracing = {
        trace, arena,
        .scans = {trace->query, trace->key_cells, .key_cell_count = trace->key_cell_count}};
    bool ok = scans_find(&tracing.scans, pg, arena, err);
    trace->count = tracing.scans.count;
    trace->unseen_input = tracing.scans.unseen_input;
    trace->routes = arena_allocate(arena, trace->count + 1, sizeof *trace->routes);
    tracing.ways = arena_allocate(arena, trace->count + 1, sizeof *tracing.ways);
    ok = ok && find_tables(&tracing, pg, err);
    if (ok && trace->key_cell_count > 0) {
        find_origin(&tracing);
        for (size_t i = 0; i < trace->count; i++)
            trace_by_key(&tracing, i);
        while (trace_one_more(&tracing, trace_by_neighbour) ||
               trace_one_more(&tracing, trace_by_origin))
            continue;
    }
    scans_free(&tracing.scans);
    return ok;
}
