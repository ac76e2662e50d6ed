#include "commands/audit_vitals.h"

#include "commands/audit.h"
#include "protocol/resp.h"
#include "redis/observe.h"
#include "stats/percentile.h"

enum { WINDOWS = 10, LEAST_LOOKUPS = 20 };
static const double DEFAULT_WINDOW = 0.25;

static double evictions_of(const struct observation *observation) {
    double evictions = 0;
    for (size_t i = 0; i < observation->count; i++)
        evictions += observation->nodes[i].is_primary ? observation->nodes[i].info.evictions : 0;
    return evictions;
}

static void read_memory(struct result *result, const struct observation *observation,
                        struct vitals *vitals) {
    double fullest = -1;
    vitals->used_memory = vitals->max_memory = NAN;
    for (const struct observed *node = observation->nodes;
         node < observation->nodes + observation->count; node++) {
        const double fullness =
            info_memory(&node->info) / (node->info.max_memory > 0 ? node->info.max_memory : 1e18);
        if (!node->is_primary || !(fullness > fullest))
            continue;
        fullest = fullness;
        vitals->used_memory = info_memory(&node->info);
        vitals->max_memory = node->info.max_memory;
        vitals->policy = arena_printf(&result->arena, "%s", node->info.policy);
    }
}

static void add_window(const struct observation *before, const struct observation *after,
                       struct vitals *vitals) {
    for (struct primary *primary = vitals->primaries;
         primary < vitals->primaries + vitals->primary_count; primary++) {
        const struct observed *now = after->nodes, *end = after->nodes + after->count;
        while (now < end && !address_equal(node_address(now->node), &primary->address))
            now++;
        primary_add_window(primary, now < end ? observation_of(before, now->node) : NULL,
                           now < end ? &now->info : NULL, after->at - before->at);
    }
}

static bool watch(struct session *session, struct observation *before, struct observation *after,
                  struct vitals *vitals, struct error *err) {
    const double window = session->options->window > 0 ? session->options->window : DEFAULT_WINDOW;
    double rates[WINDOWS], pings[WINDOWS];
    if (!redis_observe(session->redis, OBSERVE_REPLICAS_TOO, after, err))
        return false;
    const double started = after->at, evicted_before = evictions_of(after);
    for (size_t i = 0; i < WINDOWS; i++) {
        observation_copy(before, after);
        if (!redis_ping(session->redis, &pings[i], err) ||
            !loop_sleep(&session->loop, window, err) ||
            !redis_observe(session->redis, OBSERVE_REPLICAS_TOO, after, err))
            return false;
        add_window(before, after, vitals);
        struct lookups lookups;
        if (observation_lookups(before, after, &lookups) &&
            lookups.hits + lookups.misses >= LEAST_LOOKUPS)
            rates[vitals->windows++] =
                (double)lookups.hits / (double)(lookups.hits + lookups.misses);
    }
    vitals->hit_rate_low = percentile(rates, vitals->windows, 0.1);
    vitals->hit_rate_median = percentile(rates, vitals->windows, 0.5);
    vitals->latency_median = percentile(pings, WINDOWS, 0.5);
    vitals->latency_max = percentile(pings, WINDOWS, 1);
    vitals->evictions = evictions_of(after);
    vitals->evictions_per_second =
        (vitals->evictions - MIN(evicted_before, vitals->evictions)) / (after->at - started);
    read_memory(session->result, after, vitals);
    if (isnan(vitals->used_memory))
        session_skip_check(
            session, "memory, evictions and the hit rate: Redis denies INFO, or leaves them out");
    return true;
}

/* "cmdstat_get:calls=3,usec=12,usec_per_call=4.00" */
static void on_info(void *context, uint64_t index, struct slice key, const reply *answer) {
    (void)key;
    struct result *result = ((struct session *)context)->result;
    struct vitals *vitals = &((struct audit_result *)result->own)->vitals;
    primary_read(&vitals->primaries[index], reply_text(answer), &result->arena);
    for (struct slice rest = reply_text(answer); rest.length > 0;) {
        struct slice figures = slice_split(&rest, '\n');
        const struct slice name = slice_split(&figures, ':');
        const struct slow_command command = {
            .seconds = info_attribute(figures, "usec_per_call") / 1e6,
            .calls = (uint64_t)fmax(info_attribute(figures, "calls"), 0)};
        if (slice_starts(name, LITERAL("cmdstat_")) && command.seconds > 0)
            slow_commands_keep(vitals->slowest, &vitals->slowest_count, command,
                               slice_from(name, strlen("cmdstat_")), &result->arena);
    }
}

/* An entry is [id, time, microseconds, [command, arguments ...], ...]. */
static void on_slow_log(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct session *session = context;
    struct vitals *vitals = &((struct audit_result *)session->result->own)->vitals;
    if (reply_is_error(answer))
        session_skip_check(session, "the slow log: Redis denies SLOWLOG");
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i);
        const struct slow_command command = {
            .seconds = (double)reply_number(reply_at(entry, 2)) / 1e6, .calls = 1};
        slow_commands_keep(vitals->slow_log, &vitals->slow_log_count, command,
                           reply_text(reply_at(reply_at(entry, 3), 0)), &session->result->arena);
    }
}

bool vitals_measure(struct session *session, struct vitals *vitals, struct error *err) {
    struct redis *redis = session->redis;
    struct redis_node *node;
    size_t count = 0;
    for (size_t cursor = 0; redis_next_primary(redis, &cursor) != NULL;)
        count++;
    vitals->primaries = arena_allocate(&session->result->arena, count, sizeof *vitals->primaries);
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        const size_t index = vitals->primary_count++;
        vitals->primaries[index].address = *node_address(node);
        struct request request = {.node = node,
                                  .handler = on_info,
                                  .context = session,
                                  .tag = index,
                                  .expected_error = ""};
        RESP(redis_command(redis), LITERAL("INFO"), LITERAL("all"));
        redis_push(redis, &request);
        request.handler = on_slow_log;
        RESP(redis_command(redis), LITERAL("SLOWLOG"), LITERAL("GET"), LITERAL("128"));
        redis_push(redis, &request);
    }
    struct observation before = {0}, after = {0};
    const bool ok = watch(session, &before, &after, vitals, err);
    observation_free(&before);
    observation_free(&after);
    return ok;
}
