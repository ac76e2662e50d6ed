#include "compare/evidence.h"

enum { MOST_RULES = 8, RECORDS_WANTED = 512, FEWEST_OF_A_LIST = 4, MOST_ROWS_SEARCHED = 1000 };

/* Whether `rule` finds the key, and reads from it what recognition did. */
static bool agrees(const struct value_rule *rule, const struct read_sample *reading) {
    const struct value_rule *own = &reading->seen.rule;

    struct slice own_key;
    if (own->type != rule->type ||
        !cache_names_key(&rule->cache, reading->sample->stored.key, &own_key))
        return false;
    if (own->format == rule->format && own->cache.framework == rule->cache.framework)
        return true;
    if (codecs[rule->format].read == NULL)
        return false;
    SCOPED(arena) scratch = {0};
    struct datum datum;
    return value_read(rule, reading->text.text, &scratch, &datum) &&
           difference_between(&reading->seen.datum, &datum, &scratch).kind == DIFFERENCE_SAME;
}

/* The ways to read the samples, with the one that wins a tie first. */
struct candidates {
    struct value_rule at[MOST_RULES];
    size_t count;
};

static void propose(struct candidates *candidates, struct value_rule rule,
                    struct cache_rule cache) {
    const struct framework *framework = frameworks[cache.framework];
    const unsigned formats = ONE_OF(framework->format) | framework->other_formats;
    if ((formats & ONE_OF(rule.format)) == 0 ||
        framework->in_data_field != (rule.type == STORED_DATA_FIELD))
        return;
    rule.cache = cache;
    FOR_EACH (candidate, candidates->at, candidates->count)
        if (candidate->format == rule.format && cache_rule_equal(&candidate->cache, &cache))
            return;
    if (candidates->count < MOST_RULES)
        candidates->at[candidates->count++] = rule;
}

static struct value_rule choose_rule(const struct read_samples *all,
                                     const struct value_rule *present) {
    struct candidates candidates = {0};
    for (size_t i = 0; i < all->count; i++) {
        const struct value_rule *seen = &all->at[i].seen.rule;
        if (present != NULL)
            propose(&candidates, *seen, present->cache);
        propose(&candidates, *seen, seen->cache);
        /* What looks like Django's version in user:7:cart differs from key to key. */
        propose(&candidates, *seen, (struct cache_rule){0});
    }
    size_t best = 0, most = 0;
    for (size_t i = 0; i < candidates.count; i++) {
        size_t agreeing = 0;
        for (size_t j = 0; j < all->count; j++)
            agreeing += agrees(&candidates.at[i], &all->at[j]);
        if (agreeing > most) {
            most = agreeing;
            best = i;
        }
    }
    return candidates.at[best];
}

/* Libraries compress only large values, so one compressed value shows that they can. */
static void choose_compression(struct read_samples *readings) {
    const unsigned readable = frameworks[readings->rule.cache.framework]->compressions;
    readings->rule.compress = COMPRESS_NONE;
    for (size_t i = 0; i < readings->count; i++) {
        const enum compression seen = readings->at[i].seen.rule.compress;
        if (seen != COMPRESS_NONE && (readable & ONE_OF(seen)) != 0)
            readings->rule.compress = seen;
    }
}

static void choose_class(struct read_samples *readings) {
    size_t lead = 0; /* Boyer and Moore's vote finds the class that most values have */
    for (size_t i = 0; i < readings->count; i++) {
        const struct recognition *seen = &readings->at[i].seen;
        if (seen->datum.kind == DATUM_LIST && seen->datum.count == 0)
            continue;
        if (lead == 0)
            readings->rule.class_name = seen->rule.class_name;
        lead =
            setting_equal(readings->rule.class_name, seen->rule.class_name) ? lead + 1 : lead - 1;
    }
}

struct read_samples readings_of(const struct evidence *evidence, struct arena *arena) {
    struct read_samples all = {
        .at = arena_allocate(arena, evidence->sample_count + 1, sizeof *all.at)};
    FOR_EACH (sample, evidence->samples, evidence->sample_count) {
        if (sample->row_count == 0)
            continue;
        all.at[all.count] = (struct read_sample){sample, recognised(&sample->stored, arena),
                                                 datum_text(stored_bytes(&sample->stored))};
        all.count += !all.at[all.count].seen.is_null_marker;
    }
    struct read_samples kept = {choose_rule(&all, evidence->present), all.at, 0};
    for (size_t i = 0; i < all.count; i++)
        if (agrees(&kept.rule, &all.at[i]))
            kept.at[kept.count++] = all.at[i];
    choose_compression(&kept);
    choose_class(&kept);
    return kept;
}

/* How many of a part's cells stand in the row, spelled as PostgreSQL spells them. */
static size_t likeness(const struct record *record, enum layout layout, const struct slice *cells,
                       size_t cell_count) {
    const bool is_map = layout == LAYOUT_ROWS;
    const struct datum *values = is_map ? record->part->items : record->part;
    const size_t count = is_map ? record->part->count : layout == LAYOUT_PAIRS ? 2 : 1;
    size_t found = 0;
    for (size_t i = is_map; i < count; i += is_map ? 2 : 1) {
        size_t cell = 0;
        while (cell < cell_count && !slice_equal(values[i].text, cells[cell]))
            cell++;
        found += values[i].text.length > 0 && cell < cell_count;
    }
    return found;
}

/* The rows may be in another order than the list, and some may have come or gone since. */
static void find_row(const struct evidence *evidence, const struct key_with_rows *sample,
                     size_t place, enum layout layout, struct record *record) {
    const size_t columns = evidence->columns->count, width = columns + evidence->server_json_count;
    size_t best = MIN(place, sample->row_count - 1);
    size_t most = likeness(record, layout, &sample->cells[best * width], columns);
    for (size_t row = 0; row < MIN(sample->row_count, MOST_ROWS_SEARCHED); row++) {
        const size_t found = likeness(record, layout, &sample->cells[row * width], columns);
        if (found > most) {
            most = found;
            best = row;
        }
    }
    record->cells = &sample->cells[best * width];
    const bool has_order =
        sample->stored.type == STORED_LIST || stored_bytes(&sample->stored).data != NULL;
    record->is_in_place &= best == place || !has_order;
}

struct records records_of(const struct evidence *evidence, const struct read_samples *readings,
                          enum layout layout, struct arena *arena) {
    const bool is_whole = layout == LAYOUT_ROW || layout == LAYOUT_CELL || layout == LAYOUT_TEXT;
    const size_t most = is_whole ? 1 : MAX(FEWEST_OF_A_LIST, RECORDS_WANTED / readings->count);
    const size_t step = layout == LAYOUT_PAIRS ? 2 : 1;
    struct records records = {
        layout, .at = arena_allocate(arena, readings->count * most, sizeof *records.at)};
    for (size_t i = 0; i < readings->count; i++) {
        const struct key_with_rows *sample = readings->at[i].sample;
        const struct datum *value =
            layout == LAYOUT_TEXT ? &readings->at[i].text : &readings->at[i].seen.datum;
        if (!is_whole && value->kind != (layout == LAYOUT_PAIRS ? DATUM_MAP : DATUM_LIST))
            continue;
        const size_t parts = is_whole ? 1 : value->count / step;
        for (size_t place = 0; place < MIN(parts, most); place++) {
            struct record record = {i, is_whole ? value : &value->items[place * step],
                                    sample->cells, parts == sample->row_count};
            if (layout_has_names(layout) && record.part->kind != DATUM_MAP)
                continue;
            if (!is_whole)
                find_row(evidence, sample, place, layout, &record);
            records.values += records.count == 0 || records.at[records.count - 1].reading != i;
            records.at[records.count++] = record;
        }
    }
    return records;
}
