/* What a decoded value looks like, whichever library wrote it. */
#pragma once

#include "value/datum.h"

/* Whether an application would cache this to say that there is no row: a null, false, an empty
 * string, or a sentinel such as __NULL__. */
bool datum_is_null_marker(const struct datum *datum);

/* Whether it is an instance of a Django or Active Record model, or a list that begins with one. */
bool datum_is_model(const struct datum *datum);
/* Whether a key or a cell spells this part of a value in the same way. */
bool datum_is_spelled(const struct datum *datum, struct slice text);
/* The value if it is no list, else its first item; NULL for an empty list. */
const struct datum *datum_first_row(const struct datum *value);
