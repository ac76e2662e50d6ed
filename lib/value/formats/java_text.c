#include "value/formats/java_stream.h"

static bool is_four_bytes(struct slice utf8, size_t at) {
    return (unsigned char)utf8.data[at] >= 0xf0 && at + 4 <= utf8.length;
}

size_t java_text_length(struct slice utf8) {
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t at = 0, length = utf8.length;
    /* ASCII with no NUL is passed over eight bytes at a time. */
    for (uint64_t word; at + sizeof word <= utf8.length; at += sizeof word) {
        memcpy(&word, utf8.data + at, sizeof word);
        if (((word | (word - ones)) & ones * 0x80) != 0)
            break;
    }
    for (; at < utf8.length; at++) {
        length += utf8.data[at] == '\0';
        if (is_four_bytes(utf8, at)) {
            length += 2;
            at += 3;
        }
    }
    return length;
}

static void add_surrogate(struct buffer *out, unsigned unit) {
    const char bytes[] = {'\xed', (char)(0x80 | (unit >> 6 & 0x3f)), (char)(0x80 | (unit & 0x3f))};
    buffer_add(out, (struct slice){bytes, sizeof bytes});
}

void java_text_add(struct buffer *out, struct slice utf8) {
    for (size_t at = 0; at < utf8.length; at++) {
        const unsigned char *in = (const unsigned char *)utf8.data + at;
        if (is_four_bytes(utf8, at)) {
            const unsigned point =
                (in[0] & 7U) << 18 | (in[1] & 0x3fU) << 12 | (in[2] & 0x3fU) << 6 | (in[3] & 0x3fU);
            add_surrogate(out, 0xd800 + ((point - 0x10000) >> 10));
            add_surrogate(out, 0xdc00 + (point & 0x3ff));
            at += 3;
        } else if (in[0] == 0) {
            buffer_add(out, LITERAL("\xc0\x80"));
        } else {
            buffer_add_char(out, utf8.data[at]);
        }
    }
}

struct slice java_text_to_utf8(struct slice modified, struct arena *arena) {
    char *bytes = arena_allocate(arena, modified.length + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at < modified.length; at++) {
        const unsigned char *in = (const unsigned char *)modified.data + at;
        if (at + 6 <= modified.length && in[0] == 0xed && in[1] >> 4 == 0xa && in[3] == 0xed &&
            in[4] >> 4 == 0xb) {
            const unsigned point = 0x10000 + ((in[1] & 0xfU) << 16 | (in[2] & 0x3fU) << 10 |
                                              (in[4] & 0xfU) << 6 | (in[5] & 0x3fU));
            bytes[length++] = (char)(0xf0 | point >> 18);
            for (int shift = 12; shift >= 0; shift -= 6)
                bytes[length++] = (char)(0x80 | (point >> shift & 0x3f));
            at += 5;
        } else if (at + 2 <= modified.length && in[0] == 0xc0 && in[1] == 0x80) {
            bytes[length++] = '\0';
            at++;
        } else {
            bytes[length++] = modified.data[at];
        }
    }
    return (struct slice){bytes, length};
}
