#include "commands/run/rollout.h"

#include "commands/outside.h"
#include "commands/run/hooks.h"
#include "compare/compare.h"
#include "source/query_rows.h"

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
        if (source_knows_keys(source) || !(source->is_counted || source->headcount.is_taken))
            continue;
        query_rows_stop(source);
        source->headcount = (struct headcount){0};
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
    rollout->writer.transfer.keeps_claims = rollout->outside.tiers != NULL;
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
