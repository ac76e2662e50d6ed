#include "base/text.h"
#include "value/formats/php.h"
#include "value/formats/php_values.h"

struct php_reader {
    struct decoder *in;
    struct php_slots slots; /* every value has one, and a reference counts them from 1 */
    /* A class's own format may number values that are not seen here, so later numbers are lost. */
    size_t last_known;
};

static bool take_until(struct decoder *in, char end, struct slice *word) {
    const size_t before = in->rest.length;
    if (before == 0)
        return false;
    *word = slice_split(&in->rest, end);
    return word->length < before;
}

static bool take_size(struct decoder *in, char end, size_t *size) {
    struct slice word;
    int64_t number = -1;
    if (take_until(in, end, &word) && php_is_integer_key(word))
        datum_as_int64(&(struct datum){.text = word}, &number);
    *size = (size_t)number;
    return number >= 0;
}

/* 3:"abc", and then `after`. */
static bool take_quoted(struct decoder *in, char after, struct slice *bytes) {
    size_t length;
    return take_size(in, ':', &length) && decoder_accept(in, LITERAL("\"")) &&
           decoder_take(in, length, bytes) && decoder_accept(in, LITERAL("\"")) &&
           slice_accept(&in->rest, after);
}

static bool read_integer(struct decoder *in, struct datum *out) {
    *out = (struct datum){.kind = DATUM_INTEGER};
    if (!take_until(in, ';', &out->text))
        return false;
    if (slice_equal(out->text, LITERAL("-0")))
        out->text = LITERAL("0");
    return php_is_integer_key(out->text) || slice_equal(out->text, LITERAL("-9223372036854775808"));
}

static bool read_float(struct decoder *in, struct datum *out) {
    struct slice word;
    if (!take_until(in, ';', &word))
        return false;
    *out = (struct datum){.kind = DATUM_FLOAT,
                          .real = strtod(arena_slice(in->arena, word).data, NULL)};
    return php_is_number(word) || slice_equal(word, LITERAL("NAN")) ||
           slice_equal(word, LITERAL("INF")) || slice_equal(word, LITERAL("-INF"));
}

static bool read_key(struct decoder *in, bool of_object, struct datum *out) {
    if (decoder_accept(in, LITERAL("i:")))
        return read_integer(in, out);
    struct slice name;
    if (!decoder_accept(in, LITERAL("s:")) || !take_quoted(in, ';', &name))
        return false;
    *out = php_key(name, of_object);
    return true;
}

static bool read_value(struct php_reader *reader, struct datum *out);

/* 2:{KEY VALUE KEY VALUE}, added to a map that is empty. */
static bool read_pairs(struct php_reader *reader, struct datum *map) {
    struct decoder *in = reader->in;
    size_t count;
    if (!take_size(in, ':', &count) || !decoder_accept(in, LITERAL("{")) || !decoder_enter(in))
        return false;
    for (struct datum item; count > 0; count--)
        if (!read_key(in, map->text.length > 0, &item) || !decoder_append(in, map, item) ||
            !read_value(reader, &item) || !decoder_append(in, map, item))
            return false;
    decoder_leave(in);
    return decoder_accept(in, LITERAL("}"));
}

/* Only the class can read what its serialize() method made, so that stays one string. */
static bool read_own_format(struct php_reader *reader, struct datum *object) {
    struct decoder *in = reader->in;
    size_t length;
    struct slice bytes;
    reader->last_known = MIN(reader->last_known, reader->slots.count);
    return take_size(in, ':', &length) && decoder_accept(in, LITERAL("{")) &&
           decoder_take(in, length, &bytes) && decoder_accept(in, LITERAL("}")) &&
           decoder_add_field(in, object, LITERAL("serialized"), php_string(bytes));
}

static bool read_reference(struct php_reader *reader, struct datum *out) {
    size_t number;
    return take_size(reader->in, ';', &number) && number > 0 && number <= reader->last_known &&
           php_slots_get(&reader->slots, number - 1, out);
}

static bool read_tagged(struct php_reader *reader, struct datum *out) {
    struct decoder *in = reader->in;
    struct slice head, bytes;
    *out = (struct datum){0};
    if (decoder_accept(in, LITERAL("N;")))
        return true;
    if (!decoder_take(in, 2, &head) || head.data[1] != ':')
        return false;
    switch (head.data[0]) {
    case 'b':
        *out = (struct datum){.kind = DATUM_BOOLEAN, .truth = decoder_accept(in, LITERAL("1;"))};
        return out->truth || decoder_accept(in, LITERAL("0;"));
    case 'i':
        return read_integer(in, out);
    case 'd':
        return read_float(in, out);
    case 's':
        if (!take_quoted(in, ';', &bytes))
            return false;
        *out = php_string(bytes);
        return true;
    case 'E':
        out->kind = DATUM_SYMBOL;
        return take_quoted(in, ';', &out->text);
    case 'a':
        out->kind = DATUM_MAP;
        if (!read_pairs(reader, out))
            return false;
        php_make_list_if_counted(out);
        return true;
    case 'O':
    case 'C':
        out->kind = DATUM_MAP;
        return take_quoted(in, ':', &out->text) && php_is_class_name(out->text) &&
               (head.data[0] == 'O' ? read_pairs : read_own_format)(reader, out);
    case 'r':
        return read_reference(reader, out);
    default:
        return false;
    }
}

static bool read_value(struct php_reader *reader, struct datum *out) {
    if (decoder_accept(reader->in, LITERAL("R:"))) /* the one kind that gets no number */
        return read_reference(reader, out);
    const size_t number = php_slots_open(&reader->slots);
    if (!read_tagged(reader, out))
        return false;
    php_slots_fill(&reader->slots, number, *out);
    return true;
}

bool php_read(struct decoder *decoder, struct datum *out) {
    if (slice_starts(decoder->rest, LITERAL("\0")))
        return php_read_igbinary(decoder, out);
    struct php_reader reader = {.in = decoder, .last_known = SIZE_MAX};
    const bool ok = read_value(&reader, out);
    free(reader.slots.at);
    return ok;
}
