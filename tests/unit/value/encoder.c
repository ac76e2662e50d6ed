#include "value/encoder.h"

#include "protocol/resp.h"
#include "unit.h"

static struct arena arena;
static struct error err;
static struct column table[] = {
    {.name = "id", .type = TYPE_BIGINT},
    {.name = "name", .type = TYPE_TEXT},
    {.name = "photo", .type = TYPE_BYTES},
    {.name = "tags", .type = TYPE_OTHER},
};
static const struct columns columns = {table, LENGTH(table)};

#define RULE(...) (&(struct value_rule){.format = FORMAT_##__VA_ARGS__})
#define PICK(...) .columns = {(const char *[]){__VA_ARGS__, NULL}, 2}

/* A string's bytes, a collection's words each in brackets, or "bad: " and the reason. */
static struct shown encoded(const struct value_rule *rule, const char *name) {
    const struct slice cells[] = {LITERAL("7"), name != NULL ? slice_of(name) : SQL_NULL,
                                  LITERAL("\\x4869"), LITERAL("{a}"), LITERAL("[\"a\"]")};
    struct encoder encoder;
    assert_true(encoder_bind(&encoder, rule, &columns, &arena, &err));
    struct buffer out = {0};
    uint32_t words = 0;
    struct shown shown = show("%s", encoder_encode(&encoder, cells, &out, &words) ? "" : "bad: ");
    struct slice rest = buffer_slice(&out);
    for (uint32_t i = 0; i < words; i++) {
        const struct slice word = resp_take(&rest);
        shown = show("%s[%.*s]", shown.text, (int)word.length, word.data);
    }
    shown = show("%s%.*s", shown.text, (int)rest.length, rest.data);
    buffer_free(&out);
    encoder_free(&encoder);
    return shown;
}

TEST(json_takes_all_columns_or_those_picked) {
    assert_shown(encoded(RULE(JSON), "Tea"),
                 "{\"id\":7,\"name\":\"Tea\",\"photo\":\"\\\\x4869\",\"tags\":[\"a\"]}");
    assert_shown(encoded(RULE(JSON, PICK("name", "id")), NULL), "{\"name\":null,\"id\":7}");
}

TEST(only_rare_types_in_json_need_the_server) {
    struct encoder encoder;
    assert_true(encoder_bind(&encoder, RULE(JSON), &columns, &arena, &err));
    assert_int_equal(encoder.server_json_count, 1);
    assert_int_equal(encoder.server_json[0], 3);
    assert_true(encoder_bind(&encoder, RULE(HASH), &columns, &arena, &err));
    assert_int_equal(encoder.server_json_count, 0);
}

TEST(a_column_is_its_bytes) {
    assert_shown(encoded(RULE(COLUMN, .column = "name"), "\"Tea\""), "\"Tea\"");
    assert_shown(encoded(RULE(COLUMN, .column = "name"), ""), "");
    assert_shown(encoded(RULE(COLUMN, .column = "photo"), ""), "Hi");
    assert_shown(encoded(RULE(COLUMN, .column = "name"), NULL), "bad: column name is NULL");
}

TEST(a_hash_leaves_nulls_out) {
    assert_shown(encoded(RULE(HASH), NULL), "[id][7][photo][Hi][tags][{a}]");
    assert_shown(encoded(RULE(HASH, .columns = {(const char *[]){"name", NULL}, 1}), NULL),
                 "bad: every field is NULL, and Redis has no empty hash");
    assert_shown(encoded(RULE(HASH, .field = "id", .column = "name"), "Tea"), "[7][Tea]");
    assert_shown(encoded(RULE(HASH, .field = "id", .column = "name"), NULL), "");
    assert_shown(encoded(RULE(HASH, .field = "name", .column = "id"), NULL),
                 "bad: column name is NULL");
}

TEST(members_follow_their_scores) {
    const struct value_rule *ranking = RULE(ZSET, .member = "id", .score = "name");
    assert_shown(encoded(RULE(LIST, .member = "name"), "a\r\nb"), "[a\r\nb]");
    assert_shown(encoded(RULE(SET, .member = "name"), NULL), "bad: column name is NULL");
    assert_shown(encoded(ranking, "1.5"), "[1.5][7]");
    assert_shown(encoded(ranking, "-Infinity"), "[-Infinity][7]");
    assert_shown(encoded(ranking, "NaN"), "bad: score \"NaN\" is not a number");
    assert_shown(encoded(ranking, "1e999"), "bad: score \"1e999\" is not a number");
    assert_shown(encoded(ranking, " 1"), "bad: score \" 1\" is not a number");
}

TEST(an_unknown_column_is_named) {
    struct encoder encoder;
    assert_refused(encoder_bind(&encoder, RULE(JSON, PICK("id", "price")), &columns, &arena, &err),
                   err, "the value uses price, but the query has no such column");
}

RUN_TESTS(CASE(json_takes_all_columns_or_those_picked),
          CASE(only_rare_types_in_json_need_the_server), CASE(a_column_is_its_bytes),
          CASE(a_hash_leaves_nulls_out), CASE(members_follow_their_scores),
          CASE(an_unknown_column_is_named))
