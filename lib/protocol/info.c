#include "protocol/info.h"

#include <math.h>
#include <stdio.h>

#define FIELD(name, member)                                                                        \
    { name, offsetof(struct info, member), sizeof((struct info *)0)->member }

static const struct info_field {
    const char *name;
    size_t offset, size;
} words[] =
    {
        FIELD("run_id", run_id),
        FIELD("role", role),
        FIELD("maxmemory_policy", policy),
        FIELD("redis_version", redis_version),
        FIELD("valkey_version", valkey_version),
},
  figures[] = {
      FIELD("cluster_enabled", cluster_enabled),
      FIELD("server_time_usec", time_usec),
      FIELD("keyspace_hits", hits),
      FIELD("keyspace_misses", misses),
      FIELD("total_commands_processed", commands),
      FIELD("evicted_keys", evictions),
      FIELD("used_memory", used_memory),
      FIELD("mem_not_counted_for_evict", uncounted_memory),
      FIELD("used_memory_dataset", data_memory),
      FIELD("total_net_input_bytes", bytes_in),
      FIELD("total_net_output_bytes", bytes_out),
      FIELD("maxmemory", max_memory),
      FIELD("connected_clients", clients),
      FIELD("used_cpu_sys", cpu_system),
      FIELD("used_cpu_user", cpu_user),
      FIELD("used_cpu_sys_main_thread", main_cpu_system),
      FIELD("used_cpu_user_main_thread", main_cpu_user),
      FIELD("master_repl_offset", offset),
};

static double *figure_of(struct info *info, const struct info_field *field) {
    return (double *)(void *)((char *)info + field->offset);
}

static double read_figure(struct slice text) {
    const struct shown copy = show("%.*s", (int)MIN(text.length, 64), text.data);
    char *end;
    const double figure = strtod(copy.text, &end);
    return end != copy.text && figure >= 0 && figure < 1e19 ? figure : (double)NAN;
}

/* The value of `name` in a list of pairs, or "". */
static struct slice find_value(struct slice list, char between_pairs, char before_value,
                               const char *name) {
    while (list.length > 0) {
        struct slice pair = slice_trim(slice_split(&list, between_pairs));
        if (slice_equal(slice_split(&pair, before_value), slice_of(name)))
            return pair;
    }
    return LITERAL("");
}

struct slice info_value(struct slice text, const char *name) {
    return find_value(text, '\n', ':', name);
}

double info_figure(struct slice text, const char *name) {
    return read_figure(info_value(text, name));
}

double info_attribute(struct slice list, const char *name) {
    return read_figure(find_value(list, ',', '=', name));
}

static void read_replica(struct info *info, struct slice list, double *slowest) {
    const struct slice state = find_value(list, ',', '=', "state");
    const bool is_online = slice_equal(state, LITERAL("online"));
    /* A replica says 0 while it syncs and loads, until its first acknowledgement. */
    const double offset = info_attribute(list, "offset");
    if (is_online && offset > 0)
        *slowest = fmin(*slowest, offset);
    else
        info->has_silent_replica |= state.length > 0;
    const double port = info_attribute(list, "port");
    if (is_online && info->replica_count < INFO_MAX_REPLICAS && port >= 1 && port <= UINT16_MAX)
        info->replicas[info->replica_count++] = address_announced(
            find_value(list, ',', '=', "ip"), (long long)port, &(struct address){0});
}

void info_parse(struct info *info, struct slice text) {
    *info = (struct info){.length = text.length};
    for (size_t i = 0; i < LENGTH(figures); i++)
        *figure_of(info, &figures[i]) = NAN;
    double slowest = INFINITY;
    while (text.length > 0) {
        struct slice value = slice_trim(slice_split(&text, '\n'));
        const struct slice name = slice_split(&value, ':');
        for (size_t i = 0; i < LENGTH(figures); i++)
            if (slice_equal(name, slice_of(figures[i].name)))
                *figure_of(info, &figures[i]) = read_figure(value);
        for (size_t i = 0; i < LENGTH(words); i++)
            if (slice_equal(name, slice_of(words[i].name)))
                snprintf((char *)info + words[i].offset, words[i].size, "%.*s", (int)value.length,
                         value.data);
        if (slice_starts(name, LITERAL("slave")))
            read_replica(info, value, &slowest);
        if (slice_equal(name, LITERAL("cmdstat_del")) ||
            slice_equal(name, LITERAL("cmdstat_unlink")))
            info->deletes += fmax(info_attribute(value, "calls"), 0);
        const bool is_of_one_db = slice_equal(name, LITERAL("cmdstat_flushdb")) ||
                                  slice_equal(name, LITERAL("cmdstat_swapdb"));
        if (is_of_one_db)
            info->db_flushes += fmax(info_attribute(value, "calls"), 0);
        if (is_of_one_db || slice_equal(name, LITERAL("cmdstat_flushall")))
            info->flushes += fmax(info_attribute(value, "calls"), 0);
    }
    info->replica_lag = isnan(info->offset) ? (double)NAN : fmax(info->offset - slowest, 0);
}

void info_add_silent_lag(struct info *info, double *silent_from) {
    if (isnan(info->offset))
        return;
    *silent_from = info->has_silent_replica ? fmin(*silent_from, info->offset) : (double)NAN;
    info->replica_lag = fmax(info->replica_lag, info->offset - *silent_from);
}

double info_memory(const struct info *info) {
    return info->used_memory - fmax(info->uncounted_memory, 0);
}

double info_free_memory(const struct info *info) {
    return info->max_memory > 0 ? info->max_memory - info_memory(info) : (double)NAN;
}

double info_cpu(const struct info *info) {
    const double main_thread = info->main_cpu_system + info->main_cpu_user;
    return isnan(main_thread) ? info->cpu_system + info->cpu_user : main_thread;
}

bool info_continues(const struct info *before, const struct info *after) {
    return strcmp(before->run_id, after->run_id) == 0 && !(after->commands < before->commands) &&
           !(after->hits < before->hits) && !(after->misses < before->misses) &&
           !(after->evictions < before->evictions);
}
