#include "value/json.h"

#include "unit.h"

#include <jansson.h>

static struct shown cell(enum column_type type, const char *text) {
    struct buffer out = {0};
    json_add_cell(&out, type, text != NULL ? slice_of(text) : SQL_NULL);
    const struct shown shown = show("%s", buffer_text(&out));
    buffer_free(&out);
    return shown;
}

TEST(strings_are_escaped_as_postgres_does) {
    assert_shown(cell(TYPE_TEXT, ""), "\"\"");
    assert_shown(cell(TYPE_TEXT, "\"\\/\b\f\n\r\t\x01\x1f é"),
                 "\"\\\"\\\\/\\b\\f\\n\\r\\t\\u0001\\u001f é\"");
    assert_shown(cell(TYPE_BYTES, "\\x00ff"), "\"\\\\x00ff\"");
}

/* Strings are scanned eight bytes at a time, so a byte's position matters. */
TEST(every_ascii_byte_survives_at_every_position) {
    for (int byte = 0; byte < 0x80; byte++) {
        for (size_t at = 0; at < 18; at++) {
            char text[] = "abcdefghijklmnopqré";
            text[at] = (char)byte;
            struct buffer out = {0};
            json_add_string(&out, LITERAL(text));
            json_t *parsed =
                json_loadb(out.data, out.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
            assert_non_null(parsed);
            assert_int_equal(json_string_length(parsed), sizeof text - 1);
            assert_memory_equal(json_string_value(parsed), text, sizeof text);
            json_decref(parsed);
            buffer_free(&out);
        }
    }
}

TEST(numbers_keep_every_digit) {
    assert_shown(cell(TYPE_BIGINT, "-9223372036854775808"), "-9223372036854775808");
    assert_shown(cell(TYPE_NUMBER, "0.10000000000000000000010"), "0.10000000000000000000010");
    assert_shown(cell(TYPE_NUMBER, "1e+100"), "1e+100");
    assert_shown(cell(TYPE_NUMBER, "NaN"), "\"NaN\"");
    assert_shown(cell(TYPE_NUMBER, "-Infinity"), "\"-Infinity\"");
}

TEST(literals_and_documents_are_not_quoted) {
    assert_shown(cell(TYPE_TEXT, NULL), "null");
    assert_shown(cell(TYPE_BOOLEAN, "t"), "true");
    assert_shown(cell(TYPE_BOOLEAN, "f"), "false");
    assert_shown(cell(TYPE_JSON, "{\"a\": [1]}"), "{\"a\": [1]}");
}

TEST(timestamps_become_iso_8601) {
    assert_shown(cell(TYPE_TIMESTAMP, "2026-01-02 03:04:05.5"), "\"2026-01-02T03:04:05.5\"");
    assert_shown(cell(TYPE_TIMESTAMP, "2026-01-02 03:04:05-08"), "\"2026-01-02T03:04:05-08:00\"");
    assert_shown(cell(TYPE_TIMESTAMP, "2026-01-02 03:04:05+05:30"),
                 "\"2026-01-02T03:04:05+05:30\"");
    assert_shown(cell(TYPE_TIMESTAMP, "0044-03-15 12:00:00+00 BC"),
                 "\"0044-03-15T12:00:00+00:00 BC\"");
    assert_shown(cell(TYPE_TIMESTAMP, "-infinity"), "\"-infinity\"");
    assert_shown(cell(TYPE_DATE, "0044-03-15 BC"), "\"0044-03-15 BC\"");
}

RUN_TESTS(CASE(strings_are_escaped_as_postgres_does),
          CASE(every_ascii_byte_survives_at_every_position), CASE(numbers_keep_every_digit),
          CASE(literals_and_documents_are_not_quoted), CASE(timestamps_become_iso_8601))
