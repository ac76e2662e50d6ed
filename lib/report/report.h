/* A command's outcome as text or JSON. JUnit and metrics are made from the JSON. */
#pragma once

#include "base/text.h"
#include "plan/problems.h"
#include "session/result.h"

#include <jansson.h>
#include <stdio.h>

struct report;

/* What a command adds to the parts that all reports share. */
struct view {
    void (*add_json)(json_t *root, const struct result *result);
    void (*print)(FILE *out, const struct report *report);
    bool prints_data; /* its text is data for other tools, so --quiet still prints it */
};

extern const struct view check_view, preview_view, run_view, verify_view, refresh_view, follow_view,
    purge_view, learn_view, discover_view, audit_view, respread_view, drill_view;

struct report {
    const char *command;     /* NULL if the call named none */
    const struct view *view; /* NULL if the command never started */
    const struct result *result;
    const struct problems *problems;
    const struct error *error; /* NULL on success */
    int exit_code;
    double seconds;
};

const char *report_status(const struct report *report);
/* The caller owns the object. */
json_t *report_json(const struct report *report);
/* A JSON report in Prometheus's text format. Every metric is a gauge with no timestamp, as the
 * textfile collector and the Pushgateway want. */
void metrics_render(struct buffer *out, json_t *report, double unix_time);
/* A JSON report as JUnit XML: a case for each plan, tier, filter, gate and scenario, and one for
 * the command as a whole, so that every failure shows as a failed case. */
void junit_render(struct buffer *out, const json_t *report);

/* Text that is not UTF-8 is escaped. A NULL pointer gives JSON's null. */
json_t *json_from_bytes(struct slice bytes);
json_t *json_from_text(const char *text);
json_t *json_from_texts(const char *const *texts, size_t count);
/* Null for NAN. */
json_t *json_from_figure(double figure);
json_t *json_from_whole(double figure);
json_t *json_from_count(uint64_t count);
