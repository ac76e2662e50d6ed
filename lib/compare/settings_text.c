/* Spells settings as a user would type them, and says what to change in a tier so that it has
 * those that were found. */
#include "compare/settings.h"

#include <ctype.h>
#include <wchar.h>
#include <wctype.h>

#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

static bool has_only(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

const char *yaml_escaped(struct slice text, const char *also, struct arena *arena) {
    enum { BYTE_ORDER_MARK = 0xFEFF };
    struct buffer out = {0};
    for (size_t length; text.length > 0; text = slice_from(text, length)) {
        wchar_t character = 0;
        length = mbrtowc(&character, text.data, text.length, &(mbstate_t){0});
        const bool is_valid = length > 0 && length <= text.length;
        const unsigned code = is_valid ? (unsigned)character : (unsigned char)text.data[0];
        length = is_valid ? length : 1;
        if (!is_valid || !iswprint((wint_t)character) || character == BYTE_ORDER_MARK)
            buffer_printf(&out, code <= UINT8_MAX ? "\\x%02x" : "\\U%08x", code);
        else
            buffer_printf(&out, "%s%.*s", strchr(also, text.data[0]) != NULL ? "\\" : "",
                          (int)length, text.data);
    }
    return buffer_move(&out, arena).data;
}

const char *yaml_scalar(const char *text, struct arena *arena) {
    if (text == NULL)
        return NULL;
    if (has_only(text, LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-.\\") &&
        strchr("-.\\", text[0]) == NULL && strcasecmp(text, "null") != 0)
        return arena_printf(arena, "%s", text);
    SCOPED(buffer) plain = {0};
    for (; *text != '\0'; text++)
        buffer_add(&plain, strncmp(text, "${", 2) == 0 ? LITERAL("$$") : (struct slice){text, 1});
    return arena_printf(arena, "\"%s\"", yaml_escaped(buffer_slice(&plain), "\"\\", arena));
}

static const char *identifier(const char *name, struct arena *arena) {
    /* The words that PostgreSQL does not take for a column's name. */
    static const char reserved[] =
        "all analyse analyze and any array as asc asymmetric authorization binary both case cast"
        " check collate collation column concurrently constraint create cross current_catalog"
        " current_date current_role current_schema current_time current_timestamp current_user"
        " default deferrable desc distinct do else end except false fetch for foreign freeze from"
        " full grant group having ilike in initially inner intersect into is isnull join lateral"
        " leading left like limit localtime localtimestamp natural not notnull null offset on only"
        " or order outer overlaps placing primary references returning right select session_user"
        " similar some symmetric system_user table tablesample then to trailing true union unique"
        " user using variadic verbose when where window with";
    if (has_only(name, LOWER_CASE_AND_DIGITS "_") && !isdigit((unsigned char)name[0]) &&
        !slice_is_among(slice_of(name), reserved))
        return name;
    SCOPED(buffer) doubled = {0};
    for (; *name != '\0'; name++)
        buffer_add(&doubled, *name == '"' ? LITERAL("\"\"") : (struct slice){name, 1});
    return arena_printf(arena, "\"%s\"", buffer_text(&doubled));
}

const char *settings_selection(const struct field_source *field, struct arena *arena) {
    const char *column = identifier(field->column->name, arena);
    if (field->cast != NULL)
        column = arena_printf(arena, "%s::%s", column, field->cast);
    return field->alias != NULL
               ? arena_printf(arena, "%s AS %s", column, identifier(field->alias, arena))
               : column;
}

/* The items with commas, between `opening` and `closing`; NULL if there are none. */
static const char *listed(const char *opening, struct names items, const char *closing,
                          struct arena *arena) {
    return items.count > 0
               ? arena_printf(arena, "%s%s%s", opening, names_joined(&items, ", ", arena), closing)
               : NULL;
}

/* A setting as YAML, or NULL if it is at its default. */
struct spelled_setting {
    const char *name, *text;
};

static const char *spell_map(const struct spelled_setting *settings, size_t count,
                             struct arena *arena) {
    struct names pairs = {0};
    FOR_EACH (setting, settings, count)
        if (setting->text != NULL)
            names_add(&pairs, arena_printf(arena, "%s: %s", setting->name, setting->text), arena);
    return listed("{", pairs, "}", arena);
}

const char *settings_cache_text(const struct cache_rule *cache, struct arena *arena) {
    const struct spelled_setting all[] = {{"framework", framework_names[cache->framework]},
                                          {"prefix", yaml_scalar(cache->prefix, arena)},
                                          {"version", yaml_scalar(cache->version, arena)}};
    if (cache->framework == NO_FRAMEWORK)
        return NULL;
    return cache->prefix == NULL && cache->version == NULL ? all[0].text
                                                           : spell_map(all, LENGTH(all), arena);
}

enum { VALUE_SETTINGS = 11 };
struct spelled {
    struct spelled_setting at[VALUE_SETTINGS];
};

static struct spelled spell_value(const struct value_rule *rule, struct arena *arena) {
    const bool has_own_types =
        codecs[rule->format].write != NULL && rule->types != value_default_types(rule);
    const bool has_own_format = rule->format != frameworks[rule->cache.framework]->format;
    struct names columns = {0};
    FOR_EACH (column, rule->columns.at, rule->columns.count)
        names_add(&columns, yaml_scalar(*column, arena), arena);
    return (struct spelled){{
        {"format", has_own_format ? format_names[rule->format] : NULL},
        {"field", yaml_scalar(rule->field, arena)},
        {"column", yaml_scalar(rule->column, arena)},
        {"member", yaml_scalar(rule->member, arena)},
        {"score", yaml_scalar(rule->score, arena)},
        {"rows", rule->rows == ROWS_MANY ? "many" : NULL},
        {"names", rule->names != NAMES_AS_IS ? naming_names[rule->names] : NULL},
        {"types", has_own_types ? driver_names[rule->types] : NULL},
        {"class", yaml_scalar(rule->class_name, arena)},
        {"compress", rule->compress != COMPRESS_NONE ? compression_names[rule->compress] : NULL},
        {"columns", listed("[", columns, "]", arena)},
    }};
}

const char *settings_value_text(const struct value_rule *rule, struct arena *arena) {
    return spell_map(spell_value(rule, arena).at, VALUE_SETTINGS, arena);
}

/* value.columns for the query once it is mended, when it has the unexplained fields too. */
static struct names columns_after_hint(const struct settings *found,
                                       const struct value_rule *present, struct arena *arena) {
    struct names wanted = {0};
    bool is_as_present = present->columns.count == found->field_count,
         takes_all = present->columns.count == 0;
    for (size_t i = 0; found->fields[0].name[0] != '\0' && i < found->field_count; i++) {
        const struct field_source *field = &found->fields[i];
        const struct column *column = field->column != NULL ? field->column : field->namesake;
        const char *name = field->alias != NULL || column == NULL ? field->name : column->name;
        names_add(&wanted, name, arena);
        is_as_present &= names_have(&present->columns, name);
    }
    FOR_EACH (name, found->left_out.at, found->left_out.count)
        takes_all &= names_have(&wanted, *name);
    return wanted.count == 0 || takes_all ? (struct names){0}
           : is_as_present                ? present->columns
                                          : wanted;
}

static void advise_on_cache(const struct settings *found, const struct value_rule *present,
                            struct names *clauses, struct arena *arena) {
    const char *cache = settings_cache_text(&found->rule.cache, arena);
    struct slice own_key;
    names_add(clauses, arena_printf(arena, "set cache: %s", cache != NULL ? cache : "none"), arena);
    if (cache_names_key(&present->cache, found->key, &own_key) &&
        own_key.length != found->own_key.length)
        names_add(
            clauses,
            arena_printf(arena, "write key so that it gives %s", show_quoted(found->own_key).text),
            arena);
}

static void advise_on_value(const struct settings *found, const struct value_rule *present,
                            struct names *clauses, struct arena *arena) {
    struct value_rule rule = found->rule;
    rule.columns = columns_after_hint(found, present, arena);
    if (rule.cache.framework == present->cache.framework && /* a sample cannot speak against it */
        (frameworks[rule.cache.framework]->always_reads & ONE_OF(present->compress)) &&
        rule.compress == COMPRESS_NONE)
        rule.compress = present->compress;
    struct spelled wanted = spell_value(&rule, arena), given = spell_value(present, arena);
    const bool lacks_column = found->fields[0].name[0] == '\0' && found->unexplained_count > 0;
    struct names removed = {0};
    for (size_t i = 0; i < VALUE_SETTINGS; i++) {
        const bool may_stay =
            lacks_column && slice_is_among(slice_of(given.at[i].name), "field column member score");
        if (given.at[i].text != NULL && wanted.at[i].text == NULL && !may_stay)
            names_add(&removed, arena_printf(arena, "value.%s", given.at[i].name), arena);
        else if (setting_equal(given.at[i].text, wanted.at[i].text))
            wanted.at[i].text = NULL;
    }
    const char *set = spell_map(wanted.at, VALUE_SETTINGS, arena);
    names_add(clauses, set != NULL ? arena_printf(arena, "set value: %s", set) : NULL, arena);
    names_add(clauses, listed("remove ", removed, "", arena), arena);
}

static void advise_on_query(const struct settings *found, struct names *clauses,
                            struct arena *arena) {
    struct names selected = {0}, added = {0}, respelled = {0};
    FOR_EACH (field, found->fields, found->field_count) {
        const char *name = field->namesake != NULL ? field->namesake->name : field->name;
        const char *quoted = arena_printf(arena, "%s", in_quotes(name).text);
        if (field->cast != NULL || field->alias != NULL)
            names_add(&selected, settings_selection(field, arena), arena);
        else if (field->column == NULL && field->namesake == NULL)
            names_add(&added, name[0] != '\0' ? quoted : "a column with the application's value",
                      arena);
        else if (field->column == NULL && !field->namesake_has_its_type)
            names_add(&respelled, quoted, arena);
    }
    names_add(clauses, listed("select ", selected, " in the query", arena), arena);
    names_add(clauses, listed("add ", added, " to the query", arena), arena);
    names_add(clauses,
              listed("make the query give ", respelled, " as the application has it", arena),
              arena);
}

/* Settings cannot make a model, or an object with no field that is a column. A map whose names are
 * data has very many such fields, and the hint must not print them. */
static bool is_beyond_settings(const struct settings *found) {
    enum { MOST_FIELDS_TO_ADD = 24 };
    const size_t explained = found->field_count - found->unexplained_count;
    return found->is_model || found->unexplained_count > MOST_FIELDS_TO_ADD ||
           (found->rule.class_name != NULL && explained == 0);
}

const char *settings_hint(const struct settings *found, const struct value_rule *present,
                          struct arena *arena) {
    struct names clauses = {0};
    if (!cache_rule_equal(&found->rule.cache, &present->cache))
        advise_on_cache(found, present, &clauses, arena);
    if (is_beyond_settings(found)) {
        names_add(
            &clauses,
            arena_printf(
                arena,
                "make the value with value.command, as no column explains %zu of its %zu fields",
                found->unexplained_count, found->field_count),
            arena);
    } else {
        advise_on_value(found, present, &clauses, arena);
        advise_on_query(found, &clauses, arena);
    }
    struct buffer hint = {0};
    for (size_t i = 0; i < clauses.count; i++) {
        buffer_add(&hint, slice_of(i == 0 ? "" : i + 1 < clauses.count ? ", " : ", and "));
        text_add_printable(&hint, slice_of(clauses.at[i]));
    }
    return buffer_move(&hint, arena).data;
}
