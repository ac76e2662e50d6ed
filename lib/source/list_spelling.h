/* Converts list entries to PostgreSQL's text form, so that `007` and `7` give one key. Integers,
 * text and UUIDs are converted here, and other types by the server. Where equal values can differ
 * in text (citext, numeric, char(n), a collation that ignores case), the row's text is used. */
#pragma once

#include "base/key_set.h"
#include "list/key_list.h"
#include "source/source.h"

struct spelling {
    struct source *source;
    const struct key_list *list;
    enum column_type types[TEMPLATE_MAX_NAMES];
    const char *sql; /* NULL if the server is not needed */
    bool joins_rows;
    size_t combinations; /* that an entry waits as; they are kept or skipped together */
    struct page waiting;
    const char **files; /* that the waiting entries come from; the names lie in `file_names` */
    size_t file_capacity;
    struct arena file_names;
    struct key_set kept; /* with hot_keys.top, where each entry takes one place */
    struct page spelled;
    struct buffer scratch;
};

/* Also checks that the query's parameters are arrays. */
bool spelling_open(struct spelling *spelling, struct source *source, const struct key_list *list,
                   struct error *err);
/* Entries reach the source in their order, by the time that spelling_flush returns. */
bool spelling_add(struct spelling *spelling, const struct slice *values, struct place place,
                  struct error *err);
bool spelling_flush(struct spelling *spelling, struct error *err);
void spelling_free(struct spelling *spelling);
