#include "value/formats/php.h"

#include <ctype.h>

bool php_is_class_name(struct slice name) {
    for (size_t i = 0; i < name.length; i++) {
        const unsigned char byte = (unsigned char)name.data[i];
        if (byte < 0x80 && !isalnum(byte) && byte != '_' && (byte != '\\' || i == 0))
            return false;
    }
    return name.length > 0;
}

bool php_is_integer_key(struct slice key) {
    struct slice rest = key;
    const bool is_negative = slice_accept(&rest, '-');
    int64_t number;
    return slice_take_digits(&rest, SIZE_MAX).length > 0 && rest.length == 0 &&
           (key.data[is_negative] != '0' || key.length == 1) &&
           datum_as_int64(&(struct datum){.text = key}, &number) && number != INT64_MIN;
}

bool php_is_number(struct slice text) {
    if (!slice_accept(&text, '+'))
        slice_accept(&text, '-');
    size_t digits = slice_take_digits(&text, SIZE_MAX).length;
    if (slice_accept(&text, '.'))
        digits += slice_take_digits(&text, SIZE_MAX).length;
    if (digits > 0 && (slice_accept(&text, 'e') || slice_accept(&text, 'E'))) {
        if (!slice_accept(&text, '+'))
            slice_accept(&text, '-');
        digits = slice_take_digits(&text, SIZE_MAX).length;
    }
    return digits > 0 && text.length == 0;
}
