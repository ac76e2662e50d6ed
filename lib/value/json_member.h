/* Reads one member of a JSON object and passes over the others. A parser would refuse some that an
 * application reads without trouble, such as 1e400, "\ud800" or very deep nesting. */
#pragma once

#include "base/bytes.h"

/* The number that the outermost object has under `name`, or NAN. */
double json_member_number(struct slice json, struct slice name);
