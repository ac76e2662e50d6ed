/* Tells a tier's key from another that only fits its template, as the counter item:total fits
 * item:{slug}. */
#pragma once

#include "redis/reply.h"
#include "transfer/transfer.h"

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
