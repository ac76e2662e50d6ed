#include "base/random.h"
#include "unit.h"

TEST(figures_read_well) {
    assert_shown(show_count(999), "999");
    assert_shown(show_count(12408), "12,408");
    assert_shown(show_count(UINT64_MAX), "18,446,744,073,709,551,615");
    assert_shown(show_counted(1, "key"), "1 key");
    assert_shown(show_counted(0, "key"), "0 keys");
    assert_shown(show_share(0.41449), "41.4%");
    assert_shown(show_share(1), "100%");
    assert_shown(show_size(1023), "1023 B");
    assert_shown(show_size(1572864), "1.5 MiB");
    assert_shown(show_moment(1803866400), "2027-03-01T02:00:00Z");
}

TEST(durations_leave_out_empty_units) {
    assert_shown(show_duration(0), "0s");
    assert_shown(show_duration(0.02), "20ms");
    assert_shown(show_duration(0.9999), "1s");
    assert_shown(show_duration(1.94), "1.9s");
    assert_shown(show_duration(4320), "1h12m");
    assert_shown(show_duration(86401), "1d1s");
}

TEST(no_character_is_cut_in_half) {
    assert_slice(text_prefix(LITERAL("a€b"), 3), "a");
    assert_slice(text_prefix(LITERAL("a€b"), 4), "a€");
    assert_slice(text_prefix(LITERAL("a€b"), 9), "a€b");
    assert_slice(text_prefix(LITERAL("😀"), 3), "");
}

TEST(valid_text_is_utf8_with_no_nul) {
    assert_true(text_is_valid(LITERAL("")));
    assert_true(text_is_valid(LITERAL("café 商品 😀")));
    assert_false(text_is_valid(LITERAL("a\0b")));
    assert_false(text_is_valid(LITERAL("caf\xe9")));
    assert_false(text_is_valid(LITERAL("\xc0\xaf")));         /* overlong */
    assert_false(text_is_valid(LITERAL("\xed\xa0\x80")));     /* a surrogate */
    assert_false(text_is_valid(LITERAL("\xf4\x90\x80\x80"))); /* past U+10FFFF */
}

TEST(control_bytes_are_escaped) {
    const struct slice bytes = LITERAL("é\"\\\n\0\x1b\xff\xc2\x9b");
    struct buffer out = {0};
    text_add_printable(&out, bytes);
    assert_slice(buffer_slice(&out), "é\"\\\\n\\x00\\x1b\\xff\\xc2\\x9b");
    assert_shown(show_quoted(bytes), "\"é\\\"\\\\\\n\\x00\\x1b\\xff\\xc2\\x9b\"");
    buffer_free(&out);
}

TEST(long_quotes_are_cut_and_still_closed) {
    char bytes[500];
    memset(bytes, 'x', sizeof bytes);
    assert_shown(show_quoted((struct slice){bytes, sizeof bytes}),
                 show("\"%.120s\"...", bytes).text);
    memset(bytes, 0, sizeof bytes);
    const struct shown escaped = show_quoted((struct slice){bytes, sizeof bytes});
    assert_string_equal(strrchr(escaped.text, '\\'), "\\x00\"...");
}

TEST(any_bytes_survive_quoting) {
    struct random random = {1};
    for (int round = 0; round < 5000; round++) {
        char bytes[12];
        const struct slice original = {bytes, random_below(&random, sizeof bytes)};
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)(round % 2 ? (int)random_below(&random, 256)
                                        : "\\\"xn0a\n"[random_below(&random, 8)]);
        struct buffer quoted = {0}, unquoted = {0};
        text_add_quoted(&quoted, original);
        buffer_add(&quoted, LITERAL(" rest"));
        struct slice rest = buffer_slice(&quoted);
        assert_true(text_is_valid(rest));
        assert_true(text_unquote(&rest, &unquoted));
        assert_bytes(buffer_slice(&unquoted), original);
        assert_slice(rest, " rest");
        buffer_free(&quoted);
        buffer_free(&unquoted);
    }
}

TEST(an_open_quote_is_refused) {
    struct buffer out = {0};
    assert_false(text_unquote(&LITERAL("\"open"), &out));
    assert_false(text_unquote(&LITERAL("\"open\\\""), &out));
    assert_false(text_unquote(&LITERAL("\"open\\x4"), &out));
    buffer_free(&out);
}

TEST(width_and_distance) {
    assert_int_equal(text_width("a商品é"), 6);
    assert_int_equal(text_distance("jiter", "jitter"), 1);
    assert_int_equal(text_distance("kitten", "sitting"), 3);
    assert_int_equal(text_distance("TTL", "ttl"), 0);
    assert_int_equal(text_distance("", "key"), 3);
}

TEST(secrets_are_hidden) {
    const char *const cases[][2] = {
        {"redis://app:hunter2@cache:6379/0", "redis://***@cache:6379/0"},
        {"bad URL postgres://app:p@ss/word@db/shop", "bad URL postgres://***@db/shop"},
        {"host=db password=hunter2 user=app", "host=db password=*** user=app"},
        {"PASSWORD='two words' user=app", "PASSWORD=***' user=app"},
        {"password='it\\'s secret' user=app", "password=***' user=app"},
        {"password = hunter2 user=app", "password = *** user=app"},
        {"password=two\\ words user=app", "password=*** user=app"},
        {"postgres://db/?password=hunter2&sslpassword=other",
         "postgres://db/?password=***&sslpassword=***"},
        {"redis://cache:6379", "redis://cache:6379"},
        {"password authentication failed", "password authentication failed"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct shown copy = show("%s", cases[i][0]);
        text_hide_secrets(copy.text);
        assert_shown(copy, cases[i][1]);
    }
}

TEST(only_a_whole_word_is_among_others) {
    assert_true(slice_is_among(LITERAL("get"), "get mget"));
    assert_true(slice_is_among(LITERAL("MGET"), "get mget"));
    assert_false(slice_is_among(LITERAL("ge"), "get mget"));
    assert_false(slice_is_among(LITERAL("get mget"), "get mget"));
    assert_false(slice_is_among(LITERAL("get\0"), "get mget"));
    assert_false(slice_is_among(LITERAL(""), "get mget"));
}

RUN_TESTS(CASE(only_a_whole_word_is_among_others), CASE(figures_read_well),
          CASE(durations_leave_out_empty_units), CASE(no_character_is_cut_in_half),
          CASE(valid_text_is_utf8_with_no_nul), CASE(control_bytes_are_escaped),
          CASE(long_quotes_are_cut_and_still_closed), CASE(any_bytes_survive_quoting),
          CASE(an_open_quote_is_refused), CASE(width_and_distance), CASE(secrets_are_hidden))
