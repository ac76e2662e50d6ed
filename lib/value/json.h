/* JSON: the one scanner, a datum's writer and reader, and PostgreSQL's text output as the JSON that
 * its own to_json gives, which is the per-row path. Jansson will not do here: it rounds numbers to
 * doubles, and refuses integers over 64 bits, both of which rows hold. */
#pragma once

#include "value/columns.h"
#include "value/datum.h"

enum json_kind {
    SCANNED_PLAIN_STRING,
    SCANNED_ESCAPED_STRING, /* or one with a control character; neither has been checked */
    SCANNED_INTEGER,
    SCANNED_FLOAT,
    SCANNED_OTHER, /* any other byte, a string with no end, or digits that begin with a zero */
};

struct json_token {
    enum json_kind kind;
    struct slice text; /* a string's includes its quotes */
};

/* Takes the next token from `rest`, which is not empty. It knows nothing of nesting. */
struct json_token json_scan(struct slice *rest);
/* The number that the outermost object has under `name`, or NAN. It passes over the other members,
 * as a parser would refuse some that an application reads without trouble, such as 1e400, "\ud800"
 * or very deep nesting. */
double json_member_number(struct slice json, struct slice name);

void json_add_string(struct buffer *out, struct slice text);
/* Without its quotes. */
void json_add_timestamp(struct buffer *out, struct slice cell);
/* Needs DateStyle ISO. `type` is not TYPE_OTHER. */
void json_add_cell(struct buffer *out, enum column_type type, struct slice cell);

/* With no spaces. A map's class is left out, and bytes are spelled as Node spells a Buffer. It
 * refuses any other kind that JSON has no type for. */
datum_writer json_write;
/* A list or a map, for a framework that has its own way with what is inside. */
void json_write_items(const struct datum *datum, datum_writer *write_item, struct buffer *out,
                      struct error *why);
/* A number with a point or an exponent is a float that keeps its spelling. */
item_reader json_read;
