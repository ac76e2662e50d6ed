/* Reads whole keys of any type, with their expiries, in pipelined batches. No command that it sends
 * writes, or takes long. It holds a few MiB, and one value of up to `most_bytes`. */
#pragma once

#include "session/session.h"
#include "store/copied.h"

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

/* `reading` must outlive the reader, and may be changed by the handler. */
struct key_reader *key_reader_open(const struct key_reading *reading);
/* Both may wait, and call the handler. */
bool key_reader_add(struct key_reader *reader, struct slice key, struct error *err);
bool key_reader_flush(struct key_reader *reader, struct error *err);
/* Whether replies are due. If so, settle or close the client before any other wait. */
bool key_reader_is_busy(const struct key_reader *reader);
void key_reader_close(struct key_reader *reader); /* takes NULL */
