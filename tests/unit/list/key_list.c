#include "list/key_list.h"

#include "base/random.h"
#include "unit.h"

#include <stdio.h>
#include <unistd.h>

struct reading {
    size_t placeholders;
    struct buffer values; /* each followed by a bar */
    struct problems problems;
};

static bool collect(void *context, const struct slice *values, struct place place,
                    struct error *err) {
    (void)place;
    (void)err;
    struct reading *reading = context;
    for (size_t i = 0; i < reading->placeholders; i++) {
        buffer_add(&reading->values, values[i]);
        buffer_add_char(&reading->values, '|');
    }
    return true;
}

/* `faulty_line` is that of the only problem, or 0 if there is none. */
static void expect_list(const char *key, const char *extension, struct slice content,
                        struct slice expected, int faulty_line) {
    struct shown path = show(P_tmpdir "/preheat-list-XXXXXX%s", extension);
    const int file = mkstemps(path.text, (int)strlen(extension));
    assert_int_equal(write(file, content.data, content.length), content.length);
    close(file);

    struct arena arena = {0};
    struct error err;
    struct tier tier = {.hot_keys.file = path.text};
    assert_true(template_parse(&tier.key, key, &arena, &err));
    struct reading reading = {.placeholders = tier.key.name_count};
    const bool ok = key_list_read(
        &(struct key_list){&tier, collect, &reading, .problems = &reading.problems}, &err);
    unlink(path.text);

    assert_true(ok);
    assert_bytes(buffer_slice(&reading.values), expected);
    assert_int_equal(reading.problems.count, faulty_line > 0);
    for (size_t i = 0; i < reading.problems.count; i++)
        assert_non_null(
            strstr(reading.problems.at[i].message, show("%s:%d:", path.text, faulty_line).text));
    problems_free(&reading.problems);
    buffer_free(&reading.values);
    arena_free(&arena);
}

TEST(decoration_changes_nothing) {
    expect_list("p:{id}", ".txt",
                LITERAL("\xef\xbb\xbf"
                        "1\r\n\r\n# hot\n  p:2  \n3 # why\na#b\n\" 4\" # padded\n5"),
                LITERAL("1|2|3|a#b| 4|5|"), 0);
}

TEST(a_table_is_read_by_its_header) {
    expect_list("{id}:{lang}", ".csv", LITERAL("hits,LANG,Id\n9,de,1\n8,\"a,\"\"b\",2\n"),
                LITERAL("1|de|2|a,\"b|"), 0);
    expect_list("{id}:{lang}", ".csv", LITERAL("id;lang\r\n1;de\r\n"), LITERAL("1|de|"), 0);
    expect_list("{id}:{lang}", ".tsv", LITERAL("id\tlang\n1\ta,b"), LITERAL("1|a,b|"), 0);
}

TEST(a_bad_entry_is_noted_and_reading_goes_on) {
    expect_list("{id}:{lang}", ".txt", LITERAL("1:de\n2:a:b\n3:fr\n"), LITERAL("1|de|3|fr|"), 2);
    expect_list("p:{id}", ".txt", LITERAL("1\n\ncaf\xe9\n2\n"), LITERAL("1|2|"), 3);
    expect_list("p:{id}", ".txt", LITERAL("\"open\n2\n"), LITERAL("2|"), 1);
}

TEST(lines_are_quoted_only_if_need_be) {
    const char *const cases[][2] = {{"p:é\\1#\"", "p:é\\1#\"\n"},
                                    {"a #b", "\"a #b\"\n"},
                                    {"a ", "\"a \"\n"},
                                    {"a\nb", "\"a\\nb\"\n"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct buffer line = {0};
        key_list_add_line(&line, slice_of(cases[i][0]));
        assert_slice(buffer_slice(&line), cases[i][1]);
        buffer_free(&line);
    }
}

TEST(a_written_line_reads_back_as_the_same_entry) {
    const char *const pieces[] = {"a",  "n", "é",  " ",  "\t",   "\n",          "\r",
                                  "\v", "#", "\"", "\\", "\x7f", "\xef\xbb\xbf"};
    struct random random = {1};
    for (int round = 0; round < 1000; round++) {
        struct buffer key = {0}, line = {0};
        for (uint64_t left = 1 + random_below(&random, 4); left > 0; left--)
            buffer_add(&key, slice_of(pieces[random_below(&random, LENGTH(pieces))]));
        key_list_add_line(&line, buffer_slice(&key));
        buffer_add_char(&key, '|');
        expect_list("{id}", ".txt", buffer_slice(&line), buffer_slice(&key), 0);
        buffer_free(&key);
        buffer_free(&line);
    }
}

RUN_TESTS(CASE(decoration_changes_nothing), CASE(a_table_is_read_by_its_header),
          CASE(a_bad_entry_is_noted_and_reading_goes_on), CASE(lines_are_quoted_only_if_need_be),
          CASE(a_written_line_reads_back_as_the_same_entry))
