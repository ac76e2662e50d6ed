#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <jansson.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const double BAR_INTERVAL = 0.1, LINE_INTERVAL = 15;

static struct {
    enum log_level level;
    enum log_format format;
    bool terminal, colour;
} settings = {.level = LOG_WARNING};

static struct {
    bool drawn;
    double started, shown_at;
    uint64_t done_at_start;
} progress;

static bool is_terminal(FILE *stream) {
    const char *term = getenv("TERM");
    return isatty(fileno(stream)) && (term == NULL || strcmp(term, "dumb") != 0);
}

bool stream_takes_colour(FILE *stream) {
    const char *no_colour = getenv("NO_COLOR");
    return is_terminal(stream) && (no_colour == NULL || *no_colour == '\0');
}

void log_configure(enum log_level most_detailed, enum log_format format) {
    settings.level = most_detailed;
    settings.format = format;
    settings.terminal = format == LOG_TEXT && is_terminal(stderr);
    settings.colour = stream_takes_colour(stderr);
}

static void erase_bar(void) {
    if (progress.drawn)
        fputs("\r\033[K", stderr);
    progress.drawn = false;
}

/* Takes over `more`, an object with further members. */
static void write_json(enum log_level level, const char *message, json_t *more) {
    static const char *const names[] = {"error", "warning", "info", "info", "debug"};
    json_t *line = json_pack("{ss ss ss}", "time", show_moment((int64_t)clock_unix()).text, "level",
                             names[level], "message", message);
    json_object_update_new(line, more);
    char *text = must(json_dumps(line, JSON_COMPACT));
    fprintf(stderr, "%s\n", text);
    free(text);
    json_decref(line);
}

void log_outcome(const char *message, const char *status, int exit_code) {
    write_json(exit_code == 0 ? LOG_INFO : LOG_ERROR, message,
               json_pack("{ss si}", "status", status, "exit_code", exit_code));
}

static void write_entry(enum log_level level, const char *message, const char *hint) {
    SCOPED(buffer) safe_message = {0}, safe_hint = {0};
    text_add_printable(&safe_message, slice_of(message));
    text_add_printable(&safe_hint, slice_of(hint));
    const bool coloured = settings.colour && level <= LOG_WARNING;
    flockfile(stderr);
    erase_bar();
    if (settings.format == LOG_JSON)
        write_json(level, buffer_text(&safe_message),
                   json_pack("{ss*}", "hint", *hint != '\0' ? buffer_text(&safe_hint) : NULL));
    else
        fprintf(stderr, "%s%s%s%s%s%s\n",
                !coloured            ? ""
                : level == LOG_ERROR ? "\033[31m"
                                     : "\033[33m",
                level == LOG_WARNING ? "warning: " : "", buffer_text(&safe_message),
                coloured ? "\033[0m" : "", *hint != '\0' ? "\n  hint: " : "",
                buffer_text(&safe_hint));
    funlockfile(stderr);
}

void log_line(enum log_level level, const char *format, ...) {
    if (level > settings.level)
        return;
    char message[2048];
    FORMAT_INTO(message, format);
    text_hide_secrets(message);
    write_entry(level, message, "");
}

void log_error(const struct error *err) {
    write_entry(LOG_ERROR, err->message, err->hint);
}

static void draw_bar(const char *label, double share, const char *figures) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    const int columns = size.ws_col > 0 ? size.ws_col : 80;
    const int width = MIN(30, columns - (int)strlen(label) - (int)strlen(figures) - 6);
    SCOPED(buffer) line = {0};
    buffer_printf(&line, "%s ", label);
    if (!isnan(share) && width >= 5) {
        const int filled = (int)(share * width);
        buffer_printf(&line, "[%.*s%.*s] ", filled, "##############################",
                      width - filled, "..............................");
    }
    buffer_add(&line, slice_of(figures));
    fprintf(stderr, "\r%.*s\033[K", columns - 1, buffer_text(&line));
    progress.drawn = true;
}

void log_progress(const char *label, uint64_t done, uint64_t total) {
    if (settings.level < LOG_INFO)
        return;
    const double now = clock_now();
    if (progress.started == 0 || done < progress.done_at_start) {
        progress.started = progress.shown_at = now;
        progress.done_at_start = done;
    }
    if (now - progress.shown_at < (settings.terminal ? BAR_INTERVAL : LINE_INTERVAL))
        return;
    progress.shown_at = now;
    const double rate = (double)(done - progress.done_at_start) / (now - progress.started);
    const bool bounded = total >= done && total > 0 && rate > 0;
    const struct shown figures =
        bounded ? show("%s of %s, %s/s, %s left", show_count(done).text, show_count(total).text,
                       show_count((uint64_t)rate).text,
                       show_duration(ceil((double)(total - done) / rate)).text)
                : show("%s, %s/s", show_count(done).text, show_count((uint64_t)rate).text);
    if (settings.terminal)
        draw_bar(label, bounded ? (double)done / (double)total : (double)NAN, figures.text);
    else
        log_line(LOG_INFO, "%s: %s", label, figures.text);
}

void log_progress_end(void) {
    erase_bar();
    progress.started = 0;
}
