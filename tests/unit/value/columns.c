#include "value/columns.h"

#include "unit.h"

static struct error err;

/* PostgreSQL's spelling, or the reason why there is none. */
static struct shown spelling(enum column_type type, const char *text) {
    struct buffer out = {0};
    const struct shown shown =
        show("%s", respell(type, slice_of(text), &out, &err) ? buffer_text(&out) : err.message);
    buffer_free(&out);
    return shown;
}

TEST(a_name_finds_exactly_one_column) {
    const struct columns columns = {
        (struct column[]){{.name = "id"}, {.name = "name"}, {.name = "id"}}, 3};
    size_t index = 0;
    assert_true(columns_find(&columns, "name", "the key uses it", &index, &err));
    assert_int_equal(index, 1);
    assert_refused(columns_find(&columns, "id", "the key uses it", &index, &err), err,
                   "the key uses it, but the query has 2 columns named id");
    assert_refused(columns_find(&columns, "Name", "the key uses it", &index, &err), err,
                   "the key uses it, but the query has no such column");
    assert_string_equal(err.hint, "its columns are id, name, id");
}

TEST(integers_lose_their_padding_and_text_keeps_it) {
    assert_shown(spelling(TYPE_INTEGER, "007"), "7");
    assert_shown(spelling(TYPE_INTEGER, " +7 "), "7");
    assert_shown(spelling(TYPE_INTEGER, "-0"), "0");
    assert_shown(spelling(TYPE_TEXT, " 007"), " 007");
    assert_shown(spelling(TYPE_INTEGER, "-"), "\"-\" is not a valid integer");
    assert_shown(spelling(TYPE_INTEGER, "7.0"), "\"7.0\" is not a valid integer");
}

TEST(integers_stay_within_their_type) {
    const struct {
        enum column_type type;
        const char *edge, *beyond;
    } cases[] = {
        {TYPE_SMALLINT, "32767", "32768"},
        {TYPE_SMALLINT, "-32768", "-32769"},
        {TYPE_INTEGER, "2147483647", "2147483648"},
        {TYPE_INTEGER, "-2147483648", "-2147483649"},
        {TYPE_BIGINT, "9223372036854775807", "9223372036854775808"},
        {TYPE_BIGINT, "-9223372036854775808", "-9223372036854775809"},
        {TYPE_BIGINT, "1", "18446744073709551617"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_shown(spelling(cases[i].type, cases[i].edge), cases[i].edge);
        assert_non_null(strstr(spelling(cases[i].type, cases[i].beyond).text, "is not a valid"));
    }
}

TEST(uuids_take_the_standard_form) {
    const char *const standard = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    assert_shown(spelling(TYPE_UUID, "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"), standard);
    assert_shown(spelling(TYPE_UUID, "{a0eebc999c0b4ef8bb6d6bb9bd380a11}"), standard);
    assert_shown(spelling(TYPE_UUID, "a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11"), standard);
    assert_shown(spelling(TYPE_UUID, "a0eebc99"), "\"a0eebc99\" is not a valid uuid");
    assert_shown(spelling(TYPE_UUID, "a0eebc999c0b4ef8bb6d6bb9bd380a11-"),
                 "\"a0eebc999c0b4ef8bb6d6bb9bd380a11-\" is not a valid uuid");
}

RUN_TESTS(CASE(a_name_finds_exactly_one_column),
          CASE(integers_lose_their_padding_and_text_keeps_it),
          CASE(integers_stay_within_their_type), CASE(uuids_take_the_standard_form))
