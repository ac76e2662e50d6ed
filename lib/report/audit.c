/* The reports of `audit` and `respread`. */
#include "report/advice.h"
#include "report/forecast.h"
#include "report/table.h"
#include "report/tiers.h"

#include <math.h>

static void add_scan_json(json_t *root, const struct result *result) {
    const struct keyspace *found = &result->keyspace;
    json_t *cliffs = json_array();
    for (const struct cliff *cliff = found->cliffs; cliff < found->cliffs + found->cliff_count;
         cliff++)
        json_array_append_new(
            cliffs,
            json_pack("{ss sI sI so so}", "at", show_moment(cliff->start).text, "in_seconds",
                      (json_int_t)(cliff->start - (int64_t)result->expiries_from), "seconds",
                      (json_int_t)cliff->seconds, "keys", json_from_count(cliff->keys),
                      "peak_per_second", json_from_count(cliff->peak)));
    json_object_set_new(root, "scanned", json_from_count(found->scanned));
    json_object_set_new(root, "no_ttl", json_from_count(found->no_ttl));
    json_object_set_new(root, "cliffs", cliffs);
}

static json_t *commands_json(const struct slow_command *commands, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list,
                              json_pack("{so so so}", "command", json_from_text(commands[i].name),
                                        "seconds", json_from_figure(commands[i].seconds), "calls",
                                        json_from_count(commands[i].calls)));
    return list;
}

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
    json_object_set_new(root, "latency",
                        json_pack("{so so so}", "p50", json_from_figure(vitals->latency_median),
                                  "max", json_from_figure(vitals->latency_max), "commands",
                                  commands_json(vitals->slowest, vitals->slowest_count)));
    json_object_set_new(root, "slow_log", commands_json(vitals->slow_log, vitals->slow_log_count));
}

static void add_audit_json(json_t *root, const struct report *report) {
    const struct result *result = report->result;
    const struct keyspace *found = &result->keyspace;
    if (!found->is_done)
        return;
    add_scan_json(root, result);
    json_object_set_new(root, "scale", json_from_figure(found->scale));
    json_object_set_new(root, "expiries", forecast_json(&result->expiries, result));
    json_t *biggest = json_array(), *advice = json_array();
    for (size_t i = 0; i < found->ranking.count; i++)
        json_array_append_new(
            biggest, json_pack("{so so}", "key", json_from_bytes(ranked_key(&found->ranking.at[i])),
                               "bytes", json_from_count((uint64_t)found->ranking.at[i].score)));
    json_object_set_new(root, "biggest_keys", biggest);
    add_vitals_json(root, &found->vitals);
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        const struct advice given = advice_on(topic, result);
        json_array_append_new(advice, json_pack("{ss so so}", "topic", given.topic, "finding",
                                                json_from_text(given.finding.text), "advice",
                                                json_from_text(given.action)));
    }
    json_object_set_new(root, "advice", advice);
}

static void print_cliffs(FILE *out, const struct result *result) {
    const struct keyspace *found = &result->keyspace;
    if (found->cliff_count == 0)
        return;
    struct table table = {.alignment = "rlrrr"};
    TABLE_ROW(&table, "cliff in", "at", "keys", "over", "peak a second");
    for (const struct cliff *cliff = found->cliffs; cliff < found->cliffs + found->cliff_count;
         cliff++)
        TABLE_ROW(&table,
                  show_duration(fmax((double)cliff->start - floor(result->expiries_from), 0)).text,
                  show_moment(cliff->start).text, show_count(cliff->keys).text,
                  show_duration((double)cliff->seconds).text, show_count(cliff->peak).text);
    table_print(&table, out);
}

static void print_details(FILE *out, const struct keyspace *found) {
    struct table biggest = {.alignment = "lr"}, slowest = {.alignment = "lrr"};
    if (found->ranking.count > 0) {
        TABLE_ROW(&biggest, "biggest keys", "memory");
        for (size_t i = 0; i < found->ranking.count; i++)
            TABLE_ROW(&biggest, show_quoted(ranked_key(&found->ranking.at[i])).text,
                      show_size(found->ranking.at[i].score).text);
        table_print(&biggest, out);
    }
    const struct vitals *vitals = &found->vitals;
    if (vitals->slowest_count > 0) {
        TABLE_ROW(&slowest, "slowest commands", "a call", "calls");
        for (const struct slow_command *command = vitals->slowest;
             command < vitals->slowest + vitals->slowest_count; command++)
            TABLE_ROW(&slowest, command->name, show_duration(command->seconds).text,
                      show_count(command->calls).text);
        table_print(&slowest, out);
    }
}

static void print_audit(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct keyspace *found = &result->keyspace;
    if (!found->is_done)
        return;
    print_headline(out, report,
                   show("scanned %s%s", show_counted(found->scanned, "key").text,
                        found->scale > 1
                            ? show(" (1 in %.3g; the tables count these alone)", found->scale).text
                            : "")
                       .text);
    struct table table = {.alignment = "ll"};
    TABLE_ROW(&table, "topic", "finding");
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        const struct advice given = advice_on(topic, result);
        TABLE_ROW(&table, given.topic, given.finding.text);
        if (given.action != NULL)
            TABLE_ROW(&table, "", show("advice: %s", given.action).text);
    }
    table_print(&table, out);
    forecast_print(out, "expire in", &result->expiries, result);
    print_cliffs(out, result);
    print_details(out, found);
}

static void add_respread_json(json_t *root, const struct report *report) {
    const struct result *result = report->result;
    add_scan_json(root, result);
    json_object_set_new(root, "applied", json_boolean(result->is_applied));
    json_object_set_new(root, "lengthened", json_from_count(result->keyspace.lengthened));
    json_object_set_new(root, "before", forecast_json(&result->expiries, result));
    json_object_set_new(root, "after", forecast_json(&result->keyspace.after, result));
}

static void print_respread(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct keyspace *found = &result->keyspace;
    if (!found->is_done && found->lengthened == 0)
        return;
    print_headline(out, report,
                   show("%s the TTL of %s (%s more have none)",
                        result->is_applied ? "lengthened" : "would lengthen",
                        show_counted(found->lengthened, "key").text, show_count(found->no_ttl).text)
                       .text);
    print_cliffs(out, result);
    forecast_print(out, "before: expire in", &result->expiries, result);
    forecast_print(out, "after: expire in", &found->after, result);
    if (!result->is_applied)
        fputs("\nNothing was changed. Add --yes to do it.\n", out);
}

const struct view audit_view = {.add_json = add_audit_json, .print = print_audit};
const struct view respread_view = {.add_json = add_respread_json, .print = print_respread};
