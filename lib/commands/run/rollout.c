/* Writes a plan's keys in steps. Before each step and after the last, the gate measures, waits and
 * judges. */
#include "commands/run/rollout.h"

#include "base/log.h"
#include "commands/outside.h"
#include "compare/compare.h"
#include "source/query.h"

enum { MAX_REWRITES = 5 };

struct rollout {
    struct session *session;
    const struct rollout_rule *rule;
    struct rollout_result *result;
    struct sources sources;
    struct bloom_filters filters;
    struct writer writer;
    enum log_level log_level; /* of the lines that tell its progress */
    uint64_t known_losses;
    uint64_t known_requests; /* those sent to the application, at the last reading */
    struct gauge gauge;
    struct gate_context context;
    struct new_keys new_keys;
    struct other_shards others;
    bool began_late;        /* another shard had finished a step when the baseline was taken */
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
    if (!writer_write(&rollout->writer, rollout->result->steps[index].keys, &rollout->gauge.after,
                      err))
        return false;
    count_step(rollout);
    return true;
}

/* Rows that were staged may be hours old, and the application's deletes of their keys long past. */
static bool stage_anew(struct sources *sources, struct error *err) {
    FOR_EACH (source, sources->at, sources->count) {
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

/* Writes the finished steps again, after Redis has restarted or failed over. */
static bool rewrite(struct rollout *rollout, struct error *err) {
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

static const double RECHECK_INTERVAL = 0.5, CLEAR_RISE = 0.05;

static bool judge_once(struct rollout *rollout, bool over_window, struct gate_check *check,
                       struct error *err) {
    struct session *session = rollout->session;

    struct gate_reading reading;
    for (;;) {
        if (!gauge_read(&rollout->gauge, over_window, &reading, err))
            return false;
        if (redis_losses(session->redis) == rollout->known_losses)
            break;
        rollout->known_losses = redis_losses(session->redis);
        if (!rewrite(rollout, err))
            return false;
    }
    /* What the application looked up for the job's own requests is no live traffic. */
    uint64_t requests = 0;
    FOR_EACH (tier, session->result->tiers, session->result->tier_count)
        requests += tier->requests.sent;
    if (!over_window && requests > rollout->known_requests)
        reading.hits = reading.lookups = 0;
    /* Its keys are found only after a step, so coverage knows none that a flush took before. */
    reading.was_flushed |= reading.has_new_flush && requests > rollout->known_requests;
    rollout->known_requests = requests;
    *check = gate_judge(&rollout->rule->gate, &rollout->context, &reading);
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
    if (check->objection == OBJECTION_HIT_RATE && rollout->rule->gate.scope == SCOPE_SERVER &&
        check->hit_rate >= rollout->context.baseline + CLEAR_RISE) {
        const struct shown cold = cold_keys_find(rollout->session, &rollout->gauge.after);
        return failure_hint(err,
                            "the plan raised the hit rate from %s, and %s%s; add those to the "
                            "plan, or set gate: {scope: plan}. What was written stays: %s",
                            show_share(rollout->context.baseline).text,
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

/* Makes the check before a step, counted from 0, or after the last. */
static bool pass_gate(struct rollout *rollout, size_t before_step, struct gate_check *check,
                      struct error *err) {
    struct session *session = rollout->session;
    const struct rollout_rule *rule = rollout->rule;
    struct gate_context *context = &rollout->context;
    context->moment = before_step == 0                     ? BEFORE_FIRST_STEP
                      : before_step < rule->key_step_count ? BEFORE_KEY_STEP
                                                           : ALL_KEYS_WRITTEN;
    context->step_floor = before_step > 0 ? rule->steps[before_step - 1].min_hit_rate : (double)NAN;
    context->has_traffic_steps = rule->key_step_count < rule->step_count;
    const struct new_keys *keys = &rollout->new_keys;
    context->was_warm = rollout->began_late || (keys->found > 0 && keys->found >= keys->added);
    /* The whole window must come after the other shards' writes, so they are asked first. */
    uint64_t done = context->other_shards = rollout->others.count;
    if (before_step > 0 && !other_shards_count_done(&rollout->others, before_step - 1, &done, err))
        return false;
    context->awaits_shards = done < context->other_shards;
    const bool over_window = gate_needs_window(&rule->gate, context);
    if (over_window)
        log_line(LOG_INFO, "gate: measuring %s for %s (gate.window)",
                 gate_needs_hit_rate(&rule->gate, context) ? "the live hit rate"
                                                           : "the servers' load",
                 show_duration(rule->gate.window).text);
    for (const double give_up_at = clock_now() + rule->gate.wait;;) {
        struct gate_check latest;
        if (!judge_once(rollout, over_window, &latest, err) ||
            (rule->runs_check_hook && !hook_judge_gate(session, before_step, &latest, err)))
            return false;
        if (redis_losses(session->redis) != rollout->known_losses)
            continue; /* Redis lost its keys while the hook ran */
        const bool is_new = !check->is_made || check->objection != latest.objection;
        *check = latest;
        if (check->objection == OBJECTION_NONE)
            break;
        if (check->objection == OBJECTION_COVERAGE ||
            clock_now() >= give_up_at) /* lost keys do not come back */
            return block(rollout, check, before_step, err);
        if (over_window || is_new)
            log_line(LOG_INFO, "gate: %s; waiting", check->reason.text);
        if (!over_window &&
            !loop_sleep(&session->loop, fmin(RECHECK_INTERVAL, give_up_at - clock_now()), err))
            return false;
    }
    warn_of_allowances(rollout, check);
    if (isnan(context->baseline)) {
        if (!other_shards_count_done(&rollout->others, 0, &done, err))
            return false;
        context->baseline = check->hit_rate;
        rollout->began_late = done > 0;
    }
    if (!isnan(check->hit_rate))
        log_line(rollout->log_level, "gate: live hit rate %s", show_share(check->hit_rate).text);
    else if (gate_needs_hit_rate(&rule->gate, context))
        log_line(
            rollout->log_level,
            "gate: too little traffic to judge the hit rate (%s, and min_lookups is %s); going on",
            show_counted(check->reading.lookups, "lookup").text,
            show_count(rule->gate.min_lookups).text);
    return true;
}

/* The gauge and the other shards are asked for the hit rate only if some gate will judge it. */
static bool open_gate(struct rollout *rollout, struct error *err) {
    const struct rollout_rule *rule = rollout->rule;
    struct gate_context strictest = {.step_floor = NAN,
                                     .traffic_began = rule->key_step_count < rule->step_count};
    for (size_t i = 0; i < rule->step_count; i++)
        strictest.step_floor = fmax(strictest.step_floor, rule->steps[i].min_hit_rate);
    rollout->context.baseline = NAN;
    return gauge_open(&rollout->gauge, rollout->session, &rollout->sources,
                      &rollout->writer.coverage, &rule->gate,
                      gate_needs_hit_rate(&rule->gate, &strictest), err) &&
           (isnan(fmax(strictest.step_floor, rule->gate.min_hit_rate)) ||
            other_shards_open(&rollout->others, rollout->session, &rollout->sources, err));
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

static enum step_needs needs_of(const struct rollout_rule *rule) {
    return rule->key_step_count == 1        ? STEPS_NEED_NOTHING
           : isnan(rule->gate.min_hit_rate) ? STEPS_NEED_COUNT
                                            : STEPS_NEED_KEYS;
}

/* After the first gate, which may wait, and which also shields the database from these reads. */
static bool check_before_writing(struct rollout *rollout, struct error *err) {
    struct session *session = rollout->session;
    const struct observation *latest = &rollout->gauge.after;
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

uint64_t urls_requested(const struct result *result) {
    uint64_t urls = 0;
    FOR_EACH (tier, result->tiers, result->tier_count)
        urls += tier->requests.is_set ? tier->tally.counts[COUNT_WRITTEN] : 0;
    return urls;
}

struct shown show_written(uint64_t written, uint64_t urls) {
    const struct shown keys = show("wrote %s", show_counted(written - urls, "key").text),
                       pages = show("requested %s", show_counted(urls, "URL").text);
    return urls == 0 ? keys : written == urls ? pages : show("%s and %s", keys.text, pages.text);
}

static bool do_key_step(struct rollout *rollout, size_t index, struct error *err) {
    const struct rollout_result *result = rollout->result;
    const uint64_t earlier_urls = urls_requested(rollout->session->result);
    if (index == 0 && !check_before_writing(rollout, err))
        return false;
    if (!write_sampled_step(rollout, index, err) ||
        !other_shards_tell_done(&rollout->others, index, err))
        return false;
    rollout->key_steps_done = index + 1;
    const uint64_t urls = urls_requested(rollout->session->result) - earlier_urls;
    log_line(rollout->log_level, "step %zu of %zu: %s, to reach %g%% of the plan", index + 1,
             rollout->rule->step_count, show_written(result->steps[index].written, urls).text,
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
        if (!pass_gate(rollout, i, &done->gate, err) ||
            !(step_is_traffic(step) ? do_traffic_step : do_key_step)(rollout, i, err))
            return false;
        if (step->pause > 0)
            log_line(LOG_INFO, "pausing for %s", show_duration(step->pause).text);
        if (!loop_sleep(&session->loop, step->pause, err))
            return false;
    }
    return pass_gate(rollout, rule->step_count, &result->final_gate, err) &&
           (rollout->context.awaits_shards || other_shards_clear(&rollout->others, err));
}

bool rollout_perform(struct session *session, const struct rollout_rule *rule,
                     struct rollout_result *result, struct error *err) {
    struct rollout rollout = {session, rule, result,
                              .log_level = scope_is_refresh(rule->scope) ? LOG_DEBUG : LOG_INFO,
                              .known_losses = redis_losses(session->redis)};
    result->step_count = 0;
    result->final_gate.is_made = false;
    const bool is_locked = sources_open(&rollout.sources, session, err) &&
                           bloom_filters_open(&rollout.filters, session, err) &&
                           session_lock(session, err);
    const bool ok = is_locked &&
                    writer_open(&rollout.writer, session, &rollout.sources, rollout.filters,
                                (struct write_options){rule->scope, .ignores_max_bad_rows =
                                                                        rule->ignores_max_bad_rows},
                                err) &&
                    open_gate(&rollout, err) && do_steps(&rollout, err) &&
                    writer_judge_shortage(&rollout.writer, err) &&
                    (rollout.outside.tiers == NULL || outside_warn(&rollout.outside, err));
    const bool is_refused =
        !ok && session->options->every > 0 &&
        (err->kind == (is_locked ? ERROR_BLOCKED : ERROR_LOCKED) || err->kind == ERROR_MIGRATED);
    if (!ok && !(is_refused && redis_drain(session->redis, err)))
        session_settle(session);
    transfer_plan_unread(&rollout.writer.transfer);
    count_step(&rollout);
    if (rollout.writer.throttle.last_check.is_made)
        result->final_gate = rollout.writer.throttle.last_check;
    key_sample_free(&rollout.new_keys.sample);
    gauge_close(&rollout.gauge);
    outside_close(&rollout.outside);
    writer_close(&rollout.writer);
    sources_free(&rollout.sources);
    bloom_filters_free(&rollout.filters);
    if (!ok && rollout.context.traffic_began)
        hook_abort(session, rollout.traffic);
    return ok;
}
