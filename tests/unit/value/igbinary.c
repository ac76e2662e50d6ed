/* Each pair is one value, as PHP 8.2 wrote it with igbinary 3.2 and with serialize(). */
#include "value/codec.h"

#include "unit.h"

static bool show_stored(struct slice stored, struct buffer *out) {
    struct arena arena = {0};
    struct datum datum;
    const bool ok = value_read(&(struct value_rule){.format = FORMAT_PHP}, stored, &arena, &datum);
    if (ok)
        datum_show(out, &datum);
    arena_free(&arena);
    return ok;
}

static void assert_alike(struct slice packed, struct slice serialized) {
    struct buffer got = {0}, expected = {0};
    assert_true(show_stored(packed, &got) && show_stored(serialized, &expected));
    assert_string_equal(buffer_text(&got), buffer_text(&expected));
    for (size_t length = 0; length < packed.length; length++)
        assert_false(show_stored((struct slice){packed.data, length}, &got));
    buffer_free(&got);
    buffer_free(&expected);
}

TEST(scalars_read_as_from_serialize) {
    assert_alike(
        LITERAL(
            "\0\0\0\2\24\21\6\0\0\6\1\5\6\2\4\6\3\6\0\6\4\7\1\6\5\10\1\0\6\6\11\1"
            "\0\6\7\12\0\1\0\0\6\10\13\0\1\0\0\6\11 \177\377\377\377\377\377\377\377\6\12!\200\0\0"
            "\0\0\0\0\0\6\13\14\77\370\0\0\0\0\0\0\6\14\14\377\360\0\0\0\0\0\0\6\15\15\6\16"
            "\21\2\303\251\6\17\21\1\377\6\20\16\0"),
        LITERAL("a:17:{i:0;N;i:1;b:1;i:2;b:0;i:3;"
                "i:0;i:4;i:-1;i:5;i:256;i:6;i:-25"
                "6;i:7;i:65536;i:8;i:-65536;i:9;i"
                ":9223372036854775807;i:10;i:-922"
                "3372036854775808;i:11;d:1.5;i:12"
                ";d:-INF;i:13;s:0:\"\";i:14;s:2:\"\303\251"
                "\";i:15;s:1:\"\377\";i:16;s:2:\"\303\251\";}"));
}

TEST(arrays_read_as_from_serialize) {
    assert_alike(LITERAL("\0\0\0\2\24\3\21\2id\6\7\6\3\24\0\21\4rows\24\2\6\0\24\1\16\0\16\0"
                         "\6\1\1\1"),
                 LITERAL("a:3:{s:2:\"id\";i:7;i:3;a:0:{}s:4:"
                         "\"rows\";a:2:{i:0;a:1:{s:2:\"id\";s:"
                         "2:\"id\";}i:1;a:0:{}}}"));
}

TEST(objects_read_as_from_serialize) {
    assert_alike(LITERAL("\0\0\0\2\24\13\6\0\24\0\6\1\1\1\6\2\27\1P\24\3\21\1a\6\1\21\4\0*\0b"
                         "\21\1x\21\4\0P\0c\0\6\3\32\0\24\3\16\1\6\1\16\2\16\3\16\4\0\6\4\"\2\6"
                         "\5\27\1M\24\2\21\1k\24\1\6\0\6\1\6\5\6\2\6\6\27\4Suit'\21\6He"
                         "arts\6\7\32\7'\21\5Clubs\6\10\"\6\6\11\27\1S\35\3own\6\12"
                         "\27\10stdClass\24\1\21\0017\6\1"),
                 LITERAL("a:11:{i:0;a:0:{}i:1;a:0:{}i:2;O:"
                         "1:\"P\":3:{s:1:\"a\";i:1;s:4:\"\0*\0b\";"
                         "s:1:\"x\";s:4:\"\0P\0c\";N;}i:3;O:1:\"P"
                         "\":3:{s:1:\"a\";i:1;s:4:\"\0*\0b\";s:1:"
                         "\"x\";s:4:\"\0P\0c\";N;}i:4;r:4;i:5;O:"
                         "1:\"M\":2:{s:1:\"k\";a:1:{i:0;i:1;}i"
                         ":5;i:2;}i:6;E:11:\"Suit:Hearts\";i"
                         ":7;E:10:\"Suit:Clubs\";i:8;r:17;i:"
                         "9;C:1:\"S\":3:{own}i:10;O:8:\"stdCl"
                         "ass\":1:{s:1:\"7\";i:1;}}"));
}

TEST(references_read_as_from_serialize) {
    assert_alike(LITERAL("\0\0\0\2\24\13\6\0%\6\5\6\1%\1\1\6\2\24\0\6\3%\24\2\6\0\6\1\6\1\6"
                         "\2\6\4%\1\3\6\5\24\2\6\0\6\1\6\1\6\2\6\6%\27\1P\24\3\21\1a\6\1\21"
                         "\4\0*\0b\21\1x\21\4\0P\0c\0\6\7%\"\5\6\10\"\5\6\11%\24\0\6\12%"
                         "\1\6"),
                 LITERAL("a:11:{i:0;i:5;i:1;R:2;i:2;a:0:{}"
                         "i:3;a:2:{i:0;i:1;i:1;i:2;}i:4;R:"
                         "4;i:5;a:2:{i:0;i:1;i:1;i:2;}i:6;"
                         "O:1:\"P\":3:{s:1:\"a\";i:1;s:4:\"\0*\0b"
                         "\";s:1:\"x\";s:4:\"\0P\0c\";N;}i:7;R:10"
                         ";i:8;r:10;i:9;a:0:{}i:10;R:15;}"));
}

/* These are made by hand. */
TEST(dangling_and_endless_values_are_refused) {
    struct buffer out = {0}, deep = {0};
    assert_false(show_stored(LITERAL("\0\0\0\2\16\0"), &out));
    assert_false(show_stored(LITERAL("\0\0\0\2\24\1\6\0\1\0"), &out));
    assert_false(show_stored(LITERAL("\0\0\0\2\26\377\377\377\377"), &out));
    buffer_add(&deep, LITERAL("\0\0\0\2"));
    for (int i = 0; i < 100000; i++)
        buffer_add(&deep, LITERAL("\24\1\6\0"));
    assert_false(show_stored(buffer_slice(&deep), &out));
    buffer_free(&deep);
}

RUN_TESTS(CASE(scalars_read_as_from_serialize), CASE(arrays_read_as_from_serialize),
          CASE(objects_read_as_from_serialize), CASE(references_read_as_from_serialize),
          CASE(dangling_and_endless_values_are_refused))
