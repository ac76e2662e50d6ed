/* `audit`: finds expiry cliffs and other risks in any Redis, whoever wrote its keys. */
#pragma once

#include "commands/audit_patterns.h"
#include "commands/audit_vitals.h"
#include "stats/ranking.h"
#include "ttl/cliffs.h"

/* For a cliff that is no one pattern's. */
#define GENERAL_REMEDY "add jitter where the keys are written"

struct audit_result {
    bool is_done, sizes_are_denied, types_are_denied;
    uint64_t scanned, no_ttl;
    double scale; /* with --sample, how many keys each scanned one stands for */
    struct census census;
    struct cliff cliffs[CLIFFS_KEPT];
    size_t cliff_count;
    struct ranking biggest;
    struct vitals vitals;
};

/* Fails with ERROR_BLOCKED past --max-expiries-per-second. */
bool command_audit(struct session *session, struct error *err);
void audit_result_free(void *own);
