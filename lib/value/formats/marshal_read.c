#include "value/big_integer.h"
#include "value/formats/marshal.h"
#include "value/formats/marshal_classes.h"

struct reader {
    struct decoder *decoder;
    struct datum symbols, objects; /* lists, in the order in which links count them */
};

static const struct datum cycle = {.kind = DATUM_MAP, .text = {"(cycle)", sizeof "(cycle)" - 1}};

static bool read_value(struct reader *reader, struct datum *out);

static bool take_count(struct decoder *decoder, size_t *count) {
    int64_t number = 0;
    const bool ok = marshal_take_long(decoder, &number) && number >= 0;
    *count = (size_t)number;
    return ok;
}

static bool take_bytes(struct decoder *decoder, enum datum_kind kind, struct datum *out) {
    size_t length;
    *out = (struct datum){.kind = kind};
    return take_count(decoder, &length) && decoder_take(decoder, length, &out->text);
}

static bool follow_link(struct decoder *decoder, const struct datum *table, struct datum *out) {
    size_t index;
    if (!take_count(decoder, &index) || index >= table->count)
        return false;
    *out = table->items[index];
    return true;
}

static bool read_name(struct reader *reader, struct slice *name) {
    struct datum symbol;
    if (!read_value(reader, &symbol) || symbol.kind != DATUM_SYMBOL)
        return false;
    *name = symbol.text;
    return true;
}

/* Adds them to the list or the map that `out` already is. */
static bool read_items(struct reader *reader, struct datum *out) {
    size_t count;
    if (!take_count(reader->decoder, &count))
        return false;
    for (count *= out->kind == DATUM_MAP ? 2 : 1; count > 0; count--) {
        struct datum item;
        if (!read_value(reader, &item) || !decoder_append(reader->decoder, out, item))
            return false;
    }
    return true;
}

static bool read_variables(struct reader *reader, struct datum *object) {
    const size_t first = object->count;
    if (!read_items(reader, object))
        return false;
    for (size_t i = first; i < object->count; i += 2) {
        const struct datum name = object->items[i];
        if (name.kind != DATUM_SYMBOL)
            return false;
        object->items[i] = datum_text(slice_from(name.text, slice_starts(name.text, LITERAL("@"))));
    }
    return true;
}

static bool add_contents(struct reader *reader, struct datum *object, struct datum contents) {
    return decoder_add_field(reader->decoder, object, LITERAL("value"), contents);
}

/* Spelling a number takes time by the square of its length, so that is what it counts as. */
static bool read_bignum(struct decoder *decoder, struct datum *out) {
    const bool is_negative = decoder_accept(decoder, LITERAL("-"));
    struct slice bytes;
    size_t words;
    if (!(is_negative || decoder_accept(decoder, LITERAL("+"))) || !take_count(decoder, &words) ||
        !decoder_take(decoder, 2 * words, &bytes) ||
        (decoder->items += (words / 16) * (words / 16)) > DECODE_MAX_ITEMS)
        return false;
    *out = big_integer_from(bytes, LOWEST_BYTE_FIRST, is_negative, decoder->arena);
    return true;
}

static bool read_float(struct decoder *decoder, struct datum *out) {
    if (!take_bytes(decoder, DATUM_FLOAT, out) || out->text.length == 0)
        return false;
    char *end;
    *out = (struct datum){.kind = DATUM_FLOAT,
                          .real = strtod(arena_slice(decoder->arena, out->text).data, &end)};
    return *end == '\0';
}

/* An object that links can refer to. Those that dump themselves as bytes are read elsewhere. */
static bool read_object(struct reader *reader, char tag, struct datum *out) {
    struct decoder *decoder = reader->decoder;
    struct datum part;
    *out = (struct datum){.kind = tag == '[' ? DATUM_LIST : DATUM_MAP};
    switch (tag) {
    case '"':
        return take_bytes(decoder, DATUM_BYTES, out);
    case 'l':
        return read_bignum(decoder, out);
    case 'f':
        return read_float(decoder, out);
    case '[':
    case '{':
        return read_items(reader, out);
    case '}': /* a Hash, and its default */
        return read_items(reader, out) && read_value(reader, &part);
    case 'S': /* a Struct */
        return read_name(reader, &out->text) && read_items(reader, out);
    case '/':
    case 'c':
    case 'm':
        out->text = slice_of(tag == '/' ? "Regexp" : tag == 'c' ? "Class" : "Module");
        return take_bytes(decoder, DATUM_TEXT, &part) && add_contents(reader, out, part) &&
               (tag != '/' || decoder_take(decoder, 1, &part.text));
    case 'o':
    case 'U': /* by marshal_dump */
    case 'd': /* by _dump_data */
        if (!read_name(reader, &out->text) ||
            !(tag == 'o' ? read_variables(reader, out)
                         : read_value(reader, &part) && add_contents(reader, out, part)))
            return false;
        marshal_simplify(out, decoder->arena);
        return true;
    default:
        return false;
    }
}

/* By _dump. Unlike all others, it gets its number after its variables have got theirs. */
static bool read_dumped_bytes(struct reader *reader, bool has_variables, struct datum *out) {
    struct datum bytes;
    *out = (struct datum){.kind = DATUM_MAP};
    if (!read_name(reader, &out->text) || !take_bytes(reader->decoder, DATUM_BYTES, &bytes) ||
        !add_contents(reader, out, bytes) || (has_variables && !read_variables(reader, out)))
        return false;
    marshal_simplify(out, reader->decoder->arena);
    return decoder_append(reader->decoder, &reader->objects, *out);
}

/* `subclass` is empty unless the object is of a class that inherits from a built-in one. */
static bool read_numbered(struct reader *reader, char tag, bool has_variables,
                          struct slice subclass, struct datum *out) {
    const size_t index = reader->objects.count;
    struct datum variables = {.kind = DATUM_MAP};
    if (!decoder_append(reader->decoder, &reader->objects, cycle) ||
        !read_object(reader, tag, out) || (has_variables && !read_variables(reader, &variables)))
        return false;
    if (tag == '"' && datum_get(&variables, LITERAL("E")) != NULL)
        out->kind = DATUM_TEXT; /* UTF-8 or ASCII */
    if (subclass.length > 0 && out->kind < DATUM_LIST) {
        const struct datum contents = *out;
        *out = (struct datum){.kind = DATUM_MAP};
        if (!add_contents(reader, out, contents))
            return false;
    }
    if (subclass.length > 0)
        out->text = subclass;
    reader->objects.items[index] = *out;
    return true;
}

static bool read_tagged(struct reader *reader, struct datum *out) {
    struct decoder *decoder = reader->decoder;
    const bool has_variables = decoder_accept(decoder, LITERAL("I"));
    struct slice module, subclass = {0}, tag;
    int64_t number;
    while (decoder_accept(decoder, LITERAL("e")))
        if (!read_name(reader, &module))
            return false;
    while (decoder_accept(decoder, LITERAL("C")))
        if (!read_name(reader, subclass.length == 0 ? &subclass : &module))
            return false;
    if (!decoder_take(decoder, 1, &tag))
        return false;
    switch (tag.data[0]) {
    case '0':
    case 'T':
    case 'F':
        *out = (struct datum){.kind = tag.data[0] == '0' ? DATUM_NULL : DATUM_BOOLEAN,
                              .truth = tag.data[0] == 'T'};
        return !has_variables;
    case 'i':
        if (has_variables || !marshal_take_long(decoder, &number))
            return false;
        *out = datum_integer(number, decoder->arena);
        return true;
    case ':':
        return take_bytes(decoder, DATUM_SYMBOL, out) &&
               decoder_append(decoder, &reader->symbols, *out) &&
               (!has_variables || read_variables(reader, &(struct datum){.kind = DATUM_MAP}));
    case ';':
        return !has_variables && follow_link(decoder, &reader->symbols, out);
    case '@':
        return !has_variables && follow_link(decoder, &reader->objects, out);
    case 'u':
        return read_dumped_bytes(reader, has_variables, out);
    default:
        return read_numbered(reader, tag.data[0], has_variables, subclass, out);
    }
}

static bool read_value(struct reader *reader, struct datum *out) {
    const bool ok = decoder_enter(reader->decoder) && read_tagged(reader, out);
    decoder_leave(reader->decoder);
    return ok;
}

bool marshal_read(struct decoder *decoder, struct datum *out) {
    struct reader reader = {decoder, {.kind = DATUM_LIST}, {.kind = DATUM_LIST}};
    return decoder_accept(decoder, LITERAL(MARSHAL_SIGNATURE)) && read_value(&reader, out);
}
