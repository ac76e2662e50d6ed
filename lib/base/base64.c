#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

bool base64_decode(struct slice text, struct buffer *out) {
    text = slice_trim(text);
    if (text.length == 0)
        return true;
    /* OpenSSL reads padding as zeros, wherever it stands. */
    const char *first = memchr(text.data, '=', text.length);
    const size_t padding = first != NULL ? (size_t)(text.data + text.length - first) : 0;
    if (text.length > INT_MAX || padding > 2 || (padding == 2 && first[1] != '='))
        return false;
    const int length = EVP_DecodeBlock((unsigned char *)buffer_reserve(out, text.length),
                                       (const unsigned char *)text.data, (int)text.length);
    if (length < 0)
        return false;
    out->length += (size_t)length - padding;
    return true;
}

bool base64_decode_in(struct arena *arena, struct slice text, struct slice *bytes) {
    struct buffer decoded = {0};
    const bool ok = base64_decode(text, &decoded);
    *bytes = arena_slice(arena, buffer_slice(&decoded));
    buffer_free(&decoded);
    return ok;
}

void base64_encode(struct slice bytes, struct buffer *out) {
    unsigned char *room = (unsigned char *)buffer_reserve(out, base64_room(bytes.length));
    out->length +=
        (size_t)EVP_EncodeBlock(room, (const unsigned char *)bytes.data, (int)bytes.length);
}
