#include "follow/strays.h"

#include "base/log.h"
#include "follow/resemblance.h"
#include "follow/sieve.h"
#include "follow/stray_search.h"
#include "infer/held_value.h"
#include "source/keyed_lookup.h"
#include "store/store.h"
#include "write/changed.h"

/* Keys a second. Each removal may send a reader to the database. */
static const double REMOVAL_RATE = 10000;
enum { KEYS_NAMED = 5 };

struct strays {
    struct session *session;
    const struct sources *sources;
    struct repair_counts *counts;
    bool is_gap;
    struct sources keyed;
    struct transfer transfer;
    struct tier_result *results; /* of that transfer */
    uint64_t *unjudged;          /* by tier, of the keys that were looked up */
    uint64_t foreign;            /* keys that only fit a template */
    uint64_t removed, endless;   /* names, and those that were left for having no TTL */
    struct key_lives lives;
    struct changes changes;
    struct pacer removals;
    struct stray_name name;
    struct buffer scratch;
    size_t count;
    struct stray_keys tiers[];
};

static void on_removed(void *context, uint64_t index, struct slice name, const reply *answer) {
    struct strays *strays = context;
    const struct tier *tier = strays->sources->at[index].tier;
    uint64_t copy;
    if (!store_take_discard(strays->session->redis, tier, answer)) {
        if (strays->endless++ < KEYS_NAMED)
            session_warn(strays->session,
                         "left %s, which has no TTL and may be the only copy; write: {existing: "
                         "overwrite} removes such keys",
                         show_quoted(name).text);
        return;
    }
    if (strays->removed++ < KEYS_NAMED)
        log_line(LOG_INFO, "removed %s, which is not in the plan and may be stale",
                 show_quoted(name).text);
    store_announce(tier, strays->session->redis, name);
    key_copy_split(&name, tier->copies, &copy);
    strays->counts->removed += copy <= 1; /* once for each key */
}

static bool remove_key(struct strays *strays, const struct flow *flow, struct slice key,
                       struct error *err) {
    struct session *session = strays->session;
    const struct store_call call = {
        session->redis, flow->source->tier, key, &strays->scratch,
        .request = {.handler = on_removed, .context = strays, .tag = flow->index, .lasting = true}};
    return session_pace(session, &strays->removals, 1, err) &&
           session_pace(session, &session->key_pacer, tier_copies(call.tier), err) &&
           store_discard(&call, false, err);
}

static bool take_compared(void *context, struct flow *flow, const struct item *item,
                          struct error *err) {
    struct strays *strays = context;
    const struct stray_keys *tier = &strays->tiers[flow->index];
    if (item->state != KEY_CHANGED && item->state != KEY_DUE)
        return true;
    if (item->kind == ITEM_VALUE && item->row_digest != DIGEST_OF_NO_ROW)
        return remove_key(strays, flow, item->key, err);
    const enum stray_fit fit =
        stray_name_read(&strays->name, tier->source, item->key, tier->ids_have_colons);
    if (fit == FIT_DOUBTFUL)
        return true;
    strays->unjudged[flow->index] += fit != FIT_EXACT && !strays->is_gap;
    return (fit != FIT_EXACT && !strays->is_gap) || remove_key(strays, flow, item->key, err);
}

static bool is_foreign(void *context, struct flow *flow, struct slice key, const reply *answer,
                       struct arena *scratch) {
    struct strays *strays = context;
    const bool is_alike = resembles_tier(flow->source, key, answer, &strays->lives, scratch);
    strays->foreign += !is_alike;
    return !is_alike;
}

static bool take_row(void *context, struct flow *flow, const struct item *item, struct error *err) {
    return changes_add(&((struct strays *)context)->changes, flow, item, err);
}

static bool end_tier(void *context, struct flow *flow, struct error *err) {
    (void)flow;
    return changes_flush(&((struct strays *)context)->changes, err);
}

/* The row gives no value, so nothing vouches for what its key holds. */
static bool take_bad_row(struct flow *flow, const struct item *item, struct error *err) {
    return item->key.length == 0 || remove_key(flow->transfer->sink.context, flow, item->key, err);
}

static bool screen_ttls(void *context, struct flow *flow, struct page *page, struct error *err) {
    return key_lives_find(&((struct strays *)context)->lives, flow, page, err);
}

static bool take_rowless(void *context, const struct item *entry, struct error *err) {
    struct flow *flow = context;
    return take_row(flow->transfer->sink.context, flow,
                    &(struct item){ITEM_MISSING, .key = entry->key}, err);
}

static bool count_entry(void *context, const struct item *entry, struct error *err) {
    (void)entry;
    (void)err;
    ++*(uint64_t *)context;
    return true;
}

/* For the keys that no lookup has taken. */
static bool judge_the_rest(struct strays *strays, struct flow *flow, struct error *err) {
    struct stray_keys *tier = &strays->tiers[flow->index];
    struct loop *loop = &strays->session->loop;
    uint64_t all = 0, gone = 0;
    if (!strays->is_gap && !(items_visit(&tier->entries, loop, count_entry, &all, err) &&
                             items_visit(&tier->opaque, loop, count_entry, &all, err) &&
                             sieve_gone(tier->source, &tier->entries, err) &&
                             items_visit(&tier->entries, loop, count_entry, &gone, err)))
        return false;
    const uint64_t unjudged = strays->unjudged[flow->index] + all - gone;
    strays->counts->unjudged += unjudged;
    if (unjudged > 0)
        session_warn(strays->session,
                     "tier %s: its query cannot check %s that Redis holds; each is left until its "
                     "row changes, or a gap in the changes removes them all",
                     show_quoted(slice_of(tier->source->tier->name)).text,
                     show_counted(unjudged, "key").text);
    /* After a gap a row may have come unseen, so even a null marker goes unless it soon ends. */
    strays->lives.marks_lasting_keys = strays->is_gap;
    return items_visit(&tier->entries, loop, take_rowless, flow, err) &&
           (!strays->is_gap || items_visit(&tier->opaque, loop, take_rowless, flow, err)) &&
           changes_flush(&strays->changes, err);
}

static bool add_lookup(void *keyed, const struct item *entry, struct error *err) {
    return keyed_add(keyed, entry, err);
}

static bool prepare_lookups(struct strays *strays, struct error *err) {
    for (size_t i = 0; i < strays->count; i++) {
        struct stray_keys *tier = &strays->tiers[i];
        if (spool_size(&tier->entries) > 0 &&
            !sieve_well_spelled(tier->source, &tier->entries, err))
            return false;
        if (!tier->source->tier->can.finds_any_row)
            continue;
        if (!items_visit(&tier->entries, &strays->session->loop, add_lookup, &strays->keyed.at[i],
                         err))
            return false;
        spool_clear(&tier->entries);
    }
    return true;
}

bool strays_sweep(struct strays *strays, const struct key_set *named, struct error *err) {
    struct session *session = strays->session;
    if (session->redis_settings.proxy) {
        session_warn(session, "redis.proxy rules out SCAN, so a repair reaches only the keys that "
                              "the plan's lists and queries name");
        return true;
    }
    if (!stray_search(session, strays->tiers, strays->count, named, err) ||
        !keyed_sources_open(&strays->keyed, strays->sources, NULL, err) ||
        !prepare_lookups(strays, err))
        return false;
    strays->unjudged = allocate(strays->count, sizeof *strays->unjudged);
    strays->results = allocate(strays->count, sizeof *strays->results);
    transfer_open(&strays->transfer, session, &strays->keyed, strays->results,
                  (struct sink){.take = take_row,
                                .end_tier = end_tier,
                                .judge_bad_row = take_bad_row,
                                .context = strays,
                                .takes_missing = true});
    bool ok = transfer_until(&strays->transfer, 100, err);
    for (size_t i = 0; ok && i < strays->count; i++)
        ok = judge_the_rest(strays, &strays->transfer.flows[i], err);
    if (ok && strays->foreign > 0)
        log_line(LOG_INFO, "left %s whose name fits a tier, but whose value is unlike the tier's",
                 show_counted(strays->foreign, "key").text);
    return ok && redis_drain(session->redis, err);
}

struct strays *strays_create(struct session *session, struct sources *sources, bool is_gap,
                             struct repair_counts *counts) {
    struct strays *strays = allocate(1, sizeof *strays + sources->count * sizeof *strays->tiers);
    *strays = (struct strays){
        session,
        sources,
        counts,
        is_gap,
        .changes = {screen_ttls, take_compared, strays, session, .is_foreign = is_foreign},
        .removals.rate = REMOVAL_RATE,
        .count = sources->count};
    for (size_t i = 0; i < sources->count; i++)
        stray_keys_open(&strays->tiers[i], &sources->at[i]);
    return strays;
}

void strays_free(struct strays *strays) {
    if (strays == NULL)
        return;
    for (size_t i = 0; i < strays->count; i++)
        stray_keys_free(&strays->tiers[i]);
    transfer_close(&strays->transfer);
    free(strays->results);
    free(strays->unjudged);
    sources_free(&strays->keyed);
    changes_free(&strays->changes);
    key_lives_free(&strays->lives);
    stray_name_free(&strays->name);
    buffer_free(&strays->scratch);
    free(strays);
}
