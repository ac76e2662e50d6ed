/* The values that objects of well-known classes stand for. */
#include "value/big_integer.h"
#include "value/formats/java_stream.h"

#include <endian.h>

/* PostgreSQL's numeric has no more digits after its point. */
enum { MAX_PLAIN_SCALE = 16383 };

static bool is_among(struct slice name, const char *list) {
    for (struct slice rest = slice_of(list); rest.length > 0;)
        if (slice_equal(slice_split(&rest, ' '), name))
            return true;
    return false;
}

static const struct datum *field(const struct java_object *object, const char *name,
                                 enum datum_kind kind) {
    const struct datum *found = datum_get(&object->fields, slice_of(name));
    return found != NULL && found->kind == kind ? found : NULL;
}

static bool number_in(const struct java_object *object, const char *name, int64_t *number) {
    const struct datum *found = field(object, name, DATUM_INTEGER);
    return found != NULL && datum_as_int64(found, number);
}

/* A few bytes can refer to a long number again and again, so the work counts as items. */
static bool can_afford(struct decoder *decoder, size_t work) {
    return (decoder->items += work) <= DECODE_MAX_ITEMS;
}

static bool as_big_integer(struct decoder *decoder, const struct java_object *object,
                           struct datum *out) {
    const struct datum *bytes = field(object, "magnitude", DATUM_BYTES);
    int64_t sign;
    if (bytes == NULL || !number_in(object, "signum", &sign) ||
        !can_afford(decoder, bytes->text.length / 4 * (bytes->text.length / 1024 + 1)))
        return false;
    *out = big_integer_from(bytes->text, HIGHEST_BYTE_FIRST, sign < 0, decoder->arena);
    return true;
}

static bool as_decimal(struct decoder *decoder, const struct java_object *object,
                       struct datum *out) {
    const struct datum *unscaled = field(object, "intVal", DATUM_INTEGER);
    int64_t scale;
    if (unscaled == NULL || !number_in(object, "scale", &scale) || scale != (int32_t)scale)
        return false;
    const size_t places = scale > 0 && scale <= MAX_PLAIN_SCALE ? (size_t)scale : 0;
    if (!can_afford(decoder, (unscaled->text.length + places) / 16))
        return false;
    const bool is_negative = slice_starts(unscaled->text, LITERAL("-"));
    const struct slice digits = slice_from(unscaled->text, is_negative);
    const size_t whole = digits.length - MIN(digits.length, places);
    struct buffer text = {0};
    buffer_printf(&text, "%s%s%.*s%s", is_negative ? "-" : "", whole == 0 ? "0" : "", (int)whole,
                  digits.data, places > 0 ? "." : "");
    for (size_t i = digits.length; i < places; i++)
        buffer_add_char(&text, '0');
    buffer_add(&text, slice_from(digits, whole));
    if (places == 0 && scale != 0)
        buffer_printf(&text, "E%+lld", -(long long)scale);
    *out = (struct datum){DATUM_DECIMAL, .text = buffer_move(&text, decoder->arena)};
    return true;
}

static bool as_uuid(struct decoder *decoder, const struct java_object *object, struct datum *out) {
    int64_t most, least;
    if (!number_in(object, "mostSigBits", &most) || !number_in(object, "leastSigBits", &least))
        return false;
    const uint64_t halves[] = {htobe64((uint64_t)most), htobe64((uint64_t)least)};
    const struct slice bytes = {(const char *)halves, sizeof halves};
    *out = (struct datum){DATUM_UUID, .text = arena_slice(decoder->arena, bytes)};
    return true;
}

static bool as_time(const struct java_object *object, struct datum *out) {
    const struct slice class = object->fields.text;
    uint64_t millis;
    int64_t nanos;
    *out = (struct datum){.kind = is_among(class, "java.sql.Date")   ? DATUM_DATE
                                  : is_among(class, "java.sql.Time") ? DATUM_TIME
                                                                     : DATUM_INSTANT};
    return decoder_take_big_endian(&(struct decoder){.rest = object->block}, 8, &millis) &&
           !__builtin_mul_overflow((int64_t)millis, 1000, &out->micros) &&
           !(number_in(object, "nanos", &nanos) &&
             __builtin_add_overflow(out->micros, nanos / 1000, &out->micros));
}

static bool as_items(enum datum_kind kind, const struct datum *items, size_t surplus,
                     struct datum *out) {
    if (items == NULL || items->count < surplus)
        return false;
    *out = (struct datum){.kind = kind, .items = items->items, .count = items->count - surplus};
    return kind == DATUM_LIST || out->count % 2 == 0;
}

/* List.of, Set.of and Map.of share one class, and a tag tells them apart. */
static bool as_immutable(const struct java_object *object, struct datum *out) {
    enum { SET_TAG = 2, MAP_TAG = 3 };
    int64_t tag;
    return number_in(object, "tag", &tag) && tag != SET_TAG &&
           as_items(tag == MAP_TAG ? DATUM_MAP : DATUM_LIST, &object->added, 0, out);
}

static bool as_collection(const struct java_object *object, struct datum *out) {
    const struct slice class = object->fields.text;
    if (is_among(class, "java.util.HashMap java.util.LinkedHashMap java.util.TreeMap "
                        "java.util.Hashtable java.util.Collections$EmptyMap "
                        "org.springframework.util.LinkedCaseInsensitiveMap$1"))
        return as_items(DATUM_MAP, &object->added, 0, out);
    if (is_among(class, "java.util.concurrent.ConcurrentHashMap"))
        return as_items(DATUM_MAP, &object->added, 2, out); /* it ends with two nulls */
    if (is_among(class, "org.springframework.util.LinkedCaseInsensitiveMap"))
        return as_items(DATUM_MAP, field(object, "targetMap", DATUM_MAP), 0, out);
    if (is_among(class, "java.util.Collections$UnmodifiableMap"))
        return as_items(DATUM_MAP, field(object, "m", DATUM_MAP), 0, out);
    if (is_among(class, "java.util.ArrayList java.util.LinkedList java.util.Collections$EmptyList"))
        return as_items(DATUM_LIST, &object->added, 0, out);
    if (is_among(class, "java.util.Arrays$ArrayList"))
        return as_items(DATUM_LIST, field(object, "a", DATUM_LIST), 0, out);
    if (is_among(class, "java.util.Collections$UnmodifiableList"))
        return as_items(DATUM_LIST, field(object, "list", DATUM_LIST), 0, out);
    return is_among(class, "java.util.CollSer") && as_immutable(object, out);
}

bool java_object_as_value(struct decoder *decoder, const struct java_object *object,
                          struct datum *out) {
    const struct slice class = object->fields.text;
    if (is_among(class, "java.lang.Long java.lang.Integer java.lang.Boolean java.lang.Double "
                        "java.lang.Float java.lang.Short java.lang.Byte") &&
        object->fields.count == 2) {
        *out = object->fields.items[1];
        return true;
    }
    if (is_among(class, "java.math.BigInteger"))
        return as_big_integer(decoder, object, out);
    if (is_among(class, "java.math.BigDecimal"))
        return as_decimal(decoder, object, out);
    if (is_among(class, "java.util.UUID"))
        return as_uuid(decoder, object, out);
    if (is_among(class, "java.sql.Timestamp java.sql.Date java.sql.Time java.util.Date"))
        return as_time(object, out);
    return as_collection(object, out);
}
