#include "session/capture.h"

#include "base/lines.h"
#include "protocol/monitor_stream.h"

enum { CAPTURE_LINE = 1 << 20, LINES_A_TURN = 4096, LARGEST_DATABASE = 999999999 };

struct capture_reader {
    capture_handler *on_read;
    void *context;
    uint64_t database;
    bool ok;
    struct error *err;
};

/* 1700000000.123456 [3 127.0.0.1:50000] ... */
static bool find_database(struct slice line, uint64_t *database) {
    slice_split(&line, '[');
    return decimal_read(slice_split(&line, ' '), LARGEST_DATABASE, database);
}

static void pass_on(void *context, struct slice key) {
    struct capture_reader *reader = context;
    if (reader->ok && !slice_starts(key, LITERAL("preheat:")))
        reader->ok = reader->on_read(reader->context, (uint32_t)reader->database, key, reader->err);
}

bool capture_read(struct session *session, const char *path, capture_handler *on_read,
                  void *context, struct error *err) {
    struct capture_reader reader = {on_read, context, .ok = true, .err = err};
    SCOPED(buffer) scratch = {0};
    struct lines lines;
    struct slice line;
    uint64_t commands = 0, others = 0;
    bool ok = lines_open_text(&lines, path, NULL, CAPTURE_LINE, err);
    lines.long_lines = LONG_LINES_CUT; /* only the end of a value is lost, as keys come first */
    while (ok && (ok = lines_next(&lines, &line, err)) && line.data != NULL) {
        if (find_database(line, &reader.database) &&
            monitor_line_read(line, &scratch, pass_on, &reader))
            commands++;
        else
            others += slice_trim(line).length > 0 && !slice_equal(slice_trim(line), LITERAL("OK"));
        ok = reader.ok &&
             (lines.place.line % LINES_A_TURN != 0 || loop_wait(&session->loop, 0, err));
    }
    /* MONITOR answers OK even on an idle server, so an empty file is no capture. */
    if (ok && commands == 0 && (others > 0 || lines.place.line == 1)) {
        ok = failure(err, ERROR_PLAN, "%s has no line of MONITOR's output, and so no read", path);
        error_hint(err, "make a capture with: timeout 10 redis-cli MONITOR > capture.txt; a web "
                        "server's log goes in a tier's hot_keys, with file and pattern");
    } else if (ok && others > 0) {
        session_warn(session, "skipped %s that MONITOR did not write",
                     show_counted(others, "line").text);
    }
    lines_close(&lines);
    return ok;
}
