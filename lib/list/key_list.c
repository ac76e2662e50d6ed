/* From one entry of a list to its values. An entry is a whole key, the key as the application
 * spells it, or a bare value, and is tried in that order. */
#include "list/key_list.h"

#include "key/patterns.h"

#include <ctype.h>

/* Spreadsheets and pandas write the id 1001 as 1001.0. Three zeros stay, since 1.000 is a thousand
 * in much of the world. */
static struct slice without_zero_fraction(struct slice text) {
    struct slice fraction = text;
    const struct slice whole = slice_split(&fraction, '.');
    return slice_is_among(fraction, "0 00") ? whole : text;
}

static bool spell_value(const struct key_list *list, enum column_type type, struct slice value,
                        struct buffer *parts, struct error *err) {
    if (respell(type_is_respellable(type) ? type : TYPE_TEXT, value, parts, err))
        return true;
    struct error ignored; /* the message is about the value as the list has it */
    return type_is_integer(type) && list->tier->hot_keys.file != NULL &&
           respell(type, without_zero_fraction(value), parts, &ignored) && recovered(err);
}

bool key_list_spell(const struct key_list *list, const struct slice *values, struct buffer *parts,
                    struct error *err) {
    for (size_t i = 0; i < list->tier->key.name_count; i++) {
        if (!spell_value(list, list->types != NULL ? list->types[i] : TYPE_TEXT, values[i], parts,
                         err))
            return tier_failure(list->tier, (struct place){0}, err);
        buffer_add_char(parts, '\0');
    }
    return true;
}

bool key_list_check_each(const struct key_list *list, struct error *err) {
    const struct tier *tier = list->tier;
    SCOPED(buffer) spelled = {0};
    for (size_t i = 0; i < tier->key.name_count; i++)
        FOR_EACH (value, tier->hot_keys.each_values[i].at, tier->hot_keys.each_values[i].count)
            if (!spell_value(list, list->types[i], slice_of(*value), &spelled, err)) {
                error_prefix(err, "hot_keys.each.%s", tier->key.names[i]);
                return tier_failure(tier, tier->list_place, err);
            }
    return true;
}

bool is_total_label(struct slice cell) {
    cell.length -= cell.length > 0 && cell.data[cell.length - 1] == ':';
    return slice_is_among(cell, "total totals sum") || slice_equal_any_case(cell, "grand total");
}

static bool is_total_row(const struct slice *values, size_t count) {
    bool has_label = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i].length > 0 && !is_total_label(values[i]))
            return false;
        has_label |= values[i].length > 0;
    }
    return has_label;
}

bool has_other_prefix(const struct template *key, struct slice value) {
    const struct slice prefix = key->literals[0];
    if (key->name_count != 1 || prefix.length == 0 || value.length == 0 ||
        slice_starts(value, prefix))
        return false;
    const unsigned char separator = (unsigned char)prefix.data[prefix.length - 1];
    return memchr(value.data, ':', value.length) != NULL ||
           (ispunct(separator) && memchr(value.data, separator, value.length) != NULL);
}

static bool is_id(struct slice segment) {
    SCOPED(buffer) shape = {0};
    segment_add_shape(&shape, segment);
    return shape.length == 1U + (segment_end(segment) != 0) && shape.data[0] == SHAPE_ID;
}

/* For a key of another tier, as `discover` lists them: its last ids become the placeholders. */
static bool hint_at_pattern(const struct template *key, struct slice entry, struct error *err) {
    size_t ids = 0, segments = 0;
    for (struct slice rest = entry; rest.length > 0; segments++)
        ids += is_id(segment_next(&rest));
    if (ids < key->name_count || ids == segments || !text_is_valid(entry) ||
        memchr(entry.data, ' ', entry.length) != NULL)
        return false;
    SCOPED(buffer) pattern = {0};
    for (struct slice rest = entry; rest.length > 0;) {
        struct slice segment = segment_next(&rest);
        if (is_id(segment) && ids-- <= key->name_count) {
            buffer_printf(&pattern, "{%s}", key->names[key->name_count - 1 - ids]);
            segment = slice_from(segment, segment.length - (segment_end(segment) != 0));
        }
        template_spell_literal(&pattern, segment);
    }
    error_hint(err, "to take the entries from keys of another form, add pattern: %s to hot_keys",
               show_quoted(buffer_slice(&pattern)).text);
    return true;
}

static bool was_hinted(const struct problems *problems, const struct error *err) {
    for (size_t i = 0; i < problems->count; i++)
        if (strcmp(problems->at[i].hint, err->hint) == 0)
            return true;
    return false;
}

bool key_list_skip(const struct key_list *list, const struct slice *values, size_t count,
                   struct place place, struct error *err) {
    const struct hot_keys *rule = &list->tier->hot_keys;
    if (err->kind != ERROR_PLAN)
        return false;
    if (rule->file != NULL && rule->pattern == NULL && is_total_row(values, count))
        return recovered(err);
    if (has_other_prefix(&list->tier->key, values[0]) &&
        strstr(err->message, list->tier->key.text) == NULL)
        error_set(err, ERROR_PLAN, "%s, and is no key of the form %s", err->message,
                  list->tier->key.text);
    if (list->skipped == NULL || rule->max_skipped.value <= 0) {
        if (rule->file == NULL || rule->pattern != NULL || list->tier->key.name_count > 1 ||
            !hint_at_pattern(&list->tier->key, values[0], err) || !was_hinted(list->problems, err))
            return key_list_note(list, place, err);
        return recovered(err); /* one line says it for all of that form */
    }
    if (list->skipped->count < SKIPPED_NAMED) {
        error_place(err, place);
        list->skipped->first[list->skipped->count] = *err;
    }
    list->skipped->count++;
    return recovered(err);
}

bool key_list_judge_skipped(const struct key_list *list, uint64_t kept, struct error *warning) {
    const struct skipped *skipped = list->skipped;
    const uint64_t all = kept / each_combinations(list->tier) + skipped->below_top + skipped->count;
    const size_t named = MIN(skipped->count, SKIPPED_NAMED);
    SCOPED(buffer) first = {0};
    for (size_t i = 0; i < named; i++)
        buffer_printf(&first, "%s%s", i > 0 ? "; " : "", skipped->first[i].message);
    const bool is_over =
        (double)skipped->count > amount_of(list->tier->hot_keys.max_skipped, (double)all) + 1e-9;
    error_set(warning, ERROR_PLAN, "skipped %s of %s entries%s: %s%s",
              show_count(skipped->count).text, show_count(all).text,
              is_over ? ", which is over hot_keys.max_skipped" : "", buffer_text(&first),
              skipped->count > named ? "; ..." : "");
    if (is_over)
        problems_add(list->problems, list->tier->list_place, warning);
    return skipped->count > 0 && !is_over;
}

static const char EACH_ITS_OWN[] =
    "a CSV file, or a map in the plan, gives each placeholder its own value";

bool key_list_note(const struct key_list *list, struct place place, struct error *err) {
    if (err->kind != ERROR_PLAN)
        return false;
    problems_add(list->problems, place, err);
    return recovered(err);
}

void key_list_warn(const struct key_list *list, const char *format, ...) {
    char text[1024];
    FORMAT_INTO(text, format);
    if (list->warnings != NULL)
        buffer_add(list->warnings, (struct slice){text, strlen(text) + 1});
}

static bool hand_on(const struct key_list *list, const struct slice *given, struct place place,
                    struct error *err) {
    const struct tier *tier = list->tier;
    const size_t combinations = list->is_unexpanded ? 1 : each_combinations(tier);
    for (size_t number = 0; number < combinations; number++) {
        struct slice values[TEMPLATE_MAX_NAMES];
        for (size_t i = tier->key.name_count, rest = number; i-- > 0;) {
            const struct names *each = &tier->hot_keys.each_values[i];
            values[i] = each->count > 0 ? slice_of(each->at[rest % each->count]) : given[i];
            if (each->count > 0)
                rest /= each->count;
        }
        for (size_t i = 0; i < tier->key.name_count; i++) {
            if (values[i].length == 0)
                return failure(err, ERROR_PLAN, "the entry has no value for {%s}",
                               tier->key.names[i]);
            if (!text_is_valid(values[i]))
                return failure(err, ERROR_PLAN, "%s is not UTF-8; save the file as UTF-8",
                               show_quoted(values[i]).text);
        }
        if (!list->handler(list->context, values, place, err))
            return false;
    }
    return true;
}

bool key_list_take_values(const struct key_list *list, const struct slice *values,
                          struct place place, struct error *err) {
    size_t listed[TEMPLATE_MAX_NAMES];
    struct slice spread[TEMPLATE_MAX_NAMES];
    const size_t count = listed_names(list->tier, listed);
    for (size_t i = 0; i < count; i++)
        spread[listed[i]] = values[i];
    return hand_on(list, spread, place, err) || key_list_skip(list, values, count, place, err);
}

/* An entry, and the template that it is read by. */
struct named_key {
    const struct template *key;
    struct slice text;
    struct place place;
};

static bool refuse_spelling(const struct named_key *entry, struct error *err) {
    error_set(err, ERROR_PLAN, "%s is not a key that %s can give", show_quoted(entry->text).text,
              entry->key->text);
    return failure_hint(err, "if the application wrote it, the key needs other filters");
}

static bool hand_on_pieces(const struct key_list *list, const struct named_key *entry,
                           const struct slice *pieces, struct error *err) {
    if (!entry->key->has_filters)
        return hand_on(list, pieces, entry->place, err);
    struct slice values[TEMPLATE_MAX_NAMES] = {0};
    SCOPED(buffer) scratch = {0};
    const enum recovery recovery = key_recover_cells(entry->key, pieces, values, &scratch);
    if (recovery != RECOVERED)
        values[0] = entry->text;
    /* Where a key is one placeholder and nothing else, it looks like any bare value. */
    if (recovery == RECOVERED ||
        (entry->key->use_count == 1 &&
         entry->key->literals[0].length + entry->key->literals[1].length == 0))
        return hand_on(list, values, entry->place, err);
    if (recovery == RECOVERY_MISSPELT)
        return refuse_spelling(entry, err);
    error_set(err, ERROR_PLAN, "%s holds a digest, which cannot be turned back into a value",
              show_quoted(entry->text).text);
    return failure_hint(err, "list the values that %s is made from", entry->key->application_text);
}

enum outcome { ENTRY_TAKEN, ENTRY_FAILED, ENTRY_OF_ANOTHER_FORM };

static enum outcome take_key(const struct key_list *list, const struct named_key *entry,
                             struct error *err) {
    const struct template *key = entry->key;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    const enum template_match match = template_match(key, entry->text, pieces);
    if (match == MATCH_ONE) {
        if (hand_on_pieces(list, entry, pieces, err))
            return ENTRY_TAKEN;
        if (err->kind != ERROR_PLAN)
            return ENTRY_FAILED;
    }
    /* `discover` prints copies, KEY:1 to KEY:N. But an id may itself end in :2, so an entry names a
     * copy only if it cannot be a whole key. */
    const uint64_t copies = list->tier->copies;
    if (copies > 0 && key_name_pieces(key, copies, entry->text, pieces) == MATCH_ONE) {
        *err = (struct error){0};
        return hand_on_pieces(list, entry, pieces, err) ? ENTRY_TAKEN : ENTRY_FAILED;
    }
    if (match == MATCH_SEVERAL) {
        error_set(err, ERROR_PLAN, "%s is ambiguous: it fits %s in more than one way",
                  show_quoted(entry->text).text, key->text);
        error_hint(err, "%s", EACH_ITS_OWN);
    } else if (match == MATCH_NONE) {
        /* Taken for a bare value, such an entry would quietly find no row. */
        if (!key->has_filters || key->use_count > 1 || key->literals[0].length == 0 ||
            key->literals[1].length > 0 || !slice_starts(entry->text, key->literals[0]))
            return ENTRY_OF_ANOTHER_FORM;
        refuse_spelling(entry, err);
    }
    return ENTRY_FAILED;
}

static enum outcome take_application_key(const struct key_list *list, struct named_key entry,
                                         struct error *err) {
    const struct slice start = slice_from(entry.key->literals[0], entry.key->prefix_length);
    if (!slice_starts(entry.text, start))
        return ENTRY_OF_ANOTHER_FORM;
    struct template unprefixed = *entry.key;
    unprefixed.text = unprefixed.application_text;
    unprefixed.literals[0] = start;
    entry.key = &unprefixed;
    return take_key(list, &entry, err);
}

/* A key such as /{locale}/{path} fits any bare path, so there it must begin with one of `each`. */
static bool may_be_key(const struct tier *tier, struct slice text) {
    const struct names *first = &tier->hot_keys.each_values[0];
    const struct slice *literals = tier->key.literals;
    if (first->count == 0 || literals[0].length > 1)
        return true;
    FOR_EACH (value, first->at, first->count)
        if (slice_starts(text,
                         slice_of(show("%.*s%s%.*s", (int)literals[0].length, literals[0].data,
                                       *value, (int)literals[1].length, literals[1].data)
                                      .text)))
            return true;
    return false;
}

bool key_list_take_text(const struct key_list *list, struct slice text, struct place place,
                        struct error *err) {
    const struct template *key = &list->tier->key;
    const struct named_key entry = {key, text, place};
    enum outcome outcome =
        may_be_key(list->tier, text) ? take_key(list, &entry, err) : ENTRY_OF_ANOTHER_FORM;
    if (outcome == ENTRY_OF_ANOTHER_FORM && key->prefix_length > 0)
        outcome = take_application_key(list, entry, err);
    if (outcome != ENTRY_OF_ANOTHER_FORM)
        return outcome == ENTRY_TAKEN || key_list_skip(list, &text, 1, place, err);
    size_t listed[TEMPLATE_MAX_NAMES];
    if (listed_names(list->tier, listed) == 1)
        return key_list_take_values(list, &text, place, err);
    error_set(err, ERROR_PLAN, "%s is not a whole key of the form %s", show_quoted(text).text,
              key->text);
    error_hint(err, "%s", EACH_ITS_OWN);
    return key_list_skip(list, &text, 1, place, err);
}
