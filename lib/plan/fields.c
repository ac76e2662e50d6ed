#include "plan/fields.h"

#include "plan/field_rows.h"
#include "plan/plan.h"

#define OWNER postgres_rule
static const struct field postgres_fields[] = {
    ROW(url, SETTING, "A libpq URI or key=value string"),
    ROW(primary_url, SETTING, "The primary, when url may be a standby; write.recheck waits for it"),
    ROW(connections, COUNT, "The most connections that are open at once", .fallback = "2",
        .least = 1, .most = 64),
    ROW(statement_timeout, DURATION, "The longest that one query may take", .fallback = "5m",
        .least = 0.001, .most = 86400 * 24),
    ROW(timezone, TEXT, "The session's time zone", .fallback = "UTC"),
    ROW(row_security, CHOICE, "With off, a policy gives an error instead of fewer rows",
        .fallback = "off", CHOICES("off", "on")),
    ROW(max_rows_per_second, COUNT, "A limit on the rows that are read", .least = 1),
};
static const struct section postgres_section = {FIELDS(postgres_fields)};
#undef OWNER

#define OWNER tls_rule
static const struct field tls_fields[] = {
    ROW(ca_file, SETTING_FILE, "Certificates to trust, in place of the system's"),
    ROW(cert_file, SETTING_FILE, "The client's certificate"),
    ROW(key_file, SETTING_FILE, "The client's private key, if cert_file does not hold it"),
    ROW(server_name, SETTING, "The name to send and to expect in every node's certificate"),
};
const struct section tls_section = {FIELDS(tls_fields)};
#undef OWNER

#define OWNER sentinel_rule
static const struct field sentinel_fields[] = {
    ROW(master, SETTING, "The name that the sentinels know the primary by", .required = true),
    ROW(nodes, SETTINGS, "Sentinels, as host:port", .required = true, .most = 32),
    ROW(username, SETTING, "The user on the sentinels"),
    ROW(password, SETTING, "The password of the sentinels"),
};
static const struct section sentinel_section = {FIELDS(sentinel_fields)};
#undef OWNER

#define OWNER redis_rule
static const struct field redis_fields[] = {
    ROW(url, SETTING, "A redis://, rediss:// or unix:// URL"),
    ROW(password_file, SETTING_FILE, "A file whose first line is the password"),
    ROW(timeout, DURATION, "How long Redis may stay silent", .fallback = "10s", .least = 0.001),
    ROW(max_keys_per_second, COUNT, "A limit on the keys that are written, read or removed",
        .least = 1),
    ROW(tls, SECTION, "Settings for a rediss:// URL", .section = &tls_section),
    ROW(sentinel, SECTION, "Find the primary through Sentinel", .section = &sentinel_section),
    ROW(proxy, FLAG, "Send only plain key commands, for twemproxy or Envoy", .fallback = "false"),
};
static const struct section redis_section = {FIELDS(redis_fields)};
#undef OWNER

#define OWNER retry_rule
static const struct field retry_fields[] = {
    ROW(timeout, DURATION, "How long one outage may last, once connected", .fallback = "60s"),
};
static const struct section retry_section = {FIELDS(retry_fields)};
#undef OWNER

#define OWNER daily_window
static const struct field window_fields[] = {
    ROW(from, TIME_OF_DAY, "When the window opens, as HH:MM", .required = true),
    ROW(to, TIME_OF_DAY, "When it closes; it may cross midnight", .required = true),
};
static const struct section window_section = {FIELDS(window_fields)};
#undef OWNER

#define OWNER ttl_rule
static const struct field ttl_fields[] = {
    ROW(base, DURATION, "The TTL before jitter; required here or in each tier", .least = 1),
    ROW(jitter, SHARE_OR_DURATION, "A share of base, or a duration with a unit", .fallback = "0.1"),
    ROW(spread, CHOICE, "Which side of base the jitter lies on", .fallback = "up",
        CHOICES("up", "both", "down")),
    ROW(min, DURATION, "No TTL is shorter", .fallback = "1s", .least = 1),
    ROW(max, DURATION, "A schedule that needs a longer TTL is refused", .least = 1),
    ROW(hold_until, MOMENT, "No key expires before this time, which has a UTC offset"),
    ROW(avoid, SECTIONS, "Daily windows in which no key expires", .section = &window_section,
        .most = 48),
    ROW(timezone, TEXT, "The time zone of avoid"),
    ROW(max_expiries_per_second, COUNT, "A limit over all tiers; the range widens to meet it",
        .least = 1),
};
const struct section ttl_section = {FIELDS(ttl_fields)};
#undef OWNER

#define OWNER lock_rule
static const struct field lock_fields[] = {
    ROW(key, TEMPLATE, "The mutex's key, over the placeholders of the tier's key",
        .required = true),
    ROW(ttl, DURATION, "The mutex's TTL", .fallback = "10s", .least = 1),
};
static const struct section lock_section = {FIELDS(lock_fields)};
#undef OWNER

#define OWNER write_rule
static const struct field write_fields[] = {
    ROW(existing, CHOICE, "What happens to a key that is there already", .unset = EXISTING_UNSET,
        CHOICES("overwrite", "keep")),
    ROW(evict, CHOICE, "Whether Redis may evict other keys to make room", .fallback = "never",
        CHOICES("never", "allow")),
    ROW(compare, CHOICE, "What follows if the values are not like those that the application wrote",
        .fallback = "block", CHOICES("warn", "block", "off", "require")),
    ROW(may_differ, NAMES, "Fields that may differ, be added or be dropped", .most = 1664),
    ROW(batch, COUNT, "Entries in one lookup", .fallback = "1000", .least = 1, .most = 100000),
    ROW(max_value_size, SIZE, "A larger value is a bad row", .fallback = "1MiB", .least = 1,
        .most = 0x1p29),
    ROW(max_bad_rows, COUNT, "More bad rows in a tier stop the run", .fallback = "0"),
    ROW(recheck, FLAG, "Read the rows again, and delete keys whose rows changed",
        .fallback = "true"),
    ROW(recheck_delay, DURATION, "The wait before a recheck on a standby with no primary_url"),
    ROW(rebuild_lock, SECTION, "Take the application's per-key mutex", .section = &lock_section),
    ROW(publish, TEXT, "A channel that gets the name of each written or removed key"),
};
const struct section write_section = {FIELDS(write_fields)};
#undef OWNER

#define OWNER refresh_rule
static const struct field refresh_fields[] = {
    ROW(ahead, SHARE_OR_DURATION, "A key with less left is due; a share of ttl.base, or a duration",
        .fallback = "25%"),
};
const struct section refresh_section = {FIELDS(refresh_fields)};
#undef OWNER

#define OWNER follow_rule
static const struct field follow_fields[] = {
    ROW(publication, TEXT, "The publication that holds the watched tables", .fallback = "preheat"),
    ROW(slot, TEXT, "A replication slot that outlasts the process; else a temporary one"),
    ROW(on_change, CHOICE, "What happens to a key whose row changed", .fallback = "rewrite",
        CHOICES("rewrite", "delete")),
    ROW(delete_again, DURATION, "Delete a deleted key once more after this long", .least = 0.001,
        .most = 60),
};
static const struct section follow_section = {FIELDS(follow_fields)};
#undef OWNER

#define OWNER step
static const struct field step_fields[] = {
    ROW(keys, PERCENT, "How much of the plan is written after this step"),
    ROW(traffic, PERCENT, "How much traffic hooks.traffic lets in"),
    ROW(pause, DURATION, "A wait after the step's work", .fallback = "0s"),
    ROW(min_hit_rate, SHARE, "A strict floor for the check after this step"),
};
static const struct section step_section = {FIELDS(step_fields), .has_shorthand = true};
#undef OWNER

#define OWNER hooks_rule
static const struct field hooks_fields[] = {
    ROW(traffic, SETTINGS, "A program and its arguments, run for each traffic step", .most = 256),
    ROW(abort, SETTINGS, "A program that runs if the job stops after a traffic step began",
        .most = 256),
    ROW(check, SETTINGS, "A program that runs at every gate, and fails it unless it exits 0",
        .most = 256),
    ROW(timeout, DURATION, "The longest that a hook may take", .fallback = "5m", .least = 0.001),
};
static const struct section hooks_section = {FIELDS(hooks_fields)};
#undef OWNER

#define CEILING(field, kind, health, words)                                                        \
    {                                                                                              \
        .name = (field), .type = FIELD_##kind,                                                     \
        .offset = offsetof(struct gate_rule, ceilings[health]), .help = (words)                    \
    }

#define OWNER gate_rule
static const struct field gate_fields[] = {
    ROW(min_coverage, SHARE,
        "The share of this run's keys that Redis must still hold. If unset, 95%, or 50% where only "
        "the application can have deleted them"),
    ROW(scope, CHOICE, "Whose reads make the hit rate: all, or those of the plan's keys",
        .fallback = "server", CHOICES("server", "plan")),
    ROW(window, DURATION, "How long rates are measured", .fallback = "5s", .least = 0.01),
    ROW(min_lookups, COUNT, "With fewer lookups the verdict is no_traffic", .fallback = "100"),
    ROW(on_no_traffic, CHOICE, "auto passes until a traffic step has run", .fallback = "auto",
        CHOICES("auto", "pass", "fail")),
    ROW(wait, DURATION, "Keep measuring this long for the limits to be met", .fallback = "0s"),
    ROW(min_hit_rate, SHARE, "The floor for the live hit rate"),
    ROW(max_hit_rate_drop, SHARE, "How many points the hit rate may lie below the baseline"),
    CEILING("max_memory", SHARE, HEALTH_MEMORY, "A share of maxmemory, on each node"),
    CEILING("max_evictions_per_second", COUNT_CEILING, HEALTH_EVICTIONS, "On each node"),
    CEILING("max_clients", COUNT_CEILING, HEALTH_CLIENTS, "Connections to each node"),
    CEILING("max_cpu", SHARE, HEALTH_CPU, "Of Redis's main thread"),
    CEILING("max_latency", DURATION, HEALTH_LATENCY, "A PING's round trip; also slows the writes"),
    CEILING("max_replica_lag", SIZE_CEILING, HEALTH_REPLICA_LAG,
            "Bytes that a replica is behind; also slows the writes"),
    CEILING("max_db_active", COUNT_CEILING, HEALTH_DB_ACTIVE,
            "Other active PostgreSQL connections"),
    CEILING("max_db_tps", COUNT_CEILING, HEALTH_DB_TPS, "Transactions a second in the database"),
};
static const struct section gate_section = {FIELDS(gate_fields)};
#undef OWNER

#define OWNER cache_rule
static const struct field cache_fields[] = {
    ROW(framework, CHOICE, "The cache library that reads the keys", .fallback = "none",
        .choices = framework_names),
    ROW(prefix, BYTES, "The prefix or namespace in the library's own settings"),
    ROW(version, TEXT, "Django's key version, or the major version of Laravel or Keyv"),
};
const struct section cache_section = {FIELDS(cache_fields), .has_shorthand = true};
#undef OWNER

/* Fields are read in this order, so tiers come after what they inherit. */
#define OWNER plan
static const struct field plan_fields[] = {
    ROW(version, COUNT, "The version of the plan format", .fallback = "1", .least = 1, .most = 1),
    ROW(name, TEXT, "The plan's name; else the file's base name"),
    ROW(params, PARAMS, "Values that SQL reads as current_setting('preheat.NAME')"),
    ROW(postgres, SECTION, "The database", .section = &postgres_section),
    ROW(redis, SECTION, "The cache", .section = &redis_section),
    ROW(retry, SECTION, "Outages", .section = &retry_section),
    ROW(cache, SECTION, "The application's cache library", .section = &cache_section),
    ROW(ttl, SECTION, "When keys expire", .section = &ttl_section),
    ROW(write, SECTION, "How keys are written", .section = &write_section),
    ROW(refresh, SECTION, "When a key is due", .section = &refresh_section),
    ROW(follow, SECTION, "How follow keeps the keys true", .section = &follow_section),
    ROW(rollout, SECTIONS, "Key steps, then traffic steps; else [100%]", .section = &step_section,
        .most = 200),
    ROW(hooks, SECTION, "Programs for gates and traffic steps", .section = &hooks_section),
    ROW(gate, SECTION, "What is checked before each step and after the last",
        .section = &gate_section),
    ROW(tiers, SECTIONS, "What to warm, hottest first", .section = &tier_section, .most = 1000),
    ROW(blooms, SECTIONS, "Bloom filters of the ids that exist", .section = &bloom_section,
        .most = 100),
};
const struct section plan_section = {FIELDS(plan_fields)};
#undef OWNER
