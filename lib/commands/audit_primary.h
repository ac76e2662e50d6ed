/* What INFO says of one primary's health, for `audit`. NAN is a figure that it left out, also
 * where the figure is a yes (1) or a no (0). */
#pragma once

#include "protocol/info.h"
#include "stats/trend.h"

enum { SLOW_ENTRIES = 5 };

struct slow_command {
    const char *name; /* never its arguments, which may be secret */
    double seconds;
    uint64_t calls;
};

struct primary {
    struct address address;
    double aof_is_on, aof_has_failed, save_has_failed, has_saved, save_age, unsaved_changes;
    double replicas, replicas_online, replica_lag; /* the lag is in seconds */
    double link_is_down; /* known only if the server is itself a replica */
    double allocated, resident;
    struct slow_command tails[SLOW_ENTRIES]; /* by their 99th percentiles */
    size_t tail_count;
    struct trend bytes_in, bytes_out, data;
    double data_bytes; /* at the start of the watch */
    bool is_evicting;
};

struct growth {
    double bytes_per_hour, share_per_hour;
    bool is_clear; /* the rise is more than noise */
    bool is_alarming;
};

/* Puts `command` in its place among the SLOW_ENTRIES slowest. */
void slow_commands_keep(struct slow_command *kept, size_t *count, struct slow_command command,
                        struct slice name, struct arena *arena);
/* `info` is the text of INFO all. */
void primary_read(struct primary *primary, struct slice info, struct arena *arena);
/* Adds one window of the watch. If either reading is NULL, the rates become unknown. */
void primary_add_window(struct primary *primary, const struct info *before,
                        const struct info *after, double seconds);
struct growth primary_growth(const struct primary *primary);
