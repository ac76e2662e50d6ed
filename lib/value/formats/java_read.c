/* Reads Java's serialization: what objects of the JDK's own classes stand for, and then the
 * grammar of a stream. */
#include "value/big_integer.h"
#include "value/formats/java.h"

#include <endian.h>

/* An object as the stream has it. */
struct java_object {
    struct datum fields; /* a map that names the class */
    struct datum added;  /* a list of the objects that its writeObject added */
    struct slice block;  /* the first run of bytes that it added */
};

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

/* False unless the class is a known one, and the object is as that class writes it. */
static bool java_object_as_value(struct decoder *decoder, const struct java_object *object,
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

enum { MAX_ANCESTORS = 32 };

struct class {
    struct slice name;
    uint64_t flags, field_count;
    struct java_field {
        char type;
        struct datum name;
    } * fields;
    const struct class *parent;
    size_t generations; /* 1 for a class with no parent; 0 while it is being read */
};

struct java_stream {
    struct decoder *in;
    struct handle {
        const struct class *class; /* NULL for a value */
        struct datum value;
    } * handles;
    size_t handle_count, handle_capacity;
};

static bool read_value(struct java_stream *stream, struct datum *out);

static bool accept_tag(struct java_stream *stream, enum java_tag tag) {
    return slice_accept(&stream->in->rest, (char)tag);
}

static bool add_handle(struct java_stream *stream, struct handle handle) {
    stream->handles =
        grow(stream->handles, stream->handle_count, &stream->handle_capacity, sizeof handle);
    stream->handles[stream->handle_count++] = handle;
    return stream->handle_count <= DECODE_MAX_ITEMS;
}

static const struct handle *take_handle(struct java_stream *stream) {
    uint64_t number;
    return decoder_take_big_endian(stream->in, 4, &number) &&
                   number - JAVA_FIRST_HANDLE < stream->handle_count
               ? &stream->handles[number - JAVA_FIRST_HANDLE]
               : NULL;
}

static bool take_counted(struct java_stream *stream, size_t width, struct slice *bytes) {
    uint64_t length;
    return decoder_take_big_endian(stream->in, width, &length) &&
           decoder_take(stream->in, length, bytes);
}

static bool take_text(struct java_stream *stream, size_t width, struct datum *out) {
    struct slice modified;
    if (!take_counted(stream, width, &modified))
        return false;
    *out = datum_text(java_text_to_utf8(modified, stream->in->arena));
    return true;
}

/* What a class's own code wrote, up to its end mark. */
static bool read_added(struct java_stream *stream, struct java_object *object) {
    while (!accept_tag(stream, TC_ENDBLOCKDATA)) {
        const size_t width = accept_tag(stream, TC_BLOCKDATA)       ? 1
                             : accept_tag(stream, TC_BLOCKDATALONG) ? 4
                                                                    : 0;
        struct datum item = {.kind = DATUM_BYTES};
        if (width > 0 ? !take_counted(stream, width, &item.text) : !read_value(stream, &item))
            return false;
        if (width > 0 && object->block.data == NULL)
            object->block = item.text;
        else if (!decoder_append(stream->in, &object->added, item))
            return false;
    }
    return true;
}

static bool read_layout(struct java_stream *stream, struct class *class) {
    struct decoder *in = stream->in;
    struct datum name, type_name;
    struct slice bytes;
    if (!take_text(stream, 2, &name) || !decoder_take(in, 8, &bytes) ||
        !decoder_take_big_endian(in, 1, &class->flags) ||
        !decoder_take_big_endian(in, 2, &class->field_count) ||
        (in->items += class->field_count) > DECODE_MAX_ITEMS)
        return false;
    class->name = name.text;
    class->fields = arena_allocate(in->arena, class->field_count + 1, sizeof *class->fields);
    for (size_t i = 0; i < class->field_count; i++) {
        if (!decoder_take(in, 1, &bytes) || !take_text(stream, 2, &class->fields[i].name))
            return false;
        const char type = class->fields[i].type = bytes.data[0];
        if ((type == 'L' || type == '[') && !read_value(stream, &type_name))
            return false;
    }
    return true;
}

static bool read_interfaces(struct java_stream *stream, struct class *class) {
    uint64_t count;
    bool ok = decoder_take_big_endian(stream->in, 4, &count);
    *class = (struct class){.name = LITERAL("java.lang.reflect.Proxy"), .flags = SC_SERIALIZABLE};
    for (; ok && count > 0; count--)
        ok = take_counted(stream, 2, &(struct slice){0});
    return ok;
}

/* NULL if the bytes are not a class. */
static const struct class *read_class(struct java_stream *stream) {
    if (accept_tag(stream, TC_REFERENCE)) {
        const struct handle *handle = take_handle(stream);
        const struct class *known = handle != NULL ? handle->class : NULL;
        return known != NULL && known->generations > 0 ? known : NULL;
    }
    const bool is_proxy = accept_tag(stream, TC_PROXYCLASSDESC);
    struct class *class = arena_allocate(stream->in->arena, 1, sizeof *class);
    if (!(is_proxy || accept_tag(stream, TC_CLASSDESC)) || !decoder_enter(stream->in) ||
        !add_handle(stream, (struct handle){.class = class}) ||
        !(is_proxy ? read_interfaces : read_layout)(stream, class) ||
        !read_added(stream, &(struct java_object){0}) ||
        (!accept_tag(stream, TC_NULL) && (class->parent = read_class(stream)) == NULL))
        return NULL;
    decoder_leave(stream->in);
    class->generations = class->parent != NULL ? class->parent->generations + 1 : 1;
    return class->generations <= MAX_ANCESTORS ? class : NULL;
}

/* A field, or an array's element. A char is read as its number. */
static bool read_typed(struct java_stream *stream, char type, struct datum *out) {
    static const char primitives[8] = "ZBCSIFJD";
    static const uint8_t widths[] = {1, 1, 2, 2, 4, 4, 8, 8};
    const char *found = memchr(primitives, type, sizeof primitives);
    if (found == NULL)
        return (type == 'L' || type == '[') && read_value(stream, out);
    const unsigned bits = 8U * widths[found - primitives];
    uint64_t word;
    if (!decoder_take_big_endian(stream->in, bits / 8, &word))
        return false;
    const int64_t number = (int64_t)(word << (64 - bits)) >> (64 - bits);
    if (type == 'Z') {
        *out = (struct datum){.kind = DATUM_BOOLEAN, .truth = number != 0};
        return true;
    }
    if (type == 'F' || type == 'D')
        *out = datum_float_of_bits(word, bits / 8);
    else
        *out = datum_integer(type == 'C' ? (uint16_t)number : number, stream->in->arena);
    out->bits = (uint8_t)bits;
    return true;
}

static bool read_array(struct java_stream *stream, const struct class *class, struct datum *out) {
    if (slice_equal(class->name, LITERAL("[B"))) {
        *out = (struct datum){.kind = DATUM_BYTES};
        return take_counted(stream, 4, &out->text);
    }
    uint64_t count;
    *out = (struct datum){.kind = DATUM_LIST, .text = class->name};
    bool ok = class->name.length >= 2 && decoder_take_big_endian(stream->in, 4, &count);
    for (struct datum item; ok && count > 0; count--)
        ok =
            read_typed(stream, class->name.data[1], &item) && decoder_append(stream->in, out, item);
    return ok;
}

/* Each class writes its own part, from the topmost down. */
static bool read_parts(struct java_stream *stream, const struct class *class,
                       struct java_object *object) {
    if ((class->flags & SC_EXTERNALIZABLE) != 0)
        return (class->flags & SC_BLOCK_DATA) != 0 && read_added(stream, object);
    const struct class *line[MAX_ANCESTORS];
    size_t count = 0;
    for (; class != NULL; class = class->parent)
        line[count++] = class;
    while (count > 0) {
        class = line[--count];
        struct datum value;
        for (size_t i = 0; i < class->field_count; i++)
            if (!read_typed(stream, class->fields[i].type, &value) ||
                !decoder_add_field(stream->in, &object->fields, class->fields[i].name.text, value))
                return false;
        if ((class->flags & SC_WRITE_METHOD) != 0 && !read_added(stream, object))
            return false;
    }
    return true;
}

static bool read_object(struct java_stream *stream, const struct class *class, struct datum *out) {
    struct java_object object = {.fields = *out, .added = {.kind = DATUM_LIST}};
    if (!read_parts(stream, class, &object))
        return false;
    if (java_object_as_value(stream->in, &object, out))
        return true;
    *out = object.fields;
    const struct datum block = {.kind = DATUM_BYTES, .text = object.block};
    return (block.text.data == NULL || decoder_append(stream->in, &object.added, block)) &&
           (object.added.count == 0 ||
            decoder_add_field(stream->in, out, LITERAL("@data"), object.added));
}

static bool read_instance(struct java_stream *stream, uint64_t tag, struct datum *out) {
    const struct class *class = decoder_enter(stream->in) ? read_class(stream) : NULL;
    if (class == NULL)
        return false;
    *out = (struct datum){.kind = DATUM_MAP, .text = class->name};
    const size_t handle = stream->handle_count;
    struct datum name;
    if (!add_handle(stream, (struct handle){.value = *out}) ||
        (tag == TC_OBJECT && !read_object(stream, class, out)) ||
        (tag == TC_ARRAY && !read_array(stream, class, out)) ||
        (tag == TC_ENUM &&
         !(read_value(stream, &name) && decoder_add_field(stream->in, out, LITERAL("name"), name))))
        return false;
    stream->handles[handle].value = *out;
    decoder_leave(stream->in);
    return true;
}

static bool read_value(struct java_stream *stream, struct datum *out) {
    uint64_t tag;
    *out = (struct datum){0};
    if (!decoder_take_big_endian(stream->in, 1, &tag))
        return false;
    if (tag == TC_STRING || tag == TC_LONGSTRING)
        return take_text(stream, tag == TC_STRING ? 2 : 8, out) &&
               add_handle(stream, (struct handle){.value = *out});
    if (tag == TC_OBJECT || tag == TC_ARRAY || tag == TC_ENUM || tag == TC_CLASS)
        return read_instance(stream, tag, out);
    const struct handle *handle = tag == TC_REFERENCE ? take_handle(stream) : NULL;
    if (handle != NULL)
        *out = handle->value;
    return handle != NULL || tag == TC_NULL;
}

bool java_read(struct decoder *decoder, struct datum *out) {
    struct java_stream stream = {.in = decoder};
    const bool ok = decoder_accept(decoder, JAVA_HEADER) && read_value(&stream, out);
    free(stream.handles);
    return ok && decoder->items <= DECODE_MAX_ITEMS;
}
