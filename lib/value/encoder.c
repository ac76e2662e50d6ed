#include "value/encoder.h"

#include "protocol/resp.h"
#include "value/codec.h"
#include "value/compress.h"
#include "value/json.h"

#include <ctype.h>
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

/* If not, adds the reason. Redis keeps a double, and beyond 2^53 those skip whole numbers.
 * PostgreSQL prints an exponent only for what is a double already. */
static bool is_score(struct slice cell, struct buffer *out) {
    enum { EXACT_DIGITS = 15 };
    char text[400] = {0}, *end;
    memcpy(text, cell.data, MIN(cell.length, sizeof text - 1));
    errno = 0;
    const double score = strtod(text, &end);
    if (cell.length == 0 || end != text + cell.length || isspace((unsigned char)text[0]) ||
        isnan(score) || errno != 0)
        buffer_printf(out, "score %s is not a number", show_quoted(cell).text);
    else if (cell.length > EXACT_DIGITS && strchr(text, 'e') == NULL &&
             fabsl(strtold(text, NULL)) > 0x1p53L && !isinf(score))
        buffer_printf(out, "its score is beyond 2^53, so Redis would round it and lose the order; "
                           "use a rank or milliseconds, or accept that with ::float8");
    else
        return true;
    return false;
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
    const struct encoded_column *fields = encoder->fields;
    if (!has_no_null(encoder, encoder->field_count, cells, out) ||
        (encoder->rule->score != NULL && !is_score(cells[fields[0].cell], out)))
        return false;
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

const char *const naming_names[] = {"as_is", "camelCase", "PascalCase", "symbols", NULL};

struct slice naming_apply(enum naming naming, const char *column, struct arena *arena) {
    if (naming != NAMES_CAMEL_CASE && naming != NAMES_PASCAL_CASE)
        return slice_of(column);
    char *name = arena_allocate(arena, strlen(column) + 1, 1);
    size_t length = 0;
    bool has_word = false, begins_word = false;
    for (const char *at = column; *at != '\0'; at++) {
        if (*at == '_' && has_word && at[strspn(at, "_")] != '\0') {
            begins_word = true;
            continue;
        }
        const int letter = (unsigned char)*at;
        if (!has_word)
            name[length++] =
                (char)(naming == NAMES_PASCAL_CASE ? toupper(letter) : tolower(letter));
        else
            name[length++] = (char)(begins_word ? toupper(letter) : letter);
        has_word |= *at != '_';
        begins_word = false;
    }
    return (struct slice){name, length};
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
        field.reading = (struct cell_rule){.type = CELL_JSON};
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
                               (field->reading.type != CELL_TEXT || field->reading.read != NULL ||
                                field->reading.is_array);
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
static struct datum read_row(struct encoder *encoder, const struct slice *cells,
                             struct error *why) {
    const char *class_name = encoder->rule->class_name;
    struct datum *items =
        arena_allocate(&encoder->row_arena, 2 * encoder->field_count, sizeof *items);
    why->kind = ERROR_NONE;
    for (size_t i = 0; i < encoder->field_count && why->kind == ERROR_NONE; i++) {
        const struct encoded_column *field = &encoder->fields[i];
        items[2 * i] = field->name_in_value;
        items[2 * i + 1] = cell_read(field->reading, cells[field->cell], &encoder->row_arena, why);
        if (why->kind != ERROR_NONE)
            error_prefix(why, "column %s", field->name);
    }
    if (encoder->rule->column != NULL)
        return items[1];
    return (struct datum){DATUM_MAP, .text = slice_of(class_name != NULL ? class_name : ""),
                          .items = items, .count = 2 * encoder->field_count};
}

/* A format's writer sees no column names, so the cell that it refuses is sought one by one. */
static bool name_refused_column(const struct encoder *encoder, const struct datum *row,
                                struct error *why) {
    SCOPED(buffer) scratch = {0};
    for (size_t i = 0; i < encoder->field_count; i++) {
        const struct datum *cell = encoder->rule->column != NULL ? row : &row->items[2 * i + 1];
        if (!value_write(encoder->rule, cell, &scratch, why)) {
            error_prefix(why, "column %s", encoder->fields[i].name);
            return true;
        }
    }
    return false;
}

/* Puts the reason in place of what was written from `start` on. Returns false. */
static bool give_reason(const struct error *why, size_t start, struct buffer *out) {
    out->length = start;
    buffer_add(out, slice_of(why->message));
    return false;
}

static bool encode_datum(struct encoder *encoder, const struct slice *cells, struct buffer *out) {
    const size_t start = out->length;
    struct error why;
    arena_clear(&encoder->row_arena);
    const struct datum row = read_row(encoder, cells, &why);
    if (why.kind == ERROR_NONE) {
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

/* Each cell ends in a NUL, which PostgreSQL's text never holds. A + stands before all but a NULL.
 */
void encoder_pack_row(const struct encoder *encoder, const struct slice *cells,
                      struct buffer *out) {
    FOR_EACH (field, encoder->fields, encoder->field_count) {
        if (cells[field->cell].data != NULL) {
            buffer_add_char(out, '+');
            buffer_add(out, cells[field->cell]);
        }
        buffer_add_char(out, '\0');
    }
}

static void unpack_row(const struct encoder *encoder, struct slice *rest, struct slice *cells) {
    FOR_EACH (field, encoder->fields, encoder->field_count) {
        struct slice cell = slice_split(rest, '\0');
        cells[field->cell] = slice_accept(&cell, '+') ? cell : (struct slice){0};
    }
}

static bool write_list(struct encoder *encoder, struct slice packed, struct slice *cells,
                       struct buffer *out, struct error *why) {
    struct datum list = {.kind = DATUM_LIST};
    while (packed.length > 0) {
        unpack_row(encoder, &packed, cells);
        datum_append(&list, read_row(encoder, cells, why), &encoder->row_arena);
        if (why->kind != ERROR_NONE)
            return failure_in(why, "row %zu", list.count);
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
