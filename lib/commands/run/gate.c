#include "commands/run/gate.h"

#include "commands/run/hooks.h"

/* Whether most keys of the steps so far were there already. */
static bool new_keys_are_few(const struct new_keys *new_keys) {
    return new_keys->found > 0 && new_keys->found >= new_keys->added;
}

static const double RECHECK_INTERVAL = 0.5, CLEAR_RISE = 0.05;

static bool judge_once(struct rollout_gate *gate, bool over_window, struct gate_check *check,
                       struct error *err) {
    struct session *session = gate->session;
    const struct gate_rule *rule = &gate->rule->gate;
    struct gate_reading reading;
    for (;;) {
        if (!gauge_read(&gate->gauge, over_window, &reading, err))
            return false;
        if (redis_losses(session->redis) == gate->known_losses)
            break;
        gate->known_losses = redis_losses(session->redis);
        if (!gate->rewrite(gate->owner, err))
            return false;
    }
    /* What the application looked up for the job's own requests is no live traffic. */
    uint64_t requests = 0;
    FOR_EACH (tier, session->result->tiers, session->result->tier_count)
        requests += tier->requests.sent;
    if (!over_window && requests > gate->known_requests)
        reading.hits = reading.lookups = 0;
    gate->known_requests = requests;
    *check = gate_judge(rule, &gate->context, &reading);
    if (check->objection == OBJECTION_COVERAGE && gate->gauge.worst_tier != NULL)
        check->reason = show("tier %s: %s", show_quoted(slice_of(gate->gauge.worst_tier)).text,
                             check->reason.text);
    if (check->objection != OBJECTION_COVERAGE && gate->gauge.was_flushed &&
        rule->min_coverage > 0) {
        check->verdict = VERDICT_FAIL;
        check->objection = OBJECTION_COVERAGE;
        check->reason =
            show("coverage is not whole: Redis was flushed after this run began to write");
    }
    return true;
}

static bool block(const struct rollout_gate *gate, const struct gate_check *check,
                  size_t before_step, struct error *err) {
    const struct session *session = gate->session;
    const struct shown written =
        show_counted(result_totals(session->result).counts[COUNT_WRITTEN], "key");
    const struct buffer *example = &gate->writer->example;
    error_set(err, ERROR_BLOCKED, "blocked %s: %s",
              before_step < gate->rule->step_count ? show("before step %zu", before_step + 1).text
                                                   : "after the last step",
              check->reason.text);
    if (check->objection == OBJECTION_HIT_RATE && gate->rule->gate.scope == SCOPE_SERVER &&
        check->hit_rate >= gate->context.baseline + CLEAR_RISE) {
        const struct shown cold = cold_keys_find(gate->session, &gate->gauge.after);
        return failure_hint(err,
                            "the plan raised the hit rate from %s, and %s%s; add those to the "
                            "plan, or set gate: {scope: plan}. What was written stays: %s",
                            show_share(gate->context.baseline).text,
                            cold.text[0] != '\0' ? "the application still misses "
                                                 : "the misses are of keys that it does not have",
                            cold.text, written.text);
    }
    if (check->objection == OBJECTION_HIT_RATE && example->length > 0)
        return failure_hint(err,
                            "does the application read keys like %s? What was written stays: %s",
                            show_quoted(buffer_slice(example)).text, written.text);
    if (check->objection == OBJECTION_HOOK)
        return failure_hint(
            err,
            "hooks.check failed the gate; gate.wait keeps asking it. What was written stays: %s",
            written.text);
    if (check->objection == OBJECTION_OTHER_KEYS)
        return failure_hint(
            err, "check each tier's key and prefix. If the application is not running yet, "
                 "set gate.on_no_traffic: pass");
    if (check->objection == OBJECTION_COVERAGE)
        return failure_hint(err, "look for evictions, a flush or mass deletions; this run wrote %s",
                            written.text);
    return failure_hint(
        err, "gate.wait keeps measuring until the limits are met. What was written stays: %s",
        written.text);
}

static void warn_of_allowances(const struct rollout_gate *gate, const struct gate_check *check) {
    struct session *session = gate->session;
    const struct gate_context *context = &gate->context;
    if (gate_blames_deletes(&gate->rule->gate, &check->reading))
        session_warn(session,
                     "coverage is %s. Redis was not flushed and has evicted nothing, so the "
                     "application has deleted these keys; set gate.min_coverage to fail on that",
                     show_share(check->reading.coverage).text);
    if (gate_sees_only_other_keys(&gate->rule->gate, &check->reading))
        session_warn(session, "no client reads the plan's keys; they read %s",
                     check->reading.other_patterns.text);
    const double floor =
        fmax(context->step_floor,
             context->moment == ALL_KEYS_WRITTEN ? gate->rule->gate.min_hit_rate : (double)NAN);
    if (context->awaits_shards && check->hit_rate < floor)
        session_skip_check(session, "min_hit_rate: other shards have yet to finish, and the last "
                                    "of them will check it");
}

/* Call it before measuring: the whole window must come after the other shards' writes. */
static bool ask_other_shards(struct rollout_gate *gate, size_t before_step, struct error *err) {
    uint64_t done = gate->others.count;
    if (before_step > 0 && !other_shards_count_done(&gate->others, before_step - 1, &done, err))
        return false;
    gate->context.other_shards = gate->others.count;
    gate->context.awaits_shards = done < gate->others.count;
    return true;
}

bool rollout_gate_pass(struct rollout_gate *gate, size_t before_step, struct gate_check *check,
                       bool *is_checked, struct error *err) {
    struct session *session = gate->session;
    const struct rollout_rule *rule = gate->rule;
    struct gate_context *context = &gate->context;
    context->moment = before_step == 0                     ? BEFORE_FIRST_STEP
                      : before_step < rule->key_step_count ? BEFORE_KEY_STEP
                                                           : ALL_KEYS_WRITTEN;
    context->step_floor = before_step > 0 ? rule->steps[before_step - 1].min_hit_rate : (double)NAN;
    context->has_traffic_steps = rule->key_step_count < rule->step_count;
    context->was_warm = gate->began_late || new_keys_are_few(&gate->new_keys);
    if (!ask_other_shards(gate, before_step, err))
        return false;
    const bool over_window = gate_needs_window(&rule->gate, context);
    if (over_window)
        log_line(LOG_INFO, "gate: measuring %s for %s (gate.window)",
                 gate_needs_hit_rate(&rule->gate, context) ? "the live hit rate"
                                                           : "the servers' load",
                 show_duration(rule->gate.window).text);
    for (const double give_up_at = clock_now() + rule->gate.wait;;) {
        if (!judge_once(gate, over_window, check, err))
            return false;
        if (rule->runs_check_hook && !hook_judge_gate(session, before_step, check, err))
            return false;
        if (redis_losses(session->redis) != gate->known_losses)
            continue; /* Redis lost its keys while the hook ran */
        *is_checked = true;
        if (check->objection == OBJECTION_NONE)
            break;
        if (check->objection == OBJECTION_COVERAGE ||
            clock_now() >= give_up_at) /* lost keys do not come back */
            return block(gate, check, before_step, err);
        if (over_window)
            log_line(LOG_INFO, "gate: %s; waiting", check->reason.text);
        else if (!loop_sleep(&session->loop, fmin(RECHECK_INTERVAL, give_up_at - clock_now()), err))
            return false;
    }
    warn_of_allowances(gate, check);
    if (isnan(context->baseline)) {
        uint64_t done;
        if (!other_shards_count_done(&gate->others, 0, &done, err))
            return false;
        context->baseline = check->hit_rate;
        gate->began_late = done > 0;
    }
    if (!isnan(check->hit_rate))
        log_line(gate->log_level, "gate: live hit rate %s", show_share(check->hit_rate).text);
    else if (gate_needs_hit_rate(&rule->gate, context))
        log_line(
            gate->log_level,
            "gate: too little traffic to judge the hit rate (%s, and min_lookups is %s); going on",
            show_counted(check->reading.lookups, "lookup").text,
            show_count(rule->gate.min_lookups).text);
    return true;
}

/* The gauge and the other shards are asked for the hit rate only if some gate will judge it. */
bool rollout_gate_open(struct rollout_gate *gate, struct error *err) {
    const struct rollout_rule *rule = gate->rule;
    struct gate_context strictest = {.step_floor = NAN,
                                     .traffic_began = rule->key_step_count < rule->step_count};
    for (size_t i = 0; i < rule->step_count; i++)
        strictest.step_floor = fmax(strictest.step_floor, rule->steps[i].min_hit_rate);
    gate->context.baseline = NAN;
    return gauge_open(&gate->gauge, gate->session, gate->sources, &gate->writer->coverage,
                      &rule->gate, gate_needs_hit_rate(&rule->gate, &strictest), err) &&
           (isnan(fmax(strictest.step_floor, rule->gate.min_hit_rate)) ||
            other_shards_open(&gate->others, gate->session, gate->sources, err));
}

void rollout_gate_close(struct rollout_gate *gate) {
    key_sample_free(&gate->new_keys.sample);
    gauge_close(&gate->gauge);
}
