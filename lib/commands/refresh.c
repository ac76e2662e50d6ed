/* `refresh`: rewrites the keys that are absent, soon expire or have changed, once or at each
 * --every. */
#include "base/log.h"
#include "commands/run/run.h"

struct refresh_result {
    struct rollout_result last_pass; /* first, for add_rollout_json */
    bool went_well;                  /* that pass */
    uint64_t urls_in_all_passes;     /* of those written */
    uint64_t passes, written_in_all_passes, changed_in_all_passes, removed_in_all_passes;
};

static void check_period(struct session *session) {
    FOR_EACH (tier, session->plan->tiers.at, session->plan->tiers.count) {
        const double ahead = amount_of(tier->refresh.ahead, tier->ttl.base);
        if (session->options->every >= ahead && names_select(&session->options->tiers, tier->name))
            session_warn(session,
                         "tier %s: --every is not below refresh.ahead, %s, so keys can expire "
                         "between passes",
                         in_quotes(tier->name).text, show_duration(ahead).text);
    }
}

/* A pass is one step, and only coverage can block it: if load held it back, hot keys would expire
 * just when they are needed. Latency and replica lag still slow it down. */
static bool pass(struct session *session, struct error *err) {
    struct refresh_result *result = session->result->own;
    const struct step all_keys = {.keys = 100, .traffic = NAN, .min_hit_rate = NAN};
    struct rollout_rule rule = {&all_keys,
                                1,
                                1,
                                session->plan->gate,
                                session->options->changed ? WRITE_CHANGED : WRITE_DUE,
                                .ignores_max_bad_rows = result->passes > 0,
                                .is_known_to_fit = result->went_well};
    rule.gate.min_hit_rate = rule.gate.max_hit_rate_drop = NAN;
    rule.gate.scope = SCOPE_SERVER;
    rule.gate.on_no_traffic = NO_TRAFFIC_PASS;
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        rule.gate.ceilings[figure] = NAN;
    const bool ok = rollout_perform(session, &rule, &result->last_pass, err);
    result->went_well = ok;
    result->passes++;
    session->has_made_pass = true;
    const struct tally totals = result_totals(session->result);
    result->written_in_all_passes += totals.counts[COUNT_WRITTEN];
    result->urls_in_all_passes += urls_requested(session->result);
    result->changed_in_all_passes += totals.counts[COUNT_CHANGED];
    result->removed_in_all_passes += totals.counts[COUNT_REMOVED];
    return ok;
}

static bool judge_bad_rows(const struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct tier_result *result = session->result->tiers;
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count) {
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
static bool tolerant_pass(struct session *session, struct error *err) {
    struct error *list_fault = &session->good_lists->fault;
    list_fault->kind = ERROR_NONE;
    return pass(session, err) &&
           (list_fault->kind == ERROR_NONE || failure_from(err, list_fault)) &&
           judge_bad_rows(session, err);
}

/* A gate, another run's lock or a migration ends only the pass, as the next may succeed. */
static bool repeat(struct session *session, struct error *err) {
    const struct options *options = session->options;
    const struct refresh_result *result = session->result->own;
    for (double next = clock_now();;) {
        const double started = clock_now();
        const bool ok = tolerant_pass(session, err);
        if (session->loop.closing)
            return false;
        const struct tally totals = result_totals(session->result);
        if (ok)
            log_line(totals.counts[COUNT_WRITTEN] > 0 && options->every >= 10 ? LOG_INFO
                                                                              : LOG_DEBUG,
                     "pass %s: wrote %s of %s", show_count(result->passes).text,
                     show_count(totals.counts[COUNT_WRITTEN]).text,
                     show_counted(totals.planned, "key").text);
        else
            log_line(LOG_WARNING, "%s; trying again at the next pass", err->message);
        session_report_pass(session, ok ? NULL : err, clock_now() - started);
        next = fmax(next + options->every, clock_now());
        if (!lease_release(&session->lease, err) ||
            !loop_sleep(&session->loop, next - clock_now(), err))
            return false;
    }
}

static bool command_refresh(struct session *session, struct error *err) {
    const size_t tier_count = session->plan->tiers.count;
    const bool repeats = session->options->every > 0;
    if (repeats) {
        session->good_lists = arena_allocate(&session->arena, 1, sizeof *session->good_lists);
        session->good_lists->by_tier =
            arena_allocate(&session->arena, tier_count, sizeof(struct spool));
        check_period(session);
    }
    const bool ok = session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) && (repeats ? repeat : pass)(session, err);
    session_settle(session);
    for (size_t i = 0; repeats && i < tier_count; i++)
        spool_free(&session->good_lists->by_tier[i]);
    return ok;
}

static void add_refresh_json(json_t *root, const struct result *result) {
    const struct refresh_result *own = result->own;
    add_rollout_json(root, result);
    JSON_ADD(root, PAIR("passes", own->passes),
             PAIR("written_in_all_passes", own->written_in_all_passes),
             PAIR("changed_in_all_passes", own->changed_in_all_passes),
             PAIR("removed_in_all_passes", own->removed_in_all_passes));
}

static void print_refresh(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct refresh_result *own = result->own;
    if (result->plan == NULL)
        return;
    print_headline(out, report, "%s%s%s",
                   show_written(own->written_in_all_passes, own->urls_in_all_passes).text,
                   own->removed_in_all_passes > 0
                       ? show(" and removed %s", show_count(own->removed_in_all_passes).text).text
                       : "",
                   own->passes > 1 ? show(" over %s passes", show_count(own->passes).text).text
                                   : "");
    tiers_print(out, result, run_counts);
}

const struct command_ops refresh_ops = {
    .perform = command_refresh,
    .view = {.add_json = add_refresh_json, .print = print_refresh},
    .result_size = sizeof(struct refresh_result),
};
