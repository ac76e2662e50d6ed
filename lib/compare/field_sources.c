/* Which column each field of the application's values comes from, under one driver's types. */
#include "compare/evidence.h"

#include <ctype.h>

enum cast { CAST_NONE, CAST_TEXT, CAST_FLOAT8, CAST_BIGINT, CAST_JSON, CAST_COUNT };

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

/* Spells the cell as PostgreSQL would after the cast. False if the cast would change its value. */
static bool apply_cast(enum cast cast, enum column_type type, struct slice *cell,
                       struct arena *arena) {
    if (cell->data == NULL)
        return true;
    if (cast == CAST_TEXT && type == TYPE_BOOLEAN)
        *cell = slice_of(slice_equal(*cell, LITERAL("t")) ? "true" : "false");
    struct number number;
    SCOPED(buffer) plain = {0};
    if ((cast == CAST_FLOAT8 || cast == CAST_BIGINT) && slice_find(*cell, LITERAL("e")) == NULL &&
        number_read(*cell, &number)) {
        number_add_plain(&plain, &number, 0); /* without its last zeros */
        *cell = buffer_slice(&plain);
    }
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

/* What the application would read, if a plan wrote one column of each record's row. One for each
 * record, NULL where the cell would make a bad row. The whole is NULL if the column does not take
 * the cast. */
static const struct datum **planned_cells(const struct evidence *evidence,
                                          const struct records *records,
                                          const struct value_rule *rule, size_t column,
                                          enum cast cast, struct arena *arena) {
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
    const struct value_rule cell_rule = {
        is_raw ? FORMAT_COLUMN : rule->format, .types = rule->types, .cache = rule->cache,
        .column = is_raw || records->layout == LAYOUT_CELL ? only.name : NULL};
    const struct columns columns = {&only, 1};
    SCOPED(encoder) encoder = {0};
    if (!encoder_bind(&encoder, &cell_rule, &columns, arena, &(struct error){0}))
        return NULL;
    const struct datum **planned = arena_allocate(arena, records->count, sizeof(struct datum *));
    SCOPED(buffer) bytes = {0};
    for (size_t i = 0; i < records->count; i++) {
        const struct slice *row = records->at[i].cells;
        struct slice cells[] = {row[column],
                                row[has_json ? evidence->columns->count + json : column]};
        if (apply_cast(cast, source->type, &cells[0], arena))
            planned[i] = write_and_read(&encoder, cells, &bytes, arena);
    }
    return planned;
}

enum {
    MOST_FIELDS = 1600, /* PostgreSQL's limit on columns */
    /* A column that has a field's name, but its value in none of so many records, is not its
       source. */
    ENOUGH_TO_REJECT = 3,
    /* After so many fields that equal no column, the names are data and the search is in vain. */
    MOST_FAILED_SEARCHES = 64,
};

/* How one column, under one cast, agrees with a field. Two nulls count as nothing. */
struct match {
    size_t column;
    enum cast cast;
    size_t same, changed, incompatible;
    size_t unusual, unusual_same; /* the records in which the field has not its usual value */
};

struct app_field {
    struct slice name;
    const char *letters;         /* of the name, in lower case */
    const struct datum **values; /* for each record */
    bool *is_unusual;
    const struct datum *usual;
    struct match match;
    bool is_explained;
};

struct field_search {
    const struct evidence *evidence;
    const struct records *records;
    const struct value_rule *rule;
    struct arena kept, scratch;
    struct app_field *fields;
    size_t count, capacity;
    struct known_column {
        const char *letters;
        const struct datum **cells[CAST_COUNT];
        bool is_tried[CAST_COUNT];
    } * columns;
};

static const struct datum null = {0};

static const char *letters_of(struct slice name, struct arena *arena) {
    char *letters = arena_allocate(arena, name.length + 1, 1);
    for (size_t i = 0, length = 0; i < name.length; i++)
        if (name.data[i] != '_')
            letters[length++] = (char)tolower((unsigned char)name.data[i]);
    return letters;
}

/* Both are put in a row, where a map is a JSON document and not a row itself. */
static enum difference_kind judge(struct field_search *search, const struct datum *app,
                                  const struct datum *plan) {
    if (plan == NULL)
        return DIFFERENCE_INCOMPATIBLE;
    struct datum items[] = {datum_text(LITERAL("cell")), *app, datum_text(LITERAL("cell")), *plan};
    const struct datum app_row = {DATUM_MAP, .items = items, .count = 2},
                       plan_row = {DATUM_MAP, .items = items + 2, .count = 2};
    arena_clear(&search->scratch);
    return difference_between(&app_row, &plan_row, &search->scratch).kind;
}

static struct app_field *add_field(struct field_search *search, struct slice name) {
    const size_t count = search->records->count;
    const struct app_field field = {name, letters_of(name, &search->kept),
                                    arena_allocate(&search->kept, count, sizeof(struct datum *)),
                                    .is_unusual =
                                        arena_allocate(&search->kept, count, sizeof(bool))};
    FOR_EACH (value, field.values, count)
        *value = &null;
    APPEND(search->fields, search->count, search->capacity, field);
    return &search->fields[search->count - 1];
}

/* A field that a record lacks counts as null there, as hashes and many encoders leave nulls out. */
static void gather_fields(struct field_search *search) {
    const struct records *records = search->records;
    if (!layout_has_names(records->layout)) {
        for (size_t half = 0; half <= (records->layout == LAYOUT_PAIRS); half++) {
            struct app_field *field = add_field(search, LITERAL(""));
            for (size_t i = 0; i < records->count; i++)
                field->values[i] = records->at[i].part + half;
        }
        return;
    }
    for (size_t i = 0; i < records->count; i++) {
        const struct datum *row = records->at[i].part;
        for (size_t item = 0; item < MIN(row->count, 2 * (size_t)MOST_FIELDS); item += 2) {
            size_t at = 0;
            while (at < search->count &&
                   !slice_equal(search->fields[at].name, row->items[item].text))
                at++;
            if (at == search->count && at < MOST_FIELDS)
                add_field(search, row->items[item].text);
            if (at < search->count)
                search->fields[at].values[i] = &row->items[item + 1];
        }
    }
}

/* Boyer and Moore's vote finds the value that most records have, if there is one. */
static void find_usual_value(struct field_search *search, struct app_field *field) {
    size_t lead = 0;
    field->usual = &null;
    for (size_t i = 0; i < search->records->count; i++) {
        if (field->values[i]->kind == DATUM_NULL)
            continue;
        if (lead == 0)
            field->usual = field->values[i];
        lead =
            judge(search, field->usual, field->values[i]) == DIFFERENCE_SAME ? lead + 1 : lead - 1;
    }
    for (size_t i = 0; i < search->records->count; i++)
        field->is_unusual[i] = judge(search, field->usual, field->values[i]) != DIFFERENCE_SAME;
}

static const struct datum **cells_of(struct field_search *search, size_t column, enum cast cast) {
    struct known_column *known = &search->columns[column];
    if (!known->is_tried[cast])
        known->cells[cast] = planned_cells(search->evidence, search->records, search->rule, column,
                                           cast, &search->kept);
    known->is_tried[cast] = true;
    return known->cells[cast];
}

static size_t judged(const struct match *match) {
    return match->same + match->changed + match->incompatible;
}

/* A cast is taken only if it reproduces more than the column does as it is. */
static struct match match_column(struct field_search *search, const struct app_field *field,
                                 size_t column) {
    struct match best = {0};
    for (enum cast cast = CAST_NONE; cast < CAST_COUNT; cast++) {
        const struct datum **cells = cells_of(search, column, cast);
        struct match match = {.column = column, .cast = cast};
        for (size_t i = 0; cells != NULL && i < search->records->count; i++) {
            if (field->values[i]->kind == DATUM_NULL && cells[i] != NULL &&
                cells[i]->kind == DATUM_NULL)
                continue;
            const enum difference_kind kind = judge(search, field->values[i], cells[i]);
            match.same += kind == DIFFERENCE_SAME;
            match.incompatible += kind == DIFFERENCE_INCOMPATIBLE;
            match.changed += kind != DIFFERENCE_SAME && kind != DIFFERENCE_INCOMPATIBLE;
            match.unusual += field->is_unusual[i];
            match.unusual_same += field->is_unusual[i] && kind == DIFFERENCE_SAME;
        }
        if (cast == CAST_NONE || match.same > best.same)
            best = match;
        if (best.same == judged(&best))
            break;
    }
    return best;
}

/* The column with the field's name, whatever the case and the underscores; else the count. */
static size_t find_namesake(const struct field_search *search, const struct app_field *field) {
    const struct columns *columns = search->evidence->columns;
    size_t found = columns->count;
    for (size_t i = 0; field->name.length > 0 && i < columns->count; i++)
        if (slice_equal(field->name, slice_of(columns->at[i].name)) ||
            (found == columns->count && strcmp(field->letters, search->columns[i].letters) == 0))
            found = i;
    return found;
}

/* One odd record among many does not decide. */
static bool has_right_type(const struct match *match) {
    return match->incompatible * 10 <= judged(match);
}

static bool has_similar_name(const struct field_search *search, const struct app_field *field,
                             size_t column) {
    const char *letters = search->columns[column].letters;
    return field->letters[0] != '\0' &&
           (strstr(letters, field->letters) != NULL || strstr(field->letters, letters) != NULL);
}

/* Whether equal values show that the field is this column renamed, and are more than chance. */
static bool is_convincing(const struct field_search *search, const struct app_field *field,
                          const struct match *match) {
    const bool is_flag = field->usual->kind == DATUM_BOOLEAN || field->usual->text.length == 1;
    const size_t percent = field->usual->kind == DATUM_BOOLEAN ? 90 : 66;
    if (match->same == 0 || !has_right_type(match) || match->same * 100 < judged(match) * percent ||
        match->unusual_same * 100 < match->unusual * percent)
        return false;
    /* Where another field shows that the column has not changed, this one must be equal to it. */
    FOR_EACH (other, search->fields, search->count)
        if (other != field && other->is_explained && other->match.column == match->column &&
            other->match.same > match->same)
            return false;
    return match->unusual > 0 || !is_flag || field->name.length == 0 ||
           has_similar_name(search, field, match->column);
}

/* Of columns with equal values, a similar name speaks for one, and being taken against it. */
static size_t rank(const struct field_search *search, const struct app_field *field,
                   const struct match *match) {
    bool is_free = true;
    for (size_t i = 0; i < search->count; i++)
        is_free &=
            !search->fields[i].is_explained || search->fields[i].match.column != match->column;
    return match->same * 8 + (match->cast == CAST_NONE ? 4U : 0U) +
           (has_similar_name(search, field, match->column) ? 2U : 0U) + is_free;
}

static void match_by_name(struct field_search *search, struct app_field *field) {
    const size_t column = find_namesake(search, field);
    if (column == search->evidence->columns->count)
        return;
    field->match = match_column(search, field, column);
    field->is_explained = has_right_type(&field->match) &&
                          (field->match.same > 0 || judged(&field->match) < ENOUGH_TO_REJECT);
}

static void match_by_value(struct field_search *search, struct app_field *field) {
    if (field->is_explained && field->match.same * 2 >= judged(&field->match))
        return;
    find_usual_value(search, field);
    struct match best = {0};
    for (size_t column = 0; column < search->evidence->columns->count; column++) {
        const struct match match = match_column(search, field, column);
        if (is_convincing(search, field, &match) &&
            (best.same == 0 || rank(search, field, &match) > rank(search, field, &best)))
            best = match;
    }
    if (best.same > (field->is_explained ? field->match.same : 0)) {
        field->match = best;
        field->is_explained = true;
    }
}

static void report_field(struct field_search *search, const struct app_field *field,
                         struct arena *arena, struct field_sources *sources) {
    const struct columns *columns = search->evidence->columns;
    struct field_source *source = &sources->fields[sources->count++];
    source->name = arena_slice(arena, field->name.length > 0 ? field->name : LITERAL("")).data;
    if (!field->is_explained) {
        const size_t namesake = find_namesake(search, field);
        source->namesake = namesake < columns->count ? &columns->at[namesake] : NULL;
        source->namesake_has_its_type = source->namesake != NULL && has_right_type(&field->match);
        sources->unexplained++;
        return;
    }
    source->column = &columns->at[field->match.column];
    source->cast = casts[field->match.cast].result.name;
    sources->casts += source->cast != NULL;
    sources->same_cells += field->match.same;
    const struct datum **cells = cells_of(search, field->match.column, field->match.cast);
    for (size_t i = 0; i < search->records->count; i++)
        sources->differs[i] |= judge(search, field->values[i], cells[i]) != DIFFERENCE_SAME;
}

struct field_sources field_sources_find(const struct evidence *evidence,
                                        const struct records *records,
                                        const struct value_rule *rule, struct arena *arena) {
    struct field_search search = {.evidence = evidence, .records = records, .rule = rule};
    const struct columns *columns = evidence->columns;
    search.columns = arena_allocate(&search.kept, columns->count, sizeof *search.columns);
    for (size_t i = 0; i < columns->count; i++)
        search.columns[i].letters = letters_of(slice_of(columns->at[i].name), &search.kept);
    gather_fields(&search);
    for (size_t i = 0; i < search.count; i++)
        match_by_name(&search, &search.fields[i]);
    for (size_t i = 0, failed = 0; i < search.count && failed < MOST_FAILED_SEARCHES; i++) {
        match_by_value(&search, &search.fields[i]);
        failed += !search.fields[i].is_explained;
    }
    const struct datum *first = records->at[0].part;
    struct field_sources sources = {
        .fields = arena_allocate(arena, search.count, sizeof *sources.fields),
        .has_symbols = layout_has_names(records->layout) && first->count > 0 &&
                       first->items[0].kind == DATUM_SYMBOL,
        .differs = arena_allocate(arena, records->count, sizeof(bool))};
    for (size_t i = 0; i < search.count; i++)
        report_field(&search, &search.fields[i], arena, &sources);
    free(search.fields);
    arena_free(&search.kept);
    arena_free(&search.scratch);
    return sources;
}
