#include "source/split_cursor.h"

#include <inttypes.h>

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
    if (cursor->survey->is_integer)
        buffer_printf(sql, "(pg_catalog.hashint8(%s::int8 >> %d)", value, NEIGHBOUR_BITS);
    else
        buffer_printf(sql, "(pg_catalog.hash_array(ARRAY[%s])", value);
    buffer_printf(sql, " & 2147483647) %% %" PRIu64 " = %" PRIu64, (uint64_t)cursor->shard.count,
                  (uint64_t)cursor->shard.index);
}

/* Dense integers are counted out, which reads nothing. The index gives any that have since come
 * before the least. Returns false once the greatest has been passed. */
static bool add_counted_values(struct split_cursor *cursor, uint64_t count, struct buffer *sql) {
    const struct split_survey *survey = cursor->survey;
    if (!survey->is_dense)
        return false;
    int64_t first = survey->least;
    if (cursor->passed.length > 0) {
        const int64_t passed = strtoll(buffer_text(&cursor->passed) + strlen("'"), NULL, 10);
        if (passed >= survey->greatest)
            return false;
        first = passed + 1;
    } else {
        buffer_printf(sql, "SELECT v::int8 FROM %s WHERE v < '%" PRId64 "') || ARRAY(",
                      survey->values, first);
    }
    const uint64_t more = MIN(count - 1, (uint64_t)survey->greatest - (uint64_t)first);
    buffer_printf(sql, "SELECT generate_series('%" PRId64 "'::int8, '%" PRId64 "')", first,
                  first + (int64_t)more);
    return true;
}

static void add_indexed_values(struct split_cursor *cursor, uint64_t count, struct buffer *sql) {
    buffer_printf(sql, "SELECT v FROM %s WHERE v %s%s ORDER BY v LIMIT %" PRIu64,
                  cursor->survey->values, cursor->passed.length > 0 ? "> " : "IS NOT NULL",
                  buffer_text(&cursor->passed), count);
}

/* Asks for the next `count` values: the last of them, and those that are the shard's. */
static bool probe(struct split_cursor *cursor, uint64_t count, struct buffer *row,
                  struct slice *cells, bool *is_last, struct error *err) {
    struct buffer sql = {0};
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
    const bool ok =
        pg_fetch(cursor->source->session->pg, buffer_text(&sql), NULL, PROBE_CELLS, row, err);
    buffer_free(&sql);
    if (!ok)
        return false;
    parts_split(buffer_slice(row), PROBE_CELLS, cells);
    *is_last = !is_counted && strtoull(cells[PROBE_COUNT].data, NULL, 10) < count;
    return true;
}

static bool add_range(struct split_cursor *cursor, const char *column, uint64_t rows,
                      struct buffer *sql, struct error *err) {
    struct buffer row = {0};
    struct slice cells[PROBE_CELLS];
    bool is_last;
    const bool ok =
        probe(cursor, MIN(rows * cursor->shard.count, MOST_VALUES), &row, cells, &is_last, err);
    if (ok && cursor->shard.count > 1) {
        /* A planner that sees a long array may choose to scan the whole table for it. */
        const char *type = cursor->survey->type;
        buffer_printf(sql, "%s = ANY((SELECT %s::%s[])::%s[])", column, cells[PROBE_OWN].data, type,
                      type);
    } else if (ok) {
        buffer_printf(sql, "%s %s%s", column, cursor->passed.length > 0 ? "> " : "IS NOT NULL",
                      buffer_text(&cursor->passed));
        if (!is_last)
            buffer_printf(sql, " AND %s <= %s", column, cells[PROBE_LAST].data);
    }
    if (ok) {
        cursor->before.length = 0;
        buffer_add(&cursor->before, buffer_slice(&cursor->passed));
        cursor->passed.length = 0;
        buffer_add(&cursor->passed, cells[PROBE_LAST]);
        if (is_last)
            cursor->stage = cursor->shard.index == 0 ? SPLIT_NULLS : SPLIT_ENDED;
    }
    buffer_free(&row);
    return ok;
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
    const struct shown column = show("c%zu", cursor->survey->cell);
    sql->length = 0;
    buffer_printf(sql, "COPY (%s WHERE ", cursor->survey->rows);
    if (!cursor->survey->is_indexed) {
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
    cursor->passed.length = 0;
    buffer_add(&cursor->passed, buffer_slice(&cursor->before));
    return true;
}

/* Dense integers are drawn by a hash, since even steps could fall in with a condition such as
 * id % 2 = 0. Else the statistics name values that lie evenly over the rows, and a column without
 * any gives its first values. */
void split_cursor_sample(const struct split_survey *survey, uint64_t values, struct buffer *sql) {
    sql->length = 0;
    buffer_printf(sql, "COPY (%s WHERE c%zu = ANY(ARRAY(", survey->rows, survey->cell);
    if (survey->is_dense)
        buffer_printf(sql,
                      "SELECT ('%" PRId64
                      "'::numeric + floor((n + (hashint4(n) & 65535) / 65536.0) * %.0f / %" PRIu64
                      "))::int8 FROM generate_series(0, %" PRIu64 ") AS n",
                      survey->least, floor(split_span(survey)), values, values - 1);
    else
        buffer_printf(sql,
                      "SELECT v FROM (SELECT coalesce(%s::%s[], ARRAY(SELECT v FROM %s ORDER BY v "
                      "LIMIT %" PRIu64
                      ")) OFFSET 0) AS found(a), unnest(a) WITH ORDINALITY AS bound(v, n) "
                      "WHERE n * %" PRIu64 " %% cardinality(a) < %" PRIu64,
                      survey->statistics != NULL ? survey->statistics : "NULL", survey->type,
                      survey->values, values, values, values);
    buffer_add(sql, LITERAL("))) TO STDOUT"));
}

void split_cursor_free(struct split_cursor *cursor) {
    buffer_free(&cursor->passed);
    buffer_free(&cursor->before);
}
