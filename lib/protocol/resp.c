#include "protocol/resp.h"

void resp_add_number(struct buffer *out, uint64_t number) {
    char room[DIGITS_MAX];
    resp_add(out, decimal(number, room));
}

void resp_add_command(struct buffer *out, const struct slice *words, size_t count) {
    resp_begin(out, count);
    for (size_t i = 0; i < count; i++)
        resp_add(out, words[i]);
}

struct slice resp_take(struct slice *words) {
    const char *at = words->data + 1;
    size_t length = 0;
    for (; *at != '\r'; at++)
        length = length * 10 + (size_t)(*at - '0');
    const struct slice word = {at + 2, length};
    *words = slice_from(*words, (size_t)(word.data - words->data) + length + 2);
    return word;
}
