/* Finds an expiry inside a value, which the application goes by whatever the key's TTL says. */
#pragma once

#include "value/codec.h"

/* The Unix time in {"data": ..., "expireAt": TIME}, as logical_expiry and Keyv write it, if that is
 * between `now` and `end`; else NAN. */
double value_stamp(struct slice bytes, double now, double end, struct arena *arena);
/* Whether it has such a time, or is an entry of a framework that stores one. */
bool value_has_own_expiry(struct slice bytes, double now, double end);
