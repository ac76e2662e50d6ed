#include "protocol/sql_lexer.h"

#include "unit.h"

TEST(a_statement_ends_at_its_last_token) {
    const char *const endings[] = {"", " \n", ";", " ; ; ", " -- why", "; /* a /* b */ c; */"};
    for (size_t i = 0; i < LENGTH(endings); i++) {
        const struct sql_shape shape = sql_scan(show("SELECT 1%s", endings[i]).text);
        assert_int_equal(shape.length, strlen("SELECT 1"));
        assert_false(shape.has_second_statement);
    }
    assert_int_equal(sql_scan("-- nothing\n;").length, 0);
    assert_true(sql_scan("SELECT 1; SELECT 2").has_second_statement);
    assert_true(sql_scan("SELECT '\\'; SELECT 2").has_second_statement);
}

TEST(quotes_and_comments_hide_what_is_in_them) {
    const char *const tokens[] = {"'; $9'",           "'it''s; $9'", "E'\\'; $9'",
                                  "\"a\"\"; $9\"",    "$$; $9$$",    "$a$ $$; $9 $a$",
                                  "/* /* */ ; $9 */", "-- '; $9\n",  "price$9"};
    for (size_t i = 0; i < LENGTH(tokens); i++) {
        const struct shown sql = show("SELECT %s, $2, $1", tokens[i]);
        const struct sql_shape shape = sql_scan(sql.text);
        assert_int_equal(shape.parameters, 2);
        assert_int_equal(shape.parameter_uses, 2);
        assert_ptr_equal(shape.last_parameter.data, sql.text + strlen(sql.text) - 2);
        assert_int_equal(shape.last_parameter.length, 2);
        assert_int_equal(shape.length, strlen(sql.text));
    }
}

TEST(an_unclosed_quote_runs_to_the_end) {
    const char *const queries[] = {"SELECT 'a;b", "SELECT E'a\\", "SELECT $a$ b;c", "SELECT $"};
    for (size_t i = 0; i < LENGTH(queries); i++)
        assert_int_equal(sql_scan(queries[i]).length, strlen(queries[i]));
}

TEST(a_closing_comment_is_noticed) {
    assert_true(sql_scan("SELECT 1 -- why FROM t").ends_in_comment);
    assert_false(sql_scan("SELECT 1 -- why\nFROM t").ends_in_comment);
    assert_false(sql_scan("SELECT 1; -- why").ends_in_comment);
}

RUN_TESTS(CASE(a_statement_ends_at_its_last_token), CASE(quotes_and_comments_hide_what_is_in_them),
          CASE(an_unclosed_quote_runs_to_the_end), CASE(a_closing_comment_is_noticed))
