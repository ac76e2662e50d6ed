/* What `audit` found, and the parts of it that have a file of their own. */
#pragma once

#include "base/ranking.h"
#include "commands/audit/patterns.h"
#include "report/report.h"
#include "session/session.h"

/* For a cliff that is no one pattern's. */
#define GENERAL_REMEDY "add jitter where the keys are written"

enum { SLOW_ENTRIES = 5 };

struct slow_commands {
    struct slow_command {
        const char *name; /* never its arguments, which may be secret */
        double seconds;
        uint64_t calls;
    } at[SLOW_ENTRIES];
    size_t count;
};

struct audit_result {
    bool is_done, sizes_are_denied, types_are_denied;
    uint64_t scanned, no_ttl;
    double scale; /* with --sample, how many keys each scanned one stands for */
    struct audited_patterns by_pattern;
    struct cliff cliffs[CLIFFS_KEPT];
    size_t cliff_count;
    struct ranking biggest;

    /* The report's members on the server's health, with their `advice`; or only `dump`. */
    json_t *server;
    double used_memory, max_memory; /* of the fullest node; NAN if the server would not tell */
    const char *policy;
    struct slow_commands slowest;
};

/* A finding in words. `action` is NULL if all is well. */
static inline json_t *advice_of(const char *topic, struct shown finding, const char *action) {
    return JSON_OBJECT(PAIR("topic", topic), PAIR("finding", finding.text), PAIR("advice", action));
}

/* Watches Redis for ten windows. A figure that the server denies is noted as not checked. */
bool health_measure(struct session *session, struct error *err);

void audit_add_json(json_t *root, const struct result *result);
void audit_print(FILE *out, const struct report *report);
