/* Scans Redis for the keys that fit a tier's template, and tells which of them are the tier's. The
 * counter item:total fits item:{slug}, and is not. */
#pragma once

#include "redis/reply.h"
#include "source/source.h"
#include "transfer/transfer.h"

/* What a name that SCAN gave says about its row, from the weakest claim on a name to the strongest.
 */
enum name_fit {
    FIT_NONE,
    FIT_DOUBTFUL, /* an id would hold a colon, as item:a:reviews does under item:{slug} */
    FIT_OPAQUE,   /* a digest hides a cell */
    FIT_LOOSE,    /* other cells give the same key, so a lookup that finds no row proves nothing */
    FIT_EXACT,
};

/* Zero is ready for use. The slices last until the next call. */
struct found_name {
    enum name_fit fit;
    struct slice key;
    struct slice cells[TEMPLATE_MAX_NAMES]; /* unless it is FIT_NONE or FIT_OPAQUE */
    struct buffer recovered, spelled;
};

/* `key` has no copy number. With `ids_have_colons`, no name is doubtful. */
enum name_fit found_name_read(struct found_name *name, const struct source *source,
                              struct slice key, bool ids_have_colons);
void found_name_free(struct found_name *name);
/* Whether a key that the tier has given must have a colon in a text id. */
bool key_has_colon_in_id(const struct source *source, struct slice key);

/* The keys that a scan found for one tier. Set the first three; the rest is zero. */
struct found_keys {
    struct source *source;
    bool ids_have_colons;
    bool takes_doubtful;  /* its values will show whether such a name is its own */
    enum name_fit fit;    /* of the name that is being sorted */
    struct spool entries; /* keys whose cells are known */
    struct spool opaque;  /* and those whose cells are not */
    uint64_t unjudged;    /* of those that were looked up */
};

/* Or call this before the source's rows are read, to learn from them what their ids look like.
 * `keys` must not move. */
void found_keys_open(struct found_keys *keys, struct source *source);
void found_keys_free(struct found_keys *keys);
/* Passes over the keys in `named`. */
bool key_search_run(struct session *session, struct found_keys *tiers, size_t count,
                    const struct key_set *named, struct error *err);

/* What the TTLs of a page's keys say. Zero is empty. */
struct key_lives {
    struct key_set brief, endless; /* they expire as soon as a lock would; they never do */
    bool marks_lasting_keys;       /* one that outlasts a null marker becomes KEY_DUE */
    const struct tier_progress *progress;
    struct page *page;
    struct buffer name;
};

/* A screen for `struct changes`: each key that exists becomes KEY_LEFT. */
bool key_lives_find(struct key_lives *lives, const struct tier_progress *progress,
                    struct page *page, struct error *err);
void key_lives_free(struct key_lives *lives);

/* Whether the tier could have stored `answer`, for some row or as its marker. A value with no
 * fields could as well be a lock's, and is taken for one if its key is brief. */
bool looks_like_tier(const struct source *source, struct slice key, const reply *answer,
                     const struct key_lives *lives, struct arena *scratch);
