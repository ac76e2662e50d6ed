#include "source/list_spelling.h"

#include "source/keyed.h"

static bool ignores_case(struct source *source, size_t cell, bool *ignores, struct error *err) {
    const size_t count = source->tier->key.name_count;
    SCOPED(buffer) sql = {0};
    buffer_printf(&sql,
                  "SELECT FROM pg_catalog.pg_collation WHERE NOT collisdeterministic AND oid = "
                  "pg_catalog.pg_collation_for((SELECT q.c%zu FROM ",
                  cell);
    statement_add_as_table(&source->statement, &sql);
    buffer_add(&sql, LITERAL(" LIMIT 0))::regcollation"));
    struct pg_query query = {.sql = buffer_text(&sql),
                             .params = (const char *[TEMPLATE_MAX_NAMES]){0},
                             .param_count = count};
    const bool ok = pg_run(source->session->pg, &query, err);
    *ignores = query.rows > 0;
    return ok;
}

/* An entry has to suit both its column and its parameter; text suits anything. */
static bool choose_type(struct spelling *spelling, size_t index, struct pg_type *type,
                        struct error *err) {
    struct source *source = spelling->source;
    struct postgres *pg = source->session->pg;
    const struct pg_description *description = &source->statement.description;
    const struct column *column = &description->columns.at[source->key_cells[index]];
    if (!pg_describe_type(pg, description->parameter_types[index], true, type, &source->arena, err))
        return false;
    if (!type->is_array) {
        error_set(err, ERROR_PLAN, "$%zu is a single value, but the query gets an array of entries",
                  index + 1);
        error_hint(err, "write %s = ANY($%zu)", column->name, index + 1);
        return tier_failure(source->tier, source->tier->query.place, err);
    }
    const bool parameter_is_narrower =
        type_is_integer(type->type) && type_is_integer(column->type) && type->type < column->type;
    const bool parameter_decides = column->type == TYPE_TEXT && type->type != TYPE_TEXT;
    if (!parameter_is_narrower && !parameter_decides &&
        !pg_describe_type(pg, column->oid, false, type, &source->arena, err))
        return false;
    spelling->types[index] = type->type;
    source->id_is_cast |= index == 0 && parameter_decides;
    bool many_spellings =
        type->type == TYPE_OTHER || type->type == TYPE_PLAIN || type->type == TYPE_NUMBER;
    if (type->type == TYPE_TEXT &&
        !ignores_case(source, source->key_cells[index], &many_spellings, err))
        return false;
    spelling->joins_rows |= many_spellings && !parameter_decides;
    return true;
}

/* With a join, the entries are passed twice: first to the user's query, then as text. */
static void build_sql(struct spelling *spelling, const struct pg_type *types) {
    struct source *source = spelling->source;
    const size_t count = source->tier->key.name_count, first = spelling->joins_rows ? count + 1 : 1;
    SCOPED(buffer) cells = {0}, arrays = {0}, names = {0}, matches = {0}, sql = {0};
    for (size_t i = 0; i < count; i++) {
        const struct shown cast = show("e.v%zu::%s", i, types[i].name);
        const struct shown column = show("q.c%zu::%s", source->key_cells[i], types[i].name);
        buffer_printf(&cells, spelling->joins_rows ? "%scoalesce(%s, %s)" : "%s%.0s%s",
                      i > 0 ? ", " : "", column.text, cast.text);
        buffer_printf(&arrays, "%s$%zu::text[]", i > 0 ? ", " : "", first + i);
        buffer_printf(&names, "v%zu, ", i);
        buffer_printf(&matches, "%s%s = %s", i > 0 ? " AND " : "", column.text, cast.text);
    }
    buffer_printf(&sql, "SELECT DISTINCT ON (e.n) %s FROM unnest(%s) WITH ORDINALITY AS e(%sn)",
                  buffer_text(&cells), buffer_text(&arrays), buffer_text(&names));
    if (spelling->joins_rows) {
        buffer_add(&sql, LITERAL(" LEFT JOIN "));
        statement_add_as_table(&source->statement, &sql);
        buffer_printf(&sql, " ON %s", buffer_text(&matches));
    }
    spelling->sql = arena_printf(&source->arena, "%s ORDER BY e.n", buffer_text(&sql));
}

bool spelling_open(struct spelling *spelling, struct source *source, const struct key_list *list,
                   struct error *err) {
    *spelling = (struct spelling){
        .source = source, .list = list, .combinations = each_combinations(source->tier)};
    struct pg_type types[TEMPLATE_MAX_NAMES] = {0};
    bool needs_server = false;
    for (size_t i = 0; i < source->tier->key.name_count; i++) {
        spelling->types[i] = TYPE_TEXT;
        if (!source->tier->can.has_rows)
            continue;
        if (!choose_type(spelling, i, &types[i], err))
            return false;
        needs_server |= spelling->joins_rows || !type_is_respellable(types[i].type) ||
                        (types[i].type == TYPE_TEXT && !postgres_is_utf8(source->session->pg));
    }
    if (needs_server)
        build_sql(spelling, types);
    return true;
}

static void forget_spelled(void *context) {
    page_clear(&((struct spelling *)context)->spelled);
}

static void add_parts(struct spelling *spelling, struct page *page, const struct slice *values,
                      struct place place) {
    spelling->scratch.length = 0;
    parts_join(values, spelling->source->tier->key.name_count, &spelling->scratch);
    page_add(page, &(struct item){.line = place.line,
                                  .column = place.column,
                                  .parts = buffer_slice(&spelling->scratch)});
}

static bool keep_spelled(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct spelling *spelling = context;
    add_parts(spelling, &spelling->spelled, cells, (struct place){0});
    return true;
}

static bool is_full(const struct spelling *spelling) {
    const uint64_t top = spelling->source->tier->hot_keys.top;
    return top > 0 && spelling->source->total / spelling->combinations >= top;
}

static bool skip_entry(struct spelling *spelling, size_t index, struct error *err) {
    const struct tier *tier = spelling->source->tier;
    const struct item entry = page_item(&spelling->waiting, index);
    struct slice values[TEMPLATE_MAX_NAMES];
    parts_split(entry.parts, tier->key.name_count, values);
    err->kind = ERROR_PLAN;
    tier_failure(tier, (struct place){0}, err);
    return key_list_skip(spelling->list, values, tier->key.name_count,
                         (struct place){spelling->files[index], entry.line, entry.column}, err);
}

static bool keep_entry(struct spelling *spelling, size_t index, struct error *err) {
    const struct slice parts = page_item(&spelling->spelled, index).parts;
    const struct tier *tier = spelling->source->tier;
    if (tier->hot_keys.top > 0 && (is_full(spelling) || !key_set_add(&spelling->kept, parts, 0))) {
        spelling->list->skipped->below_top += index % spelling->combinations == 0;
        return true;
    }
    struct slice values[TEMPLATE_MAX_NAMES];
    parts_split(parts, tier->key.name_count, values);
    return list_entries_add(spelling->source, values, err);
}

/* The server does not say which entry it could not read, so halve the range until one is left. */
static bool spell_range(struct spelling *spelling, size_t from, size_t to, struct error *err) {
    const size_t count = spelling->source->tier->key.name_count;
    const struct pg_query query = {.sql = spelling->sql,
                                   .param_count = spelling->joins_rows ? 2 * count : count,
                                   .cell_count = count,
                                   .on_start = forget_spelled,
                                   .on_row = keep_spelled,
                                   .context = spelling};
    bool is_refused;
    if (from == to || spelling->list->problems->total >= PROBLEMS_KEPT / 5)
        return true;
    if (is_full(spelling)) {
        spelling->list->skipped->below_top += (to - from) / spelling->combinations;
        return true;
    }
    if (!keyed_ask(spelling->source, &spelling->waiting, from, to, query, &is_refused, err)) {
        if (!is_refused)
            return false;
        const size_t middle =
            from + (to - from) / spelling->combinations / 2 * spelling->combinations;
        if (middle > from)
            return spell_range(spelling, from, middle, err) &&
                   spell_range(spelling, middle, to, err);
        return skip_entry(spelling, from, err);
    }
    for (size_t i = 0; i < spelling->spelled.count; i++)
        if (!keep_entry(spelling, i, err))
            return false;
    return true;
}

bool spelling_flush(struct spelling *spelling, struct error *err) {
    struct session *session = spelling->source->session;
    const size_t count = spelling->waiting.count;
    const bool ok = session_pace(session, &session->row_pacer,
                                 spelling->joins_rows && !is_full(spelling) ? count : 0, err) &&
                    spell_range(spelling, 0, count, err);
    page_clear(&spelling->waiting);
    arena_clear(&spelling->file_names);
    return ok;
}

bool spelling_add(struct spelling *spelling, const struct slice *values, struct place place,
                  struct error *err) {
    const size_t index = spelling->waiting.count;
    spelling->files = grow(spelling->files, index, &spelling->file_capacity, sizeof(const char *));
    spelling->files[index] =
        place.file == NULL ? NULL : arena_slice(&spelling->file_names, slice_of(place.file)).data;
    add_parts(spelling, &spelling->waiting, values, place);
    return spelling->waiting.count < spelling->source->tier->write.batch ||
           spelling->waiting.count % spelling->combinations != 0 || spelling_flush(spelling, err);
}

void spelling_free(struct spelling *spelling) {
    page_free(&spelling->waiting);
    page_free(&spelling->spelled);
    free(spelling->files);
    arena_free(&spelling->file_names);
    key_set_free(&spelling->kept);
    buffer_free(&spelling->scratch);
}
