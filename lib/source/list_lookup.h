/* Reads the rows of a list's entries in batches, on every connection at once. A batch is handed on
 * only when its query has ended well, so a cut-off result never passes for missing rows. */
#pragma once

#include "source/source.h"

/* Gets each entry's value, bad row or absence, in the order of the entries. A further row for the
 * same entry comes with `note` 1. */
struct lookup *lookup_create(struct source *source, item_handler *handler, void *context);
/* Both may wait, and call the handler. */
bool lookup_add(struct lookup *lookup, const struct item *entry, struct error *err);
bool lookup_flush(struct lookup *lookup, struct error *err);
/* `notice` then hears of most keys just before the handler gets them, to prefetch what it needs. */
typedef void key_notice(void *context, struct slice key);
void lookup_give_notice(struct lookup *lookup, key_notice *notice);
/* Cancels what is running. Takes NULL. */
void lookup_free(struct lookup *lookup);
