#include "report/traffic.h"

#include "commands/preview_traffic.h"
#include "report/table.h"

#include <math.h>

static double share_of(uint64_t part, uint64_t whole) {
    return whole > 0 ? (double)part / (double)whole : (double)NAN;
}

static json_t *served_json(const struct traffic_forecast *forecast, uint64_t served) {
    return json_pack("{so so so}", "served", json_from_count(served), "share_of_all_reads",
                     json_from_figure(share_of(served, forecast->reads)), "share_of_plan_reads",
                     json_from_figure(share_of(served, forecast->plan_reads)));
}

static void add_to_each(json_t *list, const struct traffic_forecast *forecast,
                        const uint64_t *served) {
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_set_new(json_array_get(list, i), "forecast", served_json(forecast, served[i]));
}

void traffic_add_json(json_t *root, const struct rollout_result *own) {
    const struct traffic_forecast *forecast = own->forecast;
    if (forecast == NULL)
        return;
    add_to_each(json_object_get(root, "steps"), forecast, forecast->served_after_step);
    add_to_each(json_object_get(root, "tiers"), forecast, forecast->served_by_tier);
    json_t *whole = served_json(forecast, forecast->served), *patterns = json_array();
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {{"database", forecast->database},
                  {"reads", forecast->reads},
                  {"plan_reads", forecast->plan_reads},
                  {"marker_reads", forecast->by_markers},
                  {"filter_reads", forecast->by_filters},
                  {"other_database_reads", forecast->of_other_databases},
                  {"other_shard_reads", forecast->of_other_shards}};
    for (size_t i = 0; i < LENGTH(counts); i++)
        json_object_set_new(whole, counts[i].name, json_from_count(counts[i].count));
    for (const struct cold_pattern *cold = forecast->cold;
         cold < forecast->cold + forecast->cold_count; cold++)
        json_array_append_new(patterns,
                              json_pack("{so so so so}", "pattern", json_from_bytes(cold->glob),
                                        "reads", json_from_count(cold->reads), "share_of_all_reads",
                                        json_from_figure(share_of(cold->reads, forecast->reads)),
                                        "plan_reads", json_from_count(cold->plan_reads)));
    json_object_set_new(whole, "cold_patterns", patterns);
    json_object_set_new(root, "forecast", whole);
}

static void add_served_row(struct table *table, const struct traffic_forecast *forecast,
                           const char *name, uint64_t served) {
    TABLE_ROW(
        table, name, show_count(served).text, show_share(share_of(served, forecast->reads)).text,
        forecast->plan_reads > 0 ? show_share(share_of(served, forecast->plan_reads)).text : "-");
}

static void print_cold_patterns(FILE *out, const struct traffic_forecast *forecast) {
    struct table table = {.alignment = "lrrl", .is_optional = true};
    TABLE_ROW(&table, "left cold", "reads", "of all reads", "why");
    for (const struct cold_pattern *cold = forecast->cold;
         cold < forecast->cold + forecast->cold_count; cold++)
        TABLE_ROW(&table, show_quoted(cold->glob).text, show_count(cold->reads).text,
                  show_share(share_of(cold->reads, forecast->reads)).text,
                  cold->plan_reads == 0 ? "no tier has such keys"
                  : cold->plan_reads == cold->reads
                      ? "not among the tier's keys"
                      : "some fit a tier, and are not among its keys");
    table_print(&table, out);
}

static void print_part(FILE *out, const char *words, uint64_t reads) {
    if (reads > 0)
        print_line(out, "  %s: %s", words, show_count(reads).text);
}

void traffic_print(FILE *out, const struct rollout_result *own, const struct result *result) {
    const struct traffic_forecast *forecast = own->forecast;
    if (forecast == NULL)
        return;
    fputc('\n', out);
    print_line(out, "The capture has %s.", show_counted(forecast->reads, "read").text);
    print_part(out, show("of the plan's templates, in database %u", forecast->database).text,
               forecast->plan_reads);
    print_part(out, "of those, served by a marker", forecast->by_markers);
    print_part(out, "of those, left to other shards", forecast->of_other_shards);
    print_part(out, "of the plan's Bloom filters", forecast->by_filters);
    print_part(out, "in other databases", forecast->of_other_databases);
    struct table table = {.alignment = "lrrr"};
    TABLE_ROW(&table, "would serve", "reads", "of all reads", "of the plan's");
    for (size_t i = 0; i < own->step_count && !isnan(own->steps[i].keys); i++)
        add_served_row(&table, forecast,
                       show("after step %zu: %g%% of keys", i + 1, own->steps[i].keys).text,
                       forecast->served_after_step[i]);
    for (size_t i = 0; i < result->tier_count; i++)
        add_served_row(&table, forecast, show("tier %s", result->tiers[i].name).text,
                       forecast->served_by_tier[i]);
    table_print(&table, out);
    print_cold_patterns(out, forecast);
}
