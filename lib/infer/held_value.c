#include "infer/held_value.h"

#include "store/envelope.h"
#include "value/digest.h"

bool held_is_exact(const struct tier *tier, const struct item *item, const reply *answer,
                   struct buffer *unwrapped, struct arena *scratch) {
    const enum stored_type type = tier->value.type;
    if (stored_is_bytes(type)) {
        const struct slice text = envelope_unwrap(tier, reply_text(answer), unwrapped);
        return text.data != NULL && slice_equal(text, item->value);
    }
    const size_t count = reply_count(answer);
    struct slice *words = arena_allocate(scratch, count, sizeof *words);
    for (size_t i = 0; i < count; i++) /* ZRANGE gives member and score; ZADD takes the reverse */
        words[i] = reply_text(reply_at(answer, type == STORED_ZSET ? i ^ 1 : i));
    return digest_words(type, words, count) == digest_value(type, item->value, item->words);
}

bool held_reads_alike(const struct tier *tier, const struct item *item, const reply *answer,
                      struct arena *scratch, struct difference *found) {
    const enum stored_type type = tier->value.type;
    *found = (struct difference){0};
    if (type == STORED_SET || type == STORED_ZSET)
        return false; /* a member is found by its bytes, so other bytes are another member */
    const struct stored_value held = stored_value_of_reply(type, item->key, answer, scratch),
                              planned = stored_value_of_item(tier, item, scratch);
    struct tier_value *app = arena_allocate(scratch, 2, sizeof *app), *plan = app + 1;
    if (!tier_value_read(tier, &held, true, scratch, app) ||
        !tier_value_read(tier, &planned, false, scratch, plan))
        return false;
    if (app->framework != plan->framework || app->format != plan->format)
        return false;
    tier_value_parse_documents(app, scratch);
    tier_value_parse_documents(plan, scratch);
    *found = difference_between(&app->datum, &plan->datum, scratch);
    return found->kind == DIFFERENCE_SAME;
}

bool held_says_no_row(const struct tier *tier, struct slice key, const reply *answer,
                      struct arena *scratch) {
    const struct stored_value held = stored_value_of_reply(tier->value.type, key, answer, scratch);
    struct tier_value value;
    if (tier_value_read(tier, &held, true, scratch, &value) &&
        (datum_is_null_marker(&value.datum) ||
         (tier->value.rows == ROWS_MANY && value.datum.kind == DATUM_LIST &&
          value.datum.count == 0)))
        return true;
    struct recognition found; /* a marker need not be in the format of the values */
    recognise(&held, scratch, &found);
    return found.is_null_marker;
}
