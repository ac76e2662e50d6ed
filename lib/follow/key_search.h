/* Scans Redis for the keys that fit a tier's template, and tells which of them are the tier's. The
 * counter item:total fits item:{slug}, and is not. */
#pragma once

#include "redis/reply.h"
#include "source/source.h"
#include "transfer/transfer.h"

/* What a name that SCAN gave says about its row, from the weakest claim on a name to the strongest.
 */
enum stray_fit {
    FIT_NONE,
    FIT_DOUBTFUL, /* an id would hold a colon, as item:a:reviews does under item:{slug} */
    FIT_OPAQUE,   /* a digest hides a cell */
    FIT_LOOSE,    /* other cells give the same key, so a lookup that finds no row proves nothing */
    FIT_EXACT,
};

/* Zero is ready for use. The slices last until the next call. */
struct stray_name {
    enum stray_fit fit;
    struct slice key;
    struct slice cells[TEMPLATE_MAX_NAMES]; /* unless it is FIT_NONE or FIT_OPAQUE */
    struct buffer recovered, spelled;
};

/* `key` has no copy number. With `ids_have_colons`, no name is doubtful. */
enum stray_fit stray_name_read(struct stray_name *name, const struct source *source,
                               struct slice key, bool ids_have_colons);
void stray_name_free(struct stray_name *name);

/* The keys that a scan found for one tier. */
struct stray_keys {
    struct source *source;
    bool ids_have_colons;
    enum stray_fit fit;   /* of the name that is being sorted */
    struct spool entries; /* keys whose cells are known */
    struct spool opaque;  /* and those whose cells are not */
};

/* Call it before the source's rows are read, to learn what their ids look like. `keys` must not
 * move. */
void stray_keys_open(struct stray_keys *keys, struct source *source);
void stray_keys_free(struct stray_keys *keys);

/* Passes over the keys in `named`. */
bool stray_search(struct session *session, struct stray_keys *tiers, size_t count,
                  const struct key_set *named, struct error *err);

/* What the TTLs of a page's keys say. Zero is empty. */
struct key_lives {
    struct key_set brief, endless; /* they expire as soon as a lock would; they never do */
    bool marks_lasting_keys;       /* one that outlasts a null marker becomes KEY_DUE */
    const struct flow *flow;
    struct page *page;
    struct buffer name;
};

/* A screen for `struct changes`: each key that exists becomes KEY_LEFT. */
bool key_lives_find(struct key_lives *lives, const struct flow *flow, struct page *page,
                    struct error *err);
void key_lives_free(struct key_lives *lives);

/* Whether the tier could have stored `answer`, for some row or as its marker. A value with no
 * fields could as well be a lock's, and is taken for one if its key is brief. */
bool resembles_tier(const struct source *source, struct slice key, const reply *answer,
                    const struct key_lives *lives, struct arena *scratch);
