#include "base/units.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

struct unit {
    const char *name;
    double factor;
};

static const double LARGEST = 9e15; /* whole numbers below this are exact in a double */

static bool expected(const char *what, const char *text, struct error *err) {
    return failure(err, ERROR_PLAN, "expected %s, got %s", what, in_quotes(text).text);
}

/* Reads a plain decimal and the spaces after it. strtod alone would take "nan", "0x1p3" or "-1". */

/* Programs that write YAML spell a small share as 1.0e-05. */
static bool take_number(const char **text, double *number) {
    size_t length = **text != '_' ? strspn(*text, "0123456789._") : 0, kept = 0;
    if (length > 0 && strncasecmp(*text + length, "e-", 2) == 0)
        length += 2 + strspn(*text + length + 2, "0123456789");
    char digits[32] = {0}, *end;
    for (size_t i = 0; i < length && kept + 1 < sizeof digits; i++)
        if ((*text)[i] != '_')
            digits[kept++] = (*text)[i];
    *number = strtod(digits, &end);
    *text += length + strspn(*text + length, " ");
    return kept > 0 && kept + 1 < sizeof digits && *end == '\0' && *number < LARGEST;
}

static bool is_number_of(const char *unit, const char *text, double *number) {
    return take_number(&text, number) && strcmp(text, unit) == 0;
}

static bool take_unit(const char **text, const struct unit *units, bool any_case, double *factor) {
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (; units->name != NULL; units++) {
        if (strlen(units->name) == length &&
            (any_case ? strncasecmp : strncmp)(*text, units->name, length) == 0) {
            *factor = units->factor;
            *text += length + strspn(*text + length, " ");
            return true;
        }
    }
    return false;
}

bool parse_count(const char *text, uint64_t *count, struct error *err) {
    double number;
    if (strchr(text, '.') != NULL || !is_number_of("", text, &number))
        return expected("a whole number such as 1000", text, err);
    *count = (uint64_t)number;
    return true;
}

bool parse_duration(const char *text, double *seconds, struct error *err) {
    static const struct unit units[] = {{"ms", 0.001}, {"s", 1},     {"m", 60},
                                        {"h", 3600},   {"d", 86400}, {NULL, 0}};
    if (!is_number_of("", text, seconds)) {
        *seconds = 0;
        const char *rest = text;
        do {
            double number, factor;
            if (!take_number(&rest, &number) || !take_unit(&rest, units, false, &factor))
                return expected("a duration such as 500ms, 90s, 1h30m or 2d", text, err);
            *seconds += number * factor;
        } while (*rest != '\0');
    }
    return *seconds <= 3650 * 86400.0 || expected("a duration of at most 3650d", text, err);
}

bool parse_share(const char *text, double *share, struct error *err) {
    if (is_number_of("%", text, share)) {
        *share /= 100;
        return *share <= 1 || expected("a share of at most 100%", text, err);
    }
    if (!is_number_of("", text, share))
        return expected("a share such as 0.2 or 20%", text, err);
    if (*share <= 1)
        return true;
    expected("a share between 0 and 1", text, err);
    return failure_hint(err, "did you mean %s%%?", text);
}

bool parse_size(const char *text, uint64_t *bytes, struct error *err) {
    static const struct unit units[] = {{"", 1},         {"B", 1},        {"KiB", 0x1p10},
                                        {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"Ki", 0x1p10},
                                        {"Mi", 0x1p20},  {"Gi", 0x1p30},  {"kB", 1e3},
                                        {"MB", 1e6},     {"GB", 1e9},     {NULL, 0}};
    const char *rest = text;
    double number, factor;
    if (!take_number(&rest, &number) || !take_unit(&rest, units, true, &factor) || *rest != '\0' ||
        number * factor >= LARGEST)
        return expected("a size such as 4096, 512KiB or 16MiB", text, err);
    *bytes = (uint64_t)(number * factor);
    return true;
}

bool parse_share_or_duration(const char *text, struct amount *amount, struct error *err) {
    double *value = &amount->value;
    amount->is_share = true;
    if (is_number_of("%", text, value)) {
        *value /= 100;
        return *value <= 100 || expected("a share of at most 10000%", text, err);
    }
    if (is_number_of("", text, value)) {
        if (*value <= 1)
            return true;
        error_set(err, ERROR_PLAN, "%s could be a share or a duration", text);
        return failure_hint(err, "write %s%% or %ss", text, text);
    }
    amount->is_share = false;
    return parse_duration(text, value, err) ||
           expected("a share such as 20% or a duration such as 5m", text, err);
}

bool parse_share_or_count(const char *text, struct amount *amount, struct error *err) {
    amount->is_share = strpbrk(text, "%.") != NULL;
    if (amount->is_share)
        return parse_share(text, &amount->value, err);
    return is_number_of("", text, &amount->value) ||
           expected("a share such as 1% or a count", text, err);
}

bool parse_percent(const char *text, double *percent, struct error *err) {
    const bool is_bare = is_number_of("", text, percent);
    if (!is_bare && !is_number_of("%", text, percent))
        return expected("a percentage such as 10%", text, err);
    if (is_bare && strchr(text, '.') != NULL) {
        error_set(err, ERROR_PLAN, "%s could be a share or a percentage", text);
        return *percent <= 1 ? failure_hint(err, "write %g%% or %g%%", *percent * 100, *percent)
                             : failure_hint(err, "write %g%%", *percent);
    }
    return (*percent > 0 && *percent <= 100) ||
           expected("a percentage above 0 and at most 100%", text, err);
}
