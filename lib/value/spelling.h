/* Numbers and times that are written as text: what they mean, and how they are spelled. */
#pragma once

#include "base/bytes.h"

/* Whether two decimal numbers are exactly equal, as 4.50, 4.5 and 45E-1 are. False for others. */
bool spelling_same_number(struct slice a, struct slice b);
/* The digits from the first to the last that is not zero; 0 for what is no number. */
size_t spelling_significant_digits(struct slice number);
/* Whether two unequal strings are numbers, booleans or times that one writer would not both give.
 * Times show that even when they are different moments. */
bool spelling_differs(struct slice a, struct slice b);
