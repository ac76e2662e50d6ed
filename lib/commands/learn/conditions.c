#include "commands/learn/conditions.h"

#include "base/text.h"
#include "key/purpose.h"

enum { MOST_VALUES = 32, MOST_CODES = 8, LONGEST_VALUE = 64, SAMPLED_ROWS = 100000 };
enum { MOST_TRAITS_A_COLUMN = 5 };

const char *sql_literal(const char *text, enum column_type type, struct arena *arena) {
    SCOPED(buffer) doubled = {0};
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '\'' || *at == '\\')
            buffer_add_char(&doubled, *at);
        buffer_add_char(&doubled, *at);
    }
    return type_is_integer(type)
               ? text
               : arena_printf(arena, "%s'%s'", strchr(text, '\\') != NULL ? "E" : "",
                              buffer_text(&doubled));
}

static bool is_time(enum column_type type) {
    return type == TYPE_DATE || type == TYPE_TIMESTAMP;
}

/* The type of the ends of a range of times, or NULL for any other type. */
static const char *range_element(const char *sql_type) {
    const struct slice type = slice_of(sql_type);
    return slice_is_among(type, "tstzrange tstzmultirange")   ? "timestamptz"
           : slice_is_among(type, "tsrange tsmultirange")     ? "timestamp"
           : slice_is_among(type, "daterange datemultirange") ? "date"
                                                              : NULL;
}

/* `later` is the time when a key that is written now expires. */
static struct trait test_of(struct trait test, const char *element, const char *later,
                            struct arena *arena) {
    const char *name = test.name;
    const enum column_type type = test.column->type;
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
    }
    test.sql = arena_printf(arena, test.if_false != NULL ? "(%s)::text" : "nullif(%s, false)::text",
                            test.if_true);
    return test;
}

/* It is NULL for a number that is no time from 1985 to 2128, such as a 0 for "never". */
static struct trait epoch_test_of(struct trait test, uint64_t scale, const char *later,
                                  struct arena *arena) {
    const char *unit = scale > 1 ? arena_printf(arena, " * %ju", (uintmax_t)scale) : "";
    test.scale = scale;
    test.if_true = arena_printf(arena, "%s > extract(epoch FROM now())%s", test.name, unit);
    test.if_false = arena_printf(arena, "%s <= extract(epoch FROM now())%s", test.name, unit);
    test.if_lasting = arena_printf(arena, "%s > extract(epoch FROM %s)%s", test.name, later, unit);
    test.sql =
        arena_printf(arena, "CASE WHEN %s BETWEEN %ju AND %ju THEN (%s)::text END", test.name,
                     (uintmax_t)(500000000 * scale), (uintmax_t)(5000000000 * scale), test.if_true);
    return test;
}

static struct trait text_of(struct conditions *conditions, struct trait text, size_t column,
                            bool is_in_key) {
    const struct readable_table *table = conditions->table;
    const enum column_type type = text.column->type;
    text.is_secret = name_is_secret(text.column->name);
    text.has_too_many = text.is_secret || type == TYPE_NUMBER;
    text.sql =
        text.is_secret
            ? arena_printf(&conditions->arena, "hashtextextended(%s::text, 0)", text.name)
            : arena_printf(&conditions->arena, "left(%s::text, %d)", text.name, LONGEST_VALUE + 1);
    if (text.is_secret)
        return text;
    const bool is_row_id =
        table->unique_key_count > 0
            ? table->unique_keys[0].columns[table->unique_keys[0].count - 1] == column
            : is_in_key && !conditions->is_for_lists;
    text.is_id =
        table->facts[column].is_reference || text_has_word(slice_of(text.column->name), "id");
    text.is_amount =
        (type_is_integer(type) || type == TYPE_NUMBER) && !is_in_key && !is_row_id && !text.is_id;
    text.is_serial = type_is_integer(type) && is_row_id;
    text.names_list = is_in_key && conditions->is_for_lists;
    /* Several values in a key only say which keys are hot. And a list that lacks the rows of a new
     * author is wrong, and not only a miss. */
    text.takes_one_value = is_in_key || (conditions->is_for_lists && text.is_id);
    return text;
}

void conditions_begin(struct conditions *conditions, const bool *is_in_key, uint64_t ttl) {
    const struct readable_table *table = conditions->table;
    struct arena *arena = &conditions->arena;
    struct trait *traits = conditions->traits =
        arena_allocate(arena, MOST_TRAITS_A_COLUMN * table->columns.count, sizeof *traits);
    const char *later = arena_printf(arena, "now() + interval '%ju seconds'", (uintmax_t)ttl);
    for (size_t i = 0; i < table->columns.count; i++) {
        const enum column_type type = table->columns.at[i].type;
        const char *element = range_element(table->facts[i].sql_type);
        const struct trait blank = {&table->columns.at[i], .name = table->facts[i].sql_name},
                           text = text_of(conditions, blank, i, is_in_key[i]);
        if (!is_time(type) && element == NULL && type != TYPE_BOOLEAN && type != TYPE_JSON &&
            type != TYPE_BYTES)
            traits[conditions->trait_count++] = text;
        traits[conditions->trait_count++] = test_of(blank, element, later, arena);
        const uint64_t finest = type == TYPE_SMALLINT ? 0 : type == TYPE_INTEGER ? 1 : 1000000;
        for (uint64_t scale = 1; text.is_amount && scale <= finest; scale *= 1000)
            traits[conditions->trait_count++] = epoch_test_of(blank, scale, later, arena);
    }
    struct buffer selection = {0};
    FOR_EACH (trait, traits, conditions->trait_count)
        buffer_printf(&selection, ", %s", trait->sql);
    conditions->selection = buffer_move(&selection, arena).data;
}

void conditions_free(struct conditions *conditions) {
    FOR_EACH (trait, conditions->traits, conditions->trait_count) {
        number_map_free(&trait->by_hash);
        free(trait->values);
    }
    free(conditions->rows);
    arena_free(&conditions->arena);
}

uint32_t trait_index_of(struct trait *trait, struct slice text, struct arena *arena) {
    uint32_t *number = number_map_at(&trait->by_hash, text.data != NULL ? slice_hash(text, 0) : 1);
    if (*number == 0) {
        text = text.data != NULL ? arena_slice(arena, text) : text;
        APPEND(trait->values, trait->value_count, trait->capacity,
               (struct trait_value){text, .number = text.data != NULL ? strtod(text.data, NULL)
                                                                      : nan("")});
        *number = (uint32_t)trait->value_count;
    }
    return *number - 1;
}

void conditions_note_cached(struct conditions *conditions, const struct slice *cells) {
    conditions->cached_rows++;
    for (size_t i = 0; i < conditions->trait_count; i++) {
        struct trait *trait = &conditions->traits[i];
        if (trait->has_too_many)
            continue;
        const uint32_t index = trait_index_of(trait, cells[i], &conditions->arena);
        if (trait->values[index].cached++ == 0)
            trait->has_too_many = trait->value_count > (trait->takes_one_value ? 1 : MOST_VALUES) ||
                                  cells[i].length > LONGEST_VALUE || text_is_secret(cells[i]);
    }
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
    const bool is_amount = type_is_integer(trait->column->type) && !trait->is_id &&
                           trait->value_count > 1 &&
                           (trait->value_count > MOST_CODES || longest > 2);
    return !trait->has_too_many && !is_amount &&
           3 * trait->value_count <= conditions->cached_rows &&
           seen_once <= MAX(2, conditions->cached_rows / 50);
}

const char *sql_sample(struct conditions *conditions, int rows) {
    const char *table = conditions->table->sql_name;
    if (conditions->reads_all_rows || conditions->table->is_view)
        return arena_printf(&conditions->arena, "FROM %s", table);
    return arena_printf(
        &conditions->arena,
        "FROM %s TABLESAMPLE SYSTEM ((SELECT least(100, 100 * %d / greatest(reltuples, 1))"
        " FROM pg_catalog.pg_class WHERE oid = %s::regclass))",
        table, rows, sql_literal(table, TYPE_TEXT, &conditions->arena));
}

static bool count_values(struct conditions *conditions, uint64_t *rows, struct error *err) {
    SCOPED(buffer) filters = {0}, named = {0}, counts = {0};
    for (size_t i = 0; i < conditions->trait_count; i++) {
        const struct trait *trait = &conditions->traits[i];
        if (trait->value_count > 0)
            buffer_printf(&named, ", %s AS t%zu", trait->sql, i);
        FOR_EACH (value, trait->values, trait->value_count)
            buffer_printf(&filters, ", count(*) FILTER (WHERE t%zu %s%s)", i,
                          value->text.data != NULL ? "= " : "IS NULL",
                          value->text.data != NULL
                              ? sql_literal(value->text.data, TYPE_TEXT, &conditions->arena)
                              : "");
    }
    const char *sql = arena_printf(
        &conditions->arena,
        "SELECT array_to_string(ARRAY[count(*)%s], ' ') FROM (SELECT 1%s %s%s) AS traits",
        buffer_text(&filters), buffer_text(&named), sql_sample(conditions, SAMPLED_ROWS),
        conditions->reads_all_rows ? "" : show(" LIMIT %d", 2 * SAMPLED_ROWS).text);
    const bool ok = pg_fetch(conditions->pg, sql, NULL, 1, &counts, err);
    char *next = buffer_text(&counts);
    *rows = strtoull(next, &next, 10);
    FOR_EACH (trait, conditions->traits, conditions->trait_count)
        FOR_EACH (value, trait->values, trait->value_count)
            value->others = strtoull(next, &next, 10);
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
    const bool is_telling = is_named_for_hiding(trait->column);
    const double all = (double)conditions->cached_rows;
    const double share =
        conditions->is_for_lists ? (is_telling ? 0.01 : 0) : (is_telling ? 0.05 : 0.01);
    const double few = share * fmin(all, 300); /* with more cached rows, the table can tell */
    qsort(trait->values, trait->value_count, sizeof *trait->values, commonest_first);
    double dropped = 0;
    for (size_t i = trait->value_count; i-- > 1;) {
        const double cached = (double)trait->values[i].cached;
        const double expected = all * (double)trait->values[i].others / (double)MAX(rows, 1);
        const bool is_scarce = expected >= 3 * cached && expected - cached > 2.5 * sqrt(expected);
        if (dropped + cached > (is_scarce ? fmax(all / 10, 1) : few))
            continue;
        dropped += cached;
        memmove(&trait->values[i], &trait->values[i + 1],
                (--trait->value_count - i) * sizeof *trait->values);
    }
}

const char *trait_comparison(const struct trait *trait, const struct names *texts, bool takes_null,
                             struct arena *arena) {
    bool is_cut = false;
    FOR_EACH (text, texts->at, texts->count)
        is_cut |= strlen(*text) > LONGEST_VALUE;
    const enum column_type type = is_cut ? TYPE_TEXT : trait->column->type;
    struct names literals = {0};
    FOR_EACH (text, texts->at, texts->count)
        names_add(&literals, sql_literal(*text, type, arena), arena);
    if (texts->count == 0)
        return takes_null ? arena_printf(arena, "%s IS NULL", trait->name) : "";
    const char *test = arena_printf(
        arena, texts->count > 1 ? "%s%s IN (%s)" : "%s%s = %s", is_cut ? trait->sql : trait->name,
        type == TYPE_OTHER ? "::text" : "", names_joined(&literals, ", ", arena));
    return takes_null ? arena_printf(arena, "(%s IS NULL OR %s)", trait->name, test) : test;
}

/* The condition that a row has one of the trait's values, or NULL if it rules out nothing. */
static const char *condition_of(const struct conditions *conditions, const struct trait *trait,
                                uint64_t rows) {
    struct arena *arena = conditions->kept;
    struct names texts = {0};
    uint64_t meeting = 0;
    FOR_EACH (value, trait->values, trait->value_count) {
        names_add(&texts, value->text.data, arena);
        meeting += value->others;
    }
    const bool takes_null = texts.count < trait->value_count;
    /* No row need be deleted today for deleted_at to hide one when the plan is run. */
    const bool may_hide_later =
        (trait->column->type == TYPE_BOOLEAN || trait->if_lasting != NULL) && texts.count < 2 &&
        is_named_for_hiding(trait->column);
    if ((meeting == rows && !may_hide_later) || (trait->scale > 0 && texts.count != 1))
        return NULL;
    if (texts.count == 0 || trait->if_true == NULL)
        return trait_comparison(trait, &texts, takes_null, arena);
    if (texts.count == 2)
        return arena_printf(arena, "%s IS NOT NULL", trait->name);
    const char *test = !names_have(&texts, "true")                              ? trait->if_false
                       : trait->if_lasting != NULL && !conditions->is_for_lists ? trait->if_lasting
                                                                                : trait->if_true;
    if (!takes_null)
        return arena_printf(arena, "%s", test);
    return arena_printf(arena,
                        trait->scale > 0 ? "(coalesce(%s, 0) <= 0 OR %s)" : "(%s IS NULL OR %s)",
                        trait->name, test);
}

bool conditions_find(struct conditions *conditions, struct error *err) {
    FOR_EACH (trait, conditions->traits, conditions->trait_count) {
        if (trait->value_count == 0 || !is_complete(conditions, trait))
            trait->value_count = 0;
        else if (trait->if_true == NULL)
            trait[1].value_count = 0; /* the column's values say more than its test */
        else if (trait->scale > 0)    /* a time moves with the clock, so no fixed bound suits it */
            FOR_EACH (other, conditions->traits, conditions->trait_count)
                other->is_amount &= other->column != trait->column;
    }
    uint64_t rows;
    if (!count_values(conditions, &rows, err))
        return false;
    FOR_EACH (trait, conditions->traits, conditions->trait_count) {
        if (trait->value_count > 0) {
            drop_changed_rows(conditions, trait, rows);
            const char *condition = condition_of(conditions, trait, rows);
            if (condition != NULL && !names_have(conditions->found, condition))
                names_add(conditions->found, condition, conditions->kept);
        }
        trait->value_count = 0;
        number_map_clear(&trait->by_hash);
    }
    return true;
}
