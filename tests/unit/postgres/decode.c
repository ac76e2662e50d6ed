#include "postgres/decode.h"

#include "unit.h"

TEST(null_empty_and_a_literal_backslash_n_differ) {
    char line[] = "7\t\\N\t\t\\\\N\n";
    struct slice cells[4];
    assert_int_equal(decode_copy_line(line, strlen(line), cells, 4), 4);
    assert_slice(cells[0], "7");
    assert_null(cells[1].data);
    assert_non_null(cells[2].data);
    assert_slice(cells[2], "");
    assert_slice(cells[3], "\\N");
}

TEST(escapes_become_their_bytes) {
    char line[] = "a\\tb\\n\\r\\b\\f\\v\\\\\tend\n";
    struct slice cells[2];
    assert_int_equal(decode_copy_line(line, strlen(line), cells, 2), 2);
    assert_slice(cells[0], "a\tb\n\r\b\f\v\\");
    assert_slice(cells[1], "end");
}

TEST(extra_cells_are_counted_but_not_stored) {
    char line[] = "a\tb\t\n";
    struct slice cells[2] = {{0}};
    assert_int_equal(decode_copy_line(line, strlen(line), cells, 1), 3);
    assert_slice(cells[0], "a");
    assert_null(cells[1].data);
}

TEST(a_sqlstate_says_whether_to_retry_and_who_is_at_fault) {
    static const struct {
        const char *sqlstate;
        enum error_kind kind;
    } cases[] = {{"", ERROR_OUTAGE},      {"08006", ERROR_OUTAGE},  {"40001", ERROR_OUTAGE},
                 {"53300", ERROR_OUTAGE}, {"55P03", ERROR_OUTAGE},  {"57P01", ERROR_OUTAGE},
                 {"25P03", ERROR_OUTAGE}, {"57014", ERROR_TIMEOUT}, {"25P04", ERROR_TIMEOUT},
                 {"42601", ERROR_PLAN},   {"22012", ERROR_PLAN},    {"25006", ERROR_PLAN},
                 {"42501", ERROR_FAILED}, {"53100", ERROR_FAILED},  {"XX000", ERROR_FAILED}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        if (decode_sqlstate(cases[i].sqlstate) != cases[i].kind)
            fail_msg("wrong kind for \"%s\"", cases[i].sqlstate);
}

TEST(array_elements_are_always_quoted) {
    struct arrays arrays = {.count = 2};
    const char *params[2];
    arrays_add(&arrays, LITERAL("1\0NULL\0"));
    arrays_add(&arrays, LITERAL("2\0a\"b\\,}\0"));
    arrays_close(&arrays, params);
    assert_string_equal(params[0], "{\"1\",\"2\"}");
    assert_string_equal(params[1], "{\"NULL\",\"a\\\"b\\\\,}\"}");
    arrays_clear(&arrays);
    arrays_add(&arrays, LITERAL("3\0\0"));
    arrays_close(&arrays, params);
    assert_string_equal(params[0], "{\"3\"}");
    assert_string_equal(params[1], "{\"\"}");
    arrays_free(&arrays);
}

RUN_TESTS(CASE(array_elements_are_always_quoted), CASE(null_empty_and_a_literal_backslash_n_differ),
          CASE(escapes_become_their_bytes), CASE(extra_cells_are_counted_but_not_stored),
          CASE(a_sqlstate_says_whether_to_retry_and_who_is_at_fault))
