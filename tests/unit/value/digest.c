#include "value/digest.h"

#include "unit.h"

/* `text` has a space between words. */
static uint64_t digest(enum stored_type type, const char *text) {
    struct slice words[8];
    size_t count = 0;
    for (struct slice rest = slice_of(text); rest.length > 0;)
        words[count++] = slice_split(&rest, ' ');
    return digest_words(type, words, count);
}

#define assert_same(type, a, b) assert_int_equal(digest(type, a), digest(type, b))
#define assert_differ(type, a, b) assert_int_not_equal(digest(type, a), digest(type, b))

TEST(a_list_has_order_and_repeats) {
    assert_differ(STORED_LIST, "a b", "b a");
    assert_differ(STORED_LIST, "a a", "a");
    assert_differ(STORED_LIST, "ab c", "a bc");
}

TEST(a_set_has_neither) {
    assert_same(STORED_SET, "a b a", "b a");
    assert_differ(STORED_SET, "a b", "a c");
}

TEST(a_field_has_its_last_value) {
    assert_same(STORED_HASH, "a 0 b 2 a 1", "b 2 a 1");
    assert_differ(STORED_HASH, "a 1 b 2", "a 2 b 1");
    assert_differ(STORED_HASH, "a b", "b a");
}

TEST(scores_compare_as_numbers) {
    assert_same(STORED_ZSET, "1.50 a -0 b Infinity c", "inf c 0 b 1.5 a");
    assert_same(STORED_ZSET, "9 a 0.1 a", "0.10000000000000001 a");
    assert_differ(STORED_ZSET, "1 a 2 b", "2 a 1 b");
}

TEST(wire_format_gives_the_digest_of_its_words) {
    assert_int_equal(digest_value(STORED_HASH, LITERAL("$1\r\na\r\n$2\r\n12\r\n"), 2),
                     digest(STORED_HASH, "a 12"));
    assert_int_not_equal(digest_value(STORED_STRING, LITERAL("a"), 0),
                         digest_value(STORED_STRING, LITERAL("a\0"), 0));
}

RUN_TESTS(CASE(a_list_has_order_and_repeats), CASE(a_set_has_neither),
          CASE(a_field_has_its_last_value), CASE(scores_compare_as_numbers),
          CASE(wire_format_gives_the_digest_of_its_words))
