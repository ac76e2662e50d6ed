#include "source/row_bound.h"

#include <inttypes.h>

/* JSON spells a control character as \u0001. A cell also needs two quotes, or is the word null. */
enum { LONGEST_ESCAPE = 6, QUOTES_OR_NULL = 4 };

/* The longest JSON of each type that has a longest. */
static const uint64_t LONGEST[TYPE_BYTES + 1] = {
    [TYPE_SMALLINT] = sizeof "-32768" - 1,
    [TYPE_INTEGER] = sizeof "-2147483648" - 1,
    [TYPE_BIGINT] = sizeof "-9223372036854775808" - 1,
    [TYPE_BOOLEAN] = sizeof "false" - 1,
    [TYPE_UUID] = sizeof "'00000000-0000-0000-0000-000000000000'" - 1,
    [TYPE_DATE] = sizeof "'5874897-12-31 BC'" - 1,
    [TYPE_TIMESTAMP] = sizeof "'294276-12-31T23:59:59.999999+15:59:59 BC'" - 1,
};

/* Fails for a type whose length the server knows only after the work of printing it. */
static bool add_cell(struct row_bound *bound, size_t cell, uint64_t text_weight) {
    if (cell >= bound->columns->count)
        return false;
    const enum column_type type = bound->columns->at[cell].type;
    if (LONGEST[type] > 0) {
        bound->fixed += LONGEST[type];
        return true;
    }
    bound->fixed += QUOTES_OR_NULL;
    bound->weights[cell] += type == TYPE_NUMBER ? 1 : text_weight;
    return type == TYPE_NUMBER || type == TYPE_TEXT || type == TYPE_PLAIN;
}

struct row_bound row_bound_for(const struct tier *tier, const struct encoder *encoder,
                               const struct columns *columns, const size_t *key_cells,
                               struct arena *arena) {
    const struct template *key = &tier->key;
    struct row_bound bound = {strlen("{}") + key->literals[0].length,
                              arena_allocate(arena, columns->count, sizeof *bound.weights),
                              columns};
    bool exists = value_is_plain_json(&tier->value) && tier->value.command.count == 0 &&
                  !tier->logical_expiry.enabled && tier->copies == 0 && !key->has_filters;
    for (size_t i = 0; exists && i < key->use_count; i++) {
        bound.fixed += key->literals[i + 1].length;
        exists = add_cell(&bound, key_cells[key->uses[i]], 1);
    }
    for (size_t i = 0; exists && i < encoder->field_count; i++) {
        bound.fixed += encoder->fields[i].label.length;
        exists = add_cell(&bound, encoder->fields[i].cell, LONGEST_ESCAPE);
    }
    return exists ? bound : (struct row_bound){0};
}

uint64_t row_bound_of(const struct row_bound *bound, const struct slice *cells) {
    uint64_t bytes = bound->fixed;
    for (size_t i = 0; i < bound->columns->count; i++)
        bytes += bound->weights[i] * cells[i].length;
    return bytes;
}

/* concat keeps the padding of a char(n), which a cast drops. */
void row_bound_add_sum(const struct row_bound *bound, struct buffer *sql) {
    buffer_printf(sql, "%" PRIu64 " * pg_catalog.count(*)", bound->fixed);
    for (size_t i = 0; i < bound->columns->count; i++) {
        const bool may_be_padded = bound->columns->at[i].type == TYPE_PLAIN;
        if (bound->weights[i] > 0)
            buffer_printf(
                sql, " + %" PRIu64 " * COALESCE(pg_catalog.sum(pg_catalog.octet_length(%s)), 0)",
                bound->weights[i],
                (may_be_padded ? show("pg_catalog.concat(c%zu)", i) : show("c%zu::text", i)).text);
    }
}
