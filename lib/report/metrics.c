/* Renders a JSON report as Prometheus metrics. Each metric is one row of a table. */
#include "report/report.h"

enum metric_scope {
    OF_REPORT,
    OF_TIERS,
    OF_STEPS,
    OF_GATES,
    OF_FILTERS,
    OF_SCENARIOS,
    OF_PATTERNS,
    OF_PRIMARIES,
    OF_REREADS
};

/* Where `field` has several names, each gives samples with that name as their `outcome` label. */
static const struct metric {
    const char *name;
    enum metric_scope scope;
    const char *section, *field;
    const char *help;
} metrics[] = {
    {"success", OF_REPORT, NULL, "success", "1 if the command exited 0."},
    {"exit_code", OF_REPORT, NULL, "exit_code", "The command's exit code."},
    {"duration_seconds", OF_REPORT, NULL, "seconds", "How long the command took."},
    {"last_run_timestamp_seconds", OF_REPORT, NULL, "now", "When this was written."},
    {"last_success_timestamp_seconds", OF_REPORT, NULL, "succeeded_at",
     "The same, if it went well."},
    {"proved", OF_REPORT, NULL, "is_proved",
     "1 if the application's keys have proved every tier that was compared."},
    {"passes", OF_REPORT, NULL, "passes", "The passes that refresh has made."},
    {"evicted_keys", OF_REPORT, NULL, "evicted", "Keys that Redis evicted during the job."},
    {"peak_expiries_per_second", OF_REPORT, "expiries", "peak_per_second",
     "The most keys that expire in one second."},
    {"estimated_memory_bytes", OF_REPORT, "memory", "estimated_bytes",
     "Redis memory that the plan needs."},
    {"scanned_keys", OF_REPORT, NULL, "scanned", "Keys that a scan looked at."},
    {"keys_without_ttl", OF_REPORT, NULL, "no_ttl", "Scanned keys that never expire."},
    {"matched_keys", OF_REPORT, NULL, "matched", "Keys that purge --match found."},
    {"removed_keys", OF_REPORT, NULL, "removed", "Those that it removed or set to expire."},
    {"follow_ready", OF_REPORT, "stream", "ready", "1 while follow is warm and has caught up."},
    {"follow_lag_seconds", OF_REPORT, "stream", "lag_seconds",
     "How long the oldest change has waited."},
    {"follow_wal_held_bytes", OF_REPORT, "stream", "wal_held_bytes",
     "The WAL that the slot holds."},
    {"follow_changes", OF_REPORT, "stream", "changes", "Changed rows that have arrived."},
    {"follow_reconnects", OF_REPORT, "stream", "reconnects",
     "How often the stream has reconnected."},
    {"follow_repairs", OF_REPORT, "repairs", "count", "Comparisons of the whole plan."},
    {"follow_rereads", OF_REREADS, NULL, "count", "How often a whole tier was read again."},
    {"follow_reread_seconds", OF_REREADS, NULL, "seconds", "How long those reads took in all."},
    {"follow_reread_cause", OF_REREADS, NULL, "cause",
     "1, with the latest read's cause as a label."},
    {"follow_reread_watch", OF_REREADS, NULL, "watch",
     "1, with a watch that would avoid it as a label."},
    {"fragmentation_ratio", OF_PRIMARIES, "fragmentation", "ratio",
     "Resident memory over memory in use."},
    {"replicas_online", OF_PRIMARIES, "replication", "online", "Each primary's online replicas."},
    {"snapshot_failed", OF_PRIMARIES, "persistence", "snapshot_failed",
     "1 if the last snapshot failed."},
    {"memory_growth_alarm", OF_PRIMARIES, "growth", "alarm",
     "1 if memory grows by over 20% an hour."},
    {"pattern_keys", OF_PATTERNS, NULL, "keys", "Keys of each pattern."},
    {"pattern_memory_bytes", OF_PATTERNS, NULL, "bytes", "The memory that those keys take."},
    {"pattern_keys_without_ttl", OF_PATTERNS, NULL, "no_ttl", "Those of them that never expire."},
    {"pattern_cliff_keys", OF_PATTERNS, NULL, "cliff_keys",
     "Those of them that expire in a cliff."},
    {"tier_keys", OF_TIERS, NULL,
     "planned written kept missing duplicate bad pending markers changed invalidated unchecked "
     "expired checked absent different wrong_type no_ttl keys removed repeated",
     "Keys of each tier, by what became of them."},
    {"tier_value_bytes", OF_TIERS, NULL, "bytes", "The size of each tier's values."},
    {"tier_compare", OF_TIERS, "compare", "finding",
     "1, with what the comparison found as a label."},
    {"tier_compared_keys", OF_TIERS, "compare", "sampled", "Keys behind that finding."},
    {"gate_passed", OF_GATES, NULL, "passed", "1 if the gate let the rollout go on."},
    {"gate_hit_ratio", OF_GATES, NULL, "hit_rate", "The live hit rate at each gate."},
    {"gate_lookups", OF_GATES, NULL, "lookups", "Lookups behind that hit rate."},
    {"gate_coverage_ratio", OF_GATES, NULL, "coverage",
     "The share of this run's keys that Redis held."},
    {"forecast_reads", OF_REPORT, "forecast", "reads", "Reads in the capture."},
    {"forecast_plan_reads", OF_REPORT, "forecast", "plan_reads",
     "Reads in the capture that fit the plan's templates."},
    {"forecast_step_hit_ratio", OF_STEPS, "forecast", "share_of_all_reads",
     "The share of all reads that would be served after each step."},
    {"forecast_step_plan_hit_ratio", OF_STEPS, "forecast", "share_of_plan_reads",
     "The share of the plan's reads that would be served after each step."},
    {"forecast_tier_hit_ratio", OF_TIERS, "forecast", "share_of_all_reads",
     "The share of all reads that each tier would serve."},
    {"forecast_tier_plan_hit_ratio", OF_TIERS, "forecast", "share_of_plan_reads",
     "The share of the plan's reads that each tier would serve."},
    {"filter_items", OF_FILTERS, NULL, "items", "Ids in each Bloom filter."},
    {"drill_unprotected_db_queries", OF_SCENARIOS, "unprotected", "db_queries",
     "Database queries with no protection."},
    {"drill_protected_db_queries", OF_SCENARIOS, "protected", "db_queries",
     "Database queries with the plan's protection."},
};

struct metrics_page {
    struct buffer *out;
    const json_t *report;
    const char *described; /* the metric whose HELP was written last */
    const char *field;     /* the one of the metric's that is being written */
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
                       const char *label, const char *label_value) {
    const json_t *value = json_object_get(
        metric->section ? json_object_get(object, metric->section) : object, page->field);
    if (!json_is_number(value) && !json_is_boolean(value) && !json_is_string(value))
        return;
    struct buffer *out = page->out;
    if (page->described != metric->name)
        buffer_printf(out, "# HELP preheat_%s %s\n# TYPE preheat_%s gauge\n", metric->name,
                      metric->help, metric->name);
    page->described = metric->name;
    buffer_printf(out, "preheat_%s", metric->name);
    add_label(out, '{', "command", json_string_value(json_object_get(page->report, "command")));
    add_label(out, ',', "plan", json_string_value(json_object_get(page->report, "plan")));
    const json_t *shard = json_object_get(json_object_get(page->report, "shard"), "index");
    if (shard != NULL)
        add_label(out, ',', "shard", show("%.0f", json_number_value(shard)).text);
    if (label != NULL)
        add_label(out, ',', label, label_value);
    if (strchr(metric->field, ' ') != NULL)
        add_label(out, ',', "outcome", page->field);
    if (json_is_string(value))
        add_label(out, ',', metric->field, json_string_value(value));
    buffer_printf(out, "} %.15g\n",
                  json_is_true(value) || json_is_string(value) ? 1 : json_number_value(value));
}

static void add_metric(struct metrics_page *page, const struct metric *metric) {
    static const struct {
        const char *list, *label, *name_field;
    } scopes[] = {[OF_TIERS] = {"tiers", "tier", "name"},
                  [OF_REREADS] = {"rereads", "tier", "name"},
                  [OF_STEPS] = {"steps", "step", NULL},
                  [OF_GATES] = {"steps", "gate", NULL},
                  [OF_FILTERS] = {"blooms", "filter", "key"},
                  [OF_PATTERNS] = {"patterns", "pattern", "pattern"},
                  [OF_PRIMARIES] = {"primaries", "primary", "address"},
                  [OF_SCENARIOS] = {"scenarios", "scenario", "name"}};
    if (metric->scope == OF_REPORT) {
        add_sample(page, metric, page->report, NULL, NULL);
        return;
    }
    /* Labels must be few. Only audit limits its list of patterns, and it has other_patterns. */
    if (metric->scope == OF_PATTERNS && json_object_get(page->report, "other_patterns") == NULL)
        return;
    const json_t *list = json_object_get(page->report, scopes[metric->scope].list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *part = json_array_get(list, i);
        const char *name_field = scopes[metric->scope].name_field; /* NULL for parts with numbers */
        add_sample(page, metric, metric->scope == OF_GATES ? json_object_get(part, "gate") : part,
                   scopes[metric->scope].label,
                   name_field != NULL ? json_string_value(json_object_get(part, name_field))
                                      : show("%zu", i + 1).text);
    }
    if (metric->scope == OF_GATES)
        add_sample(page, metric, json_object_get(page->report, "final_gate"), "gate", "final");
}

void metrics_render(struct buffer *out, json_t *report, double unix_time) {
    json_t *extended = json_copy(report);
    JSON_ADD(extended,
             PAIR("success", json_boolean(json_is_null(json_object_get(report, "error")))),
             PAIR("now", json_integer((json_int_t)unix_time)));
    const char *proof = json_string_value(json_object_get(report, "proof"));
    if (proof != NULL)
        JSON_ADD(extended, PAIR("is_proved", (bool)(strcmp(proof, "proved") == 0)));
    if (json_is_null(json_object_get(report, "error")) &&
        !json_is_false(json_object_get(json_object_get(report, "stream"), "ready")))
        JSON_ADD(extended, PAIR("succeeded_at", json_integer((json_int_t)unix_time)));
    struct metrics_page page = {.out = out, .report = extended};
    SCOPED(arena) arena = {0};
    FOR_EACH (metric, metrics, LENGTH(metrics)) {
        for (struct slice fields = slice_of(metric->field); fields.length > 0;) {
            page.field = arena_slice(&arena, slice_split(&fields, ' ')).data;
            add_metric(&page, metric);
        }
    }
    json_decref(extended);
}
