/* Settings as a user would type them. */
#include "base/text.h"
#include "infer/settings.h"
#include "value/codec.h"
#include "value/driver_choice.h"
#include "value/json.h"

#include <ctype.h>
#include <strings.h>

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static bool has_only(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

void settings_add_scalar(struct buffer *out, const char *text) {
    if (has_only(text, LOWER_CASE UPPER_CASE DIGITS "_-.\\") && strchr("-.\\", text[0]) == NULL &&
        strcasecmp(text, "null") != 0)
        buffer_add(out, slice_of(text));
    else
        json_add_string(out, slice_of(text));
}

static void add_identifier(struct buffer *out, const char *name) {
    /* The words that PostgreSQL does not take for a column's name. */
    static const char reserved[] =
        " all analyse analyze and any array as asc asymmetric authorization binary both case cast"
        " check collate collation column concurrently constraint create cross current_catalog"
        " current_date current_role current_schema current_time current_timestamp current_user"
        " default deferrable desc distinct do else end except false fetch for foreign freeze from"
        " full grant group having ilike in initially inner intersect into is isnull join lateral"
        " leading left like limit localtime localtimestamp natural not notnull null offset on only"
        " or order outer overlaps placing primary references returning right select session_user"
        " similar some symmetric system_user table tablesample then to trailing true union unique"
        " user using variadic verbose when where window with ";
    if (has_only(name, LOWER_CASE DIGITS "_") && !isdigit((unsigned char)name[0]) &&
        strstr(reserved, show(" %s ", name).text) == NULL) {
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

/* Adds an item to a list with commas, which `opening` begins. */
static void add_item(struct buffer *list, const char *opening, const char *text) {
    buffer_printf(list, "%s%s", list->length == 0 ? opening : ", ", text);
}

bool settings_add_cache(struct buffer *out, const struct cache_rule *cache) {
    if (cache->framework == FRAMEWORK_NONE)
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

enum setting { FORMAT, FIELD, COLUMN, MEMBER, SCORE, ROWS, NAMES, TYPES, CLASS, COMPRESS, COLUMNS };
static const char *const setting_names[] = {"format", "field",    "column", "member",
                                            "score",  "rows",     "names",  "types",
                                            "class",  "compress", "columns"};

/* A rule's settings as YAML, with NULL for those that are at their default. */
struct spelled {
    const char *at[LENGTH(setting_names)];
};

static const char *spell_names(const char *const *names, size_t count, bool is_list,
                               struct arena *arena) {
    if (count == 0 || names[0] == NULL)
        return NULL;
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        add_item(&text, is_list ? "[" : "", "");
        settings_add_scalar(&text, names[i]);
    }
    const char *kept = arena_printf(arena, "%s%s", buffer_text(&text), is_list ? "]" : "");
    buffer_free(&text);
    return kept;
}

static struct spelled spell(const struct value_rule *rule, struct arena *arena) {
    const bool has_own_types =
        codecs[rule->format].write != NULL && rule->types != value_default_types(rule);
    const bool has_own_format = rule->format != frameworks[rule->cache.framework]->format;
    return (struct spelled){{
        [FORMAT] = has_own_format ? format_names[rule->format] : NULL,
        [FIELD] = spell_names(&rule->field, 1, false, arena),
        [COLUMN] = spell_names(&rule->column, 1, false, arena),
        [MEMBER] = spell_names(&rule->member, 1, false, arena),
        [SCORE] = spell_names(&rule->score, 1, false, arena),
        [ROWS] = rule->rows == ROWS_MANY ? "many" : NULL,
        [NAMES] = rule->names != NAMES_AS_IS ? naming_names[rule->names] : NULL,
        [TYPES] = has_own_types ? driver_names[rule->types] : NULL,
        [CLASS] = spell_names(&rule->class_name, 1, false, arena),
        [COMPRESS] = rule->compress != COMPRESS_NONE ? compression_names[rule->compress] : NULL,
        [COLUMNS] = spell_names(rule->columns.at, rule->columns.count, true, arena),
    }};
}

static bool add_map(struct buffer *out, const struct spelled *spelled) {
    const size_t start = out->length;
    for (size_t i = 0; i < LENGTH(setting_names); i++)
        if (spelled->at[i] != NULL)
            buffer_printf(out, "%s%s: %s", out->length == start ? "{" : ", ", setting_names[i],
                          spelled->at[i]);
    if (out->length > start)
        buffer_add_char(out, '}');
    return out->length > start;
}

bool settings_add_value(struct buffer *out, const struct value_rule *rule) {
    struct arena arena = {0};
    const struct spelled spelled = spell(rule, &arena);
    const bool has_any = add_map(out, &spelled);
    arena_free(&arena);
    return has_any;
}

static bool is_among(const char *name, const struct names *names) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->at[i], name) == 0)
            return true;
    return false;
}

/* value.columns for the query once it is mended, when it has the unexplained fields too. */
static struct names columns_after_hint(const struct settings *found,
                                       const struct value_rule *present, struct arena *arena) {
    if (found->fields[0].name[0] == '\0')
        return (struct names){0};
    struct names wanted = {.at = arena_allocate(arena, found->field_count + 1, sizeof(char *))};
    bool is_as_present = present->columns.count == found->field_count;
    for (size_t i = 0; i < found->field_count; i++) {
        const struct field_source *field = &found->fields[i];
        const struct column *column = field->column != NULL ? field->column : field->namesake;
        wanted.at[wanted.count++] =
            field->alias != NULL || column == NULL ? field->name : column->name;
        is_as_present &= is_among(wanted.at[i], &present->columns);
    }
    if (is_as_present)
        return present->columns;
    bool takes_all = present->columns.count == 0;
    for (size_t i = 0; i < found->left_out.count; i++)
        takes_all &= is_among(found->left_out.at[i], &wanted);
    return takes_all ? (struct names){0} : wanted;
}

/* The things to do, in order. Each is empty or a whole clause. */
enum { SET_CACHE, SET_KEY, SET_VALUE, REMOVE, SELECT, ADD, RESPELL, CLAUSES };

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
    /* Small values are often left uncompressed, so a sample cannot speak against compression. */
    if (rule.compress == COMPRESS_NONE && rule.cache.framework != FRAMEWORK_NONE &&
        rule.cache.framework == present->cache.framework)
        rule.compress = present->compress;
    struct spelled wanted = spell(&rule, &arena);
    const struct spelled given = spell(present, &arena);
    const bool lacks_column = found->fields[0].name[0] == '\0' && found->unexplained_count > 0;
    for (size_t i = 0; i < LENGTH(setting_names); i++) {
        const bool may_stay = lacks_column && i >= FIELD && i <= SCORE;
        if (given.at[i] != NULL && wanted.at[i] == NULL && !may_stay)
            add_item(&clauses[REMOVE], "remove ", show("value.%s", setting_names[i]).text);
        else if (given.at[i] != NULL && wanted.at[i] != NULL &&
                 strcmp(given.at[i], wanted.at[i]) == 0)
            wanted.at[i] = NULL;
    }
    buffer_add(&clauses[SET_VALUE], LITERAL("set value: "));
    if (!add_map(&clauses[SET_VALUE], &wanted))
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
    for (size_t i = SELECT; i < CLAUSES; i++)
        if (clauses[i].length > 0)
            buffer_add(&clauses[i], slice_of(endings[i]));
}

void settings_add_hint(struct buffer *out, const struct settings *found,
                       const struct value_rule *present) {
    struct buffer clauses[CLAUSES] = {0};
    advise_on_cache(found, present, clauses);
    advise_on_value(found, present, clauses);
    advise_on_query(found, clauses);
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
