#include "infer/planned_cells.h"

#include "value/codec.h"
#include "value/encoder.h"

#define NUMBERS                                                                                    \
    (ONE_OF(TYPE_SMALLINT) | ONE_OF(TYPE_INTEGER) | ONE_OF(TYPE_BIGINT) | ONE_OF(TYPE_NUMBER))

static const struct {
    struct column result;
    unsigned from;
} casts[CAST_COUNT] = {
    [CAST_NONE] = {.from = ~0U},
    [CAST_TEXT] = {{"text", TYPE_TEXT, 25}, ~ONE_OF(TYPE_TEXT)},
    [CAST_FLOAT8] = {{"float8", TYPE_NUMBER, 701}, NUMBERS},
    [CAST_BIGINT] = {{"bigint", TYPE_BIGINT, 20}, NUMBERS},
    [CAST_JSON] = {{"json", TYPE_JSON, 114}, ONE_OF(TYPE_TEXT)},
};

const char *cast_name(enum cast cast) {
    return casts[cast].result.name;
}

static struct slice without_trailing_zeros(struct slice number) {
    if (memchr(number.data, '.', number.length) == NULL ||
        memchr(number.data, 'e', number.length) != NULL)
        return number;
    while (number.data[number.length - 1] == '0')
        number.length--;
    number.length -= number.data[number.length - 1] == '.';
    return number;
}

/* Spells the cell as PostgreSQL would after the cast. False if the cast would change its value. */
static bool apply_cast(enum cast cast, enum column_type type, struct slice *cell,
                       struct arena *arena) {
    if (cell->data == NULL)
        return true;
    if (cast == CAST_TEXT && type == TYPE_BOOLEAN)
        *cell = slice_of(slice_equal(*cell, LITERAL("t")) ? "true" : "false");
    if (cast == CAST_FLOAT8 || cast == CAST_BIGINT)
        *cell = without_trailing_zeros(*cell);
    *cell = arena_slice(arena, *cell); /* the drivers count on a NUL after it */
    return cast != CAST_BIGINT || datum_from_digits(*cell, &(struct datum){0});
}

/* The cell goes through the format inside a row, as some frameworks store a lone number bare. */
static const struct datum *write_and_read(struct encoder *encoder, const struct slice *cells,
                                          struct buffer *bytes, struct arena *arena) {
    const struct value_rule *rule = encoder->rule;
    struct datum *datum = arena_allocate(arena, 1, sizeof *datum);
    uint32_t words;
    bytes->length = 0;
    if (cells[0].data == NULL)
        return datum;
    if (!encoder_encode(encoder, cells, bytes, &words))
        return NULL;
    *datum = datum_text(arena_slice(arena, buffer_slice(bytes)));
    if (rule->format == FORMAT_COLUMN)
        return datum;
    if (!value_read(rule, datum->text, arena, datum))
        return NULL;
    return rule->column != NULL ? datum : datum_get(datum, LITERAL("cell"));
}

const struct datum **planned_cells(const struct evidence *evidence, const struct records *records,
                                   const struct value_rule *rule, size_t column, enum cast cast,
                                   struct arena *arena) {
    const struct column *source = &evidence->columns->at[column];
    if ((casts[cast].from & ONE_OF(source->type)) == 0)
        return NULL;
    struct column only = cast == CAST_NONE ? *source : casts[cast].result;
    only.name = "cell";
    size_t json = 0;
    while (json < evidence->server_json_count && evidence->server_json[json] != column)
        json++;
    const bool has_json = json < evidence->server_json_count;
    if (only.type == TYPE_OTHER && !has_json)
        only.type = TYPE_PLAIN;
    const bool is_raw = codecs[rule->format].write == NULL;
    const struct value_rule trial = {
        is_raw ? FORMAT_COLUMN : rule->format, .types = rule->types, .cache = rule->cache,
        .column = is_raw || records->layout == LAYOUT_CELL ? only.name : NULL};
    const struct columns columns = {&only, 1};
    struct encoder encoder;
    if (!encoder_bind(&encoder, &trial, &columns, arena, &(struct error){0}))
        return NULL;
    const struct datum **planned = arena_allocate(arena, records->count, sizeof(struct datum *));
    struct buffer bytes = {0};
    for (size_t i = 0; i < records->count; i++) {
        const struct slice *row = records->at[i].cells;
        struct slice cells[] = {row[column],
                                row[has_json ? evidence->columns->count + json : column]};
        if (apply_cast(cast, source->type, &cells[0], arena))
            planned[i] = write_and_read(&encoder, cells, &bytes, arena);
    }
    buffer_free(&bytes);
    encoder_free(&encoder);
    return planned;
}
