#include "value/raw_cells.h"

#include "base/text.h"
#include "protocol/resp.h"
#include "value/compress.h"

#include <errno.h>
#include <math.h>

size_t raw_length(enum column_type type, struct slice cell) {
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
    for (size_t i = 0; i < count; i++) {
        if (cells[encoder->fields[i].cell].data == NULL) {
            buffer_printf(out, "column %s is NULL", encoder->fields[i].name);
            return false;
        }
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

bool raw_cells_encode(const struct encoder *encoder, const struct slice *cells, struct buffer *out,
                      uint32_t *words) {
    const enum value_format format = encoder->rule->format;
    return format == FORMAT_COLUMN ? encode_column(encoder, cells, out)
           : format == FORMAT_HASH ? encode_hash(encoder, cells, out, words)
                                   : encode_member(encoder, cells, out, words);
}
