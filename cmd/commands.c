#include "commands.h"

#include "base/signals.h"

#define PLAN_IS_FOR_REDIS                                                                          \
    "A plan is needed only for its redis section: TLS files, Sentinel or a password file."

const struct command commands[COMMAND_COUNT] = {
    [CHECK] = {"check", MANY_PLANS, "Validate plans and their key files, with no server",
               "Lists every problem with its file and line. SQL is checked against the server by "
               "preview and run.",
               &check_ops},
    [PREVIEW] = {"preview", ONE_PLAN, "Show what a run would write, and compare it with the cache",
                 "Reads every row, and shows the keys of each tier and step, sample entries, the "
                 "memory needed and when the keys would expire. It compares the values with those "
                 "that the application has cached. It writes nothing, and works without a Redis.",
                 &preview_ops},
    [RUN] = {"run", ONE_PLAN, "Warm the cache",
             "Compares the plan with what the application has cached. Then it writes the keys, "
             "hottest first, in the steps of the rollout. The gate is checked before each step and "
             "after the last.",
             &run_ops},
    [VERIFY] = {"verify", ONE_PLAN, "Compare Redis with PostgreSQL",
                "Finds keys that are absent, differ from their row, have the wrong type or have no "
                "TTL. Any finding exits 3.",
                &verify_ops},
    [REFRESH] = {"refresh", ONE_PLAN, "Rewrite keys that are absent or soon expire",
                 "Makes one pass, or one for each period of --every. For a hot_keys tier it reads "
                 "only the rows of keys that are due. It takes no rollout steps and runs no hooks.",
                 &refresh_ops},
    [FOLLOW] = {"follow", ONE_PLAN, "Warm the cache, and keep it true as rows change",
                "Reads PostgreSQL's stream of changes until it is stopped, and rewrites or removes "
                "the keys of changed rows. It compares the whole plan at the start and after any "
                "gap, and rewrites keys that are due. It takes no rollout steps and runs no hooks.",
                &follow_ops},
    [PURGE] = {"purge", OPTIONAL_PLAN, "Remove the plan's keys, or those that match, gently",
               "Unlinks 10,000 keys a second unless another limit is set, or with --over lets them "
               "expire evenly. Without --yes it only counts. With --match, a plan gives only the "
               "way to reach Redis.",
               &purge_ops},
    [LEARN] = {"learn", OPTIONAL_PLAN, "Print a plan for the keys that the application wrote",
               "Samples the keys, finds the tables and settings that give their values, and "
               "compares the plan with them. It warms only the keys that were seen. A tier that "
               "fails its proof is commented out, and exits 3. " PLAN_IS_FOR_REDIS,
               &learn_ops},
    [DISCOVER] = {"discover", OPTIONAL_PLAN, "Print the hottest keys as a hot-key list",
                  "Ranks by OBJECT FREQ under an LFU policy, and by idle time otherwise; or counts "
                  "the reads in a MONITOR capture. " PLAN_IS_FOR_REDIS,
                  &discover_ops},
    [AUDIT] = {"audit", OPTIONAL_PLAN, "Find expiry cliffs and other risks in any Redis",
               "Shows when keys expire, keys with no TTL, the biggest keys, memory, evictions, the "
               "hit rate, latency, the slow log and each primary's health, with advice. With --rdb "
               "it reads a dump. " PLAN_IS_FOR_REDIS,
               &audit_ops},
    [RESPREAD] = {"respread", OPTIONAL_PLAN, "Flatten the expiry cliffs of keys that exist",
                  "Shortens the TTL of each key that matches, by a varying part of the jitter. It "
                  "never touches a value, or a key that has no TTL. Without --yes it only shows "
                  "the effect. " PLAN_IS_FOR_REDIS,
                  &respread_ops},
    [DRILL] = {"drill", ONE_PLAN, "Rehearse failures, with and without the plan's protection",
               "Plays the application against a test Redis and PostgreSQL, and counts the "
               "database's queries. It writes only under preheat:drill:, and removes its keys.",
               &drill_ops},
};

const struct exit_meaning exit_meanings[EXIT_MEANINGS] = {
    {"0", "Done, and every check passed"},
    {"1", "Failed, and a retry will not help"},
    {"2", "The call, the plan, its SQL or a key file is wrong"},
    {"3", "A gate or a check said no"},
    {"4", "A server stayed unreachable, or the deadline passed: a retry may help"},
    {"5", "Another job holds the lock, or the replication slot"},
    {"128+N", "Stopped by signal N"},
};

int exit_code_for(const struct error *err) {
    static const int codes[] = {
        [ERROR_NONE] = 1,    [ERROR_FAILED] = 1, [ERROR_MIGRATED] = 1, [ERROR_PLAN] = 2,
        [ERROR_BLOCKED] = 3, [ERROR_OUTAGE] = 4, [ERROR_TIMEOUT] = 4,  [ERROR_LOCKED] = 5};
    if (err == NULL)
        return 0;
    return err->kind == ERROR_INTERRUPTED ? 128 + signals_received() : codes[err->kind];
}
