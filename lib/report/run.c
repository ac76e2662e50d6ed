/* The reports of `run`, `refresh` and `preview`. */
#include "commands/refresh.h"
#include "report/forecast.h"
#include "report/table.h"
#include "report/tiers.h"
#include "report/traffic.h"

#include <math.h>

static const struct count_name run_counts[] = {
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

static const struct count_name preview_counts[] = {
    {"keys", COUNT_WRITTEN, SHOW_ALWAYS},
    {"missing", COUNT_MISSING, SHOW_UNLESS_ZERO},
    {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
    {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
    {"markers", COUNT_MARKERS, SHOW_UNLESS_ZERO},
    {"redis_keys", COUNT_REDIS_KEYS, SHOW_IN_JSON},
    {"bytes", COUNT_BYTES, SHOW_ALWAYS},
    {0},
};

static const char *const verdict_names[] = {"pass", "fail", "no_traffic"};

static json_t *gate_json(const struct gate_check *check, bool is_checked) {
    if (!is_checked)
        return json_null();
    const struct gate_reading *reading = &check->reading;
    json_t *gate = json_pack(
        "{ss sb so so so so so}", "verdict", verdict_names[check->verdict], "passed",
        check->objection == OBJECTION_NONE, "hit_rate", json_from_figure(check->hit_rate),
        "lookups", json_from_count(reading->lookups), "coverage",
        json_from_figure(reading->coverage), "seconds", json_from_figure(reading->seconds),
        "reason", json_from_text(check->objection != OBJECTION_NONE ? check->reason.text : NULL));
    json_object_set_new(gate, "scope",
                        json_string(reading->scope == SCOPE_PLAN ? "plan" : "server"));
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        json_object_set_new(gate, health_name(figure), json_from_figure(reading->health[figure]));
    return gate;
}

static json_t *steps_json(const struct rollout_result *result, bool is_preview) {
    json_t *steps = json_array();
    for (size_t i = 0; i < result->step_count; i++) {
        const struct step_result *step = &result->steps[i];
        const double percent = fmax(step->keys, step->traffic);
        json_t *object = json_pack(
            "{so so}", isnan(step->keys) ? "traffic_percent" : "keys_percent",
            percent == floor(percent) ? json_integer((json_int_t)percent) : json_real(percent),
            is_preview ? "keys" : "written", json_from_count(step->written));
        if (!is_preview)
            json_object_set_new(object, "gate", gate_json(&step->gate, step->is_checked));
        json_array_append_new(steps, object);
    }
    return steps;
}

static json_t *memory_json(const struct result *result) {
    if (result->nodes == NULL)
        return json_null();
    json_t *nodes = json_array();
    for (const struct node_memory *node = result->nodes; node < result->nodes + result->node_count;
         node++)
        json_array_append_new(nodes, json_pack("{so so so so so}", "address",
                                               json_from_text(node->address), "policy",
                                               json_from_text(node->policy), "estimated_bytes",
                                               json_from_figure(round(node->estimate)),
                                               "used_bytes", json_from_figure(node->used),
                                               "max_bytes", json_from_figure(node->max)));
    return json_pack("{so so}", "estimated_bytes",
                     json_from_count((uint64_t)result->memory_estimate), "nodes", nodes);
}

static void add_outlook_json(json_t *root, const struct result *result) {
    json_object_set_new(root, "expiries", forecast_json(&result->expiries, result));
    json_object_set_new(root, "memory", memory_json(result));
}

static void add_rollout_json(json_t *root, const struct result *result,
                             const struct rollout_result *own) {
    tiers_add_json(root, result, run_counts);
    json_object_set_new(root, "steps", steps_json(own, false));
    json_object_set_new(root, "final_gate", gate_json(&own->final_gate, own->has_final_gate));
    add_outlook_json(root, result);
}

static void add_run_json(json_t *root, const struct result *result) {
    add_rollout_json(root, result, result->own);
}

static void add_refresh_json(json_t *root, const struct result *result) {
    const struct refresh_result *own = result->own;
    add_rollout_json(root, result, &own->last_pass);
    json_object_set_new(root, "passes", json_from_count(own->passes));
    json_object_set_new(root, "written_in_all_passes", json_from_count(own->written_in_all_passes));
    json_object_set_new(root, "changed_in_all_passes", json_from_count(own->changed_in_all_passes));
    json_object_set_new(root, "removed_in_all_passes", json_from_count(own->removed_in_all_passes));
}

static void add_preview_json(json_t *root, const struct result *result) {
    tiers_add_json(root, result, preview_counts);
    for (size_t i = 0; i < result->tier_count; i++) {
        json_t *samples = json_array();
        for (size_t j = 0; j < result->tiers[i].example_count; j++) {
            const struct example *example = &result->tiers[i].examples[j];
            json_array_append_new(
                samples, json_pack("{so so so sb so}", "key", json_from_bytes(example->key),
                                   "value", json_from_bytes(example->value), "decoded",
                                   example->decoded.data != NULL ? json_from_bytes(example->decoded)
                                                                 : json_null(),
                                   "value_is_cut", false, "ttl",
                                   example->ttl > 0 ? json_integer(example->ttl) : json_null()));
        }
        json_object_set_new(json_array_get(json_object_get(root, "tiers"), i), "samples", samples);
    }
    json_object_set_new(root, "steps", steps_json(result->own, true));
    traffic_add_json(root, result->own);
    add_outlook_json(root, result);
}

static struct shown show_step(const struct step_result *step, size_t index) {
    return show("%zu: %g%% of %s", index + 1, fmax(step->keys, step->traffic),
                isnan(step->keys) ? "traffic" : "keys");
}

static struct shown show_measured(double share) {
    return isnan(share) ? show("-") : show_share(share);
}

static void add_step_row(struct table *table, const char *step, const struct gate_check *check,
                         bool is_checked, const char *written) {
    if (!is_checked)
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
    struct table table = {.alignment = "llrrrr", .is_optional = true};
    const bool is_of_plan =
        result->step_count > 0 && result->steps[0].gate.reading.scope == SCOPE_PLAN;
    TABLE_ROW(&table, "step", "gate before it", is_of_plan ? "plan's hit rate" : "hit rate",
              "lookups", "coverage", "written");
    for (size_t i = 0; i < result->step_count; i++) {
        const struct step_result *step = &result->steps[i];
        add_step_row(&table, show_step(step, i).text, &step->gate, step->is_checked,
                     isnan(step->keys) ? "" : show_count(step->written).text);
    }
    if (result->has_final_gate)
        add_step_row(&table, "end", &result->final_gate, true, "");
    table_print(&table, out);
}

static void print_memory(FILE *out, const struct result *result) {
    if (result->nodes == NULL)
        return;
    struct table table = {.alignment = "lrrrrl"};
    TABLE_ROW(&table, "memory on", "plan needs", "in use", "maxmemory", "free", "policy");
    if (result->node_count == 0)
        TABLE_ROW(&table, "any Redis", show_size(result->memory_estimate).text, "?", "?", "?", "?");
    for (const struct node_memory *node = result->nodes; node < result->nodes + result->node_count;
         node++) {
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
    print_headline(out, report, "wrote %s", show_counted(written, "key").text);
    if (own->step_count == 0 && written == 0 && report->error != NULL)
        return;
    tiers_print(out, result, run_counts);
    print_steps(out, own);
    print_memory(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
}

static void print_refresh(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct refresh_result *own = result->own;
    if (result->plan == NULL)
        return;
    print_headline(
        out, report, "wrote %s%s%s", show_counted(own->written_in_all_passes, "key").text,
        own->removed_in_all_passes > 0
            ? show(" and removed %s", show_count(own->removed_in_all_passes).text).text
            : "",
        own->passes > 1 ? show(" over %s passes", show_count(own->passes).text).text : "");
    tiers_print(out, result, run_counts);
}

static struct shown show_ttl(const struct example *example) {
    return example->ttl > 0 ? show_duration((double)example->ttl) : show("none");
}

static void print_whole_example(FILE *out, const struct example *example) {
    struct buffer value = {0};
    text_add_printable(&value, example->decoded.data != NULL ? example->decoded : example->value);
    fprintf(out, "\n%s, TTL %s\n  %s\n", show_quoted(example->key).text, show_ttl(example).text,
            buffer_text(&value));
    buffer_free(&value);
}

static void add_example_row(struct table *table, const struct example *example) {
    enum { SHOWN_BYTES = 100 };
    const struct slice whole = example->is_encoded ? example->decoded : example->value,
                       start = text_prefix(whole, SHOWN_BYTES);
    struct buffer value = {0};
    text_add_printable(&value, start);
    buffer_add(&value, start.length < whole.length ? LITERAL("...") : LITERAL(""));
    TABLE_ROW(table, show_quoted(example->key).text, show_ttl(example).text, buffer_text(&value));
    buffer_free(&value);
}

static void print_examples(FILE *out, const struct result *result) {
    struct table table = {.alignment = "lrl", .is_optional = true};
    TABLE_ROW(&table, "sample key", "TTL", "value");
    for (size_t i = 0; i < result->tier_count; i++) {
        for (size_t j = 0; j < result->tiers[i].example_count; j++) {
            const struct example *example = &result->tiers[i].examples[j];
            if (example->is_shown_whole)
                print_whole_example(out, example);
            else
                add_example_row(&table, example);
        }
    }
    table_print(&table, out);
}

static void print_preview(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct rollout_result *own = result->own;
    if (own->step_count == 0)
        return;
    print_headline(out, report, "wrote nothing; found %s to write",
                   show_counted(result_totals(result).counts[COUNT_WRITTEN], "key").text);
    tiers_print(out, result, preview_counts);
    struct table steps = {.alignment = "lr"};
    TABLE_ROW(&steps, "step", "keys");
    for (size_t i = 0; i < own->step_count; i++)
        TABLE_ROW(&steps, show_step(&own->steps[i], i).text,
                  isnan(own->steps[i].keys) ? "" : show_count(own->steps[i].written).text);
    table_print(&steps, out);
    traffic_print(out, own, result);
    print_examples(out, result);
    print_memory(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
}

const struct view run_view = {.add_json = add_run_json, .print = print_run};
const struct view preview_view = {.add_json = add_preview_json, .print = print_preview};
const struct view refresh_view = {.add_json = add_refresh_json, .print = print_refresh};
