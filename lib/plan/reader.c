#include "plan/reader.h"

#include "base/clock.h"

#include <ctype.h>
#include <strings.h>

static const char NAME_BYTES[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

void unset_variable_error(const char *name, struct error *err) {
    error_set(err, ERROR_PLAN, "the environment variable %s is not set", name);
    error_hint(err, "set it, or give a default with ${%s:-VALUE}", name);
}

/* `*at` points at "${", and is moved past the closing brace. */
static bool expand_one(const char **at, struct buffer *out, const char **unset, struct arena *arena,
                       struct error *err) {
    const char *start = *at + 2;
    const size_t length = strspn(start, NAME_BYTES);
    const char *after = start + length, *close = strchr(after, '}');
    const bool has_default = strncmp(after, ":-", 2) == 0;
    if (length == 0 || close == NULL || (close != after && !has_default)) {
        error_set(err, ERROR_PLAN, "${ does not begin ${NAME} or ${NAME:-default}");
        return failure_hint(err, "write $${ for a literal ${");
    }
    const char *name = arena_copy(arena, start, length), *value = getenv(name);
    if (has_default && (value == NULL || *value == '\0')) {
        buffer_add(out, (struct slice){after + 2, (size_t)(close - after - 2)});
    } else if (value == NULL) {
        *unset = name;
        unset_variable_error(name, err);
        return false;
    } else if (!text_is_valid(slice_of(value))) {
        return failure(err, ERROR_PLAN, "the environment variable %s is not UTF-8", name);
    } else {
        buffer_add(out, slice_of(value));
    }
    *at = close + 1;
    return true;
}

bool expand_variables(const char **text, const char **unset, struct arena *arena,
                      struct error *err) {
    *unset = NULL;
    if (strstr(*text, "${") == NULL)
        return true;
    SCOPED(buffer) out = {0};
    bool ok = true;
    for (const char *at = *text; ok && *at != '\0';) {
        if (strncmp(at, "$${", 3) == 0) {
            buffer_add(&out, LITERAL("${"));
            at += 3;
        } else if (strncmp(at, "${", 2) == 0) {
            ok = expand_one(&at, &out, unset, arena, err);
        } else {
            buffer_add_char(&out, *at++);
        }
    }
    if (ok)
        *text = arena_copy(arena, out.data, out.length);
    return ok;
}

struct shown show_set(const char *const *names, unsigned set) {
    struct shown listed = {0};
    for (unsigned i = 0; names[i] != NULL; i++) {
        const char *separator = set >> i > 1 && names[i + 1] != NULL ? ", " : " or ";
        if ((set >> i & 1) != 0)
            listed = show("%s%s%s", listed.text, listed.text[0] != '\0' ? separator : "", names[i]);
    }
    return listed;
}

static bool store_choice(const char *const *choices, const char *text, void *target,
                         struct error *err) {
    for (unsigned i = 0; choices[i] != NULL; i++) {
        if (strcasecmp(text, choices[i]) == 0) {
            memcpy(target, &i, sizeof i);
            return true;
        }
    }
    return failure(err, ERROR_PLAN, "expected %s, got %s", show_set(choices, ~0U).text,
                   in_quotes(text).text);
}

static bool store_moment(const char *text, int64_t *moment, struct error *err) {
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                                        "%Y-%m-%d %H:%M"};
    struct tm parts = {0}, zone = {0};
    const char *rest = NULL;
    for (size_t i = 0; rest == NULL && i < LENGTH(forms); i++)
        rest = strptime(text, forms[i], &parts);
    const size_t fraction = rest != NULL && *rest == '.' ? strspn(rest + 1, "0123456789") + 1 : 0;
    const bool rounds_up = fraction > 0 && strspn(rest + 1, "0") + 1 < fraction;
    if (rest != NULL)
        rest = strptime(rest + fraction, "%z", &zone);
    const int day = parts.tm_mday;
    *moment = timegm(&parts) - zone.tm_gmtoff + rounds_up;
    if (rest == NULL || *rest != '\0' || parts.tm_mday != day)
        return failure(
            err, ERROR_PLAN,
            "expected a time with a UTC offset, such as 2027-03-01T02:00:00+08:00, got %s",
            in_quotes(text).text);
    return (double)*moment < clock_unix() + 3650 * 86400.0 ||
           failure(err, ERROR_PLAN, "%s is over ten years away", text);
}

static bool store_time_of_day(const char *text, int *minute, struct error *err) {
    struct tm parts = {0};
    const char *rest = strcmp(text, "24:00") == 0 ? "" : strptime(text, "%H:%M", &parts);
    *minute = parts.tm_hour * 60 + parts.tm_min;
    return (rest != NULL && (*rest == '\0' || strcmp(rest, ":00") == 0)) ||
           failure(err, ERROR_PLAN, "expected a time of day such as \"20:00\", got %s",
                   in_quotes(text).text);
}

static bool check_bounds(const struct field *field, double value, struct error *err) {
    const double bound = value < field->least ? field->least : field->most;
    return (value >= field->least && (field->most == 0 || value <= field->most)) ||
           failure(err, ERROR_PLAN, "must be at %s %s", value < field->least ? "least" : "most",
                   field->type == FIELD_DURATION ? show_duration(bound).text
                   : field->type == FIELD_SIZE   ? show_size(bound).text
                                                 : show("%.10g", bound).text);
}

static bool store_whole_number(const struct field *field, const char *text, void *target,
                               struct error *err) {
    const bool is_size = field->type == FIELD_SIZE || field->type == FIELD_SIZE_CEILING;
    uint64_t number;
    if (!(is_size ? parse_size : parse_count)(text, &number, err))
        return false;
    if (field->type == FIELD_COUNT || field->type == FIELD_SIZE)
        *(uint64_t *)target = number;
    else
        *(double *)target = (double)number;
    return check_bounds(field, (double)number, err);
}

/* Stores `text`, which must outlive the plan, at `target` as the field's type. */
static bool scalar_store(const struct field *field, const char *text, void *target,
                         struct arena *arena, struct error *err) {
    switch (field->type) {
    case FIELD_TEMPLATE:
        return template_parse(target, text, arena, err);
    case FIELD_FLAG:
        *(bool *)target = slice_is_among(slice_of(text), "true yes on");
        return *(bool *)target || slice_is_among(slice_of(text), "false no off") ||
               failure(err, ERROR_PLAN, "expected true or false, got %s", in_quotes(text).text);
    case FIELD_CHOICE:
        return store_choice(field->choices, text, target, err);
    case FIELD_COUNT:
    case FIELD_SIZE:
    case FIELD_COUNT_CEILING:
    case FIELD_SIZE_CEILING:
        return store_whole_number(field, text, target, err);
    case FIELD_SHARE_OR_DURATION:
        return parse_share_or_duration(text, target, err);
    case FIELD_SHARE_OR_COUNT:
        return parse_share_or_count(text, target, err);
    case FIELD_MOMENT:
        return store_moment(text, target, err);
    case FIELD_TIME_OF_DAY:
        return store_time_of_day(text, target, err);
    case FIELD_DURATION_OR_FOREVER:
        *(double *)target = NEVER;
        return strcmp(text, "forever") == 0 || parse_duration(text, target, err);
    case FIELD_DURATION:
        return parse_duration(text, target, err) && check_bounds(field, *(double *)target, err);
    case FIELD_SHARE:
        return parse_share(text, target, err) && check_bounds(field, *(double *)target, err);
    case FIELD_PERCENT:
        return parse_percent(text, target, err);
    default:
        *(const char **)target = text;
        return *text != '\0' || field->type == FIELD_BYTES || failure(err, ERROR_PLAN, "is empty");
    }
}

enum { NEAR_ENOUGH = 3 };

/* The layout of every list in a plan. */
struct list {
    void *at;
    size_t count;
};

void section_set_defaults(const struct section *section, void *target, struct arena *arena) {
    FOR_EACH (field, section->fields, section->count) {
        void *member = (char *)target + field->offset;
        struct error err;
        if (field->type == FIELD_SECTION && field->size == 0)
            section_set_defaults(field->section, member, arena);
        else if (field->fallback != NULL)
            scalar_store(field, field->fallback, member, arena, &err);
        else if (field->type >= FIELD_DURATION && field->type <= FIELD_SIZE_CEILING)
            *(double *)member = NAN;
        else if (field->type == FIELD_CHOICE)
            *(int *)member = field->unset;
    }
}

void complain_of(const struct reader *reader, const struct plan_node *node, const char *path,
                 struct error *err) {
    if (*path != '\0')
        error_prefix(err, "%s", path);
    problems_add(reader->problems, reader_place(reader, node), err);
}

static const char *const KIND_NAMES[] = {"nothing", "a single value", "a list", "a map"};

static bool expect(const struct plan_node *node, enum node_kind kind, struct error *err) {
    if (node->kind == kind)
        return true;
    error_set(err, ERROR_PLAN, "expected %s, got %s", KIND_NAMES[kind], KIND_NAMES[node->kind]);
    if (kind == NODE_SCALAR && node->kind != NODE_NULL)
        error_hint(err, "a value that begins with { or [ needs quotes");
    else if (kind == NODE_LIST && node->kind != NODE_NULL)
        error_hint(err, "write [a, b], or begin each element with \"- \"");
    return false;
}

static const char *beside_plan(struct plan *plan, const char *path) {
    const bool as_is = path[0] == '/' || path[0] == '\0' || strcmp(plan->directory, ".") == 0;
    return as_is ? path : arena_printf(&plan->arena, "%s/%s", plan->directory, path);
}

static bool read_setting(struct reader *reader, enum field_type type, const struct plan_node *node,
                         struct setting *setting, struct error *err) {
    const char *text = node->text;
    *setting = (struct setting){.place = reader_place(reader, node)};
    if (!expand_variables(&text, &setting->unset, &reader->plan->arena, err))
        return setting->unset != NULL;
    if (text[0] != '\0' || type == FIELD_ARGUMENT) /* so that ${NAME:-} makes one optional */
        setting->text = type == FIELD_SETTING_FILE ? beside_plan(reader->plan, text) : text;
    return true;
}

static bool read_scalar(struct reader *reader, const struct field *field,
                        const struct plan_node *node, void *member, struct error *err) {
    if (!(field->takes_null && node->kind == NODE_NULL) && !expect(node, NODE_SCALAR, err))
        return false;
    if (field->type >= FIELD_ARGUMENT && field->type <= FIELD_SETTING_FILE)
        return read_setting(reader, field->type, node, member, err);
    if (field->type == FIELD_SQL) {
        *(struct sql_text *)member =
            (struct sql_text){node->text, reader_place(reader, node), node->style == STYLE_LITERAL};
        return true;
    }
    const char *text = node->text, *unset;
    if (!expand_variables(&text, &unset, &reader->plan->arena, err))
        return false;
    if (field->type == FIELD_FILE && strcmp(text, "-") != 0)
        text = beside_plan(reader->plan, text);
    return scalar_store(field, text, member, &reader->plan->arena, err);
}

static void read_field(struct reader *reader, const struct field *field,
                       const struct plan_node *node, void *owner, const char *path);

static void read_params(struct reader *reader, const struct plan_node *node, struct params *params,
                        bool are_headers, const char *path) {
    params->at = arena_allocate(&reader->plan->arena, node->count / 2, sizeof *params->at);
    for (size_t i = 0; i < node->count; i += 2) {
        struct param *param = &params->at[params->count++];
        param->name = node->children[i]->text;
        const char *other = param->name + strspn(param->name, NAME_BYTES);
        while (are_headers && *other == '-')
            other += 1 + strspn(other + 1, NAME_BYTES);
        if (*param->name == '\0' || isdigit((unsigned char)*param->name) || *other != '\0')
            complain(reader, node->children[i],
                     "%s: a name has letters, digits and %s, and begins with no digit", path,
                     are_headers ? "-" : "_");
        read_field(reader, &(struct field){.type = FIELD_ARGUMENT}, node->children[i + 1],
                   &param->value, path);
    }
}

static void read_list(struct reader *reader, const struct field *field,
                      const struct plan_node *node, void *owner, const char *path) {
    struct arena *arena = &reader->plan->arena;
    const struct list list = {arena_allocate(arena, node->count + 1, field->size), node->count};
    memcpy((char *)owner + field->offset, &list, sizeof list);
    const struct field each = {.type = field->type, .section = field->section};
    for (size_t i = 0; i < list.count; i++) {
        void *element = (char *)list.at + i * field->size;
        if (field->section != NULL)
            section_set_defaults(field->section, element, arena);
        if (field->inherit != NULL)
            field->inherit(element, owner);
        read_field(reader, &each, node->children[i], element,
                   field->section != NULL ? arena_printf(arena, "%s[%zu]", path, i) : path);
    }
}

static void check_key(struct reader *reader, const struct section *section,
                      const struct plan_node *key, const char *path) {
    if (section == &plan_section && strncmp(key->text, "x-", 2) == 0)
        return;
    const char *nearest = NULL;
    size_t best = NEAR_ENOUGH + 1;
    SCOPED(buffer) names = {0};
    for (size_t i = 0; i < section->count; i++) {
        const char *name = section->fields[i].name;
        if (strcmp(name, key->text) == 0)
            return;
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", name);
        const size_t distance = text_distance(key->text, name);
        if (distance < best && distance <= strlen(name) / 2) {
            best = distance;
            nearest = name;
        }
    }
    struct error err;
    error_set(&err, ERROR_PLAN, "unknown field %s", node_key_name(key).text);
    if (nearest != NULL)
        error_hint(&err, "did you mean %s?", nearest);
    else
        error_hint(&err, "the fields here are %s", buffer_text(&names));
    complain_of(reader, key, path, &err);
}

static bool is_needless(const struct field *field, const struct plan_node *node) {
    for (size_t i = 0; field->unless != NULL && i < node->count; i += 2)
        if (slice_is_among(slice_of(node->children[i]->text), field->unless))
            return true;
    return false;
}

static void read_section(struct reader *reader, const struct section *section,
                         const struct plan_node *map, void *target, const char *path) {
    for (size_t i = 0; i < map->count; i += 2)
        check_key(reader, section, map->children[i], path);
    FOR_EACH (field, section->fields, section->count) {
        const struct plan_node *value = node_get(map, field->name);
        if (value != NULL)
            read_field(
                reader, field, value, target,
                arena_printf(&reader->plan->arena, "%s%s%s", path, *path ? "." : "", field->name));
        else if (field->required && !is_needless(field, map))
            complain(reader, map, "%s: %s is required", path, field->name);
    }
}

static bool read_hot_keys(struct reader *reader, const struct section *section,
                          const struct plan_node *node, struct tier *tier, const char *path,
                          struct error *err) {
    if (node->kind == NODE_LIST)
        tier->hot_keys.entries = node;
    else if (node->kind == NODE_MAP)
        read_section(reader, section, node, &tier->hot_keys, path);
    return node->kind == NODE_LIST || tier->request.sitemap != NULL ||
           (node_get(node, "file") == NULL) != (node_get(node, "query") == NULL) ||
           failure(err, ERROR_PLAN, "expected a list of entries, {file: PATH} or {query: SQL}");
}

/* Fails for a fault of the node itself. Those of its children go to the reader's problems. */
static bool read_node(struct reader *reader, const struct field *field,
                      const struct plan_node *node, void *owner, const char *path,
                      struct error *err) {
    void *member = (char *)owner + field->offset;
    if (field->size > 0) {
        if (!expect(node, NODE_LIST, err))
            return false;
        if (node->count > field->most)
            return failure(err, ERROR_PLAN, "has over %.0f elements", field->most);
        read_list(reader, field, node, owner, path);
        return true;
    }
    if (field->type < FIELD_PARAMS)
        return read_scalar(reader, field, node, member, err);
    if (field->type == FIELD_HOT_KEYS)
        return read_hot_keys(reader, field->section, node, owner, path, err);
    const struct field *first =
        field->section != NULL && node->kind == NODE_SCALAR ? field->section->fields : NULL;
    if (first != NULL && first->is_shorthand)
        return read_node(reader, first, node, member, path, err);
    if (!expect(node, NODE_MAP, err))
        return first != NULL &&
               failure_hint(err, "name the field that you mean, as in {%s: VALUE}", first->name);
    if (field->section != NULL)
        read_section(reader, field->section, node, member, path);
    else if (field->type == FIELD_PARAMS || field->type == FIELD_HEADERS)
        read_params(reader, node, member, field->type == FIELD_HEADERS, path);
    else
        *(const struct plan_node **)member = node;
    return true;
}

static void read_field(struct reader *reader, const struct field *field,
                       const struct plan_node *node, void *owner, const char *path) {
    struct error err;
    if (!read_node(reader, field, node, owner, path, &err))
        complain_of(reader, node, path, &err);
}

void plan_read(struct reader *reader) {
    if (reader->root->kind == NODE_MAP) {
        read_section(reader, &plan_section, reader->root, reader->plan, "");
        return;
    }
    struct error err;
    error_set(&err, ERROR_PLAN, "expected a plan with tiers, got %s",
              KIND_NAMES[reader->root->kind]);
    if (reader->root->kind == NODE_LIST)
        error_hint(&err, "if these are tiers, put the line \"tiers:\" above them");
    complain_of(reader, reader->root, "", &err);
}
