#include "commands/refresh.h"

#include "base/log.h"
#include "commands/run.h"
#include "source/list_entries.h"

/* A refresh is one step, and only coverage judges it: held back by load, it would let hot keys go
 * cold just when they are needed. Latency and replica lag still slow it down. */
static struct plan plan_of_a_pass(const struct plan *plan, struct step *whole,
                                  struct arena *arena) {
    struct plan pass = *plan;
    pass.tiers.at = arena_allocate(arena, plan->tiers.count, sizeof *pass.tiers.at);
    for (size_t i = 0; i < plan->tiers.count; i++)
        pass.tiers.at[i] = plan->tiers.at[i];
    *whole = (struct step){.keys = 100, .traffic = NAN, .min_hit_rate = NAN};
    pass.rollout.at = whole;
    pass.rollout.count = 1;
    pass.gate.min_hit_rate = pass.gate.max_hit_rate_drop = NAN;
    pass.gate.on_no_traffic = NO_TRAFFIC_PASS;
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        pass.gate.ceilings[figure] = NAN;
    return pass;
}

static void check_period(struct session *session) {
    for (size_t i = 0; i < session->plan->tiers.count; i++) {
        const struct tier *tier = &session->plan->tiers.at[i];
        const double ahead = amount_of(tier->refresh.ahead, tier->ttl.base);
        if (session->options->every >= ahead)
            session_warn(session,
                         "tier %s: --every is not below refresh.ahead, %s, so keys can expire "
                         "between passes",
                         show_quoted(slice_of(tier->name)).text, show_duration(ahead).text);
    }
}

static bool pass(struct session *session, struct error *err) {
    struct result *result = session->result;
    const bool ok = rollout_perform(session, WRITE_DUE, err);
    result->passes++;
    result->written_in_all_passes += result_totals(result).counts[COUNT_WRITTEN];
    return ok;
}

static bool judge_bad_rows(const struct session *session, const struct plan *given,
                           struct error *err) {
    struct tier_result *result = session->result->tiers;
    for (const struct tier *tier = given->tiers.at; tier < given->tiers.at + given->tiers.count;
         tier++) {
        if (!names_select(&session->options->tiers, tier->name))
            continue;
        const uint64_t bad = result->tally.counts[COUNT_BAD];
        if (bad > tier->write.max_bad_rows) {
            result->failed = true;
            error_set(err, ERROR_FAILED, "%s, and write.max_bad_rows is %s",
                      show_counted(bad, "bad row").text, show_count(tier->write.max_bad_rows).text);
            return tier_failure(tier, (struct place){0}, err);
        }
        result++;
    }
    return true;
}

/* After the first pass, a bad row or list fails a pass only at its end, so that the other keys
 * stay warm. */
static bool tolerant_pass(struct session *session, const struct plan *given, struct error *err) {
    struct error *list_fault = &session->good_lists->fault;
    list_fault->kind = ERROR_NONE;
    for (size_t i = 0; session->result->passes > 0 && i < given->tiers.count; i++)
        session->plan->tiers.at[i].write.max_bad_rows = UINT64_MAX;
    return pass(session, err) &&
           (list_fault->kind == ERROR_NONE || failure_from(err, list_fault)) &&
           judge_bad_rows(session, given, err);
}

/* A pass that is refused does not end the job: the next may well be let through. */
static bool repeat(struct session *session, const struct plan *given, struct error *err) {
    const struct options *options = session->options;
    for (double next = clock_now();;) {
        const double started = clock_now();
        const bool ok = tolerant_pass(session, given, err);
        if (session->loop.closing)
            return false;
        const struct tally totals = result_totals(session->result);
        if (ok)
            log_line(totals.counts[COUNT_WRITTEN] > 0 && options->every >= 10 ? LOG_INFO
                                                                              : LOG_DEBUG,
                     "pass %s: wrote %s of %s", show_count(session->result->passes).text,
                     show_count(totals.counts[COUNT_WRITTEN]).text,
                     show_counted(totals.planned, "key").text);
        else
            log_line(LOG_WARNING, "%s; trying again at the next pass", err->message);
        options->after_pass(options->context, session->result, ok ? NULL : err,
                            clock_now() - started);
        next = fmax(next + options->every, clock_now());
        if (!lease_release(&session->lease, err) ||
            !loop_sleep(&session->loop, next - clock_now(), err))
            return false;
    }
}

bool command_refresh(struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct step whole;
    const struct plan pass_plan = plan_of_a_pass(plan, &whole, &session->arena);
    struct good_lists lists = {
        .by_tier = arena_allocate(&session->arena, plan->tiers.count, sizeof *lists.by_tier)};
    session->good_lists = session->options->every > 0 ? &lists : NULL;
    session->plan = &pass_plan;
    if (session->options->every > 0)
        check_period(session);
    const bool ok = session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) &&
                    (session->options->every > 0 ? repeat(session, plan, err) : pass(session, err));
    session_settle(session);
    session->plan = plan;
    session->good_lists = NULL;
    for (size_t i = 0; i < plan->tiers.count; i++)
        spool_free(&lists.by_tier[i]);
    return ok;
}
