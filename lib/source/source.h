/* Where a tier's items come from. Each kind of source is a table of operations. */
#pragma once

#include "item/item.h"
#include "key/clashes.h"
#include "postgres/catalog.h"
#include "postgres/explain.h"
#include "source/kind_rows.h"
#include "source/row_bound.h"
#include "source/statement.h"
#include "source/value_command.h"

struct source;

/* The rate limits that a read obeys. */
struct pacers {
    struct pacer *rows;
    const struct pacer *keys;
};

#define SESSION_PACERS(session) ((struct pacers){&(session)->row_pacer, &(session)->key_pacer})

/* Finds what a source has for its entries. A kind's own lookup begins with this. */
struct lookup {
    struct source *source;
    struct pacers pacers;
    item_handler *handler; /* gets each entry's value, bad row or absence, in the entries' order */
    void *context;
};

/* A kind has either `read`, or entries and the `lookup_` operations. */
struct source_kind {
    bool (*serves)(const struct tier *tier); /* NULL for the last kind, which takes any tier */
    /* Checks the tier against its server, and gives source_keep its entries if it has any. */
    bool (*load)(struct source *source, struct error *err);
    /* Hands on every item. `restart` says that those so far were a cut-off result. */
    bool (*read)(struct source *source, item_handler *handler, void (*restart)(void *context),
                 void *context, struct error *err);
    struct lookup *(*lookup_open)(struct lookup common); /* lookup_close frees it */
    bool (*lookup_add)(struct lookup *lookup, const struct item *entry, struct error *err);
    bool (*lookup_flush)(struct lookup *lookup, struct error *err);
    /* These may be NULL. */
    void (*lookup_close)(struct lookup *lookup);

    bool (*read_whole)(struct source *source, struct error *err); /* into `items` */
    void (*close)(struct source *source); /* cancels what runs, and frees the kind's own state */
};

#define DECLARE_KIND(name) extern const struct source_kind name;
SOURCE_KINDS(DECLARE_KIND)

/* What the server said of a query's rows beside their read. Writers may make those differ. */
struct counted_rows {
    bool is_taken;
    uint64_t rows, most_bytes; /* the bytes are the sum of `row_bound`, if they were asked for */
};

struct source {
    /* Every kind has these. */
    struct session *session;
    const struct tier *tier;
    const struct source_kind *kind;
    void *own; /* the kind's state, which its `load` puts in `arena` */
    struct key_form *form;
    struct clashes *clashes; /* shared by all tiers */
    uint64_t possible_clashes;
    struct value_command *command; /* NULL without value.command */
    struct spool items;    /* of all shards: a list's entries, or rows once they are counted */
    uint64_t count, total; /* of the items: this shard's, and all */
    bool is_counted;       /* `items` is complete */
    bool is_idle;          /* see session.idle_tiers */
    struct buffer scratch;
    struct arena arena;

    /* What a reader may ask for. */
    bool needs_content; /* items must have a `row_digest`, and be no dumps */
    /* Is shown the cells of each row that has a key, and may not wait. */
    void (*watch_row)(void *context, struct slice key, const struct slice *cells);
    void *watch_context;

    /* How rows become items, if the tier has rows; see rows.h. */
    struct statement statement;
    const char *sql; /* a list's lookup, or the COPY of a query tier */
    size_t key_cells[TEMPLATE_MAX_NAMES], cell_count;
    struct encoder encoder;
    struct item empty_list;     /* the kind and value of a key with no rows, under `rows: many` */
    uint64_t columns_hash;      /* of the names and types of its query's columns */
    const bool *changing_cells; /* by column: it is new on every read, as now() is. May be NULL */

    /* Zero unless it has a list. */
    uint64_t skipped;       /* entries that the key's columns cannot hold */
    struct slice odd_entry; /* the first entry, if it looks like a key with another prefix */
    bool id_is_cast;        /* the first key column is text, but its parameter is not */
    uint64_t kept_as;       /* for its small lookups, as in struct pg_query */
    uint64_t lookups;       /* queries so far */

    /* Zero unless it reads a whole query; see query.h and ranges.h. */
    const char *select;           /* what it copies */
    bool can_stream;              /* items can be used before the last one is read */
    struct stream *stream;        /* the COPY while it runs */
    struct source_sample *sample; /* NULL unless it is too large to be counted */
    bool has_unique_keys;         /* no two rows can give one key */
    bool shards_by_value;         /* it reads only this shard's rows, whatever their keys */
    struct row_bound row_bound;
    struct counted_rows row_count;
};

/* For a job that reads its lists again and again: the last of each tier that had no fault. */
struct good_lists {
    struct spool *by_tier;
    struct error fault; /* the first fault that made the job fall back on such a list */
};

struct sources {
    struct source *at;
    size_t count;
    struct clashes clashes;
};

/* Prepares the tiers that the options select, and gives each its place in the result. `sources`
 * must not move afterwards.
 * Faults in lists go to the session's problems, and the first also to `err`. */
bool sources_open(struct sources *sources, struct session *session, struct error *err);
void source_close(struct source *source);
void sources_free(struct sources *sources);

/* Whether keys are known before their rows. If so, its items are entries, which are looked up. */
static inline bool source_knows_keys(const struct source *source) {
    return source->kind->lookup_open != NULL;
}

/* Reads the rows of `entries`, or all rows if the source does not know its keys. `restart` says
 * that the items so far were a cut-off result, and may be NULL with `entries`. Neither callback may
 * wait. */
bool source_read(struct source *source, struct spool *entries, item_handler *handler,
                 void (*restart)(void *context), void *context, struct error *err);

/* A few items of all shards, which stand for a source that is too large to be counted. */
struct source_sample {
    struct spool items;
    uint64_t count;
};

/* Only for a source that knows its keys. Adding and flushing may wait, and call the handler. */
static inline struct lookup *lookup_open(struct lookup common) {
    return common.source->kind->lookup_open(common);
}

static inline bool lookup_add(struct lookup *lookup, const struct item *entry, struct error *err) {
    return lookup->source->kind->lookup_add(lookup, entry, err);
}

static inline bool lookup_flush(struct lookup *lookup, struct error *err) {
    return lookup->source->kind->lookup_flush(lookup, err);
}

/* Cancels what runs. */
static inline void lookup_close(struct lookup *lookup) {
    if (lookup->source->kind->lookup_close != NULL)
        lookup->source->kind->lookup_close(lookup);
    free(lookup);
}

/* Whether the tier could give a key of this name. */
bool sources_may_give(const struct sources *sources, const struct tier *tier, struct slice name);
/* Fails with ERROR_BLOCKED, and says why a tier that has given no value has none, unless it may. */
bool source_judge_empty(const struct source *source, struct error *err);

/* Whether an item that the source gave is the shard's. */
static inline bool source_owns(const struct source *source, struct shard shard, struct slice key) {
    return source->shards_by_value || shard_owns(shard, key);
}

/* Whether an entry that has no row gets `empty_list`. A marker takes precedence, and a query tier
 * has no key without rows, unless that key is constant. */
static inline bool source_fills_empty_lists(const struct source *source) {
    const struct tier *tier = source->tier;
    return tier->value.rows == ROWS_MANY && tier->missing.bytes.data == NULL &&
           (tier_has_list(tier) || (tier->key.name_count == 0 && tier->allow_empty));
}

/* What the plan says of a tier's list; all zero if it has none. A file's lines are no part of it,
 * since they change from day to day. */
struct list_settings {
    uint64_t top, inline_entries;
    const char *query, *pattern, *each;
};

struct list_settings source_list_settings(const struct source *source);

/* Equal for two items of a key only if they stand for the same rows. */
uint64_t source_fingerprint(const struct source *source, const struct item *item);

/* Reads all items into `items`, unless they are there already. */
bool source_count(struct source *source, struct error *err);
/* Add to `items`, and empty it. `context` is the source, so that they can serve as callbacks. */
bool source_keep(void *context, const struct item *item, struct error *err);
void source_forget_items(void *context);
/* The entry of these cells, one for each name in the key, in PostgreSQL's text form. It lies in
 * `scratch`. */
struct item keyed_entry(const struct tier *tier, const struct slice *cells, struct buffer *scratch);
/* Reads the tier's hot_keys into `items`. Faults in single entries go to the session's problems. */
bool list_entries_load(struct source *source, struct error *err);
/* Adds an entry whose values are already in PostgreSQL's text form. */
bool list_entries_add(struct source *source, const struct slice *values, struct error *err);

/* Whether other placeholder values have given the same key. If so, `*bad` becomes a bad row that
 * says so. That row has no key, since the key belongs to the row that came first. */
bool source_find_clash(struct source *source, const struct slice *values, struct slice key,
                       struct item *bad);
/* The items a second that the rate limits let through, or NEVER. */
double source_pace(const struct source *source, struct pacers pacers);
bool source_explain(const struct source *source, struct pg_query query, struct explanation *found,
                    struct error *err);
/* Names the tier in an error that `query` caused. Returns false. */
bool source_failure(const struct source *source, const struct pg_query *query, struct error *err);
