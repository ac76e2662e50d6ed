/* The keys that the tiers with no list have given. A key that a tier gives no longer has no row to
 * say so, and only this shows that it must go. */
#pragma once

#include "base/key_set.h"
#include "transfer/transfer.h"

/* One tier's. Zero is empty. */
struct roster {
    struct spool names;
    struct key_set known;
    bool is_being_pruned; /* `known` may then have keys that are dropped already */
};

bool roster_add(struct roster *roster, struct slice key, struct error *err);
/* Drops each key that `keeps` refuses. `keeps` may wait, and keys may be added meanwhile. */
bool roster_prune(struct roster *roster, struct loop *loop,
                  bool (*keeps)(void *context, struct slice key, bool *is_kept, struct error *err),
                  void *context, struct error *err);
void roster_free(struct roster *roster);
