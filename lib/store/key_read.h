/* The reading of one key of any type: a chain of commands, each sent by the reply to the one
 * before. */
#pragma once

#include "session/session.h"
#include "store/store.h"

struct key_reading {
    struct session *session;
    struct redis *redis;
    size_t batch;
    uint64_t most_bytes;
    bool takes_dumps;  /* of small collections */
    bool digests;      /* sets each item's `row_digest`, from its content and type */
    bool counts_reads; /* as the job's own, since they reach the server that the gate watches */
    /* Gets each key's value, absence or fault, in the order of the keys. It may wait. */
    item_handler *handler;
    /* Optional. Is called before the handler hears of keys that were not found, and may wait. */
    bool (*vouch_for_absence)(void *context, struct error *err);
    void *context;
};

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
    uint64_t settled_digest;  /* of a stream's value, without its pending entries */
    struct buffer groups;     /* the names of a stream's groups, in wire format */
    size_t group_at;          /* the offset there of the one that is being read */
};

/* Reads a short string whole. Any other key is only measured, and becomes READ_MEASURED. */
void key_read_begin(struct key_read *read);
/* Reads a key that was measured. */
void key_read_fetch(struct key_read *read);
void key_read_free(struct key_read *read);

/* `commands` build a stream, as in store/store.h. Returns how many words were added. */
size_t deleted_messages_add(struct buffer *commands);

/* key_reader.c reads whole keys of any type, with their expiries, in pipelined batches. No command
 * that it sends writes, or takes long. It holds a few MiB, and one value of up to `most_bytes`. */

/* `reading` must outlive the reader, and may be changed by the handler. */
struct key_reader *key_reader_open(const struct key_reading *reading);
/* Both may wait, and call the handler. */
bool key_reader_add(struct key_reader *reader, struct slice key, struct error *err);
bool key_reader_flush(struct key_reader *reader, struct error *err);
/* Whether replies are due. If so, settle or close the client before any other wait. */
bool key_reader_is_busy(const struct key_reader *reader);
void key_reader_close(struct key_reader *reader); /* takes NULL */
