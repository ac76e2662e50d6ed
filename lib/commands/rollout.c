#include "commands/rollout.h"

#include "base/log.h"
#include "gate/gauge.h"
#include "gate/hooks.h"
#include "gate/new_keys.h"
#include "gate/other_shards.h"
#include "infer/compare.h"
#include "write/dry_run.h"

enum { MAX_REWRITES = 5 };
static const double RECHECK_INTERVAL = 0.5;

struct rollout {
    struct session *session;
    const struct rollout_rule *rule;
    struct rollout_result *result;
    struct sources sources;
    struct bloom_filters filters;
    struct writer writer;
    struct gauge gauge;
    struct gate_context context;
    struct new_keys new_keys;
    struct other_shards others;
    bool began_late; /* another shard had finished a step when the baseline was taken */
    size_t key_steps_done;
    size_t writing; /* the key step that was begun last */
    uint64_t known_losses;
    int rewrites;
    double traffic;           /* the percentage that a hook was last asked for */
    enum log_level log_level; /* of the lines that tell its progress */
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
    if (!writer_write(&rollout->writer, rollout->result->steps[index].keys, &rollout->gauge.after,
                      err))
        return false;
    count_step(rollout);
    return true;
}

/* Rows that were staged may be hours old, and the application's deletes of their keys long past. */
static bool stage_anew(struct sources *sources, struct error *err) {
    for (struct source *source = sources->at; source < sources->at + sources->count; source++) {
        if (source->kind->has_entries || !source->is_counted)
            continue;
        source->is_counted = false;
        if (!source_count(source, err))
            return false;
    }
    return true;
}

static bool rewrite(struct rollout *rollout, struct error *err) {
    struct session *session = rollout->session;
    rollout->known_losses = redis_losses(session->redis);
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
    for (size_t i = 0; i < rollout->key_steps_done; i++)
        if (!write_step(rollout, i, err))
            return false;
    return true;
}

static bool judge_once(struct rollout *rollout, bool over_window, struct gate_check *check,
                       struct error *err) {
    struct session *session = rollout->session;
    const struct gate_rule *rule = &rollout->rule->gate;
    struct gate_reading reading;
    for (;;) {
        if (!gauge_read(&rollout->gauge, over_window, &reading, err))
            return false;
        if (redis_losses(session->redis) == rollout->known_losses)
            break;
        if (!rewrite(rollout, err))
            return false;
    }
    *check = gate_judge(rule, &rollout->context, &reading);
    if (check->objection == OBJECTION_COVERAGE && rollout->gauge.worst_tier != NULL)
        check->reason = show("tier %s: %s", show_quoted(slice_of(rollout->gauge.worst_tier)).text,
                             check->reason.text);
    if (check->objection != OBJECTION_COVERAGE && rollout->gauge.was_flushed &&
        rule->min_coverage > 0) {
        check->verdict = VERDICT_FAIL;
        check->objection = OBJECTION_COVERAGE;
        check->reason =
            show("coverage is not whole: Redis was flushed after this run began to write");
    }
    return true;
}

static bool block(const struct rollout *rollout, const struct gate_check *check, size_t before_step,
                  struct error *err) {
    const struct session *session = rollout->session;
    const struct shown written =
        show_counted(result_totals(session->result).counts[COUNT_WRITTEN], "key");
    const struct buffer *example = &rollout->writer.example;
    error_set(err, ERROR_BLOCKED, "blocked %s: %s",
              before_step < rollout->rule->step_count
                  ? show("before step %zu", before_step + 1).text
                  : "after the last step",
              check->reason.text);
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

static void warn_of_stale_writes(const struct rollout *rollout) {
    for (size_t i = 0; i < rollout->sources.count; i++) {
        const struct write_rule *write = &rollout->sources.at[i].tier->write;
        if (write->existing == EXISTING_OVERWRITE && !write->recheck)
            session_warn(rollout->session,
                         "Redis is serving traffic, and without write.recheck a row that changes "
                         "during the run can leave a stale value");
    }
}

static void warn_of_allowances(const struct rollout *rollout, const struct gate_check *check) {
    struct session *session = rollout->session;
    const struct gate_context *context = &rollout->context;
    if (gate_blames_deletes(&rollout->rule->gate, &check->reading))
        session_warn(session,
                     "coverage is %s. Redis was not flushed and has evicted nothing, so the "
                     "application has deleted these keys; set gate.min_coverage to fail on that",
                     show_share(check->reading.coverage).text);
    if (gate_sees_only_other_keys(&rollout->rule->gate, &check->reading))
        session_warn(session, "no client reads the plan's keys; they read %s",
                     check->reading.other_patterns.text);
    const double floor =
        fmax(context->step_floor,
             context->moment == ALL_KEYS_WRITTEN ? rollout->rule->gate.min_hit_rate : (double)NAN);
    if (context->awaits_shards && check->hit_rate < floor)
        session_skip_check(session, "min_hit_rate: other shards have yet to finish, and the last "
                                    "of them will check it");
}

/* Call it before measuring: the whole window must come after the other shards' writes. */
static bool ask_other_shards(struct rollout *rollout, size_t before_step, struct error *err) {
    uint64_t done = rollout->others.count;
    if (before_step > 0 && !other_shards_count_done(&rollout->others, before_step - 1, &done, err))
        return false;
    rollout->context.other_shards = rollout->others.count;
    rollout->context.awaits_shards = done < rollout->others.count;
    return true;
}

/* Sets `*is_checked` once `check` holds a verdict. */
static bool pass_gate(struct rollout *rollout, size_t before_step, struct gate_check *check,
                      bool *is_checked, struct error *err) {
    struct session *session = rollout->session;
    const struct rollout_rule *rule = rollout->rule;
    struct gate_context *context = &rollout->context;
    context->moment = before_step == 0                     ? BEFORE_FIRST_STEP
                      : before_step < rule->key_step_count ? BEFORE_KEY_STEP
                                                           : ALL_KEYS_WRITTEN;
    context->step_floor = before_step > 0 ? rule->steps[before_step - 1].min_hit_rate : (double)NAN;
    context->has_traffic_steps = rule->key_step_count < rule->step_count;
    context->was_warm = rollout->began_late || new_keys_are_few(&rollout->new_keys);
    if (!ask_other_shards(rollout, before_step, err))
        return false;
    const bool over_window = gate_needs_window(&rule->gate, context);
    if (over_window)
        log_line(LOG_INFO, "gate: measuring for %s", show_duration(rule->gate.window).text);
    for (const double give_up_at = clock_now() + rule->gate.wait;;) {
        if (!judge_once(rollout, over_window, check, err))
            return false;
        if (rule->runs_check_hook && !hook_judge_gate(session, before_step, check, err))
            return false;
        if (redis_losses(session->redis) != rollout->known_losses)
            continue; /* Redis lost its keys while the hook ran */
        *is_checked = true;
        if (check->reading.lookups > 0)
            warn_of_stale_writes(rollout);
        if (check->objection == OBJECTION_NONE)
            break;
        if (check->objection == OBJECTION_COVERAGE ||
            clock_now() >= give_up_at) /* lost keys do not come back */
            return block(rollout, check, before_step, err);
        if (over_window)
            log_line(LOG_INFO, "gate: %s; waiting", check->reason.text);
        else if (!loop_sleep(&session->loop, fmin(RECHECK_INTERVAL, give_up_at - clock_now()), err))
            return false;
    }
    warn_of_allowances(rollout, check);
    if (isnan(context->baseline)) {
        uint64_t done;
        if (!other_shards_count_done(&rollout->others, 0, &done, err))
            return false;
        context->baseline = check->hit_rate;
        rollout->began_late = done > 0;
    }
    if (!isnan(check->hit_rate))
        log_line(rollout->log_level, "gate: live hit rate %s", show_share(check->hit_rate).text);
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
           new_keys_begin_step(&rollout->new_keys, session, &rollout->sources,
                               index > 0 ? steps[index - 1].keys : 0, steps[index].keys, err) &&
           write_step(rollout, index, err) && new_keys_end_step(&rollout->new_keys, session, err);
}

static bool do_key_step(struct rollout *rollout, size_t index, struct error *err) {
    const struct rollout_result *result = rollout->result;
    /* After the first gate, which may wait, and which also shields the database from this read. */
    const struct observation *to_fit =
        rollout->writer.scope == WRITE_DUE ? NULL : &rollout->gauge.after;
    if (index == 0 &&
        !(compare_sources(&rollout->sources, rollout->session,
                          rollout->writer.scope == WRITE_ALL ? ALL_ROWS : DUE_ROWS, err) &&
          compare_judge(&rollout->sources, rollout->session, err)))
        return false;
    if (index == 0 && !dry_run_before_writing(&rollout->writer.transfer, &rollout->sources,
                                              &rollout->filters, to_fit, err))
        return false;
    if (!write_sampled_step(rollout, index, err) ||
        !other_shards_tell_done(&rollout->others, index, err))
        return false;
    rollout->key_steps_done = index + 1;
    log_line(rollout->log_level, "step %zu of %zu: wrote %s, to reach %g%% of the plan", index + 1,
             rollout->rule->step_count, show_counted(result->steps[index].written, "key").text,
             result->steps[index].keys);
    return true;
}

static bool do_traffic_step(struct rollout *rollout, size_t index, struct error *err) {
    const struct rollout_rule *rule = rollout->rule;
    rollout->context.traffic_began = true;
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
        if (!pass_gate(rollout, i, &done->gate, &done->is_checked, err) ||
            !(step_is_traffic(step) ? do_traffic_step : do_key_step)(rollout, i, err))
            return false;
        if (step->pause > 0)
            log_line(LOG_INFO, "pausing for %s", show_duration(step->pause).text);
        if (!loop_sleep(&session->loop, step->pause, err))
            return false;
    }
    return pass_gate(rollout, rule->step_count, &result->final_gate, &result->has_final_gate,
                     err) &&
           (rollout->context.awaits_shards || other_shards_clear(&rollout->others, err));
}

/* The gauge and the other shards are asked for the hit rate only if some gate will judge it. */
static bool open_gate(struct rollout *rollout, struct error *err) {
    const struct rollout_rule *rule = rollout->rule;
    struct gate_context strictest = {.step_floor = NAN,
                                     .traffic_began = rule->key_step_count < rule->step_count};
    for (size_t i = 0; i < rule->step_count; i++)
        strictest.step_floor = fmax(strictest.step_floor, rule->steps[i].min_hit_rate);
    return gauge_open(&rollout->gauge, rollout->session, &rollout->writer.coverage, &rule->gate,
                      gate_needs_hit_rate(&rule->gate, &strictest), err) &&
           (isnan(fmax(strictest.step_floor, rule->gate.min_hit_rate)) ||
            other_shards_open(&rollout->others, rollout->session, &rollout->sources, err));
}

bool rollout_perform(struct session *session, const struct rollout_rule *rule,
                     struct rollout_result *result, struct error *err) {
    struct rollout rollout = {session,
                              rule,
                              result,
                              .context.baseline = NAN,
                              .known_losses = redis_losses(session->redis),
                              .log_level = rule->scope == WRITE_DUE ? LOG_DEBUG : LOG_INFO};
    result->step_count = 0;
    result->has_final_gate = false;
    const bool is_locked = sources_open(&rollout.sources, session, err) &&
                           bloom_filters_open(&rollout.filters, session, err) &&
                           session_lock(session, err);
    const bool ok = is_locked &&
                    writer_open(&rollout.writer, session, &rollout.sources, rollout.filters,
                                rule->scope, rule->ignores_max_bad_rows, err) &&
                    open_gate(&rollout, err) && do_steps(&rollout, err);
    const bool is_refused = !ok && session->options->every > 0 &&
                            err->kind == (is_locked ? ERROR_BLOCKED : ERROR_LOCKED);
    if (!ok && !(is_refused && redis_drain(session->redis, err)))
        session_settle(session);
    count_step(&rollout);
    if (rollout.writer.throttle.has_blocked) {
        result->final_gate = rollout.writer.throttle.last_check;
        result->has_final_gate = true;
    }
    key_sample_free(&rollout.new_keys.sample);
    gauge_close(&rollout.gauge);
    writer_close(&rollout.writer);
    sources_free(&rollout.sources);
    bloom_filters_free(&rollout.filters);
    if (!ok && rollout.context.traffic_began)
        hook_abort(session, rollout.traffic);
    return ok;
}
