#include "gate/throttle.h"

#include "base/log.h"

static const double LOOK_SECONDS = 0.1, LOOKS_PER_MAXMEMORY = 50, LAG_POLL = 0.02;
static const double LAG_MARGIN = 0.75, LEAST_LAG_ALLOWANCE = 1.0 / 16;
static const double SLOWEST_RATE = 100, SLOWDOWN = 0.5, RECOVERY = 1.25;

static double ceiling(const struct throttle *throttle, enum health figure) {
    return throttle->session->plan->gate.ceilings[figure];
}

void throttle_start(struct throttle *throttle, struct room *room, const struct coverage *coverage,
                    double max_evictions, const struct observation *observation) {
    struct session *session = room->session;
    room_start(room, observation);
    *throttle = (struct throttle){session,
                                  room,
                                  coverage,
                                  max_evictions,
                                  .memory_stride = NEVER,
                                  .losses = redis_losses(session->redis),
                                  .looked_at = clock_now(),
                                  .window_began = clock_now(),
                                  .slow_since = NEVER};
    FOR_EACH (node, observation->nodes, observation->count) {
        if (!node->is_primary)
            continue;
        throttle->evictions += fmax(node->info.evictions, 0);
        if (node->info.max_memory > 0)
            throttle->memory_stride =
                fmin(throttle->memory_stride, node->info.max_memory / LOOKS_PER_MAXMEMORY);
    }
    throttle->is_needed = !isinf(throttle->memory_stride) ||
                          !isnan(ceiling(throttle, HEALTH_LATENCY)) ||
                          !isnan(ceiling(throttle, HEALTH_REPLICA_LAG));
}

/* Ends the step as a gate would, with `reading` as the last check. */
static bool block(struct throttle *throttle, struct gate_reading reading, struct error *err) {
    struct gate_rule rule = throttle->session->plan->gate;
    rule.on_no_traffic = NO_TRAFFIC_PASS;
    struct gate_check *check = &throttle->last_check;
    *check =
        gate_judge(&rule, &(struct gate_context){.baseline = NAN, .step_floor = NAN}, &reading);

    error_set(err, ERROR_BLOCKED, "blocked in the middle of a step: %s", check->reason.text);
    return failure_hint(
        err, check->objection == OBJECTION_COVERAGE
                 ? "Redis is evicting what this run wrote; warm fewer keys, or raise maxmemory"
             : !isnan(reading.health[HEALTH_EVICTIONS])
                 ? "what was written stays; warm fewer keys, or raise maxmemory"
                 : "slowing down did not help; what was written stays");
}

static bool block_if_too_long(struct throttle *throttle, enum health figure, double value,
                              double since, struct error *err) {
    const struct plan *plan = throttle->session->plan;
    if (clock_now() - since <= fmax(plan->gate.wait, plan->retry.timeout))
        return true;
    struct gate_reading reading = gate_no_reading();
    reading.health[figure] = value;
    return block(throttle, reading, err);
}

static bool watch_evictions(struct throttle *throttle, struct error *err) {
    struct redis *redis = throttle->session->redis;
    double evictions = 0;
    struct redis_node *node;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        struct info info;
        if (!node_peek(node, &info, err))
            return false;
        evictions += fmax(info.evictions, 0);
        room_note(throttle->room, node, &info);
    }
    const bool evicting = evictions > throttle->evictions;
    throttle->window_evictions += evicting ? evictions - throttle->evictions : 0;
    throttle->evictions = evictions;
    struct gate_reading reading = gate_no_reading();
    const double window = throttle->session->plan->gate.window,
                 seconds = clock_now() - throttle->window_began;
    const double rate = throttle->window_evictions / fmax(window, seconds);
    if (rate > throttle->max_evictions) {
        reading.health[HEALTH_EVICTIONS] = rate;
        return block(throttle, reading, err);
    }
    if (seconds >= window) {
        throttle->window_began = clock_now();
        throttle->window_evictions = 0;
    }
    struct coverage_reading coverage = {.share = NAN};
    if (evicting &&
        (!redis_drain(redis, err) || !coverage_measure(throttle->coverage, true, &coverage, err)))
        return false;
    reading.coverage = coverage.share;
    reading.worst_tier = coverage.worst_tier;
    /* Keys lost to a restart do not block here, since the gate writes them again. */
    return !(coverage.share < throttle->session->plan->gate.min_coverage - 1e-9) ||
           redis_losses(redis) != throttle->losses || block(throttle, reading, err);
}

/* Halves the rate while Redis is slow, and wins it back gradually. */
static bool watch_latency(struct throttle *throttle, struct error *err) {
    const double rate = (double)throttle->keys / (clock_now() - throttle->looked_at);
    double latency;
    if (!redis_ping(throttle->session->redis, &latency, err))
        return false;
    struct pacer *brake = &throttle->brake;
    if (latency <= ceiling(throttle, HEALTH_LATENCY)) {
        throttle->slow_since = NEVER;
        brake->rate = brake->rate > rate * 4 ? 0 : brake->rate * RECOVERY;
        return true;
    }
    if (brake->rate == 0)
        log_line(LOG_INFO, "Redis's latency is %s; slowing down", show_duration(latency).text);
    brake->rate = fmax(fmin(rate, brake->rate > 0 ? brake->rate : rate) * SLOWDOWN, SLOWEST_RATE);
    throttle->slow_since = fmin(throttle->slow_since, clock_now());
    return block_if_too_long(throttle, HEALTH_LATENCY, latency, throttle->slow_since, err);
}

/* Replicas report only once a second unless WAIT asks them. */
static bool measure_lag(struct redis *redis, double *lag, struct error *err) {
    struct redis_node *node;
    *lag = 0;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        struct info info;
        if (!redis_drain(redis, err) || !node_peek(node, &info, err))
            return false;
        if (info.replica_lag > 0) {
            RESP(redis_command(redis), LITERAL("WAIT"), DECIMAL(MAX(info.replica_count, 1)),
                 LITERAL("10"));
            redis_push(redis, &(struct request){.node = node, .expected_error = ""});
            if (!redis_drain(redis, err) || !node_peek(node, &info, err))
                return false;
        }
        *lag = fmax(*lag, info.replica_lag);
    }
    return true;
}

/* Waits for the replicas, then allows only as many bytes as keep their lag under the limit. */
static bool await_replicas(struct throttle *throttle, struct error *err) {
    const double limit = ceiling(throttle, HEALTH_REPLICA_LAG), started = clock_now();
    for (double lag; measure_lag(throttle->session->redis, &lag, err);) {
        if (lag <= limit * (1 - LEAST_LAG_ALLOWANCE) ||
            (lag <= limit && clock_now() - started > 1)) {
            throttle->lag_allowance =
                fmax(limit * LAG_MARGIN - lag, limit * LEAST_LAG_ALLOWANCE / 2);
            return true;
        }
        if (!throttle->has_lagged)
            log_line(LOG_INFO, "a replica is %s behind; slowing down", show_size(lag).text);
        throttle->has_lagged = true;
        if ((lag > limit && !block_if_too_long(throttle, HEALTH_REPLICA_LAG, lag, started, err)) ||
            !loop_sleep(&throttle->session->loop, LAG_POLL, err))
            return false;
    }
    return false;
}

bool throttle_admit(struct throttle *throttle, size_t bytes, struct error *err) {
    if (!throttle->is_needed)
        return true;
    if (!isnan(ceiling(throttle, HEALTH_REPLICA_LAG)) && throttle->lag_allowance < (double)bytes &&
        !await_replicas(throttle, err))
        return false;
    throttle->lag_allowance -= (double)bytes;
    throttle->bytes += bytes;
    throttle->keys++;
    if ((double)throttle->bytes >= throttle->memory_stride ||
        clock_now() - throttle->looked_at >= LOOK_SECONDS) {
        if ((!isnan(ceiling(throttle, HEALTH_LATENCY)) && !watch_latency(throttle, err)) ||
            (!isinf(throttle->memory_stride) && !watch_evictions(throttle, err)))
            return false;
        throttle->looked_at = clock_now();
        throttle->keys = throttle->bytes = 0;
    }
    return session_pace(throttle->session, &throttle->brake, 1, err);
}
