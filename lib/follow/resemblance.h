/* Tells a tier's key from another that only fits its template, as the counter item:total fits
 * item:{slug}. */
#pragma once

#include "redis/reply.h"
#include "source/source.h"

/* Whether the tier could have stored `answer`, for some row or as its marker. A value with no
 * fields could as well be a lock's, and is taken for one if its key `is_brief`. */
bool resembles_tier(const struct source *source, struct slice key, const reply *answer,
                    bool is_brief, struct arena *scratch);
