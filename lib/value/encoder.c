#include "value/encoder.h"

#include "base/text.h"
#include "protocol/resp.h"
#include "value/codec.h"
#include "value/compress.h"
#include "value/json.h"

#include <errno.h>
#include <math.h>

/* The formats in which Redis gets the cells as they are: column, hash, list, set and zset. */

/* Of a cell that is not NULL, once a bytea is decoded. */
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

/* Redis keeps a double, and beyond 2^53 those skip whole numbers. PostgreSQL prints an exponent
 * only for what is a double already. */
static bool is_rounded(struct slice score) {
    const size_t exact_digits = 15;
    if (score.length <= exact_digits || memchr(score.data, 'e', score.length) != NULL)
        return false;
    char *text = must(strndup(score.data, score.length));
    const long double size = fabsl(strtold(text, NULL));
    free(text);
    return size > 0x1p53L && !isinf(size);
}

/* If one of the first `count` fields is NULL, adds that as the reason for a bad row. */
static bool has_no_null(const struct encoder *encoder, size_t count, const struct slice *cells,
                        struct buffer *out) {
    FOR_EACH (field, encoder->fields, count)
        if (cells[field->cell].data == NULL) {
            buffer_printf(out, "column %s is NULL", field->name);
            return false;
        }
    return true;
}

static bool encode_column(const struct encoder *encoder, const struct slice *cells,
                          struct buffer *out) {
    if (!has_no_null(encoder, 1, cells, out))
        return false;
    const size_t start = out->length;
    add_raw(out, encoder->fields[0].type, cells[encoder->fields[0].cell]);
    compress_tail(encoder->rule->compress, out, start);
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
    if (encoder->rule->score != NULL && is_rounded(cells[fields[0].cell])) {
        buffer_add(
            out,
            LITERAL("its score is beyond 2^53, so Redis would round it and lose the order; use a "
                    "rank or milliseconds, or accept that with ::float8"));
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
    FOR_EACH (field, encoder->fields, encoder->field_count) {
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

static struct slice make_label(const struct encoder *encoder, struct slice name,
                               struct arena *arena) {
    struct buffer label = {0};
    if (encoder->rule->format == FORMAT_JSON) {
        if (encoder->field_count > 0)
            buffer_add_char(&label, ',');
        json_add_string(&label, name);
        buffer_add_char(&label, ':');
    } else {
        resp_add(&label, name);
    }
    return buffer_move(&label, arena);
}

static bool add_field(struct encoder *encoder, const char *name, const struct columns *columns,
                      struct arena *arena, struct error *err) {
    size_t index;
    if (!columns_find(columns, name, show("the value uses %s", name).text, &index, err))
        return false;
    const struct value_rule *rule = encoder->rule;
    const struct slice renamed = naming_apply(rule->names, name, arena);
    for (size_t i = 0; rule->names != NAMES_AS_IS && i < encoder->field_count; i++)
        if (slice_equal(encoder->fields[i].name_in_value.text, renamed))
            return failure(err, ERROR_PLAN, "value.names gives both %s and %s the name %s",
                           encoder->fields[i].name, name, show_quoted(renamed).text);
    struct encoded_column field = {
        .cell = index,
        .type = columns->at[index].type,
        .name = name,
        .label = make_label(encoder, renamed, arena),
        .name_in_value = {rule->names == NAMES_SYMBOLS ? DATUM_SYMBOL : DATUM_TEXT,
                          .text = renamed},
        .reading = cell_rule_for(drivers[rule->types], columns->at[index].oid)};
    if (codecs[rule->format].write != NULL && rule->types == DRIVER_POSTGRES &&
        field.type == TYPE_OTHER) {
        field.cell = columns->count + encoder->server_json_count;
        field.type = TYPE_JSON;
        field.reading = (struct cell_rule){.read = cell_as_json};
        encoder->server_json[encoder->server_json_count++] = index;
    }
    encoder->fields[encoder->field_count++] = field;
    encoder->cell_count = MAX(encoder->cell_count, field.cell + 1);
    return true;
}

static const struct value_rule *rule_of_request(const struct value_rule *rule,
                                                struct arena *arena) {
    struct value_rule *json = arena_allocate(arena, 1, sizeof *json);
    *json = (struct value_rule){FORMAT_JSON, rule->columns, .types = DRIVER_POSTGRES,
                                .rows = rule->rows, .command = rule->command};
    return json;
}

bool encoder_bind(struct encoder *encoder, const struct value_rule *rule,
                  const struct columns *columns, struct arena *arena, struct error *err) {
    if (rule->command.count > 0)
        rule = rule_of_request(rule, arena);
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

void encoder_free(struct encoder *encoder) {
    arena_free(&encoder->row_arena);
}

bool value_is_plain_json(const struct value_rule *rule) {
    return rule->format == FORMAT_JSON && rule->types == DRIVER_POSTGRES && rule->column == NULL &&
           rule->compress == COMPRESS_NONE && rule->cache.framework == NO_FRAMEWORK;
}

struct row_size encoder_measure(const struct encoder *encoder, const struct slice *cells) {
    const struct value_rule *rule = encoder->rule;
    const bool parses = codecs[rule->format].write != NULL && !value_is_plain_json(rule);
    struct row_size size = {0};
    for (size_t i = 0; !value_may_shrink(rule) && i < encoder->field_count; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        if (cells[field->cell].data == NULL)
            continue;
        const bool is_parsed = parses && field->type != TYPE_BYTES &&
                               (field->reading.read != NULL || field->reading.is_array);
        *(is_parsed ? &size.parsed : &size.copied) += raw_length(field->type, cells[field->cell]);
    }
    return size;
}

static void encode_plain_json(const struct encoder *encoder, const struct slice *cells,
                              struct buffer *out) {
    buffer_add_char(out, '{');
    FOR_EACH (field, encoder->fields, encoder->field_count) {
        buffer_add(out, field->label);
        json_add_cell(out, field->type, cells[field->cell]);
    }
    buffer_add_char(out, '}');
}

/* The row as its driver gives it: a map, or the one cell of value.column. */
static bool read_row(const struct encoder *encoder, const struct slice *cells, struct arena *arena,
                     struct datum *row, struct error *why) {
    const char *class_name = encoder->rule->class_name;
    struct datum *items = arena_allocate(arena, 2 * encoder->field_count, sizeof *items);
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        items[2 * i] = field->name_in_value;
        if (!cell_read(field->reading, cells[field->cell], arena, &items[2 * i + 1], why))
            return failure_in(why, "column %s", field->name);
    }
    *row = encoder->rule->column != NULL
               ? items[1]
               : (struct datum){.kind = DATUM_MAP,
                                .text = slice_of(class_name != NULL ? class_name : ""),
                                .items = items,
                                .count = 2 * encoder->field_count};
    return true;
}

/* A format's writer sees no column names, so the cell that it refuses is sought one by one. */
static bool name_refused_column(const struct encoder *encoder, const struct datum *row,
                                struct error *why) {
    SCOPED(buffer) scratch = {0};
    struct error reason;
    bool is_found = false;
    for (size_t i = 0; !is_found && i < encoder->field_count; i++) {
        const struct datum *cell = encoder->rule->column != NULL ? row : &row->items[2 * i + 1];
        scratch.length = 0;
        is_found = !value_write(encoder->rule, cell, &scratch, &reason);
        if (is_found)
            error_prefix(why, "column %s", encoder->fields[i].name);
    }
    return is_found;
}

/* Puts the reason in place of what was written from `start` on. Returns false. */
static bool give_reason(const struct error *why, size_t start, struct buffer *out) {
    out->length = start;
    buffer_add(out, slice_of(why->message));
    return false;
}

static bool encode_datum(struct encoder *encoder, const struct slice *cells, struct buffer *out) {
    const size_t start = out->length;
    struct datum row;
    struct error why;
    arena_clear(&encoder->row_arena);
    if (read_row(encoder, cells, &encoder->row_arena, &row, &why)) {
        if (value_write(encoder->rule, &row, out, &why))
            return true;
        name_refused_column(encoder, &row, &why);
    }
    return give_reason(&why, start, out);
}

bool encoder_encode(struct encoder *encoder, const struct slice *cells, struct buffer *out,
                    uint32_t *words) {
    const struct value_rule *rule = encoder->rule;
    *words = 0;
    if (value_is_plain_json(rule)) {
        encode_plain_json(encoder, cells, out);
        return true;
    }
    if (codecs[rule->format].write != NULL)
        return encode_datum(encoder, cells, out);
    return rule->format == FORMAT_COLUMN ? encode_column(encoder, cells, out)
           : rule->format == FORMAT_HASH ? encode_hash(encoder, cells, out, words)
                                         : encode_member(encoder, cells, out, words);
}

static const uint32_t NULL_CELL = UINT32_MAX;

/* Each cell is its length, its bytes and a NUL. */
void encoder_pack_row(const struct encoder *encoder, const struct slice *cells,
                      struct buffer *out) {
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct slice cell = cells[encoder->fields[i].cell];
        const uint32_t length = cell.data != NULL ? (uint32_t)cell.length : NULL_CELL;
        buffer_add(out, (struct slice){(const char *)&length, sizeof length});
        if (cell.data != NULL) {
            buffer_add(out, cell);
            buffer_add_char(out, '\0');
        }
    }
}

static void unpack_row(const struct encoder *encoder, struct slice *rest, struct slice *cells) {
    for (size_t i = 0; i < encoder->field_count; i++) {
        uint32_t length;
        memcpy(&length, rest->data, sizeof length);
        *rest = slice_from(*rest, sizeof length);
        cells[encoder->fields[i].cell] =
            length != NULL_CELL ? (struct slice){rest->data, length} : (struct slice){0};
        *rest = slice_from(*rest, length != NULL_CELL ? (size_t)length + 1 : 0);
    }
}

static bool write_list(struct encoder *encoder, struct slice packed, struct slice *cells,
                       struct buffer *out, struct error *why) {
    struct arena *arena = &encoder->row_arena;
    struct datum list = {.kind = DATUM_LIST}, row;
    while (packed.length > 0) {
        unpack_row(encoder, &packed, cells);
        if (!read_row(encoder, cells, arena, &row, why))
            return failure_in(why, "row %zu", list.count + 1);
        datum_append(&list, row, arena);
    }
    if (value_write(encoder->rule, &list, out, why))
        return true;
    for (size_t i = 0; i < list.count; i++)
        if (name_refused_column(encoder, &list.items[i], why))
            return failure_in(why, "row %zu", i + 1);
    return false;
}

bool encoder_encode_list(struct encoder *encoder, struct slice packed, struct buffer *out) {
    const size_t start = out->length;
    arena_clear(&encoder->row_arena);
    struct slice *cells = arena_allocate(&encoder->row_arena, encoder->cell_count, sizeof *cells);
    if (value_is_plain_json(encoder->rule)) {
        buffer_add_char(out, '[');
        while (packed.length > 0) {
            unpack_row(encoder, &packed, cells);
            encode_plain_json(encoder, cells, out);
            buffer_add(out, packed.length > 0 ? LITERAL(",") : LITERAL(""));
        }
        buffer_add_char(out, ']');
        return true;
    }
    struct error why;
    return write_list(encoder, packed, cells, out, &why) || give_reason(&why, start, out);
}
