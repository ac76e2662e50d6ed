/* The report of `respread`. */
#include "commands/respread.h"
#include "report/forecast.h"
#include "report/tiers.h"

static void add_json(json_t *root, const struct result *result) {
    const struct respread_result *found = result->own;
    json_object_set_new(root, "scanned", json_from_count(found->scanned));
    json_object_set_new(root, "no_ttl", json_from_count(found->no_ttl));
    json_object_set_new(root, "cliffs", cliffs_json(found->cliffs, found->cliff_count, result));
    json_object_set_new(root, "applied", json_boolean(found->is_applied));
    json_object_set_new(root, "shortened", json_from_count(found->lengthens ? 0 : found->changed));
    json_object_set_new(root, "lengthened", json_from_count(found->lengthens ? found->changed : 0));
    json_object_set_new(root, "before", forecast_json(&result->expiries, result));
    json_object_set_new(root, "after", forecast_json(&found->after, result));
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct respread_result *found = result->own;
    if (!found->is_done && found->changed == 0)
        return;
    print_headline(out, report, "%s%s%s the TTL of %s (%s more have none)",
                   found->is_applied ? "" : "would ", found->lengthens ? "lengthen" : "shorten",
                   found->is_applied ? "ed" : "", show_counted(found->changed, "key").text,
                   show_count(found->no_ttl).text);
    cliffs_print(out, found->cliffs, found->cliff_count, result);
    forecast_print(out, "before: expire in", &result->expiries, result);
    forecast_print(out, "after: expire in", &found->after, result);
    if (found->changed + found->no_ttl == 0)
        fputs("No key matches. The pattern is for the whole key, with any prefix.\n", out);
    else if (!found->is_applied)
        fputs("\nNothing was changed. Add --yes to do it.\n", out);
}

const struct view respread_view = {.add_json = add_json, .print = print};
