#include "compare/settings.h"

/* One way to make the values, and how well it does. */
struct attempt {
    struct value_rule rule;
    struct records records;
    struct field_sources sources;
};

static bool is_better(const struct field_sources *a, const struct field_sources *b) {
    if (a->unexplained != b->unexplained)
        return a->unexplained < b->unexplained;
    return a->same_cells != b->same_cells ? a->same_cells > b->same_cells : a->casts < b->casts;
}

/* The first types to be tried win a tie: the tier's own, and then the default. */
static void choose_types(const struct evidence *evidence, struct attempt *attempt,
                         struct arena *arena) {
    struct value_rule rule = attempt->rule;
    const struct value_rule *present = evidence->present;
    const struct framework *framework = frameworks[rule.cache.framework];
    const bool keeps_format = present != NULL && present->format == rule.format &&
                              present->cache.framework == rule.cache.framework;
    const enum driver_id usual = value_default_types(&rule),
                         first[] = {keeps_format ? present->types : usual, usual};
    unsigned tried = 0;
    for (size_t i = 0; i < LENGTH(first) + DRIVER_COUNT; i++) {
        rule.types = i < LENGTH(first) ? first[i] : (enum driver_id)(i - LENGTH(first));
        const bool suits =
            codecs[rule.format].write == NULL
                ? rule.types == usual
                : (value_formats_for(&rule, rule.types) & ONE_OF(rule.format)) != 0 &&
                      (framework->check == NULL || framework->check(&rule, &(struct error){0}));
        if (!suits || (tried & ONE_OF(rule.types)) != 0)
            continue;
        const struct field_sources sources =
            field_sources_find(evidence, &attempt->records, &rule, arena);
        if (tried == 0 || is_better(&sources, &attempt->sources))
            *attempt = (struct attempt){rule, attempt->records, sources};
        tried |= ONE_OF(rule.types);
    }
}

/* The layouts that a format can have: ONE_OF each. */
static unsigned layouts_of(const struct value_rule *rule) {
    static const unsigned of_cells[FORMAT_COUNT] = {[FORMAT_COLUMN] = ONE_OF(LAYOUT_CELL),
                                                    [FORMAT_HASH] =
                                                        ONE_OF(LAYOUT_ROW) | ONE_OF(LAYOUT_PAIRS),
                                                    [FORMAT_LIST] = ONE_OF(LAYOUT_CELLS),
                                                    [FORMAT_SET] = ONE_OF(LAYOUT_CELLS),
                                                    [FORMAT_ZSET] = ONE_OF(LAYOUT_PAIRS)};
    const bool may_be_text =
        rule->format == FORMAT_JSON && rule->compress == COMPRESS_NONE &&
        (frameworks[rule->cache.framework]->other_formats & ONE_OF(FORMAT_COLUMN)) != 0;
    if (codecs[rule->format].write == NULL)
        return of_cells[rule->format];
    return ONE_OF(LAYOUT_ROW) | ONE_OF(LAYOUT_ROWS) | ONE_OF(LAYOUT_CELL) | ONE_OF(LAYOUT_CELLS) |
           (may_be_text ? ONE_OF(LAYOUT_TEXT) : 0);
}

/* Takes the first layout that explains every field, or else the first that most values have. */
static struct attempt choose_layout(const struct evidence *evidence,
                                    const struct read_samples *readings, struct arena *arena) {
    struct attempt best = {0};
    size_t filled = 0; /* an empty list has any layout */
    FOR_EACH (reading, readings->at, readings->count)
        filled += reading->seen.datum.kind != DATUM_LIST || reading->seen.datum.count > 0;
    for (enum layout layout = LAYOUT_ROW; layout <= LAYOUT_TEXT; layout++) {
        if ((layouts_of(&readings->rule) & ONE_OF(layout)) == 0)
            continue;
        struct attempt attempt = {readings->rule,
                                  .records = records_of(evidence, readings, layout, arena)};
        if (attempt.records.values * 2 <= filled)
            continue;
        if (layout == LAYOUT_TEXT)
            attempt.rule.format = FORMAT_COLUMN;
        attempt.rule.rows = codecs[attempt.rule.format].write != NULL &&
                                    (layout == LAYOUT_ROWS || layout == LAYOUT_CELLS)
                                ? ROWS_MANY
                                : ROWS_ONE;
        choose_types(evidence, &attempt, arena);
        if (attempt.sources.count > 0 && attempt.sources.unexplained == 0)
            return attempt;
        if (best.sources.count == 0)
            best = attempt;
    }
    return best;
}

static bool is_named(enum naming naming, const char *column, const char *field,
                     struct arena *arena) {
    return slice_equal(naming_apply(naming, column, arena), slice_of(field));
}

/* How many fields need AS under this naming; SIZE_MAX if it cannot give one of the names at all. */
static size_t count_aliases(const struct field_sources *sources, enum naming naming,
                            struct arena *arena) {
    size_t aliases = 0;
    FOR_EACH (field, sources->fields, sources->count) {
        const struct column *column = field->column != NULL ? field->column : field->namesake;
        if (column != NULL && is_named(naming, column->name, field->name, arena))
            continue;
        if (!is_named(naming, field->name, field->name, arena))
            return SIZE_MAX;
        aliases++;
    }
    return aliases;
}

static enum naming choose_naming(const struct field_sources *sources,
                                 const struct value_rule *present, struct arena *arena) {
    if (sources->has_symbols)
        return NAMES_SYMBOLS;
    enum naming best =
        present != NULL && present->names != NAMES_SYMBOLS ? present->names : NAMES_AS_IS;
    for (enum naming naming = NAMES_AS_IS; naming <= NAMES_PASCAL_CASE; naming++)
        if (count_aliases(sources, naming, arena) < count_aliases(sources, best, arena))
            best = naming;
    return best;
}

static void name_fields(struct settings *out, struct arena *arena) {
    struct names used = {0};
    FOR_EACH (field, out->fields, out->field_count) {
        if (field->column == NULL)
            continue;
        if (!is_named(out->rule.names, field->column->name, field->name, arena))
            field->alias = field->name;
        names_add(&used, field->alias != NULL ? field->alias : field->column->name, arena);
    }
    if (out->left_out.count > 0)
        out->rule.columns = used;
}

/* For a value without names, the settings say which column goes where. */
static void name_cells(struct settings *out, enum layout layout) {
    struct value_rule *rule = &out->rule;
    const char **places[] = {rule->format == FORMAT_HASH   ? &rule->field
                             : stored_is_bytes(rule->type) ? &rule->column
                                                           : &rule->member,
                             rule->format == FORMAT_HASH ? &rule->column : &rule->score};
    for (size_t i = 0; i <= (layout == LAYOUT_PAIRS); i++)
        *places[i] = out->fields[i].column != NULL ? out->fields[i].column->name : NULL;
    rule->class_name = NULL;
}

static void list_left_out(const struct columns *columns, struct settings *out,
                          struct arena *arena) {

    FOR_EACH (column, columns->at, columns->count) {
        bool is_used = false;
        for (size_t j = 0; j < out->field_count; j++)
            is_used |= out->fields[j].column == column;
        names_add(&out->left_out, is_used ? NULL : column->name, arena);
    }
}

static void count_verdicts(const struct attempt *attempt, struct settings *out) {
    const struct records *records = &attempt->records;
    out->judged = out->same = records->values;
    for (size_t i = 0, last_wrong = SIZE_MAX; i < records->count; i++) {
        if ((attempt->sources.differs[i] || !records->at[i].is_in_place) &&
            records->at[i].reading != last_wrong) {
            last_wrong = records->at[i].reading;
            out->same--;
        }
    }
}

bool settings_find(const struct evidence *evidence, struct arena *arena, struct settings *out) {
    *out = (struct settings){0};
    const struct read_samples readings = readings_of(evidence, arena);
    const struct attempt best =
        readings.count > 0 ? choose_layout(evidence, &readings, arena) : (struct attempt){0};
    if (best.sources.count == 0)
        return false;
    *out = (struct settings){.rule = best.rule,
                             .key = readings.at[0].sample->stored.key,
                             .fields = best.sources.fields,
                             .is_model = datum_is_model(&readings.at[0].seen.datum),
                             .field_count = best.sources.count,
                             .unexplained_count = best.sources.unexplained};
    cache_names_key(&out->rule.cache, out->key, &out->own_key);
    list_left_out(evidence->columns, out, arena);
    if (layout_has_names(best.records.layout)) {
        out->rule.names = choose_naming(&best.sources, evidence->present, arena);
        name_fields(out, arena);
    } else {
        name_cells(out, best.records.layout);
    }
    count_verdicts(&best, out);
    return true;
}
