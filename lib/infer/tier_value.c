#include "infer/tier_value.h"

#include "protocol/resp.h"
#include "store/envelope.h"
#include "value/codec.h"
#include "value/compress.h"

static const struct value_rule plain_json = {.format = FORMAT_JSON};

struct stored_value stored_value_of_item(const struct tier *tier, const struct item *item,
                                         struct arena *arena) {
    struct slice *words = arena_allocate(arena, item->words, sizeof *words), rest = item->value;
    for (size_t i = 0; i < item->words; i++) /* ZADD takes the score before the member */
        words[tier->value.type == STORED_ZSET ? i ^ 1 : i] = resp_take(&rest);
    return (struct stored_value){item->key, tier->value.type,
                                 item->words == 0 ? item->value : LITERAL(""), words, item->words};
}

struct stored_value stored_value_of_reply(enum stored_type type, struct slice key,
                                          const reply *answer, struct arena *arena) {
    const size_t count = reply_count(answer);
    struct slice *words = arena_allocate(arena, count, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = reply_text(reply_at(answer, i));
    return (struct stored_value){key, type, reply_text(answer), words, count};
}

void stored_value_copy_reply(struct stored_value *stored, const reply *answer,
                             struct arena *arena) {
    struct slice *words = arena_allocate(arena, reply_count(answer), sizeof *words);
    for (size_t i = 0; i < reply_count(answer); i++)
        words[i] = arena_slice(arena, reply_text(reply_at(answer, i)));
    stored->words = words;
    stored->word_count = reply_count(answer);
    stored->bytes = arena_slice(arena, reply_text(answer));
}

bool stored_is_marker(const struct tier *tier, const struct stored_value *held) {
    struct buffer scratch = {0};
    const bool is_marker = tier->missing.bytes.data != NULL && stored_is_bytes(held->type) &&
                           envelope_is_marker(tier, held->bytes, &scratch);
    buffer_free(&scratch);
    return is_marker;
}

static bool read_envelope(const struct tier *tier, struct slice bytes, struct arena *arena,
                          struct datum *out) {
    struct datum envelope;
    const struct datum *data = codec_read(&plain_json, bytes, arena, &envelope)
                                   ? datum_get(&envelope, slice_of(tier->logical_expiry.data))
                                   : NULL;
    if (data != NULL)
        *out = *data;
    return data != NULL;
}

bool tier_value_read(const struct tier *tier, const struct stored_value *stored, bool is_wrapped,
                     struct arena *arena, struct tier_value *out) {
    const struct value_rule *rule = &tier->value;
    *out = (struct tier_value){datum_text(stored->bytes), rule->cache.framework, rule->format};
    if (rule->command.count > 0 || !stored_is_bytes(stored->type)) {
        struct recognition found;
        recognise(stored, arena, &found);
        *out = (struct tier_value){found.datum, found.rule.cache.framework, found.rule.format};
        return true;
    }
    if (tier->logical_expiry.enabled)
        return is_wrapped ? read_envelope(tier, stored->bytes, arena, &out->datum)
                          : codec_read(&plain_json, stored->bytes, arena, &out->datum);
    if (rule->format != FORMAT_COLUMN)
        return value_read(rule, stored->bytes, arena, &out->datum);
    return rule->compress == COMPRESS_NONE || compression_of(stored->bytes) != rule->compress ||
           decompress(rule->compress, stored->bytes, arena, &out->datum.text);
}

static void parse_document(struct datum *datum, struct arena *arena) {
    struct datum document;
    if (datum->kind == DATUM_TEXT &&
        (slice_starts(datum->text, LITERAL("{")) || slice_starts(datum->text, LITERAL("["))) &&
        codec_read(&plain_json, datum->text, arena, &document))
        *datum = document;
}

void tier_value_parse_documents(struct tier_value *value, struct arena *arena) {
    const bool is_hash = value->format == FORMAT_HASH;
    if (value->format == FORMAT_COLUMN)
        parse_document(&value->datum, arena);
    else if (is_hash || value->format == FORMAT_LIST)
        for (size_t i = is_hash; i < value->datum.count; i += is_hash ? 2 : 1)
            parse_document(&value->datum.items[i], arena);
}
