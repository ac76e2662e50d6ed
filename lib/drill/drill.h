/* `drill`: plays the application through each scenario, unprotected and protected. */
#pragma once

#include "session/session.h"

struct drill_run {
    uint64_t reads, db_queries, worst_second, redis_reads, busiest_key_reads, turned_away,
        unanswered;
    double hit_rate, p50, p99;
};

struct scenario_result {
    const char *name;
    struct drill_run unprotected, protected;
    const char *protections[3], *advice[3];
    const char *assumed[2]; /* what the protected readers had, though the plan does not show it */
    size_t protection_count, advice_count, assumed_count;
    bool failed;
};

struct drill_result {
    struct scenario_result *scenarios;
    size_t scenario_count;
    uint64_t warm_up_queries;
};

/* Fails with ERROR_BLOCKED if a protected run passes --max-db-qps. */
bool command_drill(struct session *session, struct error *err);
