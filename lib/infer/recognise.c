#include "infer/recognise.h"

#include "value/codec.h"
#include "value/driver_choice.h"

static void recognise_collection(const struct stored_value *stored, struct arena *arena,
                                 struct recognition *out) {
    const bool has_pairs = stored->type == STORED_HASH || stored->type == STORED_ZSET;
    out->rule.type = stored->type;
    while (codecs[out->rule.format].type != stored->type)
        out->rule.format++;
    out->datum.kind = has_pairs ? DATUM_MAP : DATUM_LIST;
    for (size_t i = 0; i < stored->word_count - (has_pairs ? stored->word_count % 2 : 0); i++)
        datum_append(&out->datum, datum_text(stored->words[i]), arena);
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

void recognise(const struct stored_value *stored, struct arena *arena, struct recognition *out) {
    *out = (struct recognition){.own_key = stored->key};
    struct value_rule *rule = &out->rule;
    const struct slice bytes = stored_bytes(stored);
    if (bytes.data != NULL)
        recognise_bytes(stored->key.data != NULL ? stored->key : LITERAL(""), bytes,
                        stored->type != STORED_STRING, arena, out);
    else
        recognise_collection(stored, arena, out);
    const struct datum *row = &out->datum;
    if (bytes.data != NULL && row->kind == DATUM_LIST) {
        rule->rows = ROWS_MANY;
        row = row->count > 0 ? &row->items[0] : row;
    }
    const bool takes_class = codecs[rule->format].carries_class || rule->format == FORMAT_JSON;
    if (takes_class && row->kind == DATUM_MAP && row->text.length > 0)
        rule->class_name = arena_slice(arena, row->text).data;
    rule->types = value_default_types(rule);
    out->is_null_marker = datum_is_null_marker(&out->datum);
}

size_t flexible_value_key(struct slice key, struct buffer *out) {
    const char *mark = slice_find(key, LITERAL(FLEXIBLE_CREATED));
    if (mark == NULL)
        return SIZE_MAX;
    const size_t prefix = (size_t)(mark - key.data);
    out->length = 0;
    buffer_add(out, (struct slice){key.data, prefix});
    buffer_add(out, slice_from(key, prefix + strlen(FLEXIBLE_CREATED)));
    return prefix;
}
