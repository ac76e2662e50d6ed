#include "plan/scalars.h"

#include "base/clock.h"
#include "plan/plan.h"

#include <strings.h>

void unset_variable_error(const char *name, struct error *err) {
    error_set(err, ERROR_PLAN, "the environment variable %s is not set", name);
    error_hint(err, "set it, or give a default with ${%s:-VALUE}", name);
}

/* `*at` points at "${", and is moved past the closing brace. */
static bool expand_one(const char **at, struct buffer *out, const char **unset, struct arena *arena,
                       struct error *err) {
    const char *start = *at + 2;
    const size_t length =
        strspn(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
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
    struct buffer out = {0};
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
    buffer_free(&out);
    return ok;
}

static bool store_flag(const char *text, bool *flag, struct error *err) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < LENGTH(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *flag = i % 2 == 1;
            return true;
        }
    }
    return failure(err, ERROR_PLAN, "expected true or false, got %s",
                   show_quoted(slice_of(text)).text);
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
                   show_quoted(slice_of(text)).text);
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
            show_quoted(slice_of(text)).text);
    return (double)*moment < clock_unix() + 3650 * 86400.0 ||
           failure(err, ERROR_PLAN, "%s is over ten years away", text);
}

static bool store_time_of_day(const char *text, int *minute, struct error *err) {
    struct tm parts = {0};
    const char *rest = strcmp(text, "24:00") == 0 ? "" : strptime(text, "%H:%M", &parts);
    *minute = parts.tm_hour * 60 + parts.tm_min;
    return (rest != NULL && (*rest == '\0' || strcmp(rest, ":00") == 0)) ||
           failure(err, ERROR_PLAN, "expected a time of day such as \"20:00\", got %s",
                   show_quoted(slice_of(text)).text);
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

bool scalar_store(const struct field *field, const char *text, void *target, struct arena *arena,
                  struct error *err) {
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
