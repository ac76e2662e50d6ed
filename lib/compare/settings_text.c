/* Spells settings as a user would type them, and says what to change in a tier so that it has
 * those that were found. */
#include "base/text.h"
#include "compare/settings.h"
#include "value/codec.h"

#include <ctype.h>
#include <strings.h>
#include <wchar.h>
#include <wctype.h>

enum value_setting {
    SETTING_FORMAT,
    SETTING_FIELD,
    SETTING_COLUMN,
    SETTING_MEMBER,
    SETTING_SCORE,
    SETTING_ROWS,
    SETTING_NAMES,
    SETTING_TYPES,
    SETTING_CLASS,
    SETTING_COMPRESS,
    SETTING_COLUMNS,
    SETTING_COUNT
};

/* Each setting as YAML, or NULL if it is at its default. */
struct spelled {
    const char *at[SETTING_COUNT];
};

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static bool has_only(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

enum { BYTE_ORDER_MARK = 0xFEFF };

bool settings_add_escaped(struct buffer *out, struct slice text, const char *also) {
    bool has_escapes = false;
    while (text.length > 0) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text.data, text.length, &(mbstate_t){0});
        const bool is_valid = length > 0 && length <= text.length;
        length = is_valid ? length : 1;
        if (!is_valid || !iswprint((wint_t)character) || character == BYTE_ORDER_MARK) {
            const unsigned code = is_valid ? (unsigned)character : (unsigned char)text.data[0];
            buffer_printf(out, code <= UINT8_MAX ? "\\x%02x" : "\\U%08x", code);
            has_escapes = true;
        } else {
            if (length == 1 && strchr(also, text.data[0]) != NULL)
                buffer_add_char(out, '\\');
            buffer_add(out, (struct slice){text.data, length});
        }
        text = slice_from(text, length);
    }
    return has_escapes;
}

void settings_add_scalar(struct buffer *out, const char *text) {
    if (has_only(text, LOWER_CASE UPPER_CASE DIGITS "_-.\\") && strchr("-.\\", text[0]) == NULL &&
        strcasecmp(text, "null") != 0) {
        buffer_add(out, slice_of(text));
        return;
    }
    buffer_add_char(out, '"');
    for (const char *variable; (variable = strstr(text, "${")) != NULL; text = variable + 1) {
        settings_add_escaped(out, (struct slice){text, (size_t)(variable - text)}, "\"\\");
        buffer_add(out, LITERAL("$$"));
    }
    settings_add_escaped(out, slice_of(text), "\"\\");
    buffer_add_char(out, '"');
}

static void add_identifier(struct buffer *out, const char *name) {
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
    if (has_only(name, LOWER_CASE DIGITS "_") && !isdigit((unsigned char)name[0]) &&
        !slice_is_among(slice_of(name), reserved)) {
        buffer_add(out, slice_of(name));
        return;
    }
    buffer_add_char(out, '"');
    for (const char *at = name; *at != '\0'; at++)
        buffer_add(out, *at == '"' ? LITERAL("\"\"") : (struct slice){at, 1});
    buffer_add_char(out, '"');
}

void settings_add_selection(struct buffer *out, const struct field_source *field) {
    add_identifier(out, field->column->name);
    if (field->cast != NULL)
        buffer_printf(out, "::%s", field->cast);
    if (field->alias != NULL) {
        buffer_add(out, LITERAL(" AS "));
        add_identifier(out, field->alias);
    }
}

bool settings_add_cache(struct buffer *out, const struct cache_rule *cache) {
    if (cache->framework == NO_FRAMEWORK)
        return false;
    if (cache->prefix == NULL && cache->version == NULL) {
        buffer_add(out, slice_of(framework_names[cache->framework]));
        return true;
    }
    buffer_printf(out, "{framework: %s", framework_names[cache->framework]);
    if (cache->prefix != NULL) {
        buffer_add(out, LITERAL(", prefix: "));
        settings_add_scalar(out, cache->prefix);
    }
    if (cache->version != NULL) {
        buffer_add(out, LITERAL(", version: "));
        settings_add_scalar(out, cache->version);
    }
    buffer_add_char(out, '}');
    return true;
}

static const char *const setting_names[SETTING_COUNT] = {"format", "field",    "column", "member",
                                                         "score",  "rows",     "names",  "types",
                                                         "class",  "compress", "columns"};

static const char *spell_names(const char *const *names, size_t count, bool is_list,
                               struct arena *arena) {
    if (count == 0 || names[0] == NULL)
        return NULL;
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_add(&text, slice_of(i > 0 ? ", " : is_list ? "[" : ""));
        settings_add_scalar(&text, names[i]);
    }
    buffer_add(&text, slice_of(is_list ? "]" : ""));
    return buffer_move(&text, arena).data;
}

static struct spelled settings_spell(const struct value_rule *rule, struct arena *arena) {
    const bool has_own_types =
        codecs[rule->format].write != NULL && rule->types != value_default_types(rule);
    const bool has_own_format = rule->format != frameworks[rule->cache.framework]->format;
    return (struct spelled){{
        [SETTING_FORMAT] = has_own_format ? format_names[rule->format] : NULL,
        [SETTING_FIELD] = spell_names(&rule->field, 1, false, arena),
        [SETTING_COLUMN] = spell_names(&rule->column, 1, false, arena),
        [SETTING_MEMBER] = spell_names(&rule->member, 1, false, arena),
        [SETTING_SCORE] = spell_names(&rule->score, 1, false, arena),
        [SETTING_ROWS] = rule->rows == ROWS_MANY ? "many" : NULL,
        [SETTING_NAMES] = rule->names != NAMES_AS_IS ? naming_names[rule->names] : NULL,
        [SETTING_TYPES] = has_own_types ? driver_names[rule->types] : NULL,
        [SETTING_CLASS] = spell_names(&rule->class_name, 1, false, arena),
        [SETTING_COMPRESS] =
            rule->compress != COMPRESS_NONE ? compression_names[rule->compress] : NULL,
        [SETTING_COLUMNS] = spell_names(rule->columns.at, rule->columns.count, true, arena),
    }};
}

/* Adds {name: setting, ...}. It is false, and adds nothing, if all are NULL. */
static bool settings_add_map(struct buffer *out, const struct spelled *spelled) {
    const size_t start = out->length;
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (spelled->at[i] != NULL)
            buffer_printf(out, "%s%s: %s", out->length == start ? "{" : ", ", setting_names[i],
                          spelled->at[i]);
    if (out->length > start)
        buffer_add_char(out, '}');
    return out->length > start;
}

bool settings_add_value(struct buffer *out, const struct value_rule *rule) {
    SCOPED(arena) arena = {0};
    const struct spelled spelled = settings_spell(rule, &arena);
    return settings_add_map(out, &spelled);
}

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
    SCOPED(arena) arena = {0};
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
}

static void advise_on_query(const struct settings *found, struct buffer *clauses) {
    FOR_EACH (field, found->fields, found->field_count)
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
    FOR_EACH (clause, clauses, CLAUSES) {
        text_add_printable(out, buffer_slice(clause));
        if (clause->length > 0 && --left > 0)
            buffer_add(out, left > 1 ? LITERAL(", ") : LITERAL(", and "));
        buffer_free(clause);
    }
}
