/* The bytes that are read here were written by PHP 8.2 and Symfony 5.4, unless a test says not. */
#include "value/codec.h"

#include "frameworks.h"
#include "unit.h"

static struct shown decoded(unsigned framework, struct slice stored) {
    const struct value_rule rule = {.format = FORMAT_PHP, .cache.framework = framework};
    struct arena arena = {0};
    struct buffer out = {0};
    struct datum datum;
    if (value_read(&rule, stored, &arena, &datum))
        datum_show(&out, &datum);
    const struct shown shown = show("%s", out.length > 0 ? buffer_text(&out) : "refused");
    buffer_free(&out);
    arena_free(&arena);
    return shown;
}

#define assert_decoded(framework, bytes, expected)                                                 \
    assert_shown(decoded(framework, LITERAL(bytes)), expected)

TEST(references_enums_and_hidden_fields_are_read) {
    assert_decoded(
        FRAMEWORK_NONE,
        "a:8:{i:0;O:1:\"P\":3:{s:1:\"a\";i:1;s:4:\"\0*\0b\";a:2:{i:0;d:1.5;i:1;N;}"
        "s:4:\"\0P\0c\";s:2:\"é\";}i:1;r:2;i:2;a:1:{i:0;i:1;}i:3;R:9;"
        "i:4;O:8:\"stdClass\":0:{}i:5;r:11;i:6;E:3:\"E:A\";i:7;r:13;}",
        "[P{\"a\": 1, \"b\": [1.5, null], \"c\": \"é\"}, P{\"a\": 1, \"b\": [1.5, null], "
        "\"c\": \"é\"}, [1], [1], stdClass{}, stdClass{}, :E:A, :E:A]");
}

TEST(keys_and_scalars_keep_their_types) {
    assert_decoded(
        FRAMEWORK_NONE,
        "a:5:{i:7;d:1.0E+25;s:2:\"07\";d:-INF;s:1:\"b\";s:1:\"\377\";"
        "s:3:\"min\";i:-9223372036854775808;s:3:\"one\";d:1;}",
        "{7: 1e+25, \"07\": -inf, \"b\": bytes(ff), \"min\": -9223372036854775808, \"one\": 1.0}");
}

TEST(laravel_gives_a_bare_number_as_a_string) {
    assert_decoded(FRAMEWORK_LARAVEL, "4.50", "\"4.50\"");
    assert_decoded(FRAMEWORK_LARAVEL, "s:2:\"4e\";", "\"4e\"");
    assert_decoded(FRAMEWORK_LARAVEL, "4e", "refused");
}

TEST(symfony_loses_its_metadata_and_its_compression) {
    assert_decoded(FRAMEWORK_SYMFONY,
                   "a:1:{s:10:\"\235\n\232#\020\0\0\0\004_\";a:1:{s:2:\"id\";i:7;}}",
                   "{\"id\": 7}");
    assert_decoded(
        FRAMEWORK_SYMFONY,
        "K\2642\264\252.\26624\260R\232\3135KY\200\201\201\201%^\311:\021\"ld\245\224\231\242d"
        "\235ien][\013\0",
        "{\"id\": 7}");
    /* This one is igbinary. */
    assert_decoded(FRAMEWORK_SYMFONY,
                   "\0\0\0\2\24\1\21\12\235\13\237\43\20\0\0\0\6\137\24\1\21\2\151\144\6\7",
                   "{\"id\": 7}");
    /* This one is made by hand, after the source of Symfony 6. */
    assert_decoded(FRAMEWORK_SYMFONY, "O:1:\"\251\":1:{s:6:\"abcdef\";b:1;}", "true");
}

/* These are made by hand. */
TEST(damaged_foreign_and_endless_values_are_refused) {
    const char *const refused[] = {"",
                                   "7",
                                   "{\"id\":7}",
                                   "N;N;",
                                   "i:7",
                                   "i:;",
                                   "d:0x1;",
                                   "b:2;",
                                   "s:5:\"abc\";",
                                   "s:-1:\"\";",
                                   "a:9223372036854775807:{}",
                                   "a:1:{N;N;}",
                                   "O:0:\"\":0:{}",
                                   "R:1;",
                                   "r:0;",
                                   "O:1:\"P\":1:{s:4:\"self\";r:1;}",
                                   "a:3:{i:0;C:1:\"B\":4:{i:1;}i:1;i:5;i:2;R:3;}"};
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_shown(decoded(FRAMEWORK_NONE, slice_of(refused[i])), "refused");
    struct buffer deep = {0};
    for (int i = 0; i < 100000; i++)
        buffer_add(&deep, LITERAL("a:1:{i:0;"));
    assert_shown(decoded(FRAMEWORK_NONE, buffer_slice(&deep)), "refused");
    buffer_free(&deep);
}

RUN_TESTS(CASE(references_enums_and_hidden_fields_are_read),
          CASE(keys_and_scalars_keep_their_types), CASE(laravel_gives_a_bare_number_as_a_string),
          CASE(symfony_loses_its_metadata_and_its_compression),
          CASE(damaged_foreign_and_endless_values_are_refused))
