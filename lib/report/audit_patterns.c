#include "report/audit_patterns.h"

#include "report/advice.h"
#include "report/forecast.h"
#include "report/table.h"

#include <math.h>

static json_t *figures_json(const struct audited_pattern *row) {
    json_t *types = json_object();
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        if (row->type_shares[i] > 0)
            json_object_set_new(types, audit_type_names[i], json_from_figure(row->type_shares[i]));
    return json_pack("{so so so so so s{so so}}", "keys", json_from_count(row->keys), "scanned",
                     json_from_count(row->scanned), "bytes", json_from_whole(row->bytes), "types",
                     types, "no_ttl", json_from_count(row->no_ttl), "ttl_seconds", "min",
                     json_from_figure(row->shortest_ttl), "max",
                     json_from_figure(row->longest_ttl));
}

static json_t *pattern_json(const struct audited_pattern *row, const struct result *result) {
    json_t *advice = json_array();
    const struct all_advice all = advice_for_pattern(result, row);
    for (size_t i = 0; i < all.count; i++)
        json_array_append_new(advice, advice_json(&all.on[i]));
    uint64_t cliff_keys = 0;
    for (size_t i = 0; i < row->cliff_count; i++)
        cliff_keys += row->cliffs[i].keys;
    json_t *object = json_pack("{so so}", "pattern", json_from_bytes(row->glob), "example",
                               json_from_bytes(row->example));
    json_object_update_new(object, figures_json(row));
    json_object_update_new(object, json_pack("{so so so so sb}", "peak_per_second",
                                             json_from_count(row->peak), "cliffs",
                                             cliffs_json(row->cliffs, row->cliff_count, result),
                                             "cliff_keys", json_from_count(cliff_keys), "advice",
                                             advice, "failed", row->is_over_limit));
    return object;
}

void audit_patterns_add_json(json_t *root, const struct result *result) {
    const struct census *census = &((const struct audit_result *)result->own)->census;
    json_t *patterns = json_array(), *others = figures_json(&census->others);
    for (size_t i = 0; i < census->listed_count; i++)
        json_array_append_new(patterns, pattern_json(&census->listed[i], result));
    json_object_set_new(root, "patterns", patterns);
    json_object_set_new(others, "count", json_from_count(census->other_count));
    json_object_set_new(root, "other_patterns", others);
}

static struct shown show_types(const struct audited_pattern *row) {
    struct shown types = {0};
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        if (row->type_shares[i] > 0)
            types = show("%s%s%s", types.text, types.text[0] ? ", " : "", audit_type_names[i]);
    return types.text[0] ? types : show("-");
}

static void add_row(struct table *table, const char *name, const struct audited_pattern *row,
                    const char *cliff) {
    TABLE_ROW(table, name, show_count(row->keys).text,
              isnan(row->bytes) ? "-" : show_size(row->bytes).text, show_types(row).text,
              show_count(row->no_ttl).text,
              isnan(row->shortest_ttl) ? "-"
                                       : show("%s to %s", show_duration(row->shortest_ttl).text,
                                              show_duration(row->longest_ttl).text)
                                             .text,
              cliff);
}

void audit_patterns_print(FILE *out, const struct result *result) {
    const struct census *census = &((const struct audit_result *)result->own)->census;
    if (census->listed_count == 0)
        return;
    struct table figures = {.alignment = "lrrlrlr"},
                 advice = {.alignment = "ll", .is_optional = true};
    TABLE_ROW(&figures, "pattern", "keys", "memory", "types", "no TTL", "TTLs", "largest cliff");
    TABLE_ROW(&advice, "pattern", "finding");
    for (const struct audited_pattern *row = census->listed;
         row < census->listed + census->listed_count; row++) {
        const struct shown name = show_quoted(row->glob);
        add_row(&figures, name.text, row,
                row->cliff_count > 0 ? show_count(row->cliffs[0].keys).text : "-");
        const struct all_advice all = advice_for_pattern(result, row);
        for (size_t i = 0; i < all.count; i++)
            advice_add_rows(&advice, name.text, &all.on[i]);
    }
    if (census->other_count > 0)
        add_row(&figures, show_counted(census->other_count, "other").text, &census->others, "");
    table_print(&figures, out);
    table_print(&advice, out);
}
