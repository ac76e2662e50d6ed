/* Sorts changed keys by tier into those whose rows are read, and those that can only be removed. */
#pragma once

#include "follow/listed.h"

struct batch {
    struct sources keyed; /* their items are the entries to read */
    struct batch_tier {
        struct listed listed;
        struct spool unplanned; /* keys that this tier would not write */
    } * tiers;
    struct buffer changed, shared, recovered;
};

/* Call batch_close even if it fails. */
bool batch_open(struct batch *batch, const struct sources *sources, struct error *err);
void batch_close(struct batch *batch);
bool batch_take_lists(struct batch *batch, const struct sources *sources, struct error *err);
/* The key goes to every tier that can name it, since any of them may be the first that has it. */
bool batch_add(struct batch *batch, size_t tier, const struct slice *cells, struct error *err);
void batch_clear(struct batch *batch);
