/* The fields of a tier and of a Bloom filter. */
#include "plan/field_rows.h"
#include "plan/plan.h"

#define OWNER watch_rule
static const struct field watch_fields[] = {
    ROW(table, TEXT, "A table, spelled as in SQL", .required = true),
    ROW(columns, NAME_MAP, "The table's column that holds each placeholder"),
    ROW(query, SQL, "Gives the key's columns for arrays of the changed rows' primary keys"),
};
static const struct section watch_section = {FIELDS(watch_fields), .has_shorthand = true};
#undef OWNER

#define OWNER hot_keys
static const struct field hot_keys_fields[] = {
    ROW(file, FILE, "A path, a glob, or - for standard input: text, CSV, TSV, JSON or JSON lines"),
    ROW(query, SQL, "A query whose rows are the entries"),
    ROW(pattern, TEXT, "Take entries from the lines or cells that hold this, as in /products/{id}"),
    ROW(from, TEXT, "The column or JSON field that pattern looks at"),
    ROW(columns, NAME_MAP, "The column or JSON field that holds each placeholder"),
    ROW(rank_by, TEXT, "A column or a placeholder of pattern that holds a count, or frequency"),
    ROW(top, COUNT, "Keep only this many entries, of those that are not skipped", .least = 1),
    ROW(max_skipped, SHARE_OR_COUNT,
        "How many entries the key's column may be unable to hold. If unset, none, or any number "
        "with pattern"),
    ROW(encoding, TEXT, "The file's encoding, as iconv names it. If unset, UTF-8"),
};
static const struct section hot_keys_section = {FIELDS(hot_keys_fields)};
#undef OWNER

#define OWNER copy_rule
static const struct field copy_fields[] = {
    ROW(from, SETTING, "The URL of the Redis to read", .required = true),
    ROW(match, TEXT, "Only the keys that match this pattern, as in SCAN"),
    ROW(top, COUNT, "Only this many of the hottest keys, hottest first", .least = 1),
    ROW(ttl, CHOICE, "Whether each key keeps its TTL, or gets one by the plan's ttl",
        .fallback = "keep", CHOICES("keep", "plan")),
    ROW(tls, SECTION, "Settings for a rediss:// URL", .section = &tls_section),
};
static const struct section copy_section = {FIELDS(copy_fields)};
#undef OWNER

#define OWNER value_rule
static const struct field value_fields[] = {
    ROW(format, CHOICE, "What a row becomes; else the framework's own format, or json",
        .choices = format_names),
    ROW(columns, NAMES, "The columns that the value has; else all", .most = 1664),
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
    {.name = "class",
     .type = FIELD_TEXT,
     .offset = offsetof(struct value_rule, class_name),
     .help = "The class of the object that a row becomes"},
    ROW(compress, CHOICE, "How the value is compressed", .fallback = "none",
        .choices = compression_names),
    ROW(command, NAMES, "A program and its arguments: the application's own encoder", .most = 256),
};
static const struct section value_section = {FIELDS(value_fields), .has_shorthand = true};
#undef OWNER

#define OWNER marker_rule
static const struct field marker_fields[] = {
    ROW(value, BYTES, "The marker: a string, or null", .takes_null = true),
    ROW(value_base64, TEXT, "The marker, if it is binary"),
    ROW(ttl, DURATION, "The marker's TTL before jitter", .fallback = "60s", .least = 1),
};
static const struct section marker_section = {FIELDS(marker_fields)};
#undef OWNER

#define OWNER logical_rule
static const struct field logical_fields[] = {
    ROW(data, TEXT, "The name of the row's field", .fallback = "data"),
    ROW(field, TEXT, "The name of the stamp's field", .fallback = "expireAt"),
    ROW(unit, CHOICE, "The unit of the stamp, a Unix time", .fallback = "ms", CHOICES("s", "ms")),
    ROW(grace, DURATION_OR_FOREVER, "How long the key outlives its stamp, or forever",
        .fallback = "10m"),
};
static const struct section logical_section = {FIELDS(logical_fields)};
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
    ROW(key, TEMPLATE, "A template over the query's columns", .required = true, .unless = "copy"),
    ROW(hot_keys, HOT_KEYS, "What to warm, hottest first: a list, a file or a query",
        .section = &hot_keys_section),
    ROW(query, SQL, "The rows; with hot_keys, those of the arrays $1, $2, ...", .required = true,
        .unless = "copy"),
    ROW(split_by, TEXT, "Read the query in short ranges of this indexed column"),
    ROW(copy, SECTION, "Take keys from another Redis, in place of key and query",
        .section = &copy_section),
    ROW(cache, SECTION, "Replaces the plan's cache", .section = &cache_section),
    ROW(value, SECTION, "What is stored", .section = &value_section),
    ROW(ttl, SECTION, "Overrides the plan's ttl, field by field", .section = &ttl_section),
    ROW(write, SECTION, "Overrides the plan's write, field by field", .section = &write_section),
    ROW(refresh, SECTION, "Overrides the plan's refresh", .section = &refresh_section),
    ROW(allow_empty, FLAG, "A tier with no row is no failure", .fallback = "false"),
    ROW(max_missing, SHARE_OR_COUNT, "How many entries may have no row", .fallback = "100%"),
    ROW(missing, SECTION, "Write a marker for each entry that has no row",
        .section = &marker_section),
    ROW(copies, COUNT, "Write KEY:1 to KEY:N in place of KEY", .least = 1, .most = 1000),
    ROW(logical_expiry, SECTION, "Wrap the JSON with an expiry stamp", .section = &logical_section),
    ROW(watch, SECTIONS, "The tables that follow watches; else those of the key's columns",
        .section = &watch_section, .most = 100),
};
const struct section tier_section = {FIELDS(tier_fields), .inherit = inherit_from_plan};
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
    ROW(watch, SECTIONS, "The tables that follow watches; else that of the query's column",
        .section = &watch_section, .most = 100),
};
const struct section bloom_section = {FIELDS(bloom_fields)};
#undef OWNER
