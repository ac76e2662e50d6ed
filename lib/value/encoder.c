#include "value/encoder.h"

#include "base/text.h"
#include "protocol/resp.h"
#include "value/json.h"

#include <errno.h>
#include <math.h>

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

static bool encode_object(const struct encoder *encoder, const struct slice *cells,
                          struct buffer *out, uint32_t *words) {
    *words = 0;
    buffer_add_char(out, '{');
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        buffer_add(out, field->label);
        json_add_cell(out, field->type, cells[field->cell]);
    }
    buffer_add_char(out, '}');
    return true;
}

/* If one of the first `count` fields is NULL, adds that as the reason for a bad row. */
static bool has_no_null(const struct encoder *encoder, size_t count, const struct slice *cells,
                        struct buffer *out) {
    for (size_t i = 0; i < count; i++) {
        if (cells[encoder->fields[i].cell].data == NULL) {
            buffer_printf(out, "column %s is NULL", encoder->fields[i].name);
            return false;
        }
    }
    return true;
}

static bool encode_column(const struct encoder *encoder, const struct slice *cells,
                          struct buffer *out, uint32_t *words) {
    *words = 0;
    if (!has_no_null(encoder, 1, cells, out))
        return false;
    add_raw(out, encoder->fields[0].type, cells[encoder->fields[0].cell]);
    return true;
}

static bool encode_member(const struct encoder *encoder, const struct slice *cells,
                          struct buffer *out, uint32_t *words) {
    if (!has_no_null(encoder, encoder->field_count, cells, out))
        return false;
    const struct encoded_column *fields = encoder->fields;
    if (encoder->rule->score != NULL && !is_score(cells[fields[0].cell])) {
        buffer_printf(out, "score %s is not a number", show_quoted(cells[fields[0].cell]).text);
        return false;
    }
    for (; *words < encoder->field_count; ++*words)
        add_word(out, fields[*words].type, cells[fields[*words].cell]);
    return true;
}

/* A hash leaves out the fields whose value is NULL. */
static bool encode_hash(const struct encoder *encoder, const struct slice *cells,
                        struct buffer *out, uint32_t *words) {
    if (encoder->rule->field != NULL)
        return cells[encoder->fields[1].cell].data == NULL
                   ? has_no_null(encoder, 1, cells, out)
                   : encode_member(encoder, cells, out, words);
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

const struct codec codecs[] = {
    [FORMAT_JSON] = {STORED_STRING, encode_object},
    [FORMAT_COLUMN] = {STORED_STRING, encode_column},
    [FORMAT_HASH] = {STORED_HASH, encode_hash},
    [FORMAT_LIST] = {STORED_LIST, encode_member},
    [FORMAT_SET] = {STORED_SET, encode_member},
    [FORMAT_ZSET] = {STORED_ZSET, encode_member},
};

bool encoder_encode(const struct encoder *encoder, const struct slice *cells, struct buffer *out,
                    uint32_t *words) {
    *words = 0;
    return codecs[encoder->rule->format].encode(encoder, cells, out, words);
}
