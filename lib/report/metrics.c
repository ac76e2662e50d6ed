/* Renders a JSON report as Prometheus metrics. Each metric is one row of a table. */
#include "base/clock.h"
#include "report/report.h"

/* A list in the report whose parts each give samples. Those with no `name_field` are numbered. */
static const struct metric_scope {
    const char *list, *label, *name_field;
} OF_REPORT[] = {{0}}, OF_TIERS[] = {{"tiers", "tier", "name"}},
  OF_REREADS[] = {{"rereads", "tier", "name"}}, OF_STEPS[] = {{"steps", "step", NULL}},
  OF_GATES[] = {{"steps", "gate", NULL}}, OF_FILTERS[] = {{"blooms", "filter", "key"}},
  OF_PATTERNS[] = {{"patterns", "pattern", "pattern"}},
  OF_PRIMARIES[] = {{"primaries", "primary", "address"}},
  OF_SCENARIOS[] = {{"scenarios", "scenario", "name"}};

/* Where `field` has several names, each gives samples with that name as their `outcome` label. */
static const struct metric {
    const char *name;
    const struct metric_scope *scope;
    const char *field;
    const char *help;
} metrics[] = {
    {"success", OF_REPORT, "success", "1 if the command exited 0."},
    {"exit_code", OF_REPORT, "exit_code", "The command's exit code."},
    {"duration_seconds", OF_REPORT, "seconds", "How long the command took."},
    {"last_run_timestamp_seconds", OF_REPORT, "now", "When this was written."},
    {"last_success_timestamp_seconds", OF_REPORT, "succeeded_at", "The same, if it went well."},
    {"proved", OF_REPORT, "is_proved",
     "1 if the application's keys have proved every tier that was compared."},
    {"passes", OF_REPORT, "passes", "The passes that refresh has made."},
    {"evicted_keys", OF_REPORT, "evicted", "Keys that Redis evicted during the job."},
    {"peak_expiries_per_second", OF_REPORT, "expiries.peak_per_second",
     "The most keys that expire in one second."},
    {"estimated_memory_bytes", OF_REPORT, "memory.estimated_bytes",
     "Redis memory that the plan needs."},
    {"scanned_keys", OF_REPORT, "scanned", "Keys that a scan looked at."},
    {"keys_without_ttl", OF_REPORT, "no_ttl", "Scanned keys that never expire."},
    {"matched_keys", OF_REPORT, "matched", "Keys that purge --match found."},
    {"removed_keys", OF_REPORT, "removed", "Those that it removed or set to expire."},
    {"follow_ready", OF_REPORT, "stream.ready", "1 while follow is warm and has caught up."},
    {"follow_lag_seconds", OF_REPORT, "stream.lag_seconds",
     "How long the oldest change has waited."},
    {"follow_wal_held_bytes", OF_REPORT, "stream.wal_held_bytes", "The WAL that the slot holds."},
    {"follow_changes", OF_REPORT, "stream.changes", "Changed rows that have arrived."},
    {"follow_reconnects", OF_REPORT, "stream.reconnects", "How often the stream has reconnected."},
    {"follow_repairs", OF_REPORT, "repairs.count", "Comparisons of the whole plan."},
    {"follow_rereads", OF_REREADS, "count", "How often a whole tier was read again."},
    {"follow_reread_seconds", OF_REREADS, "seconds", "How long those reads took in all."},
    {"follow_reread_cause", OF_REREADS, "cause", "1, with the latest read's cause as a label."},
    {"follow_reread_watch", OF_REREADS, "watch", "1, with a watch that would avoid it as a label."},
    {"fragmentation_ratio", OF_PRIMARIES, "fragmentation.ratio",
     "Resident memory over memory in use."},
    {"replicas_online", OF_PRIMARIES, "replication.online", "Each primary's online replicas."},
    {"snapshot_failed", OF_PRIMARIES, "persistence.snapshot_failed",
     "1 if the last snapshot failed."},
    {"memory_growth_alarm", OF_PRIMARIES, "growth.alarm", "1 if memory grows by over 20% an hour."},
    {"pattern_keys", OF_PATTERNS, "keys", "Keys of each pattern."},
    {"pattern_memory_bytes", OF_PATTERNS, "bytes", "The memory that those keys take."},
    {"pattern_keys_without_ttl", OF_PATTERNS, "no_ttl", "Those of them that never expire."},
    {"pattern_cliff_keys", OF_PATTERNS, "cliff_keys", "Those of them that expire in a cliff."},
    {"tier_keys", OF_TIERS,
     "planned written kept missing duplicate bad pending markers changed invalidated unchecked "
     "expired checked absent different wrong_type no_ttl keys removed repeated",
     "Keys of each tier, by what became of them."},
    {"tier_value_bytes", OF_TIERS, "bytes", "The size of each tier's values."},
    {"tier_compare", OF_TIERS, "compare.finding", "1, with what the comparison found as a label."},
    {"tier_compared_keys", OF_TIERS, "compare.sampled", "Keys behind that finding."},
    {"gate_passed", OF_GATES, "passed", "1 if the gate let the rollout go on."},
    {"gate_hit_ratio", OF_GATES, "hit_rate", "The live hit rate at each gate."},
    {"gate_lookups", OF_GATES, "lookups", "Lookups behind that hit rate."},
    {"gate_coverage_ratio", OF_GATES, "coverage", "The share of this run's keys that Redis held."},
    {"forecast_reads", OF_REPORT, "forecast.reads", "Reads in the capture."},
    {"forecast_plan_reads", OF_REPORT, "forecast.plan_reads",
     "Reads in the capture that fit the plan's templates."},
    {"forecast_step_hit_ratio", OF_STEPS, "forecast.share_of_all_reads",
     "The share of all reads that would be served after each step."},
    {"forecast_step_plan_hit_ratio", OF_STEPS, "forecast.share_of_plan_reads",
     "The share of the plan's reads that would be served after each step."},
    {"forecast_tier_hit_ratio", OF_TIERS, "forecast.share_of_all_reads",
     "The share of all reads that each tier would serve."},
    {"forecast_tier_plan_hit_ratio", OF_TIERS, "forecast.share_of_plan_reads",
     "The share of the plan's reads that each tier would serve."},
    {"filter_items", OF_FILTERS, "items", "Ids in each Bloom filter."},
    {"drill_unprotected_db_queries", OF_SCENARIOS, "unprotected.db_queries",
     "Database queries with no protection."},
    {"drill_protected_db_queries", OF_SCENARIOS, "protected.db_queries",
     "Database queries with the plan's protection."},
};

struct metrics_page {
    struct buffer *out;
    const json_t *report;
    const char *described; /* the metric whose HELP was written last */
    struct shown field;    /* the one of the metric's that is being written */
};

static void add_label(struct buffer *out, char before, const char *name, const char *value) {
    buffer_printf(out, "%c%s=\"", before, name);
    for (; value != NULL && *value != '\0'; value++) {
        if (strchr("\\\"\n", *value) != NULL)
            buffer_add_char(out, '\\');
        buffer_add(out, *value == '\n' ? LITERAL("n") : (struct slice){value, 1});
    }
    buffer_add_char(out, '"');
}

static void add_sample(struct metrics_page *page, const struct metric *metric, const json_t *object,
                       const char *part_name) {
    const json_t *value = json_at(object, page->field.text);
    if (!json_is_number(value) && !json_is_boolean(value) && !json_is_string(value))
        return;
    struct buffer *out = page->out;
    if (page->described != metric->name)
        buffer_printf(out, "# HELP preheat_%s %s\n# TYPE preheat_%s gauge\n", metric->name,
                      metric->help, metric->name);
    page->described = metric->name;
    buffer_printf(out, "preheat_%s", metric->name);
    add_label(out, '{', "command", json_text_at(page->report, "command"));
    add_label(out, ',', "plan", json_text_at(page->report, "plan"));
    if (json_at(page->report, "shard") != NULL)
        add_label(out, ',', "shard",
                  show("%.0f", json_figure_at(page->report, "shard.index")).text);
    if (metric->scope != OF_REPORT)
        add_label(out, ',', metric->scope->label, part_name);
    if (strchr(metric->field, ' ') != NULL)
        add_label(out, ',', "outcome", page->field.text);
    const char *dot = strrchr(metric->field, '.');
    if (json_is_string(value))
        add_label(out, ',', dot != NULL ? dot + 1 : metric->field, json_string_value(value));
    buffer_printf(out, "} %.15g\n",
                  json_is_true(value) || json_is_string(value) ? 1 : json_number_value(value));
}

static void add_metric(struct metrics_page *page, const struct metric *metric) {
    const struct metric_scope *scope = metric->scope;
    if (scope == OF_REPORT)
        add_sample(page, metric, page->report, NULL);
    /* Labels must be few. Only audit limits its list of patterns, and it has other_patterns. */
    if (scope == OF_REPORT ||
        (scope == OF_PATTERNS && json_at(page->report, "other_patterns") == NULL))
        return;
    const json_t *list = json_at(page->report, scope->list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *part = json_array_get(list, i);
        add_sample(page, metric, scope == OF_GATES ? json_at(part, "gate") : part,
                   scope->name_field != NULL ? json_text_at(part, scope->name_field)
                                             : show("%zu", i + 1).text);
    }
    if (scope == OF_GATES)
        add_sample(page, metric, json_at(page->report, "final_gate"), "final");
}

void metrics_render(struct buffer *out, const json_t *report) {
    const bool went_well = json_text_at(report, "error") == NULL;
    const int64_t now = (int64_t)clock_unix();
    json_auto_t *extended =
        JSON_ADD(json_deep_copy(report), PAIR("success", went_well), PAIR("now", now));
    if (json_at(report, "proof") != NULL)
        JSON_ADD(extended, PAIR("is_proved", json_says(report, "proof", "proved")));
    if (went_well && !json_is_false(json_at(report, "stream.ready")))
        JSON_ADD(extended, PAIR("succeeded_at", now));
    struct metrics_page page = {.out = out, .report = extended};
    FOR_EACH (metric, metrics, LENGTH(metrics)) {
        FOR_EACH_PART (field, slice_of(metric->field), ' ') {
            page.field = show("%.*s", (int)field.length, field.data);
            add_metric(&page, metric);
        }
    }
}
