/* One key on its way from a list or a row to Redis, and the containers that carry many. */
#pragma once

#include "base/loop.h"
#include "base/spool.h"

enum item_kind {
    ITEM_ENTRY, /* a list's entry, before its lookup */
    ITEM_VALUE,
    ITEM_MISSING, /* an entry with no row */
    ITEM_BAD,     /* `value` is the reason; `key` is empty if a key column is NULL */
};

enum key_state {
    KEY_UNKNOWN, /* absent, or not asked about */
    KEY_DUE,     /* present, and in need of a new TTL */
    KEY_BRIEF,   /* present and not due, but with a TTL so short that it may be a marker */
    KEY_CHANGED, /* known to disagree with its row, so that even `existing: keep` replaces it */
    KEY_LEFT,    /* to be left as it is */
};

enum { DIGEST_OF_NO_ROW = 1 };

/* The reason of a bad row whose key another row of its tier gives too. Neither may have the key. */
#define CONFLICT_REASON                                                                            \
    LITERAL("another row gives the same key and a different value; put what tells them apart "     \
            "into the key, or choose one with DISTINCT ON")

struct item {
    enum item_kind kind;
    enum key_state state;
    uint32_t words;            /* in a collection's `value`, which is in wire format */
    union {                    /* an item needs only one of these at a time */
        uint64_t any;          /* for code that only copies it */
        uint64_t row_number;   /* in a query's result, from 1; names a row with no key */
        uint64_t earlier_rows; /* how many rows a lookup has already given for the same entry */
        uint64_t group;        /* where a lookup files the entry's rows */
        uint64_t previous_row; /* within its group */
        uint64_t fingerprint;  /* of the value, for write.recheck */
        uint64_t tier_index;
        struct {
            uint32_t line, column; /* of an entry in its list */
        };
    };
    /* Stands for the row in write.recheck where `value` cannot; else 0. */
    uint64_t row_digest;
    struct slice key, parts, value; /* `parts` holds the values of the key's placeholders */
};

static inline bool item_is_conflict(const struct item *item) {
    return item->kind == ITEM_BAD && slice_equal(item->value, CONFLICT_REASON);
}

/* The item is valid only during the call. */
typedef bool item_handler(void *context, const struct item *item, struct error *err);

/* The size of what is stored, without the wire format. */
size_t item_bytes(const struct item *item);

bool item_store(struct spool *spool, const struct item *item, struct error *err);
bool item_store_in(void *spool, const struct item *item, struct error *err); /* as a handler */
bool item_load(struct spool *spool, uint64_t *offset, struct item *item, struct error *err);

/* Calls `handler` for every item, and serves the event loop now and then. */
bool items_visit(struct spool *spool, struct loop *loop, item_handler *handler, void *context,
                 struct error *err);

/* Items in memory. Zero is an empty page. */
struct page {
    struct buffer bytes;
    struct page_slot {
        uint64_t order;
        uint32_t offset;
        enum key_state state;
    } * slots;
    size_t count, capacity;
};

void page_add(struct page *page, const struct item *item);
struct item page_item(const struct page *page, size_t index);
/* Sorts entries roughly as an index does, so that a lookup reads fewer of the database's pages. */
void page_sort(struct page *page, bool numeric);
void page_clear(struct page *page);
void page_free(struct page *page);
