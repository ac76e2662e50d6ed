#include "plan/validate.h"

#include "base/clock.h"
#include "base/timezone.h"
#include "protocol/url.h"

static const double LONGEST_TTL = 3650 * 86400.0;

static void check_avoid(const struct reader *reader, const struct ttl_rule *ttl,
                        const struct plan_node *tier) {
    const struct plan_node *avoid = inherited(reader, tier, "ttl", "avoid");
    const struct plan_node *zone = inherited(reader, tier, "ttl", "timezone");
    struct error err;
    if (ttl->timezone != NULL && !timezone_check(ttl->timezone, &err))
        complain_of(reader, zone, "", &err);
    if (ttl->avoid.count == 0)
        return;
    if (zone == NULL)
        complain(reader, avoid, "ttl.avoid needs ttl.timezone, such as UTC or Asia/Shanghai");
    for (size_t i = 0; i < ttl->avoid.count; i++) {
        if (ttl->avoid.at[i].from == ttl->avoid.at[i].to) {
            complain(reader, avoid->children[i], "ttl.avoid: from and to are the same time");
            return;
        }
    }
    int covered = 0;
    while (covered < MINUTES_A_DAY && daily_windows_cover(&ttl->avoid, covered))
        covered++;
    if (covered == MINUTES_A_DAY)
        complain(reader, avoid, "ttl.avoid covers the whole day");
}

static void check_ttl(const struct reader *reader, struct tier *tier, const struct plan_node *node,
                      bool sound) {
    const struct ttl_rule *ttl = &tier->ttl;
    const struct plan_node *base = inherited(reader, node, "ttl", "base");
    const struct plan_node *min = inherited(reader, node, "ttl", "min"),
                           *max = inherited(reader, node, "ttl", "max");
    if (base == NULL)
        complain(reader, node, "ttl.base is required, in the plan or in each tier");
    if (base == NULL || !sound) /* the rest would only repeat a field's own fault */
        return;
    const struct plan_node *ceiling = max != NULL ? max : base;
    tier->ttl_place = reader_place(reader, ceiling);
    check_avoid(reader, ttl, node);
    const struct ttl_range range = ttl_rule_range(ttl);
    const struct shown longest = show_duration((double)range.high);
    const double held = (double)ttl->hold_until - clock_unix() + (double)(range.high - range.low);
    if (ttl->min > ttl->max)
        complain(reader, ceiling, "ttl.min, %s, is over ttl.max, %s", show_duration(ttl->min).text,
                 show_duration(ttl->max).text);
    else if (range.low > range.high)
        complain(reader, min != NULL ? min : base,
                 "ttl.min, %s, is over the longest TTL that ttl.base and its jitter give, %s",
                 show_duration(ttl->min).text, longest.text);
    else if ((double)range.high > ttl->max)
        complain(reader, ceiling,
                 "ttl.base and ttl.jitter give TTLs of up to %s, which is over ttl.max, %s",
                 longest.text, show_duration(ttl->max).text);
    else if ((double)range.high > LONGEST_TTL)
        complain(reader, base, "ttl.base and ttl.jitter give TTLs of over 3650d");
    else if (held > ttl->max + 1)
        complain(reader, ceiling,
                 "ttl.hold_until needs TTLs of up to %s, which is over ttl.max, %s",
                 show_duration(held).text, show_duration(ttl->max).text);
}

static void check_extras(const struct reader *reader, struct tier *tier,
                         const struct plan_node *node) {
    const struct plan_node *logical = node_get(node, "logical_expiry");
    tier->logical_expiry.enabled = logical != NULL;
    if (logical != NULL && !tier->copy.enabled)
        check_stampable(reader, tier, logical);
    if (logical != NULL && strcmp(tier->logical_expiry.data, tier->logical_expiry.field) == 0)
        complain(reader, logical, "logical_expiry.data and logical_expiry.field are the same name");

    if (tier->write.publish != NULL && reader->plan->redis.proxy)
        complain(reader, inherited(reader, node, "write", "publish"),
                 "write.publish needs PUBLISH, which redis.proxy rules out");
    if (tier->write.evict != reader->plan->write.evict)
        complain(reader, inherited(reader, node, "write", "evict"),
                 "all tiers share Redis's memory, so write.evict belongs at the top of the plan");
    if (node_get(node, "max_missing") != NULL && !tier_has_list(tier) && !tier->copy.enabled)
        complain(reader, node_get(node, "max_missing"), "max_missing needs hot_keys");

    struct template *lock = &tier->write.rebuild_lock.key;
    const struct plan_node *lock_node = inherited(reader, node, "write", "rebuild_lock");
    struct error err;
    if (lock->text == NULL)
        return;
    if (strcmp(lock->text, tier->key.text) == 0 || lock->name_count < tier->key.name_count)
        complain(reader, lock_node,
                 "tier \"%s\": write.rebuild_lock.key must differ from the key, and use each of "
                 "its placeholders",
                 tier->name);
    else if (!template_share_names(lock, &tier->key, &err))
        complain(reader, lock_node, "tier \"%s\": write.rebuild_lock.key: %s", tier->name,
                 err.message);
}

static bool reads_stdin(const struct tier *tier) {
    return tier->hot_keys.file != NULL && strcmp(tier->hot_keys.file, "-") == 0;
}

static void check_stdin(const struct reader *reader, struct tier *tier,
                        const struct plan_node *node) {
    for (const struct tier *other = reader->plan->tiers.at; other < tier; other++) {
        if (reads_stdin(tier) && reads_stdin(other)) {
            complain(reader, node_get(node, "hot_keys"),
                     "two tiers read standard input; save the list to a file, and name it in both");
            tier->hot_keys.file = NULL; /* or `check` would name the fault twice */
        }
    }
}

static void check_tier(const struct reader *reader, struct tier *tier, const struct plan_node *node,
                       bool sound) {
    tier->place = reader_place(reader, node);
    tier->key_place = reader_place(reader, child_or_self(node, "key"));
    tier->list_place = reader_place(reader, child_or_self(node, "hot_keys"));
    tier->value_place = reader_place(reader, child_or_self(node, "value"));
    if (node->kind != NODE_MAP)
        return;
    tier->copy.enabled = node_get(node, "copy") != NULL;
    tier->can = (struct abilities){!tier->copy.enabled, !tier->copy.enabled && tier_has_list(tier)};
    if (!tier_keeps_ttls(tier))
        check_ttl(reader, tier, node, sound);
    check_stdin(reader, tier, node);
    for (const struct tier *other = reader->plan->tiers.at; other < tier && tier->name; other++)
        if (other->name != NULL && strcmp(other->name, tier->name) == 0)
            complain(reader, node_get(node, "name"), "two tiers are named %s",
                     show_quoted(slice_of(tier->name)).text);
    if (tier->copy.enabled) {
        check_copy(reader, tier, node);
        check_extras(reader, tier, node);
        return;
    }
    const struct plan_node *hot_keys = node_get(node, "hot_keys"), *query = node_get(node, "query");
    const size_t arrays = tier->key.name_count;
    if (hot_keys == NULL)
        check_sql(reader, query, 0, "a tier without hot_keys has none to give");
    else
        check_sql(reader, query, arrays,
                  arrays == 0   ? NULL
                  : arrays == 1 ? "with hot_keys it gets one array; write WHERE id = ANY($1)"
                                : show("with hot_keys it gets %zu arrays, one for each "
                                       "placeholder; join on unnest($1::text[], $2::text[])",
                                       arrays)
                                      .text);
    check_sql(reader, node_get(hot_keys, "query"), 0, "hot_keys.query gets none");
    check_hot_keys(reader, tier, hot_keys);
    if (!sound)
        return;
    if (hot_keys != NULL && arrays == 0)
        complain(reader, node_get(node, "key"),
                 "with hot_keys the key needs a placeholder, as in \"product:{id}\"");
    if (node_get(node, "cache") == NULL)
        tier->cache = reader->plan->cache;
    if (!apply_key_form(reader, tier, node))
        return;
    if (strncmp(tier->key.text, "preheat:", strlen("preheat:")) == 0)
        complain(reader, node_get(node, "key"), "keys that begin with preheat: are the job's own");
    check_value(reader, tier, node);
    check_extras(reader, tier, node);
    check_split(reader, tier, node);
    check_watch(reader, &tier->watch, &tier->key, node_get(node, "watch"));
    check_library_limits(reader, tier, node);
}

static void check_rollout(const struct reader *reader, const struct plan_node *node) {
    const struct plan *plan = reader->plan;
    double keys = 0, traffic = 0;
    for (size_t i = 0; i < plan->rollout.count; i++) {
        const struct step *step = &plan->rollout.at[i];
        const char *fault = NULL;
        if (isnan(step->keys) == isnan(step->traffic))
            fault = "a step has one of keys and traffic";
        else if (step->keys <= keys || step->traffic <= traffic)
            fault = "percentages are cumulative, so each must be above the one before";

        else if (step_is_traffic(step) && keys < 100)
            fault = "traffic steps come after a key step of 100%";
        else if (step_is_traffic(step) && plan->hooks.traffic.count == 0)
            fault = "a traffic step needs hooks.traffic";
        if (fault != NULL) {
            complain(reader, node->children[i], "rollout: %s", fault);
            return;
        }
        keys = fmax(keys, step->keys);
        traffic = fmax(traffic, step->traffic);
    }
    if (keys < 100)
        complain(reader, node, "rollout: the last key step must be 100%%");
}

static void check_redis(const struct reader *reader) {
    const struct redis_rule *redis = &reader->plan->redis;
    const struct plan_node *node = node_get(reader->root, "redis");
    struct redis_url url;
    struct error err;
    if (redis->url.text != NULL &&
        !redis_url_parse(&url, redis->url.text, &reader->plan->arena, &err)) {
        error_prefix(&err, "redis.url");
        problems_add(reader->problems, redis->url.place, &err);
    }
    const struct plan_node *sentinel = node_get(node, "sentinel");
    if (sentinel != NULL && redis->proxy)
        complain(reader, sentinel, "redis.sentinel and redis.proxy exclude each other");
    if (sentinel != NULL && redis->sentinel.nodes.count == 0)
        complain(reader, sentinel, "redis.sentinel.nodes is empty");
    if (node_get(node_get(node, "tls"), "key_file") &&
        !node_get(node_get(node, "tls"), "cert_file"))
        complain(reader, node_get(node, "tls"), "redis.tls.key_file needs redis.tls.cert_file");
}

static void check_blooms(const struct reader *reader, const struct plan_node *node) {
    const struct plan *plan = reader->plan;
    for (size_t i = 0; i < plan->blooms.count; i++) {
        check_sql(reader, node_get(node->children[i], "query"), 0, "a filter's query gets none");
        check_watch(reader, &plan->blooms.at[i].watch, NULL, node_get(node->children[i], "watch"));
        if (plan->redis.proxy && plan->blooms.at[i].backend == BLOOM_MODULE)
            complain(reader, node->children[i],
                     "backend: module needs commands that redis.proxy rules out; use bitmap");
        for (size_t j = 0; j < i; j++)
            if (strcmp(plan->blooms.at[i].key, plan->blooms.at[j].key) == 0)
                complain(reader, node->children[i], "two filters have the key %s",
                         plan->blooms.at[i].key);
    }
}

void plan_validate(const struct reader *reader) {
    static const struct step whole = {.keys = 100, .traffic = NAN, .min_hit_rate = NAN};
    struct plan *plan = reader->plan;
    const struct plan_node *root = reader->root;
    const bool sound = reader->problems->total == 0;
    const struct plan_node *tiers = node_get(root, "tiers"), *rollout = node_get(root, "rollout");
    for (size_t i = 0; i < plan->tiers.count; i++)
        check_tier(reader, &plan->tiers.at[i], tiers->children[i], sound);
    if (rollout == NULL) {
        plan->rollout.at =
            memcpy(arena_allocate(&plan->arena, 1, sizeof whole), &whole, sizeof whole);
        plan->rollout.count = 1;
    }
    if (!sound)
        return;
    if (reader->needs_tiers && plan->tiers.count + plan->blooms.count == 0)
        complain(reader, child_or_self(root, "tiers"), "the plan has no tiers");
    if (rollout != NULL)
        check_rollout(reader, rollout);
    check_redis(reader);
    check_follow(reader);
    check_blooms(reader, node_get(root, "blooms"));
}
