/* Decides who spells a tier's entries: we do for integers, text and UUIDs, and the server for the
 * rest. Where equal values can be spelled in several ways (citext, numeric, char(n), a collation
 * that ignores case), the spelling that counts is the row's, so the server looks that up. */
#pragma once

#include "source/source.h"

struct spelling {
    struct source *source;
    enum column_type types[TEMPLATE_MAX_NAMES];
    const char *sql; /* NULL if we spell them ourselves */
    bool joins_rows;
    struct page waiting; /* each notes its line and column */
    const char *file;
    struct page spelled;
    struct buffer scratch;
};

/* Also checks that the query's parameters are arrays. */
bool spelling_open(struct spelling *spelling, struct source *source, struct error *err);
/* Entries reach the source in their order, by the time that spelling_flush returns. */
bool spelling_add(struct spelling *spelling, const struct slice *values, struct place place,
                  struct error *err);
bool spelling_flush(struct spelling *spelling, struct error *err);
void spelling_free(struct spelling *spelling);
