/* Keyv with @keyv/redis, and cache-manager, which is built on them. They store
 * {"value":VALUE,"expires":MS}. */
#include "value/json.h"
#include "value/recognition.h"

#define OPENING "{\"value\":"
#define STAMP ",\"expires\":"
#define BYTES_MARK ":base64:"
#define BIGINT_MARK ":bigint:"

static bool is_version(const struct cache_rule *rule, const char *version) {
    return strcmp(rule->version != NULL ? rule->version : "6", version) == 0;
}

static const char *namespace_of(const struct cache_rule *rule) {
    return rule->prefix != NULL ? rule->prefix : is_version(rule, "6") ? "" : "keyv";
}

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    const char *namespace = namespace_of(rule);
    if (is_version(rule, "4"))
        buffer_printf(out, "%s:", namespace);
    else if (!is_version(rule, "5") && !is_version(rule, "6"))
        return failure(err, ERROR_PLAN, "cache.version is Keyv's major version: 4, 5 or 6, not %s",
                       in_quotes(rule->version).text);
    else if (namespace[0] != '\0' && is_version(rule, "5"))
        buffer_printf(out, "%s::%s:", namespace, namespace);
    else if (namespace[0] != '\0')
        buffer_printf(out, "%s::", namespace);
    return true;
}

/* Keyv 5 adds its namespace twice, but the second only if the key does not begin with it. */
static bool check_key(const struct cache_rule *rule, struct slice start, struct error *err) {
    const size_t length = strlen(namespace_of(rule));
    if (!is_version(rule, "5") || length == 0)
        return true;
    const struct slice inner = slice_from(start, length + strlen("::")),
                       namespace = {inner.data, length + strlen(":")};
    return !slice_starts(slice_from(inner, namespace.length), namespace) ||
           failure(
               err, ERROR_PLAN,
               "Keyv 5 takes %s at the start of a key for its namespace, so leave that out here",
               show_quoted(namespace).text);
}

static bool is_entry(struct slice bytes) {
    return slice_starts(bytes, LITERAL(OPENING)) && bytes.data[bytes.length - 1] == '}';
}

static struct slice add_stamp(struct slice entry, int64_t at_ms, struct buffer *scratch) {
    buffer_set(scratch, (struct slice){entry.data, entry.length - strlen("}")});
    buffer_add(scratch, LITERAL(STAMP));
    buffer_add_number(scratch, (uint64_t)at_ms);
    buffer_add_char(scratch, '}');
    return buffer_slice(scratch);
}

/* The stamp is the entry's last member, if it has one. Any other "expires" lies inside the value,
 * and so has more than one brace after it. */
static struct slice drop_stamp(struct slice entry, struct buffer *scratch) {
    const char *comma = memrchr(entry.data, ',', entry.length);
    const size_t end = comma != NULL ? (size_t)(comma - entry.data) : 0;
    const struct slice last = slice_from(entry, end);
    if (!slice_starts(last, LITERAL(STAMP)) || memchr(last.data, '}', last.length - 1) != NULL)
        return entry;
    buffer_set(scratch, (struct slice){entry.data, end});
    buffer_add_char(scratch, '}');
    return buffer_slice(scratch);
}

static double read_stamp(struct slice entry) {
    return json_member_number(entry, LITERAL("expires"));
}

static const struct own_stamp own_stamp = {is_entry, add_stamp, drop_stamp, read_stamp};

/* A colon begins Keyv's own marks, so a string that begins with one gets another. */
static void write_marked(const struct datum *datum, struct buffer *out, struct error *why) {
    if (datum->kind >= DATUM_LIST) {
        json_write_items(datum, write_marked, out, why);
    } else if (datum->kind == DATUM_BYTES) {
        buffer_add(out, LITERAL("\"" BYTES_MARK));
        base64_encode(datum->text, out);
        buffer_add_char(out, '"');
    } else if (datum->kind == DATUM_TEXT && slice_starts(datum->text, LITERAL(":"))) {
        buffer_add_char(out, '"');
        const size_t second_quote = out->length;
        json_add_string(out, datum->text);
        out->data[second_quote] = ':';
    } else {
        json_write(datum, out, why);
    }
}

static void write_entry(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    (void)rule;
    buffer_add(out, LITERAL(OPENING));
    write_marked(datum, out, why);
    buffer_add_char(out, '}');
}

static bool read_marks(struct datum *datum, struct arena *arena) {
    const bool is_map = datum->kind == DATUM_MAP;
    for (size_t i = is_map; datum->kind >= DATUM_LIST && i < datum->count; i += is_map ? 2 : 1)
        if (!read_marks(&datum->items[i], arena))
            return false;
    if (datum->kind != DATUM_TEXT)
        return true;
    struct decoder text = {.rest = datum->text};
    if (decoder_accept(&text, LITERAL(BYTES_MARK))) {
        datum->kind = DATUM_BYTES;
        return base64_decode_in(arena, text.rest, &datum->text);
    }
    if (decoder_accept(&text, LITERAL(BIGINT_MARK)))
        return datum_from_digits(text.rest, datum);
    decoder_accept(&text, LITERAL(":"));
    datum->text = text.rest;
    return true;
}

static bool read_entry(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    struct datum entry;
    if (!codec_read(rule, stored, arena, &entry))
        return false;
    const struct datum *value = datum_get(&entry, LITERAL("value"));
    const bool has_stamp = datum_get(&entry, LITERAL("expires")) != NULL;
    if (value == NULL || entry.count != (has_stamp ? 4 : 2))
        return false;
    *out = *value;
    return read_marks(out, arena);
}

static bool recognise(const struct inquiry *inquiry) {
    const char *end = slice_find(inquiry->key, LITERAL("::"));
    const char *namespace = end != NULL ? inquiry_key_until(inquiry, end) : NULL;
    const struct cache_rule forms[] = {{.version = "5"},
                                       {.prefix = namespace, .version = "5"},
                                       {.version = "4"},
                                       {.prefix = namespace}};
    if (slice_find(inquiry->bytes, LITERAL("\"value\":")) == NULL)
        return false;
    for (size_t i = 0; i < LENGTH(forms); i++)
        if (inquiry_reads_as(inquiry, forms[i],
                             FORMAT_JSON)) /* {"value": 7} alone may be anyone's row */
            return inquiry->out->own_key.length < inquiry->key.length ||
                   inquiry->out->datum.kind >= DATUM_LIST ||
                   slice_find(inquiry->bytes, LITERAL("\"expires\":")) != NULL;
    return false;
}

const struct framework keyv_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_JSON,
    .types = DRIVER_NODE_PG,
    .write = write_entry,
    .read = read_entry,
    .stamp = &own_stamp,
    .check_key = check_key,
    .recognise = recognise,
};
