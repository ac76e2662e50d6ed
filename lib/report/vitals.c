#include "report/vitals.h"

#include "report/advice.h"
#include "report/table.h"

#include <math.h>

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
    struct advice advice = {.topic = "persistence",
                            .finding = show("%s; append-only file %s", snapshot.text, aof)};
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
    struct buffer list = {0};
    for (size_t i = 0; i < primary->tail_count; i++)
        buffer_printf(&list, "%s%s %s", i > 0 ? ", " : "", primary->tails[i].name,
                      show_duration(primary->tails[i].seconds).text);
    if (list.length > 0)
        advice.finding = show("%s", buffer_text(&list));
    if (list.length > 0 && primary->tails[0].seconds > SLOW_TAIL)
        advice.action = "over 10ms: every client waits for such a call; give it less to do at once";
    buffer_free(&list);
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
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list,
                              json_pack("{so so so}", "command", json_from_text(commands[i].name),
                                        time_field, json_from_figure(commands[i].seconds), "calls",
                                        json_from_count(commands[i].calls)));
    return list;
}

static json_t *primary_json(const struct primary *primary) {
    const struct growth growth = primary_growth(primary);
    json_t *tails = slow_commands_json(primary->tails, primary->tail_count, "p99_seconds");
    json_t *object =
        json_pack("{so so}", "address", json_from_text(address_show(&primary->address).text),
                  "commands", tails);
    json_object_set_new(object, "persistence",
                        json_pack("{so so so so so}", "aof", flag_json(primary->aof_is_on),
                                  "aof_failed", flag_json(primary->aof_has_failed),
                                  "snapshot_failed", flag_json(primary->save_has_failed),
                                  "snapshot_age_seconds", json_from_whole(primary->save_age),
                                  "unsaved_changes", json_from_whole(primary->unsaved_changes)));
    json_object_set_new(object, "replication",
                        json_pack("{so so so so}", "replicas", json_from_whole(primary->replicas),
                                  "online", json_from_whole(primary->replicas_online),
                                  "lag_seconds", json_from_whole(primary->replica_lag), "link_down",
                                  flag_json(primary->link_is_down)));
    json_object_set_new(object, "fragmentation",
                        json_pack("{so so}", "ratio", json_from_figure(fragmentation_of(primary)),
                                  "bytes",
                                  json_from_whole(primary->resident - primary->allocated)));
    json_object_set_new(
        object, "network",
        json_pack("{so so}", "in_bytes_per_second", json_from_whole(trend_rate(&primary->bytes_in)),
                  "out_bytes_per_second", json_from_whole(trend_rate(&primary->bytes_out))));
    json_object_set_new(
        object, "growth",
        json_pack("{so so so so}", "watched_seconds", json_from_figure(primary->data.seconds),
                  "bytes_per_hour",
                  growth.is_clear ? json_from_whole(growth.bytes_per_hour) : json_null(),
                  "share_per_hour",
                  growth.is_clear ? json_from_figure(growth.share_per_hour) : json_null(), "alarm",
                  isnan(growth.bytes_per_hour) ? json_null() : json_boolean(growth.is_alarming)));
    return object;
}

void vitals_add_json(json_t *root, const struct vitals *vitals) {
    const struct dump_facts *dump = &vitals->dump;
    if (dump->file != NULL) {
        json_object_set_new(root, "dump",
                            json_pack("{so so so so so so}", "file", json_from_text(dump->file),
                                      "server", json_from_text(dump->server), "age_seconds",
                                      json_from_whole(dump->age), "expired_keys",
                                      json_from_whole(dump->expired_keys), "database",
                                      json_from_count(dump->database), "keys_in_other_databases",
                                      json_from_count(dump->keys_elsewhere)));
        return;
    }
    json_t *primaries = json_array();
    for (const struct primary *primary = vitals->primaries;
         primary < vitals->primaries + vitals->primary_count; primary++) {
        json_array_append_new(primaries, primary_json(primary));
        for (size_t i = 0; i < LENGTH(topics); i++) {
            const struct advice given = topics[i](primary);
            json_t *entry = advice_json(&given);
            json_object_set_new(entry, "primary",
                                json_from_text(address_show(&primary->address).text));
            json_array_append_new(json_object_get(root, "advice"), entry);
        }
    }
    json_object_set_new(root, "primaries", primaries);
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

void vitals_print(FILE *out, const struct vitals *vitals) {
    if (vitals->dump.file != NULL)
        print_dump(out, &vitals->dump);
    for (const struct primary *primary = vitals->primaries;
         primary < vitals->primaries + vitals->primary_count; primary++) {
        struct table table = {.alignment = "ll"};
        TABLE_ROW(&table, "primary", address_show(&primary->address).text);
        for (size_t i = 0; i < LENGTH(topics); i++) {
            const struct advice given = topics[i](primary);
            advice_add_rows(&table, given.topic, &given);
        }
        table_print(&table, out);
    }
}
