#include "commands/preview.h"

#include "commands/preview_traffic.h"
#include "commands/rollout.h"
#include "infer/compare.h"
#include "transfer/judges.h"
#include "write/dry_run.h"
#include "write/repeatable.h"

static bool preview_steps(struct dry_run *dry_run, struct traffic_replay *replay,
                          struct error *err) {
    const struct plan *plan = dry_run->session->plan;
    struct result *result = dry_run->session->result;
    struct rollout_result *own = result->own;
    own->steps = arena_allocate(&result->arena, plan->rollout.count, sizeof *own->steps);
    traffic_replay_follow(replay, dry_run);
    for (size_t i = 0; i < plan->rollout.count; i++) {
        replay->step = i;
        const struct step *step = &plan->rollout.at[i];
        const uint64_t before = result_totals(result).counts[COUNT_WRITTEN];
        const bool ok =
            step_is_traffic(step) || transfer_until(&dry_run->transfer, step->keys, err);
        own->steps[own->step_count++] =
            (struct step_result){step->keys, step->traffic,
                                 .written = result_totals(result).counts[COUNT_WRITTEN] - before};
        if (!ok)
            return false;
    }
    return true;
}

/* A preview has read every row of its own shard. The other shards are sampled, as in a run. */
static bool conclude_preview(struct dry_run *dry_run, const struct sources *sources,
                             const struct bloom_filters *filters, bool samples_all_shards,
                             struct error *err) {
    tier_ttls_foretell(&dry_run->tier_ttls, &dry_run->transfer);
    if (!dry_run_add_filters(dry_run, filters, err))
        return false;
    bool fits = true;
    const bool ok = samples_all_shards ? dry_run_check_fit(&dry_run->transfer, sources, filters,
                                                           dry_run->fit.observation, &fits, err)
                                       : fit_judge(&dry_run->fit, sources, err);
    fit_report(&dry_run->fit);
    return ok && fits;
}

static bool check_standby(struct session *session, const struct sources *sources,
                          const struct bloom_filters *filters, struct error *err) {
    struct standby standby = {0};
    const bool ok = writer_open_standby(&standby, session, sources, filters->count > 0, true, err);
    standby_close(&standby);
    return ok;
}

bool command_preview(struct session *session, struct error *err) {
    struct rollout_result *own = session->result->own;
    struct sources sources = {0};
    struct bloom_filters filters = {0};
    struct observation observation = {0};
    struct dry_run dry_run = {0};
    struct traffic_replay replay = {0};
    bool ok = traffic_replay_open(&replay, session, err) &&
              session_open_redis(session, REDIS_IF_GIVEN, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              bloom_filters_open(&filters, session, err) &&
              (session->redis == NULL ||
               redis_observe(session->redis, OBSERVE_PRIMARIES, &observation, err));
    if (ok) {
        const bool samples_all_shards =
            fit_has_limit(session, &observation) && session->options->shard.count > 1;
        uint64_t total;
        const struct sink sink = {.judge_bad_row = limit_bad_rows,
                                  .judge_tier = refuse_empty_or_missing,
                                  .label = "reading"};
        dry_run_open(&dry_run, session, &sources, session->result->tiers, sink,
                     &session->result->expiries, &observation);
        dry_run.keeps_examples = true;
        ok = repeatable_inspect_all(&sources, err) && compare_sources(&sources, session, err) &&
             dry_run_before_writing(&dry_run.transfer, &sources, &filters, NULL, STEPS_NEED_NOTHING,
                                    NULL, err) &&
             (!samples_all_shards || transfer_count(&dry_run.transfer, &total, err)) &&
             preview_steps(&dry_run, &replay, err) &&
             traffic_replay_finish(&replay, &sources, &own->forecast, err) &&
             conclude_preview(&dry_run, &sources, &filters, samples_all_shards, err) &&
             compare_judge(&sources, session, err) &&
             room_check_known(session, &observation, err) &&
             check_standby(session, &sources, &filters, err);
    }
    session_settle(session);
    traffic_replay_close(&replay);
    dry_run_close(&dry_run);
    observation_free(&observation);
    sources_free(&sources);
    bloom_filters_free(&filters);
    return ok;
}
