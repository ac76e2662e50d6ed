/* The report of `audit`. */
#include "report/advice.h"
#include "report/audit_patterns.h"
#include "report/forecast.h"
#include "report/table.h"
#include "report/tiers.h"
#include "report/vitals.h"

static void add_vitals_json(json_t *root, const struct vitals *vitals) {
    json_object_set_new(root, "memory",
                        json_pack("{so so so}", "used_bytes", json_from_figure(vitals->used_memory),
                                  "max_bytes", json_from_figure(vitals->max_memory), "policy",
                                  json_from_text(vitals->policy)));
    json_object_set_new(root, "evictions",
                        json_pack("{so so}", "total", json_from_figure(vitals->evictions),
                                  "per_second", json_from_figure(vitals->evictions_per_second)));
    json_object_set_new(root, "hit_rate",
                        json_pack("{so so so}", "p10", json_from_figure(vitals->hit_rate_low),
                                  "p50", json_from_figure(vitals->hit_rate_median), "windows",
                                  json_from_count(vitals->windows)));
    json_object_set_new(
        root, "latency",
        json_pack("{so so so}", "p50", json_from_figure(vitals->latency_median), "max",
                  json_from_figure(vitals->latency_max), "commands",
                  slow_commands_json(vitals->slowest, vitals->slowest_count, "seconds")));
    json_object_set_new(root, "slow_log",
                        slow_commands_json(vitals->slow_log, vitals->slow_log_count, "seconds"));
}

static void add_audit_json(json_t *root, const struct result *result) {
    const struct audit_result *found = result->own;
    if (!found->is_done)
        return;
    json_object_set_new(root, "scanned", json_from_count(found->scanned));
    json_object_set_new(root, "no_ttl", json_from_count(found->no_ttl));
    json_object_set_new(root, "cliffs", cliffs_json(found->cliffs, found->cliff_count, result));
    json_object_set_new(root, "scale", json_from_figure(found->scale));
    json_object_set_new(root, "expiries", forecast_json(&result->expiries, result));
    audit_patterns_add_json(root, result);
    json_t *biggest = json_array(), *advice = json_array();
    for (size_t i = 0; i < found->biggest.count; i++)
        json_array_append_new(
            biggest, json_pack("{so so}", "key", json_from_bytes(ranked_key(&found->biggest.at[i])),
                               "bytes", json_from_count((uint64_t)found->biggest.at[i].score)));
    json_object_set_new(root, "biggest_keys", biggest);
    if (found->vitals.dump.file == NULL)
        add_vitals_json(root, &found->vitals);
    const struct all_advice all = advice_for(result);
    for (const struct advice *given = all.on; given < all.on + all.count; given++) {
        json_array_append_new(advice, advice_json(given));
    }
    json_object_set_new(root, "advice", advice);
    vitals_add_json(root, &found->vitals);
}

static void print_details(FILE *out, const struct audit_result *found) {
    struct table biggest = {.alignment = "lr", .is_optional = true};
    TABLE_ROW(&biggest, "biggest keys", "memory");
    for (size_t i = 0; i < found->biggest.count; i++)
        TABLE_ROW(&biggest, show_quoted(ranked_key(&found->biggest.at[i])).text,
                  show_size(found->biggest.at[i].score).text);
    table_print(&biggest, out);
    const struct vitals *vitals = &found->vitals;
    struct table slowest = {.alignment = "lrr", .is_optional = true};
    TABLE_ROW(&slowest, "slowest commands", "a call", "calls");
    for (const struct slow_command *command = vitals->slowest;
         command < vitals->slowest + vitals->slowest_count; command++)
        TABLE_ROW(&slowest, command->name, show_duration(command->seconds).text,
                  show_count(command->calls).text);
    table_print(&slowest, out);
}

static void print_audit(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct audit_result *found = result->own;
    if (!found->is_done)
        return;
    print_headline(
        out, report, "scanned %s%s", show_counted(found->scanned, "key").text,
        found->scale > 1
            ? show(" (1 in %.3g; findings and patterns are scaled up)", found->scale).text
            : "");
    struct table table = {.alignment = "ll"};
    TABLE_ROW(&table, "topic", "finding");
    const struct all_advice all = advice_for(result);
    for (const struct advice *given = all.on; given < all.on + all.count; given++) {
        advice_add_rows(&table, given->topic, given);
    }
    table_print(&table, out);
    vitals_print(out, &found->vitals);
    audit_patterns_print(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
    cliffs_print(out, found->cliffs, found->cliff_count, result);
    print_details(out, found);
}

const struct view audit_view = {.add_json = add_audit_json, .print = print_audit};
