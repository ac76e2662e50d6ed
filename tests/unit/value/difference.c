#include "value/difference.h"

#include "unit.h"
#include "value/json.h"

static struct arena arena;

/* Single quotes stand for double ones. */
static struct datum *parse(const char *json) {
    char *text = arena_printf(&arena, "%s", json);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    struct datum *datum = arena_allocate(&arena, 1, sizeof *datum);
    struct decoder in = {.rest = slice_of(text), .arena = &arena};
    *datum = json_read(&in);
    assert_false(in.has_failed);
    return datum;
}

static void expect(enum difference_kind kind, const char *app, const char *plan) {
    const enum difference_kind got = difference_between(parse(app), parse(plan), &arena).kind;
    if (got != kind)
        fail_msg("%s against %s is %s", app, plan, difference_kind_name(got));
}

/* For the values of one field, whichever side has which. */
static void expect_field(enum difference_kind kind, const char *a, const char *b) {
    const char *x = arena_printf(&arena, "{'f':%s}", a), *y = arena_printf(&arena, "{'f':%s}", b);
    expect(kind, x, y);
    expect(kind, y, x);
}

static const char *first_field(const struct datum *app, const struct datum *plan) {
    const struct difference found = difference_between(app, plan, &arena);
    return found.count > 0 ? difference_describe(&found.fields[0], CELLS_SHOWN, &arena) : "same";
}

TEST(order_and_a_formats_own_spelling_do_not_count) {
    expect(DIFFERENCE_SAME, "{'a':1,'b':{'x':null,'y':[]}}", "{'b': {'y':[],'x':null}, 'a': 1}");
    expect(DIFFERENCE_SAME, "{'a':0,'a':1}", "{'a':1}");
    expect_field(DIFFERENCE_SAME, "4.50", "4.5");
    expect_field(DIFFERENCE_SAME, "4", "4.0");
    expect_field(DIFFERENCE_SAME, "0.10000000000000001", "0.1");
    arena_free(&arena);
}

TEST(a_changed_row_is_no_alarm) {
    static const char *const pairs[][2] = {
        {"null", "'x'"},
        {"null", "{'a':1}"},
        {"4", "4.5"},
        {"'NaN'", "4.5"},
        {"true", "false"},
        {"9007199254740993", "9007199254740992"},
        {"1.00000000000000000001", "1.00000000000000000002"},
        {"[1,2]", "[1]"},
        {"[1,'a']", "['a',1]"},
        {"[]", "{'a':1}"},
        {"{'a':1}", "{'b':1}"},
        {"{'a':1}", "{'a':'1'}"},
        {"[{'a':1}]", "[{'b':[]}]"},
        {"'007'", "'7'"},
        {"'4.50'", "'4.6'"},
        {"'t'", "'f'"},
        {"''", "'2026-01-01T00:00:00Z'"},
        {"'2026-01-01T00:00:00+00:00'", "'2026-01-01T00:00:00.5+00:00'"},
        {"'2026-01-01T00:00:00+00:00'", "'2026-01-02T00:00:00.120000+00:00'"},
        {"'2026-01-01T00:00:00.120Z'", "'2026-01-02T00:00:00.123456Z'"},
        {"'2026-01-01T00:00:00.000Z'", "'2026-01-02T00:00:00.123Z'"},
        {"'2026-01-01T00:00:00Z'", "'2026-07-01T00:00:00+01:00'"},
        {"'2026-01-01 00:00:00+05'", "'2026-07-01 00:00:00+05:30'"},
    };
    for (size_t i = 0; i < LENGTH(pairs); i++)
        expect_field(DIFFERENCE_CHANGED, pairs[i][0], pairs[i][1]);
    expect(DIFFERENCE_CHANGED, "[{'a':1},{'a':2}]", "[{'a':2}]");
    arena_free(&arena);
}

TEST(other_types_and_spellings_are_incompatible) {
    static const char *const pairs[][2] = {
        {"'4.50'", "4.5"},
        {"'7'", "8"},
        {"'4.50'", "'4.5'"},
        {"'0.001'", "'1e-3'"},
        {"1", "true"},
        {"'t'", "'true'"},
        {"['1']", "[2,3]"},
        {"'{}'", "{}"},
        {"'2026-01-01T00:00:00.000Z'", "'2026-01-01T00:00:00+00:00'"},
        {"'2026-01-01T00:00:00.123Z'", "'2027-02-02T00:00:00.456+00:00'"},
        {"'2026-01-01T00:00:00.000Z'", "'2027-01-01T00:00:00Z'"},
        {"'2026-01-01T00:00:00.123Z'", "'2026-01-01T00:00:00.123456Z'"},
        {"'2026-01-01T00:00:00.120000Z'", "'2027-01-01T00:00:00.12Z'"},
        {"'2026-01-01T01:00:00+01:00'", "'2026-01-01T00:00:00+00:00'"},
        {"'2026-01-01 00:00:00'", "'2027-01-01T00:00:00'"},
        {"'2026-01-01'", "'2027-01-01T00:00:00.000Z'"},
        {"'Thu, 01 Jan 2026 00:00:00 GMT'", "'2027-01-01T00:00:00Z'"},
        {"'1767225600'", "'2026-01-01 00:00:00+00'"},
    };
    for (size_t i = 0; i < LENGTH(pairs); i++)
        expect_field(DIFFERENCE_INCOMPATIBLE, pairs[i][0], pairs[i][1]);
    expect(DIFFERENCE_INCOMPATIBLE, "[{'a':1}]", "{'a':1}");
    arena_free(&arena);
}

TEST(a_rows_fields_are_its_shape) {
    expect(DIFFERENCE_WIDER, "{'a':1}", "{'a':2,'b':1}");
    expect(DIFFERENCE_INCOMPATIBLE, "{'a':1,'b':null}", "{'a':1,'c':1}");
    assert_string_equal(first_field(parse("[{'a':1,'b':2}]"), parse("[{'a':3},{'a':4}]")),
                        "[0].b is 2 in Redis and absent in the plan");
    arena_free(&arena);
}

TEST(types_that_json_lacks) {
    struct datum *app = parse("{'a':1}"), *plan = parse("{'a':1}");
    app->items[1] = (struct datum){.kind = DATUM_DECIMAL, .text = LITERAL("0.45e1")};
    plan->items[1] = (struct datum){.kind = DATUM_DECIMAL, .text = LITERAL("4.50")};
    assert_string_equal(first_field(app, plan), "same");
    app->items[0].kind = DATUM_SYMBOL;
    assert_string_equal(first_field(app, plan),
                        "a is named :a in Redis and named \"a\" in the plan");
    app->text = LITERAL("Product");
    assert_string_equal(first_field(app, plan),
                        "the value is of class \"Product\" in Redis and a plain map in the plan");
    const struct datum binary_float = {.kind = DATUM_FLOAT, .real = 4};
    assert_string_equal(first_field(&binary_float, parse("4")),
                        "the value is 4.0 in Redis and 4 in the plan");
    arena_free(&arena);
}

TEST(the_worst_fields_are_kept) {
    const struct difference found =
        difference_between(parse("{'a':[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1],'b':'1'}"),
                           parse("{'a':[],'b':1,'c':1}"), &arena);
    assert_int_equal(found.total, 22);
    assert_int_equal(found.count, DIFFERENCE_FIELDS_KEPT);
    assert_string_equal(found.fields[0].path, "b");
    assert_int_equal(found.fields[0].cause, CAUSE_SPELLING);
    assert_string_equal(found.fields[1].path, "c");
    assert_string_equal(found.fields[2].path, "a[0]");
    arena_free(&arena);
}

RUN_TESTS(CASE(order_and_a_formats_own_spelling_do_not_count), CASE(a_changed_row_is_no_alarm),
          CASE(other_types_and_spellings_are_incompatible), CASE(a_rows_fields_are_its_shape),
          CASE(types_that_json_lacks), CASE(the_worst_fields_are_kept))
