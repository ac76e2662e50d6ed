#include "job/refresh.h"

#include "base/log.h"
#include "job/rollout.h"

/* A refresh is one step, and only coverage judges it: held back by load, it would let hot keys go
 * cold just when they are needed. Latency and replica lag still slow it down. */
static struct plan plan_of_a_pass(const struct plan *plan, struct step *whole) {
    struct plan pass = *plan;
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

/* A pass that is refused does not end the job: the next may well be let through. */
static bool repeat(struct session *session, struct error *err) {
    const struct job_options *options = session->options;
    for (double next = clock_now();;) {
        const double started = clock_now();
        const bool ok = pass(session, err);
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

bool job_refresh(struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct step whole;
    const struct plan pass_plan = plan_of_a_pass(plan, &whole);
    session->plan = &pass_plan;
    if (session->options->every > 0)
        check_period(session);
    const bool ok = session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) &&
                    (session->options->every > 0 ? repeat(session, err) : pass(session, err));
    session_settle(session);
    session->plan = plan;
    return ok;
}
