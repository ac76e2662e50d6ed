#include "base/error.h"

#include "base/text.h"

void error_set(struct error *err, enum error_kind kind, const char *format, ...) {
    struct error fresh = {.kind = kind}; /* the arguments may point into `err` */
    FORMAT_INTO(fresh.message, format);
    text_hide_secrets(fresh.message);
    *err = fresh;
}

void error_hint(struct error *err, const char *format, ...) {
    char hint[sizeof err->hint];
    FORMAT_INTO(hint, format);
    text_hide_secrets(hint);
    memcpy(err->hint, hint, strlen(hint) + 1);
}

void error_prefix(struct error *err, const char *format, ...) {
    char context[sizeof err->message / 2];
    FORMAT_INTO(context, format);
    struct error prefixed;
    error_set(&prefixed, err->kind, "%s: %s", context, err->message);
    memcpy(err->message, prefixed.message, sizeof err->message);
}

void error_place(struct error *err, struct place place) {
    if (place.column > 0)
        error_prefix(err, "%s:%u:%u", place.file, place.line, place.column);
    else if (place.line > 0)
        error_prefix(err, "%s:%u", place.file, place.line);
    else if (place.file != NULL)
        error_prefix(err, "%s", place.file);
}
