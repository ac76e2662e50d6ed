#include "infer/settings_text.h"

#include "base/text.h"
#include "value/codec.h"
#include "value/driver_choice.h"

#include <ctype.h>
#include <strings.h>
#include <wchar.h>
#include <wctype.h>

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

const char *const setting_names[SETTING_COUNT] = {"format", "field",    "column", "member",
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

struct spelled settings_spell(const struct value_rule *rule, struct arena *arena) {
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

bool settings_add_map(struct buffer *out, const struct spelled *spelled) {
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
    struct arena arena = {0};
    const struct spelled spelled = settings_spell(rule, &arena);
    const bool has_any = settings_add_map(out, &spelled);
    arena_free(&arena);
    return has_any;
}
