/* What a placeholder does to its cell, as in {email|lower|md5}. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum key_filter {
    FILTER_MD5,
    FILTER_SHA1,
    FILTER_SHA256,
    FILTER_LOWER,
    FILTER_URLENCODE,
    FILTER_COUNT
};

#define KEY_FILTER_WORDS "md5, sha1, sha256, lower and urlencode"

enum { KEY_FILTERS_MAX = 4 };

/* They apply from first to last. Zero leaves a cell as it is. */
struct key_filters {
    enum key_filter at[KEY_FILTERS_MAX];
    size_t count;
    size_t digest_length; /* of every result, or 0 if there is no digest */
    bool lowers, escapes;
};

/* Takes the filters off the end of a placeholder's text, and leaves the column's name. A word that
 * is no filter stays in the name, since a column's name may hold a bar. Fails with ERROR_PLAN. */
bool key_filters_parse(struct key_filters *filters, struct slice *text, struct error *err);
bool key_filters_equal(const struct key_filters *a, const struct key_filters *b);
/* Adds the filtered cell to `out`. `lower` needs a UTF-8 LC_CTYPE. */
void key_filters_apply(const struct key_filters *filters, struct slice cell, struct buffer *out);
/* How many bytes at the start of `text` could be part of a result. */
size_t key_filters_span(const struct key_filters *filters, struct slice text);
/* Adds `result` to `out` with its escapes undone. The filters must hold no digest. */
void key_filters_undo(const struct key_filters *filters, struct slice result, struct buffer *out);
