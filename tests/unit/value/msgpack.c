#include "value/codec.h"

#include "frameworks.h"
#include "unit.h"

static struct shown read_as(unsigned framework, struct slice stored) {
    const struct value_rule rule = {.format = FORMAT_MSGPACK, .cache.framework = framework};
    struct arena arena = {0};
    struct buffer text = {0};
    struct datum datum;
    if (value_read(&rule, stored, &arena, &datum))
        datum_show(&text, &datum);
    const struct shown shown = show("%zu %.100s", text.length, buffer_text(&text));
    buffer_free(&text);
    arena_free(&arena);
    return shown;
}

#define assert_read(bytes, expected)                                                               \
    assert_string_equal(strchr(read_as(FRAMEWORK_NONE, LITERAL(bytes)).text, ' ') + 1, expected)
#define assert_unread(framework, bytes) assert_shown(read_as(framework, LITERAL(bytes)), "0 ")

TEST(every_family_is_read) {
    assert_read("\x95\x7f\xe0\xd0\x80\xcc\x80\xd1\0\5", "[127, -32, -128, 128, 5]");
    assert_read("\xcf\xff\xff\xff\xff\xff\xff\xff\xff", "18446744073709551615");
    assert_read("\xd3\x80\0\0\0\0\0\0\0", "-9223372036854775808");
    assert_read("\xde\0\1\xd9\1k\xdc\0\3\xc0\xc2\xc3", "{\"k\": [null, false, true]}");
    assert_read("\x92\xc4\1\xff\xd4\5\1", "[bytes(ff), ext5[bytes(01)]]");
    assert_read("\xc7\x0c\xff\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff",
                "instant(1969-12-31T23:59:59Z)");
}

TEST(other_formats_and_false_claims_are_refused) {
    assert_unread(FRAMEWORK_NONE, "{\"id\":7}");
    assert_unread(FRAMEWORK_NONE, "\x80\3N.");
    assert_unread(FRAMEWORK_NONE, "\xc1");
    assert_unread(FRAMEWORK_NONE, "\xdd\xff\xff\xff\xff\1");
    assert_unread(FRAMEWORK_GO_REDIS_CACHE, "{\"id\":7}");
    assert_unread(FRAMEWORK_GO_REDIS_CACHE, "\xff\xff\xff\xff\x0f\0\xc0\1");
    assert_unread(FRAMEWORK_GO_REDIS_CACHE, "\5\0\xa4\1\2\1"); /* copies from before the start */
}

TEST(depth_is_bounded) {
    char nested[DECODE_MAX_DEPTH + 2] = {0};
    memset(nested, 0x91, sizeof nested - 1);
    assert_shown(read_as(FRAMEWORK_NONE, (struct slice){nested, sizeof nested}), "0 ");
}

/* go-redis/cache 9.0 wrote these bytes for a struct whose Text is "ab" 40,000 times. */
TEST(the_compressed_entry_of_go_redis_cache_is_read) {
    const struct slice stored =
        LITERAL("\xab\xf1\x04\x14\x84\xa2ID\xd3\xff\x09\x01\x80\xf9\xa2\x41t\xd7\xff\0\0\x4e\x20"
                "\x69\x55\xb9\0\xa1W\xca\x3f\0\0\0\xa4Text\xdb\0\x01\x38\x80\x61\x62\x11\x02\x1d\0"
                "\x72\x38\0\x01");
    assert_shown(read_as(FRAMEWORK_GO_REDIS_CACHE, stored),
                 "80076 {\"ID\": -7, \"At\": instant(2026-01-01T00:00:00.000005Z), \"W\": 0.5, "
                 "\"Text\": \"ababababababababababababab");
}

RUN_TESTS(CASE(every_family_is_read), CASE(other_formats_and_false_claims_are_refused),
          CASE(depth_is_bounded), CASE(the_compressed_entry_of_go_redis_cache_is_read))
