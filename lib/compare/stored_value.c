#include "compare/stored_value.h"

#include "protocol/resp.h"
#include "store/envelope.h"
#include "value/compress.h"
#include "value/digest.h"

enum { LONGEST_SENTINEL = 32 };

static bool is_sentinel(struct slice text) {
    if (text.length > LONGEST_SENTINEL || !text_is_valid(text))
        return false;
    if (text.length > strlen("____") && slice_starts(text, LITERAL("__")) &&
        slice_equal(slice_from(text, text.length - 2), LITERAL("__")))
        return true;
    char letters[LONGEST_SENTINEL + 1] = {0};
    for (size_t i = 0, length = 0; i < text.length; i++)
        if (strchr("_-*<>()[]@#$!:~ ", text.data[i]) == NULL)
            letters[length++] = text.data[i];
    return letters[0] == '\0' ||
           slice_is_among(slice_of(letters),
                          "null nil none nullvalue notfound missing undefined tombstone");
}

bool datum_is_null_marker(const struct datum *datum) {
    switch (datum->kind) {
    case DATUM_NULL:
        return true;
    case DATUM_BOOLEAN:
        return !datum->truth;
    case DATUM_TEXT:
    case DATUM_SYMBOL:
    case DATUM_BYTES:
        return is_sentinel(datum->text);
    case DATUM_MAP: /* {} or {"__null__": true} */
        return datum->count == 0 || (datum->count == 2 && is_sentinel(datum->items[0].text));
    default:
        return false;
    }
}

bool datum_is_spelled(const struct datum *datum, struct slice text) {
    if (text.data == NULL || datum->kind < DATUM_INTEGER || datum->kind > DATUM_UUID)
        return false;
    if (datum->kind != DATUM_UUID)
        return slice_equal(datum->text, text);
    SCOPED(buffer) own = {0}, other = {0};
    text_add_uuid(&own, datum->text);
    return text.length >= 2 * datum->text.length &&
           respell(TYPE_UUID, text, &other, &(struct error){0}) &&
           slice_equal(buffer_slice(&own), buffer_slice(&other));
}

const struct datum *datum_first_row(const struct datum *value) {
    return value->kind != DATUM_LIST ? value : value->count > 0 ? &value->items[0] : NULL;
}

struct slice stored_bytes(const struct stored_value *stored) {
    if (stored_is_bytes(stored->type))
        return stored->bytes.data != NULL ? stored->bytes : LITERAL("");
    struct slice data = {0};
    bool has_expiry = false;
    for (size_t i = 0; stored->type == STORED_HASH && i + 1 < stored->word_count; i += 2) {
        has_expiry |= slice_equal(stored->words[i], LITERAL("absexp"));
        if (slice_equal(stored->words[i], LITERAL("data")))
            data = stored->words[i + 1];
    }
    return has_expiry ? data : (struct slice){0};
}

static struct recognition recognised_collection(const struct stored_value *stored,
                                                struct arena *arena) {
    const bool has_pairs = stored->type == STORED_HASH || stored->type == STORED_ZSET;
    struct recognition found = {.rule.type = stored->type,
                                .own_key = stored->key,
                                .datum.kind = has_pairs ? DATUM_MAP : DATUM_LIST};
    while (codecs[found.rule.format].type != stored->type)
        found.rule.format++;
    for (size_t i = 0; i < stored->word_count - (has_pairs ? stored->word_count % 2 : 0); i++)
        datum_append(&found.datum,
                     datum_text(stored->words[stored->type == STORED_ZSET ? i ^ 1 : i]), arena);
    return found;
}

struct recognition recognised(const struct stored_value *stored, struct arena *arena) {
    const struct slice bytes = stored_bytes(stored),
                       key = stored->key.data != NULL ? stored->key : LITERAL("");
    struct recognition found =
        bytes.data != NULL ? recognise_bytes(key, bytes, stored->type != STORED_STRING, arena)
                           : recognised_collection(stored, arena);
    struct value_rule *rule = &found.rule;
    const struct datum *row = datum_first_row(&found.datum);
    rule->rows = bytes.data != NULL && found.datum.kind == DATUM_LIST ? ROWS_MANY : ROWS_ONE;
    const bool takes_class = codecs[rule->format].carries_class || rule->format == FORMAT_JSON;
    if (takes_class && row != NULL && row->kind == DATUM_MAP && row->text.length > 0)
        rule->class_name = arena_slice(arena, row->text).data;
    rule->types = value_default_types(rule);
    found.is_null_marker = datum_is_null_marker(&found.datum);
    return found;
}

struct stored_value stored_value_of_item(const struct tier *tier, const struct item *item,
                                         struct arena *arena) {
    struct slice *words = arena_allocate(arena, item->words, sizeof *words), rest = item->value;
    FOR_EACH (word, words, item->words)
        *word = resp_take(&rest);
    return (struct stored_value){item->key, tier->value.type,
                                 item->words == 0 ? item->value : LITERAL(""), words, item->words};
}

struct stored_value stored_value_of_reply(enum stored_type type, struct slice key,
                                          const reply *answer, struct arena *arena) {
    const size_t count = reply_count(answer);
    struct slice *words = arena_allocate(arena, count, sizeof *words);
    for (size_t i = 0; i < count; i++) /* Redis gives a member before its score */
        words[i] = reply_text(reply_at(answer, type == STORED_ZSET ? i ^ 1 : i));
    return (struct stored_value){key, type, reply_text(answer), words, count};
}

void stored_value_copy_reply(struct stored_value *stored, const reply *answer,
                             struct arena *arena) {
    *stored = stored_value_of_reply(stored->type, stored->key, answer, arena);
    stored->bytes = arena_slice(arena, stored->bytes);
    FOR_EACH (word, stored->words, stored->word_count)
        *word = arena_slice(arena, *word);
}

bool stored_is_marker(const struct tier *tier, const struct stored_value *held) {
    SCOPED(buffer) scratch = {0};
    return tier->missing.bytes.data != NULL && stored_is_bytes(held->type) &&
           envelope_is_marker(tier, held->bytes, &scratch);
}

bool tier_value_read(const struct tier *tier, const struct stored_value *stored, bool is_wrapped,
                     struct arena *arena, struct recognition *out) {
    const struct value_rule *rule = &tier->value;
    if (rule->command.count > 0 || !stored_is_bytes(stored->type)) {
        *out = recognised(stored, arena);
        return true;
    }
    *out = (struct recognition){*rule, .datum = datum_text(stored->bytes)};
    if (rule->format == FORMAT_COLUMN) {
        struct slice plain;
        if (rule->compress != COMPRESS_NONE &&
            decompress(stored->bytes, arena, &plain) == rule->compress)
            out->datum.text = plain;
        return true;
    }
    if (!value_read(rule, stored->bytes, arena, &out->datum))
        return false;
    const struct datum *data = tier->logical_expiry.enabled && is_wrapped
                                   ? datum_get(&out->datum, slice_of(tier->logical_expiry.data))
                                   : &out->datum;
    if (data != NULL)
        out->datum = *data;
    return data != NULL;
}

bool stored_says_no_row(const struct tier *tier, const struct stored_value *held,
                        struct arena *arena) {
    struct recognition value;
    if (tier_value_read(tier, held, true, arena, &value) &&
        (datum_is_null_marker(&value.datum) ||
         (tier->value.rows == ROWS_MANY && datum_first_row(&value.datum) == NULL)))
        return true;
    /* A marker need not be in the values' format. */
    return stored_is_marker(tier, held) || recognised(held, arena).is_null_marker;
}

uint64_t stored_digest(const struct stored_value *stored) {
    const struct slice bytes = stored_bytes(stored);
    return bytes.data != NULL ? digest_value(STORED_STRING, bytes, 0)
                              : digest_words(stored->type, stored->words, stored->word_count);
}
