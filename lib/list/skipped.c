#include "list/skipped.h"

#include "key/segment.h"

#include <ctype.h>

/* Spreadsheets and pandas write the id 1001 as 1001.0. Three zeros stay, since 1.000 is a thousand
 * in much of the world. */
static struct slice without_zero_fraction(struct slice text) {
    const char *point = memchr(text.data, '.', text.length);
    if (point == NULL)
        return text;
    const struct slice whole = {text.data, (size_t)(point - text.data)};
    const struct slice fraction = slice_from(text, whole.length);
    return slice_equal(fraction, LITERAL(".0")) || slice_equal(fraction, LITERAL(".00")) ? whole
                                                                                         : text;
}

static bool spell_value(const struct key_list *list, enum column_type type, struct slice value,
                        struct buffer *parts, struct error *err) {
    if (respell(type_is_respellable(type) ? type : TYPE_TEXT, value, parts, err))
        return true;
    struct error ignored; /* the message is about the value as the list has it */
    if (!type_is_integer(type) || list->tier->hot_keys.file == NULL ||
        !respell(type, without_zero_fraction(value), parts, &ignored))
        return false;
    *err = (struct error){0};
    return true;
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

bool is_total_label(struct slice cell) {
    static const char *const labels[] = {"total", "totals", "grand total", "sum"};
    cell.length -= cell.length > 0 && cell.data[cell.length - 1] == ':';
    for (size_t i = 0; i < LENGTH(labels); i++)
        if (slice_equal_any_case(cell, labels[i]))
            return true;
    return false;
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
    struct buffer shape = {0};
    segment_add_shape(&shape, segment);
    const bool is_whole =
        shape.length == 1U + (segment_end(segment) != 0) && shape.data[0] == SHAPE_ID;
    buffer_free(&shape);
    return is_whole;
}

/* For a key of another tier, as `discover` lists them: its last ids become the placeholders. */
static bool hint_at_pattern(const struct template *key, struct slice entry, struct error *err) {
    size_t ids = 0, segments = 0;
    for (struct slice rest = entry; rest.length > 0; segments++)
        ids += is_id(segment_next(&rest));
    if (ids < key->name_count || ids == segments || !text_is_valid(entry) ||
        memchr(entry.data, ' ', entry.length) != NULL)
        return false;
    struct buffer pattern = {0};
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
    buffer_free(&pattern);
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
    if (rule->file != NULL && rule->pattern == NULL && is_total_row(values, count)) {
        *err = (struct error){0};
        return true;
    }
    if (has_other_prefix(&list->tier->key, values[0]) &&
        strstr(err->message, list->tier->key.text) == NULL) {
        const struct error cause = *err;
        error_set(err, ERROR_PLAN, "%s, and is no key of the form %s", cause.message,
                  list->tier->key.text);
    }
    if (list->skipped == NULL || rule->max_skipped.value <= 0) {
        if (rule->file == NULL || rule->pattern != NULL || count > 1 ||
            !hint_at_pattern(&list->tier->key, values[0], err) || !was_hinted(list->problems, err))
            return key_list_note(list, place, err);
        *err = (struct error){0}; /* one line says it for all of that form */
        return true;
    }
    if (list->skipped->count < SKIPPED_NAMED) {
        error_place(err, place);
        list->skipped->first[list->skipped->count] = *err;
    }
    list->skipped->count++;
    *err = (struct error){0};
    return true;
}

bool key_list_judge_skipped(const struct key_list *list, uint64_t kept, struct error *warning) {
    const struct skipped *skipped = list->skipped;
    const uint64_t all = kept + skipped->below_top + skipped->count;
    const size_t named = MIN(skipped->count, SKIPPED_NAMED);
    struct buffer first = {0};
    for (size_t i = 0; i < named; i++)
        buffer_printf(&first, "%s%s", i > 0 ? "; " : "", skipped->first[i].message);
    const bool is_over =
        (double)skipped->count > amount_of(list->tier->hot_keys.max_skipped, (double)all) + 1e-9;
    error_set(warning, ERROR_PLAN, "skipped %s of %s entries%s: %s%s",
              show_count(skipped->count).text, show_count(all).text,
              is_over ? ", which is over hot_keys.max_skipped" : "", buffer_text(&first),
              skipped->count > named ? "; ..." : "");
    buffer_free(&first);
    if (is_over)
        problems_add(list->problems, list->tier->list_place, warning);
    return skipped->count > 0 && !is_over;
}
