#include "gate/verdict.h"

static const double PROOF_OF_WARMING = 0.02, COVERAGE_UNDER_DELETES = 0.5, ROUNDING = 1e-9;

static struct shown show_figure(double value) {
    return show("%.10g", round(value * 10) / 10);
}

static const struct {
    const char *name, *words;
    struct shown (*show)(double value);
} figures[HEALTH_COUNT] = {
    [HEALTH_MEMORY] = {"memory", "Redis's memory use", show_share},
    [HEALTH_EVICTIONS] = {"evictions_per_second", "evictions a second", show_figure},
    [HEALTH_CLIENTS] = {"clients", "Redis's clients", show_figure},
    [HEALTH_CPU] = {"cpu", "Redis's CPU use", show_share},
    [HEALTH_LATENCY] = {"latency", "Redis's latency", show_duration},
    [HEALTH_REPLICA_LAG] = {"replica_lag", "replica lag", show_size},
    [HEALTH_DB_ACTIVE] = {"db_active", "active database connections", show_figure},
    [HEALTH_DB_TPS] = {"db_tps", "database transactions a second", show_figure},
};

const char *health_name(enum health health) {
    return figures[health].name;
}

struct gate_reading gate_no_reading(void) {
    struct gate_reading reading = {.coverage = NAN};
    for (enum health health = 0; health < HEALTH_COUNT; health++)
        reading.health[health] = NAN;
    return reading;
}

static bool silence_fails(const struct gate_rule *rule, const struct gate_context *context) {
    return rule->on_no_traffic == NO_TRAFFIC_FAIL ||
           (rule->on_no_traffic == NO_TRAFFIC_AUTO && context->traffic_began);
}

bool gate_needs_hit_rate(const struct gate_rule *rule, const struct gate_context *context) {
    return rule->scope == SCOPE_PLAN || !isnan(rule->min_hit_rate) ||
           !isnan(rule->max_hit_rate_drop) || !isnan(context->step_floor) ||
           silence_fails(rule, context);
}

bool gate_needs_window(const struct gate_rule *rule, const struct gate_context *context) {
    return gate_needs_hit_rate(rule, context) || context->traffic_began ||
           !isnan(rule->ceilings[HEALTH_EVICTIONS]) || !isnan(rule->ceilings[HEALTH_CPU]) ||
           !isnan(rule->ceilings[HEALTH_DB_TPS]);
}

/* False if either is NAN. */
static bool is_below(double value, double floor) {
    return value < floor - ROUNDING;
}

static void object(struct gate_check *check, enum objection objection, struct shown reason) {
    if (check->objection != OBJECTION_NONE)
        return;
    check->objection = objection;
    check->reason = reason;
    if (objection != OBJECTION_TRAFFIC)
        check->verdict = VERDICT_FAIL;
}

bool gate_blames_deletes(const struct gate_rule *rule, const struct gate_reading *reading) {
    return rule->allows_deletes && reading->is_undisturbed &&
           is_below(reading->coverage, rule->min_coverage);
}

static void judge_coverage(const struct gate_rule *rule, struct gate_check *check) {
    const struct gate_reading *reading = &check->reading;
    const bool blames_deletes = gate_blames_deletes(rule, reading);
    const double floor = blames_deletes ? COVERAGE_UNDER_DELETES : rule->min_coverage;
    const struct shown tier = reading->worst_tier != NULL
                                  ? show("tier %s: ", in_quotes(reading->worst_tier).text)
                                  : (struct shown){0};
    if (is_below(reading->coverage, floor))
        object(
            check, OBJECTION_COVERAGE,
            show(blames_deletes
                     ? "%scoverage %s is below %s: most keys that this run wrote have been deleted"
                     : "%scoverage %s is below min_coverage, %s: Redis has lost keys that this run "
                       "wrote",
                 tier.text, show_share(reading->coverage).text, show_share(floor).text));
    if (reading->was_flushed && rule->min_coverage > 0)
        object(check, OBJECTION_COVERAGE,
               show("coverage is not whole: Redis was flushed after this run began to write"));
}

static void judge_hit_rate(const struct gate_rule *rule, const struct gate_context *context,
                           struct gate_check *check) {
    const double rate = check->hit_rate, baseline = context->baseline;
    const struct shown measured = show("live hit rate %s%s over %s (%s)", show_share(rate).text,
                                       rule->scope == SCOPE_PLAN ? " on the plan's keys" : "",
                                       show_duration(check->reading.seconds).text,
                                       show_counted(check->reading.lookups, "lookup").text);
    const struct shown before =
        isnan(baseline) ? show("%s", "")
                        : show(", and was %s before warming", show_share(baseline).text);
    if (is_below(rate, context->step_floor) && !context->awaits_shards)
        object(check, OBJECTION_HIT_RATE,
               show("%s is below the step's min_hit_rate, %s", measured.text,
                    show_share(context->step_floor).text));
    if (is_below(rate, baseline - rule->max_hit_rate_drop))
        object(check, OBJECTION_HIT_RATE,
               show("%s dropped by more than max_hit_rate_drop, %s%s", measured.text,
                    show_share(rule->max_hit_rate_drop).text, before.text));
    const double proof = PROOF_OF_WARMING / (double)(context->other_shards + 1);
    const bool excused =
        context->awaits_shards || (context->moment != ALL_KEYS_WRITTEN &&
                                   (context->was_warm || !is_below(rate, baseline + proof)));
    if (is_below(rate, rule->min_hit_rate) && !excused)
        object(check, OBJECTION_HIT_RATE,
               show("%s is below %s%s", measured.text, show_share(rule->min_hit_rate).text,
                    before.text));
}

bool gate_sees_only_other_keys(const struct gate_rule *rule, const struct gate_reading *reading) {
    return reading->other_reads >= MAX(rule->min_lookups, 1);
}

/* Until a traffic step has let the application in, only Redis's other users are to be seen. */
static bool expects_application(const struct gate_rule *rule, const struct gate_context *context) {
    return silence_fails(rule, context) ||
           (rule->on_no_traffic == NO_TRAFFIC_AUTO && !context->has_traffic_steps);
}

struct shown gate_judge_health(const struct gate_rule *rule, const struct gate_reading *reading) {
    for (enum health health = 0; health < HEALTH_COUNT; health++)
        if (is_below(rule->ceilings[health], reading->health[health]))
            return show("%s, %s, is over max_%s, %s", figures[health].words,
                        figures[health].show(reading->health[health]).text, health_name(health),
                        figures[health].show(rule->ceilings[health]).text);
    return (struct shown){0};
}

struct gate_check gate_judge(const struct gate_rule *rule, const struct gate_context *context,
                             const struct gate_reading *reading) {
    const bool has_traffic = reading->lookups >= MAX(rule->min_lookups, 1);
    struct gate_check check = {
        .reading = *reading,
        .hit_rate = has_traffic ? (double)reading->hits / (double)reading->lookups : (double)NAN,
        .verdict = has_traffic ? VERDICT_PASS : VERDICT_NO_TRAFFIC,
        .is_made = true};
    judge_coverage(rule, &check);
    const struct shown illness = gate_judge_health(rule, reading);
    if (illness.text[0] != '\0')
        object(&check, OBJECTION_HEALTH, illness);
    if (has_traffic)
        judge_hit_rate(rule, context, &check);
    else if (gate_sees_only_other_keys(rule, reading) && expects_application(rule, context))
        object(&check, OBJECTION_OTHER_KEYS,
               show("none of %s was of the plan's keys; clients read %s",
                    show_counted(reading->other_reads, "read").text, reading->other_patterns.text));
    else if (silence_fails(rule, context))
        object(&check, OBJECTION_TRAFFIC,
               show("no traffic: %s over %s, and min_lookups is %s",
                    show_counted(reading->lookups, "lookup").text,
                    show_duration(reading->seconds).text, show_count(rule->min_lookups).text));
    return check;
}
