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

static bool store_flag(const char *text, bool *flag, struct error *err) {
    *flag = slice_is_among(slice_of(text), "true yes on");
    return *flag || slice_is_among(slice_of(text), "false no off") ||
           failure(err, ERROR_PLAN, "expected true or false, got %s", in_quotes(text).text);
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

static struct shown show_bound(const struct field *field, double bound) {
    if (field->type == FIELD_DURATION)
        return show_duration(bound);
    return field->type == FIELD_SIZE ? show_size(bound) : show("%.10g", bound);
}

static bool check_bounds(const struct field *field, double value, struct error *err) {
    if (value < field->least)
        return failure(err, ERROR_PLAN, "must be at least %s",
                       show_bound(field, field->least).text);
    return field->most == 0 || value <= field->most ||
           failure(err, ERROR_PLAN, "must be at most %s", show_bound(field, field->most).text);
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
        return store_flag(text, target, err);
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
        if (field->type == FIELD_SECTION)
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

static bool expect(struct reader *reader, const struct plan_node *node, enum node_kind kind,
                   const char *path) {
    static const char *const names[] = {"nothing", "a single value", "a list", "a map"};
    if (node->kind == kind)
        return true;
    struct error err;
    error_set(&err, ERROR_PLAN, "expected %s, got %s", *path ? names[kind] : "a plan with tiers",
              names[node->kind]);
    if (kind == NODE_SCALAR && node->kind != NODE_NULL)
        error_hint(&err, "a value that begins with { or [ needs quotes");
    else if (kind == NODE_LIST && node->kind != NODE_NULL)
        error_hint(&err, "write [a, b], or begin each element with \"- \"");
    else if (*path == '\0' && node->kind == NODE_LIST)
        error_hint(&err, "if these are tiers, put the line \"tiers:\" above them");
    complain_of(reader, node, path, &err);
    return false;
}

static const char *beside_plan(struct plan *plan, const char *path) {
    const bool as_is = path[0] == '/' || path[0] == '\0' || strcmp(plan->directory, ".") == 0;
    return as_is ? path : arena_printf(&plan->arena, "%s/%s", plan->directory, path);
}

static void read_setting(struct reader *reader, const struct plan_node *node,
                         struct setting *setting, const char *path) {
    if (!expect(reader, node, NODE_SCALAR, path))
        return;
    *setting = (struct setting){.text = node->text, .place = reader_place(reader, node)};
    struct error err;
    if (expand_variables(&setting->text, &setting->unset, &reader->plan->arena, &err))
        return;
    setting->text = NULL;
    if (setting->unset == NULL)
        complain_of(reader, node, path, &err);
}

static void read_scalar(struct reader *reader, const struct field *field,
                        const struct plan_node *node, void *member, const char *path) {
    if (!(field->takes_null && node->kind == NODE_NULL) && !expect(reader, node, NODE_SCALAR, path))
        return;
    if (field->type == FIELD_SQL) {
        *(struct sql_text *)member =
            (struct sql_text){node->text, reader_place(reader, node), node->style == STYLE_LITERAL};
        return;
    }
    struct arena *arena = &reader->plan->arena;
    const char *text = node->text, *unset;
    struct error err;
    if (!expand_variables(&text, &unset, arena, &err) ||
        !scalar_store(field, field->type == FIELD_FILE ? beside_plan(reader->plan, text) : text,
                      member, arena, &err))
        complain_of(reader, node, path, &err);
}

static void read_params(struct reader *reader, const struct plan_node *node, struct params *params,
                        bool are_headers, const char *path) {
    if (!expect(reader, node, NODE_MAP, path))
        return;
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
        read_setting(reader, node->children[i + 1], &param->value, path);
    }
}

static void read_list(struct reader *reader, const struct field *field,
                      const struct plan_node *node, void *owner, const char *path) {
    if (!expect(reader, node, NODE_LIST, path))
        return;
    if (node->count > field->most) {
        complain(reader, node, "%s: has over %.0f elements", path, field->most);
        return;
    }
    const size_t size = field->type == FIELD_NAMES      ? sizeof(const char *)
                        : field->type == FIELD_SETTINGS ? sizeof(struct setting)
                                                        : field->size;
    const struct list list = {arena_allocate(&reader->plan->arena, node->count + 1, size),
                              node->count};
    memcpy((char *)owner + field->offset, &list, sizeof list);
    for (size_t i = 0; i < list.count; i++) {
        void *element = (char *)list.at + i * size;
        if (field->type == FIELD_NAMES) {
            read_scalar(reader, &(struct field){.type = FIELD_TEXT}, node->children[i], element,
                        path);
        } else if (field->type == FIELD_HEADER_SETS) {
            read_params(reader, node->children[i], element, true, path);
        } else if (field->type == FIELD_SETTINGS) {
            read_setting(reader, node->children[i], element, path);
        } else {
            section_set_defaults(field->section, element, &reader->plan->arena);
            if (field->inherit != NULL)
                field->inherit(element, owner);
            section_read(reader, field->section, node->children[i], element,
                         arena_printf(&reader->plan->arena, "%s[%zu]", path, i));
        }
    }
}

static void read_hot_keys(struct reader *reader, const struct field *field,
                          const struct plan_node *node, struct hot_keys *hot_keys,
                          bool is_of_sitemap, const char *path) {
    if (node->kind == NODE_LIST) {
        hot_keys->entries = node;
        return;
    }
    if (node->kind == NODE_MAP)
        section_read(reader, field->section, node, hot_keys, path);
    const struct plan_node *file = node_get(node, "file");
    if (hot_keys->file != NULL && strcmp(hot_keys->file, beside_plan(reader->plan, "-")) == 0 &&
        strchr(file->text, '/') == NULL)
        hot_keys->file = "-";
    if ((file == NULL) == (node_get(node, "query") == NULL) && !is_of_sitemap)
        complain(reader, node, "%s: expected a list of entries, {file: PATH} or {query: SQL}",
                 path);
}

static void read_field(struct reader *reader, const struct field *field,
                       const struct plan_node *node, void *owner, const char *path) {
    void *member = (char *)owner + field->offset;
    struct setting *setting = member;
    switch (field->type) {
    case FIELD_SETTING:
    case FIELD_SETTING_FILE:
        read_setting(reader, node, setting, path);
        if (setting->text != NULL && setting->text[0] == '\0')
            setting->text = NULL; /* so that ${NAME:-} makes it optional */
        if (setting->text != NULL && field->type == FIELD_SETTING_FILE)
            setting->text = beside_plan(reader->plan, setting->text);
        break;
    case FIELD_NAMES:
    case FIELD_SETTINGS:
    case FIELD_HEADER_SETS:
    case FIELD_SECTIONS:
        read_list(reader, field, node, owner, path);
        break;
    case FIELD_PARAMS:
    case FIELD_HEADERS:
        read_params(reader, node, member, field->type == FIELD_HEADERS, path);
        break;
    case FIELD_NAME_MAP:
    case FIELD_LIST_MAP:
        if (expect(reader, node, NODE_MAP, path))
            *(const struct plan_node **)member = node;
        break;
    case FIELD_HOT_KEYS:
        read_hot_keys(reader, field, node, member, ((struct tier *)owner)->request.sitemap != NULL,
                      path);
        break;
    case FIELD_SECTION:
        section_read(reader, field->section, node, member, path);
        break;
    default:
        read_scalar(reader, field, node, member, path);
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
    error_set(&err, ERROR_PLAN, "unknown field %s", node_key_name(key, &reader->plan->arena));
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

void section_read(struct reader *reader, const struct section *section,
                  const struct plan_node *node, void *target, const char *path) {
    if (section->fields[0].is_shorthand && node->kind == NODE_SCALAR) {
        read_field(reader, &section->fields[0], node, target, path);
        return;
    }
    if (node->kind == NODE_SCALAR && *path != '\0') {
        struct error err;
        error_set(&err, ERROR_PLAN, "expected a map, got a single value");
        error_hint(&err, "name the field that you mean, as in {%s: VALUE}",
                   section->fields[0].name);
        complain_of(reader, node, path, &err);
        return;
    }
    if (!expect(reader, node, NODE_MAP, path))
        return;
    for (size_t i = 0; i < node->count; i += 2)
        check_key(reader, section, node->children[i], path);
    FOR_EACH (field, section->fields, section->count) {
        const struct plan_node *value = node_get(node, field->name);
        if (value != NULL)
            read_field(
                reader, field, value, target,
                arena_printf(&reader->plan->arena, "%s%s%s", path, *path ? "." : "", field->name));
        else if (field->required && !is_needless(field, node))
            complain(reader, node, "%s: %s is required", path, field->name);
    }
}
