/* Rails' RedisCacheStore. Values are written as a marshalled Entry, which is the format of 6.1 and
 * the only one that every version reads. The Entry has no expiry and no version, so Redis alone
 * expires it, and it matches any version that the application asks for. */
#include "value/compress.h"
#include "value/formats/marshal.h"
#include "value/recognition.h"

#define ENTRY_CLASS "ActiveSupport::Cache::Entry"

/* 80 for "8.0", the newest known if the plan names none, or 0 if it is no release. */
static int release_of(const struct cache_rule *rule) {
    const char *text = rule->version != NULL ? rule->version : "8.1";
    const bool is_release = strlen(text) == 3 && text[0] >= '5' && text[0] <= '9' &&
                            text[1] == '.' && text[2] >= '0' && text[2] <= '9';
    return is_release ? 10 * (text[0] - '0') + text[2] - '0' : 0;
}

static size_t longest_key(const struct cache_rule *rule) {
    return release_of(rule) <= 80 ? 1024 : 250;
}

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (release_of(rule) == 0)
        return failure(err, ERROR_PLAN,
                       "cache.version is the release of Rails, such as \"8.0\"; rails takes no "
                       "version for its entries, as a warmed one matches every version");
    if (rule->prefix != NULL && rule->prefix[0] != '\0')
        buffer_printf(out, "%s:", rule->prefix);
    return true;
}

static bool write_entry(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    struct datum fields[] = {datum_text(LITERAL("value")),
                             *datum,
                             datum_text(LITERAL("compressed")),
                             {.kind = DATUM_BOOLEAN, .truth = true}};
    struct datum entry = {.kind = DATUM_MAP, .text = LITERAL(ENTRY_CLASS), .items = fields};
    if (rule->compress == COMPRESS_NONE) {
        entry.count = 2;
        return marshal_write(&entry, out, why);
    }
    SCOPED(buffer) packed = {0};
    bool ok = codec_write(rule, datum, &packed, why);
    fields[1] = datum_of(DATUM_BYTES, buffer_slice(&packed));
    entry.count = LENGTH(fields);
    return ok && marshal_write(&entry, out, why);
}

static bool read_6_1(const struct value_rule *rule, struct slice stored, struct arena *arena,
                     struct datum *out) {
    struct datum entry;
    if (!slice_starts(stored, LITERAL(MARSHAL_SIGNATURE)) ||
        !codec_read(rule, stored, arena, &entry) || !slice_equal(entry.text, LITERAL(ENTRY_CLASS)))
        return false;
    const struct datum *value = datum_get(&entry, LITERAL("value"));
    if (value == NULL)
        return false;
    *out = *value;
    return datum_get(&entry, LITERAL("compressed")) == NULL ||
           (value->kind == DATUM_BYTES && codec_read(rule, value->text, arena, out));
}

/* An Array of the value, its expiry and its version, without the nils at its end. */
static bool read_7_0(const struct value_rule *rule, struct slice bytes, struct arena *arena,
                     struct datum *out) {
    struct datum members;
    if (!codec_read(rule, bytes, arena, &members) || members.kind != DATUM_LIST ||
        members.count > 3)
        return false;
    *out = members.count > 0 ? members.items[0] : (struct datum){0};
    return true;
}

/* A type, the expiry, the version with its length, and the value. A String is stored bare. */
static bool read_7_1(const struct value_rule *rule, struct decoder *header, struct datum *out) {
    enum { OBJECT = 1, UTF_8, BINARY, ASCII, COMPRESSED = 0x80 };
    uint64_t type = decoder_little_endian(header, 1);
    decoder_take(header, sizeof(double));
    const uint64_t version_length = decoder_little_endian(header, 4);
    decoder_take(header, version_length <= INT32_MAX ? version_length : 0);
    struct slice payload = header->rest;
    if (header->has_failed ||
        ((type & COMPRESSED) != 0 && !decompress(COMPRESS_ZLIB, payload, header->arena, &payload)))
        return false;
    type &= COMPRESSED - 1;
    if (type == OBJECT)
        return codec_read(rule, payload, header->arena, out);
    *out = (struct datum){.kind = type == BINARY ? DATUM_BYTES : DATUM_TEXT, .text = payload};
    return type >= UTF_8 && type <= ASCII;
}

static bool read_entry(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    struct decoder marks = {.rest = stored, .arena = arena};
    if (decoder_accept(&marks, LITERAL("\x00\x11")))
        return read_7_1(rule, &marks, out);
    if (decoder_accept(&marks, LITERAL("\x00")) || decoder_accept(&marks, LITERAL("\x01")))
        return read_7_0(rule, marks.rest, arena, out);
    return read_6_1(rule, stored, arena, out);
}

/* What an entry may hold beside its value, in the order of the Array of 7.0. */
enum extra { EXPIRY = 1, VERSION };

/* From 7.1, the expiry is a double and the version has a length. Each is -1 for none. */
static bool has_extra(struct slice stored, enum extra extra, struct arena *arena) {
    enum { EXPIRY_AT = 3, LENGTH_AT = EXPIRY_AT + sizeof(double) };
    struct decoder marks = {.rest = stored, .arena = arena};
    struct datum entry;
    if (slice_starts(stored, LITERAL("\x00\x11")))
        return stored.length > LENGTH_AT &&
               !(extra == EXPIRY
                     ? slice_starts(slice_from(stored, EXPIRY_AT), LITERAL("\0\0\0\0\0\0\xf0\xbf"))
                     : slice_starts(slice_from(stored, LENGTH_AT), LITERAL("\xff\xff\xff\xff")));
    const bool is_array =
        decoder_accept(&marks, LITERAL("\x00")) || decoder_accept(&marks, LITERAL("\x01"));
    if (!codec_read(&(struct value_rule){.format = FORMAT_MARSHAL}, marks.rest, arena, &entry))
        return false;
    if (is_array)
        return entry.kind == DATUM_LIST && entry.count > extra &&
               entry.items[extra].kind != DATUM_NULL;
    const struct datum *field =
        datum_get(&entry, extra == EXPIRY ? LITERAL("expires_in") : LITERAL("version"));
    return field != NULL && field->kind != DATUM_NULL;
}

static bool has_version(struct slice stored, struct arena *arena) {
    return has_extra(stored, VERSION, arena);
}

static bool has_expiry(struct slice stored, struct arena *arena) {
    return has_extra(stored, EXPIRY, arena);
}

/* Rails' namespace cannot be told from the start of a key, so it stays part of the key. */
static bool recognise(const struct inquiry *inquiry) {
    if (!inquiry_reads_as(inquiry, (struct cache_rule){0}, FORMAT_MARSHAL))
        return false;
    const struct slice bytes = inquiry->bytes;
    struct datum entry;
    bool is_compressed = bytes.data[0] == 1;
    if (slice_starts(bytes, LITERAL("\x00\x11")))
        is_compressed = (bytes.data[2] & 0x80) != 0;
    else if (codec_read(&inquiry->out->rule, bytes, inquiry->arena, &entry))
        is_compressed = datum_get(&entry, LITERAL("compressed")) != NULL;
    inquiry->out->rule.compress = is_compressed ? COMPRESS_ZLIB : COMPRESS_NONE;
    return true;
}

const struct framework rails_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_MARSHAL,
    .types = DRIVER_RUBY_PG,
    .compressions = ONE_OF(COMPRESS_ZLIB),
    .always_reads = ONE_OF(COMPRESS_NONE) | ONE_OF(COMPRESS_ZLIB),
    .has_version = has_version,
    .has_expiry = has_expiry,
    .longest_key = longest_key,
    .write = write_entry,
    .read = read_entry,
    .keys_hide_version = true,
    .recognise = recognise,
    .evidence = EVIDENCE_STRONG,
};
