#include "value/number.h"

#include <ctype.h>
#include <openssl/bn.h>

enum { LARGEST_EXPONENT = 999999999 };

struct slice without_last_zeros(struct slice digits) {
    while (digits.length > 0 && digits.data[digits.length - 1] == '0')
        digits.length--;
    return digits;
}

bool number_read(struct slice rest, struct number *out) {
    *out = (struct number){.is_negative = slice_accept(&rest, '-')};
    out->whole = slice_take_digits(&rest, SIZE_MAX);
    if (out->whole.length == 0)
        return false;
    if (slice_accept(&rest, '.'))
        out->fraction = slice_take_digits(&rest, SIZE_MAX);
    if (slice_accept(&rest, 'e') || slice_accept(&rest, 'E')) {
        const int64_t sign = !slice_accept(&rest, '+') && slice_accept(&rest, '-') ? -1 : 1;
        uint64_t size;
        if (!decimal_read(slice_take_digits(&rest, SIZE_MAX), LARGEST_EXPONENT, &size))
            return false;
        out->exponent = sign * (int64_t)size;
    }
    out->scale = (int64_t)out->fraction.length - out->exponent;
    out->fraction = without_last_zeros(out->fraction);
    out->exponent += (int64_t)out->whole.length;
    while (slice_accept(out->whole.length > 0 ? &out->whole : &out->fraction, '0'))
        out->exponent--;
    if (out->fraction.length == 0)
        out->whole = without_last_zeros(out->whole);
    out->count = (int64_t)(out->whole.length + out->fraction.length);
    return rest.length == 0;
}

static char digit_at(const struct number *number, int64_t i) {
    const int64_t whole = (int64_t)number->whole.length;
    if (i < 0 || i >= number->count)
        return '0';
    return *(i < whole ? &number->whole.data[i] : &number->fraction.data[i - whole]);
}

void number_add_plain(struct buffer *out, const struct number *number, int64_t places) {
    const int64_t point = number->count > 0 ? number->exponent : 1;
    if (number->is_negative)
        buffer_add_char(out, '-');
    for (int64_t at = MIN(point - 1, 0); at < MAX(number->count, point + places); at++) {
        if (at == point)
            buffer_add_char(out, '.');
        buffer_add_char(out, digit_at(number, at));
    }
}

double number_to_double(struct slice text) {
    SCOPED(buffer) copy = {0};
    buffer_add(&copy, text);
    return strtod(buffer_text(&copy), NULL);
}

bool numbers_are_equal(struct slice a, struct slice b) {
    struct number x, y;
    if (!number_read(a, &x) || !number_read(b, &y) || x.count != y.count)
        return false;
    for (int64_t i = 0; i < x.count; i++)
        if (digit_at(&x, i) != digit_at(&y, i))
            return false;
    return x.count == 0 || (x.is_negative == y.is_negative && x.exponent == y.exponent);
}

size_t number_precision(struct slice number) {
    struct number read;
    return number_read(number, &read) ? (size_t)read.count : 0;
}

struct slice big_integer_digits(struct slice magnitude, enum byte_order order, bool is_negative,
                                struct arena *arena) {
    BIGNUM *number = must((order == LOWEST_BYTE_FIRST ? BN_lebin2bn : BN_bin2bn)(
        (const unsigned char *)magnitude.data, (int)magnitude.length, NULL));
    BN_set_negative(number, is_negative);
    char *digits = must(BN_bn2dec(number));
    const struct slice kept = arena_slice(arena, slice_of(digits));
    OPENSSL_free(digits);
    BN_free(number);
    return kept;
}

void big_integer_add_magnitude(struct buffer *out, struct slice number, enum byte_order order) {
    SCOPED(buffer) digits = {0};
    for (size_t i = 0; i < number.length; i++)
        if (isdigit((unsigned char)number.data[i]))
            buffer_add_char(&digits, number.data[i]);
    BIGNUM *magnitude = NULL;
    BN_dec2bn(&magnitude, buffer_text(&digits));
    const int length = BN_num_bytes(must(magnitude));
    (order == LOWEST_BYTE_FIRST ? BN_bn2lebinpad : BN_bn2binpad)(
        magnitude, (unsigned char *)buffer_reserve(out, (size_t)length), length);
    out->length += (size_t)length;
    BN_free(magnitude);
}

void big_integer_negate(char *bytes, size_t length) {
    bool carries = true;
    for (size_t i = 0; i < length; i++) {
        bytes[i] = (char)(~bytes[i] + carries);
        carries = carries && bytes[i] == 0;
    }
}
