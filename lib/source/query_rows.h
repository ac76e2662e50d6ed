/* Reads the rows of a tier that has no list. */
#pragma once

#include "source/source.h"

/* Reads the whole query, and hands on each key's item. `restart` says that the items so far were a
 * cut-off result. Neither callback may wait. */
bool query_rows_all(struct source *source, item_handler *handler, void (*restart)(void *context),
                    void *context, struct error *err);
/* Reads the rows into the source's items, unless they are there already. */
bool query_rows_stage(struct source *source, struct error *err);
/* Whether items can be used before the query has ended. */
bool query_rows_can_stream(const struct source *source);

/* A query that fills the source's items in the background while they are being used. It waits for
 * its reader, but not for long: the transaction must end soon, so then the rows go to disk. */
struct stream {
    struct source *source;
    struct pg_query query;
    struct watcher stall_timer;
    double paused_at;
    bool spills;
};

bool stream_start(struct stream *stream, struct source *source, struct error *err);
/* Waits until there are items at `*offset`, or the query is done. After an outage it starts the
 * query again from its first row, and sets `*restarted`. */
bool stream_await(struct stream *stream, uint64_t *offset, bool *restarted, struct error *err);
/* Says that the items before `*offset` were taken, which may move it. */
void stream_release(struct stream *stream, uint64_t *offset);
void stream_close(struct stream *stream);
