#include "value/big_integer.h"

#include <ctype.h>
#include <openssl/bn.h>

struct datum big_integer_from(struct slice magnitude, enum byte_order order, bool is_negative,
                              struct arena *arena) {
    BIGNUM *number = must((order == LOWEST_BYTE_FIRST ? BN_lebin2bn : BN_bin2bn)(
        (const unsigned char *)magnitude.data, (int)magnitude.length, NULL));
    BN_set_negative(number, is_negative);
    char *digits = must(BN_bn2dec(number));
    const struct datum integer = {DATUM_INTEGER, .text = arena_slice(arena, slice_of(digits))};
    OPENSSL_free(digits);
    BN_free(number);
    return integer;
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
