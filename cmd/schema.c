#include "schema.h"

#include "base/text.h"
#include "plan/fields.h"

#include <jansson.h>

#define NUMBER "[0-9][0-9_]*(\\.[0-9]*)?"
#define DURATION "(" NUMBER " *(ms|s|m|h|d) *)+"
#define SHARE NUMBER " *%"
#define SIZE NUMBER " *([KkMmGg]i?[Bb]|[KMG]i|B)"

static json_t *section_schema(const struct section *section);

/* Any value may be a string that a variable fills in. */
static json_t *string_like(const char *pattern) {
    return json_pack("{ss ss}", "type", "string", "pattern", show("^(%s)$|\\$\\{", pattern).text);
}

static json_t *either(json_t *first, json_t *second) {
    return json_pack("{s[oo]}", "anyOf", first, second);
}

static json_t *number_or(const struct field *field, const char *type, double most,
                         const char *pattern) {
    json_t *number = json_pack("{ss sf}", "type", type, "minimum", field->least);
    if (field->most > 0 || most > 0)
        json_object_set_new(number, "maximum", json_real(field->most > 0 ? field->most : most));
    return either(number,
                  string_like(show("%s%s%s", NUMBER, *pattern != '\0' ? "|" : "", pattern).text));
}

static json_t *scalar(void) {
    return json_pack("{s[sss]}", "type", "string", "number", "boolean");
}

static json_t *list_of(json_t *element) {
    return json_pack("{ss so}", "type", "array", "items", element);
}

static json_t *map_of_scalars(void) {
    return json_pack("{ss so}", "type", "object", "additionalProperties", scalar());
}

static json_t *choice_schema(const char *const *choices) {
    json_t *names = json_array();
    for (; *choices != NULL; choices++)
        json_array_append_new(names, json_string(*choices));
    return either(json_pack("{so}", "enum", names),
                  json_pack("{ss ss}", "type", "string", "pattern", "\\$\\{"));
}

static json_t *type_schema(const struct field *field) {
    switch (field->type) {
    case FIELD_FLAG:
        return either(json_pack("{ss}", "type", "boolean"),
                      string_like("true|false|yes|no|on|off"));
    case FIELD_CHOICE:
        return choice_schema(field->choices);
    case FIELD_COUNT:
    case FIELD_COUNT_CEILING:
        return number_or(field, "integer", 0, "");
    case FIELD_SIZE:
    case FIELD_SIZE_CEILING:
        return number_or(field, "integer", 0, SIZE);
    case FIELD_DURATION:
        return number_or(field, "number", 0, DURATION);
    case FIELD_DURATION_OR_FOREVER:
        return number_or(field, "number", 0, DURATION "|forever");
    case FIELD_SHARE:
        return number_or(field, "number", 1, SHARE);
    case FIELD_PERCENT:
        return number_or(field, "integer", 100, SHARE);
    case FIELD_SHARE_OR_DURATION:
        return number_or(field, "number", 1, SHARE "|" DURATION);
    case FIELD_SHARE_OR_COUNT:
        return number_or(field, "number", 0, SHARE);
    case FIELD_NAMES:
    case FIELD_SETTINGS:
        return list_of(scalar());
    case FIELD_PARAMS:
    case FIELD_NAME_MAP:
        return map_of_scalars();
    case FIELD_HOT_KEYS:
        return either(list_of(either(scalar(), map_of_scalars())), section_schema(field->section));
    case FIELD_SECTION:
        return section_schema(field->section);
    case FIELD_SECTIONS:
        return list_of(section_schema(field->section));
    default:
        return field->takes_null ? either(scalar(), json_pack("{ss}", "type", "null")) : scalar();
    }
}

static json_t *section_schema(const struct section *section) {
    json_t *properties = json_object(), *required = json_array(), *usual = json_array();
    const char *unless = NULL;
    for (const struct field *field = section->fields; field < section->fields + section->count;
         field++) {
        json_t *schema = type_schema(field);
        json_object_set_new(schema, "description", json_string(field->help));
        if (field->fallback != NULL) {
            json_t *typed = json_loads(field->fallback, JSON_DECODE_ANY, NULL);
            json_object_set_new(schema, "default",
                                typed != NULL ? typed : json_string(field->fallback));
        }
        json_object_set_new(properties, field->name, schema);
        if (field->required)
            json_array_append_new(field->unless != NULL ? usual : required,
                                  json_string(field->name));
        if (field->unless != NULL)
            unless = field->unless;
    }
    json_t *object = json_pack("{ss so so sb}", "type", "object", "properties", properties,
                               "required", required, "additionalProperties", false);
    if (unless != NULL)
        json_object_set_new(object, "anyOf",
                            json_pack("[{sO} {s[s]}]", "required", usual, "required", unless));
    json_decref(usual);
    return section->has_shorthand ? either(object, type_schema(&section->fields[0])) : object;
}

void schema_print(void) {
    json_t *root = json_pack("{ss ss s{sb}}", "$schema", "http://json-schema.org/draft-07/schema#",
                             "title", "A preheat plan", "patternProperties", "^x-", true);
    json_t *plan = section_schema(&plan_section);
    json_object_update(root, plan);
    json_dumpf(root, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(plan);
    json_decref(root);
}
