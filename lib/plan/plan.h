/* A plan, checked as far as can be without a server. It does not change once it is loaded. */
#pragma once

#include "base/text.h"
#include "key/template.h"
#include "plan/document.h"
#include "ttl/schedule.h"
#include "value/encoder.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* A plan's `gate` section. NAN stands for a limit that is off. */
enum health {
    HEALTH_MEMORY,
    HEALTH_EVICTIONS,
    HEALTH_CLIENTS,
    HEALTH_CPU,
    HEALTH_LATENCY,
    HEALTH_REPLICA_LAG,
    HEALTH_DB_ACTIVE,
    HEALTH_DB_TPS,
    HEALTH_COUNT
};

enum no_traffic_policy { NO_TRAFFIC_AUTO, NO_TRAFFIC_PASS, NO_TRAFFIC_FAIL };

enum gate_scope { SCOPE_SERVER, SCOPE_PLAN }; /* whose reads make the hit rate */

struct gate_rule {
    enum gate_scope scope;
    double min_coverage, min_hit_rate, max_hit_rate_drop;
    bool allows_deletes; /* the plan leaves min_coverage to its default */
    double window, wait;
    uint64_t min_lookups;
    enum no_traffic_policy on_no_traffic;
    double ceilings[HEALTH_COUNT];
};

/* Text that only some commands need, so that an unset variable in it is not yet an error. */
struct setting {
    const char *text;  /* NULL if absent or `unset` */
    const char *unset; /* the variable that was missing */
    struct place place;
};

struct setting_list {
    struct setting *at;
    size_t count;
};

struct params {
    struct param {
        const char *name;
        struct setting value;
    } * at;
    size_t count;
};

struct sql_text {
    const char *text;
    struct place place;
    bool keeps_lines; /* a | block: its lines are the file's */
};

enum row_security { ROW_SECURITY_OFF, ROW_SECURITY_ON };

struct postgres_rule {
    struct setting url, password_file, primary_url;
    uint64_t connections, max_rows_per_second;
    double statement_timeout;
    const char *timezone;
    enum row_security row_security;
};

struct redis_rule {
    struct setting url, password_file;
    double timeout;
    uint64_t max_keys_per_second;
    struct tls_rule {
        struct setting ca_file, cert_file, key_file, server_name;
    } tls;
    struct sentinel_rule {
        struct setting master, username, password;
        struct setting_list nodes;
    } sentinel;
    bool proxy;
};

struct retry_rule {
    double timeout;
};

enum existing { EXISTING_OVERWRITE, EXISTING_KEEP, EXISTING_UNSET /* overwrites */ };
enum evict { EVICT_NEVER, EVICT_ALLOW };
enum compare_mode { COMPARE_WARN, COMPARE_BLOCK, COMPARE_OFF, COMPARE_REQUIRE };

struct write_rule {
    enum existing existing;
    enum evict evict;
    enum compare_mode compare;
    struct names may_differ;
    uint64_t batch, max_value_size, max_bad_rows;
    bool recheck;
    double recheck_delay; /* NAN unless the plan spells it out */
    struct lock_rule {
        struct template key;
        double ttl;
    } rebuild_lock;
    const char *publish;
};

struct refresh_rule {
    struct amount ahead;
};

enum on_change { ON_CHANGE_REWRITE, ON_CHANGE_DELETE };

struct follow_rule {
    const char *publication;
    const char *slot; /* NULL for a temporary slot */
    enum on_change on_change;
    double delete_again; /* 0 for no second pass */
    double reread;
    uint64_t max_wal;
};

/* A table whose changes mark keys. At most one of `columns` and `query` is set. */
struct watch_rule {
    const char *table;
    const struct plan_node *columns; /* a map from placeholders to names */
    struct sql_text query;
    struct place place;
};

struct watch_rules {
    struct watch_rule *at;
    size_t count;
};

/* One of `keys` and `traffic` is a percentage, and the other NAN. */
struct step {
    double keys, traffic;
    double pause, min_hit_rate;
};

struct hooks_rule {
    struct setting_list traffic, abort, check;
    double timeout;
};

struct hot_keys {
    const struct plan_node *entries; /* at most one of the three is set */
    const char *file;
    struct sql_text query;
    const struct plan_node *each;                 /* a map from placeholders to lists, or NULL */
    struct names each_values[TEMPLATE_MAX_NAMES]; /* by placeholder; none if the list gives it */
    const char *each_text;                        /* all of them, to tell an edit */
    /* The rest is for a file. Each is NULL or 0 if it is absent. */
    const char *pattern, *from, *rank_by, *encoding;
    const struct plan_node *columns; /* a map from placeholders to names */
    uint64_t top;
    struct amount max_skipped;
    bool is_faulty; /* these fields do not fit together, so the file cannot be read */
};

struct marker_rule {
    const char *value, *value_base64;
    double ttl;
    struct slice bytes; /* data is NULL for a tier without markers */
};

enum stamp_unit { STAMP_SECONDS, STAMP_MILLISECONDS };

struct logical_rule {
    bool enabled;
    const char *data, *field;
    enum stamp_unit unit;
    double grace; /* NEVER for no TTL */
};

enum copy_ttl { COPY_TTL_KEEP, COPY_TTL_PLAN };

struct copy_rule {
    bool enabled;
    struct setting from;
    const char *match; /* NULL for every key */
    uint64_t top;
    enum copy_ttl ttl;
    struct tls_rule tls;
};

struct request_rule {
    bool enabled;
    struct setting url;
    const char *match; /* may be NULL */
    struct params headers;
    struct {
        struct params *at;
        size_t count;
    } variants;
    uint64_t concurrency, max_per_second;
    double max_latency, timeout;
    struct amount max_failed;
    const char *sitemap;
    struct tls_rule tls;

    /* What follows from those. The rest of `url` is the tier's key. */
    const char *origin, *secret_query;
    size_t variant_count; /* at least 1 */
    bool sitemap_is_file;
};

/* What a tier's kind can do. Code outside plan/ and source/ goes by these, and never by the kind.
 */
struct abilities {
    /* Its values are made from PostgreSQL's rows, in the plan's format. So they can be compared and
     * followed, and the application fills a removed key again. Else they come as they are. */
    bool has_rows;
    bool has_own_types;    /* each item says its type and expiry, in a `struct copied` */
    bool asks_application; /* its keys are URLs to request, and the application writes to Redis */
    bool finds_any_row;    /* it can be asked for any key, and not only for those that it gives */
};

struct tier {

    const char *name;
    struct abilities can;
    struct template key;
    struct hot_keys hot_keys;
    struct sql_text query;
    const char *split_by; /* a column of the query, or NULL */
    struct copy_rule copy;
    struct request_rule request;
    struct cache_rule cache;
    struct value_rule value;
    struct ttl_rule ttl;
    struct write_rule write;
    struct refresh_rule refresh;
    bool allow_empty;
    struct amount max_missing;
    struct marker_rule missing;
    uint64_t copies;
    struct logical_rule logical_expiry;
    struct watch_rules watch;
    const struct plan_node *node; /* what the plan says of it */
    struct place place, key_place, list_place, value_place, ttl_place, split_place;
};

enum bloom_backend { BLOOM_BITMAP, BLOOM_MODULE };

struct bloom {
    const char *key;
    struct sql_text query;
    double error_rate, ttl;
    uint64_t capacity;
    enum bloom_backend backend;
    bool allow_empty;
    struct watch_rules watch;
};

struct plan {
    const char *file, *directory;
    const char *sha256; /* of the file's bytes, in hex; NULL with no file */
    uint64_t version;
    const char *name;
    struct params params;
    struct postgres_rule postgres;
    struct redis_rule redis;
    struct retry_rule retry;
    struct cache_rule cache;
    struct ttl_rule ttl; /* tiers hold their own merged copies of these three */
    struct write_rule write;
    struct refresh_rule refresh;
    struct follow_rule follow;
    struct {
        const struct step *at;
        size_t count;
    } rollout;
    struct hooks_rule hooks;
    struct gate_rule gate;
    struct {
        struct tier *at;
        size_t count;
    } tiers;
    struct {
        struct bloom *at;
        size_t count;
    } blooms;
    struct arena arena;
};

/* Both return false if they added to `problems`. Call plan_free either way. `needs_tiers` is false
 * for a command that needs only the `redis` section. */
bool plan_load(struct plan *plan, const char *file, bool needs_tiers, struct problems *problems);
bool plan_parse(struct plan *plan, const char *file, struct slice text, struct problems *problems);
/* A plan with only the defaults, for commands that take none. */
void plan_default(struct plan *plan);
void plan_free(struct plan *plan);

/* Sets `text`, to NULL if the plan has none. Fails with ERROR_PLAN for an unset variable. */
bool setting_get(const struct setting *setting, const char **text, struct error *err);

static inline bool tier_splits_by_key(const struct tier *tier) {
    return template_has_name(&tier->key, tier->split_by);
}

static inline bool tier_has_list(const struct tier *tier) {
    return tier->hot_keys.entries || tier->hot_keys.file || tier->hot_keys.query.text;
}

static inline bool tier_keeps_ttls(const struct tier *tier) {
    return tier->request.enabled || (tier->copy.enabled && tier->copy.ttl == COPY_TTL_KEEP);
}

/* A key with no TTL may be the only copy of its data, unless the tier writes such keys itself. */
static inline bool tier_spares_endless_keys(const struct tier *tier) {
    return tier->write.existing != EXISTING_OVERWRITE && !tier->can.has_own_types &&
           !(tier->logical_expiry.enabled && isinf(tier->logical_expiry.grace));
}

static inline bool hot_keys_rank_by_count(const struct hot_keys *hot_keys) {
    return hot_keys->rank_by != NULL && strcmp(hot_keys->rank_by, "frequency") != 0;
}

static inline size_t tier_copies(const struct tier *tier) {
    return MAX(tier->copies, 1);
}

static inline bool step_is_traffic(const struct step *step) {
    return step->traffic > 0;
}

/* Whether its list is in the plan or in a file, so that it can be read with no server. */
static inline bool tier_has_local_list(const struct tier *tier) {
    return tier->hot_keys.entries != NULL || tier->hot_keys.file != NULL;
}

size_t plan_key_steps(const struct plan *plan);
/* Puts the place and the tier's name before the message. Returns false. */
bool tier_failure(const struct tier *tier, struct place place, struct error *err);

static inline bool tier_needs_postgres(const struct tier *tier) {
    return tier->can.has_rows || tier->hot_keys.query.text != NULL;
}

/* What a pattern's placeholder takes, as in {id:digits}. */
enum capture_kind { CAPTURE_WORD, CAPTURE_DIGITS, CAPTURE_REST };

/* The shape's names have no kind; `kinds` gets one for each. Fails with ERROR_PLAN. */
bool pattern_shape_parse(struct template *shape, enum capture_kind *kinds, const char *text,
                         const struct tier *tier, struct arena *arena, struct error *err);

/* How many keys one entry of the list stands for. */
static inline size_t each_combinations(const struct tier *tier) {
    size_t product = 1;
    for (size_t i = 0; i < tier->key.name_count; i++)
        product *= MAX(tier->hot_keys.each_values[i].count, 1);
    return product;
}

/* Sets `listed` to the numbers of the placeholders that the list must give, and counts them. */
static inline size_t listed_names(const struct tier *tier, size_t *listed) {
    size_t count = 0;
    for (size_t i = 0; i < tier->key.name_count; i++)
        if (tier->hot_keys.each_values[i].count == 0)
            listed[count++] = i;
    return count;
}
