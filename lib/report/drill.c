/* The report of `drill`. */
#include "drill/drill.h"
#include "report/table.h"
#include "report/tiers.h"

#include <math.h>

static json_t *run_json(const struct drill_run *run) {
    return json_pack(
        "{so so so so so so so so so so}", "db_queries", json_from_count(run->db_queries),
        "worst_second_db_queries", json_from_count(run->worst_second), "hit_rate",
        json_from_figure(run->hit_rate), "p50_ms", json_from_figure(run->p50 * 1000), "p99_ms",
        json_from_figure(run->p99 * 1000), "reads", json_from_count(run->reads), "redis_reads",
        json_from_count(run->redis_reads), "busiest_key_reads",
        json_from_count(run->busiest_key_reads), "turned_away", json_from_count(run->turned_away),
        "unanswered", json_from_count(run->unanswered));
}

static void add_json(json_t *root, const struct result *result) {
    const struct drill_result *own = result->own;
    json_t *scenarios = json_array();
    for (size_t i = 0; i < own->scenario_count; i++) {
        const struct scenario_result *scenario = &own->scenarios[i];
        json_array_append_new(
            scenarios,
            json_pack("{ss sb so so so so so}", "name", scenario->name, "failed", scenario->failed,
                      "unprotected", run_json(&scenario->unprotected), "protected",
                      run_json(&scenario->protected), "protections",
                      json_from_texts(scenario->protections, scenario->protection_count), "assumed",
                      json_from_texts(scenario->assumed, scenario->assumed_count), "advice",
                      json_from_texts(scenario->advice, scenario->advice_count)));
    }
    json_object_set_new(root, "scenarios", scenarios);
    json_object_set_new(root, "warm_up_queries", json_from_count(own->warm_up_queries));
}

static void add_counts(struct table *table, const char *label, uint64_t unprotected,
                       uint64_t protected) {
    TABLE_ROW(table, label, show_count(unprotected).text, show_count(protected).text);
}

static void add_figures(struct table *table, const char *label, struct shown (*shown)(double),
                        double unprotected, double protected) {
    TABLE_ROW(table, label, isnan(unprotected) ? "-" : shown(unprotected).text,
              isnan(protected) ? "-" : shown(protected).text);
}

static void print_scenario(FILE *out, const struct scenario_result *scenario) {
    const struct drill_run *without = &scenario->unprotected, *with = &scenario->protected;
    struct table table = {.alignment = "lrr"};
    TABLE_ROW(&table, scenario->name, "unprotected", "protected");
    add_counts(&table, "reads", without->reads, with->reads);
    add_counts(&table, "database queries", without->db_queries, with->db_queries);
    add_counts(&table, "  in the worst second", without->worst_second, with->worst_second);
    add_figures(&table, "hit rate", show_share, without->hit_rate, with->hit_rate);
    add_figures(&table, "p50 latency", show_duration, without->p50, with->p50);
    add_figures(&table, "p99 latency", show_duration, without->p99, with->p99);
    if (strcmp(scenario->name, "hot-key") == 0) {
        add_counts(&table, "Redis reads", without->redis_reads, with->redis_reads);
        add_counts(&table, "  of the busiest key", without->busiest_key_reads,
                   with->busiest_key_reads);
    }
    if (with->turned_away > 0)
        add_counts(&table, "turned away", without->turned_away, with->turned_away);
    if (without->unanswered + with->unanswered > 0)
        add_counts(&table, "unanswered", without->unanswered, with->unanswered);
    table_print(&table, out);
    fputs(scenario->protection_count > 0 ? "  protected by "
                                         : "  the plan has no protection for this",
          out);
    for (size_t i = 0; i < scenario->protection_count; i++)
        fprintf(out, "%s%s", i > 0 ? ", " : "", scenario->protections[i]);
    fputc('\n', out);
    for (size_t i = 0; i < scenario->assumed_count; i++)
        print_line(out, "  assumed of your application: %s", scenario->assumed[i]);
    for (size_t i = 0; i < scenario->advice_count; i++)
        print_line(out, "  not in the plan: %s", scenario->advice[i]);
}

static void print(FILE *out, const struct report *report) {
    const struct drill_result *result = report->result->own;
    if (result->scenario_count > 0)
        print_headline(out, report, "played %s",
                       show_counted(result->scenario_count, "scenario").text);
    for (size_t i = 0; i < result->scenario_count; i++)
        print_scenario(out, &result->scenarios[i]);
}

const struct view drill_view = {.add_json = add_json, .print = print};
