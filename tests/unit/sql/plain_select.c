#include "sql/plain_select.h"

#include "unit.h"

TEST(the_table_and_the_names_in_the_condition_are_found) {
    struct plain_select select;
    assert_true(plain_select_read("select p.*, a AS b /* c */ from shop.\"Items\" AS p -- d\n"
                                  "WHERE p.Id = ANY($1::bigint[]) AND (\"Price\" >= 1.5 OR "
                                  "kind NOT IN ('a', 'b')) ORDER BY rank DESC",
                                  &select));
    assert_true(slice_equal(select.table, LITERAL("shop.\"Items\"")));
    const char *names;
    arrays_close(&select.names, &names);
    assert_string_equal(names, "{\"id\",\"\\\"Price\\\"\",\"kind\",\"rank\"}");
    arrays_free(&select.names);
}

TEST(what_may_depend_on_other_rows_or_the_time_is_refused) {
    const char *const queries[] = {"SELECT DISTINCT a FROM t",
                                   "SELECT f(a) FROM t",
                                   "SELECT a",
                                   "SELECT a FROM t, u",
                                   "SELECT a FROM t JOIN u USING (a)",
                                   "SELECT a FROM t LIMIT 5",
                                   "SELECT a FROM t WHERE a > 1LIMIT 5",
                                   "SELECT a FROM t x(b, a)",
                                   "SELECT a FROM t TABLESAMPLE system (5)",
                                   "SELECT a FROM t WHERE a > now()",
                                   "SELECT a FROM t WHERE a > 'Today 10:00'",
                                   "SELECT a FROM t WHERE a > 'to'\n'day'",
                                   "SELECT a FROM t WHERE a > E'n\\157w'",
                                   "SELECT a FROM t WHERE a > $$now$$",
                                   "SELECT a FROM t WHERE a <=> b",
                                   "SELECT a FROM t WHERE a::u = b",
                                   "WITH t AS (TABLE u) SELECT a FROM t"};
    for (size_t i = 0; i < LENGTH(queries); i++) {
        struct plain_select select;
        if (plain_select_read(queries[i], &select))
            fail_msg("%s", queries[i]);
        arrays_free(&select.names);
    }
}

RUN_TESTS(CASE(the_table_and_the_names_in_the_condition_are_found),
          CASE(what_may_depend_on_other_rows_or_the_time_is_refused))
