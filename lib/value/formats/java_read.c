/* The grammar of a stream. What the JDK's own classes mean is in java_objects.c. */
#include "value/formats/java.h"
#include "value/formats/java_stream.h"

enum { MAX_ANCESTORS = 32 };

struct class {
    struct slice name;
    uint64_t flags, field_count;
    struct field {
        char type;
        struct datum name;
    } * fields;
    const struct class *parent;
    size_t generations; /* 1 for a class with no parent; 0 while it is being read */
};

struct stream {
    struct decoder *in;
    struct handle {
        const struct class *class; /* NULL for a value */
        struct datum value;
    } * handles;
    size_t handle_count, handle_capacity;
};

static bool read_value(struct stream *stream, struct datum *out);

static bool accept_tag(struct stream *stream, enum java_tag tag) {
    return slice_accept(&stream->in->rest, (char)tag);
}

static bool add_handle(struct stream *stream, struct handle handle) {
    stream->handles =
        grow(stream->handles, stream->handle_count, &stream->handle_capacity, sizeof handle);
    stream->handles[stream->handle_count++] = handle;
    return stream->handle_count <= DECODE_MAX_ITEMS;
}

static const struct handle *take_handle(struct stream *stream) {
    uint64_t number;
    return decoder_take_big_endian(stream->in, 4, &number) &&
                   number - JAVA_FIRST_HANDLE < stream->handle_count
               ? &stream->handles[number - JAVA_FIRST_HANDLE]
               : NULL;
}

static bool take_counted(struct stream *stream, size_t width, struct slice *bytes) {
    uint64_t length;
    return decoder_take_big_endian(stream->in, width, &length) &&
           decoder_take(stream->in, length, bytes);
}

static bool take_text(struct stream *stream, size_t width, struct datum *out) {
    struct slice modified;
    if (!take_counted(stream, width, &modified))
        return false;
    *out = datum_text(java_text_to_utf8(modified, stream->in->arena));
    return true;
}

/* What a class's own code wrote, up to its end mark. */
static bool read_added(struct stream *stream, struct java_object *object) {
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

static bool read_layout(struct stream *stream, struct class *class) {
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

static bool read_interfaces(struct stream *stream, struct class *class) {
    uint64_t count;
    bool ok = decoder_take_big_endian(stream->in, 4, &count);
    *class = (struct class){.name = LITERAL("java.lang.reflect.Proxy"), .flags = SC_SERIALIZABLE};
    for (; ok && count > 0; count--)
        ok = take_counted(stream, 2, &(struct slice){0});
    return ok;
}

/* NULL if the bytes are not a class. */
static const struct class *read_class(struct stream *stream) {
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
static bool read_typed(struct stream *stream, char type, struct datum *out) {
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

static bool read_array(struct stream *stream, const struct class *class, struct datum *out) {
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
static bool read_parts(struct stream *stream, const struct class *class,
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

static bool read_object(struct stream *stream, const struct class *class, struct datum *out) {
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

static bool read_instance(struct stream *stream, uint64_t tag, struct datum *out) {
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

static bool read_value(struct stream *stream, struct datum *out) {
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
    struct stream stream = {.in = decoder};
    const bool ok = decoder_accept(decoder, JAVA_HEADER) && read_value(&stream, out);
    free(stream.handles);
    return ok && decoder->items <= DECODE_MAX_ITEMS;
}
