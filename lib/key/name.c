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

enum template_match key_name_pieces(const struct template *tpl, uint64_t copies, struct slice name,
                                    struct slice *pieces) {
    uint64_t copy;
    return key_copy_split(&name, copies, &copy) ? template_match(tpl, name, pieces) : MATCH_NONE;
}

/* The placeholder that keeps the most of a column, or NULL if each is a digest. */
static const struct placeholder *plainest(const struct template *tpl, size_t name) {
    const struct placeholder *best = NULL;
    for (const struct placeholder *at = tpl->placeholders;
         at < tpl->placeholders + tpl->placeholder_count; at++)
        if (at->name == name && at->filters.digest_length == 0 &&
            (best == NULL || best->filters.lowers))
            best = at;
    return best;
}

enum recovery key_recover_cells(const struct template *tpl, const struct slice *pieces,
                                struct slice *cells, struct buffer *scratch) {
    size_t starts[TEMPLATE_MAX_NAMES + 1] = {0};
    scratch->length = 0;
    for (size_t i = 0; i < tpl->name_count; i++) {
        const struct placeholder *from = plainest(tpl, i);
        if (from == NULL)
            return RECOVERY_HASHED;
        key_filters_undo(&from->filters, pieces[from - tpl->placeholders], scratch);
        starts[i + 1] = scratch->length;
    }
    for (size_t i = 0; i < tpl->name_count; i++)
        cells[i] = (struct slice){scratch->data + starts[i], starts[i + 1] - starts[i]};
    struct buffer again = {0};
    bool is_same = true;
    for (size_t i = 0; is_same && i < tpl->placeholder_count; i++) {
        again.length = 0;
        key_filters_apply(&tpl->placeholders[i].filters, cells[tpl->placeholders[i].name], &again);
        is_same = slice_equal(buffer_slice(&again), pieces[i]);
    }
    buffer_free(&again);
    return is_same ? RECOVERED : RECOVERY_MISSPELT;
}

bool key_copy_split(struct slice *name, uint64_t copies, uint64_t *copy) {
    *copy = 0;
    if (copies == 0 || name->length == 0)
        return copies == 0;
    const char *colon = memrchr(name->data, ':', name->length);
    if (colon == NULL)
        return false;
    const size_t key_length = (size_t)(colon - name->data);
    if (!decimal_read(slice_from(*name, key_length + 1), copies, copy) || colon[1] == '0')
        return false;
    name->length = key_length;
    return true;
}
