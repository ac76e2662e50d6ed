#include "source/row_groups.h"

#include "source/row_item.h"

size_t groups_open(struct groups *groups, struct slice key) {
    uint32_t *number = number_map_at(&groups->numbers, slice_hash(key, 0));
    if (*number == 0) {
        groups->last_rows =
            grow(groups->last_rows, groups->count, &groups->capacity, sizeof *groups->last_rows);
        groups->last_rows[groups->count++] = 0;
        *number = (uint32_t)groups->count;
    }
    return *number - 1;
}

bool groups_find(const struct groups *groups, struct slice key, size_t *number) {
    const uint32_t found = number_map_get(&groups->numbers, slice_hash(key, 0));
    *number = (size_t)found - 1;
    return found > 0;
}

bool groups_add(struct groups *groups, size_t number, const struct item *row, struct error *err) {
    struct item linked = *row;
    linked.previous_row = groups->last_rows[number];
    groups->last_rows[number] = spool_size(&groups->rows) + 1;
    return item_store(&groups->rows, &linked, err);
}

bool groups_has_rows(const struct groups *groups, size_t number) {
    return groups->last_rows[number] != 0;
}

/* Fills `chain` with the offsets of the key's rows, last first. */
static bool follow_chain(struct groups *groups, size_t number, size_t *length, struct error *err) {
    struct item row = {.previous_row = groups->last_rows[number]};
    for (*length = 0; row.previous_row != 0; ++*length) {
        groups->chain =
            grow(groups->chain, *length, &groups->chain_capacity, sizeof *groups->chain);
        groups->chain[*length] = row.previous_row - 1;
        if (!item_load(&groups->rows, &(uint64_t){row.previous_row - 1}, &row, err))
            return false;
    }
    return true;
}

/* `row` becomes all the rows' values, one after another, or the reason that the key has none. */
static bool merge(struct groups *groups, size_t length, const struct tier *tier, struct item *row,
                  struct error *err) {
    const bool is_list = tier->value.rows == ROWS_MANY;
    const uint64_t most = is_list ? row_item_most_raw_bytes(tier) : tier->write.max_value_size;
    groups->merged.length = 0;
    uint32_t words = 0;
    size_t bytes = 0;
    uint64_t digest = 0;
    const bool is_ordered = is_list || tier->value.type == STORED_LIST;
    while (length > 0 && bytes <= most) {
        if (!item_load(&groups->rows, &groups->chain[--length], row, err))
            return false;
        if (row->kind == ITEM_BAD)
            return true;
        buffer_add(&groups->merged, row->value);
        words += row->words;
        digest = (is_ordered && digest != 0 ? random_mix(digest) : digest) + row->row_digest;
        bytes += item_bytes(row);
    }
    const char *fault = bytes > most ? (is_list ? "the key's rows are far over write.max_value_size"
                                                : "the collection is over write.max_value_size")
                        : words == 0 && !is_list
                            ? "every field is NULL, and Redis has no empty hash"
                            : NULL;
    row->kind = fault == NULL ? ITEM_VALUE : ITEM_BAD;
    row->row_digest = digest;
    row->words = fault == NULL ? words : 0;
    row->value = fault == NULL ? buffer_slice(&groups->merged) : slice_of(fault);
    return true;
}

static bool find_conflict(struct groups *groups, size_t length, const struct source *source,
                          struct item *row, struct error *err) {
    uint64_t known = 0;
    while (length > 0 && !item_is_conflict(row)) {
        if (!item_load(&groups->rows, &(uint64_t){groups->chain[--length]}, row, err))
            return false;
        const uint64_t fingerprint =
            row->kind == ITEM_VALUE ? source_fingerprint(source, row) : known;
        if (known != 0 && fingerprint != known)
            *row = (struct item){ITEM_BAD, .key = row->key, .parts = row->parts,
                                 .value = CONFLICT_REASON};
        known = fingerprint;
    }
    return true;
}

bool groups_emit(struct groups *groups, size_t number, struct source *source, item_handler *handler,
                 void *context, struct error *err) {
    const struct tier *tier = source->tier;
    struct item row = {0};
    size_t length;
    if (!follow_chain(groups, number, &length, err))
        return false;
    if (value_takes_many_rows(&tier->value)) {
        if (!merge(groups, length, tier, &row, err))
            return false;
        if (tier->value.rows == ROWS_MANY && row.kind == ITEM_VALUE)
            row_item_encode_list(source, &row, &groups->encoded);
        return handler(context, &row, err);
    }
    if (length > 1 && !find_conflict(groups, length, source, &row, err))
        return false;
    if (item_is_conflict(&row))
        return handler(context, &row, err);
    while (length > 0)
        if (!item_load(&groups->rows, &groups->chain[--length], &row, err) ||
            !handler(context, &row, err))
            return false;
    return true;
}

void groups_forget_rows(struct groups *groups) {
    spool_clear(&groups->rows);
    for (size_t i = 0; i < groups->count; i++)
        groups->last_rows[i] = 0;
}

void groups_clear(struct groups *groups) {
    spool_clear(&groups->rows);
    buffer_reset(&groups->merged);
    buffer_reset(&groups->encoded);
    number_map_clear(&groups->numbers);
    groups->count = 0;
}

void groups_free(struct groups *groups) {
    spool_free(&groups->rows);
    number_map_free(&groups->numbers);
    free(groups->last_rows);
    free(groups->chain);
    buffer_free(&groups->merged);
    buffer_free(&groups->encoded);
    *groups = (struct groups){0};
}
