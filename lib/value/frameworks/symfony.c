/* Symfony's RedisAdapter. */
#include "value/compress.h"
#include "value/recognition.h"

#include <ctype.h>

#define REFUSED_IN_KEYS "{}()/\\@:"

enum { ZLIB_HEADER = 2, ZLIB_CHECKSUM = 4, METADATA_KEY_LENGTH = 10 };

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->version != NULL)
        return failure(err, ERROR_PLAN, "symfony takes no cache.version");
    if (rule->prefix == NULL || rule->prefix[0] == '\0')
        return true;
    /* A colon inside it stands before a sub-namespace. */
    for (const char *at = rule->prefix; *at != '\0'; at++)
        if (!isalnum((unsigned char)*at) && strchr(at[1] != '\0' ? "-+_.:" : "-+_.", *at) == NULL)
            return failure(err, ERROR_PLAN,
                           "cache.prefix is %s, but Symfony's namespace has only letters, digits "
                           "and -+_. with no colon at its end",
                           in_quotes(rule->prefix).text);
    buffer_printf(out, "%s:", rule->prefix);
    return true;
}

/* DeflateMarshaller reads a zlib stream only without its header and checksum. */
static void write_value(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    const size_t start = out->length;
    codec_write(rule, datum, out, why);
    if (rule->compress == COMPRESS_ZLIB) {
        out->length -= ZLIB_HEADER + ZLIB_CHECKSUM;
        memmove(out->data + start, out->data + start + ZLIB_HEADER, out->length - start);
    }
}

/* A value that get() computed is stored under a key that packs its expiry and what it cost: in an
 * array up to Symfony 6.0, and after that in an object whose class has a name of one character. */
static bool is_metadata_wrapper(const struct datum *datum) {
    if (datum->kind != DATUM_MAP || datum->count == 0)
        return false;
    if (datum->text.length > 0)
        return slice_equal(datum->text, LITERAL("\xa9")) ||
               slice_equal(datum->text, LITERAL("\xcf\xbe"));
    const struct slice key = datum->items[0].text;
    return datum->count == 2 && key.length == METADATA_KEY_LENGTH && key.data[0] == '\x9d' &&
           key.data[5] == '\0' && key.data[METADATA_KEY_LENGTH - 1] == '_';
}

static bool read_value(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    struct slice plain;
    if (!codec_read(rule, stored, arena, out) &&
        !(decompress_bare_deflate(stored, arena, &plain) && codec_read(rule, plain, arena, out)))
        return false;
    if (is_metadata_wrapper(out))
        *out = out->items[1];
    return true;
}

/* A value that Symfony's get() did not compute is plain PHP. Then only the key tells, which is a
 * namespace, a colon, and words with dots or underscores between them. */
static bool recognise(const struct inquiry *inquiry) {
    struct recognition *out = inquiry->out;
    const char *colon = memrchr(inquiry->key.data, ':', inquiry->key.length);
    const struct cache_rule cache = {.prefix =
                                         colon != NULL ? inquiry_key_until(inquiry, colon) : NULL};
    if (!inquiry_reads_as(inquiry, cache, FORMAT_PHP))
        return false;
    struct datum bare;
    if (!codec_read(&out->rule, inquiry->bytes, inquiry->arena, &bare)) {
        out->rule.compress = COMPRESS_ZLIB;
        return true;
    }
    const char *own = arena_slice(inquiry->arena, out->own_key).data;
    const bool was_wrapped =
        bare.kind == DATUM_MAP && bare.count > 0 &&
        (!slice_equal(bare.text, out->datum.text) || !text_is_valid(bare.items[0].text));
    return out->rule.compress == COMPRESS_NONE &&
           (was_wrapped || (colon != NULL && isalpha((unsigned char)own[0]) &&
                            strpbrk(own, "._") != NULL && strpbrk(own, REFUSED_IN_KEYS) == NULL));
}

const struct framework symfony_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_PHP,
    .types = DRIVER_PDO,
    .compressions = ONE_OF(COMPRESS_ZLIB),
    .always_reads = ONE_OF(COMPRESS_NONE),
    .reads_php_beside_igbinary = true,
    .refused_in_keys = REFUSED_IN_KEYS,
    .write = write_value,
    .read = read_value,
    .recognise = recognise,
};
