/* Reads Java's serialization: what objects of the JDK's own classes stand for, and then the
 * grammar of a stream. */
#include "value/formats/java.h"

#include <endian.h>

/* An object as the stream has it. */
struct java_object {
    struct datum fields; /* a map that names the class */
    struct datum added;  /* a list of the objects that its writeObject added */
    struct slice block;  /* the first run of bytes that it added */
};

/* A null if it has none of that kind. */
static struct datum field(const struct java_object *object, const char *name,
                          enum datum_kind kind) {
    const struct datum *found = datum_get(&object->fields, slice_of(name));
    return found != NULL && found->kind == kind ? *found : (struct datum){0};
}

static bool number_in(const struct java_object *object, const char *name, int64_t *number) {
    const struct datum found = field(object, name, DATUM_INTEGER);
    return found.kind != DATUM_NULL && datum_as_int64(&found, number);
}

static struct datum as_time(const struct java_object *object) {
    const struct slice class = object->fields.text;
    const uint64_t millis = decoder_big_endian(&(struct decoder){.rest = object->block}, 8);
    struct datum time = {.kind = slice_is_among(class, "java.sql.Date")   ? DATUM_DATE
                                 : slice_is_among(class, "java.sql.Time") ? DATUM_TIME
                                                                          : DATUM_INSTANT};
    int64_t nanos;
    const bool fits = object->block.length >= 8 &&
                      !__builtin_mul_overflow((int64_t)millis, 1000, &time.micros) &&
                      !(number_in(object, "nanos", &nanos) &&
                        __builtin_add_overflow(time.micros, nanos / 1000, &time.micros));
    return fits ? time : (struct datum){0};
}

static const struct collection {
    const char *classes;
    enum datum_kind kind;
    const char *field; /* that holds its items; NULL if its writeObject adds them */
    size_t surplus;    /* nulls after the items */
} collections[] = {
    {"java.util.HashMap java.util.LinkedHashMap java.util.TreeMap java.util.Hashtable "
     "java.util.Collections$EmptyMap org.springframework.util.LinkedCaseInsensitiveMap$1",
     DATUM_MAP, NULL, 0},
    {"java.util.concurrent.ConcurrentHashMap", DATUM_MAP, NULL, 2},
    {"org.springframework.util.LinkedCaseInsensitiveMap", DATUM_MAP, "targetMap", 0},
    {"java.util.Collections$UnmodifiableMap", DATUM_MAP, "m", 0},
    {"java.util.ArrayList java.util.LinkedList java.util.Collections$EmptyList", DATUM_LIST, NULL,
     0},
    {"java.util.Arrays$ArrayList", DATUM_LIST, "a", 0},
    {"java.util.Collections$UnmodifiableList", DATUM_LIST, "list", 0},
};

static struct datum as_items(const struct java_object *object, struct collection of) {
    const struct datum items = of.field != NULL ? field(object, of.field, of.kind) : object->added;
    if (items.kind == DATUM_NULL || items.count < of.surplus ||
        (of.kind == DATUM_MAP && items.count % 2 != 0))
        return (struct datum){0};
    return (struct datum){of.kind, .items = items.items, .count = items.count - of.surplus};
}

/* A null unless the class is a known one, and the object is as that class writes it. */
static struct datum as_plain_value(struct decoder *in, const struct java_object *object) {
    enum { SET_TAG = 2, MAP_TAG = 3 }; /* List.of, Set.of and Map.of share one class */
    const struct slice class = object->fields.text;
    const struct datum bytes = field(object, "magnitude", DATUM_BYTES),
                       unscaled = field(object, "intVal", DATUM_INTEGER);
    int64_t number, least;
    if (slice_is_among(class, "java.lang.Long java.lang.Integer java.lang.Boolean java.lang.Double "
                              "java.lang.Float java.lang.Short java.lang.Byte") &&
        object->fields.count == 2)
        return object->fields.items[1];
    if (slice_is_among(class, "java.math.BigInteger") && bytes.kind != DATUM_NULL &&
        number_in(object, "signum", &number))
        return decoder_big_integer(in, bytes.text, HIGHEST_BYTE_FIRST, number < 0);
    if (slice_is_among(class, "java.math.BigDecimal") && unscaled.kind != DATUM_NULL &&
        number_in(object, "scale", &number) && number == (int32_t)number) {
        const char *exponent =
            number != 0 ? arena_printf(in->arena, "E%+jd", (intmax_t)-number) : "";
        return decoder_decimal(
            in, slice_of(arena_printf(in->arena, "%s%s", unscaled.text.data, exponent)));
    }
    if (slice_is_among(class, "java.util.UUID") && number_in(object, "mostSigBits", &number) &&
        number_in(object, "leastSigBits", &least)) {
        const uint64_t halves[] = {htobe64((uint64_t)number), htobe64((uint64_t)least)};
        return datum_of(DATUM_UUID, arena_slice(in->arena, (struct slice){(const char *)halves,
                                                                          sizeof halves}));
    }
    if (slice_is_among(class, "java.sql.Timestamp java.sql.Date java.sql.Time java.util.Date"))
        return as_time(object);
    if (slice_is_among(class, "java.util.CollSer") && number_in(object, "tag", &number) &&
        number != SET_TAG)
        return as_items(object,
                        (struct collection){.kind = number == MAP_TAG ? DATUM_MAP : DATUM_LIST});
    FOR_EACH (collection, collections, LENGTH(collections))
        if (slice_is_among(class, collection->classes))
            return as_items(object, *collection);
    return (struct datum){0};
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

static struct datum read_value(struct java_stream *stream);

static bool accept_tag(struct java_stream *stream, enum java_tag tag) {
    return slice_accept(&stream->in->rest, (char)tag);
}

static void add_handle(struct java_stream *stream, struct handle handle) {
    APPEND(stream->handles, stream->handle_count, stream->handle_capacity, handle);
    decoder_require(stream->in, stream->handle_count <= DECODE_MAX_ITEMS);
}

static struct handle take_handle(struct java_stream *stream) {
    const uint64_t index = decoder_big_endian(stream->in, 4) - JAVA_FIRST_HANDLE;
    return index < stream->handle_count ? stream->handles[index]
                                        : (struct handle){.value = decoder_fail(stream->in)};
}

static struct slice take_counted(struct decoder *in, size_t width) {
    return decoder_take(in, decoder_big_endian(in, width));
}

/* Undoes Java's "modified UTF-8", whose forms are never shorter than the usual ones. */
static struct datum take_text(struct decoder *in, size_t width) {
    const struct slice modified = take_counted(in, width);
    char *bytes = arena_allocate(in->arena, modified.length + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at < modified.length; at++) {
        const unsigned char *next = (const unsigned char *)modified.data + at;
        if (at + 6 <= modified.length && next[0] == 0xed && next[1] >> 4 == 0xa &&
            next[3] == 0xed && next[4] >> 4 == 0xb) {
            const unsigned point = 0x10000 + ((next[1] & 0xfU) << 16 | (next[2] & 0x3fU) << 10 |
                                              (next[4] & 0xfU) << 6 | (next[5] & 0x3fU));
            bytes[length++] = (char)(0xf0 | point >> 18);
            for (int shift = 12; shift >= 0; shift -= 6)
                bytes[length++] = (char)(0x80 | (point >> shift & 0x3f));
            at += 5;
        } else {
            const bool is_nul = at + 2 <= modified.length && next[0] == 0xc0 && next[1] == 0x80;
            bytes[length++] = (char)(is_nul ? 0 : next[0]);
            at += is_nul;
        }
    }
    return datum_text((struct slice){bytes, length});
}

/* What a class's own code wrote, up to its end mark. */
static void read_added(struct java_stream *stream, struct java_object *object) {
    struct decoder *in = stream->in;
    while (!in->has_failed && !accept_tag(stream, TC_ENDBLOCKDATA)) {
        const size_t width = accept_tag(stream, TC_BLOCKDATA)       ? 1
                             : accept_tag(stream, TC_BLOCKDATALONG) ? 4
                                                                    : 0;
        const struct datum item =
            width > 0 ? datum_of(DATUM_BYTES, take_counted(in, width)) : read_value(stream);
        if (width > 0 && object->block.data == NULL)
            object->block = item.text;
        else
            decoder_append(in, &object->added, item);
    }
}

static void read_interfaces(struct decoder *in, struct class *class) {
    *class = (struct class){.name = LITERAL("java.lang.reflect.Proxy"), .flags = SC_SERIALIZABLE};
    for (uint64_t count = decoder_big_endian(in, 4); count > 0 && !in->has_failed; count--)
        take_counted(in, 2);
}

static void read_layout(struct java_stream *stream, struct class *class) {
    struct decoder *in = stream->in;
    class->name = take_text(in, 2).text;
    decoder_take(in, 8); /* its serial version */
    class->flags = decoder_big_endian(in, 1);
    class->field_count = decoder_big_endian(in, 2);
    decoder_charge(in, class->field_count);
    class->fields = arena_allocate(in->arena, class->field_count + 1, sizeof *class->fields);
    for (size_t i = 0; i < class->field_count && !in->has_failed; i++) {
        const char type = class->fields[i].type = (char)decoder_big_endian(in, 1);
        class->fields[i].name = take_text(in, 2);
        if (type == 'L' || type == '[')
            read_value(stream);
    }
}

/* NULL after a failure. */
static const struct class *read_class(struct java_stream *stream) {
    struct decoder *in = stream->in;
    if (accept_tag(stream, TC_REFERENCE)) {
        const struct class *known = take_handle(stream).class;
        return decoder_require(in, known != NULL && known->generations > 0) ? known : NULL;
    }
    struct class *class = arena_allocate(in->arena, 1, sizeof *class);
    if (!decoder_require(in, ++in->depth <= DECODE_MAX_DEPTH))
        return NULL;
    add_handle(stream, (struct handle){.class = class});
    if (accept_tag(stream, TC_PROXYCLASSDESC))
        read_interfaces(in, class);
    else if (decoder_require(in, accept_tag(stream, TC_CLASSDESC)))
        read_layout(stream, class);
    read_added(stream, &(struct java_object){0});
    class->parent = accept_tag(stream, TC_NULL) ? NULL : read_class(stream);
    in->depth--;
    class->generations = class->parent != NULL ? class->parent->generations + 1 : 1;
    return decoder_require(in, class->generations <= MAX_ANCESTORS) ? class : NULL;
}

/* A field, or an array's element. A char is read as its number. */
static struct datum read_typed(struct java_stream *stream, char type) {
    static const char primitives[8] = "ZBCSIFJD";
    const char *found = memchr(primitives, type, sizeof primitives);
    if (found == NULL)
        return type == 'L' || type == '[' ? read_value(stream) : decoder_fail(stream->in);
    const size_t width = 1U << (found - primitives) / 2;
    const uint64_t word = decoder_big_endian(stream->in, width);
    if (type == 'Z')
        return datum_boolean(word != 0);
    if (type == 'F' || type == 'D')
        return datum_float_of_bits(word, width);
    const int64_t number = type == 'C' ? (int64_t)word : sign_extend(word, width);
    struct datum integer = datum_integer(number, stream->in->arena);
    integer.bits = (uint8_t)(8 * width);
    return integer;
}

static struct datum read_array(struct java_stream *stream, const struct class *class) {
    struct decoder *in = stream->in;
    if (slice_equal(class->name, LITERAL("[B")))
        return datum_of(DATUM_BYTES, take_counted(in, 4));
    struct datum list = datum_of(DATUM_LIST, class->name);
    decoder_require(in, class->name.length >= 2);
    for (uint64_t count = decoder_big_endian(in, 4); count > 0 && !in->has_failed; count--)
        decoder_append(in, &list, read_typed(stream, class->name.data[1]));
    return list;
}

/* Each class writes its own part, from the topmost down. */
static void read_parts(struct java_stream *stream, const struct class *class,
                       struct java_object *object) {
    if (class->parent != NULL)
        read_parts(stream, class->parent, object);
    for (size_t i = 0; i < class->field_count && !stream->in->has_failed; i++) {
        decoder_append(stream->in, &object->fields, class->fields[i].name);
        decoder_append(stream->in, &object->fields, read_typed(stream, class->fields[i].type));
    }
    if ((class->flags & SC_WRITE_METHOD) != 0)
        read_added(stream, object);
}

static struct datum read_object(struct java_stream *stream, const struct class *class) {
    struct decoder *in = stream->in;
    struct java_object object = {datum_of(DATUM_MAP, class->name), .added.kind = DATUM_LIST};
    if ((class->flags & SC_EXTERNALIZABLE) == 0)
        read_parts(stream, class, &object);
    else if (decoder_require(in, (class->flags & SC_BLOCK_DATA) != 0))
        read_added(stream, &object);
    const struct datum value = in->has_failed ? object.fields : as_plain_value(in, &object);
    if (value.kind != DATUM_NULL)
        return value;
    if (object.block.data != NULL)
        decoder_append(in, &object.added, datum_of(DATUM_BYTES, object.block));
    if (object.added.count > 0)
        datum_add_field(&object.fields, "@data", object.added, in->arena);
    return object.fields;
}

static struct datum read_instance(struct java_stream *stream, uint64_t tag) {
    const struct class *class = ++stream->in->depth <= DECODE_MAX_DEPTH ? read_class(stream) : NULL;
    if (class == NULL)
        return decoder_fail(stream->in);
    struct datum value = datum_of(DATUM_MAP, class->name);
    const size_t handle = stream->handle_count;
    add_handle(stream, (struct handle){.value = value});
    if (tag == TC_ENUM)
        datum_add_field(&value, "name", read_value(stream), stream->in->arena);
    else if (tag != TC_CLASS)
        value = (tag == TC_OBJECT ? read_object : read_array)(stream, class);
    stream->in->depth--;
    return stream->handles[handle].value = value;
}

static struct datum read_value(struct java_stream *stream) {
    const uint64_t tag = decoder_big_endian(stream->in, 1);
    if (tag == TC_STRING || tag == TC_LONGSTRING) {
        const struct datum text = take_text(stream->in, tag == TC_STRING ? 2 : 8);
        add_handle(stream, (struct handle){.value = text});
        return text;
    }
    if (tag == TC_OBJECT || tag == TC_ARRAY || tag == TC_ENUM || tag == TC_CLASS)
        return read_instance(stream, tag);
    if (tag == TC_REFERENCE)
        return take_handle(stream).value;
    return tag == TC_NULL ? (struct datum){0} : decoder_fail(stream->in);
}

struct datum java_read(struct decoder *in) {
    struct java_stream stream = {.in = in};
    decoder_expect(in, JAVA_HEADER);
    const struct datum value = read_value(&stream);
    free(stream.handles);
    return value;
}
