#include "commands/purge_match.h"

#include "commands/purge_removal.h"
#include "item/item.h"
#include "protocol/resp.h"
#include "store/keyspace_scan.h"

/* By default Redis frees an expired key on its main thread, so a big one is unlinked instead. */
#define SHORTEN_OR_UNLINK_SCRIPT                                                                   \
    "local count=({hash='HLEN',list='LLEN',set='SCARD',zset='ZCARD',stream='XLEN'})"               \
    "[redis.call('TYPE',KEYS[1]).ok] "                                                             \
    "if count and redis.call(count,KEYS[1])>10000 then redis.call('UNLINK',KEYS[1]) return 2 "     \
    "end " PURGE_SHORTEN_SCRIPT
enum { UNLINKED_BY_SCRIPT = 2 };

struct sweep {
    struct session *session;
    struct purged_match *found;
    struct patterns patterns;
    struct pacer pacer;   /* of the removals; the session's paces the scan */
    double phase;         /* of the expiries, with --over */
    struct spool removed; /* for --again */
};

static void on_removed(void *context, uint64_t round, struct slice name, const reply *answer) {
    (void)name;
    struct purged_match *found = context;
    *(round == FIRST_ROUND ? &found->removed : &found->removed_again) += reply_number(answer) > 0;
    found->removed_at_once += reply_number(answer) == UNLINKED_BY_SCRIPT;
}

static bool remove_key(struct sweep *sweep, struct slice name, enum purge_round round,
                       struct error *err) {
    struct session *session = sweep->session;
    const double over = session->options->over;
    if (!session_pace(session, &sweep->pacer, 1, err))
        return false;
    if (over > 0)
        purge_add_expiry(session->redis, LITERAL(SHORTEN_OR_UNLINK_SCRIPT), name,
                         (1 - golden_share(sweep->phase, sweep->found->matched)) * over);
    else
        RESP(redis_command(session->redis), LITERAL("UNLINK"), name);
    return redis_send(session->redis,
                      &(struct request){.key = name,
                                        .handler = on_removed,
                                        .context = sweep->found,
                                        .tag = round,
                                        .lasting = true},
                      err);
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct sweep *sweep = context;
    const struct options *options = sweep->session->options;
    sweep->found->matched++;
    patterns_add(&sweep->patterns, key);
    return !options->yes ||
           (remove_key(sweep, key, FIRST_ROUND, err) &&
            (options->again == 0 || item_store(&sweep->removed, &(struct item){.key = key}, err)));
}

static bool remove_again(struct sweep *sweep, struct error *err) {
    struct session *session = sweep->session;
    if (spool_size(&sweep->removed) == 0)
        return true;
    bool ok = loop_sleep(&session->loop, session->options->again, err);
    for (uint64_t offset = 0; ok && offset < spool_size(&sweep->removed);) {
        struct item name;
        ok = item_load(&sweep->removed, &offset, &name, err) &&
             remove_key(sweep, name.key, SECOND_ROUND, err);
    }
    return ok && redis_drain(session->redis, err);
}

bool purge_match(struct session *session, struct purged_match *found, struct error *err) {
    struct sweep sweep = {session, found, .pacer = session->key_pacer,
                          .phase = random_share(&session->random)};
    if (sweep.pacer.rate == 0)
        sweep.pacer.rate = PURGE_DEFAULT_RATE;
    found->glob = session->options->match;
    const bool removes = session->options->yes;
    struct keyspace_scan scan = {session, visit, &sweep, .scale = 1};
    const bool ok = keyspace_scan_connect(session, removes ? REDIS_WRITES : REDIS_READS, err) &&
                    keyspace_scan_run(&scan, err) && remove_again(&sweep, err) &&
                    (!removes || purge_confirm(session->redis, err));
    session_settle(session);
    struct pattern *patterns =
        patterns_list(&sweep.patterns, &session->result->arena, &found->pattern_count);
    for (size_t i = 0; i < found->pattern_count; i++)
        patterns[i] = (struct pattern){patterns[i].glob, .count = patterns[i].count};
    found->patterns = patterns;
    patterns_free(&sweep.patterns, NULL);
    spool_free(&sweep.removed);
    return ok;
}
