#include "infer/conditions.h"

#include "base/text.h"
#include "key/purpose.h"

#include <math.h>

enum { MOST_VALUES = 32, MOST_CODES = 8, LONGEST_VALUE = 64, SAMPLED_ROWS = 100000 };

/* An expression that has few values among the cached rows. Each column has a test, which is true,
 * false or NULL. Before it stands the column's own text, if that could be a status or a tenant. */
struct trait {
    size_t column;
    const char *sql;
    const char *if_true, *if_false; /* NULL unless it is a test */
    size_t most_values;
    bool has_too_many;
    struct trait_value {
        struct slice text;
        uint64_t cached, in_table;
    } values[MOST_VALUES];
    size_t value_count;
};

void sql_add_literal(struct buffer *sql, struct slice text, enum column_type type) {
    if (type_is_integer(type)) {
        buffer_add(sql, text);
        return;
    }
    buffer_add(sql, memchr(text.data, '\\', text.length) != NULL ? LITERAL("E'") : LITERAL("'"));
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\'' || text.data[i] == '\\')
            buffer_add_char(sql, text.data[i]);
        buffer_add_char(sql, text.data[i]);
    }
    buffer_add_char(sql, '\'');
}

static bool is_time(enum column_type type) {
    return type == TYPE_DATE || type == TYPE_TIMESTAMP;
}

static struct trait test_of(const struct table *table, size_t column, struct arena *arena) {
    const char *name = table->facts[column].sql_name;
    const enum column_type type = table->columns.at[column].type;
    struct trait test = {.column = column, .most_values = MOST_VALUES};
    if (type == TYPE_BOOLEAN) {
        test.if_true = name;
        test.if_false = arena_printf(arena, "NOT %s", name);
    } else if (type == TYPE_TEXT) {
        test.if_true = arena_printf(arena, "%s <> ''", name);
        test.if_false = arena_printf(arena, "%s = ''", name);
    } else if (is_time(type) || type_is_integer(type) || type == TYPE_NUMBER) {
        test.if_true = arena_printf(arena, "%s > %s", name, is_time(type) ? "now()" : "0");
        test.if_false = arena_printf(arena, "%s <= %s", name, is_time(type) ? "now()" : "0");
    } else {
        test.if_true = arena_printf(arena, "%s IS NOT NULL", name);
        test.sql = arena_printf(arena, "nullif(%s, false)::text", test.if_true);
        return test;
    }
    test.sql = arena_printf(arena, "(%s)::text", test.if_true);
    return test;
}

static bool is_id(const struct table *table, size_t column) {
    return table->facts[column].is_reference ||
           text_has_word(slice_of(table->columns.at[column].name), "id");
}

struct conditions conditions_begin(const struct table *table, const bool *is_in_key,
                                   bool is_for_lists, struct arena *arena) {
    struct conditions conditions = {
        table, arena, arena_allocate(arena, 2 * table->columns.count, sizeof(struct trait)),
        .is_for_lists = is_for_lists};
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.at[i];
        const enum column_type type = column->type;
        if (!is_time(type) && type != TYPE_BOOLEAN && type != TYPE_NUMBER && type != TYPE_JSON &&
            type != TYPE_BYTES && !name_is_secret(column->name))
            conditions.traits[conditions.trait_count++] = (struct trait){
                i,
                arena_printf(arena, "left(%s::text, %d)", table->facts[i].sql_name,
                             LONGEST_VALUE + 1),
                /* Several values in a key only say which keys are hot. And a list that lacks the
                 * rows of a new author is wrong, and not only a miss. */
                .most_values = is_in_key[i] || (is_for_lists && is_id(table, i)) ? 1 : MOST_VALUES};
        conditions.traits[conditions.trait_count++] = test_of(table, i, arena);
    }
    return conditions;
}

void conditions_add_selection(const struct conditions *conditions, struct buffer *sql) {
    for (size_t i = 0; i < conditions->trait_count; i++)
        buffer_printf(sql, ", %s", conditions->traits[i].sql);
}

static void note_value(struct trait *trait, struct slice text, struct arena *arena) {
    for (size_t i = 0; i < trait->value_count; i++) {
        struct trait_value *value = &trait->values[i];
        if (text.data == NULL || value->text.data == NULL ? text.data == value->text.data
                                                          : slice_equal(value->text, text)) {
            value->cached++;
            return;
        }
    }
    trait->has_too_many = trait->value_count == trait->most_values || text.length > LONGEST_VALUE ||
                          text_is_secret(text);
    if (!trait->has_too_many)
        trait->values[trait->value_count++] =
            (struct trait_value){text.data != NULL ? arena_slice(arena, text) : text, .cached = 1};
}

void conditions_note_cached(struct conditions *conditions, const struct slice *cells) {
    conditions->cached_rows++;
    for (size_t i = 0; i < conditions->trait_count; i++)
        if (!conditions->traits[i].has_too_many)
            note_value(&conditions->traits[i], cells[i], conditions->arena);
}

/* Whether the cached rows show all the values that the application serves. The share of values
 * that were seen only once is about the share of rows whose value was not seen at all. */
static bool is_complete(const struct conditions *conditions, const struct trait *trait) {
    if (trait->if_true != NULL)
        return true;
    size_t seen_once = 0, longest = 0;
    for (size_t i = 0; i < trait->value_count; i++) {
        seen_once += trait->values[i].cached == 1;
        longest = MAX(longest, trait->values[i].text.length);
    }
    /* A few small numbers may be the codes of a status. Others are amounts, and will change. */
    const bool is_amount = type_is_integer(conditions->table->columns.at[trait->column].type) &&
                           !is_id(conditions->table, trait->column) && trait->value_count > 1 &&
                           (trait->value_count > MOST_CODES || longest > 2);
    return !trait->has_too_many && !is_amount &&
           3 * trait->value_count <= conditions->cached_rows &&
           seen_once <= MAX(2, conditions->cached_rows / 50);
}

static void add_rows_to_count(struct buffer *sql, const struct table *table, bool reads_all_rows) {
    buffer_printf(sql, " FROM %s", table->sql_name);
    if (reads_all_rows)
        return;
    if (!table->is_view) {
        buffer_printf(sql,
                      " TABLESAMPLE SYSTEM ((SELECT least(100, 100 * %d / greatest(reltuples, 1))"
                      " FROM pg_catalog.pg_class WHERE oid = ",
                      SAMPLED_ROWS);
        sql_add_literal(sql, slice_of(table->sql_name), TYPE_TEXT);
        buffer_add(sql, LITERAL("::regclass))"));
    }
    buffer_printf(sql, " LIMIT %d", 2 * SAMPLED_ROWS);
}

static bool count_values(struct conditions *conditions, struct postgres *pg, bool reads_all_rows,
                         uint64_t *rows, struct error *err) {
    struct buffer sql = {0}, counts = {0};
    buffer_add(&sql, LITERAL("SELECT array_to_string(ARRAY[count(*)"));
    for (size_t i = 0; i < conditions->trait_count; i++) {
        const struct trait *trait = &conditions->traits[i];
        for (size_t j = 0; j < trait->value_count; j++) {
            buffer_printf(&sql, ", count(*) FILTER (WHERE t%zu %s", i,
                          trait->values[j].text.data != NULL ? "= " : "IS NULL");
            if (trait->values[j].text.data != NULL)
                sql_add_literal(&sql, trait->values[j].text, TYPE_TEXT);
            buffer_add_char(&sql, ')');
        }
    }
    buffer_add(&sql, LITERAL("], ' ') FROM (SELECT 1"));
    for (size_t i = 0; i < conditions->trait_count; i++)
        if (conditions->traits[i].value_count > 0)
            buffer_printf(&sql, ", %s AS t%zu", conditions->traits[i].sql, i);
    add_rows_to_count(&sql, conditions->table, reads_all_rows);
    buffer_add(&sql, LITERAL(") AS traits"));
    const bool ok = pg_fetch(pg, buffer_text(&sql), NULL, 1, &counts, err);
    char *next = buffer_text(&counts);
    *rows = strtoull(next, &next, 10);
    for (size_t i = 0; i < conditions->trait_count; i++)
        for (size_t j = 0; j < conditions->traits[i].value_count; j++)
            conditions->traits[i].values[j].in_table = strtoull(next, &next, 10);
    buffer_free(&sql);
    buffer_free(&counts);
    return ok;
}

static bool is_named_for_hiding(const struct column *column) {
    return text_has_word(slice_of(column->name),
                         "status state published public visible visibility active enabled approved "
                         "deleted removed erased archived hidden private draft banned blocked spam "
                         "suspended disabled revoked expire expired expiry until");
}

static int commonest_first(const void *a, const void *b) {
    const struct trait_value *one = a, *other = b;
    return one->cached != other->cached ? (one->cached < other->cached ? 1 : -1)
                                        : slice_compare(one->text, other->text);
}

/* A row may have been hidden since it was cached. So a value is not taken as served if only a few
 * cached rows have it, or if up to a tenth do and the table would give far more: 9 drafts among 300
 * cached rows, where a fifth of the table are drafts. */
static void drop_changed_rows(const struct conditions *conditions, struct trait *trait,
                              uint64_t rows) {
    const bool is_telling = is_named_for_hiding(&conditions->table->columns.at[trait->column]);
    const double all = (double)conditions->cached_rows;
    const double share =
        conditions->is_for_lists ? (is_telling ? 0.01 : 0) : (is_telling ? 0.05 : 0.01);
    const double few = share * fmin(all, 300); /* with more cached rows, the table can tell */
    qsort(trait->values, trait->value_count, sizeof *trait->values, commonest_first);
    double dropped = 0;
    for (size_t i = trait->value_count; i-- > 1;) {
        const double cached = (double)trait->values[i].cached;
        const double expected = all * (double)trait->values[i].in_table / (double)MAX(rows, 1);
        const bool is_scarce = expected >= 3 * cached && expected - cached > 2.5 * sqrt(expected);
        if (dropped + cached > (is_scarce ? fmax(all / 10, 1) : few))
            continue;
        dropped += cached;
        memmove(&trait->values[i], &trait->values[i + 1],
                (--trait->value_count - i) * sizeof *trait->values);
    }
}

static void add_comparison(struct buffer *sql, const struct conditions *conditions,
                           const struct trait *trait, size_t count) {
    const enum column_type type = conditions->table->columns.at[trait->column].type;
    buffer_printf(sql, "%s%s %s", conditions->table->facts[trait->column].sql_name,
                  type == TYPE_OTHER ? "::text" : "", count > 1 ? "IN (" : "= ");
    for (size_t i = 0, added = 0; i < trait->value_count; i++) {
        if (trait->values[i].text.data == NULL)
            continue;
        buffer_add(sql, added++ > 0 ? LITERAL(", ") : LITERAL(""));
        sql_add_literal(sql, trait->values[i].text, type);
    }
    buffer_add(sql, count > 1 ? LITERAL(")") : LITERAL(""));
}

/* The condition that a row has one of the trait's values, or NULL if it rules out nothing. */
static const char *condition_of(const struct conditions *conditions, const struct trait *trait,
                                uint64_t rows, uint64_t ttl) {
    const struct column *column = &conditions->table->columns.at[trait->column];
    const char *name = conditions->table->facts[trait->column].sql_name;
    bool takes_null = false, takes_true = false;
    uint64_t meeting = 0;
    for (size_t i = 0; i < trait->value_count; i++) {
        takes_null |= trait->values[i].text.data == NULL;
        takes_true |= trait->values[i].text.data != NULL &&
                      slice_equal(trait->values[i].text, LITERAL("true"));
        meeting += trait->values[i].in_table;
    }
    const size_t count = trait->value_count - takes_null;
    /* No row need be deleted today for deleted_at to hide one when the plan is run. */
    const bool may_hide_later = (column->type == TYPE_BOOLEAN || is_time(column->type)) &&
                                count < 2 && is_named_for_hiding(column);
    if (trait->value_count == 0 || (meeting == rows && !may_hide_later))
        return NULL;
    if (count == 0 || (trait->if_true != NULL && count == 2))
        return arena_printf(conditions->arena, "%s IS %sNULL", name, count > 0 ? "NOT " : "");
    struct buffer sql = {0};
    if (takes_null)
        buffer_printf(&sql, "(%s IS NULL OR ", name);
    if (trait->if_true == NULL)
        add_comparison(&sql, conditions, trait, count);
    else
        buffer_add(&sql, slice_of(takes_true ? trait->if_true : trait->if_false));
    if (takes_true && is_time(column->type) && !conditions->is_for_lists)
        buffer_printf(&sql, " + interval '%ju seconds'", (uintmax_t)ttl);
    buffer_add(&sql, takes_null ? LITERAL(")") : LITERAL(""));
    return buffer_move(&sql, conditions->arena).data;
}

bool conditions_find(struct conditions *conditions, struct postgres *pg, bool reads_all_rows,
                     uint64_t ttl, struct names *found, struct error *err) {
    struct trait *const end = conditions->traits + conditions->trait_count;
    for (struct trait *trait = conditions->traits; trait < end; trait++) {
        if (!is_complete(conditions, trait))
            trait->value_count = 0;
        else if (trait->if_true == NULL)
            trait[1].value_count = 0; /* the column's values say more than its test */
    }
    uint64_t rows;
    if (!count_values(conditions, pg, reads_all_rows, &rows, err))
        return false;
    for (struct trait *trait = conditions->traits; trait < end; trait++) {
        drop_changed_rows(conditions, trait, rows);
        const char *condition = condition_of(conditions, trait, rows, ttl);
        if (condition != NULL && !names_have(found, condition))
            found->at[found->count++] = condition;
    }
    return true;
}
