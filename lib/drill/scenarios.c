#include "drill/scenarios.h"

/* Every key has a TTL, so that even a drill that is killed leaves nothing for long. */
enum { DRILL_TTL = 600, STAMPEDE_TTL = 1, AVALANCHE_TTL = 2, MAX_COPIES = 16 };
static const double HOT_KEY_SHARE = 0.8, BOGUS_SHARE = 0.5, SPREAD_A_RUN = 4.0 / 3;

const char *scenario_name(enum scenario scenario) {
    return (const char *[]){"cold-start", "stampede", "penetration",
                            "avalanche",  "hot-key",  "outage"}[scenario];
}

static size_t tier_index(const struct catalog *catalog, const struct source *source) {
    return (size_t)(source - catalog->sources.at);
}

static const struct tier *plan_tier(const struct catalog *catalog, const struct source *source) {
    return catalog->originals[tier_index(catalog, source)];
}

/* Plain keys with one TTL: every protection starts off. */
static void strip(struct catalog *catalog, double ttl) {
    for (struct tier *tier = catalog->tiers; tier < catalog->tiers + catalog->sources.count;
         tier++) {
        tier->ttl = (struct ttl_rule){.base = ttl, .min = 1, .max = NAN};
        tier->write = (struct write_rule){.batch = tier->write.batch,
                                          .max_value_size = tier->write.max_value_size,
                                          .max_bad_rows = tier->write.max_bad_rows};
        tier->allow_empty = true;
        tier->max_missing = (struct amount){1, true};
        tier->missing.bytes = (struct slice){0};
        tier->logical_expiry.enabled = false;
        tier->logical_expiry.grace = DRILL_TTL;
        tier->copies = 0;
    }
}

static void use_markers(struct catalog *catalog, const struct source *source) {
    struct tier *tier = &catalog->tiers[tier_index(catalog, source)];
    tier->missing.bytes = plan_tier(catalog, source)->missing.bytes;
    tier->missing.ttl = DRILL_TTL;
}

static double spread_of(const struct tier *tier) {
    const struct ttl_range range = ttl_rule_range(&tier->ttl);
    return (double)(range.high - range.low);
}

/* The shortened clock skips to just before the first expiry, and squeezes the jitter into a few
 * seconds. */
static void stage_avalanche(struct catalog *catalog, struct staging *staging, bool is_protected) {
    const double longest_spread = ceil(staging->traffic.seconds * SPREAD_A_RUN);
    strip(catalog, AVALANCHE_TTL);
    for (size_t i = 0; is_protected && i < catalog->sources.count; i++)
        catalog->tiers[i].ttl.jitter.value = fmin(spread_of(catalog->originals[i]), longest_spread);
    staging->traffic.seconds = AVALANCHE_TTL + longest_spread + 1;
}

static void protect(enum scenario scenario, struct catalog *catalog, struct staging *staging) {
    struct protections *with = &staging->traffic.protections;
    const struct source *hottest = catalog->entries[0].source;
    struct tier *tier = &catalog->tiers[tier_index(catalog, hottest)];
    switch (scenario) {
    case COLD_START:
        staging->is_warmed = true;
        for (size_t i = 0; i < catalog->sources.count; i++)
            use_markers(catalog, &catalog->sources.at[i]);
        break;
    case STAMPEDE:
        with->mutex = true;
        tier->logical_expiry.enabled = plan_tier(catalog, hottest)->logical_expiry.enabled;
        break;
    case PENETRATION:
        with->id_check = with->bloom_filter = staging->needs_filter = true;
        use_markers(catalog, catalog->guarded);
        break;
    case HOT_KEY:
        tier->copies = MIN(plan_tier(catalog, hottest)->copies, MAX_COPIES);
        staging->channel = plan_tier(catalog, hottest)->write.publish;
        with->local_cache = staging->channel != NULL;
        break;
    default:
        with->degrades = scenario == OUTAGE;
    }
}

struct staging scenario_stage(enum scenario scenario, bool is_protected, struct catalog *catalog,
                              double seconds) {
    struct staging staging = {.traffic = {.seconds = seconds,
                                          .bogus_share = scenario == PENETRATION ? BOGUS_SHARE : 0,
                                          .hottest_share = scenario == STAMPEDE  ? 1
                                                           : scenario == HOT_KEY ? HOT_KEY_SHARE
                                                                                 : 0},
                              .is_warmed = scenario != COLD_START,
                              .loses_cache = scenario == OUTAGE};
    catalog->refill_ttl = scenario == STAMPEDE ? STAMPEDE_TTL : DRILL_TTL;
    strip(catalog, (double)catalog->refill_ttl);
    if (scenario == STAMPEDE)
        staging.traffic.seconds = fmax(seconds, STAMPEDE_TTL) + STAMPEDE_TTL / 2.0;
    if (scenario == AVALANCHE)
        stage_avalanche(catalog, &staging, is_protected);
    if (is_protected)
        protect(scenario, catalog, &staging);
    return staging;
}

/* `advice` is what to say if the plan lacks it. */
static void note(struct scenario_result *result, bool has_it, const char *protection,
                 const char *advice) {
    if (has_it && protection != NULL)
        result->protections[result->protection_count++] = protection;
    if (!has_it && advice != NULL)
        result->advice[result->advice_count++] = advice;
}

/* For a protection that the readers had, and that only the application's code can give. */
static void assume(struct scenario_result *result, const char *protection) {
    result->assumed[result->assumed_count++] = protection;
}

void scenario_describe(enum scenario scenario, const struct catalog *catalog,
                       struct scenario_result *result) {
    const struct tier *hottest = plan_tier(catalog, catalog->entries[0].source);
    switch (scenario) {
    case COLD_START:
        note(result, true, "the warm-up", NULL);
        break;
    case STAMPEDE:
        if (hottest->write.rebuild_lock.key.text != NULL)
            note(result, true, "a mutex with a second check", NULL);
        else
            assume(result, "a mutex with a second check");
        note(result, hottest->logical_expiry.enabled, "logical expiry",
             "logical_expiry on the tier would spare readers the wait for a rebuild");
        note(result, hottest->write.rebuild_lock.key.text != NULL, NULL,
             "write.rebuild_lock would make preheat take the same mutex");
        break;
    case PENETRATION:
        if (catalog->entries[catalog->hot_count].has_id_rule)
            assume(result, "an id check");
        note(result, catalog->filter != NULL, "the Bloom filter",
             "blooms, with a filter of this tier's ids, would turn away those that do not exist");
        note(result, plan_tier(catalog, catalog->guarded)->missing.bytes.data != NULL, "markers",
             "missing on the tier would answer a repeated absent id from the cache");
        break;
    case AVALANCHE:
        note(result, spread_of(hottest) > 0, "jitter",
             "ttl.jitter above 0 would spread the expiries");
        break;
    case HOT_KEY:
        note(result, hottest->copies > 1, "copies",
             "copies on the tier would spread the reads over several keys");
        note(result, hottest->write.publish != NULL, "an in-process cache",
             "write.publish would let readers keep the key in their own process");
        break;
    default:
        assume(result, "a cap on concurrent queries");
        assume(result, "last known values");
    }
}
