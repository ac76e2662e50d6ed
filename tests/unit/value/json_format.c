#include "frameworks.h"
#include "unit.h"
#include "value/codec.h"
#include "value/json.h"

static const struct value_rule plain = {.format = FORMAT_JSON},
                               keyv = {.format = FORMAT_JSON,
                                       .cache.framework = (unsigned)FRAMEWORK_KEYV};

static struct shown decoded(const struct value_rule *rule, struct slice stored) {
    struct arena arena = {0};
    struct buffer out = {0};
    struct datum datum;
    if (value_read(rule, stored, &arena, &datum))
        datum_show(&out, &datum);
    const struct shown shown = show("%s", out.length > 0 ? buffer_text(&out) : "refused");
    buffer_free(&out);
    arena_free(&arena);
    return shown;
}

static struct shown written(struct datum datum) {
    struct buffer out = {0};
    struct error why;
    const bool ok = value_write(&plain, &datum, &out, &why);
    const struct shown shown = show("%s", ok ? buffer_text(&out) : why.message);
    buffer_free(&out);
    return shown;
}

TEST(numbers_keep_their_digits_and_escapes_are_undone) {
    assert_shown(
        decoded(
            &plain,
            LITERAL(" {\"a\" :[123456789012345678901,-1.50E+3,null,true],\n\"\\u00e9\\/\":{}} ")),
        "{\"a\": [123456789012345678901, -1.50E+3, null, true], \"é/\": {}}");
}

TEST(anything_but_json_is_refused) {
    const char *const others[] = {
        "",       "01",          "1.",    "-",       "1e",        "+1",    "NaN",
        "[1,]",   "[1",          "{1:2}", "{\"a\"}", "\"a",       "\"a\\", "\"\\x\"",
        "\"\n\"", "\"\\ud83c\"", "nullx", "i:1;",    "\x80\x04N."};
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_shown(decoded(&plain, slice_of(others[i])), "refused");
}

TEST(nesting_is_bounded) {
    char text[2 * (DECODE_MAX_DEPTH + 2)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_shown(decoded(&plain, (struct slice){text, sizeof text}), "refused");
    assert_int_equal(decoded(&plain, (struct slice){text + 2, sizeof text - 4}).text[0], '[');
}

TEST(the_writer_refuses_what_json_would_change) {
    assert_shown(written((struct datum){DATUM_FLOAT, .real = 0.1}), "0.1");
    assert_shown(written((struct datum){DATUM_FLOAT, .real = NAN}),
                 "JSON cannot hold NaN or an infinite number");
    assert_shown(written((struct datum){.kind = DATUM_DATE}), "JSON cannot hold a date");
    assert_shown(written((struct datum){DATUM_MAP, .items = (struct datum[2]){{.kind = DATUM_NULL}},
                                        .count = 2}),
                 "JSON cannot name a field with null");
}

TEST(each_compression_reads_back_unless_it_is_cut) {
    for (enum compression kind = COMPRESS_ZLIB; kind <= COMPRESS_LZ4; kind++) {
        const struct datum text = datum_text(LITERAL("tea"));
        struct buffer out = {0};
        assert_true(
            value_write(&(struct value_rule){.compress = kind}, &text, &out, &(struct error){0}));
        assert_shown(decoded(&plain, buffer_slice(&out)), "\"tea\"");
        assert_shown(decoded(&plain, (struct slice){out.data, out.length - 1}), "refused");
        buffer_free(&out);
    }
}

TEST(an_entry_that_keyv_6_wrote_is_read) {
    assert_shown(decoded(&keyv, LITERAL("{\"value\":{\":a\":\"::x\",\"raw\":\":base64:AP8=\","
                                        "\"big\":\":bigint:-12\"},\"expires\":1800000000000}")),
                 "{\":a\": \":x\", \"raw\": bytes(00ff), \"big\": -12}");
    assert_shown(decoded(&keyv, LITERAL("{\"value\":null}")), "null");
    assert_shown(decoded(&keyv, LITERAL("{\"id\":1,\"value\":2}")), "refused");
}

RUN_TESTS(CASE(numbers_keep_their_digits_and_escapes_are_undone),
          CASE(anything_but_json_is_refused), CASE(nesting_is_bounded),
          CASE(the_writer_refuses_what_json_would_change),
          CASE(each_compression_reads_back_unless_it_is_cut),
          CASE(an_entry_that_keyv_6_wrote_is_read))
