/* Asks PostgreSQL which rows nobody has written since a baseline, which costs far less than
 * reading them. Such a row is the very one that the job read. */
#pragma once

#include "session/standby.h"
#include "source/source.h"

/* What must be known before a tier's first read, for PostgreSQL to tell later which of its rows
 * are still the same. That takes a query whose every value comes from one row of one table, and a
 * key that is a unique column of it. */
/* Zero is a baseline that proves nothing. */
struct baseline {
    /* Gives those of the keys $1 whose rows were last written before the transaction $2, as lines.
     * NULL if the tier's rows can only be compared by reading them. */
    const char *probe;
    /* The same for all keys between the two in $1. NULL unless the key is an integer. */
    const char *range_probe;
    const char *oldest_running; /* every transaction before this one had ended */
    const char *signature;      /* of the server, the table and the types of its columns */
    const char *params[2];      /* of the query that gives the signature */
};

/* Call it before any row is read. Its strings lie in the source's arena. */
bool baseline_take(struct baseline *baseline, struct source *source, const struct standby *standby,
                   struct error *err);

/* How far a journal has been probed. Zero is its start. Offsets are those of the journal. */
struct probing {
    struct spool maybe_changed; /* the entries whose rows are not known to be untouched */
    uint64_t cleared, maybe_changed_count;
    uint64_t probed;       /* the offset of the first entry that no probe has taken */
    uint64_t acknowledged; /* Redis has answered the writes of the entries before this offset */
    /* `acknowledged` may move to `marked` once Redis has answered `mark`. */
    uint64_t marked, mark;
    uint64_t unmarked; /* how many entries have come since `marked` */
    /* Of the probe that is under way. */
    struct page entries;
    struct arrays keys;
    const char *params[2];
    struct buffer untouched;
    struct pg_query query;
};

/* Keeps one probe running beside the writes, on entries that Redis has acknowledged. Call it
 * before each new entry, when the writes of the earlier ones have been queued. */
bool untouched_probe_ahead(struct probing *probing, struct baseline *baseline,
                           struct source *source, struct spool *journal, struct error *err);
/* Probes the rest of `journal`, whose writes must all have been acknowledged. `*is_narrowed` says
 * whether those that may have changed can stand for the journal. */
bool untouched_probe_all(struct probing *probing, struct baseline *baseline, struct source *source,
                         struct spool *journal, bool *is_narrowed, struct error *err);
/* Hands on the entries of `journal` that no probe has found untouched. */
bool untouched_visit_rest(struct probing *probing, const struct baseline *baseline,
                          struct spool *journal, item_handler *handler, void *context,
                          struct error *err);
/* Abandons a probe that still runs, and leaves `probing` zero. */
void untouched_reset(struct probing *probing, struct postgres *pg);
