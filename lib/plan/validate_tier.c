/* Checks the fields of one tier against each other, and fills in what its kind implies. */
#include "base/clock.h"
#include "plan/validate.h"

#include <inttypes.h>

/* What a share in refresh.ahead is taken of, if the plan has no ttl.base. */
static const double NOMINAL_TTL = 3600;

/* Complains of each of `fields` that `node` has. Its name stands between `before` and `after`. */
static void refuse_fields(const struct reader *reader, const struct plan_node *node,
                          const char *fields, const char *before, const char *after) {
    FOR_EACH_PART (field, slice_of(fields), ' ') {
        const char *name = arena_slice(&reader->plan->arena, field).data;
        if (node_get(node, name) != NULL)
            complain(reader, node_get(node, name), "%s%s%s", before, name, after);
    }
}

static void check_pattern(const struct reader *reader, const struct tier *tier) {
    const struct hot_keys *rule = &tier->hot_keys;
    struct template shape;
    struct error err;
    enum capture_kind kinds[TEMPLATE_MAX_NAMES];
    if (!pattern_shape_parse(&shape, kinds, rule->pattern, tier, &reader->plan->arena, &err))
        complain(reader, field_of(tier, "hot_keys.pattern"), "hot_keys.pattern: %s", err.message);
    else if (hot_keys_rank_by_count(rule) && rule->from == NULL &&
             !template_has_name(&shape, rule->rank_by))
        complain(reader, field_of(tier, "hot_keys.rank_by"),
                 "hot_keys.rank_by: the pattern has no {%s}; to rank by a column, also name the "
                 "pattern's column in from",
                 rule->rank_by);
    if (rule->columns != NULL)
        complain(reader, rule->columns,
                 "hot_keys.columns and hot_keys.pattern exclude each other; from names the column "
                 "that pattern looks at");
}

/* Also sets the defaults that depend on other fields. */
static void check_hot_keys(const struct reader *reader, struct tier *tier) {
    struct hot_keys *rule = &tier->hot_keys;
    const struct plan_node *node = field_of(tier, "hot_keys");
    check_sql(reader, node_get(node, "query"), 0, "hot_keys.query gets none");
    if (node_get(node, "query") != NULL)
        refuse_fields(reader, node, "pattern from columns rank_by top max_skipped encoding",
                      "hot_keys.", " is for a file; a query selects and orders its own rows");
    const size_t known_problems = reader->problems->total;
    if (rule->each != NULL && tier->key.name_count > 0)
        check_each(reader, tier);
    if (rule->file == NULL || tier->key.name_count == 0)
        return;
    if (rule->pattern != NULL)
        check_pattern(reader, tier);
    else if (rule->from != NULL)
        complain(
            reader, node_get(node, "from"),
            "hot_keys.from needs a pattern; to take a column as it is, write columns: {%s: %s}",
            tier->key.names[0], rule->from);
    if (rule->columns != NULL)
        check_column_map(reader, rule->columns, &tier->key, "hot_keys.columns");
    if (rule->pattern != NULL && node_get(node, "max_skipped") == NULL)
        rule->max_skipped = (struct amount){.value = INFINITY};
    rule->is_faulty = reader->problems->total > known_problems;
}

static bool lowers_split_column(const struct tier *tier) {
    FOR_EACH (at, tier->key.placeholders, tier->key.placeholder_count)
        if (at->filters.lowers && strcmp(tier->key.names[at->name], tier->split_by) == 0)
            return true;
    return false;
}

/* Checks split_by, in a tier whose key and value are sound. */
static void check_split(const struct reader *reader, struct tier *tier) {
    const struct plan_node *field = field_of(tier, "split_by");
    if (tier->split_by == NULL)
        return;
    tier->split_place = reader_place(reader, field);
    if (tier_has_list(tier))
        complain(reader, field,
                 "a tier with hot_keys is read in batches of its list, so remove split_by");
    else if (tier->key.name_count == 0)
        complain(reader, field, "a constant key is read in one statement, so remove split_by");
    else if (value_takes_many_rows(&tier->value) &&
             (!tier_splits_by_key(tier) || lowers_split_column(tier)))
        complain(reader, field,
                 "the rows of one key must lie in one range, so split_by must be a column of the "
                 "key, without the filter lower");
}

static const double LONGEST_TTL = 3650 * 86400.0;

static void check_avoid(const struct reader *reader, const struct tier *tier) {
    const struct ttl_rule *ttl = &tier->ttl;
    const struct plan_node *avoid = inherited(reader, tier, "ttl.avoid");
    const struct plan_node *zone = inherited(reader, tier, "ttl.timezone");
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

static void check_ttl(const struct reader *reader, struct tier *tier, bool sound) {
    const struct ttl_rule *ttl = &tier->ttl;
    const struct plan_node *base = inherited(reader, tier, "ttl.base");
    const struct plan_node *min = inherited(reader, tier, "ttl.min"),
                           *max = inherited(reader, tier, "ttl.max");
    if (base == NULL)
        complain(reader, tier->node, "ttl.base is required, in the plan or in each tier");
    if (base == NULL || !sound) /* the rest would only repeat a field's own fault */
        return;
    const struct plan_node *ceiling = max != NULL ? max : base;
    tier->ttl_place = reader_place(reader, ceiling);
    check_avoid(reader, tier);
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

static void check_extras(const struct reader *reader, struct tier *tier) {
    const struct plan_node *logical = field_of(tier, "logical_expiry");
    tier->logical_expiry.enabled = logical != NULL;
    if (logical != NULL && !tier->copy.enabled)
        check_stampable(reader, tier, logical);
    if (logical != NULL && strcmp(tier->logical_expiry.data, tier->logical_expiry.field) == 0)
        complain(reader, logical, "logical_expiry.data and logical_expiry.field are the same name");

    if (tier->write.publish != NULL && reader->plan->redis.proxy)
        complain(reader, inherited(reader, tier, "write.publish"),
                 "write.publish needs PUBLISH, which redis.proxy rules out");
    if (tier->write.evict != reader->plan->write.evict)
        complain(reader, inherited(reader, tier, "write.evict"),
                 "all tiers share Redis's memory, so write.evict belongs at the top of the plan");
    if (field_of(tier, "max_missing") != NULL && !tier_has_list(tier) && !tier->copy.enabled)
        complain(reader, field_of(tier, "max_missing"), "max_missing needs hot_keys");

    struct template *lock = &tier->write.rebuild_lock.key;
    const struct plan_node *lock_node = inherited(reader, tier, "write.rebuild_lock");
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

static void check_against_earlier(const struct reader *reader, struct tier *tier) {
    for (const struct tier *other = reader->plan->tiers.at; other < tier; other++) {
        if (reads_stdin(tier) && reads_stdin(other)) {
            complain(reader, field_of(tier, "hot_keys"),
                     "two tiers read standard input; save the list to a file, and name it in both");
            tier->hot_keys.file = NULL; /* or `check` would name the fault twice */
        }
        if (tier->name != NULL && other->name != NULL && strcmp(other->name, tier->name) == 0)
            complain(reader, field_of(tier, "name"), "two tiers are named %s",
                     in_quotes(tier->name).text);
    }
}

/* Checks a tier that has `copy`, and fills in what it has in place of a key and a query. */
static void check_copy(const struct reader *reader, struct tier *tier) {
    struct arena *arena = &reader->plan->arena;
    refuse_fields(reader, tier->node,
                  "key query hot_keys cache value missing copies logical_expiry watch split_by",
                  "a tier with copy takes its keys and values as they are, so remove ", "");
    refuse_fields(reader, field_of(tier, "write"), "compare rebuild_lock recheck_delay", "write.",
                  " does not apply to a tier with copy, so remove it");
    const struct copy_rule *copy = &tier->copy;
    const struct plan_node *from = field_of(tier, "copy.from"), *tls = field_of(tier, "copy.tls");
    if (copy->from.text == NULL && copy->from.unset == NULL && from != NULL)
        complain(reader, from, "copy.from is empty; give the URL of the Redis to copy from");
    if (!check_server(reader, &copy->from, tls, "copy", "from") && tls != NULL)
        complain(reader, tls, "copy.tls is set, but copy.from does not begin with rediss://");
    if (copy->match != NULL && slice_starts(slice_of(copy->match), LITERAL("preheat:")))
        complain(reader, field_of(tier, "copy.match"),
                 "keys that begin with preheat: are the job's own");
    if (tier_keeps_ttls(tier)) {
        refuse_fields(reader, tier->node, "ttl", "each key keeps its own TTL, so remove ",
                      ", or set copy.ttl: plan");
        tier->ttl = (struct ttl_rule){.base = tier->ttl.base, .min = 1, .max = NAN};
        if (tier->write.existing == EXISTING_KEEP) /* the source's TTL is not a kept value's */
            tier->refresh.ahead = (struct amount){0};
    }
    /* A template that no application's key matches. It tells plans apart in the lock's name. */
    const uint64_t match = slice_hash(slice_of(tier->copy.match ? tier->copy.match : ""), 0);
    struct error never;
    template_parse(&tier->key, arena_printf(arena, "preheat:copy:%" PRIx64, match), arena, &never);
    tier->query = (struct sql_text){.place = tier->place};
    tier->hot_keys = (struct hot_keys){0};
    check_extras(reader, tier);
}

static void check_request_tier(const struct reader *reader, struct tier *tier, bool sound) {
    const char *because = "in a tier with request, the application writes the keys, so remove ";
    refuse_fields(reader, tier->node,
                  "key query copy cache value missing copies logical_expiry watch split_by",
                  because, "");
    refuse_fields(reader, field_of(tier, "write"),
                  "compare may_differ recheck recheck_delay rebuild_lock publish", because,
                  " from write");
    tier->write.recheck = false;
    tier->write.publish = NULL;
    tier->ttl.max = NAN;
    if (sound)
        check_avoid(reader, tier);
    check_request(reader, tier);
    check_hot_keys(reader, tier);
}

static void check_query_tier(const struct reader *reader, struct tier *tier, bool sound) {
    const struct plan_node *hot_keys = field_of(tier, "hot_keys"), *query = field_of(tier, "query");
    const size_t arrays = tier->key.name_count;
    const struct shown several = show("with hot_keys it gets %zu arrays, one for each placeholder; "
                                      "join on unnest($1::text[], $2::text[])",
                                      arrays);
    if (hot_keys == NULL)
        check_sql(reader, query, 0, "a tier without hot_keys has none to give");
    else
        check_sql(reader, query, arrays,
                  arrays == 0   ? NULL
                  : arrays == 1 ? "with hot_keys it gets one array; write WHERE id = ANY($1)"
                                : several.text);
    check_hot_keys(reader, tier);
    if (!sound)
        return;
    if (hot_keys != NULL && arrays == 0)
        complain(reader, field_of(tier, "key"),
                 "with hot_keys the key needs a placeholder, as in \"product:{id}\"");
    if (field_of(tier, "cache") == NULL)
        tier->cache = reader->plan->cache;
    if (!apply_key_form(reader, tier))
        return;
    if (strncmp(tier->key.text, "preheat:", strlen("preheat:")) == 0)
        complain(reader, field_of(tier, "key"), "keys that begin with preheat: are the job's own");
    check_value(reader, tier);
    check_extras(reader, tier);
    check_split(reader, tier);
    check_watch(reader, &tier->watch, &tier->key, field_of(tier, "watch"));
    check_library_limits(reader, tier);
}

void check_tier(const struct reader *reader, struct tier *tier, bool sound) {
    tier->place = reader_place(reader, tier->node);
    tier->key_place = reader_place(reader, field_or_tier(tier, "key"));
    tier->list_place = reader_place(reader, field_or_tier(tier, "hot_keys"));
    tier->value_place = reader_place(reader, field_or_tier(tier, "value"));
    if (tier->node->kind != NODE_MAP)
        return;
    tier->copy.enabled = field_of(tier, "copy") != NULL;
    tier->request.enabled = field_of(tier, "request") != NULL;
    const bool has_rows = !tier->copy.enabled && !tier->request.enabled;
    tier->can = (struct abilities){has_rows, tier->copy.enabled, tier->request.enabled,
                                   has_rows && tier_has_list(tier)};
    if (!tier_keeps_ttls(tier))
        check_ttl(reader, tier, sound);
    else if (isnan(tier->ttl.base))
        tier->ttl.base = NOMINAL_TTL;
    check_against_earlier(reader, tier);
    if (!has_rows) {
        tier->value.type = STORED_HASH; /* any key may be a collection, so it is removed as one */
        tier->write.compare = COMPARE_OFF;
        tier->write.rebuild_lock.key = (struct template){0};
    }
    if (tier->request.enabled)
        check_request_tier(reader, tier, sound);
    else if (tier->copy.enabled)
        check_copy(reader, tier);
    else
        check_query_tier(reader, tier, sound);
}
