/* Walks Redis for the keys that fit a tier's template, and sorts them by tier. */
#pragma once

#include "follow/stray_name.h"

/* Set the first two; the rest is zero. */
struct stray_keys {
    struct source *source;
    bool ids_have_colons;
    enum stray_fit fit;   /* of the name that is being sorted */
    struct spool entries; /* keys whose cells are known */
    struct spool opaque;  /* and those whose cells are not */
};

/* Passes over the keys in `named`. */
bool stray_search(struct session *session, struct stray_keys *tiers, size_t count,
                  const struct key_set *named, struct error *err);
