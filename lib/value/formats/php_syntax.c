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

static size_t skip_digits(struct slice *text) {
    size_t count = 0;
    while (count < text->length && text->data[count] >= '0' && text->data[count] <= '9')
        count++;
    *text = slice_from(*text, count);
    return count;
}

static bool skip_either(struct slice *text, char one, char other) {
    const bool is_next = text->length > 0 && (text->data[0] == one || text->data[0] == other);
    *text = slice_from(*text, is_next);
    return is_next;
}

bool php_is_integer_key(struct slice key) {
    struct slice rest = key;
    const bool is_negative = skip_either(&rest, '-', '-');
    int64_t number;
    return skip_digits(&rest) > 0 && rest.length == 0 &&
           (key.data[is_negative] != '0' || key.length == 1) &&
           datum_as_int64(&(struct datum){.text = key}, &number) && number != INT64_MIN;
}

bool php_is_number(struct slice text) {
    skip_either(&text, '+', '-');
    size_t digits = skip_digits(&text);
    if (skip_either(&text, '.', '.'))
        digits += skip_digits(&text);
    if (digits > 0 && skip_either(&text, 'e', 'E')) {
        skip_either(&text, '+', '-');
        digits = skip_digits(&text);
    }
    return digits > 0 && text.length == 0;
}
