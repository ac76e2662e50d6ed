#include "session/capture.h"

#include "base/lines.h"
#include "protocol/monitor_stream.h"

enum { CAPTURE_LINE = 1 << 20, LINES_A_TURN = 4096 };

struct capture_reader {
    capture_handler *on_read;
    void *context;

    bool ok;
    struct error *err;
};

static void pass_on(void *context, const struct monitor_event *event) {
    struct capture_reader *reader = context;
    if (reader->ok && event->action == MONITOR_READ &&
        !slice_starts(event->key, LITERAL("preheat:")))
        reader->ok =
            reader->on_read(reader->context, (uint32_t)event->database, event->key, reader->err);
}

bool capture_read(struct session *session, const char *path, capture_handler *on_read,
                  void *context, struct error *err) {
    struct capture_reader reader = {on_read, context, .ok = true, .err = err};
    SCOPED(monitor_stream) stream = {pass_on, .context = &reader};
    struct lines lines;
    struct slice line;
    uint64_t others = 0;
    bool ok = lines_open_text(&lines, path, NULL, CAPTURE_LINE, err);
    lines.long_lines = LONG_LINES_CUT; /* only the end of a value is lost, as keys come first */
    while (ok && (ok = lines_next(&lines, &line, err)) && line.data != NULL) {
        const uint64_t known = stream.commands;
        monitor_stream_feed(&stream, LITERAL("+")); /* which redis-cli leaves out */
        monitor_stream_feed(&stream, line);
        monitor_stream_feed(&stream, LITERAL("\n"));
        if (stream.commands == known)
            others += slice_trim(line).length > 0 && !slice_equal(slice_trim(line), LITERAL("OK"));
        ok = reader.ok &&
             (lines.place.line % LINES_A_TURN != 0 || loop_wait(&session->loop, 0, err));
    }
    /* MONITOR answers OK even on an idle server, so an empty file is no capture. */
    if (ok && stream.commands == 0 && (others > 0 || lines.place.line == 1)) {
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
