#include "commands/purge.h"

#include "bloom/filter.h"
#include "commands/outside.h"
#include "commands/purge_removal.h"
#include "protocol/resp.h"
#include "redis/presence.h"
#include "store/store.h"
#include "transfer/judges.h"

enum { COUNTED_AT_ONCE = 1000 };

struct purge {
    struct session *session;
    struct transfer transfer;
    struct pacer pacer; /* of the removals */
    double phase;       /* of the expiries, with --over */
    uint64_t turns;
    struct spool removed; /* for --again */
    struct page uncounted;
    struct key_set copies; /* two tiers with the same key can share names of copies */
    struct buffer name;
};

static void on_removed(void *context, uint64_t round, struct slice name, const reply *answer) {
    const struct flow *flow = context;
    struct session *session = flow->transfer->session;
    if (reply_number(answer) < 0 && flow->result->tally.counts[COUNT_NO_TTL]++ == 0)
        session_warn(session,
                     "left %s and any other key with no TTL, as it may be the only copy; write: "
                     "{existing: overwrite} removes those too",
                     show_quoted(name).text);
    if (reply_number(answer) <= 0)
        return;
    flow->result->tally.counts[round == FIRST_ROUND ? COUNT_REDIS_KEYS : COUNT_INVALIDATED]++;
    if (session->options->over == 0)
        store_announce(flow->source->tier, session->redis, name);
}

/* Builds the command that removes a key now, or within `seconds` if those are not 0. */
static void add_removal(struct session *session, enum stored_type type, bool spares_endless,
                        struct slice name, double seconds) {
    if (spares_endless)
        purge_add_expiry(session->redis,
                         seconds > 0
                             ? LITERAL(STORE_SPARE_SCRIPT PURGE_SHORTEN_SCRIPT)
                             : LITERAL(STORE_SPARE_SCRIPT "return redis.call('UNLINK',KEYS[1])"),
                         name, seconds);
    else if (seconds > 0)
        purge_add_expiry(session->redis, LITERAL(PURGE_SHORTEN_SCRIPT), name, seconds);
    else if (session->redis_settings.proxy)
        store_add_removal(redis_command(session->redis), type, name, true);
    else
        RESP(redis_command(session->redis), LITERAL("UNLINK"), name);
}

static bool remove_key(struct purge *purge, struct flow *flow, struct slice name,
                       enum purge_round round, struct error *err) {
    struct session *session = purge->session;
    const double over = session->options->over;
    if (!session_pace(session, &purge->pacer, 1, err))
        return false;
    add_removal(session, flow->source->tier->value.type,
                tier_spares_endless_keys(flow->source->tier), name,
                (1 - golden_share(purge->phase, purge->turns++)) * over);
    return redis_send(
        session->redis,
        &(struct request){
            .key = name, .handler = on_removed, .context = flow, .tag = round, .lasting = true},
        err);
}

static bool count_present(void *context, struct flow *flow, struct error *err) {
    struct purge *purge = context;
    struct slice names[COUNTED_AT_ONCE] = {0};
    bool present[COUNTED_AT_ONCE];
    const size_t count = purge->uncounted.count;
    for (size_t i = 0; i < count; i++)
        names[i] = page_item(&purge->uncounted, i).key;
    if (!redis_find_present(purge->session->redis, names, count, present, err))
        return false;
    for (size_t i = 0; i < count; i++)
        flow->result->tally.counts[COUNT_REDIS_KEYS] += present[i];
    page_clear(&purge->uncounted);
    return true;
}

static bool take(void *context, struct flow *flow, const struct item *item, struct error *err) {
    struct purge *purge = context;
    const struct options *options = purge->session->options;
    for (size_t copy = 0; copy < tier_copies(flow->source->tier); copy++) {
        const struct item name = {
            .key = key_copy_name(item->key, flow->source->tier->copies, copy, &purge->name),
            .tier_index = flow->index};
        if (flow->source->tier->copies > 0 && !key_set_add(&purge->copies, name.key, 0))
            continue;
        if (!options->yes && options->outside) /* the scan has just found it */
            flow->result->tally.counts[COUNT_REDIS_KEYS]++;
        else if (!options->yes)
            page_add(&purge->uncounted, &name);
        else if (!remove_key(purge, flow, name.key, FIRST_ROUND, err) ||
                 (options->again > 0 && !item_store(&purge->removed, &name, err)))
            return false;
        if (purge->uncounted.count == COUNTED_AT_ONCE && !count_present(purge, flow, err))
            return false;
    }
    flow->result->tally.counts[COUNT_WRITTEN]++;
    return true;
}

/* A reader may have refilled a key from a replica that had yet to see the change. */
static bool remove_again(struct purge *purge, struct error *err) {
    struct session *session = purge->session;
    if (spool_size(&purge->removed) == 0)
        return true;
    bool ok = redis_drain(session->redis, err) &&
              loop_sleep(&session->loop, session->options->again, err);
    for (uint64_t offset = 0; ok && offset < spool_size(&purge->removed);) {
        struct item name;
        ok =
            item_load(&purge->removed, &offset, &name, err) &&
            remove_key(purge, &purge->transfer.flows[name.tier_index], name.key, SECOND_ROUND, err);
    }
    return ok;
}

/* A bitmap is removed, since its readers then let every id through. A module's filter is kept,
 * since BF.EXISTS would then reject every id. */
static bool remove_filters(struct session *session, const struct bloom_filters *filters,
                           struct error *err) {
    for (const struct bloom_filter *filter = filters->at; filter < filters->at + filters->count;
         filter++) {
        if (filter->result->is_module) {
            session_warn(session,
                         "filter %s is left: without it BF.EXISTS would turn every id away",
                         show_quoted(filter->key).text);
            filter->result->state = BLOOM_KEPT;
        } else if (session->options->yes) {
            /* With --over it guards the database for as long as the keys last. */
            add_removal(session, STORED_STRING, false, filter->key, session->options->over);
            redis_push(session->redis, &(struct request){.key = filter->key});
            if (!redis_drain(session->redis, err))
                return false;
            filter->result->state = BLOOM_REMOVED;
        }
    }
    return true;
}

static bool pass_over(void *context, struct flow *flow, const struct item *item,
                      struct error *err) {
    (void)context;
    (void)flow;
    (void)item;
    (void)err;
    return true;
}

/* The rows are read, since a listed key whose row the query leaves out is outside too. An empty
 * tier is refused: with the wrong database, every key would be. */
static bool purge_outside(struct purge *purge, const struct sources *sources, struct error *err) {
    struct session *session = purge->session;
    struct transfer *transfer = &purge->transfer;
    struct outside outside;
    transfer_open(transfer, session, sources, session->result->tiers,
                  (struct sink){.take = pass_over,
                                .judge_bad_row = warn_of_bad_row,
                                .judge_tier = refuse_empty,
                                .label = "reading"});
    outside_open(&outside, transfer);
    bool ok = transfer_until(transfer, 100, err);
    for (size_t i = 0; i < sources->count; i++)
        session->result->tiers[i].tally = (struct tally){0};
    ok = ok && outside_visit(&outside, take, purge, err);
    outside_close(&outside);
    for (size_t i = 0; i < sources->count; i++) {
        struct tally *tally = &session->result->tiers[i].tally;
        tally->planned = tally->counts[COUNT_WRITTEN];
        tally->is_known = ok;
    }
    return ok;
}

static bool purge_planned(struct purge *purge, const struct sources *sources, struct error *err) {
    struct session *session = purge->session;
    transfer_open(&purge->transfer, session, sources, session->result->tiers,
                  (struct sink){.needs_only_keys = true,
                                .judge_bad_row = warn_of_bad_row,
                                .take = take,
                                .end_tier = count_present,
                                .context = purge,
                                .label = session->options->yes ? "removing" : "counting"});
    return transfer_until(&purge->transfer, 100, err);
}

bool command_purge(struct session *session, struct error *err) {
    const struct options *options = session->options;
    if (options->over > 0 && options->again > 0)
        return failure(err, ERROR_PLAN,
                       "--over deletes nothing, so it cannot be used with --again");
    if (options->outside && (options->match != NULL || options->tiers.count > 0 ||
                             options->shard.count > 1 || session->plan->redis.proxy))
        return failure(err, ERROR_PLAN,
                       "--outside scans Redis for what the whole plan does not give, so it cannot "
                       "be used with --match, --tier, --shard or redis.proxy");
    struct purge_result *own = session->result->own;
    own->is_applied = options->yes;
    if (options->match != NULL)
        return purge_match(session, &own->match, err);
    struct sources sources = {0};
    struct bloom_filters filters = {0};
    struct purge purge = {
        .session = session, .pacer = session->key_pacer, .phase = random_share(&session->random)};
    if (purge.pacer.rate == 0)
        purge.pacer.rate = PURGE_DEFAULT_RATE / (double)options->shard.count;
    bool ok = session_open_redis(session, options->yes ? REDIS_WRITES : REDIS_READS, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              (options->outside || bloom_filters_open(&filters, session, err)) &&
              (!options->yes || session_lock(session, err));
    ok = ok && (options->outside ? purge_outside : purge_planned)(&purge, &sources, err) &&
         remove_again(&purge, err) && remove_filters(session, &filters, err) &&
         purge_confirm(session->redis, err);
    session_settle(session);
    transfer_close(&purge.transfer);
    sources_free(&sources);
    bloom_filters_free(&filters);
    spool_free(&purge.removed);
    page_free(&purge.uncounted);
    key_set_free(&purge.copies);
    buffer_free(&purge.name);
    return ok;
}
