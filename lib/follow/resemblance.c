#include "follow/resemblance.h"

#include "infer/held_value.h"

/* An older release of the application may have cached fewer fields, or more. */
static bool shares_most_fields(const struct encoder *encoder, const struct datum *row) {
    size_t shared = 0;
    for (size_t i = 0; i < encoder->field_count; i++)
        shared += datum_get(row, encoder->fields[i].name_in_value.text) != NULL;
    return shared > 0 && 2 * shared > MIN(encoder->field_count, row->count / 2);
}

static bool is_counter(struct slice bytes) {
    return datum_from_digits(bytes, &(struct datum){0});
}

/* A single cell has no fields to go by, and text can be anything. */
static bool suits_column(enum column_type type, struct slice bytes) {
    if (type_is_integer(type))
        return is_counter(bytes);
    const bool is_never_digits = type == TYPE_UUID || type == TYPE_DATE || type == TYPE_TIMESTAMP;
    return !((is_never_digits || type == TYPE_JSON) && is_counter(bytes));
}

bool resembles_tier(const struct source *source, struct slice key, const reply *answer,
                    bool is_brief, struct arena *scratch) {
    const struct tier *tier = source->tier;
    const struct value_rule *rule = &tier->value;
    if (reply_is_error(answer))
        return false; /* the key has another type */
    if (rule->member != NULL || rule->field != NULL)
        return !is_brief;
    const struct stored_value held = stored_value_of_reply(rule->type, key, answer, scratch);
    if (stored_is_marker(tier, &held) || held_says_no_row(tier, key, answer, scratch))
        return true;
    if (rule->command.count > 0)
        return !is_brief && !is_counter(reply_text(answer));
    struct tier_value value;
    if (!tier_value_read(tier, &held, true, scratch, &value))
        return false;
    if (rule->column != NULL)
        return !is_brief && (rule->format != FORMAT_COLUMN || !stored_is_bytes(rule->type) ||
                             value.datum.kind != DATUM_TEXT ||
                             suits_column(source->encoder.fields[0].type, value.datum.text));
    const bool has_rows =
        rule->rows == ROWS_MANY && value.datum.kind == DATUM_LIST && value.datum.count > 0;
    return shares_most_fields(&source->encoder, has_rows ? value.datum.items : &value.datum);
}
