/* Whether a copy tier would replace values in the target with others. The application may have
 * moved there, so that the target's are the newer ones. */
#pragma once

#include "source/source.h"

/* Sets `*only_copy` to a text in the result's arena that names such a key, if the sample has one.
 */
bool compare_copy(struct source *source, const char **only_copy, struct error *err);
