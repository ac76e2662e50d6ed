#include "base/lines.h"

#include "base/text.h"
#include "unit.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

enum { LIMIT = 100 };

/* `mode` is gzopen's, where "wT" writes a plain file. */
static struct shown write_file(struct slice content, const char *mode) {
    struct shown path = show(P_tmpdir "/preheat-lines-XXXXXX");
    gzFile file = gzdopen(mkstemp(path.text), mode);
    assert_int_equal(gzwrite(file, content.data, (unsigned)content.length), content.length);
    assert_int_equal(gzclose(file), Z_OK);
    return path;
}

/* Adds each line to `out` with a bar and its ending, and removes the file. */
static bool read_all(const char *path, const char *encoding, enum long_lines long_lines,
                     struct buffer *out, struct error *err) {
    struct lines lines;
    struct slice line;
    bool ok = lines_open_text(&lines, path, encoding, LIMIT, err);
    lines.long_lines = long_lines;
    if (long_lines == LONG_LINES_PASS)
        lines.long_lines = LONG_LINES_PASS;
    while (ok && (ok = lines_next(&lines, &line, err)) && line.data != NULL) {
        buffer_add(out, line);
        buffer_add_char(out, '|');
        buffer_add(out, lines.ending);
    }
    lines_close(&lines);
    unlink(path);
    return ok;
}

static void expect_lines(struct slice content, const char *mode, const char *encoding,
                         enum long_lines long_lines, struct slice expected) {
    struct buffer out = {0};
    struct error err;
    assert_true(read_all(write_file(content, mode).text, encoding, long_lines, &out, &err));
    assert_bytes(buffer_slice(&out), expected);
    buffer_free(&out);
}

static void add_run(struct buffer *out, char byte, size_t count) {
    memset(buffer_reserve(out, count), byte, count);
    out->length += count;
}

TEST(a_block_may_end_anywhere_in_a_long_line_or_its_ending) {
    const char *const endings[] = {"\n", "\r\n", "\r"};
    for (size_t i = 0; i < LENGTH(endings); i++) {
        for (size_t length = 2 * INPUT_BLOCK - 12; length <= 2 * INPUT_BLOCK; length++) {
            const char *end = endings[i];
            struct buffer content = {0}, cut = {0};
            add_run(&content, 'x', length);
            buffer_printf(&content, "%sab%s%sc", end, end, end);
            const struct shown rest = show("ab|%s|%sc|", end, end);
            add_run(&cut, 'x', LIMIT);
            buffer_printf(&cut, "|%s%s", end, rest.text);
            expect_lines(buffer_slice(&content), "wT", NULL, LONG_LINES_CUT, buffer_slice(&cut));
            expect_lines(buffer_slice(&content), "w1", NULL, LONG_LINES_PASS, slice_of(rest.text));
            buffer_free(&content);
            buffer_free(&cut);
        }
    }
}

TEST(the_limit_is_exact) {
    for (size_t length = LIMIT; length <= LIMIT + 1; length++) {
        struct buffer content = {0}, out = {0};
        struct error err;
        add_run(&content, 'x', length);
        buffer_add(&content, LITERAL("\r\n"));
        assert_int_equal(read_all(write_file(buffer_slice(&content), "w").text, NULL,
                                  LONG_LINES_FAIL, &out, &err),
                         length == LIMIT);
        buffer_free(&content);
        buffer_free(&out);
    }
}

TEST(a_character_may_span_blocks) {
    struct buffer content = {0}, expected = {0};
    buffer_add(&content, LITERAL("\xff\xfe"));
    while (content.length < 3 * INPUT_BLOCK) {
        buffer_add(&content, LITERAL("\x3d\xd8\x00\xde\x22\x6f\n\0"));
        buffer_add(&expected, LITERAL("😀漢|\n"));
        buffer_add(&content, LITERAL("\n\0"));
        buffer_add(&expected, LITERAL("|\n"));
    }
    expect_lines(buffer_slice(&content), "w1", "UTF-16", LONG_LINES_FAIL, buffer_slice(&expected));
    buffer_free(&content);
    buffer_free(&expected);
}

TEST(junk_in_a_log_does_not_end_it) {
    expect_lines(LITERAL("a\x81z\n\xe9\n"), "wT", "WINDOWS-1252", LONG_LINES_PASS,
                 LITERAL("a\xffz|\né|\n"));
}

TEST(gzip_that_is_cut_off_anywhere_fails) {
    bool is_whole = false;
    for (off_t length = 2; !is_whole; length++) {
        const struct shown path = write_file(LITERAL("1001\n1002\n1003\n"), "w");
        FILE *file = fopen(path.text, "re");
        fseeko(file, 0, SEEK_END);
        is_whole = length == ftello(file);
        fclose(file);
        assert_int_equal(truncate(path.text, length), 0);
        struct buffer out = {0};
        struct error err;
        assert_int_equal(read_all(path.text, NULL, LONG_LINES_PASS, &out, &err), is_whole);
        assert_true(is_whole || strstr(err.message, "cut off") != NULL);
        buffer_free(&out);
    }
}

RUN_TESTS(CASE(a_block_may_end_anywhere_in_a_long_line_or_its_ending), CASE(the_limit_is_exact),
          CASE(a_character_may_span_blocks), CASE(junk_in_a_log_does_not_end_it),
          CASE(gzip_that_is_cut_off_anywhere_fails))
