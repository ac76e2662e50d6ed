#include "plan/fields.h"

#include "plan/plan.h"

/* A row for a member of struct OWNER, which has the field's name unless it is NAMED. */
#define NAMED(field, member, kind, ...)                                                            \
    {                                                                                              \
        .name = (field), .type = FIELD_##kind, .offset = offsetof(struct OWNER, member),           \
        .help = __VA_ARGS__                                                                        \
    }
#define ROW(member, ...) NAMED(#member, member, __VA_ARGS__)
#define CHOICES(...)                                                                               \
    .choices = (const char *const[]) {                                                             \
        __VA_ARGS__, NULL                                                                          \
    }
/* The fields of a section. */
#define OF(table)                                                                                  \
    .section = &(const struct section) {                                                           \
        (table), LENGTH(table)                                                                     \
    }
#define LIST(member, ...) ROW(member, __VA_ARGS__, .size = sizeof *((struct OWNER *)0)->member.at)

#define OWNER postgres_rule
static const struct field postgres_fields[] = {
    ROW(url, SETTING, "A libpq URI or key=value string"),
    ROW(password_file, SETTING_FILE, "A file whose first line is the password"),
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
#undef OWNER

#define OWNER tls_rule
static const struct field tls_fields[] = {
    ROW(ca_file, SETTING_FILE, "Certificates to trust, in place of the system's"),
    ROW(cert_file, SETTING_FILE, "The client's certificate"),
    ROW(key_file, SETTING_FILE, "The client's private key, if cert_file does not hold it"),
    ROW(server_name, SETTING, "The name to send and to expect in every node's certificate"),
};
#undef OWNER

#define OWNER sentinel_rule
static const struct field sentinel_fields[] = {
    ROW(master, SETTING, "The name that the sentinels know the primary by", .required = true),
    LIST(nodes, ARGUMENT, "Sentinels, as host:port", .required = true, .most = 32),
    ROW(username, SETTING, "The user on the sentinels"),
    ROW(password, SETTING, "The password of the sentinels"),
};
#undef OWNER

#define OWNER redis_rule
static const struct field redis_fields[] = {
    ROW(url, SETTING, "A redis://, rediss:// or unix:// URL"),
    ROW(password_file, SETTING_FILE, "A file whose first line is the password"),
    ROW(timeout, DURATION, "How long Redis may stay silent", .fallback = "10s", .least = 0.001),
    ROW(max_keys_per_second, COUNT, "A limit on the keys that are written, read or removed",
        .least = 1),
    ROW(tls, SECTION, "Settings for a rediss:// URL", OF(tls_fields)),
    ROW(sentinel, SECTION, "Find the primary through Sentinel", OF(sentinel_fields)),
    ROW(proxy, FLAG, "Send only plain key commands, for twemproxy or Envoy", .fallback = "false"),
};
#undef OWNER

#define OWNER retry_rule
static const struct field retry_fields[] = {
    ROW(timeout, DURATION, "How long one outage may last, once connected", .fallback = "60s"),
};
#undef OWNER

#define OWNER daily_window
static const struct field window_fields[] = {
    ROW(from, TIME_OF_DAY, "When the window opens, as HH:MM", .required = true),
    ROW(to, TIME_OF_DAY, "When it closes; it may cross midnight", .required = true),
};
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
    LIST(avoid, SECTION, "Daily windows in which no key expires", OF(window_fields), .most = 48),
    ROW(timezone, TEXT, "The time zone of avoid"),
    ROW(max_expiries_per_second, COUNT, "A limit over all tiers; the range widens to meet it",
        .least = 1),
};
#undef OWNER

#define OWNER lock_rule
static const struct field lock_fields[] = {
    ROW(key, TEMPLATE, "The mutex's key, over the placeholders of the tier's key",
        .required = true),
    ROW(ttl, DURATION, "The mutex's TTL", .fallback = "10s", .least = 1),
};
#undef OWNER

#define OWNER write_rule
static const struct field write_fields[] = {
    ROW(existing, CHOICE, "What happens to a key that is there already", .unset = EXISTING_UNSET,
        CHOICES("overwrite", "keep")),
    ROW(evict, CHOICE, "Whether Redis may evict other keys to make room", .fallback = "never",
        CHOICES("never", "allow")),
    ROW(compare, CHOICE, "What follows if the values are not like those that the application wrote",
        .fallback = "block", CHOICES("warn", "block", "off", "require")),
    LIST(may_differ, TEXT, "Fields that may differ, be added or be dropped", .most = 1664),
    ROW(batch, COUNT, "Entries in one lookup", .fallback = "1000", .least = 1, .most = 100000),
    ROW(max_value_size, SIZE, "A larger value is a bad row", .fallback = "1MiB", .least = 1,
        .most = 0x1p29),
    ROW(max_bad_rows, COUNT, "More bad rows in a tier stop the run", .fallback = "0"),
    ROW(recheck, FLAG, "Read the rows again, and delete keys whose rows changed",
        .fallback = "true"),
    ROW(recheck_delay, DURATION, "The wait before a recheck on a standby with no primary_url"),
    ROW(rebuild_lock, SECTION, "Take the application's per-key mutex", OF(lock_fields)),
    ROW(publish, TEXT, "A channel that gets the name of each written or removed key"),
};
#undef OWNER

#define OWNER refresh_rule
static const struct field refresh_fields[] = {
    ROW(ahead, SHARE_OR_DURATION, "A key with less left is due; a share of ttl.base, or a duration",
        .fallback = "25%"),
};
#undef OWNER

#define OWNER follow_rule
static const struct field follow_fields[] = {
    ROW(publication, TEXT, "The publication that holds the watched tables", .fallback = "preheat"),
    ROW(slot, TEXT, "A replication slot that outlasts the process; else a temporary one"),
    ROW(max_wal, SIZE, "A temporary slot is given up once it holds this much WAL",
        .fallback = "1GiB", .least = 0x1p20),
    ROW(on_change, CHOICE, "What happens to a key whose row changed", .fallback = "rewrite",
        CHOICES("rewrite", "delete")),
    ROW(delete_again, DURATION, "Handle a changed key once more after this long; 0 turns that off",
        .fallback = "1s", .most = 60),
    ROW(reread, DURATION, "How often a tier that depends on time or on a function is read again",
        .fallback = "1m", .least = 0.01),
};
#undef OWNER

#define OWNER step
static const struct field step_fields[] = {
    ROW(keys, PERCENT, "How much of the plan is written after this step", .is_shorthand = true),
    ROW(traffic, PERCENT, "How much traffic hooks.traffic lets in"),
    ROW(pause, DURATION, "A wait after the step's work", .fallback = "0s"),
    ROW(min_hit_rate, SHARE, "A strict floor for the check after this step"),
};
#undef OWNER

#define OWNER hooks_rule
static const struct field hooks_fields[] = {
    LIST(traffic, ARGUMENT, "A program and its arguments, run for each traffic step", .most = 256),
    LIST(abort, ARGUMENT, "A program that runs if the job stops after a traffic step began",
         .most = 256),
    LIST(check, ARGUMENT, "A program that runs at every gate, and fails it unless it exits 0",
         .most = 256),
    ROW(timeout, DURATION, "The longest that a hook may take", .fallback = "5m", .least = 0.001),
};
#undef OWNER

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
    NAMED("max_memory", ceilings[HEALTH_MEMORY], SHARE, "A share of maxmemory, on each node"),
    NAMED("max_evictions_per_second", ceilings[HEALTH_EVICTIONS], COUNT_CEILING, "On each node"),
    NAMED("max_clients", ceilings[HEALTH_CLIENTS], COUNT_CEILING, "Connections to each node"),
    NAMED("max_cpu", ceilings[HEALTH_CPU], SHARE, "Of Redis's main thread"),
    NAMED("max_latency", ceilings[HEALTH_LATENCY], DURATION,
          "A PING's round trip; also slows the writes"),
    NAMED("max_replica_lag", ceilings[HEALTH_REPLICA_LAG], SIZE_CEILING,
          "Bytes that a replica is behind; also slows the writes"),
    NAMED("max_db_active", ceilings[HEALTH_DB_ACTIVE], COUNT_CEILING,
          "Other active PostgreSQL connections"),
    NAMED("max_db_tps", ceilings[HEALTH_DB_TPS], COUNT_CEILING,
          "Transactions a second in the database"),
};
#undef OWNER

#define OWNER cache_rule
static const struct field cache_fields[] = {
    ROW(framework, CHOICE, "The cache library that reads the keys", .fallback = "none",
        .choices = framework_names, .is_shorthand = true),
    ROW(prefix, BYTES, "The prefix or namespace in the library's own settings"),
    ROW(version, TEXT, "The library's key version if it has one, and else its own version"),
};
#undef OWNER

#define OWNER watch_rule
static const struct field watch_fields[] = {
    ROW(table, TEXT, "A table, spelled as in SQL", .required = true, .is_shorthand = true),
    ROW(columns, NAME_MAP, "The table's column that holds each placeholder"),
    ROW(query, SQL, "Gives the key's columns for arrays of the changed rows' primary keys"),
};
#undef OWNER

#define OWNER hot_keys
static const struct field hot_keys_fields[] = {
    ROW(file, FILE, "A path, a glob, or - for standard input: text, CSV, TSV, JSON or JSON lines"),
    ROW(query, SQL, "A query whose rows are the entries"),
    ROW(pattern, TEXT, "Take entries from the lines or cells that hold this, as in /products/{id}"),
    ROW(from, TEXT, "The column or JSON field that pattern looks at"),
    ROW(columns, NAME_MAP, "The column or JSON field that holds each placeholder"),
    ROW(each, LIST_MAP, "Values for placeholders: every entry is taken with each of them"),
    ROW(rank_by, TEXT, "A column or a placeholder of pattern that holds a count, or frequency"),
    ROW(top, COUNT, "Keep only this many entries, of those that are not skipped", .least = 1),
    ROW(max_skipped, SHARE_OR_COUNT,
        "How many entries the key's column may be unable to hold. If unset, none, or any number "
        "with pattern"),
    ROW(encoding, TEXT, "The file's encoding, as iconv names it. If unset, UTF-8"),
};
#undef OWNER

#define OWNER copy_rule
static const struct field copy_fields[] = {
    ROW(from, SETTING, "The URL of the Redis to read", .required = true),
    ROW(match, TEXT, "Only the keys that match this pattern, as in SCAN"),
    ROW(top, COUNT, "Only this many of the hottest keys, hottest first", .least = 1),
    ROW(ttl, CHOICE, "Whether each key keeps its TTL, or gets one by the plan's ttl",
        .fallback = "keep", CHOICES("keep", "plan")),
    ROW(tls, SECTION, "Settings for a rediss:// URL", OF(tls_fields)),
};
#undef OWNER

#define OWNER request_rule
static const struct field request_fields[] = {
    ROW(url, SETTING, "What to request; the placeholders of its path and query are percent-encoded",
        .required = true),
    ROW(match, TEXT, "The keys that these requests fill, as in SCAN"),
    ROW(headers, HEADERS, "Sent with each request"),
    LIST(variants, HEADERS, "Each URL is requested once with each of these sets of headers",
         .most = 100),
    ROW(concurrency, COUNT, "The most requests that are under way", .fallback = "4", .least = 1,
        .most = 1000),
    ROW(max_per_second, COUNT, "A limit on the requests", .least = 1),
    ROW(max_latency, DURATION,
        "Slow down above this; else once answers are slower than the first ones", .least = 0.001),
    ROW(timeout, DURATION, "The longest that one request may take", .fallback = "30s",
        .least = 0.001, .most = 86400),
    ROW(max_failed, SHARE_OR_COUNT, "How many URLs may fail", .fallback = "1%"),
    ROW(sitemap, TEXT, "Take the URLs from this path on the server, or from this file"),
    ROW(tls, SECTION, "Settings for an https:// URL", OF(tls_fields)),
};
#undef OWNER

#define OWNER value_rule
static const struct field value_fields[] = {
    ROW(format, CHOICE, "What a row becomes; else the framework's own format, or json",
        .choices = format_names, .is_shorthand = true),
    LIST(columns, TEXT, "The columns that the value has; else all", .most = 1664),
    ROW(column, TEXT, "The one column that is the value, or each hash field's value"),
    ROW(field, TEXT, "The column that names a hash's field, one a row"),
    ROW(member, TEXT, "The column that holds a list, set or zset member"),
    ROW(score, TEXT, "The column that holds a zset score"),
    ROW(names, CHOICE, "How the columns' names are spelled in the value", .fallback = "as_is",
        .choices = naming_names),
    ROW(types, CHOICE, "The driver whose numbers, times and bytes the value has",
        .choices = driver_names),
    ROW(rows, CHOICE, "Whether the value is one row, or a list of all the key's rows",
        .fallback = "one", CHOICES("one", "many")),
    NAMED("class", class_name, TEXT, "The class of the object that a row becomes"),
    ROW(compress, CHOICE, "How the value is compressed", .fallback = "none",
        .choices = compression_names),
    LIST(command, TEXT, "A program and its arguments: the application's own encoder", .most = 256),
};
#undef OWNER

#define OWNER marker_rule
static const struct field marker_fields[] = {
    ROW(value, BYTES, "The marker: a string, or null", .takes_null = true),
    ROW(value_base64, TEXT, "The marker, if it is binary"),
    ROW(ttl, DURATION, "The marker's TTL before jitter", .fallback = "60s", .least = 1),
};
#undef OWNER

#define OWNER logical_rule
static const struct field logical_fields[] = {
    ROW(data, TEXT, "The name of the row's field", .fallback = "data"),
    ROW(field, TEXT, "The name of the stamp's field", .fallback = "expireAt"),
    ROW(unit, CHOICE, "The unit of the stamp, a Unix time", .fallback = "ms", CHOICES("s", "ms")),
    ROW(grace, DURATION_OR_FOREVER, "How long the key outlives its stamp, or forever",
        .fallback = "10m"),
};
#undef OWNER

static void inherit_from_plan(void *element, const void *parent) {
    struct tier *tier = element;
    const struct plan *plan = parent;
    tier->ttl = plan->ttl;
    tier->write = plan->write;
    tier->refresh = plan->refresh;
}

#define OWNER tier
static const struct field tier_fields[] = {
    ROW(name, TEXT, "The tier's name in reports and for --tier", .required = true),
    ROW(key, TEMPLATE, "A template over the query's columns", .required = true,
        .unless = "copy request"),
    ROW(request, SECTION, "Have the application fill its cache, in place of key and query",
        OF(request_fields)),
    ROW(hot_keys, HOT_KEYS, "What to warm, hottest first: a list, a file or a query",
        OF(hot_keys_fields)),
    ROW(query, SQL, "The rows; with hot_keys, those of the arrays $1, $2, ...", .required = true,
        .unless = "copy request"),
    ROW(split_by, TEXT, "Read the query in short ranges of this indexed column"),
    ROW(copy, SECTION, "Take keys from another Redis, in place of key and query", OF(copy_fields)),
    ROW(cache, SECTION, "Replaces the plan's cache", OF(cache_fields)),
    ROW(value, SECTION, "What is stored", OF(value_fields)),
    ROW(ttl, SECTION, "Overrides the plan's ttl, field by field", OF(ttl_fields)),
    ROW(write, SECTION, "Overrides the plan's write, field by field", OF(write_fields)),
    ROW(refresh, SECTION, "Overrides the plan's refresh", OF(refresh_fields)),
    ROW(allow_empty, FLAG, "A tier with no row is no failure", .fallback = "false"),
    ROW(max_missing, SHARE_OR_COUNT, "How many entries may have no row", .fallback = "100%"),
    ROW(missing, SECTION, "Write a marker for each entry that has no row", OF(marker_fields)),
    ROW(copies, COUNT, "Write KEY:1 to KEY:N in place of KEY", .least = 1, .most = 1000),
    ROW(logical_expiry, SECTION, "Wrap the JSON with an expiry stamp", OF(logical_fields)),
    LIST(watch, SECTION, "How a changed row leads to its keys, where follow cannot work that out",
         OF(watch_fields), .most = 100),
};
#undef OWNER

#define OWNER bloom
static const struct field bloom_fields[] = {
    ROW(key, TEXT, "The filter's key", .required = true),
    ROW(query, SQL, "One column: the ids that exist", .required = true),
    ROW(error_rate, SHARE, "The false-positive rate at capacity", .fallback = "0.001",
        .least = 1e-9, .most = 0.5),
    ROW(capacity, COUNT, "Ids that it is sized for; else twice the rows", .least = 1,
        .most = 0x1p30),
    ROW(backend, CHOICE, "A plain string, or the Bloom module", .fallback = "bitmap",
        CHOICES("bitmap", "module")),
    ROW(ttl, DURATION, "The filter's TTL; else it has none", .least = 1),
    ROW(allow_empty, FLAG, "A query with no row is no failure", .fallback = "false"),
    LIST(watch, SECTION, "How a changed row leads to its ids, where follow cannot work that out",
         OF(watch_fields), .most = 100),
};
#undef OWNER

/* Fields are read in this order, so tiers come after what they inherit. */
#define OWNER plan
static const struct field plan_fields[] = {
    ROW(version, COUNT, "The version of the plan format", .fallback = "1", .least = 1, .most = 1),
    ROW(name, TEXT, "The plan's name; else the file's base name"),
    ROW(params, PARAMS, "Values that SQL reads as current_setting('preheat.NAME')"),
    ROW(postgres, SECTION, "The database", OF(postgres_fields)),
    ROW(redis, SECTION, "The cache", OF(redis_fields)),
    ROW(retry, SECTION, "Outages", OF(retry_fields)),
    ROW(cache, SECTION, "The application's cache library", OF(cache_fields)),
    ROW(ttl, SECTION, "When keys expire", OF(ttl_fields)),
    ROW(write, SECTION, "How keys are written", OF(write_fields)),
    ROW(refresh, SECTION, "When a key is due", OF(refresh_fields)),
    ROW(follow, SECTION, "How follow keeps the keys true", OF(follow_fields)),
    LIST(rollout, SECTION, "Key steps, then traffic steps; else [100%]", OF(step_fields),
         .most = 200),
    ROW(hooks, SECTION, "Programs for gates and traffic steps", OF(hooks_fields)),
    ROW(gate, SECTION, "What is checked before each step and after the last", OF(gate_fields)),
    LIST(tiers, SECTION, "What to warm, hottest first", OF(tier_fields), .most = 1000,
         .inherit = inherit_from_plan),
    LIST(blooms, SECTION, "Bloom filters of the ids that exist", OF(bloom_fields), .most = 100),
};
const struct section plan_section = {plan_fields, LENGTH(plan_fields)};
#undef OWNER
