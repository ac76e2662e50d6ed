#include "protocol/info.h"

#include <math.h>

static double read_figure(struct slice text) {
    const struct shown copy = show("%.*s", (int)MIN(text.length, 64), text.data);
    char *end;
    const double figure = strtod(copy.text, &end);
    return end != copy.text && figure >= 0 && figure < 1e19 ? figure : (double)NAN;
}

/* The value of `name` in a list of pairs, or "". */
static struct slice find_value(struct slice list, char between_pairs, char before_value,
                               const char *name) {
    FOR_EACH_PART (pair, list, between_pairs)
        if (slice_equal(slice_trim(slice_split(&pair, before_value)), slice_of(name)))
            return slice_trim(pair);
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

static double calls_of(struct slice text, const char *command) {
    return fmax(info_attribute(info_value(text, show("cmdstat_%s", command).text), "calls"), 0);
}

static void copy_word(char *word, size_t size, struct slice text, const char *name) {
    const struct slice value = info_value(text, name);
    snprintf(word, size, "%.*s", (int)value.length, value.data);
}

void info_parse(struct info *info, struct slice text) {
    *info = (struct info){
        .cluster_enabled = info_figure(text, "cluster_enabled"),
        .time_usec = info_figure(text, "server_time_usec"),
        .hits = info_figure(text, "keyspace_hits"),
        .misses = info_figure(text, "keyspace_misses"),
        .commands = info_figure(text, "total_commands_processed"),
        .evictions = info_figure(text, "evicted_keys"),
        .used_memory = info_figure(text, "used_memory"),
        .uncounted_memory = info_figure(text, "mem_not_counted_for_evict"),
        .data_memory = info_figure(text, "used_memory_dataset"),
        .bytes_in = info_figure(text, "total_net_input_bytes"),
        .bytes_out = info_figure(text, "total_net_output_bytes"),
        .max_memory = info_figure(text, "maxmemory"),
        .clients = info_figure(text, "connected_clients"),
        .cpu_system = info_figure(text, "used_cpu_sys"),
        .cpu_user = info_figure(text, "used_cpu_user"),
        .main_cpu_system = info_figure(text, "used_cpu_sys_main_thread"),
        .main_cpu_user = info_figure(text, "used_cpu_user_main_thread"),
        .offset = info_figure(text, "master_repl_offset"),
        .deletes = calls_of(text, "del") + calls_of(text, "unlink"),
        .arrivals = calls_of(text, "restore-asking"),
        .db_flushes = calls_of(text, "flushdb") + calls_of(text, "swapdb"),
        .length = text.length,
    };
    info->flushes = info->db_flushes + calls_of(text, "flushall");
    copy_word(info->run_id, sizeof info->run_id, text, "run_id");
    copy_word(info->replication_id, sizeof info->replication_id, text, "master_replid");
    copy_word(info->role, sizeof info->role, text, "role");
    copy_word(info->policy, sizeof info->policy, text, "maxmemory_policy");
    copy_word(info->redis_version, sizeof info->redis_version, text, "redis_version");
    copy_word(info->valkey_version, sizeof info->valkey_version, text, "valkey_version");
    double slowest = INFINITY;
    FOR_EACH_PART (line, text, '\n') {
        const struct slice name = slice_split(&line, ':');
        uint64_t number;
        if (slice_starts(name, LITERAL("slave")))
            read_replica(info, line, &slowest);
        else if (slice_starts(name, LITERAL("db")) &&
                 decimal_read(slice_from(name, 2), INFO_DATABASES - 1, &number))
            info->databases |= UINT64_C(1) << number;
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
