/* Fingerprints of a tier's settings and of a value's shape. They are stored in the record, so they
 * must stay the same from release to release. */
#include "compare/record.h"
#include "protocol/sql_lexer.h"
#include "value/digest.h"

static uint64_t hash_number(uint64_t hash, uint64_t number) {
    return random_mix(hash) ^ random_mix(number + 1);
}

static uint64_t hash_bytes(uint64_t hash, struct slice bytes) {
    return hash_number(hash, bytes.data != NULL ? slice_hash(bytes, 0) : 0);
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text != NULL ? slice_of(text) : (struct slice){0});
}

/* White space and comments do not count. */
static uint64_t hash_query(uint64_t hash, const char *sql) {
    for (struct slice token; sql != NULL && (token = sql_next_token(&sql)).length > 0;)
        hash = hash_bytes(hash, token);
    return hash;
}

static uint64_t hash_names(uint64_t hash, const struct names *names) {
    for (size_t i = 0; i < names->count; i++)
        hash = hash_text(hash, names->at[i]);
    return hash_number(hash, names->count);
}

static uint64_t hash_params(const struct plan *plan) {
    uint64_t hash = 0;
    FOR_EACH (param, plan->params.at, plan->params.count)
        hash = hash_text(hash_text(hash, param->name), param->value.text);
    return hash;
}

/* The columns count too, since SELECT * gives other values after a migration. */
static uint64_t hash_definition(const struct source *source) {
    const struct plan *plan = source->session->plan;
    const struct tier *tier = source->tier;
    const struct value_rule *value = &tier->value;
    const struct logical_rule *logical = &tier->logical_expiry;
    const struct columns *columns = &source->statement.description.columns;
    const char *const texts[] = {tier->key.text,    value->column,  value->field,
                                 value->member,     value->score,   logical->data,
                                 value->class_name, logical->field, plan->postgres.timezone};
    const uint64_t numbers[] = {value->format,    value->names,  value->types,
                                value->rows,      tier->copies,  value->compress,
                                logical->enabled, logical->unit, value->cache.framework};
    uint64_t hash = hash_query(hash_params(plan), tier->query.text);
    for (size_t i = 0; i < LENGTH(texts); i++)
        hash = hash_text(hash, texts[i]);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        hash = hash_number(hash, numbers[i]);
    FOR_EACH (column, columns->at, columns->count)
        hash = hash_number(hash_text(hash, column->name), column->oid);
    return hash_names(hash_names(hash_names(hash, &value->columns), &value->command),
                      &tier->write.may_differ);
}

static uint64_t hash_list(const struct source *source) {
    const struct list_settings list = source_list_settings(source);
    return hash_number(
        hash_text(hash_text(hash_query(list.top, list.query), list.pattern), list.each),
        list.inline_entries);
}

/* Two writers of the same fields seldom begin a value alike: pickles name their protocol, and JSON
 * has a space after the colon or none. */
static uint64_t hash_spelling(struct slice bytes, const struct value_rule *rule) {
    if (rule->compress != COMPRESS_NONE || bytes.length < 2)
        return rule->compress;
    const char *colon =
        rule->format == FORMAT_JSON ? memchr(bytes.data, ':', bytes.length - 1) : NULL;
    return hash_bytes(colon != NULL && colon[1] == ' ', (struct slice){bytes.data, 2});
}

/* One column's cells may be JSON in one row and other text in the next. */
static enum value_format format_in_shape(enum value_format format) {
    return format == FORMAT_JSON ? FORMAT_COLUMN : format;
}

struct value_shape shape_of(const struct stored_value *stored, struct arena *arena) {
    const struct recognition found = recognised(stored, arena);
    const struct value_rule *rule = &found.rule;
    struct value_shape shape = {rule->type, .format = format_in_shape(rule->format)};
    const struct datum *row = datum_first_row(&found.datum);
    /* A hash has no field for a NULL, so its names may differ from row to row. */
    for (size_t i = 0; rule->type == STORED_HASH && i < stored->word_count; i += 2)
        shape.kinds += slice_hash(stored->words[i], 0);
    if (!stored_is_bytes(rule->type) || row == NULL)
        return shape;
    const bool is_map = row->kind == DATUM_MAP;
    shape.fields = hash_number(
        is_map && row == &found.datum ? hash_spelling(stored_bytes(stored), rule) : 0, 0);
    for (size_t i = 0; is_map && i + 1 < row->count; i += 2) {
        shape.fields = hash_bytes(shape.fields, row->items[i].text);
        shape.kinds = hash_number(shape.kinds, row->items[i + 1].kind);
    }
    return shape;
}

static void add_hash_name(uint64_t *filter, struct slice name) {
    uint64_t hash = slice_hash(name, 0);
    for (int i = 0; i < 4; i++, hash >>= 16)
        filter[hash / 64 % HASH_NAME_WORDS] |= UINT64_C(1) << hash % 64;
}

struct record_entry record_entry_of(const struct source *source) {
    const struct plan *plan = source->session->plan;
    const struct tier *tier = source->tier;
    const struct slice marker = tier->missing.bytes;
    struct record_entry entry = {
        .owner = hash_text(hash_text(hash_params(plan), plan->name), tier->name),
        .definition = hash_definition(source),
        .list = hash_list(source),
        .marker = marker.data != NULL ? digest_value(STORED_STRING, marker, 0) : 0,
        .shape = {tier->value.type, format_in_shape(tier->value.format)}};
    /* A hash has no field for a NULL, so no one value shows all the names. Where they are data, the
     * filter takes any. */
    const bool are_columns = tier->value.type == STORED_HASH && tier->value.field == NULL;
    memset(entry.hash_names, are_columns ? 0 : UINT8_MAX, sizeof entry.hash_names);
    for (size_t i = 0; are_columns && i < source->encoder.field_count; i++)
        add_hash_name(entry.hash_names, source->encoder.fields[i].name_in_value.text);
    return entry;
}

bool entry_has_shape(const struct record_entry *entry, const struct value_shape *shape,
                     const struct stored_value *stored) {
    const struct value_shape *own = &entry->shape;
    uint64_t names[HASH_NAME_WORDS] = {0};
    for (size_t i = 0; stored->type == STORED_HASH && i < stored->word_count; i += 2)
        add_hash_name(names, stored->words[i]);
    for (size_t i = 0; i < LENGTH(names); i++)
        if (names[i] & ~entry->hash_names[i])
            return false;
    return own->type == shape->type && own->format == shape->format &&
           (own->fields == shape->fields || own->fields == 0 || shape->fields == 0);
}
