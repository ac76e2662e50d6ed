/* A Bloom filter of a plan, with its query checked. */
#pragma once

#include "base/spool.h"
#include "bloom/format.h"
#include "source/statement.h"

struct bloom_filter {
    struct session *session;
    const struct bloom *rule;
    struct bloom_result *result;
    struct slice key;
    const char *sql;
    struct spool ids; /* each record is one, as PostgreSQL spells it */
    uint64_t count;
    struct bloom_shape shape;
    bool is_sized;
    struct arena arena;
};

/* The plan's filters that belong to this shard. With --tier there are none. */
struct bloom_filters {
    struct bloom_filter *at;
    size_t count;
};

/* Checks each filter's query, and gives it a place in the result. Free them even if it fails. */
bool bloom_filters_open(struct bloom_filters *filters, struct session *session, struct error *err);
void bloom_filters_free(struct bloom_filters *filters);

/* Replaces `ids` with the query's whole result. */
bool bloom_filter_read(struct bloom_filter *filter, struct error *err);
/* Replaces `ids` with the result of a query that takes one parameter, or of a COPY if that is NULL.
 */
bool bloom_filter_look_up(struct bloom_filter *filter, const char *sql, const char *parameter,
                          struct error *err);
/* Reads the ids and chooses the shape, unless that is done. Fails with ERROR_BLOCKED if there are
 * none: such a filter would hide every row. */
bool bloom_filter_size(struct bloom_filter *filter, struct error *err);
/* Sends up to a thousand ids from `*offset` on as the last words of a command that begins with
 * `words`. */
bool bloom_filter_send_ids(struct bloom_filter *filter, uint64_t *offset, const struct slice *words,
                           size_t word_count, struct request request, struct error *err);
/* Names the filter before the message. Returns false. */
bool bloom_filter_failure(const struct bloom_filter *filter, struct error *err);
