/* The parts of a report that commands share, as text or JSON: the outcome, the tiers' counts and
 * the comparison. JUnit, metrics and HTML are made from the JSON. */
#pragma once

#include "base/text.h"
#include "plan/document.h"
#include "session/result.h"
#include "ttl/expiries.h"

#include <jansson.h>
#include <stdio.h>

struct report;

/* What a command adds to the parts that all reports share. */
struct view {
    void (*add_json)(json_t *root, const struct result *result);
    void (*print)(FILE *out, const struct report *report);
};

struct report {
    const char *command;     /* NULL if the call named none */
    const struct view *view; /* NULL if the command never started */
    const struct result *result;
    const struct problems *problems;
    const struct error *error; /* NULL on success */
    int exit_code;
    double seconds;
};

/* The caller owns the object. */
json_t *report_json(const struct report *report);
/* A JSON report in Prometheus's text format. Every metric is a gauge with no timestamp, as the
 * textfile collector and the Pushgateway want. */
void metrics_render(struct buffer *out, const json_t *report);
/* A JSON report as JUnit XML: a case for each plan, tier, filter, gate and scenario, and one for
 * the command as a whole, so that every failure shows as a failed case. */
void junit_render(struct buffer *out, const json_t *report);
void html_render(struct buffer *out, const json_t *report);
/* Its outcome in one line, with no line break. */
void outcome_render(struct buffer *out, const json_t *report);

/* What a path such as "totals.written" leads to. If there is no such thing: NULL, NULL and NAN. */
json_t *json_at(const json_t *object, const char *path);
const char *json_text_at(const json_t *object, const char *path);
double json_figure_at(const json_t *object, const char *path);
bool json_says(const json_t *object, const char *path, const char *text);

/* Adds XML or HTML, in which the object's text is escaped and these have a meaning:
 *
 *   {totals.written}  a text or a count, or else "unknown"; {} is the object itself
 *   {seconds:time}    a figure as a time, size, share or percent, or with a noun as in
 * {sent:request} {failed?}         nothing, but tests that it is there and is not false, 0 or an
 * empty list {status=ok}       nothing, but tests for that text [a|b]             the first choice
 * that has all its fields and passes its tests, if any does
 *   [*tiers a]        the markup once for each element of a list
 */
void markup_add(struct buffer *out, const json_t *object, const char *markup);

/* `alignment` has an l or an r for each column. */
struct table {
    const char *alignment;
    bool is_optional; /* it is left out if it has only its heading */
    const char **cells;
    size_t count, capacity;
    struct arena arena;
};

/* An optional table, with these headings. */
struct table table_headed(const char *alignment, const char *const *headings);
#define TABLE(alignment, ...) table_headed((alignment), (const char *const[]){__VA_ARGS__, NULL})
/* Cells fill the table row by row. */
void table_add_all(struct table *table, const char *const *texts);
#define TABLE_ROW(table, ...) table_add_all((table), (const char *const[]){__VA_ARGS__, NULL})
/* Prints it after a blank line, with its first row as the heading, and frees it. */
void table_print(struct table *table, FILE *out);

/* One line, made printable. */
void print_line(FILE *out, const char *format, ...) PRINTF_LIKE(2);

/* Text that is not UTF-8 is escaped. A NULL pointer gives JSON's null. */
json_t *json_from_bytes(struct slice bytes);
json_t *json_from_text(const char *text);
json_t *json_from_texts(const char *const *texts, size_t count);
/* Null for NAN. */
json_t *json_from_figure(double figure);
json_t *json_from_whole(double figure);
json_t *json_from_count(uint64_t count);

struct json_pair {
    const char *name;
    json_t *value;
};

/* Adds pairs up to one with no name, takes over their values, and returns the object. */
json_t *json_add_pairs(json_t *object, const struct json_pair *pairs);
json_t *json_from_flag(bool flag);

static inline json_t *json_as_is(json_t *value) {
    return value;
}

/* A member whose value is made by its C type. An int is refused, as it may be a condition. */
// clang-format off
#define PAIR(name, value) {(name), _Generic((value),                                               \
    json_t *: json_as_is, bool: json_from_flag, double: json_from_figure,                          \
    char *: json_from_text, const char *: json_from_text, struct slice: json_from_bytes,           \
    long: json_integer, long long: json_integer, unsigned: json_from_count,                        \
    unsigned long: json_from_count, unsigned long long: json_from_count)(value)}
// clang-format on
#define JSON_ADD(object, ...) json_add_pairs((object), (const struct json_pair[]){__VA_ARGS__, {0}})
#define JSON_OBJECT(...) JSON_ADD(json_object(), __VA_ARGS__)
#define JSON_APPEND(list, ...) json_array_append_new((list), JSON_OBJECT(__VA_ARGS__))

/* A tier's `compare`. */
json_t *comparison_json(const struct comparison *comparison);
/* A line for each tier that was compared, with the key and the hint below it. */
void comparisons_print(FILE *out, const struct result *result);

/* A list of these ends with a NULL name. */
struct count_name {
    const char *name;
    enum count count;
    enum { SHOW_ALWAYS, SHOW_UNLESS_ZERO, SHOW_IN_JSON } shown;
};

/* Adds `totals`, `tiers` and `blooms`. */
void tiers_add_json(json_t *root, const struct result *result, const struct count_name *names);
void tiers_print(FILE *out, const struct result *result, const struct count_name *names);
/* "NAME: STATUS, WHAT in 1.9s" */
void print_headline(FILE *out, const struct report *report, const char *format, ...) PRINTF_LIKE(3);

/* `seconds` maps Unix seconds to keys. The result gives the time now, and the avoided windows. */
json_t *forecast_json(const struct number_map *seconds, const struct result *result);
void forecast_print(FILE *out, const char *title, const struct number_map *seconds,
                    const struct result *result);
json_t *cliffs_json(struct cliffs found, const struct result *result);
void cliffs_print(FILE *out, struct cliffs found, const struct result *result);
