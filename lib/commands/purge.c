/* `purge`: removes a plan's keys, or with --match those that a scan finds. It goes gradually, so
 * that the misses do not flood the database. */
#include "bloom/filter.h"
#include "commands/commands.h"
#include "commands/outside.h"
#include "expiry.lua.h"
#include "item/item.h"
#include "key/patterns.h"
#include "redis/observe.h"
#include "source/request.h"
#include "store/keyspace_scan.h"
#include "store/store.h"
#include "transfer/transfer.h"

enum { DEFAULT_RATE = 10000, COUNTED_AT_ONCE = 1000, UNLINKED_BY_SCRIPT = 2, SHOWN_PATTERNS = 20 };

enum purge_round { FIRST_ROUND, SECOND_ROUND };

struct purged_match {
    const char *glob; /* NULL if a plan's keys are purged */
    uint64_t matched, removed, removed_again;
    uint64_t removed_at_once;       /* of `removed`: those too big to be left to expire */
    const struct pattern *patterns; /* their examples must not be shown */
    size_t pattern_count;
};

struct purge_result {
    bool is_applied, is_gradual; /* --yes and --over were given */
    bool spares_endless_keys;    /* some tier does */
    struct purged_match match;
};

struct purge {
    struct session *session;
    struct pacer pacer; /* of the removals; the session's paces a scan */
    double phase;       /* of the expiries, with --over */
    uint64_t turns;
    enum purge_round round;
    struct spool removed; /* for --again */

    struct purged_match *match; /* NULL without --match */
    struct patterns patterns;

    /* For a plan's keys: */
    struct transfer transfer;
    struct page uncounted;
    struct key_set copies; /* two tiers with the same key can share names of copies */
    struct buffer name;
};

static void on_match_removed(const struct request *request, const reply *answer) {
    struct purged_match *found = request->context;
    *(request->tag == FIRST_ROUND ? &found->removed : &found->removed_again) +=
        reply_number(answer) > 0;
    found->removed_at_once += reply_number(answer) == UNLINKED_BY_SCRIPT;
}

static void on_removed(const struct request *request, const reply *answer) {
    const struct tier_progress *progress = request->context;
    struct session *session = progress->transfer->session;
    if (reply_number(answer) < 0 && progress->result->tally.counts[COUNT_NO_TTL]++ == 0)
        session_warn(session,
                     "left %s and any other key with no TTL, as it may be the only copy; write: "
                     "{existing: overwrite} removes those too",
                     show_quoted(request->key).text);
    if (reply_number(answer) <= 0)
        return;
    progress->result->tally
        .counts[request->tag == FIRST_ROUND ? COUNT_REDIS_KEYS : COUNT_INVALIDATED]++;
    if (session->options->over == 0)
        store_announce(progress->source->tier, session->redis, request->key);
}

/* A copied key with no TTL may have changed since, and so be the only copy by now. */
static bool spares_endless_keys(const struct tier *tier) {
    return tier_spares_endless_keys(tier) ||
           (tier->can.has_own_types && tier->write.existing != EXISTING_OVERWRITE);
}

/* Builds the command that removes a key now, or within `seconds` if those are not 0. `tier` is NULL
 * for a key that is no tier's. */
static void add_removal(struct session *session, const struct tier *tier, struct slice name,
                        double seconds) {
    const char *script =
        session->options->match != NULL ? EXPIRE_OR_UNLINK_SCRIPT : EXPIRE_WITHIN_SCRIPT;
    const bool spares = tier != NULL && spares_endless_keys(tier);
    if (spares)
        script = seconds > 0 ? STORE_SPARE_SCRIPT EXPIRE_WITHIN_SCRIPT
                             : STORE_SPARE_SCRIPT "return redis.call('UNLINK',KEYS[1])";
    if (spares || seconds > 0)
        EVAL(session->redis, script, name, DECIMAL((uint64_t)ceil(seconds * 1000)));
    else if (session->redis_settings.proxy)
        store_add_removal(redis_command(session->redis),
                          tier != NULL ? tier->value.type : STORED_STRING, name, true);
    else
        RESP(redis_command(session->redis), LITERAL("UNLINK"), name);
}

static bool remove_key(void *context, const struct item *name, struct error *err) {
    struct purge *purge = context;
    struct session *session = purge->session;
    struct request request = {name->key, .handler = on_match_removed, .context = purge->match,
                              .tag = purge->round, .lasting = true};
    const struct tier *tier = NULL;
    if (purge->match == NULL) {
        request.handler = on_removed;
        request.context = &purge->transfer.tiers[name->tier_index];
        tier = purge->transfer.tiers[name->tier_index].source->tier;
    }
    if (!session_pace(session, &purge->pacer, 1, err))
        return false;
    add_removal(session, tier, name->key,
                (1 - golden_share(purge->phase, purge->turns++)) * session->options->over);
    return redis_send(session->redis, &request, err) &&
           (purge->round == SECOND_ROUND || session->options->again == 0 ||
            item_store(&purge->removed, name, err));
}

/* A reader may have refilled a key from a replica that had yet to see the change. */
static bool remove_again(struct purge *purge, struct error *err) {
    struct session *session = purge->session;
    purge->round = SECOND_ROUND;
    return spool_size(&purge->removed) == 0 ||
           (redis_drain(session->redis, err) &&
            loop_sleep(&session->loop, session->options->again, err) &&
            items_visit(&purge->removed, &session->loop, remove_key, purge, err) &&
            redis_drain(session->redis, err));
}

/* Fails if Redis may have got removed keys back. */
static bool confirm(struct redis *redis, struct error *err) {
    SCOPED(observation) observation = {0};
    return redis_observe(redis, OBSERVE_PRIMARIES, &observation, err) &&
           (redis_losses(redis) == 0 ||
            failure(
                err, ERROR_TIMEOUT,
                "Redis restarted or failed over, which may have brought keys back; purge again"));
}

static bool take_match(void *context, struct slice key, struct error *err) {
    struct purge *purge = context;
    purge->match->matched++;
    patterns_add(&purge->patterns, key);
    return !purge->session->options->yes || remove_key(purge, &(struct item){.key = key}, err);
}

static bool purge_match(struct purge *purge, struct purged_match *found, struct error *err) {
    struct session *session = purge->session;
    const bool removes = session->options->yes;
    purge->match = found;
    found->glob = session->options->match;
    struct keyspace_scan scan = {session, take_match, purge, .scale = 1};
    const bool ok = keyspace_scan_connect(session, removes ? REDIS_WRITES : REDIS_READS, err) &&
                    keyspace_scan_run(&scan, err) && remove_again(purge, err) &&
                    (!removes || confirm(session->redis, err));
    session_settle(session);
    found->patterns =
        patterns_list(&purge->patterns, &session->result->arena, &found->pattern_count);
    patterns_free(&purge->patterns, NULL);
    return ok;
}

static bool count_present(void *context, struct tier_progress *progress, struct error *err) {
    struct purge *purge = context;
    struct slice names[COUNTED_AT_ONCE] = {0};
    bool present[COUNTED_AT_ONCE];
    const size_t count = purge->uncounted.count;
    for (size_t i = 0; i < count; i++)
        names[i] = page_item(&purge->uncounted, i).key;
    if (!redis_find_present(purge->session->redis, names, count, present, err))
        return false;
    for (size_t i = 0; i < count; i++)
        progress->result->tally.counts[COUNT_REDIS_KEYS] += present[i];
    page_clear(&purge->uncounted);
    return true;
}

static bool take(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    struct purge *purge = context;
    const struct options *options = purge->session->options;
    for (size_t copy = 0; copy < tier_copies(progress->source->tier); copy++) {
        const struct item name = {
            .key = key_copy_name(item->key, progress->source->tier->copies, copy, &purge->name),
            .tier_index = progress->index};
        if (progress->source->tier->copies > 0 && !key_set_add(&purge->copies, name.key, 0))
            continue;
        if (!options->yes && options->outside) /* the scan has just found it */
            progress->result->tally.counts[COUNT_REDIS_KEYS]++;
        else if (!options->yes)
            page_add(&purge->uncounted, &name);
        else if (!remove_key(purge, &name, err))
            return false;
        if (purge->uncounted.count == COUNTED_AT_ONCE && !count_present(purge, progress, err))
            return false;
    }
    progress->result->tally.counts[COUNT_WRITTEN]++;
    return true;
}

static bool take_planned(void *context, struct tier_progress *progress, const struct item *item,
                         struct error *err) {
    return progress->transfer->session->options->outside ||
           progress->source->tier->can.asks_application || take(context, progress, item, err);
}

static bool take_filled(void *context, struct slice key, struct error *err) {
    struct tier_progress *progress = context;
    struct purge *purge = progress->transfer->sink.context;
    if (!request_fills(progress->source->tier, key)) {
        session_warn(purge->session,
                     "tier %s: some keys that fit request.match look like sessions, locks or "
                     "queues, and stay",
                     in_quotes(progress->source->tier->name).text);
        return true;
    }
    return !shard_owns(purge->session->options->shard, key) ||
           take(purge, progress, &(struct item){.key = key}, err);
}

/* A request tier's keys are those that its `match` finds, and not its URLs. */
static bool end_tier(void *context, struct tier_progress *progress, struct error *err) {
    struct session *session = progress->transfer->session;
    const struct tier *tier = progress->source->tier;
    struct tally *tally = &progress->result->tally;
    if (tier->can.asks_application) {
        struct keyspace_scan scan = {session, take_filled, progress, .other = session->redis,
                                     .match = tier->request.match};
        *tally = (struct tally){0};
        if (tier->request.match == NULL)
            session_warn(session,
                         "tier %s has no request.match, so its keys are not known, and stay",
                         in_quotes(tier->name).text);
        else if (!keyspace_scan_run(&scan, err))
            return false;
        tally->planned = tally->counts[COUNT_WRITTEN];
        tally->is_known = true;
    }
    return count_present(context, progress, err);
}

/* A bitmap is removed, since its readers then let every id through. A module's filter is kept,
 * since BF.EXISTS would then reject every id. */
static bool remove_filters(struct session *session, const struct bloom_filters *filters,
                           struct error *err) {
    FOR_EACH (filter, filters->at, filters->count) {
        if (filter->result->is_module) {
            session_warn(session,
                         "filter %s is left: without it BF.EXISTS would turn every id away",
                         show_quoted(filter->key).text);
            filter->result->state = BLOOM_KEPT;
        } else if (session->options->yes) {
            /* With --over it guards the database for as long as the keys last. */
            add_removal(session, NULL, filter->key, session->options->over);
            redis_push(session->redis, &(struct request){.key = filter->key});
            if (!redis_drain(session->redis, err))
                return false;
            filter->result->state = BLOOM_REMOVED;
        }
    }
    return true;
}

/* The rows are read, since a listed key whose row the query leaves out is outside too. An empty
 * tier is refused: with the wrong database, every key would be. */
static bool purge_outside(struct purge *purge, struct error *err) {
    struct result *result = purge->session->result;
    struct transfer *transfer = &purge->transfer;
    struct outside outside;
    outside_open(&outside, transfer);
    bool ok = transfer_until(transfer, 100, err);
    FOR_EACH (tier, result->tiers, result->tier_count)
        tier->tally = (struct tally){0};
    ok = ok && outside_visit(&outside, take, purge, err);
    outside_close(&outside);
    FOR_EACH (tier, result->tiers, result->tier_count) {
        tier->tally.planned = tier->tally.counts[COUNT_WRITTEN];
        tier->tally.is_known = ok;
    }
    return ok;
}

static bool purge_by_plan(struct purge *purge, struct error *err) {
    struct session *session = purge->session;
    const struct options *options = session->options;
    SCOPED(sources) sources = {0};
    SCOPED(bloom_filters) filters = {0};
    bool ok = session_open_redis(session, options->yes ? REDIS_WRITES : REDIS_READS, err) &&
              session_open_postgres(session, err) && sources_open(&sources, session, err) &&
              (options->outside || bloom_filters_open(&filters, session, err)) &&
              (!options->yes || session_lock(session, err));
    const struct sink reading = {.take = take_planned,
                                 .judge_bad_row = warn_of_bad_row,
                                 .judge_tier = refuse_empty,
                                 .label = "reading"};
    const struct sink removing = {.needs_only_keys = true,
                                  .take = take_planned,
                                  .judge_bad_row = warn_of_bad_row,
                                  .end_tier = end_tier,
                                  .context = purge,
                                  .label = options->yes ? "removing" : "counting"};
    FOR_EACH (source, sources.at, sources.count)
        ((struct purge_result *)session->result->own)->spares_endless_keys |=
            spares_endless_keys(source->tier);
    if (ok)
        transfer_open(&purge->transfer, session, &sources, session->result->tiers,
                      options->outside ? reading : removing);
    ok = ok &&
         (options->outside ? purge_outside(purge, err)
                           : transfer_until(&purge->transfer, 100, err)) &&
         remove_again(purge, err) && remove_filters(session, &filters, err) &&
         confirm(session->redis, err);
    session_settle(session);
    transfer_close(&purge->transfer);
    page_free(&purge->uncounted);
    key_set_free(&purge->copies);
    buffer_free(&purge->name);
    return ok;
}

static bool command_purge(struct session *session, struct error *err) {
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
    own->is_gradual = options->over > 0;
    struct purge purge = {
        .session = session, .pacer = session->key_pacer, .phase = random_share(&session->random)};
    if (purge.pacer.rate == 0)
        purge.pacer.rate = DEFAULT_RATE / (double)options->shard.count;
    const bool ok =
        options->match != NULL ? purge_match(&purge, &own->match, err) : purge_by_plan(&purge, err);
    spool_free(&purge.removed);
    return ok;
}

static const struct count_name *counts_of(const struct purge_result *own) {
    static const struct count_name counted[] = {{"keys", COUNT_WRITTEN, SHOW_ALWAYS},
                                                {"present", COUNT_REDIS_KEYS, SHOW_ALWAYS},
                                                {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
                                                {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
                                                {0}};
    static const struct count_name removed[] = {
        {"keys", COUNT_WRITTEN, SHOW_ALWAYS},
        {"removed", COUNT_REDIS_KEYS, SHOW_ALWAYS},
        {"removed_again", COUNT_INVALIDATED, SHOW_UNLESS_ZERO},
        {"duplicate", COUNT_DUPLICATE, SHOW_UNLESS_ZERO},
        {"bad", COUNT_BAD, SHOW_UNLESS_ZERO},
        {0}};
    return own->is_applied ? removed : counted;
}

static void add_match_json(json_t *root, const struct purged_match *match) {
    json_t *patterns = json_array();
    FOR_EACH (pattern, match->patterns, match->pattern_count)
        JSON_APPEND(patterns, PAIR("pattern", pattern->glob), PAIR("keys", pattern->count));
    JSON_ADD(root, PAIR("match", match->glob), PAIR("matched", match->matched),
             PAIR("removed", match->removed), PAIR("removed_again", match->removed_again),
             PAIR("removed_at_once", match->removed_at_once), PAIR("patterns", patterns));
}

static void print_match(FILE *out, const struct purged_match *match) {
    if (match->matched == 0) {
        print_line(out, "No key matches %s. The pattern is for the whole key, with any prefix.",
                   in_quotes(match->glob).text);
        return;
    }
    struct table table = TABLE("lr", "pattern", "keys");
    uint64_t rest = match->matched;
    for (size_t i = 0; i < MIN(match->pattern_count, SHOWN_PATTERNS); i++) {
        TABLE_ROW(&table, show_quoted(match->patterns[i].glob).text,
                  show_count(match->patterns[i].count).text);
        rest -= match->patterns[i].count;
    }
    if (rest > 0)
        TABLE_ROW(&table, "others, which --json lists", show_count(rest).text);
    table_print(&table, out);
    if (match->removed_at_once > 0)
        print_line(out, "Unlinked %s at once, since a big key blocks Redis when it expires.",
                   show_counted(match->removed_at_once, "key").text);
    if (match->removed_again > 0)
        print_line(out, "Removed %s a second time.",
                   show_counted(match->removed_again, "key").text);
}

static void add_json(json_t *root, const struct result *result) {
    const struct purge_result *own = result->own;
    JSON_ADD(root, PAIR("applied", own->is_applied));
    if (own->match.glob != NULL)
        add_match_json(root, &own->match);
    else
        tiers_add_json(root, result, counts_of(own));
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct purge_result *own = result->own;
    const struct purged_match *match = &own->match;
    const uint64_t keys = match->glob == NULL ? result_totals(result).counts[COUNT_REDIS_KEYS]
                          : own->is_applied   ? match->removed
                                              : match->matched;
    if (keys == 0 && report->error != NULL)
        return;
    print_headline(out, report,
                   !own->is_applied  ? "removed nothing; found %s"
                   : own->is_gradual ? "removed or set to expire %s"
                                     : "removed %s",
                   show_counted(keys, "key").text);
    if (match->glob != NULL)
        print_match(out, match);
    else
        tiers_print(out, result, counts_of(own));
    if (!own->is_applied && (match->glob == NULL || keys > 0))
        fprintf(out, "\nAdd --yes to remove them.%s\n",
                own->spares_endless_keys ? " Any that have no TTL will stay." : "");
}

const struct command_ops purge_ops = {
    .perform = command_purge,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct purge_result),
};
