#include "compare/settings.h"

#include "unit.h"

static struct arena arena;
static struct column table[] = {{"id", TYPE_BIGINT, 20},
                                {"title", TYPE_TEXT, 25},
                                {"unit_price", TYPE_NUMBER, 1700},
                                {"is_active", TYPE_BOOLEAN, 16}};
static const struct columns columns = {table, LENGTH(table)};
static const struct slice rows[][LENGTH(table)] = {{{"11", 2}, {"Tea", 3}, {"4.50", 4}, {"t", 1}},
                                                   {{"12", 2}, {"Jam", 3}, {0}, {"t", 1}},
                                                   {{"13", 2}, {"Oil", 3}, {"7.25", 4}, {"t", 1}},
                                                   {{"14", 2}, {"Rye", 3}, {"1.10", 4}, {"t", 1}}};
static const struct value_rule plain_json = {0};
static struct settings found;

/* The values have ' for ", and each belongs to the row at its place. */
static bool find_for(const char *prefix, size_t rows_each, const char *const *values) {
    struct key_with_rows *samples = arena_allocate(&arena, LENGTH(rows), sizeof *samples);
    size_t count = 0;
    for (; values[count] != NULL; count++) {
        char *bytes = arena_printf(&arena, "%s", values[count]);
        for (char *quote; (quote = strchr(bytes, '\'')) != NULL;)
            *quote = '"';
        samples[count] = (struct key_with_rows){
            {slice_of(arena_printf(&arena, "%sp:%zu", prefix, count)), .bytes = slice_of(bytes)},
            (const struct slice *)rows + count * rows_each * LENGTH(table),
            rows_each};
    }
    return settings_find(&(struct evidence){&columns, .samples = samples, .sample_count = count},
                         &arena, &found);
}

#define FIND(prefix, rows_each, ...)                                                               \
    find_for(prefix, rows_each, (const char *[]){__VA_ARGS__, NULL})

static struct shown hint(const struct value_rule *present) {
    return show("%s", settings_hint(&found, present, &arena));
}

static struct shown value(void) {
    const char *text = settings_value_text(&found.rule, &arena);
    return show("%s", text != NULL ? text : "");
}

TEST(names_and_types_are_found_despite_markers_nulls_and_changes) {
    assert_true(
        FIND("", 1, "{'id':'11','title':'Tea','unitPrice':'4.50','isActive':true,'tags':[]}",
             "{'id':'12','title':'Jam','unitPrice':null,'isActive':true,'tags':['a']}",
             "{'id':'13','title':'Old','unitPrice':'7.00','isActive':true,'tags':[]}", "__NULL__"));
    assert_shown(hint(&plain_json),
                 "set value: {names: camelCase, types: node-pg}, and add \"tags\" to the query");
    assert_shown(hint(&found.rule), "add \"tags\" to the query");
    assert_int_equal(found.judged, 3);
    assert_int_equal(found.same, 2);
    assert_int_equal(found.unexplained_count, 1);
}

TEST(defaults_need_no_setting) {
    assert_true(FIND("", 1, "{'id':11,'title':'Tea','unit_price':4.50,'is_active':true}"));
    assert_shown(value(), "");
    assert_shown(hint(&plain_json), "");
    assert_shown(hint(&(struct value_rule){FORMAT_HASH, .names = NAMES_CAMEL_CASE}),
                 "remove value.format, value.names");
}

TEST(renamed_cast_and_left_out_columns_are_found) {
    assert_true(FIND("", 1, "{'id':'11','name':'Tea','Cost':4.50}", "{'id':'12','name':'Jam'}",
                     "{'id':'13','name':'Oil','Cost':7.25}"));
    assert_int_equal(found.left_out.count, 1);
    assert_string_equal(found.left_out.at[0], "is_active");
    assert_shown(hint(&plain_json), "set value: {columns: [id, name, Cost]}, and select id::text, "
                                    "title AS name, unit_price AS \"Cost\" in the query");
}

TEST(a_computed_field_is_not_taken_for_a_column) {
    assert_true(FIND("", 1, "{'title':'TEA','unit_price':4.50,'sale':4.50,'inStock':true}",
                     "{'title':'JAM','unit_price':null,'sale':null,'inStock':true}",
                     "{'title':'OIL','unit_price':7.25,'sale':7.25,'inStock':true}",
                     "{'title':'RYE','unit_price':1.10,'sale':0.55,'inStock':true}"));
    assert_int_equal(found.unexplained_count, 3);
    assert_ptr_equal(found.fields[0].namesake, &table[1]);
    assert_ptr_equal(found.fields[1].column, &table[2]);
}

TEST(lists_are_matched_in_any_order) {
    assert_true(FIND("", 2, "[{'n':'Jam','id':12},{'n':'Tea','id':11}]",
                     "[{'n':'Oil','id':13},{'n':'Rye','id':14}]"));
    assert_shown(value(), "{rows: many, columns: [n, id]}");
    assert_int_equal(found.same, 1);
    assert_int_equal(found.judged, 2);
    assert_true(FIND("", 2, "[11,12]", "[13,14]"));
    assert_shown(value(), "{column: id, rows: many}");
}

TEST(one_cell_and_collections_name_their_columns) {
    assert_true(FIND("", 1, "Tea", "Jam"));
    assert_shown(value(), "{format: column, column: title}");
    struct key_with_rows sample = {
        {LITERAL("p"), STORED_ZSET,
         .words = (struct slice[]){LITERAL("12"), LITERAL("Jam"), LITERAL("11"), LITERAL("Tea")},
         .word_count = 4},
        (const struct slice *)rows,
        2};
    const struct evidence evidence = {&columns, .samples = &sample, .sample_count = 1};
    assert_true(settings_find(&evidence, &arena, &found));
    assert_shown(value(), "{format: zset, member: title, score: id}");
    sample.stored.type = STORED_HASH;
    assert_true(settings_find(&evidence, &arena, &found));
    assert_shown(value(), "{format: hash, field: id, column: title}");
    assert_int_equal(found.same, 1);
}

TEST(a_framework_comes_with_its_key) {
    assert_true(FIND("keyv:", 1, "{'value':{'id':'11'},'expires':1}", "odd",
                     "{'value':{'id':'13'},'expires':1}"));
    assert_int_equal(found.judged, 2);
    assert_shown(hint(&plain_json), "set cache: {framework: keyv, version: 4}, write key so that "
                                    "it gives \"p:0\", and set value: {columns: [id]}");
    assert_false(FIND("", 1, "null", ""));
}

TEST(a_model_needs_a_command) {
    assert_true(FIND("", 1, "O:1:'P':2:{s:10:'attributes';a:0:{}s:6:'exists';b:1;}"));
    assert_shown(hint(&plain_json),
                 "make the value with value.command, as no column explains 2 of its 2 fields");
}

TEST(the_servers_json_is_used_for_other_types) {
    static struct column tags = {"tags", TYPE_OTHER, 1700000};
    const struct key_with_rows sample = {{LITERAL("p"), .bytes = LITERAL("{\"tags\":{\"a\":1}}")},
                                         SLICES(LITERAL("(1)"), LITERAL("{\"a\":1}")),
                                         1};
    const struct evidence evidence = {
        &(struct columns){&tags, 1}, (size_t[]){0}, 1, &sample, 1, NULL};
    assert_true(settings_find(&evidence, &arena, &found));
    assert_shown(value(), "");
    assert_int_equal(found.unexplained_count, 0);
    assert_int_equal(found.same, 1);
}

RUN_TESTS(CASE(names_and_types_are_found_despite_markers_nulls_and_changes),
          CASE(defaults_need_no_setting), CASE(renamed_cast_and_left_out_columns_are_found),
          CASE(a_computed_field_is_not_taken_for_a_column), CASE(lists_are_matched_in_any_order),
          CASE(one_cell_and_collections_name_their_columns), CASE(a_framework_comes_with_its_key),
          CASE(a_model_needs_a_command), CASE(the_servers_json_is_used_for_other_types))
