/* Walks Redis for the keys that fit a tier's template, and sorts them by tier. */
#pragma once

#include "follow/stray_name.h"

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
