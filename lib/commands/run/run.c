#include "commands/run/run.h"

#include "commands/outside.h"
#include "commands/run/hooks.h"
#include "compare/compare.h"
#include "report/forecast.h"
#include "source/query.h"

enum { MAX_REWRITES = 5 };

struct rollout {
    struct session *session;
    const struct rollout_rule *rule;
    struct rollout_result *result;
    struct sources sources;
    struct bloom_filters filters;
    struct writer writer;
    struct rollout_gate gate;
    struct outside outside; /* open only if a tier was edited since it last ran */
    size_t key_steps_done;
    size_t writing; /* the key step that was begun last */
    int rewrites;
    double traffic; /* the percentage that a hook was last asked for */
};

/* The current step has written the total so far, less what the earlier steps wrote. */
static void count_step(const struct rollout *rollout) {
    struct rollout_result *result = rollout->result;
    uint64_t written = result_totals(rollout->session->result).counts[COUNT_WRITTEN];
    for (size_t i = 0; i < rollout->rule->key_step_count && i < result->step_count; i++) {
        if (i >= rollout->writing)
            result->steps[i].written = written;
        written -= result->steps[i].written;
    }
}

static bool write_step(struct rollout *rollout, size_t index, struct error *err) {
    rollout->writing = index;
    if (!writer_write(&rollout->writer, rollout->result->steps[index].keys,
                      &rollout->gate.gauge.after, err))
        return false;
    count_step(rollout);
    return true;
}

/* Rows that were staged may be hours old, and the application's deletes of their keys long past. */
static bool stage_anew(struct sources *sources, struct error *err) {
    for (struct source *source = sources->at; source < sources->at + sources->count; source++) {
        if (source_knows_keys(source) || !(source->is_counted || source->row_count.is_taken))
            continue;
        query_rows_stop(source);
        source->row_count = (struct counted_rows){0};
        source->is_counted = false;
        if (!source_count(source, err))
            return false;
    }
    return true;
}

static bool rewrite(void *owner, struct error *err) {
    struct rollout *rollout = owner;
    struct session *session = rollout->session;
    if (rollout->key_steps_done == 0)
        return true;
    if (++rollout->rewrites > MAX_REWRITES)
        return failure(err, ERROR_TIMEOUT, "Redis restarted or failed over more than %d times",
                       MAX_REWRITES);
    session_warn(session,
                 "Redis restarted or failed over, and may have lost keys; writing them again");
    if (!stage_anew(&rollout->sources, err))
        return false;
    writer_rewind(&rollout->writer);
    rollout->writer.transfer.keeps_named_keys = rollout->outside.tiers != NULL;
    for (size_t i = 0; i < rollout->key_steps_done; i++)
        if (!write_step(rollout, i, err))
            return false;
    return true;
}

/* Only a step after which the gate will ask for a rise of the hit rate is sampled. */
static bool write_sampled_step(struct rollout *rollout, size_t index, struct error *err) {
    struct session *session = rollout->session;
    const struct step *steps = rollout->rule->steps;
    if (isnan(rollout->rule->gate.min_hit_rate) || index + 1 == rollout->rule->key_step_count)
        return write_step(rollout, index, err);
    uint64_t total;
    return transfer_count(&rollout->writer.transfer, &total, err) &&
           new_keys_begin_step(&rollout->gate.new_keys, session, &rollout->sources,
                               index > 0 ? steps[index - 1].keys : 0, steps[index].keys, err) &&
           write_step(rollout, index, err) &&
           new_keys_end_step(&rollout->gate.new_keys, session, err);
}

static enum step_needs needs_of(const struct rollout_rule *rule) {
    return rule->key_step_count == 1        ? STEPS_NEED_NOTHING
           : isnan(rule->gate.min_hit_rate) ? STEPS_NEED_COUNT
                                            : STEPS_NEED_KEYS;
}

/* After the first gate, which may wait, and which also shields the database from these reads. */
static bool check_before_writing(struct rollout *rollout, struct error *err) {
    struct session *session = rollout->session;
    const struct observation *latest = &rollout->gate.gauge.after;
    if (!room_check_known(session, latest, err) ||
        !compare_sources(&rollout->sources, session, err) ||
        !compare_judge(&rollout->sources, session, err))
        return false;
    for (size_t i = 0; i < rollout->sources.count && rollout->outside.tiers == NULL; i++)
        if (session->result->tiers[i].was_edited && !session->redis_settings.proxy)
            outside_open(&rollout->outside, &rollout->writer.transfer);
    return writer_prepare(&rollout->writer, rollout->rule->is_known_to_fit ? NULL : latest,
                          needs_of(rollout->rule), err);
}

static bool do_key_step(struct rollout *rollout, size_t index, struct error *err) {
    const struct rollout_result *result = rollout->result;
    if (index == 0 && !check_before_writing(rollout, err))
        return false;
    if (!write_sampled_step(rollout, index, err) ||
        !other_shards_tell_done(&rollout->gate.others, index, err))
        return false;
    rollout->key_steps_done = index + 1;
    log_line(rollout->gate.log_level, "step %zu of %zu: wrote %s, to reach %g%% of the plan",
             index + 1, rollout->rule->step_count,
             show_counted(result->steps[index].written, "key").text, result->steps[index].keys);
    return true;
}

static bool do_traffic_step(struct rollout *rollout, size_t index, struct error *err) {
    const struct rollout_rule *rule = rollout->rule;
    rollout->gate.context.traffic_began = true;
    rollout->traffic = rule->steps[index].traffic;
    log_line(LOG_INFO, "step %zu of %zu: letting in %g%% of traffic", index + 1, rule->step_count,
             rollout->traffic);
    return hook_shift_traffic(rollout->session, rollout->traffic, err);
}

static bool do_steps(struct rollout *rollout, struct error *err) {
    struct session *session = rollout->session;
    const struct rollout_rule *rule = rollout->rule;
    struct rollout_result *result = rollout->result;
    if (result->steps == NULL)
        result->steps =
            arena_allocate(&session->result->arena, rule->step_count, sizeof *result->steps);
    for (size_t i = 0; i < rule->step_count; i++) {
        const struct step *step = &rule->steps[i];
        struct step_result *done = &result->steps[result->step_count++];
        *done = (struct step_result){.keys = step->keys, .traffic = step->traffic};
        if (!rollout_gate_pass(&rollout->gate, i, &done->gate, &done->is_checked, err) ||
            !(step_is_traffic(step) ? do_traffic_step : do_key_step)(rollout, i, err))
            return false;
        if (step->pause > 0)
            log_line(LOG_INFO, "pausing for %s", show_duration(step->pause).text);
        if (!loop_sleep(&session->loop, step->pause, err))
            return false;
    }
    return rollout_gate_pass(&rollout->gate, rule->step_count, &result->final_gate,
                             &result->has_final_gate, err) &&
           (rollout->gate.context.awaits_shards || other_shards_clear(&rollout->gate.others, err));
}

bool rollout_perform(struct session *session, const struct rollout_rule *rule,
                     struct rollout_result *result, struct error *err) {
    struct rollout rollout = {session, rule, .result = result};
    rollout.gate =
        (struct rollout_gate){session,
                              rule,
                              &rollout.sources,
                              &rollout.writer,
                              rewrite,
                              &rollout,
                              .log_level = scope_is_refresh(rule->scope) ? LOG_DEBUG : LOG_INFO,
                              .known_losses = redis_losses(session->redis)};
    result->step_count = 0;
    result->has_final_gate = false;
    const bool is_locked = sources_open(&rollout.sources, session, err) &&
                           bloom_filters_open(&rollout.filters, session, err) &&
                           session_lock(session, err);
    const bool ok = is_locked &&
                    writer_open(&rollout.writer, session, &rollout.sources, rollout.filters,
                                (struct write_options){rule->scope, .ignores_max_bad_rows =
                                                                        rule->ignores_max_bad_rows},
                                err) &&
                    rollout_gate_open(&rollout.gate, err) && do_steps(&rollout, err) &&
                    writer_judge_shortage(&rollout.writer, err) &&
                    (rollout.outside.tiers == NULL || outside_warn(&rollout.outside, err));
    const bool is_refused = !ok && session->options->every > 0 &&
                            err->kind == (is_locked ? ERROR_BLOCKED : ERROR_LOCKED);
    if (!ok && !(is_refused && redis_drain(session->redis, err)))
        session_settle(session);
    transfer_plan_unread(&rollout.writer.transfer);
    count_step(&rollout);
    if (rollout.writer.throttle.has_blocked) {
        result->final_gate = rollout.writer.throttle.last_check;
        result->has_final_gate = true;
    }
    rollout_gate_close(&rollout.gate);
    outside_close(&rollout.outside);
    writer_close(&rollout.writer);
    sources_free(&rollout.sources);
    bloom_filters_free(&rollout.filters);
    if (!ok && rollout.gate.context.traffic_began)
        hook_abort(session, rollout.traffic);
    return ok;
}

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
    json_object_set_new(gate, "used_bytes",
                        reading->used_bytes > 0 ? json_from_whole(reading->used_bytes)
                                                : json_null());
    json_object_set_new(gate, "scope",
                        json_string(reading->scope == SCOPE_PLAN ? "plan" : "server"));
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        json_object_set_new(gate, health_name(figure), json_from_figure(reading->health[figure]));
    return gate;
}

json_t *steps_json(const struct rollout_result *result, bool is_preview) {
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
    FOR_EACH (node, result->nodes, result->node_count)
        json_array_append_new(nodes, json_pack("{so so so so so}", "address",
                                               json_from_text(node->address), "policy",
                                               json_from_text(node->policy), "estimated_bytes",
                                               json_from_figure(round(node->estimate)),
                                               "used_bytes", json_from_figure(node->used),
                                               "max_bytes", json_from_figure(node->max)));
    return json_pack("{so so}", "estimated_bytes",
                     json_from_count((uint64_t)result->memory_estimate), "nodes", nodes);
}

void add_outlook_json(json_t *root, const struct result *result) {
    json_object_set_new(root, "expiries", forecast_json(&result->expiries, result));
    json_object_set_new(root, "memory", memory_json(result));
}

void add_rollout_json(json_t *root, const struct result *result, const struct rollout_result *own) {
    tiers_add_json(root, result, run_counts);
    json_object_set_new(root, "steps", steps_json(own, false));
    json_object_set_new(root, "final_gate", gate_json(&own->final_gate, own->has_final_gate));
    add_outlook_json(root, result);
}

static void add_run_json(json_t *root, const struct result *result) {
    add_rollout_json(root, result, result->own);
}

struct shown show_step(const struct step_result *step, size_t index) {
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

void print_memory(FILE *out, const struct result *result) {
    if (result->nodes == NULL)
        return;
    struct table table = {.alignment = "lrrrrl"};
    TABLE_ROW(&table, "memory on", "plan needs", "in use", "maxmemory", "free", "policy");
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
    uint64_t urls = 0;
    FOR_EACH (tier, result->tiers, result->tier_count)
        urls += tier->requests.is_set ? tier->tally.counts[COUNT_WRITTEN] : 0;
    const struct shown wrote = show("wrote %s", show_counted(written - urls, "key").text),
                       requested = show("requested %s", show_counted(urls, "URL").text);
    print_headline(out, report, "%s%s%s", urls == 0 || written > urls ? wrote.text : "",
                   urls > 0 && written > urls ? " and " : "", urls > 0 ? requested.text : "");
    if (own->step_count == 0 && written == 0 && report->error != NULL)
        return;
    tiers_print(out, result, run_counts);
    print_steps(out, own);
    print_memory(out, result);
    forecast_print(out, "expire in", &result->expiries, result);
}

const struct command_ops run_ops = {
    .perform = command_run,
    .view = {.add_json = add_run_json, .print = print_run},
    .result_size = sizeof(struct rollout_result),
};
