/* Stores a stream from the commands that build it (store/copied.h). Like a large collection, it is
 * built under a temporary name in small steps, and then renamed. */
#pragma once

#include "store/store.h"

/* Waits until it is done. The handler of `outcome` gets a reply for store_take_reply. */
bool stream_store(struct redis *redis, const struct write *write, const struct request *outcome,
                  struct error *err);
