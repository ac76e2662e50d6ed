#include "commands/audit/health.h"

#include "redis/observe.h"

/* A percentile of fewer calls is just the slowest one. */
enum { LEAST_CALLS = 100 };
static const double HOUR = 3600, ALARMING_GROWTH = 0.2;
/* Memory that only wanders passes five standard errors in about one watch of 3,000. The least rise
 * is more than the buffers and histograms that a new client, such as this one, makes Redis add. */
static const double NOISE_ERRORS = 5, LEAST_RISE = 256 << 10;

/* Puts `command` in its place among the SLOW_ENTRIES slowest. */
static void slow_commands_keep(struct slow_command *kept, size_t *count,
                               struct slow_command command, struct slice name,
                               struct arena *arena) {
    size_t at = *count;
    for (; at > 0 && kept[at - 1].seconds < command.seconds; at--)
        if (at < SLOW_ENTRIES)
            kept[at] = kept[at - 1];
    if (at == SLOW_ENTRIES)
        return;
    kept[at] = command;
    kept[at].name = arena_copy(arena, name.data, MIN(name.length, 40));
    *count = MIN(*count + 1, SLOW_ENTRIES);
}

static double differs(struct slice info, const char *name, const char *healthy) {
    const struct slice word = info_value(info, name);
    return word.length > 0 ? (double)!slice_equal(word, slice_of(healthy)) : (double)NAN;
}

static void read_persistence(struct primary *primary, struct slice info) {
    primary->aof_is_on = info_figure(info, "aof_enabled");
    primary->aof_has_failed = fmax(differs(info, "aof_last_write_status", "ok"),
                                   differs(info, "aof_last_bgrewrite_status", "ok"));
    primary->save_has_failed = differs(info, "rdb_last_bgsave_status", "ok");
    primary->unsaved_changes = info_figure(info, "rdb_changes_since_last_save");
    /* Until the first save, Redis gives the time of its start. The two clocks are whole seconds. */
    const double age =
        info_figure(info, "server_time_usec") / 1e6 - info_figure(info, "rdb_last_save_time");
    const double saved_after = info_figure(info, "uptime_in_seconds") - age;
    const bool is_counted = info_figure(info, "rdb_saves") > 0 && primary->save_has_failed == 0;
    primary->has_saved = isnan(saved_after) ? (double)NAN : (double)(is_counted || saved_after > 2);
    primary->save_age = primary->has_saved > 0 ? fmax(age, 0) : (double)NAN;
}

/* "slave0:ip=10.0.0.2,port=6379,state=online,offset=14,lag=0" */
static void read_replication(struct primary *primary, struct slice info) {
    primary->link_is_down = differs(info, "master_link_status", "up");
    primary->replicas = info_figure(info, "connected_slaves");
    primary->replicas_online = primary->replicas == 0 ? 0 : (double)NAN;
    primary->replica_lag = NAN;
    for (struct slice line; info.length > 0;) {
        line = slice_split(&info, '\n');
        if (!slice_starts(slice_split(&line, ':'), LITERAL("slave")) ||
            isnan(info_attribute(line, "port")))
            continue;
        const bool is_online =
            memmem(line.data, line.length, "state=online", strlen("state=online")) != NULL;
        primary->replicas_online = fmax(primary->replicas_online, 0) + is_online;
        if (is_online)
            primary->replica_lag = fmax(primary->replica_lag, info_attribute(line, "lag"));
    }
}

/* "latency_percentiles_usec_get:p50=1.003,p99=2.007,p99.9=4.015" */
static void read_tails(struct primary *primary, struct slice info, struct arena *arena) {
    const struct slice prefix = LITERAL("latency_percentiles_usec_");
    for (struct slice rest = info; rest.length > 0;) {
        struct slice figures = slice_split(&rest, '\n');
        const struct slice field = slice_split(&figures, ':');
        if (!slice_starts(field, prefix))
            continue;
        const struct slice name = slice_from(field, prefix.length);
        const double seconds = info_attribute(figures, "p99") / 1e6;
        const double calls = info_attribute(
            info_value(info, show("cmdstat_%.*s", (int)name.length, name.data).text), "calls");
        if (calls >= LEAST_CALLS && !isnan(seconds))
            slow_commands_keep(primary->tails, &primary->tail_count,
                               (struct slow_command){.seconds = seconds, .calls = (uint64_t)calls},
                               name, arena);
    }
}

/* `info` is the text of INFO all. */
static void primary_read(struct primary *primary, struct slice info, struct arena *arena) {
    read_persistence(primary, info);
    read_replication(primary, info);
    read_tails(primary, info, arena);
    primary->allocated = info_figure(info, "used_memory");
    primary->resident = info_figure(info, "used_memory_rss");
}

/* Adds one window of the watch. If either reading is NULL, the rates become unknown. */
static void primary_add_window(struct primary *primary, const struct info *before,
                               const struct info *after, double seconds) {
    const struct info unknown = {
        .bytes_in = NAN, .bytes_out = NAN, .data_memory = NAN, .evictions = NAN};
    if (before == NULL || after == NULL || !info_continues(before, after))
        before = after = &unknown;
    if (primary->data.steps == 0)
        primary->data_bytes = before->data_memory;
    trend_add(&primary->data, after->data_memory - before->data_memory, seconds);
    trend_add(&primary->bytes_in, after->bytes_in - before->bytes_in, seconds);
    /* The reply that gave `before` was sent within this window. */
    const double sent = after->bytes_out - before->bytes_out - (double)before->length;
    trend_add(&primary->bytes_out, sent < 0 ? 0 : sent, seconds);
    primary->is_evicting |= after->evictions > before->evictions;
}

struct growth primary_growth(const struct primary *primary) {
    const double rate = trend_rate(&primary->data);
    const double least_rate = rate - NOISE_ERRORS * trend_error(&primary->data);
    const double held = fmax(primary->data_bytes, 1);
    /* A server that evicts is at its limit, and cannot go on growing. */
    const bool is_clear =
        least_rate > 0 && primary->data.change >= LEAST_RISE && !primary->is_evicting;
    return (struct growth){.bytes_per_hour = rate * HOUR,
                           .share_per_hour = rate * HOUR / held,
                           .is_clear = is_clear,
                           .is_alarming = is_clear && rate * HOUR / held > ALARMING_GROWTH};
}

enum { WINDOWS = 10, LEAST_LOOKUPS = 20 };
static const double DEFAULT_WINDOW = 0.25;

static double evictions_of(const struct observation *observation) {
    double evictions = 0;
    FOR_EACH (node, observation->nodes, observation->count)
        evictions += node->is_primary ? node->info.evictions : 0;
    return evictions;
}

static void read_memory(struct result *result, const struct observation *observation,
                        struct server_health *health) {
    double fullest = -1;
    health->used_memory = health->max_memory = NAN;
    FOR_EACH (node, observation->nodes, observation->count) {
        const double fullness =
            info_memory(&node->info) / (node->info.max_memory > 0 ? node->info.max_memory : 1e18);
        if (!node->is_primary || !(fullness > fullest))
            continue;
        fullest = fullness;
        health->used_memory = info_memory(&node->info);
        health->max_memory = node->info.max_memory;
        health->policy = arena_printf(&result->arena, "%s", node->info.policy);
    }
}

static void add_window(const struct observation *before, const struct observation *after,
                       struct server_health *health) {
    FOR_EACH (primary, health->primaries, health->primary_count) {
        const struct observed *now = after->nodes, *end = after->nodes + after->count;
        while (now < end && !address_equal(node_address(now->node), &primary->address))
            now++;
        primary_add_window(primary, now < end ? observation_of(before, now->node) : NULL,
                           now < end ? &now->info : NULL, after->at - before->at);
    }
}

static bool watch(struct session *session, struct server_health *health, struct error *err) {
    SCOPED(observation) before = {0}, after = {0};
    const double window = session->options->window > 0 ? session->options->window : DEFAULT_WINDOW;
    double rates[WINDOWS], pings[WINDOWS];
    if (!redis_observe(session->redis, OBSERVE_REPLICAS_TOO, &after, err))
        return false;
    const double started = after.at, evicted_before = evictions_of(&after);
    for (size_t i = 0; i < WINDOWS; i++) {
        observation_copy(&before, &after);
        if (!redis_ping(session->redis, &pings[i], err) ||
            !loop_sleep(&session->loop, window, err) ||
            !redis_observe(session->redis, OBSERVE_REPLICAS_TOO, &after, err))
            return false;
        add_window(&before, &after, health);
        struct lookups lookups;
        if (observation_lookups(&before, &after, &lookups) &&
            lookups.hits + lookups.misses >= LEAST_LOOKUPS)
            rates[health->windows++] =
                (double)lookups.hits / (double)(lookups.hits + lookups.misses);
    }
    health->hit_rate_low = percentile(rates, health->windows, 0.1);
    health->hit_rate_median = percentile(rates, health->windows, 0.5);
    health->latency_median = percentile(pings, WINDOWS, 0.5);
    health->latency_max = percentile(pings, WINDOWS, 1);
    health->evictions = evictions_of(&after);
    health->evictions_per_second =
        (health->evictions - MIN(evicted_before, health->evictions)) / (after.at - started);
    read_memory(session->result, &after, health);
    if (isnan(health->used_memory))
        session_skip_check(
            session, "memory, evictions and the hit rate: Redis denies INFO, or leaves them out");
    return true;
}

/* "cmdstat_get:calls=3,usec=12,usec_per_call=4.00" */
static void on_info(void *context, uint64_t index, struct slice key, const reply *answer) {
    (void)key;
    struct server_health *health = context;
    struct result *result = health->session->result;
    primary_read(&health->primaries[index], reply_text(answer), &result->arena);
    for (struct slice rest = reply_text(answer); rest.length > 0;) {
        struct slice figures = slice_split(&rest, '\n');
        const struct slice name = slice_split(&figures, ':');
        const struct slow_command command = {
            .seconds = info_attribute(figures, "usec_per_call") / 1e6,
            .calls = (uint64_t)fmax(info_attribute(figures, "calls"), 0)};
        if (slice_starts(name, LITERAL("cmdstat_")) && command.seconds > 0)
            slow_commands_keep(health->slowest, &health->slowest_count, command,
                               slice_from(name, strlen("cmdstat_")), &result->arena);
    }
}

/* An entry is [id, time, microseconds, [command, arguments ...], ...]. */
static void on_slow_log(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct server_health *health = context;
    struct session *session = health->session;
    if (reply_is_error(answer))
        session_skip_check(session, "the slow log: Redis denies SLOWLOG");
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i);
        const struct slow_command command = {
            .seconds = (double)reply_number(reply_at(entry, 2)) / 1e6, .calls = 1};
        slow_commands_keep(health->slow_log, &health->slow_log_count, command,
                           reply_text(reply_at(reply_at(entry, 3), 0)), &session->result->arena);
    }
}

bool health_measure(struct session *session, struct server_health *health, struct error *err) {
    struct redis *redis = session->redis;
    health->session = session;
    struct redis_node *node;
    size_t count = 0;
    for (size_t cursor = 0; redis_next_primary(redis, &cursor) != NULL;)
        count++;
    health->primaries = arena_allocate(&session->result->arena, count, sizeof *health->primaries);
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        const size_t index = health->primary_count++;
        health->primaries[index].address = *node_address(node);
        struct request request = {.node = node,
                                  .handler = on_info,
                                  .context = health,
                                  .tag = index,
                                  .expected_error = ""};
        RESP(redis_command(redis), LITERAL("INFO"), LITERAL("all"));
        redis_push(redis, &request);
        request.handler = on_slow_log;
        RESP(redis_command(redis), LITERAL("SLOWLOG"), LITERAL("GET"), LITERAL("128"));
        redis_push(redis, &request);
    }
    return watch(session, health, err);
}
