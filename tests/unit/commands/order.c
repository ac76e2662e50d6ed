
#include "commands/learn/origin.h"
#include "unit.h"

/* The order of a cached list of the ids 1 to 4. `ranks` has each row's rank by price. */
static struct row_order order_of(const char *cached, const char *ranks) {
    enum { ROWS = 4, WIDTH = 4 };
    struct column columns[] = {{"id", TYPE_INTEGER, 23}, {"price", TYPE_TEXT, 25}};
    const struct readable_table table = {.columns = {columns, 2},
                                         .unique_key_count = 1,
                                         .unique_keys = &(struct unique_key){(size_t[]){0}, 1}};
    SCOPED(arena) arena = {0};
    struct datum items[ROWS];
    struct slice cells[ROWS * WIDTH];
    for (size_t i = 0; i < ROWS; i++) {
        items[i] = datum_integer(cached[i] - '0', &arena);
        cells[i * WIDTH] = cells[i * WIDTH + 2] = datum_integer((int64_t)i + 1, &arena).text;
        cells[i * WIDTH + 1] = LITERAL("some price");
        cells[i * WIDTH + 3] = datum_integer(ranks[i] - '0', &arena).text;
    }
    struct live_values values = {.count = 1};
    values.seen[0].datum = (struct datum){DATUM_LIST, .items = items, .count = ROWS};
    static const struct key_parts no_parts;
    return row_order_find(&(struct key_guess){&table, .parts = &no_parts}, &values,
                          &(struct key_with_rows){.cells = cells, .row_count = ROWS}, WIDTH);
}

TEST(the_column_that_sorts_the_list_is_found_and_the_key_breaks_ties) {
    const struct row_order order = order_of("3142", "3142");
    assert_true(order.is_explained);
    assert_int_equal(order.count, 2);
    assert_int_equal(order.terms[0].column, 1);
    assert_true(order.terms[0].is_descending);
    assert_int_equal(order.terms[1].column, 0);
}

TEST(an_order_that_no_column_gives_is_unexplained) {
    assert_false(order_of("3142", "1234").is_explained);
}

RUN_TESTS(CASE(the_column_that_sorts_the_list_is_found_and_the_key_breaks_ties),
          CASE(an_order_that_no_column_gives_is_unexplained))
