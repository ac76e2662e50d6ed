#include "gate/gauge.h"

#include "base/log.h"
#include "gate/plan_reads.h"

enum { PINGS = 10, MAX_WINDOW_TRIES = 5 };
static const double SHORT_PING_SPAN = 0.05;

static const char *why_no_info(const struct session *session) {
    return session->redis_settings.proxy ? "a proxy gives no INFO"
                                         : "Redis denies INFO, or leaves the figure out";
}

static bool cannot_measure(const struct session *session, const char *what, struct error *err) {
    return failure(err, session->redis_settings.proxy ? ERROR_PLAN : ERROR_FAILED,
                   "%s cannot be measured: %s", what, why_no_info(session));
}

/* The part of a reading that needs only the node's own INFO. */
static void read_node(const struct info *before, const struct info *after, double seconds,
                      double *health) {
    health[HEALTH_MEMORY] =
        after->max_memory > 0 ? info_memory(after) / after->max_memory : (double)NAN;
    health[HEALTH_CLIENTS] = after->clients;
    health[HEALTH_REPLICA_LAG] = after->replica_lag;
    health[HEALTH_EVICTIONS] = (after->evictions - before->evictions) / seconds;
    health[HEALTH_CPU] = (info_cpu(after) - info_cpu(before)) / seconds;
}

static bool check_measurable(struct gauge *gauge, const struct observed *node, struct error *err) {
    struct session *session = gauge->session;
    const struct gate_rule *rule = gauge->rule;
    if (rule->scope == SCOPE_PLAN && session->redis_settings.proxy) {
        error_set(err, ERROR_PLAN, "gate.scope: plan cannot be measured: a proxy gives no MONITOR");
        return failure_hint(err,
                            "leave it out; hooks.check can ask the application for its hit rate");
    }
    if (rule->scope == SCOPE_PLAN && isnan(node->info.hits)) {
        session_skip_check(session, show("the reads on replicas: %s", why_no_info(session)).text);
    } else if (isnan(node->info.hits) || isnan(node->info.misses)) {
        if (gauge->needs_hit_rate)
            return cannot_measure(session, "the live hit rate", err);
        session_skip_check(session, show("the live hit rate: %s", why_no_info(session)).text);
    }
    if (node->info.run_id[0] == '\0')
        session_skip_check(
            session,
            show("for restarts and flushes, beyond coverage: %s", why_no_info(session)).text);
    double health[HEALTH_COUNT] = {0};
    read_node(&node->info, &node->info, 1, health);
    if (!isnan(rule->ceilings[HEALTH_MEMORY]) && node->info.max_memory == 0)
        return failure(err, ERROR_PLAN,
                       "gate.max_memory cannot be measured: Redis at %s has no maxmemory",
                       address_show(node_address(node->node)).text);
    for (enum health figure = 0; figure < HEALTH_COUNT; figure++)
        if (!isnan(rule->ceilings[figure]) && isnan(health[figure]))
            return cannot_measure(session, show("gate.max_%s", health_name(figure)).text, err);
    return true;
}

bool gauge_open(struct gauge *gauge, struct session *session, const struct sources *sources,
                const struct coverage *coverage, const struct gate_rule *rule, bool needs_hit_rate,
                struct error *err) {
    /* A standalone server's replicas may be unreachable, so ask them only for the hit rate. */
    const bool with_replicas = redis_is_cluster(session->redis) ||
                               session->redis_settings.sentinel.master != NULL || needs_hit_rate;
    *gauge = (struct gauge){session, sources, coverage, rule, needs_hit_rate, .load = {NAN, NAN}};
    gauge->lapses = session->lease.lapses;
    gauge->scope = with_replicas ? OBSERVE_REPLICAS_TOO : OBSERVE_PRIMARIES;
    if (!redis_observe(session->redis, gauge->scope, &gauge->first, err))
        return false;
    observation_copy(&gauge->after, &gauge->first);
    observation_copy(&gauge->judged, &gauge->first);
    for (size_t i = 0; i < gauge->first.count; i++)
        if (gauge->first.nodes[i].is_primary &&
            !check_measurable(gauge, &gauge->first.nodes[i], err))
            return false;
    return true;
}

void gauge_close(struct gauge *gauge) {
    observation_free(&gauge->first);
    observation_free(&gauge->before);
    observation_free(&gauge->after);
    observation_free(&gauge->judged);
}

/* Waits `seconds`. If there is a limit on latency, it finds the 90th percentile meanwhile. */
static bool wait_pinging(const struct gauge *gauge, double seconds, double *latency,
                         struct error *err) {
    struct session *session = gauge->session;
    *latency = NAN;
    if (isnan(gauge->rule->ceilings[HEALTH_LATENCY]))
        return loop_sleep(&session->loop, seconds, err);
    const double started = clock_now(), span = fmax(seconds, SHORT_PING_SPAN);
    double worst = 0;
    *latency = 0;
    for (int round = 1; round <= PINGS; round++) {
        double slowest;
        if (!redis_ping(session->redis, &slowest, err))
            return false;
        *latency = fmax(*latency, fmin(worst, slowest));
        worst = fmax(worst, slowest);
        if (*latency >= session->redis_settings.timeout) /* Redis is frozen */
            break;
        /* After a slow answer, PINGs sent back to back would all see the same quiet moment. */
        const double pause =
            fmax(started + span * round / PINGS - clock_now(), SHORT_PING_SPAN / PINGS);
        if (!loop_sleep(&session->loop, pause, err))
            return false;
    }
    return true;
}

static bool read_database(const struct gauge *gauge, struct pg_load *load, struct error *err) {
    const double *ceilings = gauge->rule->ceilings;
    *load = (struct pg_load){NAN, NAN};
    if (isnan(ceilings[HEALTH_DB_ACTIVE]) && isnan(ceilings[HEALTH_DB_TPS]))
        return true;
    if (!pg_measure_load(gauge->session->pg, load, err))
        return false;
    if (isnan(ceilings[HEALTH_DB_ACTIVE]) || !isnan(load->active))
        return true;
    error_set(err, ERROR_FAILED,
              "gate.max_db_active cannot be measured: this role cannot see other roles' sessions");
    return failure_hint(err, "GRANT pg_read_all_stats to it");
}

/* False if a restart, a failover or CONFIG RESETSTAT came between the observations. */
static bool read_rates(const struct observation *before, const struct observation *after,
                       struct gate_reading *reading) {
    FOR_EACH (now, after->nodes, after->count) {
        const struct info *then = observation_of(before, now->node);
        const bool continues = then != NULL && info_continues(then, &now->info);
        struct gate_reading of_node = gate_no_reading();
        read_node(continues ? then : &now->info, &now->info, reading->seconds, of_node.health);
        if (now->is_primary)
            reading->used_bytes = fmax(reading->used_bytes, 0) + info_memory(&now->info);
        for (enum health figure = 0; figure < HEALTH_COUNT && now->is_primary; figure++)
            reading->health[figure] = fmax(reading->health[figure], of_node.health[figure]);
    }
    struct lookups lookups;
    const bool continuous = observation_lookups(before, after, &lookups);
    reading->hits = lookups.hits;
    reading->lookups = lookups.hits + lookups.misses;
    return continuous;
}

/* Waits out the window, and samples the plan's reads meanwhile if the gate asks for them. */
static bool wait_sampling(const struct gauge *gauge, double seconds, double *latency,
                          struct plan_sample *sample, struct error *err) {
    if (gauge->rule->scope == SCOPE_SERVER || gauge->sources == NULL)
        return wait_pinging(gauge, seconds, latency, err);
    struct plan_reads *reads =
        plan_reads_begin(gauge->session, gauge->sources, &gauge->before, err);
    const bool ok = reads != NULL && wait_pinging(gauge, seconds, latency, err) &&
                    plan_reads_end(reads, sample, err);
    plan_reads_free(reads);
    return ok;
}

/* MONITOR does not show replies, so the server's counters correct two guesses. A write after what
 * looked like a hit counts as a miss, up to the number of keys that Redis evicted. And the plan's
 * keys cannot have had more misses than the whole server. */
static void take_sample(const struct gauge *gauge, const struct plan_sample *sample,
                        struct gate_reading *reading) {
    double evictions = 0, server_misses = 0;
    FOR_EACH (now, gauge->after.nodes, gauge->after.count) {
        const struct info *then = observation_of(&gauge->before, now->node);
        evictions += then != NULL ? now->info.evictions - then->evictions : 0;
        server_misses += then != NULL ? now->info.misses - then->misses : 0;
    }
    const struct read_counts *counts = &sample->counts;
    const double evicted = fmin((double)counts->rewritten, fmax(evictions, 0));
    const double misses = fmax(fmin((double)counts->misses + evicted, server_misses), 0);
    reading->scope = SCOPE_PLAN;
    reading->lookups = counts->hits + counts->misses;
    reading->hits = reading->lookups - MIN((uint64_t)misses, reading->lookups);
    reading->other_reads = sample->other_reads;
    reading->other_patterns = sample->other_patterns;
}

/* Sets `*spoiled_by` if the window has to be measured again. */
static bool read_once(struct gauge *gauge, bool over_window, struct gate_reading *reading,
                      const char **spoiled_by, struct error *err) {
    struct session *session = gauge->session;
    struct pg_load load_before = gauge->load, load_after;
    struct plan_sample sample = {0};
    double latency;
    if (!over_window)
        observation_copy(&gauge->before, &gauge->after);
    else if (!read_database(gauge, &load_before, err) ||
             !redis_observe(session->redis, gauge->scope, &gauge->before, err))
        return false;
    if (!wait_sampling(gauge, over_window ? gauge->rule->window : 0, &latency, &sample, err) ||
        !redis_observe(session->redis, gauge->scope, &gauge->after, err) ||
        !read_database(gauge, &load_after, err))
        return false;
    gauge->load = load_after;
    *reading = gate_no_reading();
    reading->seconds = gauge->after.at - gauge->before.at;
    const bool continuous = read_rates(&gauge->before, &gauge->after, reading) &&
                            !(load_after.transactions < load_before.transactions);
    *spoiled_by = continuous ? NULL : "counters were reset or nodes changed";
    if (gauge->rule->scope == SCOPE_PLAN)
        take_sample(gauge, &sample, reading);
    if (continuous && sample.cut_short_by != NULL) {
        if (reading->lookups < MAX(gauge->rule->min_lookups, 1))
            *spoiled_by = sample.cut_short_by;
        else
            log_line(LOG_INFO, "gate: the sample ended after %s, since %s",
                     show_duration(sample.seconds).text, sample.cut_short_by);
    }
    reading->health[HEALTH_LATENCY] = latency;
    reading->health[HEALTH_DB_ACTIVE] = load_after.active;
    reading->health[HEALTH_DB_TPS] =
        (load_after.transactions - load_before.transactions) / reading->seconds;
    return true;
}

/* Counters that began anew count from zero. */
static const struct observed *find_first(const struct gauge *gauge, const struct observed *now) {
    static const struct observed none;
    FOR_EACH (then, gauge->first.nodes, gauge->first.count)
        if (then->node == now->node && info_continues(&then->info, &now->info))
            return then;
    return &none;
}

/* Finds whether the job's database was flushed since the last reading. INFO counts FLUSHDB but does
 * not say of which database, so the job's lock has to tell: it goes with the keys. But an evicted
 * lock tells nothing, and the floor for coverage is high then. */
static bool find_flush(struct gauge *gauge, bool *is_flushed, struct error *err) {
    static const struct info anew;
    struct session *session = gauge->session;
    bool has_db_flush = false, has_evicted = false;
    FOR_EACH (now, gauge->after.nodes, gauge->after.count)
        FOR_EACH (last, gauge->judged.nodes, gauge->judged.count) {
            if (last->node != now->node || !last->is_primary || !now->is_primary)
                continue;
            const struct info *then = info_continues(&last->info, &now->info) ? &last->info : &anew;
            const double db_flushes = now->info.db_flushes - then->db_flushes;
            *is_flushed |= now->info.flushes - then->flushes >
                           (redis_is_cluster(session->redis) ? 0 : db_flushes);
            has_db_flush |= db_flushes > 0;
            has_evicted |= now->info.evictions > then->evictions;
        }
    if (has_db_flush && !lease_renew(&session->lease, err))
        return false;
    *is_flushed |= has_db_flush && !has_evicted && session->lease.lapses > gauge->lapses;
    gauge->was_flushed |= *is_flushed;
    gauge->lapses = session->lease.lapses;
    observation_copy(&gauge->judged, &gauge->after);
    return true;
}

/* Measures the coverage, and tells from the counters what has happened to Redis since the run
 * began. */
static bool read_coverage(struct gauge *gauge, struct gate_reading *reading, struct error *err) {
    bool evicted = false, replaced = false;
    FOR_EACH (now, gauge->after.nodes, gauge->after.count) {
        const struct observed *then = find_first(gauge, now);
        evicted |= !(now->info.evictions <= then->info.evictions);
        replaced |= now->is_primary && !then->is_primary;
    }
    if (!find_flush(gauge, &reading->has_new_flush, err))
        return false;
    struct coverage_reading coverage;
    if (!coverage_measure(gauge->coverage, evicted, &coverage, err))
        return false;
    reading->coverage = coverage.share;
    reading->is_undisturbed = !evicted && !gauge->was_flushed && !replaced;
    reading->worst_tier = coverage.worst_tier;
    reading->was_flushed = gauge->was_flushed && coverage.lost_any;
    return true;
}

bool gauge_read_health(struct gauge *gauge, struct gate_reading *reading, struct error *err) {
    return read_once(gauge, false, reading, &(const char *){NULL}, err);
}

/* Another shard's comparison reads keys too. Each shard does that only once, so the windows that
 * are measured again for it come to an end, and are not counted as tries. */
bool gauge_read(struct gauge *gauge, bool over_window, struct gate_reading *reading,
                struct error *err) {
    struct session *session = gauge->session;
    const bool watches = over_window && gauge->needs_hit_rate &&
                         gauge->rule->scope == SCOPE_SERVER && session->options->shard.count > 1;
    const char *spoiled_by = NULL;
    long long before = 0, after = 0;
    for (int tries = 0; tries < MAX_WINDOW_TRIES; tries += before == after) {
        if ((watches && !own_reads_watch(session->redis, gauge->rule->window, &before, err)) ||
            !read_once(gauge, over_window, reading, &spoiled_by, err) ||
            (watches && !own_reads_watch(session->redis, gauge->rule->window, &after, err)))
            return false;
        if (before != after)
            spoiled_by = "another shard read keys";
        if (gauge->after.unreachable_replicas > 0)
            session_skip_check(session, "the reads on replicas that cannot be reached");
        if (spoiled_by == NULL || !over_window)
            return read_coverage(gauge, reading, err);
        log_line(LOG_INFO, "%s during the window; measuring again", spoiled_by);
    }
    return failure(err, ERROR_BLOCKED, "%s in each of %d windows", spoiled_by, MAX_WINDOW_TRIES);
}
