/* Which keys a tier's list has. */
#pragma once

#include "base/key_set.h"
#include "source/source.h"

/* Zero is an empty list. */
struct listed {
    struct key_set keys;
    /* Where the key has `lower`, a row's own spelling may not find it, so the entries are kept. */
    struct spool entries; /* `previous_row` chains those of one key, as an offset plus 1 */
    struct number_map last_entries;
};

/* Replaces the keys with this shard's entries of `source`. */
bool listed_take(struct listed *listed, struct source *source, struct error *err);
/* Adds what the list has for `entry`'s key to the keyed source, and says whether it has any. */
bool listed_pass_on(struct listed *listed, const struct item *entry, struct source *keyed,
                    bool *is_listed, struct error *err);
void listed_free(struct listed *listed);
