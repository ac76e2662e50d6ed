/* Django's own RedisCache and django-redis. Both keep an integer as its digits, so that INCR works
 * on it. Only django-redis comes with compressors, and with serializers other than pickle. */
#include "value/compress.h"
#include "value/formats/pickle.h"
#include "value/json.h"
#include "value/recognition.h"

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    (void)err;
    buffer_printf(out, "%s:%s:", rule->prefix != NULL ? rule->prefix : "",
                  rule->version != NULL ? rule->version : "1");
    return true;
}

/* "-P2DT03H00M00.500000S". The driver leaves less than a day in `micros`, and never less than 0. */
static void add_duration(struct buffer *out, const struct datum *interval) {
    const bool is_negative = interval->days < 0, borrows = is_negative && interval->micros > 0;
    const struct civil_time time =
        civil_from_micros(borrows ? MICROS_A_DAY - interval->micros : interval->micros);
    buffer_printf(out, "%sP%dDT%02dH%02dM%02d", is_negative ? "-" : "",
                  abs(interval->days) - borrows, time.hour, time.minute, time.second);
    if (time.micro > 0)
        buffer_printf(out, ".%06d", time.micro);
    buffer_add_char(out, 'S');
}

/* Python spells 0.00000015 as 1.5E-7, and 0.00000000 as 0E-8. */
static void add_decimal(struct buffer *out, struct slice text) {
    struct number number;
    if (!number_read(text, &number) ||
        (number.count > 0 ? number.exponent : 1 - number.scale) > -6) {
        buffer_add(out, text);
        return;
    }
    const int64_t exponent = number.count > 0 ? 1 - number.exponent : number.scale;
    number.exponent = 1;
    number_add_plain(out, &number, number.scale - exponent);
    buffer_printf(out, "E-%jd", (intmax_t)exponent);
}

static bool is_beyond_json(const struct datum *datum) {
    return datum->kind == DATUM_DECIMAL || (datum->kind >= DATUM_UUID && datum->kind < DATUM_LIST);
}

/* As DjangoJSONEncoder does, which makes a string of each type that JSON lacks, except bytes. A
 * time is cut to milliseconds, and Django's connections are in UTC. */
static void write_json(const struct datum *datum, struct buffer *out, struct error *why) {
    if (datum->kind == DATUM_INTEGER)
        pickle_check_digits(datum->text, why);
    else if (datum->kind == DATUM_BYTES)
        datum_refuse(why, "Django's JSON cannot hold bytes; encode them in the query");
    else if (datum->kind >= DATUM_DATE && datum->kind <= DATUM_INSTANT)
        pickle_check_year(civil_from_micros(datum->micros).year, why);
    if (datum->kind >= DATUM_LIST) {
        json_write_items(datum, write_json, out, why);
    } else if (!is_beyond_json(datum)) {
        json_write(datum, out, why);
    } else {
        buffer_add_char(out, '"');
        if (datum->kind == DATUM_DECIMAL)
            add_decimal(out, datum->text);
        else if (datum->kind == DATUM_UUID)
            text_add_uuid(out, datum->text);
        else if (datum->kind == DATUM_INTERVAL)
            add_duration(out, datum);
        else
            datum_add_iso_time(out, datum, 3);
        buffer_add_char(out, '"');
    }
}

static void check_packable(const struct datum *datum, struct error *why) {
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        check_packable(&datum->items[i], why);
    if (is_beyond_json(datum))
        datum_refuse(why, "django-redis cannot keep %s in MessagePack; cast it in the query",
                     datum_kind_name(datum->kind));
}

static void write_value(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    const size_t start = out->length;
    if (rule->format == FORMAT_MSGPACK)
        check_packable(datum, why);
    (rule->format == FORMAT_JSON || datum->kind == DATUM_INTEGER
         ? write_json
         : codecs[rule->format].write)(datum, out, why);
    if (datum->kind != DATUM_INTEGER)
        compress_tail(rule->compress, out, start);
}

static bool read_value(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    return datum_from_digits(stored, out) || codec_read(rule, stored, arena, out);
}

static bool check(const struct value_rule *rule, struct error *err) {
    return rule->types == DRIVER_PSYCOPG || rule->types == DRIVER_POSTGRES ||
           failure(err, ERROR_PLAN, "django takes the types of psycopg or postgres, not of %s",
                   driver_names[rule->types]);
}

/* Many keys have the form WORD:NUMBER:REST. So with a prefix the version must be one digit, and
 * the value must be Python's: a pickle, or JSON with a space after each colon. */
static bool recognise(const struct inquiry *inquiry) {
    struct slice rest = inquiry->key;
    const struct slice prefix = slice_split(&rest, ':'), version = slice_split(&rest, ':');
    const bool is_sure = prefix.length == 0;
    if (!datum_from_digits(version, &(struct datum){0}) || (!is_sure && version.length > 1))
        return false;
    const struct cache_rule cache = {
        .prefix = is_sure ? NULL : arena_slice(inquiry->arena, prefix).data,
        .version =
            slice_equal(version, LITERAL("1")) ? NULL : arena_slice(inquiry->arena, version).data};
    if (pickle_has_mark(inquiry->plain) ||
        (is_sure && datum_from_digits(inquiry->bytes, &(struct datum){0})))
        return inquiry_reads_as(inquiry, cache, FORMAT_PICKLE);
    return ((is_sure || slice_find(inquiry->plain, LITERAL("\": ")) != NULL) &&
            inquiry_reads_as(inquiry, cache, FORMAT_JSON)) ||
           (is_sure && inquiry_reads_as(inquiry, cache, FORMAT_MSGPACK));
}

const struct framework django_framework = {
    .add_prefix = add_prefix,
    .likely_prefix = ":1:",
    .model_fields = "_state",
    .format = FORMAT_PICKLE,
    .types = DRIVER_PSYCOPG,
    .other_formats = ONE_OF(FORMAT_JSON) | ONE_OF(FORMAT_MSGPACK),
    .compressions = ONE_OF(COMPRESS_ZLIB) | ONE_OF(COMPRESS_GZIP) | ONE_OF(COMPRESS_ZSTD) |
                    ONE_OF(COMPRESS_LZ4),
    .always_reads = ONE_OF(COMPRESS_NONE),
    .fits_types = true,
    .takes_logical_expiry = true,
    .check = check,
    .write = write_value,
    .read = read_value,
    .recognise = recognise,
};
