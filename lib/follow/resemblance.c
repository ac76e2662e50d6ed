#include "follow/resemblance.h"

#include "infer/held_value.h"
#include "store/store.h"

static void on_ttl(void *context, uint64_t index, struct slice name, const reply *answer) {
    struct key_lives *lives = context;
    const struct source *source = lives->flow->source;
    const struct tier *tier = source->tier;
    const long long ttl = reply_number(answer);
    enum key_state *state = &lives->page->slots[index].state;
    redis_note_read(source->session->redis, ttl != -2);
    const bool is_lasting = ttl == -1 || ttl > LONGEST_NULL_MARKER_MS;
    if (ttl != -2 && *state != KEY_DUE)
        *state = is_lasting && lives->marks_lasting_keys ? KEY_DUE : KEY_LEFT;
    key_copy_split(&name, tier->copies, &(uint64_t){0});
    if (ttl == -1)
        key_set_add(&lives->endless, name, 0);
    else if (!is_lasting && ttl >= 0 &&
             (double)ttl / 1000 < amount_of(tier->refresh.ahead, tier->ttl.base))
        key_set_add(&lives->brief, name, 0);
}

bool key_lives_find(struct key_lives *lives, const struct flow *flow, struct page *page,
                    struct error *err) {
    key_lives_free(lives);
    *lives = (struct key_lives){.marks_lasting_keys = lives->marks_lasting_keys, flow, page, {0}};
    struct store_call call = {flow->source->session->redis, flow->source->tier,
                              .scratch = &lives->name,
                              .request = {.handler = on_ttl, .context = lives}};
    for (size_t i = 0; i < page->count; i++) {
        call.key = page_item(page, i).key;
        call.request.tag = i;
        if (!store_ttl(&call, err))
            return false;
    }
    return redis_drain(call.redis, err);
}

void key_lives_free(struct key_lives *lives) {
    key_set_free(&lives->brief);
    key_set_free(&lives->endless);
    buffer_free(&lives->name);
}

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
                    const struct key_lives *lives, struct arena *scratch) {
    const struct tier *tier = source->tier;
    const struct value_rule *rule = &tier->value;
    const bool is_brief = key_set_has(&lives->brief, key, 0);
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
