/* Measures a Redis's memory, evictions, hit rate, latency and slow commands, and reads what INFO
 * says of each primary. Each topic adds its figures to the report, and returns its advice. NAN is a
 * figure that the server left out, also where the figure is a yes (1) or a no (0). */
#include "base/formulas.h"
#include "commands/audit/audit.h"
#include "redis/observe.h"

enum { WINDOWS = 10, LEAST_LOOKUPS = 20 };
static const double DEFAULT_WINDOW = 0.25, LOW_HIT_RATE = 0.8, SLOW = 0.01;

struct primary {
    struct address address;
    struct slice info; /* the text of INFO all */
    struct trend bytes_in, bytes_out, data;
    double data_bytes; /* at the start of the watch */
    bool is_evicting;
    json_t *json;
};

struct health_watch {
    struct session *session;
    struct primary *primaries;
    size_t primary_count;
    struct slow_commands slow_log;
    double pings[WINDOWS], hit_rates[WINDOWS];
    size_t rated_windows; /* that had enough lookups */
};

/* Puts the command in its place among the slowest. */
static void keep_slow(struct slow_commands *kept, struct slice name, double seconds, double calls) {
    const struct slow_command command = {show("%.*s", (int)MIN(name.length, 40), name.data),
                                         seconds, (uint64_t)fmax(calls, 0)};
    KEEP_HIGHEST(kept->at, kept->count, SLOW_ENTRIES, seconds, command);
}

static json_t *slow_json(const struct slow_commands *commands, const char *time_field) {
    json_t *list = json_array();
    FOR_EACH (command, commands->at, commands->count)
        JSON_APPEND(list, PAIR("command", command->name.text), PAIR(time_field, command->seconds),
                    PAIR("calls", command->calls));
    return list;
}

static double differs(struct slice info, const char *name, const char *healthy) {
    const struct slice word = info_value(info, name);
    return word.length > 0 ? (double)!slice_equal(word, slice_of(healthy)) : (double)NAN;
}

static json_t *flag_json(double flag) {
    return isnan(flag) ? json_null() : json_boolean(flag > 0);
}

static json_t *on_persistence(const struct primary *primary) {
    const struct slice info = primary->info;
    const double aof_is_on = info_figure(info, "aof_enabled"),
                 aof_has_failed = fmax(differs(info, "aof_last_write_status", "ok"),
                                       differs(info, "aof_last_bgrewrite_status", "ok")),
                 save_has_failed = differs(info, "rdb_last_bgsave_status", "ok"),
                 unsaved = info_figure(info, "rdb_changes_since_last_save");
    /* Until the first save, Redis gives the time of its start. The two clocks are whole seconds. */
    const double age = info_figure(info, "server_time_usec") / 1e6 -
                       info_figure(info, "rdb_last_save_time"),
                 saved_after = info_figure(info, "uptime_in_seconds") - age;
    const bool is_known = !isnan(saved_after),
               has_saved = is_known && (saved_after > 2 || (info_figure(info, "rdb_saves") > 0 &&
                                                            save_has_failed == 0));
    JSON_ADD(primary->json,
             PAIR("persistence",
                  JSON_OBJECT(PAIR("aof", flag_json(aof_is_on)),
                              PAIR("aof_failed", flag_json(aof_has_failed)),
                              PAIR("snapshot_failed", flag_json(save_has_failed)),
                              PAIR("snapshot_age_seconds",
                                   has_saved ? json_from_whole(fmax(age, 0)) : json_null()),
                              PAIR("unsaved_changes", json_from_whole(unsaved)))));
    if (isnan(aof_is_on) && isnan(save_has_failed))
        return advice_of("persistence", show("unknown"), NULL);
    const struct shown snapshot =
        save_has_failed > 0 ? show("the last snapshot failed")
        : has_saved ? show("the last snapshot is %s old", show_duration(round(fmax(age, 0))).text)
                    : show(is_known ? "no snapshot since it started" : "snapshots unknown");
    const char *aof = isnan(aof_is_on)     ? "unknown"
                      : aof_is_on == 0     ? "off"
                      : aof_has_failed > 0 ? "failing"
                                           : "on",
               *action = NULL;
    if (save_has_failed > 0 || (aof_is_on > 0 && aof_has_failed > 0))
        action = "Redis may refuse writes until it can save; look at its log, its disk and its "
                 "free memory";
    else if (aof_is_on == 0 && is_known && !has_saved && unsaved > 0)
        action = "a restart would lose these keys; turn snapshots on, or have a warm-up ready";
    return advice_of("persistence", show("%s; append-only file %s", snapshot.text, aof), action);
}

/* "slave0:ip=10.0.0.2,port=6379,state=online,offset=14,lag=0" */
static json_t *on_replication(const struct primary *primary) {
    const double LONG_LAG = 10, link_is_down = differs(primary->info, "master_link_status", "up"),
                 replicas = info_figure(primary->info, "connected_slaves");
    double online = replicas == 0 ? 0 : (double)NAN, lag = NAN;
    FOR_EACH_PART (line, primary->info, '\n') {
        if (!slice_starts(slice_split(&line, ':'), LITERAL("slave")) ||
            isnan(info_attribute(line, "port")))
            continue;
        const bool is_online = slice_find(line, LITERAL("state=online")) != NULL;
        online = fmax(online, 0) + is_online;
        lag = is_online ? fmax(lag, info_attribute(line, "lag")) : lag;
    }
    JSON_ADD(primary->json,
             PAIR("replication", JSON_OBJECT(PAIR("replicas", json_from_whole(replicas)),
                                             PAIR("online", json_from_whole(online)),
                                             PAIR("lag_seconds", json_from_whole(lag)),
                                             PAIR("link_down", flag_json(link_is_down)))));
    if (!isnan(link_is_down))
        return advice_of(
            "replication",
            show("it is a replica, and its link is %s", link_is_down > 0 ? "down" : "up"),
            link_is_down > 0 ? "its keys are going stale; look at its primary and the network"
                             : NULL);
    if (!(replicas > 0))
        return advice_of("replication", show(replicas == 0 ? "no replica" : "unknown"),
                         replicas == 0
                             ? "if it fails, all of its reads go to the database; add a replica"
                             : NULL);
    const char *action = "a replica is syncing or behind, so a failover may lose keys; if that "
                         "lasts, look at the network and the replicas' output buffer limit";
    const struct shown finding =
        show("%s%s%s", show_counted((uint64_t)replicas, "replica").text,
             isnan(online) ? "" : show(", %.0f online", online).text,
             isnan(lag) ? "" : show(", silent for %.0fs at most", lag).text);
    return advice_of("replication", finding, online < replicas || lag > LONG_LAG ? action : NULL);
}

/* A small server's ratio is high from its code and stacks alone, so the bytes must matter too. */
static json_t *on_fragmentation(const struct primary *primary) {
    const double FRAGMENTED = 1.5, SWAPPED = 0.9, MUCH_MEMORY = 100 << 20;
    const double allocated = info_figure(primary->info, "used_memory"),
                 resident = info_figure(primary->info, "used_memory_rss"),
                 ratio = allocated > 0 ? resident / allocated : (double)NAN;
    JSON_ADD(
        primary->json,
        PAIR("fragmentation", JSON_OBJECT(PAIR("ratio", ratio),
                                          PAIR("bytes", json_from_whole(resident - allocated)))));
    const char *action = NULL;
    if (resident - allocated > MUCH_MEMORY && ratio > FRAGMENTED)
        action = "over 1.5: freed memory is not going back to the system; turn activedefrag on";
    else if (allocated - resident > MUCH_MEMORY && ratio < SWAPPED)
        action = "under 0.9: part of Redis may be in swap; add memory, or lower maxmemory";
    const struct shown finding = show("%.2f: %s resident for %s in use", ratio,
                                      show_size(resident).text, show_size(allocated).text);
    return advice_of("fragmentation", isnan(ratio) ? show("unknown") : finding, action);
}

/* "latency_percentiles_usec_get:p50=1.003,p99=2.007,p99.9=4.015" */
static json_t *on_tails(const struct primary *primary) {
    enum { LEAST_CALLS = 100 }; /* a percentile of fewer is just the slowest one */
    const struct slice prefix = LITERAL("latency_percentiles_usec_");
    struct slow_commands tails = {0};
    FOR_EACH_PART (figures, primary->info, '\n') {
        const struct slice field = slice_split(&figures, ':');
        if (!slice_starts(field, prefix))
            continue;
        const struct slice name = slice_from(field, prefix.length);
        const struct shown stats = show("cmdstat_%.*s", (int)name.length, name.data);
        const double seconds = info_attribute(figures, "p99") / 1e6,
                     calls = info_attribute(info_value(primary->info, stats.text), "calls");
        if (calls >= LEAST_CALLS && !isnan(seconds))
            keep_slow(&tails, name, seconds, calls);
    }
    JSON_ADD(primary->json, PAIR("commands", slow_json(&tails, "p99_seconds")));
    struct shown list = show("unknown");
    for (size_t i = 0; i < tails.count; i++)
        list = show("%s%s%s %s", i > 0 ? list.text : "", i > 0 ? ", " : "", tails.at[i].name.text,
                    show_duration(tails.at[i].seconds).text);
    const char *action =
        "over 10ms: every client waits for such a call; give it less to do at once";
    return advice_of("command p99", list, tails.at[0].seconds > SLOW ? action : NULL);
}

static json_t *on_network(const struct primary *primary) {
    const double BUSY_LINK = 100e6, in = trend_rate(&primary->bytes_in),
                 out = trend_rate(&primary->bytes_out);
    JSON_ADD(primary->json,
             PAIR("network", JSON_OBJECT(PAIR("in_bytes_per_second", json_from_whole(in)),
                                         PAIR("out_bytes_per_second", json_from_whole(out)))));
    const struct shown finding =
        show("%s in and %s out a second", show_size(in).text, show_size(out).text);
    const char *action = "that would nearly fill a gigabit link; check the link's limit, and "
                         "shrink the values that are used most";
    return advice_of("network", isnan(in + out) ? show("unknown") : finding,
                     fmax(in, out) > BUSY_LINK ? action : NULL);
}

/* Memory that only wanders passes five standard errors in about one watch of 3,000. The least rise
 * is more than the buffers and histograms that a new client, such as this one, makes Redis add. A
 * server that evicts is at its limit, and cannot go on growing. */
static json_t *on_growth(const struct primary *primary) {
    const double NOISE_ERRORS = 5, LEAST_RISE = 256 << 10, ALARMING = 0.2;
    const double rate = trend_rate(&primary->data), bytes = rate * 3600,
                 share = bytes / fmax(primary->data_bytes, 1);
    const bool is_clear = rate > NOISE_ERRORS * trend_error(&primary->data) &&
                          primary->data.change >= LEAST_RISE && !primary->is_evicting,
               is_alarming = is_clear && share > ALARMING;
    JSON_ADD(
        primary->json,
        PAIR("growth",
             JSON_OBJECT(PAIR("watched_seconds", primary->data.seconds),
                         PAIR("bytes_per_hour", is_clear ? json_from_whole(bytes) : json_null()),
                         PAIR("share_per_hour", is_clear ? share : (double)NAN),
                         PAIR("alarm", isnan(rate) ? json_null() : json_boolean(is_alarming)))));
    const struct shown watch = show_duration(primary->data.seconds);
    const struct shown finding =
        is_clear ? show("%s an hour (%s), at the pace of the %s watched", show_size(bytes).text,
                        show_share(share).text, watch.text)
        : isnan(rate) ? show("unknown")
                      : show("no steady rise in the %s watched", watch.text);
    const char *action = "over 20% an hour: unless it is warming up, confirm with --window 30s, "
                         "and look for keys with no TTL";
    return advice_of("memory growth", finding, is_alarming ? action : NULL);
}

static void report_primaries(const struct health_watch *watch, json_t *root, json_t *advice) {
    static json_t *(*const topics[])(const struct primary *) = {
        on_persistence, on_replication, on_fragmentation, on_tails, on_network, on_growth};
    json_t *primaries = json_array();
    FOR_EACH (primary, watch->primaries, watch->primary_count) {
        const struct shown address = address_show(&primary->address);
        primary->json = JSON_OBJECT(PAIR("address", address.text));
        json_array_append_new(primaries, primary->json);
        for (size_t i = 0; i < LENGTH(topics); i++)
            json_array_append_new(advice,
                                  JSON_ADD(topics[i](primary), PAIR("primary", address.text)));
    }
    JSON_ADD(root, PAIR("primaries", primaries));
}

static double evictions_of(const struct observation *observation) {
    double evictions = 0;
    FOR_EACH (node, observation->nodes, observation->count)
        evictions += node->is_primary ? node->info.evictions : 0;
    return evictions;
}

static json_t *on_evictions(const struct observation *first, const struct observation *last,
                            json_t *root) {
    const double total = evictions_of(last),
                 rate = (total - MIN(evictions_of(first), total)) / (last->at - first->at);
    JSON_ADD(root, PAIR("evictions", JSON_OBJECT(PAIR("total", total), PAIR("per_second", rate))));
    if (isnan(total))
        return advice_of("evictions", show("not measured"), NULL);
    return advice_of(
        "evictions", show("%.0f a second now, %s in all", rate, show_count((uint64_t)total).text),
        total > 0 ? "keys leave before their TTL; raise maxmemory, or cache less" : NULL);
}

static json_t *on_hit_rate(struct health_watch *watch, json_t *root) {
    const size_t windows = watch->rated_windows;
    const double low = percentile(watch->hit_rates, windows, 0.1),
                 median = percentile(watch->hit_rates, windows, 0.5);
    JSON_ADD(root, PAIR("hit_rate", JSON_OBJECT(PAIR("p10", low), PAIR("p50", median),
                                                PAIR("windows", windows))));
    const struct shown finding =
        show("%s at the 10th percentile, %s at the median, of %s", show_share(low).text,
             show_share(median).text, show_counted(windows, "window").text);
    const char *action =
        "below 80%: warm the hot keys, and guard absent ids with markers or a Bloom filter";
    return advice_of("hit rate", windows > 0 ? finding : show("too little traffic to tell"),
                     low < LOW_HIT_RATE ? action : NULL);
}

static json_t *on_latency(struct health_watch *watch, const struct slow_commands *slowest,
                          json_t *root) {
    const double median = percentile(watch->pings, WINDOWS, 0.5),
                 worst = percentile(watch->pings, WINDOWS, 1);
    JSON_ADD(root, PAIR("latency", JSON_OBJECT(PAIR("p50", median), PAIR("max", worst),
                                               PAIR("commands", slow_json(slowest, "seconds")))));
    return advice_of(
        "latency",
        show("%s at the median, %s at worst", show_duration(median).text,
             show_duration(worst).text),
        worst > SLOW ? "over 10ms: look at the slow log, the biggest keys and the network" : NULL);
}

static json_t *on_slow_log(const struct slow_commands *log, json_t *root) {
    JSON_ADD(root, PAIR("slow_log", slow_json(log, "seconds")));
    if (log->count == 0)
        return advice_of("slow log", show("no entry was seen"), NULL);
    return advice_of(
        "slow log",
        show("%s took %s", log->at[0].name.text, show_duration(log->at[0].seconds).text),
        "every client waits for a slow command; replace KEYS and whole-collection "
        "reads with scans");
}

/* Its advice has to wait for the scan, which shows whether Redis holds more than a cache. */
static void note_memory(struct session *session, const struct observation *last,
                        struct audit_result *found) {
    double fullest = -1;
    found->used_memory = found->max_memory = NAN;
    FOR_EACH (node, last->nodes, last->count) {
        const double fullness =
            info_memory(&node->info) / (node->info.max_memory > 0 ? node->info.max_memory : 1e18);
        if (!node->is_primary || !(fullness > fullest))
            continue;
        fullest = fullness;
        found->used_memory = info_memory(&node->info);
        found->max_memory = node->info.max_memory;
        found->policy = arena_printf(&session->result->arena, "%s", node->info.policy);
    }
    JSON_ADD(found->server, PAIR("memory", JSON_OBJECT(PAIR("used_bytes", found->used_memory),
                                                       PAIR("max_bytes", found->max_memory),
                                                       PAIR("policy", found->policy))));
    if (isnan(found->used_memory))
        session_skip_check(
            session, "memory, evictions and the hit rate: Redis denies INFO, or leaves them out");
}

/* Without two readings of the same server, the rates become unknown. */
static void add_window(struct primary *primary, const struct observation *earlier,
                       const struct observation *later) {
    const struct info unknown = {.bytes_in = NAN,
                                 .bytes_out = NAN,
                                 .data_memory = NAN,
                                 .evictions = NAN},
                      *before = NULL, *after = NULL;
    const double seconds = later->at - earlier->at;
    FOR_EACH (observed, later->nodes, later->count) {
        if (address_equal(node_address(observed->node), &primary->address)) {
            before = observation_of(earlier, observed->node);
            after = &observed->info;
        }
    }
    if (before == NULL || !info_continues(before, after))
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

static bool watch_windows(struct health_watch *watch, struct observation *first,
                          struct observation *last, struct error *err) {
    struct session *session = watch->session;
    const double window = session->options->window > 0 ? session->options->window : DEFAULT_WINDOW;
    SCOPED(observation) before = {0};
    if (!redis_observe(session->redis, OBSERVE_REPLICAS_TOO, first, err))
        return false;
    for (size_t i = 0; i < WINDOWS; i++) {
        observation_copy(&before, i == 0 ? first : last);
        if (!redis_ping(session->redis, &watch->pings[i], err) ||
            !loop_sleep(&session->loop, window, err) ||
            !redis_observe(session->redis, OBSERVE_REPLICAS_TOO, last, err))
            return false;
        FOR_EACH (primary, watch->primaries, watch->primary_count)
            add_window(primary, &before, last);
        struct lookups seen;
        if (observation_lookups(&before, last, &seen) && seen.hits + seen.misses >= LEAST_LOOKUPS)
            watch->hit_rates[watch->rated_windows++] =
                (double)seen.hits / (double)(seen.hits + seen.misses);
    }
    return true;
}

/* "cmdstat_get:calls=3,usec=12,usec_per_call=4.00" */
static void take_info(const struct request *request, const reply *answer) {
    struct health_watch *watch = request->context;
    struct result *result = watch->session->result;
    watch->primaries[request->tag].info = arena_slice(&result->arena, reply_text(answer));
    FOR_EACH_PART (figures, reply_text(answer), '\n') {
        const struct slice name = slice_split(&figures, ':');
        const double seconds = info_attribute(figures, "usec_per_call") / 1e6;
        if (slice_starts(name, LITERAL("cmdstat_")) && seconds > 0)
            keep_slow(&((struct audit_result *)result->own)->slowest,
                      slice_from(name, strlen("cmdstat_")), seconds,
                      info_attribute(figures, "calls"));
    }
}

/* An entry is [id, time, microseconds, [command, arguments ...], ...]. */
static void take_slow_log(const struct request *request, const reply *answer) {
    struct health_watch *watch = request->context;
    if (reply_is_error(answer))
        session_skip_check(watch->session, "the slow log: Redis denies SLOWLOG");
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i);
        keep_slow(&watch->slow_log, reply_text(reply_at(reply_at(entry, 3), 0)),
                  (double)reply_number(reply_at(entry, 2)) / 1e6, 1);
    }
}

bool health_measure(struct session *session, struct error *err) {
    struct redis *redis = session->redis;
    struct arena *arena = &session->result->arena;
    struct audit_result *found = session->result->own;
    struct health_watch *watch = arena_allocate(arena, 1, sizeof *watch);
    watch->session = session;
    for (size_t cursor = 0; redis_next_primary(redis, &cursor) != NULL;)
        watch->primary_count++;
    watch->primaries = arena_allocate(arena, watch->primary_count, sizeof *watch->primaries);
    for (size_t i = 0, cursor = 0; i < watch->primary_count; i++) {
        struct request request = {.node = redis_next_primary(redis, &cursor),
                                  .handler = take_info,
                                  .context = watch,
                                  .tag = i,
                                  .expected_error = ""};
        watch->primaries[i] = (struct primary){*node_address(request.node), .info = LITERAL("")};
        RESP(redis_command(redis), LITERAL("INFO"), LITERAL("all"));
        redis_push(redis, &request);
        request.handler = take_slow_log;
        RESP(redis_command(redis), LITERAL("SLOWLOG"), LITERAL("GET"), LITERAL("128"));
        redis_push(redis, &request);
    }
    SCOPED(observation) first = {0}, last = {0};
    if (!watch_windows(watch, &first, &last, err))
        return false;
    json_t *root = found->server = json_object(), *advice = json_array();
    note_memory(session, &last, found);
    json_array_append_new(advice, on_evictions(&first, &last, root));
    json_array_append_new(advice, on_hit_rate(watch, root));
    json_array_append_new(advice, on_latency(watch, &found->slowest, root));
    json_array_append_new(advice, on_slow_log(&watch->slow_log, root));
    report_primaries(watch, JSON_ADD(root, PAIR("advice", advice)), advice);
    return true;
}
