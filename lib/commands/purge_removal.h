/* What the two forms of `purge` share: how a key is made to expire, and how the end is confirmed.
 */
#pragma once

#include "session/session.h"

enum { PURGE_DEFAULT_RATE = 10000 };

enum purge_round { FIRST_ROUND, SECOND_ROUND };

/* Shortens a TTL to ARGV[1] milliseconds, and never lengthens one. It returns 0 for no key. */
#define PURGE_SHORTEN_SCRIPT                                                                       \
    "local left=redis.call('PTTL',KEYS[1]) "                                                       \
    "if left==-1 or left>tonumber(ARGV[1]) then redis.call('PEXPIRE',KEYS[1],ARGV[1]) end "        \
    "return left==-2 and 0 or 1"

/* Builds the call of such a script. */
void purge_add_expiry(struct redis *redis, struct slice script, struct slice name, double seconds);
/* Fails if Redis may have got removed keys back. */
bool purge_confirm(struct redis *redis, struct error *err);
