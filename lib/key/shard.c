#include "key/shard.h"

/* CRC-16/XMODEM, a byte at a time. */
static uint16_t checksum(struct slice bytes) {
    unsigned sum = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        unsigned top = ((sum >> 8) ^ (unsigned char)bytes.data[i]) & 0xff;
        top ^= top >> 4;
        sum = ((sum << 8) ^ (top << 12) ^ (top << 5) ^ top) & 0xffff;
    }
    return (uint16_t)sum;
}

uint16_t cluster_slot(struct slice key) {
    struct slice rest = key;
    slice_split(&rest, '{');
    const char *end = memchr(rest.data, '}', rest.length);
    if (end != NULL && end > rest.data)
        key = (struct slice){rest.data, (size_t)(end - rest.data)};
    return checksum(key) % CLUSTER_SLOTS;
}

void cluster_key_in_slot(struct buffer *out, const char *prefix, uint16_t slot) {
    char room[DIGITS_MAX];
    uint64_t tag = 0;
    while (cluster_slot(decimal(tag, room)) != slot)
        tag++;
    buffer_printf(out, "%s{", prefix);
    buffer_add_number(out, tag);
    buffer_add_char(out, '}');
}
