#include "value/formats/php.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>

bool php_is_class_name(struct slice name) {
    for (size_t i = 0; i < name.length; i++) {
        const unsigned char byte = (unsigned char)name.data[i];
        if (byte < 0x80 && !isalnum(byte) && byte != '_' && (byte != '\\' || i == 0))
            return false;
    }
    return name.length > 0;
}

/* Whether PHP turns this array key into an integer, as it does "7" but not "07". */
static bool php_is_integer_key(struct slice key) {
    struct slice rest = key;
    const bool is_negative = slice_accept(&rest, '-');
    int64_t number;
    return slice_take_digits(&rest, SIZE_MAX).length > 0 && rest.length == 0 &&
           (key.data[is_negative] != '0' || key.length == 1) &&
           datum_as_int64(&(struct datum){.text = key}, &number) && number != INT64_MIN;
}

bool php_is_number(struct slice text) {
    if (!slice_accept(&text, '+'))
        slice_accept(&text, '-');
    size_t digits = slice_take_digits(&text, SIZE_MAX).length;
    if (slice_accept(&text, '.'))
        digits += slice_take_digits(&text, SIZE_MAX).length;
    if (digits > 0 && (slice_accept(&text, 'e') || slice_accept(&text, 'E'))) {
        if (!slice_accept(&text, '+'))
            slice_accept(&text, '-');
        digits = slice_take_digits(&text, SIZE_MAX).length;
    }
    return digits > 0 && text.length == 0;
}

struct datum php_string(struct slice bytes) {
    return (struct datum){.kind = text_is_valid(bytes) ? DATUM_TEXT : DATUM_BYTES, .text = bytes};
}

struct datum php_key(struct slice name, bool of_object) {
    if (!of_object && php_is_integer_key(name))
        return (struct datum){.kind = DATUM_INTEGER, .text = name};
    /* A protected field has NUL, * and NUL before its name, and a private one its class for *. */
    const char *mark_end = of_object && name.length > 2 && name.data[0] == '\0'
                               ? memchr(name.data + 1, '\0', name.length - 1)
                               : NULL;
    return php_string(mark_end != NULL ? slice_from(name, (size_t)(mark_end + 1 - name.data))
                                       : name);
}

void php_make_list_if_counted(struct datum *array) {
    const size_t count = array->count / 2;
    char room[DIGITS_MAX];
    for (size_t i = 0; i < count; i++)
        if (!slice_equal(array->items[2 * i].text, decimal(i, room)))
            return;
    for (size_t i = 0; i < count; i++)
        array->items[i] = array->items[2 * i + 1];
    array->kind = DATUM_LIST;
    array->count = count;
}

size_t php_slots_open(struct php_slots *slots) {
    slots->at = grow(slots->at, slots->count, &slots->capacity, sizeof *slots->at);
    slots->at[slots->count] = (struct php_slot){0};
    return slots->count++;
}

void php_slots_fill(struct php_slots *slots, size_t number, struct datum value) {
    slots->at[number] = (struct php_slot){value, true};
}

bool php_slots_get(const struct php_slots *slots, size_t number, struct datum *value) {
    if (number >= slots->count)
        return false;
    *value = slots->at[number].value;
    return slots->at[number].is_whole;
}

enum {
    SAFE_DIGITS = 18, /* an integer of this length always fits in 64 bits */
    MOST_MARKS = 8    /* the most that a tag and its punctuation take */
};

/* Puts "TAG:NUMBER" into reserved room, and returns its end. */
static inline char *put_head(char *at, char tag, size_t number) {
    *at++ = tag;
    *at++ = ':';
    if (number >= 100) {
        char room[DIGITS_MAX];
        const struct slice digits = decimal(number, room);
        return mempcpy(at, digits.data, digits.length);
    }
    if (number >= 10)
        *at++ = (char)('0' + number / 10);
    *at++ = (char)('0' + number % 10);
    return at;
}

static void add_head(struct buffer *out, char tag, size_t number) {
    const char *end = put_head(buffer_reserve(out, DIGITS_MAX + MOST_MARKS), tag, number);
    out->length = (size_t)(end - out->data);
}

static inline void add_quoted(struct buffer *out, char tag, struct slice bytes, char last) {
    char *at = buffer_reserve(out, bytes.length + DIGITS_MAX + MOST_MARKS);
    at = put_head(at, tag, bytes.length);
    *at++ = ':';
    *at++ = '"';
    if (bytes.length > 0)
        at = mempcpy(at, bytes.data, bytes.length);
    *at++ = '"';
    *at++ = last;
    out->length = (size_t)(at - out->data);
}

static inline void add_number(struct buffer *out, char tag, struct slice spelling) {
    char *at = buffer_reserve(out, spelling.length + MOST_MARKS);
    *at++ = tag;
    *at++ = ':';
    at = mempcpy(at, spelling.data, spelling.length);
    *at++ = ';';
    out->length = (size_t)(at - out->data);
}

static bool write_float(const struct datum *datum, struct buffer *out, struct error *why) {
    const double real = datum->real;
    if (isfinite(real))
        add_number(out, 'd',
                   datum->text.length > 0 ? datum->text : slice_of(show_float(real).text));
    else if (datum->text.length > 0 && php_is_number(datum->text))
        return failure(why, ERROR_FAILED, "PHP's floats cannot hold %s",
                       show_quoted(datum->text).text);
    else
        add_number(out, 'd', slice_of(isnan(real) ? "NAN" : real > 0 ? "INF" : "-INF"));
    return true;
}

static bool write_list(const struct datum *list, struct buffer *out, struct error *why) {
    add_head(out, 'a', list->count);
    buffer_add(out, LITERAL(":{"));
    for (size_t i = 0; i < list->count; i++) {
        add_head(out, 'i', i);
        buffer_add_char(out, ';');
        if (!php_write(&list->items[i], out, why))
            return false;
    }
    buffer_add_char(out, '}');
    return true;
}

static bool write_map(const struct datum *map, struct buffer *out, struct error *why) {
    const bool is_object = map->text.length > 0;
    if (is_object) {
        add_quoted(out, 'O', map->text, ':');
        buffer_add_number(out, map->count / 2);
    } else {
        add_head(out, 'a', map->count / 2);
    }
    buffer_add(out, LITERAL(":{"));
    for (size_t i = 0; i < map->count; i += 2) {
        const struct slice name = map->items[i].text;
        if (!is_object && name.length > 0 && name.data[0] <= '9' && php_is_integer_key(name))
            add_number(out, 'i', name);
        else
            add_quoted(out, 's', name, ';');
        if (!php_write(&map->items[i + 1], out, why))
            return false;
    }
    buffer_add_char(out, '}');
    return true;
}

bool php_write(const struct datum *datum, struct buffer *out, struct error *why) {
    switch (datum->kind) {
    case DATUM_NULL:
        buffer_add(out, LITERAL("N;"));
        return true;
    case DATUM_BOOLEAN:
        add_number(out, 'b', datum->truth ? LITERAL("1") : LITERAL("0"));
        return true;
    case DATUM_INTEGER:
        if (datum->text.length > SAFE_DIGITS && !datum_as_int64(datum, &(int64_t){0}))
            return failure(why, ERROR_FAILED, "PHP's integers cannot hold %s",
                           show_quoted(datum->text).text);
        add_number(out, 'i', datum->text);
        return true;
    case DATUM_FLOAT:
        return write_float(datum, out, why);
    case DATUM_TEXT:
    case DATUM_BYTES:
        add_quoted(out, 's', datum->text, ';');
        return true;
    case DATUM_LIST:
        return write_list(datum, out, why);
    case DATUM_MAP:
        return write_map(datum, out, why);
    default:
        return failure(why, ERROR_FAILED, "PHP has no type for %s", datum_kind_name(datum->kind));
    }
}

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
