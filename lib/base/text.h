/* Bytes and figures as people read them. The wide-character calls need a UTF-8 LC_CTYPE. */
#pragma once

#include "base/bytes.h"

/* Adds the bytes of padded base64 that has no line breaks. False if `text` is anything else. */
bool base64_decode(struct slice text, struct buffer *out);
/* The same, with the bytes kept in an arena. */
bool base64_decode_in(struct arena *arena, struct slice text, struct slice *bytes);
void base64_encode(struct slice bytes, struct buffer *out);

/* What base64_encode needs for so many bytes, with a NUL after them. */
static inline size_t base64_room(size_t length) {
    return howmany(length, 3) * 4 + 1;
}

/* Short text returned by value, so that `show_count(n).text` can be a printf argument. */
struct shown {
    char text[192];
};

struct shown show(const char *format, ...) PRINTF_LIKE(1);
struct shown show_quoted(struct slice bytes); /* in quotes, escaped, and cut if long */
struct shown in_quotes(const char *text);     /* the same for a C string */
struct shown show_count(uint64_t count);      /* 12,408 */
struct shown show_counted(uint64_t count, const char *noun); /* 1 key, 12,408 keys */
struct shown show_share(double share);                       /* 41.4% */
struct shown show_size(double bytes);                        /* 1.5 MiB */
struct shown show_duration(double seconds);                  /* 1h12m */
struct shown show_moment(int64_t unix_time);                 /* 2027-03-01T02:00:00Z */

/* At most `limit` bytes, and no half character. */
struct slice text_prefix(struct slice text, size_t limit);
static inline struct slice text_without_bom(struct slice text) {
    return slice_starts(text, LITERAL("\xef\xbb\xbf")) ? slice_from(text, 3) : text;
}
/* UTF-8 with no NUL. */
bool text_is_valid(struct slice bytes);
/* Copies `bytes`, with \n or \xNN for control characters and for what is not UTF-8. */
void text_add_printable(struct buffer *out, struct slice bytes);
/* The same in double quotes, with quotes and backslashes escaped too: redis-cli's spelling. */
void text_add_quoted(struct buffer *out, struct slice bytes);
/* Undoes text_add_quoted at the start of `rest` and moves past it. False if it is not closed. */
bool text_unquote(struct slice *rest, struct buffer *out);
/* Adds two lower-case digits for each byte. */
void text_add_hex(struct buffer *out, struct slice bytes);
/* Spells 16 bytes as in a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11. */
void text_add_uuid(struct buffer *out, struct slice bytes);
/* The value of a hexadecimal digit, or -1. */
int hex_value(char digit);
/* The byte that the first two digits of `text` spell, or -1. */
int hex_byte(struct slice text);
/* Terminal columns that printable `text` takes. */
size_t text_width(const char *text);
/* Edits between two names, for "did you mean". */
size_t text_distance(const char *a, const char *b);
/* Puts `with` in the place of each `old`, which is not empty. */
void text_replace(struct buffer *buffer, struct slice old, struct slice with);
/* Overwrites what looks like a password in a URL or a connection string. */
void text_hide_secrets(char *text);
/* From now on, `secret` is *** in whatever is made printable or shown. text_add_quoted keeps it,
 * since key lists are written with that. */
void text_keep_secret(struct slice secret);
/* The bytes without those secrets, in `scratch` if they had any. */
struct slice text_without_secrets(struct slice bytes, struct buffer *scratch);
