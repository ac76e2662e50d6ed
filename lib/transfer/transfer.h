/* The one transfer loop: list or rows, page by page, to a sink. It keeps the accounts that all
 * commands share: shards, duplicates, missing and bad rows, empty tiers. */
#pragma once

#include "base/key_set.h"
#include "source/source.h"

/* One tier's way through a transfer. */
struct flow {
    struct transfer *transfer;
    size_t index;
    struct source *source;
    struct tier_result *result;
    uint64_t offset, position; /* in the source's items: bytes, and this shard's count */
    uint64_t sample;           /* how many of the rest to take; UINT64_MAX is all */
    uint64_t claimed;          /* keys that this tier was first to name */
    uint64_t replayed;         /* of those, how many a restarted query has yet to name again */
    size_t page_size;
    bool has_rows, has_skipped, is_done, is_marking;
    struct spool missing; /* entries that await their marker */
};

enum sink_role {
    SINK_WRITES,   /* bad rows, missing rows and empty tiers are judged */
    SINK_CHECKS,   /* only empty tiers are, and the sink gets every entry that has no row */
    SINK_GLANCES,  /* nothing is judged or logged */
    SINK_USES_KEYS /* nothing is judged, and no list's rows are read */
};

struct sink {
    enum sink_role role;
    /* Sets the state of a page's keys before their rows are read. May be NULL. */
    bool (*screen)(void *context, struct flow *flow, struct page *page, struct error *err);
    /* Gets each key once, and counts it as written or kept. ITEM_MISSING asks for a marker. */
    bool (*take)(void *context, struct flow *flow, const struct item *item, struct error *err);
    /* Follows each page of a tier that has write.recheck or a rebuild_lock. May be NULL. */
    bool (*end_page)(void *context, struct flow *flow, struct error *err);
    /* Follows a tier's last item. May be NULL. */
    bool (*end_tier)(void *context, struct flow *flow, struct error *err);
    void *context;
    bool defers_verdicts; /* a tier that is judged wanting fails the transfer only after the others
                           */
    const char *label;    /* for the progress bar */
};

struct transfer {
    struct session *session;
    struct sink sink;
    struct flow *flows;
    size_t flow_count;
    struct key_set claims;
    struct page page;
};

/* `results` has an element for each source, whose counts start again from zero. */
void transfer_open(struct transfer *transfer, struct session *session,
                   const struct sources *sources, struct tier_result *results, struct sink sink);
void transfer_close(struct transfer *transfer);

/* Reads every query tier now, and gives the number of items in the plan. */
bool transfer_count(struct transfer *transfer, uint64_t *total, struct error *err);
/* Goes on until `percent` of the plan has been handed to the sink. Below 100 it has to count the
 * plan first. At 100 the markers follow, when no later tier can bring a row for their key. */
bool transfer_until(struct transfer *transfer, double percent, struct error *err);
