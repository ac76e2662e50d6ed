/* The reading of one key for store/key_reader: a chain of commands, each sent by the reply to the
 * one before. */
#pragma once

#include "store/key_reader.h"

/* What the reads of one batch share. */
struct read_group {
    const struct key_reading *reading;
    size_t unanswered;
    double asked_at;
    bool lacks_field_ttls, lacks_dump; /* the server has refused those commands */
};

struct key_read {
    struct read_group *group;
    enum read_state { READ_DONE, READ_MEASURED, READ_GONE, READ_BAD } state;
    enum { KIND_PLAIN, KIND_STREAM, KIND_OTHER } kind;
    struct copied copied;
    uint64_t size;       /* as measured, or UINT64_MAX if the server does not say */
    uint64_t bytes;      /* read so far, without the wire format */
    uint32_t words;      /* in `value` */
    size_t page;         /* how many members to ask for at once */
    double field_expiry; /* the earliest among a hash's fields, or NEVER */
    void (*next)(struct key_read *read, const reply *answer);
    struct buffer key, value; /* the value of a bad key is the reason */
    size_t settled_bytes;     /* of a stream's value, before its pending entries */
    struct buffer groups;     /* the names of a stream's groups, in wire format */
    size_t group_at;          /* the offset there of the one that is being read */
};

/* Reads a short string whole. Any other key is only measured, and becomes READ_MEASURED. */
void key_read_begin(struct key_read *read);
/* Reads a key that was measured. */
void key_read_fetch(struct key_read *read);
void key_read_free(struct key_read *read);

/* The rest is shared with store/stream_read.c. */

/* Gets a reply that is no error. */
typedef void read_step(struct key_read *read, const reply *answer);
struct buffer *key_read_command(const struct key_read *read);
void key_read_send(struct key_read *read, read_step *next);
void key_read_add_word(struct key_read *read, struct slice word);
/* If not, the key has become READ_BAD. */
bool key_read_fits(struct key_read *read);
/* Follows the last of the value. */
void key_read_end(struct key_read *read);
void stream_read_begin(struct key_read *read);
