#include "commands/learn/conditions.h"

#include "base/text.h"
#include "key/purpose.h"

enum { MOST_CODES = 8, LONGEST_VALUE = 64, SAMPLED_ROWS = 100000 };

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

/* The type of the ends of a range of times, or NULL for any other column. */
static const char *range_element(const struct column_facts *facts) {
    static const char *const ranges[][3] = {{"tstzrange", "tstzmultirange", "timestamptz"},
                                            {"tsrange", "tsmultirange", "timestamp"},
                                            {"daterange", "datemultirange", "date"}};
    for (size_t i = 0; i < LENGTH(ranges); i++)
        if (strcmp(facts->sql_type, ranges[i][0]) == 0 ||
            strcmp(facts->sql_type, ranges[i][1]) == 0)
            return ranges[i][2];
    return NULL;
}

/* `later` is the time when a key that is written now expires. */
static struct trait test_of(const struct readable_table *table, size_t column, const char *later,
                            struct arena *arena) {
    const char *name = table->facts[column].sql_name,
               *element = range_element(&table->facts[column]);
    const enum column_type type = table->columns.at[column].type;
    struct trait test = {.column = column, .most_values = TRAIT_MOST_VALUES};
    if (type == TYPE_BOOLEAN) {
        test.if_true = name;
        test.if_false = arena_printf(arena, "NOT %s", name);
    } else if (type == TYPE_TEXT) {
        test.if_true = arena_printf(arena, "%s <> ''", name);
        test.if_false = arena_printf(arena, "%s = ''", name);
    } else if (is_time(type) || type_is_integer(type) || type == TYPE_NUMBER) {
        test.if_true = arena_printf(arena, "%s > %s", name, is_time(type) ? "now()" : "0");
        test.if_false = arena_printf(arena, "%s <= %s", name, is_time(type) ? "now()" : "0");
        test.if_lasting = is_time(type) ? arena_printf(arena, "%s > %s", name, later) : NULL;
    } else if (element != NULL) {
        test.if_true = arena_printf(arena, "%s @> now()::%s", name, element);
        test.if_false = arena_printf(arena, "NOT %s", test.if_true);
        test.if_lasting =
            arena_printf(arena, "%s AND %s @> (%s)::%s", test.if_true, name, later, element);
    } else {
        test.if_true = arena_printf(arena, "%s IS NOT NULL", name);
        test.sql = arena_printf(arena, "nullif(%s, false)::text", test.if_true);
        return test;
    }
    test.sql = arena_printf(arena, "(%s)::text", test.if_true);
    return test;
}

/* It is NULL for a number that is no time from 1985 to 2128, such as a 0 for "never". */
static struct trait epoch_test_of(const struct readable_table *table, size_t column, uint64_t scale,
                                  const char *later, struct arena *arena) {
    const char *name = table->facts[column].sql_name;
    const char *unit = scale > 1 ? arena_printf(arena, " * %ju", (uintmax_t)scale) : "";
    const char *if_true = arena_printf(arena, "%s > extract(epoch FROM now())%s", name, unit);
    return (struct trait){
        column,
        arena_printf(arena, "CASE WHEN %s BETWEEN %ju AND %ju THEN (%s)::text END", name,
                     (uintmax_t)(500000000 * scale), (uintmax_t)(5000000000 * scale), if_true),
        if_true,
        arena_printf(arena, "%s <= extract(epoch FROM now())%s", name, unit),
        arena_printf(arena, "%s > extract(epoch FROM %s)%s", name, later, unit),
        scale,
        .most_values = TRAIT_MOST_VALUES};
}

static bool is_id(const struct readable_table *table, size_t column) {
    return table->facts[column].is_reference ||
           text_has_word(slice_of(table->columns.at[column].name), "id");
}

static struct trait text_of(const struct conditions *conditions, size_t column, bool is_in_key) {
    const struct readable_table *table = conditions->table;
    const enum column_type type = table->columns.at[column].type;
    if (name_is_secret(table->columns.at[column].name))
        return (struct trait){column,
                              arena_printf(conditions->arena, "hashtextextended(%s::text, 0)",
                                           table->facts[column].sql_name),
                              .is_secret = true, .has_too_many = true};
    const bool is_row_id =
        table->unique_key_count > 0
            ? table->unique_keys[0].columns[table->unique_keys[0].count - 1] == column
            : is_in_key && !conditions->is_for_lists;
    /* Several values in a key only say which keys are hot. And a list that lacks the rows of a new
     * author is wrong, and not only a miss. */
    const bool takes_one = is_in_key || (conditions->is_for_lists && is_id(table, column));
    return (struct trait){column,
                          arena_printf(conditions->arena, "left(%s::text, %d)",
                                       table->facts[column].sql_name, LONGEST_VALUE + 1),
                          .is_amount = (type_is_integer(type) || type == TYPE_NUMBER) &&
                                       !is_in_key && !is_row_id && !is_id(table, column),
                          .is_serial = type_is_integer(type) && is_row_id,
                          .names_list = is_in_key && conditions->is_for_lists,
                          .most_values = takes_one ? 1 : TRAIT_MOST_VALUES,
                          .has_too_many = type == TYPE_NUMBER};
}

struct conditions conditions_begin(const struct readable_table *table, const bool *is_in_key,
                                   bool is_for_lists, uint64_t ttl, struct arena *arena) {
    struct trait *traits =
        arena_allocate(arena, MOST_TRAITS_A_COLUMN * table->columns.count, sizeof *traits);
    struct conditions conditions = {table, arena, traits, .is_for_lists = is_for_lists};
    const char *later = arena_printf(arena, "now() + interval '%ju seconds'", (uintmax_t)ttl);
    for (size_t i = 0; i < table->columns.count; i++) {
        const enum column_type type = table->columns.at[i].type;
        const struct trait text = text_of(&conditions, i, is_in_key[i]);
        if (!is_time(type) && range_element(&table->facts[i]) == NULL && type != TYPE_BOOLEAN &&
            type != TYPE_JSON && type != TYPE_BYTES)
            traits[conditions.trait_count++] = text;
        traits[conditions.trait_count++] = test_of(table, i, later, arena);
        const uint64_t finest = type == TYPE_SMALLINT ? 0 : type == TYPE_INTEGER ? 1 : 1000000;
        for (uint64_t scale = 1; text.is_amount && scale <= finest; scale *= 1000)
            traits[conditions.trait_count++] = epoch_test_of(table, i, scale, later, arena);
    }
    return conditions;
}

void conditions_add_selection(const struct conditions *conditions, struct buffer *sql) {
    for (size_t i = 0; i < conditions->trait_count; i++)
        buffer_printf(sql, ", %s", conditions->traits[i].sql);
}

static void note_value(struct trait *trait, struct slice text, struct arena *arena) {
    FOR_EACH (value, trait->values, trait->value_count)
        if (text.data == NULL || value->text.data == NULL ? text.data == value->text.data
                                                          : slice_equal(value->text, text)) {
            value->cached++;
            return;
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
        return trait->scale == 0 || trait->value_count > 1 || trait->values[0].text.data != NULL;
    size_t seen_once = 0, longest = 0;
    FOR_EACH (value, trait->values, trait->value_count) {
        seen_once += value->cached == 1;
        longest = MAX(longest, value->text.length);
    }
    /* A few small numbers may be the codes of a status. Others are amounts, and will change. */
    const bool is_amount = type_is_integer(conditions->table->columns.at[trait->column].type) &&
                           !is_id(conditions->table, trait->column) && trait->value_count > 1 &&
                           (trait->value_count > MOST_CODES || longest > 2);
    return !trait->has_too_many && !is_amount &&
           3 * trait->value_count <= conditions->cached_rows &&
           seen_once <= MAX(2, conditions->cached_rows / 50);
}

void sql_add_sample(struct buffer *sql, const struct readable_table *table, int rows) {
    buffer_printf(sql, " FROM %s", table->sql_name);
    if (rows == 0 || table->is_view)
        return;
    buffer_printf(sql,
                  " TABLESAMPLE SYSTEM ((SELECT least(100, 100 * %d / greatest(reltuples, 1))"
                  " FROM pg_catalog.pg_class WHERE oid = ",
                  rows);
    sql_add_literal(sql, slice_of(table->sql_name), TYPE_TEXT);
    buffer_add(sql, LITERAL("::regclass))"));
}

static bool count_values(struct conditions *conditions, struct postgres *pg, bool reads_all_rows,
                         uint64_t *rows, struct error *err) {
    SCOPED(buffer) sql = {0}, counts = {0};
    buffer_add(&sql, LITERAL("SELECT array_to_string(ARRAY[count(*)"));
    for (size_t i = 0; i < conditions->trait_count; i++) {
        const struct trait *trait = &conditions->traits[i];
        FOR_EACH (value, trait->values, trait->value_count) {
            buffer_printf(&sql, ", count(*) FILTER (WHERE t%zu %s", i,
                          value->text.data != NULL ? "= " : "IS NULL");
            if (value->text.data != NULL)
                sql_add_literal(&sql, value->text, TYPE_TEXT);
            buffer_add_char(&sql, ')');
        }
    }
    buffer_add(&sql, LITERAL("], ' ') FROM (SELECT 1"));
    for (size_t i = 0; i < conditions->trait_count; i++)
        if (conditions->traits[i].value_count > 0)
            buffer_printf(&sql, ", %s AS t%zu", conditions->traits[i].sql, i);
    sql_add_sample(&sql, conditions->table, reads_all_rows ? 0 : SAMPLED_ROWS);
    if (!reads_all_rows)
        buffer_printf(&sql, " LIMIT %d", 2 * SAMPLED_ROWS);
    buffer_add(&sql, LITERAL(") AS traits"));
    const bool ok = pg_fetch(pg, buffer_text(&sql), NULL, 1, &counts, err);
    char *next = buffer_text(&counts);
    *rows = strtoull(next, &next, 10);
    for (size_t i = 0; i < conditions->trait_count; i++)
        for (size_t j = 0; j < conditions->traits[i].value_count; j++)
            conditions->traits[i].values[j].in_table = strtoull(next, &next, 10);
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

void trait_add_comparison(struct buffer *sql, const struct readable_table *table,
                          const struct trait *trait, const struct slice *texts, size_t count) {
    const char *name = table->facts[trait->column].sql_name;
    size_t values = 0, longest = 0;
    FOR_EACH (text, texts, count) {
        values += text->data != NULL;
        longest = MAX(longest, text->length);
    }
    if (values < count)
        buffer_printf(sql, values > 0 ? "(%s IS NULL OR " : "%s IS NULL", name);
    if (values == 0)
        return;
    const bool is_cut = longest > LONGEST_VALUE;
    const enum column_type type = is_cut ? TYPE_TEXT : table->columns.at[trait->column].type;
    buffer_printf(sql, "%s%s %s", is_cut ? trait->sql : name, type == TYPE_OTHER ? "::text" : "",
                  values > 1 ? "IN (" : "= ");
    for (size_t i = 0, added = 0; i < count; i++) {
        if (texts[i].data == NULL)
            continue;
        buffer_add(sql, added++ > 0 ? LITERAL(", ") : LITERAL(""));
        sql_add_literal(sql, texts[i], type);
    }
    buffer_printf(sql, "%s%s", values > 1 ? ")" : "", values < count ? ")" : "");
}

/* The condition that a row has one of the trait's values, or NULL if it rules out nothing. */
static const char *condition_of(const struct conditions *conditions, const struct trait *trait,
                                uint64_t rows) {
    const struct column *column = &conditions->table->columns.at[trait->column];
    const char *name = conditions->table->facts[trait->column].sql_name;
    bool takes_null = false, takes_true = false;
    uint64_t meeting = 0;
    struct slice texts[TRAIT_MOST_VALUES];
    for (size_t i = 0; i < trait->value_count; i++) {
        texts[i] = trait->values[i].text;
        takes_null |= trait->values[i].text.data == NULL;
        takes_true |= trait->values[i].text.data != NULL &&
                      slice_equal(trait->values[i].text, LITERAL("true"));
        meeting += trait->values[i].in_table;
    }
    const size_t count = trait->value_count - takes_null;
    /* No row need be deleted today for deleted_at to hide one when the plan is run. */
    const bool may_hide_later = (column->type == TYPE_BOOLEAN || trait->if_lasting != NULL) &&
                                count < 2 && is_named_for_hiding(column);
    if (trait->value_count == 0 || (meeting == rows && !may_hide_later) ||
        (trait->scale > 0 && count != 1))
        return NULL;
    if (count == 0 || (trait->if_true != NULL && count == 2))
        return arena_printf(conditions->arena, "%s IS %sNULL", name, count > 0 ? "NOT " : "");
    struct buffer sql = {0};
    const char *test = !takes_true                                              ? trait->if_false
                       : trait->if_lasting != NULL && !conditions->is_for_lists ? trait->if_lasting
                                                                                : trait->if_true;
    if (trait->if_true == NULL)
        trait_add_comparison(&sql, conditions->table, trait, texts, trait->value_count);
    else if (!takes_null)
        buffer_add(&sql, slice_of(test));
    else if (trait->scale > 0)
        buffer_printf(&sql, "(coalesce(%s, 0) <= 0 OR %s)", name, test);
    else
        buffer_printf(&sql, "(%s IS NULL OR %s)", name, test);
    return buffer_move(&sql, conditions->arena).data;
}

/* A number that is a time moves with the clock, so no fixed bound suits it. */
static void forget_amount(struct conditions *conditions, size_t column) {
    FOR_EACH (trait, conditions->traits, conditions->trait_count)
        trait->is_amount &= trait->column != column;
}

bool conditions_find(struct conditions *conditions, struct postgres *pg, bool reads_all_rows,
                     struct names *found, struct error *err) {
    struct trait *const end = conditions->traits + conditions->trait_count;
    for (struct trait *trait = conditions->traits; trait < end; trait++) {
        if (!is_complete(conditions, trait))
            trait->value_count = 0;
        else if (trait->if_true == NULL)
            trait[1].value_count = 0; /* the column's values say more than its test */
        else if (trait->scale > 0)
            forget_amount(conditions, trait->column);
    }
    uint64_t rows;
    if (!count_values(conditions, pg, reads_all_rows, &rows, err))
        return false;
    for (struct trait *trait = conditions->traits; trait < end; trait++) {
        drop_changed_rows(conditions, trait, rows);
        const char *condition = condition_of(conditions, trait, rows);
        if (condition != NULL && !names_have(found, condition))
            found->at[found->count++] = condition;
    }
    return true;
}
