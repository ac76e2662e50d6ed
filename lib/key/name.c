#include "key/name.h"

void key_name(const struct template *tpl, const struct slice *cells, struct buffer *out) {
    template_render(tpl, cells, out);
}

struct slice key_copy_name(struct slice key, uint64_t copies, size_t index,
                           struct buffer *scratch) {
    if (copies == 0)
        return key;
    scratch->length = 0;
    buffer_add(scratch, key);
    buffer_add_char(scratch, ':');
    buffer_add_number(scratch, index + 1);
    return buffer_slice(scratch);
}

enum template_match key_name_cells(const struct template *tpl, uint64_t copies, struct slice name,
                                   struct slice *cells) {
    uint64_t copy;
    return key_copy_split(&name, copies, &copy) ? template_match(tpl, name, cells) : MATCH_NONE;
}

bool key_copy_split(struct slice *name, uint64_t copies, uint64_t *copy) {
    *copy = 0;
    if (copies == 0 || name->length == 0)
        return copies == 0;
    const char *colon = memrchr(name->data, ':', name->length), *end = name->data + name->length;
    if (colon == NULL || colon + 1 == end || colon[1] == '0')
        return false;
    for (const char *digit = colon + 1; digit < end; digit++) {
        *copy = *copy * 10 + (uint64_t)(*digit - '0');
        if (*digit < '0' || *digit > '9' || *copy > copies)
            return false;
    }
    name->length = (size_t)(colon - name->data);
    return true;
}
