#include "commands/audit/advice.h"

static const double BIG_KEY = 1 << 20, FULL_MEMORY = 0.7, LOW_HIT_RATE = 0.8, SLOW_PING = 0.01;

static const char GIVE_TTLS[] =
    "a cached value needs a TTL, or it stays stale for good and no volatile-* policy can evict it";

static struct shown show_keys(const struct audit_result *found, uint64_t keys) {
    return show("%s%s", found->scale > 1 ? "about " : "", show_counted(keys, "key").text);
}

static struct shown show_cliff(const struct result *result, uint64_t keys, int64_t start) {
    return show("%s in %s", show_keys(result->own, keys).text,
                show_duration(fmax((double)start - floor(result->expiries_from), 0)).text);
}

static struct advice on_expiries(const struct result *result) {
    const struct audit_result *found = result->own;
    const struct audited_pattern *worst = NULL;
    size_t count = 0;
    FOR_EACH (row, found->by_pattern.listed, found->by_pattern.listed_count) {
        count += row->cliff_count;
        if (row->cliff_count > 0 && (worst == NULL || row->cliffs[0].keys > worst->cliffs[0].keys))
            worst = row;
    }
    if (worst == NULL && found->cliff_count == 0)
        return (struct advice){"expiries", show("no cliff"), NULL};
    const struct shown cliffs = show_counted(MAX(count, found->cliff_count), "cliff");
    const uint64_t largest =
        found->cliff_count > 0 ? (uint64_t)((double)found->cliffs[0].keys * found->scale) : 0;
    if (worst != NULL && worst->cliffs[0].keys > largest / 2)
        return (struct advice){
            "expiries",
            show("%s; the largest is %s, of %s", cliffs.text,
                 show_cliff(result, worst->cliffs[0].keys, worst->cliffs[0].start).text,
                 show_quoted(worst->glob).text),
            worst->remedy};
    return (struct advice){"expiries",
                           show("%s; the largest is %s, of several patterns", cliffs.text,
                                show_cliff(result, largest, found->cliffs[0].start).text),
                           GENERAL_REMEDY};
}

static struct advice on_lack_of_ttl(const struct audit_result *found, uint64_t keys,
                                    struct slice example) {
    return (struct advice){
        "no TTL",
        show("%s with no TTL, such as %s", show_keys(found, keys).text, show_quoted(example).text),
        GIVE_TTLS};
}

static struct advice on_no_ttl(const struct audit_result *found) {
    if (found->no_ttl == 0)
        return (struct advice){"no TTL", show("every key has one"), NULL};
    const struct audited_pattern *worst = &found->by_pattern.others;
    uint64_t keys = worst->lack_ttl;
    FOR_EACH (row, found->by_pattern.listed, found->by_pattern.listed_count) {
        keys += row->lack_ttl;
        if (row->lack_ttl > worst->lack_ttl)
            worst = row;
    }
    if (keys == 0)
        return (struct advice){"no TTL", show("only queues and streams, which need none"), NULL};
    return on_lack_of_ttl(found, keys, worst->lack_ttl_example);
}

static struct advice on_biggest(const struct ranking *biggest) {
    if (biggest->count == 0)
        return (struct advice){"biggest key", show("not measured"), NULL};
    return (struct advice){"biggest key",
                           show("%s, %s", show_size(biggest->at[0].score).text,
                                show_quoted(ranked_key(biggest->at)).text),
                           biggest->at[0].score >= BIG_KEY
                               ? "split it: reading or freeing it holds up every other client"
                               : NULL};
}

static struct advice on_memory(const struct server_health *health, bool may_evict) {
    if (isnan(health->used_memory))
        return (struct advice){"memory", show("not measured"), NULL};
    if (!(health->max_memory > 0))
        return (struct advice){
            "memory", show("%s, with no maxmemory", show_size(health->used_memory).text),
            may_evict
                ? "set maxmemory and a policy such as allkeys-lfu, before the kernel ends Redis"
                : "set maxmemory before the kernel ends Redis; keep noeviction if it holds "
                  "sessions, locks or queues"};
    const double share = health->used_memory / health->max_memory;
    const bool refuses = strcmp(health->policy, "noeviction") == 0;
    return (struct advice){
        "memory",
        show("%s of %s (%s), policy %s", show_size(health->used_memory).text,
             show_size(health->max_memory).text, show_share(share).text, health->policy),
        refuses && may_evict
            ? "a full Redis will refuse writes; a cache wants allkeys-lfu or allkeys-lru"
        : refuses ? "a full Redis will refuse writes, but eviction would take sessions, locks or "
                    "queues too; give the cache a Redis of its own"
        : share > FULL_MEMORY ? "over 70%: a warm-up or a peak will evict keys; raise maxmemory"
                              : NULL};
}

static struct advice on_evictions(const struct server_health *health) {
    if (isnan(health->evictions))
        return (struct advice){"evictions", show("not measured"), NULL};
    return (struct advice){"evictions",
                           show("%.0f a second now, %s in all", health->evictions_per_second,
                                show_count((uint64_t)health->evictions).text),
                           health->evictions > 0
                               ? "keys leave before their TTL; raise maxmemory, or cache less"
                               : NULL};
}

static struct advice on_hit_rate(const struct server_health *health) {
    if (health->windows == 0)
        return (struct advice){"hit rate", show("too little traffic to tell"), NULL};
    return (struct advice){
        "hit rate",
        show("%s at the 10th percentile, %s at the median, of %s",
             show_share(health->hit_rate_low).text, show_share(health->hit_rate_median).text,
             show_counted(health->windows, "window").text),
        health->hit_rate_low < LOW_HIT_RATE
            ? "below 80%: warm the hot keys, and guard absent ids with markers or a Bloom filter"
            : NULL};
}

static struct advice on_latency(const struct server_health *health) {
    return (struct advice){"latency",
                           show("%s at the median, %s at worst",
                                show_duration(health->latency_median).text,
                                show_duration(health->latency_max).text),
                           health->latency_max > SLOW_PING
                               ? "over 10ms: look at the slow log, the biggest keys and the network"
                               : NULL};
}

static struct advice on_slow_log(const struct server_health *health) {
    if (health->slow_log_count == 0)
        return (struct advice){"slow log", show("no entry was seen"), NULL};
    return (struct advice){"slow log",
                           show("%s took %s", health->slow_log[0].name,
                                show_duration(health->slow_log[0].seconds).text),
                           "every client waits for a slow command; replace KEYS and "
                           "whole-collection reads with scans"};
}

struct all_advice advice_for(const struct result *result) {
    const struct audit_result *found = result->own;
    const struct server_health *health = &found->health;
    const struct advice expiries = on_expiries(result), no_ttl = on_no_ttl(found),
                        biggest = on_biggest(&found->biggest);
    if (health->dump.file != NULL) /* the rest would describe only the throwaway server */
        return (struct all_advice){{expiries, no_ttl, biggest}, 3};
    return (struct all_advice){
        {expiries, no_ttl, biggest, on_memory(health, !found->by_pattern.has_more_than_a_cache),
         on_evictions(health), on_hit_rate(health), on_latency(health), on_slow_log(health)},
        8};
}

struct all_advice advice_for_pattern(const struct result *result,
                                     const struct audited_pattern *pattern) {
    struct all_advice all = {0};
    if (pattern->cliff_count > 0)
        all.on[all.count++] = (struct advice){
            "expiries",
            show("%s; the largest is %s", show_counted(pattern->cliff_count, "cliff").text,
                 show_cliff(result, pattern->cliffs[0].keys, pattern->cliffs[0].start).text),
            pattern->remedy};
    if (pattern->lack_ttl > 0)
        all.on[all.count++] =
            on_lack_of_ttl(result->own, pattern->lack_ttl, pattern->lack_ttl_example);
    return all;
}

json_t *advice_json(const struct advice *advice) {
    return JSON_OBJECT(PAIR("topic", advice->topic), PAIR("finding", advice->finding.text),
                       PAIR("advice", advice->action));
}

void advice_add_rows(struct table *table, const char *label, const struct advice *advice) {
    TABLE_ROW(table, label, advice->finding.text);
    if (advice->action != NULL)
        TABLE_ROW(table, "", arena_printf(&table->arena, "advice: %s", advice->action));
}

static const double LONG_LAG = 10, SLOW_TAIL = 0.01, BUSY_LINK = 100e6;
/* A small server's ratio is high from its code and stacks alone, so the bytes must matter too. */
static const double FRAGMENTED = 1.5, SWAPPED = 0.9, MUCH_MEMORY = 100 << 20;

static struct advice unknown(const char *topic) {
    return (struct advice){.topic = topic, .finding = show("unknown")};
}

static struct advice on_persistence(const struct primary *primary) {
    if (isnan(primary->aof_is_on) && isnan(primary->save_has_failed))
        return unknown("persistence");
    const struct shown snapshot =
        primary->save_has_failed > 0 ? show("the last snapshot failed")
        : primary->has_saved > 0
            ? show("the last snapshot is %s old", show_duration(round(primary->save_age)).text)
        : primary->has_saved == 0 ? show("no snapshot since it started")
                                  : show("snapshots unknown");
    const char *aof = isnan(primary->aof_is_on)     ? "unknown"
                      : primary->aof_is_on == 0     ? "off"
                      : primary->aof_has_failed > 0 ? "failing"
                                                    : "on";
    struct advice advice = {"persistence", show("%s; append-only file %s", snapshot.text, aof),
                            NULL};
    if (primary->save_has_failed > 0 || (primary->aof_is_on > 0 && primary->aof_has_failed > 0))
        advice.action = "Redis may refuse writes until it can save; look at its log, its disk and "
                        "its free memory";
    else if (primary->aof_is_on == 0 && primary->has_saved == 0 && primary->unsaved_changes > 0)
        advice.action =
            "a restart would lose these keys; turn snapshots on, or have a warm-up ready";
    return advice;
}

static struct advice on_replication(const struct primary *primary) {
    struct advice advice = unknown("replication");
    if (!isnan(primary->link_is_down)) {
        advice.finding =
            show("it is a replica, and its link is %s", primary->link_is_down > 0 ? "down" : "up");
        if (primary->link_is_down > 0)
            advice.action = "its keys are going stale; look at its primary and the network";
    } else if (primary->replicas == 0) {
        advice.finding = show("no replica");
        advice.action = "if it fails, all of its reads go to the database; add a replica";
    } else if (primary->replicas > 0) {
        advice.finding = show("%s%s%s", show_counted((uint64_t)primary->replicas, "replica").text,
                              isnan(primary->replicas_online)
                                  ? ""
                                  : show(", %.0f online", primary->replicas_online).text,
                              isnan(primary->replica_lag)
                                  ? ""
                                  : show(", silent for %.0fs at most", primary->replica_lag).text);
        if (primary->replicas_online < primary->replicas || primary->replica_lag > LONG_LAG)
            advice.action = "a replica is syncing or behind, so a failover may lose keys; if that "
                            "lasts, look at the network and the replicas' output buffer limit";
    }
    return advice;
}

static double fragmentation_of(const struct primary *primary) {
    return primary->allocated > 0 ? primary->resident / primary->allocated : (double)NAN;
}

static struct advice on_fragmentation(const struct primary *primary) {
    const double ratio = fragmentation_of(primary);
    struct advice advice = unknown("fragmentation");
    if (isnan(ratio))
        return advice;
    const bool is_much = fabs(primary->resident - primary->allocated) > MUCH_MEMORY;
    advice.finding = show("%.2f: %s resident for %s in use", ratio,
                          show_size(primary->resident).text, show_size(primary->allocated).text);
    if (is_much && ratio > FRAGMENTED)
        advice.action =
            "over 1.5: freed memory is not going back to the system; turn activedefrag on";
    else if (is_much && ratio < SWAPPED)
        advice.action = "under 0.9: part of Redis may be in swap; add memory, or lower maxmemory";
    return advice;
}

static struct advice on_tails(const struct primary *primary) {
    struct advice advice = unknown("command p99");
    SCOPED(buffer) list = {0};
    for (size_t i = 0; i < primary->tail_count; i++)
        buffer_printf(&list, "%s%s %s", i > 0 ? ", " : "", primary->tails[i].name,
                      show_duration(primary->tails[i].seconds).text);
    if (list.length > 0)
        advice.finding = show("%s", buffer_text(&list));
    if (list.length > 0 && primary->tails[0].seconds > SLOW_TAIL)
        advice.action = "over 10ms: every client waits for such a call; give it less to do at once";
    return advice;
}

static struct advice on_network(const struct primary *primary) {
    const double in = trend_rate(&primary->bytes_in), out = trend_rate(&primary->bytes_out);
    struct advice advice = unknown("network");
    if (!isnan(in + out))
        advice.finding = show("%s in and %s out a second", show_size(in).text, show_size(out).text);
    if (fmax(in, out) > BUSY_LINK)
        advice.action = "that would nearly fill a gigabit link; check the link's limit, and shrink "
                        "the values that are used most";
    return advice;
}

static struct advice on_growth(const struct primary *primary) {
    const struct growth growth = primary_growth(primary);
    const struct shown watch = show_duration(primary->data.seconds);
    struct advice advice = unknown("memory growth");
    if (growth.is_clear)
        advice.finding = show("%s an hour (%s), at the pace of the %s watched",
                              show_size(growth.bytes_per_hour).text,
                              show_share(growth.share_per_hour).text, watch.text);
    else if (!isnan(growth.bytes_per_hour))
        advice.finding = show("no steady rise in the %s watched", watch.text);
    if (growth.is_alarming)
        advice.action = "over 20% an hour: unless it is warming up, confirm with --window 30s, and "
                        "look for keys with no TTL";
    return advice;
}

static struct advice (*const topics[])(const struct primary *) = {
    on_persistence, on_replication, on_fragmentation, on_tails, on_network, on_growth};

static json_t *flag_json(double flag) {
    return isnan(flag) ? json_null() : json_boolean(flag > 0);
}

json_t *slow_commands_json(const struct slow_command *commands, size_t count,
                           const char *time_field) {
    json_t *list = json_array();
    FOR_EACH (command, commands, count)
        json_array_append_new(list, JSON_OBJECT(PAIR("command", command->name),
                                                PAIR(time_field, command->seconds),
                                                PAIR("calls", command->calls)));
    return list;
}

static json_t *primary_json(const struct primary *primary) {
    const struct growth growth = primary_growth(primary);
    return JSON_OBJECT(
        PAIR("address", address_show(&primary->address).text),
        PAIR("commands", slow_commands_json(primary->tails, primary->tail_count, "p99_seconds")),
        PAIR("persistence",
             JSON_OBJECT(PAIR("aof", flag_json(primary->aof_is_on)),
                         PAIR("aof_failed", flag_json(primary->aof_has_failed)),
                         PAIR("snapshot_failed", flag_json(primary->save_has_failed)),
                         PAIR("snapshot_age_seconds", json_from_whole(primary->save_age)),
                         PAIR("unsaved_changes", json_from_whole(primary->unsaved_changes)))),
        PAIR("replication", JSON_OBJECT(PAIR("replicas", json_from_whole(primary->replicas)),
                                        PAIR("online", json_from_whole(primary->replicas_online)),
                                        PAIR("lag_seconds", json_from_whole(primary->replica_lag)),
                                        PAIR("link_down", flag_json(primary->link_is_down)))),
        PAIR("fragmentation",
             JSON_OBJECT(PAIR("ratio", fragmentation_of(primary)),
                         PAIR("bytes", json_from_whole(primary->resident - primary->allocated)))),
        PAIR("network",
             JSON_OBJECT(
                 PAIR("in_bytes_per_second", json_from_whole(trend_rate(&primary->bytes_in))),
                 PAIR("out_bytes_per_second", json_from_whole(trend_rate(&primary->bytes_out))))),
        PAIR("growth",
             JSON_OBJECT(
                 PAIR("watched_seconds", primary->data.seconds),
                 PAIR("bytes_per_hour",
                      growth.is_clear ? json_from_whole(growth.bytes_per_hour) : json_null()),
                 PAIR("share_per_hour",
                      growth.is_clear ? json_from_figure(growth.share_per_hour) : json_null()),
                 PAIR("alarm", isnan(growth.bytes_per_hour) ? json_null()
                                                            : json_boolean(growth.is_alarming)))));
}

void health_add_json(json_t *root, const struct server_health *health) {
    const struct dump_facts *dump = &health->dump;
    if (dump->file != NULL) {
        JSON_ADD(root,
                 PAIR("dump", JSON_OBJECT(PAIR("file", dump->file), PAIR("server", dump->server),
                                          PAIR("age_seconds", json_from_whole(dump->age)),
                                          PAIR("expired_keys", json_from_whole(dump->expired_keys)),
                                          PAIR("database", dump->database),
                                          PAIR("keys_in_other_databases", dump->keys_elsewhere))));
        return;
    }
    json_t *primaries = json_array();
    FOR_EACH (primary, health->primaries, health->primary_count) {
        const struct shown address = address_show(&primary->address);
        json_array_append_new(primaries, primary_json(primary));
        for (size_t i = 0; i < LENGTH(topics); i++) {
            const struct advice given = topics[i](primary);
            json_array_append_new(json_object_get(root, "advice"),
                                  JSON_ADD(advice_json(&given), PAIR("primary", address.text)));
        }
    }
    JSON_ADD(root, PAIR("primaries", primaries));
}

static void print_dump(FILE *out, const struct dump_facts *dump) {
    struct table table = {.alignment = "ll"};
    TABLE_ROW(&table, "dump", dump->file);
    TABLE_ROW(&table, "age", dump->age >= 0 ? show_duration(dump->age).text : "unknown");
    TABLE_ROW(
        &table, "expired",
        show("%s that expired before now, in any database, left out; the other TTLs count from now",
             isnan(dump->expired_keys) ? "keys"
                                       : show_counted((uint64_t)dump->expired_keys, "key").text)
            .text);
    table_print(&table, out);
}

void health_print(FILE *out, const struct server_health *health) {
    if (health->dump.file != NULL)
        print_dump(out, &health->dump);
    FOR_EACH (primary, health->primaries, health->primary_count) {
        struct table table = {.alignment = "ll"};
        TABLE_ROW(&table, "primary", address_show(&primary->address).text);
        for (size_t i = 0; i < LENGTH(topics); i++) {
            const struct advice given = topics[i](primary);
            advice_add_rows(&table, given.topic, &given);
        }
        table_print(&table, out);
    }
}
