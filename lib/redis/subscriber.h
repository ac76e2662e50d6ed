/* Listens on one channel, in the background of the loop. It does not reconnect. */
#pragma once

#include "redis/redis.h"

struct subscriber *subscriber_open(struct redis *redis, struct slice channel,
                                   void (*on_message)(void *context, struct slice message),
                                   void *context, struct error *err);
void subscriber_close(struct subscriber *subscriber); /* takes NULL */
