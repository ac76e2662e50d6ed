#include "source/range_bounds.h"

#include <inttypes.h>

/* In the planner's units: a scan of some 20,000 short rows, which is one range. */
static const double CHEAP_COST = 500;
/* What a range may cost besides its rows, and what finding a row by an index may add to its cost.
 */
static const double MOST_FIXED_COST = 2500, LOOKUP_COST = 20;
static const double MOST_INTEGERS_A_ROW = 4;

static bool bind_column(struct split_facts *facts, struct source *source, struct error *err) {
    const struct tier *tier = source->tier;
    const struct columns *columns = &source->statement.description.columns;
    if (!columns_find(columns, tier->split_by, show("split_by is %s", tier->split_by).text,
                      &facts->cell, err))
        return tier_failure(tier, tier->split_place, err);
    struct pg_type type;
    if (!pg_describe_type(source->session->pg, columns->at[facts->cell].oid, false, &type,
                          &source->arena, err))
        return false;
    facts->type = type.name;
    facts->is_integer = type_is_integer(type.type);
    if (type_can_be_split(type.type))
        return true;
    error_set(err, ERROR_PLAN, "split_by: column %s is of type %s", tier->split_by, type.name);
    error_hint(err, "split by an integer, a UUID, text, a date or a timestamp");
    return tier_failure(tier, tier->split_place, err);
}

/* Where the query hands on a table's column, that table's index gives the values without the
 * query's joins and conditions. */
static bool find_values(struct split_facts *facts, struct source *source, struct error *err) {
    static const char sql[] =
        "SELECT format('(SELECT %I FROM %I.%I) AS t(v)', attname, nspname, relname), "
        "format('(SELECT coalesce(histogram_bounds::text, most_common_vals::text) "
        "FROM pg_catalog.pg_stats WHERE schemaname = %L "
        "AND tablename = %L AND attname = %L ORDER BY inherited DESC LIMIT 1)', nspname, relname, "
        "attname) FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid "
        "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
        "WHERE attrelid = ($1::text[])[1]::oid AND attnum = ($1::text[])[2]::int2";
    const struct pg_origin origin = source->statement.description.origins[facts->cell];
    SCOPED(buffer) text = {0};
    struct statement whole = source->statement;
    whole.body = source->select;
    statement_add_as_table(&whole, &text);
    facts->rows = arena_printf(&source->arena, "SELECT * FROM %s", buffer_text(&text));
    facts->values =
        arena_printf(&source->arena, "(SELECT c%zu FROM %s) AS t(v)", facts->cell, text.data);
    const bool ok = pg_fetch(source->session->pg, sql,
                             show("{%u,%d}", origin.table, origin.column).text, 2, &text, err);
    if (ok && text.length > 0) {
        struct slice cells[2];
        parts_split(buffer_slice(&text), LENGTH(cells), cells);
        facts->values = arena_slice(&source->arena, cells[0]).data;
        facts->statistics = arena_slice(&source->arena, cells[1]).data;
    }
    return ok;
}

static bool measure_density(struct split_facts *facts, struct source *source, struct error *err) {
    SCOPED(buffer) row = {0};
    const char *sql = arena_printf(
        &source->arena, "SELECT coalesce(min(v), 0), coalesce(max(v), 0) FROM %s", facts->values);
    if (!pg_fetch(source->session->pg, sql, NULL, 2, &row, err))
        return false;
    struct slice cells[2];
    parts_split(buffer_slice(&row), LENGTH(cells), cells);
    facts->greatest = strtoll(cells[1].data, NULL, 10);
    facts->least = strtoll(cells[0].data, NULL, 10);
    facts->is_dense = split_span(facts) < facts->table_rows * MOST_INTEGERS_A_ROW;
    return true;
}

bool split_facts(struct split_facts *facts, struct source *source, struct error *err) {
    if (!bind_column(facts, source, err) || !find_values(facts, source, err))
        return false;
    struct arena *arena = &source->arena;
    /* A subquery hides its value, so the planner answers for an ordinary one. It would carry a
     * plain = across a join, which it cannot do with a range. */
    const char *one_value = arena_printf(arena, "%s WHERE c%zu = ANY(ARRAY[(SELECT NULL::%s)])",
                                         facts->rows, facts->cell, facts->type);
    const char *all_values = arena_printf(arena, "SELECT v FROM %s", facts->values);
    SCOPED(explanation) whole = {0}, narrow = {0}, table = {0}, walk = {0};
    if (!source_explain(source, (struct pg_query){.sql = facts->rows}, &whole, err) ||
        !source_explain(source, (struct pg_query){.sql = one_value}, &narrow, err) ||
        !source_explain(source, (struct pg_query){.sql = all_values}, &table, err) ||
        !source_explain(
            source,
            (struct pg_query){.sql = arena_printf(arena, "%s ORDER BY v LIMIT 1", all_values)},
            &walk, err))
        return false;
    facts->query_rows = whole.rows;
    facts->table_rows = table.rows;
    facts->rows_per_value = fmax(narrow.rows, 1);
    const double row_cost = LOOKUP_COST + whole.cost / fmax(whole.rows, 1);
    const bool is_searched =
        explanation_has(&narrow, "Index Cond", NULL) &&
        narrow.cost < fmin(whole.cost, MOST_FIXED_COST + narrow.rows * row_cost);
    /* Each range would choose a LIMIT's rows anew, and might choose others. */
    bool is_cheap = whole.cost < CHEAP_COST;
    for (size_t i = 0; step_below(narrow.top, i) != NULL; i++)
        is_cheap &= strcmp(step_text(step_below(narrow.top, i), "Node Type"), "Limit") != 0;
    const bool sorts = explanation_has(&walk, "Node Type", "Sort") ||
                       explanation_has(&walk, "Node Type", "Incremental Sort");
    facts->is_indexed = (is_searched || is_cheap) && (!sorts || walk.cost < CHEAP_COST);
    return !facts->is_integer || sorts || !is_searched || narrow.rows > 1 ||
           measure_density(facts, source, err);
}

/* Neighbouring integers tend to lie on one page of the table, so 32 of them share a shard. */
enum { NEIGHBOUR_BITS = 5 };
enum { MOST_VALUES = 200000 };
enum probe_cell { PROBE_LAST, PROBE_COUNT, PROBE_OWN, PROBE_CELLS };

/* A shard owns a value by the value alone. So shards agree however far apart they start, and with
 * nothing stored that Redis could evict. Hash indexes rely on these functions never changing.
 * hash_array gives equal values one hash, even if they print differently, as 'a' and 'A' do under a
 * collation that ignores case. */
static void add_ownership(const struct split_cursor *cursor, const char *value,
                          struct buffer *sql) {
    if (cursor->facts->is_integer)
        buffer_printf(sql, "(pg_catalog.hashint8(%s::int8 >> %d)", value, NEIGHBOUR_BITS);
    else
        buffer_printf(sql, "(pg_catalog.hash_array(ARRAY[%s])", value);
    buffer_printf(sql, " & 2147483647) %% %" PRIu64 " = %" PRIu64, (uint64_t)cursor->shard.count,
                  (uint64_t)cursor->shard.index);
}

/* Dense integers are counted out, which reads nothing. The index gives any that have since come
 * before the least. Returns false once the greatest has been passed. */
static bool add_counted_values(struct split_cursor *cursor, uint64_t count, struct buffer *sql) {
    const struct split_facts *facts = cursor->facts;
    if (!facts->is_dense)
        return false;
    int64_t first = facts->least;
    if (cursor->passed.length > 0) {
        const int64_t passed = strtoll(buffer_text(&cursor->passed) + strlen("'"), NULL, 10);
        if (passed >= facts->greatest)
            return false;
        first = passed + 1;
    } else {
        buffer_printf(sql, "SELECT v::int8 FROM %s WHERE v < '%" PRId64 "') || ARRAY(",
                      facts->values, first);
    }
    const uint64_t more = MIN(count - 1, (uint64_t)facts->greatest - (uint64_t)first);
    buffer_printf(sql, "SELECT generate_series('%" PRId64 "'::int8, '%" PRId64 "')", first,
                  first + (int64_t)more);
    return true;
}

static void add_indexed_values(struct split_cursor *cursor, uint64_t count, struct buffer *sql) {
    buffer_printf(sql, "SELECT v FROM %s WHERE v %s%s ORDER BY v LIMIT %" PRIu64,
                  cursor->facts->values, cursor->passed.length > 0 ? "> " : "IS NOT NULL",
                  buffer_text(&cursor->passed), count);
}

/* Asks for the next `count` values: the last of them, and those that are the shard's. */
static bool probe(struct split_cursor *cursor, uint64_t count, struct buffer *row,
                  struct slice *cells, bool *is_last, struct error *err) {
    SCOPED(buffer) sql = {0};
    buffer_add(&sql, LITERAL("SELECT quote_nullable(a[cardinality(a)]), cardinality(a), "));
    if (cursor->shard.count > 1) {
        buffer_add(&sql, LITERAL("quote_literal(ARRAY(SELECT v FROM unnest(a) AS v WHERE "));
        add_ownership(cursor, "v", &sql);
        buffer_add(&sql, LITERAL("))"));
    } else {
        buffer_add(&sql, LITERAL("''"));
    }
    buffer_add(&sql, LITERAL(" FROM (SELECT ARRAY("));
    const bool is_counted = add_counted_values(cursor, count, &sql);
    if (!is_counted)
        add_indexed_values(cursor, count, &sql);
    buffer_add(&sql, LITERAL(") OFFSET 0) AS found(a)"));
    if (!pg_fetch(cursor->source->session->pg, buffer_text(&sql), NULL, PROBE_CELLS, row, err))
        return false;
    parts_split(buffer_slice(row), PROBE_CELLS, cells);
    *is_last = !is_counted && strtoull(cells[PROBE_COUNT].data, NULL, 10) < count;
    return true;
}

static bool add_range(struct split_cursor *cursor, const char *column, uint64_t rows,
                      struct buffer *sql, struct error *err) {
    SCOPED(buffer) row = {0};
    struct slice cells[PROBE_CELLS];
    bool is_last;
    if (!probe(cursor, MIN(rows * cursor->shard.count, MOST_VALUES), &row, cells, &is_last, err))
        return false;
    if (cursor->shard.count > 1) {
        /* A planner that sees a long array may choose to scan the whole table for it. */
        const char *type = cursor->facts->type;
        buffer_printf(sql, "%s = ANY((SELECT %s::%s[])::%s[])", column, cells[PROBE_OWN].data, type,
                      type);
    } else {
        buffer_printf(sql, "%s %s%s", column, cursor->passed.length > 0 ? "> " : "IS NOT NULL",
                      buffer_text(&cursor->passed));
        if (!is_last)
            buffer_printf(sql, " AND %s <= %s", column, cells[PROBE_LAST].data);
    }
    buffer_set(&cursor->before, buffer_slice(&cursor->passed));
    buffer_set(&cursor->passed, cells[PROBE_LAST]);
    if (is_last)
        cursor->stage = cursor->shard.index == 0 ? SPLIT_NULLS : SPLIT_ENDED;
    return true;
}

/* Without an index each range would scan the table, so there is only one. */
static void add_everything(const struct split_cursor *cursor, const char *column,
                           struct buffer *sql) {
    buffer_printf(sql, "CASE WHEN %s IS NULL THEN %s ELSE ", column,
                  cursor->shard.index == 0 ? "true" : "false");
    add_ownership(cursor, column, sql);
    buffer_add(sql, LITERAL(" END"));
}

bool split_cursor_next(struct split_cursor *cursor, uint64_t rows, struct buffer *sql,
                       struct error *err) {
    const struct shown column = show("c%zu", cursor->facts->cell);
    sql->length = 0;
    buffer_printf(sql, "COPY (%s WHERE ", cursor->facts->rows);
    if (!cursor->facts->is_indexed) {
        add_everything(cursor, column.text, sql);
        cursor->stage = SPLIT_ENDED;
    } else if (cursor->stage == SPLIT_NULLS) {
        buffer_printf(sql, "%s IS NULL", column.text);
        cursor->has_read_nulls = true;
        cursor->stage = SPLIT_ENDED;
    } else if (!add_range(cursor, column.text, rows, sql, err)) {
        return false;
    }
    buffer_add(sql, LITERAL(") TO STDOUT"));
    return true;
}

bool split_cursor_take_back(struct split_cursor *cursor) {
    if (cursor->has_read_nulls)
        return false;
    cursor->stage = SPLIT_VALUES;
    buffer_set(&cursor->passed, buffer_slice(&cursor->before));
    return true;
}

/* Dense integers are drawn by a hash, since even steps could fall in with a condition such as
 * id % 2 = 0. Else the statistics name values that lie evenly over the rows, and a column without
 * any gives its first values. */
void split_cursor_sample(const struct split_facts *facts, uint64_t values, struct buffer *sql) {
    sql->length = 0;
    buffer_printf(sql, "COPY (%s WHERE c%zu = ANY(ARRAY(", facts->rows, facts->cell);
    if (facts->is_dense)
        buffer_printf(sql,
                      "SELECT ('%" PRId64
                      "'::numeric + floor((n + (hashint4(n) & 65535) / 65536.0) * %.0f / %" PRIu64
                      "))::int8 FROM generate_series(0, %" PRIu64 ") AS n",
                      facts->least, floor(split_span(facts)), values, values - 1);
    else
        buffer_printf(sql,
                      "SELECT v FROM (SELECT coalesce(%s::%s[], ARRAY(SELECT v FROM %s ORDER BY v "
                      "LIMIT %" PRIu64
                      ")) OFFSET 0) AS found(a), unnest(a) WITH ORDINALITY AS bound(v, n) "
                      "WHERE n * %" PRIu64 " %% cardinality(a) < %" PRIu64,
                      facts->statistics != NULL ? facts->statistics : "NULL", facts->type,
                      facts->values, values, values, values);
    buffer_add(sql, LITERAL("))) TO STDOUT"));
}

void split_cursor_free(struct split_cursor *cursor) {
    buffer_free(&cursor->passed);
    buffer_free(&cursor->before);
}
