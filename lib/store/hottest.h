/* Ranks a Redis's keys by how hot the server says they are. */
#pragma once

#include "stats/ranking.h"
#include "store/keyspace_scan.h"

enum hotness { HOT_BY_FREQUENCY, HOT_BY_IDLE_TIME, HOT_BY_READS };

/* Set `ranking.limit`; the rest is zero. */
struct hottest {
    uint64_t scanned;
    enum hotness hotness;
    struct ranking ranking;
};

/* Runs the scan with a visitor of its own. `way_out` is the hint for a server that cannot tell.
 * After a failure, settle or close the scan's client before any other wait. */
bool hottest_find(struct hottest *found, const struct keyspace_scan *scan, const char *way_out,
                  struct error *err);
