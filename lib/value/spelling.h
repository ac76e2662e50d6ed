/* Numbers and times that are written as text: what they mean, and how they are spelled. */
#pragma once

#include "base/bytes.h"

/* Its value is 0.DIGITS times ten to the `exponent`, where DIGITS is `whole` and then `fraction`.
 * They neither begin nor end with a zero, and are `count` in all. */
struct number {
    bool is_negative;
    struct slice whole, fraction;
    int64_t count, exponent;
    int64_t scale; /* the places that were written, less the exponent that was: 9 for 1.50E-7 */
};

/* False unless all of `rest` is a decimal number, such as -4.50 or 45E-1. `out` points into it. */
bool number_read(struct slice rest, struct number *out);
/* Adds it with no exponent, and with at least `places` digits after the point. */
void number_add_plain(struct buffer *out, const struct number *number, int64_t places);

/* As strtod, for text that has no NUL after it. */
double number_to_double(struct slice text);
/* Whether two decimal numbers are exactly equal, as 4.50, 4.5 and 45E-1 are. False for others. */
bool spelling_same_number(struct slice a, struct slice b);
/* The digits from the first to the last that is not zero; 0 for what is no number. */
size_t spelling_significant_digits(struct slice number);
/* Whether two unequal strings are numbers, booleans or times that one writer would not both give.
 * Times show that even when they are different moments. */
bool spelling_differs(struct slice a, struct slice b);
