#include "compare/settings.h"
#include "unit.h"

static struct arena arena;

static struct recognition seen_in(const char *key, struct slice bytes) {
    struct recognition seen;
    seen = recognised(&(struct stored_value){.key = slice_of(key), .bytes = bytes}, &arena);
    return seen;
}

/* The cache, the value's settings, the application's key, and the datum. */
static struct shown described(struct recognition seen) {
    struct buffer out = {0};
    const char *cache = settings_cache_text(&seen.rule.cache, &arena),
               *value = settings_value_text(&seen.rule, &arena);
    buffer_printf(&out, "%s|%s", cache != NULL ? cache : "", value != NULL ? value : "");
    buffer_printf(&out, "|%.*s|", (int)seen.own_key.length, seen.own_key.data);
    datum_show(&out, &seen.datum);
    const struct shown shown = show("%s", buffer_text(&out));
    buffer_free(&out);
    return shown;
}

#define assert_seen(key, bytes, words) assert_shown(described(seen_in(key, LITERAL(bytes))), words)
#define PICKLE "\x80\x04}\x8c\x02idK\x07s."
#define PHP "a:1:{s:2:\"id\";i:7;}"
#define ROW "{\"id\": 7}"

TEST(python_frameworks_are_told_by_their_keys_and_marks) {
    assert_seen(":1:p:7", PICKLE, "django||p:7|" ROW);
    assert_seen("shop:2:p:7", PICKLE, "{framework: django, prefix: shop, version: 2}||p:7|" ROW);
    assert_seen("shop:1:p:7", ROW, "{framework: django, prefix: shop}|{format: json}|p:7|" ROW);
    assert_seen(":1:hits", "42", "django||hits|42");
    assert_seen("user:1234:cart", PICKLE, "|{format: pickle}|user:1234:cart|" ROW);
    assert_seen("user:1:cart", "{\"id\":7}", "||user:1:cart|" ROW);
    assert_seen("flask_cache_p:7", "!" PICKLE, "flask||p:7|" ROW);
    assert_seen("app/p:7", "!" PICKLE, "{framework: flask, prefix: \"\"}||app/p:7|" ROW);
}

TEST(php_frameworks_are_told_by_their_keys_and_marks) {
    assert_seen("laravel_database_laravel_cache:p:7", PHP,
                "{framework: laravel, version: 8}||p:7|" ROW);
    assert_seen("shop-database-shop-cache-p:7", "O:8:\"stdClass\":1:{s:2:\"id\";i:7;}",
                "{framework: laravel, prefix: shop-database-shop-cache-}|{class: stdClass}|p:7|"
                "stdClass" ROW);
    assert_seen("shop:p.7", PHP, "{framework: symfony, prefix: shop}||p.7|" ROW);
    assert_seen("p7", "a:1:{s:10:\"\x9dwxyz\0xyz_\";" PHP "}", "symfony||p7|" ROW);
    assert_seen("p:7", PHP, "|{format: php}|p:7|" ROW);
}

TEST(keyv_has_a_form_of_key_for_each_version) {
#define ENTRY "{\"value\":{\"id\":7},\"expires\":1800000000000}"
    assert_seen("keyv:p:7", ENTRY, "{framework: keyv, version: 4}||p:7|" ROW);
    assert_seen("keyv::keyv:p:7", ENTRY, "{framework: keyv, version: 5}||p:7|" ROW);
    assert_seen("a::a:p:7", ENTRY, "{framework: keyv, prefix: a, version: 5}||p:7|" ROW);
    assert_seen("a::p:7", ENTRY, "{framework: keyv, prefix: a}||p:7|" ROW);
    assert_seen("p:7", "{\"value\":7}", "||p:7|{\"value\": 7}");
}

TEST(other_frameworks_are_told_by_their_marks) {
    assert_seen("p:7", "\0\4\b[\6i\f", "rails||p:7|7");
    assert_seen("p:7", "\4\bi\f", "|{format: marshal}|p:7|7");
    assert_seen("p::7", "{\"@class\":\"a.P\",\"id\":7}",
                "{framework: spring, prefix: p}|{format: json, class: a.P}|7|a.P" ROW);
    assert_seen("p:7", "\x81\xa2id\x07\0", "go-redis-cache||p:7|" ROW);
    assert_seen("p:7", "\x81\xa2id\x07", "|{format: msgpack}|p:7|" ROW);
}

TEST(a_hash_is_aspnets_only_with_its_expiry) {
    struct stored_value hash = {
        LITERAL("p:7"), STORED_HASH,
        .words = (struct slice[]){LITERAL("data"), LITERAL("[]"), LITERAL("absexp"), LITERAL("-1")},
        .word_count = 4};
    struct recognition seen;
    seen = recognised(&hash, &arena);
    assert_shown(described(seen), "aspnet|{rows: many}|p:7|[]");
    hash.word_count = 2;
    seen = recognised(&hash, &arena);
    assert_shown(described(seen), "|{format: hash}|p:7|{\"data\": \"[]\"}");
}

TEST(the_rest_is_a_column) {
    assert_seen("p:7", "4.50", "|{format: column}|p:7|\"4.50\"");
    assert_seen("p:7", "N.", "|{format: column}|p:7|\"N.\"");
    assert_seen("p:7", "x\x9c+I\xad(\1\0\4g\1\xc6",
                "|{format: column, compress: zlib}|p:7|\"text\"");
    assert_false(seen_in("p:7", LITERAL("Tea")).is_opaque);
    assert_true(seen_in("p:7", LITERAL("\xff\xd8\xff\xe0")).is_opaque);
}

TEST(null_markers_are_told_from_values) {
    const struct slice markers[] = {
        LITERAL(""),
        LITERAL("null"),
        LITERAL("__NULL__"),
        LITERAL("\"NOT_FOUND\""),
        LITERAL("\x80\x04N."),
        LITERAL("N;"),
        LITERAL("{\"value\":null,\"expires\":1}"),
        LITERAL("{\"__missing__\":true}"),
        LITERAL("\xac\xed\0\5sr\0\53org.springframework.cache.support.NullValue"
                "\0\0\0\0\0\0\0\1\2\0\0xp")};
    for (size_t i = 0; i < LENGTH(markers); i++)
        assert_true(seen_in("p::7", markers[i]).is_null_marker);
    const struct slice values[] = {LITERAL("0"), LITERAL("Tea"), LITERAL("[]"), LITERAL(ROW),
                                   LITERAL("\0\0\0")};
    for (size_t i = 0; i < LENGTH(values); i++)
        assert_false(seen_in("p::7", values[i]).is_null_marker);
}

RUN_TESTS(CASE(python_frameworks_are_told_by_their_keys_and_marks),
          CASE(php_frameworks_are_told_by_their_keys_and_marks),
          CASE(keyv_has_a_form_of_key_for_each_version),
          CASE(other_frameworks_are_told_by_their_marks),
          CASE(a_hash_is_aspnets_only_with_its_expiry), CASE(the_rest_is_a_column),
          CASE(null_markers_are_told_from_values))
