#include "value/encoder.h"

#include "base/text.h"
#include "protocol/resp.h"
#include "value/json.h"

#include <errno.h>
#include <math.h>

const char *format_redis_type(enum value_format format) {
    return (const char *[]){"string", "string", "hash", "list", "set", "zset"}[format];
}

const char *format_add_command(enum value_format format) {
    return (const char *[]){"SET", "SET", "HSET", "RPUSH", "SADD", "ZADD"}[format];
}

const char *format_count_command(enum value_format format) {
    return (const char *[]){"STRLEN", "STRLEN", "HLEN", "LLEN", "SCARD", "ZCARD"}[format];
}

static struct slice make_label(const struct encoder *encoder, const char *name,
                               struct arena *arena) {
    struct buffer label = {0};
    if (encoder->rule->format == FORMAT_JSON) {
        if (encoder->field_count > 0)
            buffer_add_char(&label, ',');
        json_add_string(&label, slice_of(name));
        buffer_add_char(&label, ':');
    } else {
        resp_add(&label, slice_of(name));
    }
    const struct slice kept = {arena_copy(arena, label.data, label.length), label.length};
    buffer_free(&label);
    return kept;
}

static bool add_field(struct encoder *encoder, const char *name, const struct columns *columns,
                      struct arena *arena, struct error *err) {
    size_t index;
    if (!columns_find(columns, name, show("the value uses %s", name).text, &index, err))
        return false;
    struct encoded_column field = {index, columns->at[index].type, name,
                                   make_label(encoder, name, arena)};
    if (encoder->rule->format == FORMAT_JSON && field.type == TYPE_OTHER) {
        field.cell = columns->count + encoder->server_json_count;
        field.type = TYPE_JSON;
        encoder->server_json[encoder->server_json_count++] = index;
    }
    encoder->fields[encoder->field_count++] = field;
    return true;
}

bool encoder_bind(struct encoder *encoder, const struct value_rule *rule,
                  const struct columns *columns, struct arena *arena, struct error *err) {
    const char *single[] = {rule->field, rule->column, rule->score, rule->member}; /* wire order */
    const size_t most = MAX(columns->count, rule->columns.count) + LENGTH(single);
    *encoder = (struct encoder){.rule = rule,
                                .fields = arena_allocate(arena, most, sizeof *encoder->fields),
                                .server_json = arena_allocate(arena, most, sizeof(size_t))};
    for (size_t i = 0; i < LENGTH(single); i++)
        if (single[i] != NULL && !add_field(encoder, single[i], columns, arena, err))
            return false;
    for (size_t i = 0; i < rule->columns.count; i++)
        if (!add_field(encoder, rule->columns.at[i], columns, arena, err))
            return false;
    const bool takes_all = encoder->field_count == 0;
    for (size_t i = 0; takes_all && i < columns->count; i++)
        if (!add_field(encoder, columns->at[i].name, columns, arena, err))
            return false;
    return true;
}

static size_t raw_length(enum column_type type, struct slice cell) {
    return type == TYPE_BYTES ? (cell.length - strlen("\\x")) / 2 : cell.length;
}

static void add_raw(struct buffer *out, enum column_type type, struct slice cell) {
    if (type != TYPE_BYTES) {
        buffer_add(out, cell);
        return;
    }
    for (size_t at = strlen("\\x"); at + 1 < cell.length; at += 2)
        buffer_add_char(out, (char)(hex_value(cell.data[at]) * 16 + hex_value(cell.data[at + 1])));
}

static void add_word(struct buffer *out, enum column_type type, struct slice cell) {
    resp_add_header(out, '$', raw_length(type, cell));
    add_raw(out, type, cell);
    buffer_add(out, LITERAL("\r\n"));
}

static bool is_score(struct slice cell) {
    char text[400] = {0}, *end;
    if (cell.length == 0 || cell.length >= sizeof text || slice_trim(cell).length != cell.length)
        return false;
    memcpy(text, cell.data, cell.length);
    errno = 0;
    const double score = strtod(text, &end);
    return *end == '\0' && !isnan(score) && errno == 0;
}

bool score_may_be_rounded(struct slice score) {
    const size_t exact_digits = 15;
    if (score.length <= exact_digits && memchr(score.data, 'e', score.length) == NULL)
        return false;
    char *text = must(strndup(score.data, score.length));
    const long double size = fabsl(strtold(text, NULL));
    free(text);
    return size > 0x1p53L && !isinf(size);
}

size_t encoder_least_size(const struct encoder *encoder, const struct slice *cells) {
    size_t size = 0;
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        if (cells[field->cell].data != NULL)
            size += raw_length(field->type, cells[field->cell]);
    }
    return size;
}

static void encode_object(const struct encoder *encoder, const struct slice *cells,
                          struct buffer *out) {
    buffer_add_char(out, '{');
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        buffer_add(out, field->label);
        json_add_cell(out, field->type, cells[field->cell]);
    }
    buffer_add_char(out, '}');
}

static bool encode_hash(const struct encoder *encoder, const struct slice *cells,
                        struct buffer *out, uint32_t *words) {
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        if (cells[field->cell].data == NULL)
            continue;
        buffer_add(out, field->label);
        add_word(out, field->type, cells[field->cell]);
        *words += 2;
    }
    if (*words == 0)
        buffer_add(out, LITERAL("every field is NULL, and Redis has no empty hash"));
    return *words > 0;
}

bool encoder_encode(const struct encoder *encoder, const struct slice *cells, struct buffer *out,
                    uint32_t *words) {
    const enum value_format format = encoder->rule->format;
    const struct encoded_column *fields = encoder->fields;
    *words = 0;
    if (format == FORMAT_JSON) {
        encode_object(encoder, cells, out);
        return true;
    }
    if (format == FORMAT_HASH && encoder->rule->field == NULL)
        return encode_hash(encoder, cells, out, words);
    for (size_t i = 0; i < encoder->field_count; i++) {
        if (cells[fields[i].cell].data != NULL)
            continue;
        if (format == FORMAT_HASH && i == 1)
            return true; /* a hash leaves NULLs out */
        buffer_printf(out, "column %s is NULL", fields[i].name);
        return false;
    }
    if (format == FORMAT_COLUMN) {
        add_raw(out, fields[0].type, cells[fields[0].cell]);
        return true;
    }
    if (format == FORMAT_ZSET && !is_score(cells[fields[0].cell])) {
        buffer_printf(out, "score %s is not a number", show_quoted(cells[fields[0].cell]).text);
        return false;
    }
    for (; *words < encoder->field_count; ++*words)
        add_word(out, fields[*words].type, cells[fields[*words].cell]);
    return true;
}
