/* What to change in a tier, so that it has the settings that were found. */
#include "base/text.h"
#include "infer/settings_text.h"
#include "value/codec.h"

/* Adds an item to a list with commas, which `opening` begins. */
static void add_item(struct buffer *list, const char *opening, const char *text) {
    buffer_printf(list, "%s%s", list->length == 0 ? opening : ", ", text);
}

/* value.columns for the query once it is mended, when it has the unexplained fields too. */
static struct names columns_after_hint(const struct settings *found,
                                       const struct value_rule *present, struct arena *arena) {
    if (found->fields[0].name[0] == '\0')
        return (struct names){0};
    struct names wanted = names_with_room(found->field_count, arena);
    bool is_as_present = present->columns.count == found->field_count;
    for (size_t i = 0; i < found->field_count; i++) {
        const struct field_source *field = &found->fields[i];
        const struct column *column = field->column != NULL ? field->column : field->namesake;
        wanted.at[wanted.count++] =
            field->alias != NULL || column == NULL ? field->name : column->name;
        is_as_present &= names_have(&present->columns, wanted.at[i]);
    }
    if (is_as_present)
        return present->columns;
    bool takes_all = present->columns.count == 0;
    for (size_t i = 0; i < found->left_out.count; i++)
        takes_all &= names_have(&wanted, found->left_out.at[i]);
    return takes_all ? (struct names){0} : wanted;
}

/* The things to do, in order. Each is empty or a whole clause. */
enum { SET_CACHE, SET_KEY, SET_VALUE, REMOVE, SELECT, ADD, RESPELL, USE_COMMAND, CLAUSES };

static void advise_on_cache(const struct settings *found, const struct value_rule *present,
                            struct buffer *clauses) {
    if (cache_rule_equal(&found->rule.cache, &present->cache))
        return;
    buffer_add(&clauses[SET_CACHE], LITERAL("set cache: "));
    if (!settings_add_cache(&clauses[SET_CACHE], &found->rule.cache))
        buffer_add(&clauses[SET_CACHE], LITERAL("none"));
    struct slice own_key;
    if (cache_names_key(&present->cache, found->key, &own_key) &&
        own_key.length != found->own_key.length)
        buffer_printf(&clauses[SET_KEY], "write key so that it gives %s",
                      show_quoted(found->own_key).text);
}

static void advise_on_value(const struct settings *found, const struct value_rule *present,
                            struct buffer *clauses) {
    struct arena arena = {0};
    struct value_rule rule = found->rule;
    rule.columns = columns_after_hint(found, present, &arena);
    if (rule.cache.framework == present->cache.framework && /* a sample cannot speak against it */
        (frameworks[rule.cache.framework]->always_reads & ONE_OF(present->compress)) &&
        rule.compress == COMPRESS_NONE)
        rule.compress = present->compress;
    struct spelled wanted = settings_spell(&rule, &arena);
    const struct spelled given = settings_spell(present, &arena);
    const bool lacks_column = found->fields[0].name[0] == '\0' && found->unexplained_count > 0;
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const bool may_stay = lacks_column && i >= SETTING_FIELD && i <= SETTING_SCORE;
        if (given.at[i] != NULL && wanted.at[i] == NULL && !may_stay)
            add_item(&clauses[REMOVE], "remove ", show("value.%s", setting_names[i]).text);
        else if (given.at[i] != NULL && wanted.at[i] != NULL &&
                 strcmp(given.at[i], wanted.at[i]) == 0)
            wanted.at[i] = NULL;
    }
    buffer_add(&clauses[SET_VALUE], LITERAL("set value: "));
    if (!settings_add_map(&clauses[SET_VALUE], &wanted))
        clauses[SET_VALUE].length = 0;
    arena_free(&arena);
}

static void advise_on_query(const struct settings *found, struct buffer *clauses) {
    for (size_t i = 0; i < found->field_count; i++) {
        const struct field_source *field = &found->fields[i];
        if (field->cast != NULL || field->alias != NULL) {
            add_item(&clauses[SELECT], "select ", "");
            settings_add_selection(&clauses[SELECT], field);
        } else if (field->column == NULL && field->namesake == NULL) {
            add_item(&clauses[ADD], "add ",
                     field->name[0] != '\0' ? show_quoted(slice_of(field->name)).text
                                            : "a column with the application's value");
        } else if (field->column == NULL && !field->namesake_has_its_type) {
            add_item(&clauses[RESPELL], "make the query give ",
                     show_quoted(slice_of(field->namesake->name)).text);
        }
    }
    static const char *const endings[CLAUSES] = {[SELECT] = " in the query",
                                                 [ADD] = " to the query",
                                                 [RESPELL] = " as the application has it"};
    for (size_t i = SELECT; i <= RESPELL; i++)
        if (clauses[i].length > 0)
            buffer_add(&clauses[i], slice_of(endings[i]));
}

/* Settings cannot make a model, or an object with no field that is a column. A map whose names are
 * data has very many such fields, and the hint must not print them. */
static bool is_beyond_settings(const struct settings *found) {
    enum { MOST_FIELDS_TO_ADD = 24 };
    const size_t explained = found->field_count - found->unexplained_count;
    return found->is_model || found->unexplained_count > MOST_FIELDS_TO_ADD ||
           (found->rule.class_name != NULL && explained == 0);
}

void settings_add_hint(struct buffer *out, const struct settings *found,
                       const struct value_rule *present) {
    struct buffer clauses[CLAUSES] = {0};
    advise_on_cache(found, present, clauses);
    if (is_beyond_settings(found)) {
        buffer_printf(
            &clauses[USE_COMMAND],
            "make the value with value.command, as no column explains %zu of its %zu fields",
            found->unexplained_count, found->field_count);
    } else {
        advise_on_value(found, present, clauses);
        advise_on_query(found, clauses);
    }
    size_t left = 0;
    for (size_t i = 0; i < CLAUSES; i++)
        left += clauses[i].length > 0;
    for (size_t i = 0; i < CLAUSES; i++) {
        text_add_printable(out, buffer_slice(&clauses[i]));
        if (clauses[i].length > 0 && --left > 0)
            buffer_add(out, left > 1 ? LITERAL(", ") : LITERAL(", and "));
        buffer_free(&clauses[i]);
    }
}
