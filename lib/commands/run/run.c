#include "commands/run/run.h"

static bool command_run(struct session *session, struct error *err) {
    const struct options *options = session->options;
    const struct plan *plan = session->plan;
    if (plan_key_steps(plan) < plan->rollout.count &&
        (options->shard.count > 1 || options->tiers.count > 0))
        return failure(err, ERROR_PLAN,
                       "%s warms only part of the plan, so it cannot be used with traffic steps",
                       options->tiers.count > 0 ? "--tier" : "--shard");
    const struct rollout_rule rule = {plan->rollout.at,
                                      plan->rollout.count,
                                      plan_key_steps(plan),
                                      plan->gate,
                                      .scope = options->resume ? WRITE_RESUME : WRITE_ALL,
                                      .runs_check_hook = true};
    const bool ok = hooks_check(plan, err) && session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) &&
                    rollout_perform(session, &rule, session->result->own, err);
    session_settle(session);
    return ok;
}

const struct count_name run_counts[] = {
    {"written", COUNT_WRITTEN, SHOW_ALWAYS},
    {"kept", COUNT_KEPT, SHOW_UNLESS_ZERO},
    {"missing", COUNT_MISSING, SHOW_UNLESS_ZERO},
    {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
    {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
    {"markers", COUNT_MARKERS, SHOW_UNLESS_ZERO},
    {"changed", COUNT_CHANGED, SHOW_UNLESS_ZERO},
    {"removed", COUNT_REMOVED, SHOW_UNLESS_ZERO},
    {"invalidated", COUNT_INVALIDATED, SHOW_UNLESS_ZERO},
    {"unchecked", COUNT_UNCHECKED, SHOW_UNLESS_ZERO},
    {"expired", COUNT_EXPIRED, SHOW_UNLESS_ZERO},
    {"redis_keys", COUNT_REDIS_KEYS, SHOW_IN_JSON},
    {"bytes", COUNT_BYTES, SHOW_ALWAYS},
    {0},
};

static json_t *gate_json(const struct gate_check *check) {
    static const char *const verdicts[] = {"pass", "fail", "no_traffic"};
    if (!check->is_made)
        return json_null();
    const struct gate_reading *reading = &check->reading;
    const bool passed = check->objection == OBJECTION_NONE;
    json_t *gate = JSON_OBJECT(
        PAIR("verdict", verdicts[check->verdict]), PAIR("passed", passed),
        PAIR("hit_rate", check->hit_rate), PAIR("lookups", reading->lookups),
        PAIR("coverage", reading->coverage), PAIR("seconds", reading->seconds),
        PAIR("reason", passed ? NULL : check->reason.text),
        PAIR("used_bytes",
             reading->used_bytes > 0 ? json_from_whole(reading->used_bytes) : json_null()),
        PAIR("scope", reading->scope == SCOPE_PLAN ? "plan" : "server"));
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        JSON_ADD(gate, PAIR(health_name(figure), reading->health[figure]));
    return gate;
}

json_t *steps_json(const struct rollout_result *result, bool is_preview) {
    json_t *steps = json_array();
    FOR_EACH (step, result->steps, result->step_count) {
        const double percent = fmax(step->keys, step->traffic);
        json_t *object = JSON_OBJECT(
            PAIR(isnan(step->keys) ? "traffic_percent" : "keys_percent",
                 percent == floor(percent) ? json_from_whole(percent) : json_real(percent)),
            PAIR(is_preview ? "keys" : "written", step->written));
        if (!is_preview)
            JSON_ADD(object, PAIR("gate", gate_json(&step->gate)));
        json_array_append_new(steps, object);
    }
    return steps;
}

static json_t *memory_json(const struct result *result) {
    if (result->nodes == NULL)
        return json_null();
    json_t *nodes = json_array();
    FOR_EACH (node, result->nodes, result->node_count)
        JSON_APPEND(nodes, PAIR("address", node->address), PAIR("policy", node->policy),
                    PAIR("estimated_bytes", round(node->estimate)), PAIR("used_bytes", node->used),
                    PAIR("max_bytes", node->max));
    return JSON_OBJECT(PAIR("estimated_bytes", (uint64_t)result->memory_estimate),
                       PAIR("nodes", nodes));
}

void add_outlook_json(json_t *root, const struct result *result) {
    JSON_ADD(root, PAIR("expiries", forecast_json(&result->expiries, result)),
             PAIR("memory", memory_json(result)));
}

void add_rollout_json(json_t *root, const struct result *result) {
    const struct rollout_result *own = result->own;
    tiers_add_json(root, result, run_counts);
    JSON_ADD(root, PAIR("steps", steps_json(own, false)),
             PAIR("final_gate", gate_json(&own->final_gate)));
    add_outlook_json(root, result);
}

struct shown show_step(const struct step_result *step, size_t index) {
    return show("%zu: %g%% of %s", index + 1, fmax(step->keys, step->traffic),
                isnan(step->keys) ? "traffic" : "keys");
}

static struct shown show_measured(double share) {
    return isnan(share) ? show("-") : show_share(share);
}

static void add_step_row(struct table *table, const char *step, const struct gate_check *check,
                         const char *written) {
    if (!check->is_made)
        TABLE_ROW(table, step, "not reached", "", "", "", written);
    else
        TABLE_ROW(table, step,
                  check->objection != OBJECTION_NONE ? "BLOCKED"
                  : check->verdict == VERDICT_PASS   ? "pass"
                                                     : "pass, no traffic",
                  show_measured(check->hit_rate).text, show_count(check->reading.lookups).text,
                  show_measured(check->reading.coverage).text, written);
}

static void print_steps(FILE *out, const struct rollout_result *result) {
    const bool is_of_plan =
        result->step_count > 0 && result->steps[0].gate.reading.scope == SCOPE_PLAN;
    struct table table =
        TABLE("llrrrr", "step", "gate before it", is_of_plan ? "plan's hit rate" : "hit rate",
              "lookups", "coverage", "written");
    for (size_t i = 0; i < result->step_count; i++) {
        const struct step_result *step = &result->steps[i];
        add_step_row(&table, show_step(step, i).text, &step->gate,
                     isnan(step->keys) ? "" : show_count(step->written).text);
    }
    if (result->final_gate.is_made)
        add_step_row(&table, "end", &result->final_gate, "");
    table_print(&table, out);
}

void print_memory(FILE *out, const struct result *result) {
    if (result->nodes == NULL)
        return;
    struct table table =
        TABLE("lrrrrl", "memory on", "plan needs", "in use", "maxmemory", "free", "policy");
    if (result->node_count == 0)
        TABLE_ROW(&table, "any Redis", show_size(result->memory_estimate).text, "?", "?", "?", "?");
    FOR_EACH (node, result->nodes, result->node_count) {
        const char *no_limit = isnan(node->max) ? "?" : node->max == 0 ? "no limit" : NULL;
        TABLE_ROW(&table, node->address, show_size(node->estimate).text,
                  isnan(node->used) ? "?" : show_size(node->used).text,
                  no_limit ? no_limit : show_size(node->max).text,
                  no_limit ? no_limit : show_size(fmax(node->max - node->used, 0)).text,
                  node->policy);
    }
    table_print(&table, out);
}

static void print_run(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct rollout_result *own = result->own;
    const uint64_t written = result_totals(result).counts[COUNT_WRITTEN];
    if (result->plan == NULL)
        return;
    print_headline(out, report, "%s", show_written(written, urls_requested(result)).text);
    if (own->step_count == 0 && written == 0 && report->error != NULL)
        return;
    tiers_print(out, result, run_counts);
    print_steps(out, own);
    print_memory(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
}

const struct command_ops run_ops = {
    .perform = command_run,
    .view = {.add_json = add_rollout_json, .print = print_run},
    .result_size = sizeof(struct rollout_result),
};
