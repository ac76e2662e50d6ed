/* Numbers of any length that are written as text: what they mean, and how they are spelled. */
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
bool numbers_are_equal(struct slice a, struct slice b);
/* The digits from the first to the last that is not zero; 0 for what is no number. */
size_t number_precision(struct slice number);
struct slice without_last_zeros(struct slice digits);
/* For a number as PostgreSQL spells it, where NaN and Infinity end in a letter. */
static inline bool number_is_finite(struct slice text) {
    return text.length > 0 && text.data[text.length - 1] <= '9';
}

/* Between an integer's digits and the bytes of its absolute value. Either way takes time by the
 * square of the length, so the caller bounds that. */
enum byte_order { LOWEST_BYTE_FIRST, HIGHEST_BYTE_FIRST };
struct slice big_integer_digits(struct slice magnitude, enum byte_order order, bool is_negative,
                                struct arena *arena);
/* Adds the fewest bytes that hold it. All that is not a digit is passed over. */
void big_integer_add_magnitude(struct buffer *out, struct slice number, enum byte_order order);
/* In two's complement, with the lowest byte first. */
void big_integer_negate(char *bytes, size_t length);
