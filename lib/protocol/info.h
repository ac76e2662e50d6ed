/* What Redis's INFO says. A figure that the server left out is NAN, and a word is empty. */
#pragma once

#include "protocol/url.h"

enum { INFO_MAX_REPLICAS = 8, INFO_DATABASES = 64 };

struct info {
    char replication_id[48]; /* a replica has that of its primary */
    char run_id[48], role[16], policy[32], redis_version[16], valkey_version[16];
    double cluster_enabled, time_usec;
    double hits, misses, commands, evictions;
    double flushes, db_flushes; /* of every kind, and those that spare other databases */
    double arrivals;            /* keys that a reshard has moved here */
    double deletes;             /* calls of DEL and UNLINK */
    double used_memory, uncounted_memory, max_memory;
    double data_memory; /* without buffers, the replication backlog and the tables of keys */
    double keys, expiring_keys; /* in the job's database; only redis/observe sets them */
    uint64_t databases;         /* a bit for each one that has keys */
    double bytes_in, bytes_out;
    size_t length; /* of the text */
    double clients, cpu_system, cpu_user, main_cpu_system, main_cpu_user;
    double offset, replica_lag; /* bytes; the lag is that of the slowest replica, or 0 */
    struct address replicas[INFO_MAX_REPLICAS];
    size_t replica_count;
    bool has_silent_replica; /* one that has acknowledged nothing yet, and so has no known lag */
};

void info_parse(struct info *info, struct slice text);
/* What follows "name:" on its line, as text or as a figure. */
struct slice info_value(struct slice text, const char *name);
double info_figure(struct slice text, const char *name);
/* The figure called `name` in "a=1,b=2", or NAN. */
double info_attribute(struct slice list, const char *name);
/* Counts as lag all that was written since a replica was first seen to have acknowledged nothing.
 * `silent_from` keeps that offset between readings of one server, and begins as NAN. */
void info_add_silent_lag(struct info *info, double *silent_from);
/* The memory that counts against maxmemory. */
double info_memory(const struct info *info);
/* What is left of maxmemory, or NAN with no limit. */
double info_free_memory(const struct info *info);
/* Seconds that the main thread has run, or the whole process where that is not told. */
double info_cpu(const struct info *info);
/* Whether counters can be subtracted: no restart and no CONFIG RESETSTAT came between. */
bool info_continues(const struct info *before, const struct info *after);
