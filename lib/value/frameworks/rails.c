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

static void write_entry(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    struct datum fields[] = {datum_text(LITERAL("value")), *datum,
                             datum_text(LITERAL("compressed")), datum_boolean(true)};
    struct datum entry = {DATUM_MAP, .text = LITERAL(ENTRY_CLASS), .items = fields, .count = 2};
    SCOPED(buffer) packed = {0};
    if (rule->compress != COMPRESS_NONE) {
        codec_write(rule, datum, &packed, why);
        fields[1] = datum_of(DATUM_BYTES, buffer_slice(&packed));
        entry.count = LENGTH(fields);
    }
    marshal_write(&entry, out, why);
}

/* Its flags are set as far as they were read, even if the value was not. */
struct rails_entry {
    bool is_read, is_compressed, has_expiry, has_version;
    struct datum value;
};

static const struct value_rule marshal = {.format = FORMAT_MARSHAL};

static bool is_set(const struct datum *datum) {
    return datum != NULL && datum->kind != DATUM_NULL;
}

static struct rails_entry read_6_1(struct slice stored, struct arena *arena) {
    struct datum object;
    if (!decode_whole(marshal_read, stored, arena, &object))
        return (struct rails_entry){0};
    const struct datum *value = datum_get(&object, LITERAL("value"));
    struct rails_entry entry = {value != NULL && slice_equal(object.text, LITERAL(ENTRY_CLASS)),
                                datum_get(&object, LITERAL("compressed")) != NULL,
                                is_set(datum_get(&object, LITERAL("expires_in"))),
                                is_set(datum_get(&object, LITERAL("version"))),
                                value != NULL ? *value : object};
    if (entry.is_read && entry.is_compressed)
        entry.is_read = entry.value.kind == DATUM_BYTES &&
                        codec_read(&marshal, entry.value.text, arena, &entry.value);
    return entry;
}

/* A byte that says whether it is compressed, and an Array of the value, its expiry and its version,
 * without the nils at its end. */
static struct rails_entry read_7_0(struct slice stored, struct arena *arena) {
    struct datum list;
    if (!codec_read(&marshal, slice_from(stored, 1), arena, &list) || list.kind != DATUM_LIST)
        return (struct rails_entry){0};
    return (struct rails_entry){list.count <= 3, stored.data[0] == 1,
                                list.count > 1 && is_set(&list.items[1]),
                                list.count > 2 && is_set(&list.items[2]),
                                list.count > 0 ? list.items[0] : (struct datum){0}};
}

/* A type, the expiry as a double, the version with its length, and the value. The expiry and the
 * length are -1 for none. A String is stored bare. */
static struct rails_entry read_7_1(struct slice after_mark, struct arena *arena) {
    enum { OBJECT = 1, UTF_8, BINARY, ASCII, COMPRESSED = 0x80 };
    struct decoder in = {.rest = after_mark};
    const uint64_t flags = decoder_little_endian(&in, 1), type = flags & (COMPRESSED - 1);
    const double expiry = datum_float_of_bits(decoder_little_endian(&in, 8), 8).real;
    const uint64_t version_length = decoder_little_endian(&in, 4);
    struct rails_entry entry = {.is_compressed = flags & COMPRESSED,
                                .has_expiry = !in.has_failed && expiry != -1,
                                .has_version = !in.has_failed && version_length <= INT32_MAX};
    decoder_take(&in, entry.has_version ? version_length : 0);
    if (in.has_failed ||
        (entry.is_compressed && decompress(in.rest, arena, &in.rest) == COMPRESS_NONE))
        return entry;
    entry.value = datum_of(type == BINARY ? DATUM_BYTES : DATUM_TEXT, in.rest);
    entry.is_read = type == OBJECT ? codec_read(&marshal, in.rest, arena, &entry.value)
                                   : type >= UTF_8 && type <= ASCII;
    return entry;
}

static struct rails_entry entry_of(struct slice stored, struct arena *arena) {
    if (slice_starts(stored, LITERAL("\x00\x11")))
        return read_7_1(slice_from(stored, 2), arena);
    const bool is_array =
        slice_starts(stored, LITERAL("\x00")) || slice_starts(stored, LITERAL("\x01"));
    return (is_array ? read_7_0 : read_6_1)(stored, arena);
}

static bool read_entry(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    (void)rule;
    const struct rails_entry entry = entry_of(stored, arena);
    *out = entry.value;
    return entry.is_read;
}

static bool has_version(struct slice stored, struct arena *arena) {
    return entry_of(stored, arena).has_version;
}

static bool has_expiry(struct slice stored, struct arena *arena) {
    return entry_of(stored, arena).has_expiry;
}

/* Rails' namespace cannot be told from the start of a key, so it stays part of the key. */
static bool recognise(const struct inquiry *inquiry) {
    if (!inquiry_reads_as(inquiry, (struct cache_rule){0}, FORMAT_MARSHAL))
        return false;
    if (entry_of(inquiry->bytes, inquiry->arena).is_compressed)
        inquiry->out->rule.compress = COMPRESS_ZLIB;
    return true;
}

const struct framework rails_framework = {
    .add_prefix = add_prefix,
    .model_fields = "new_record @new_record",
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
