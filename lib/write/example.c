#include "write/example.h"

#include "infer/tier_value.h"
#include "protocol/resp.h"

enum { EXAMPLE_BYTES = 400 };

static void add_words(struct buffer *out, const struct item *item, size_t limit) {
    struct slice words = item->value;
    for (uint32_t i = 0; i < item->words && out->length <= limit; i++) {
        buffer_add(out, i > 0 ? LITERAL(" ") : LITERAL(""));
        text_add_quoted(out, resp_take(&words));
    }
}

/* Returns whether people can read the stored bytes as they are. */
static bool add_decoded(struct buffer *out, const struct write *write) {
    const struct tier *tier = write->tier;
    struct arena arena = {0};
    struct stored_value stored = stored_value_of_item(tier, write->item, &arena);
    struct tier_value value;
    stored.bytes = write->string;
    const bool is_decoded = tier_value_read(tier, &stored, true, &arena, &value);
    if (is_decoded)
        datum_show(out, &value.datum);
    arena_free(&arena);
    return !is_decoded || write->item->words > 0 ||
           (value.format <= FORMAT_COLUMN && text_is_valid(write->string));
}

struct example example_of(const struct write *write, struct session *session) {
    const struct options *options = session->options;
    const size_t limit = options->values || options->reports_json ? SIZE_MAX : EXAMPLE_BYTES;
    struct arena *arena = &session->result->arena;
    struct buffer text = {0};
    add_words(&text, write->item, limit);
    const struct slice value = write->item->words > 0 ? buffer_slice(&text) : write->string;
    struct example example = {.key = arena_slice(arena, write->name),
                              .value = arena_slice(arena, text_prefix(value, limit)),
                              .ttl = write->expiry.ttl,
                              .is_shown_whole = options->values};
    text.length = 0;
    if (!write->tier->can.has_rows)
        example.is_encoded = !text_is_valid(value);
    else if (write->item->words == 0 || limit == SIZE_MAX)
        example.is_encoded = !add_decoded(&text, write);
    if (text.length > 0)
        example.decoded = arena_slice(arena, text_prefix(buffer_slice(&text), limit));
    buffer_free(&text);
    return example;
}
