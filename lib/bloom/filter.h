/* A Bloom filter of a plan, with its query checked. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/spool.h"
#include "postgres/catalog.h"
#include "protocol/resp.h"
#include "source/statement.h"

/* The bitmap Bloom filter, version 1. Users store it and scripts read it, so the format, which
 * docs/bloom.md describes, never changes. */
enum {
    BLOOM_HEADER = 32,
    BLOOM_READY_BIT = 40, /* until it is set, readers answer "maybe" */
    BLOOM_BUILD_AT = 24,  /* eight bytes that tell one build from another */
    BLOOM_MAX_HASHES = 32,
};

struct bloom_shape {
    uint64_t bits, capacity;
    unsigned hashes;
};

/* Fails with ERROR_PLAN if the filter would be over 256 MiB. */
bool bloom_shape_for(uint64_t capacity, double error_rate, struct bloom_shape *shape,
                     struct error *err);
size_t bloom_size(struct bloom_shape shape);
/* Replaces `out` with an empty filter that is not ready. */
void bloom_create(struct buffer *out, struct bloom_shape shape, uint64_t build);
/* Reads the start of a stored filter. False if it is none, or is not ready. */
bool bloom_read_header(struct slice stored, struct bloom_shape *shape);

void bloom_add(char *filter, struct bloom_shape shape, struct slice id);
bool bloom_has(const char *filter, struct bloom_shape shape, struct slice id);

struct bloom_filter {
    struct session *session;
    const struct bloom *rule;
    struct bloom_result *result;
    struct slice key;
    const char *query;
    uint32_t id_oid;  /* the type of its one column */
    struct spool ids; /* each record is one, as PostgreSQL spells it */
    uint64_t count;
    struct bloom_shape shape;
    bool is_sized;
    bool is_followed;   /* it is `follow` that adds new ids */
    bool accepts_empty; /* whatever its rule says */
    bool has_vanished;  /* a change found no filter at its key */
    uint64_t losses;    /* redis_losses when the latest build began */
    struct arena arena;
};

/* The plan's filters that belong to this shard. With --tier there are none. */
struct bloom_filters {
    struct bloom_filter *at;
    size_t count;
};

/* Checks each filter's query, and gives it a place in the result. Free them even if it fails. */
bool bloom_filters_open(struct bloom_filters *filters, struct session *session, struct error *err);
/* The same for `follow`. */
bool bloom_filters_open_followed(struct bloom_filters *filters, struct session *session,
                                 struct error *err);
void bloom_filters_free(struct bloom_filters *filters);

/* Replaces `ids` with the query's whole result. */
bool bloom_filter_read(struct bloom_filter *filter, struct error *err);
/* Reads the ids and chooses the shape, unless that is done. Fails with ERROR_BLOCKED if there are
 * none: such a filter would hide every row. */
bool bloom_filter_size(struct bloom_filter *filter, struct error *err);
/* Sends all the ids, a thousand at a time after the words of `command`, and waits for the replies.
 */
bool bloom_filter_send_ids(struct bloom_filter *filter, struct words command,
                           struct request request, struct error *err);

/* For a command that changes the filter at `key`. The reply 0 or "not found" sets `has_vanished`.
 */
struct request bloom_filter_change(struct bloom_filter *filter, struct slice key);
/* Adds all the ids to the filter at `key`. If that is absent, it stays so. */
bool bloom_filter_add_ids(struct bloom_filter *filter, struct slice key, struct error *err);
/* Names the filter before the message. Returns false. */
bool bloom_filter_failure(const struct bloom_filter *filter, struct error *err);

/* Adds ids to a Bloom filter that is in use. A filter that is absent stays absent. */
/* Set `filter`; the rest is zero. */
struct bloom_additions {
    struct bloom_filter *filter;
    struct spool candidates;
    bool wants_all;
    struct pg_type type; /* of the ids, once one was looked up */
};

/* Notes an id that the filter's query may give. One whose data is NULL stands for all ids. */
bool bloom_additions_note(struct bloom_additions *additions, struct slice id, struct error *err);
/* Adds those that the query does give, waits for Redis's replies, and forgets them all. */
bool bloom_additions_send(struct bloom_additions *additions, struct error *err);
void bloom_additions_free(struct bloom_additions *additions);
