/* Keyv stores {"value":VALUE,"expires":MS}. Its framework leaves the stamp out, and
 * store/envelope.c adds that once the TTL is chosen. */
#pragma once

#include "value/codec.h"

#define KEYV_OPENING "{\"value\":"

/* The start of `whole_key`, such as "keyv:", if it would keep Keyv 5 from adding one of its two
 * prefixes. Else it is empty. */
struct slice keyv_repeated_namespace(const struct cache_rule *rule, struct slice whole_key);
