#include "store/keyspace_scan.h"

#include "base/key_set.h"
#include "base/log.h"
#include "item/item.h"
#include "redis/observe.h"

enum { SCAN_COUNT = 1000, NAME_REPLY_BYTES = 128, MAX_WALKS = 3 };
static const double DEFAULT_RATE = 300000;

/* It goes in rounds, each with a page from every primary that has more. */
struct scan_state {
    struct keyspace_scan *scan;
    struct redis *redis;
    const char *match;
    uint64_t sample;
    struct pacer *pacer;
    size_t page_size, unanswered;
    struct observation primaries;
    struct shown *positions; /* of each primary's SCAN; empty once it has ended */
    struct page coming,
        taken;          /* the keys of the next round, and of the one that is being visited */
    size_t coming_cost; /* the keys that Redis has read for the next round */
    struct key_set seen;
    double walked, total; /* keys, matching or not */
    bool is_cut, is_denied, lost_a_node;
};

bool keyspace_scan_connect(struct session *session, enum redis_use use, struct error *err) {
    session_limit_keys(session, DEFAULT_RATE);
    if (session->plan->redis.proxy)
        return failure(err, ERROR_PLAN,
                       "this command needs SCAN, which redis.proxy rules out; point it at each "
                       "server behind the proxy");
    return session_open_redis(session, use, err);
}

static void on_size(const struct request *request, const reply *answer) {
    ((struct scan_state *)request->context)->total += (double)reply_number(answer);
}

static void on_page(const struct request *request, const reply *answer) {
    struct scan_state *walk = request->context;
    const reply *keys = reply_at(answer, 1);
    const char *position = reply_text(reply_at(answer, 0)).data;
    const bool has_more = keys != NULL && strcmp(position, "0") != 0;
    walk->unanswered--;
    walk->lost_a_node |= answer == NULL;
    walk->is_denied |= reply_is_error(answer);
    walk->positions[request->tag] = show("%s", has_more ? position : "");
    for (size_t i = 0; i < reply_count(keys); i++)
        page_add(&walk->coming, &(struct item){.key = reply_text(reply_at(keys, i))});
    /* Redis applies MATCH after it has read a page, so the rate limit counts the whole page. */
    walk->coming_cost +=
        MAX(reply_count(keys), walk->match != NULL && has_more ? walk->page_size : 0);
}

static void ask_for_page(struct scan_state *walk, size_t index) {
    if (walk->positions[index].text[0] == '\0')
        return;
    const char *match = walk->match, *type = walk->scan->type;
    const struct words scan =
        WORDS(LITERAL("SCAN"), slice_of(walk->positions[index].text), LITERAL("MATCH"),
              slice_of(match != NULL ? match : "*"), LITERAL("COUNT"), DECIMAL(walk->page_size),
              LITERAL("TYPE"), slice_of(type != NULL ? type : ""));
    resp_add_command(redis_command(walk->redis), scan.at, scan.count - (type != NULL ? 0 : 2));
    redis_push(walk->redis,
               &(struct request){{0},
                                 walk->primaries.nodes[index].node,
                                 on_page,
                                 walk,
                                 index,
                                 .expected_error = walk->scan->may_be_denied ? "" : NULL});
    walk->unanswered++;
}

static bool must_end(const struct scan_state *walk, size_t used) {
    return (used < walk->taken.count && walk->sample > 0 && walk->scan->visited >= walk->sample) ||
           (walk->scan->until > 0 && clock_now() >= walk->scan->until);
}

static bool visit_round(struct scan_state *walk, size_t cost, struct error *err) {
    struct keyspace_scan *scan = walk->scan;
    if (!session_pace(scan->session, walk->pacer, cost, err))
        return false;
    size_t used = 0;
    for (; !(walk->is_cut = must_end(walk, used)) && used < walk->taken.count; used++) {
        const struct slice key = page_item(&walk->taken, used).key;
        if (slice_starts(key, LITERAL("preheat:")) ||
            !(scan->tolerates_repeats || key_set_add(&walk->seen, key, 0)))
            continue;
        scan->visited++;
        if (!scan->visit(scan->context, key, err))
            return false;
    }
    walk->walked +=
        (double)cost * (used < walk->taken.count ? (double)used / (double)walk->taken.count : 1);
    log_progress("scanning", (uint64_t)walk->walked, (uint64_t)walk->total);
    return true;
}

/* The next round is asked for first, so that Redis walks on while this one is being visited, unless
 * this one may complete the sample. */
static bool walk_once(struct scan_state *walk, struct error *err) {
    free(walk->positions);
    walk->positions = allocate(walk->primaries.count, sizeof *walk->positions);
    walk->walked = walk->total = 0;
    walk->lost_a_node = false;
    for (size_t i = 0; i < walk->primaries.count; i++) {
        walk->positions[i] = show("0");
        walk->total += walk->primaries.nodes[i].info.keys;
        RESP(redis_command(walk->redis), LITERAL("DBSIZE"));
        if (isnan(walk->primaries.nodes[i].info.hits) && walk->scan->other == NULL) /* no INFO */
            redis_push(
                walk->redis,
                &(struct request){
                    {0}, walk->primaries.nodes[i].node, on_size, walk, .expected_error = ""});
    }
    for (bool has_more = true; has_more && !walk->is_cut;) {
        while (walk->unanswered > 0)
            if (!loop_wait(&walk->scan->session->loop, NEVER, err))
                return false;
        const size_t cost = walk->coming_cost;
        page_free(&walk->taken);
        walk->taken = walk->coming;
        walk->coming = (struct page){0};
        walk->coming_cost = 0;
        const bool may_end =
            walk->sample > 0 && walk->scan->visited + walk->taken.count > walk->sample;
        if (may_end && !visit_round(walk, cost, err))
            return false;
        for (size_t i = 0; !walk->is_cut && i < walk->primaries.count; i++)
            ask_for_page(walk, i);
        has_more = walk->unanswered > 0;
        if (!may_end && !visit_round(walk, cost, err))
            return false;
    }
    return redis_drain(walk->redis, err);
}

static bool are_same_servers(const struct observation *before, const struct observation *after) {
    for (size_t i = 0; i < after->count; i++) {
        const struct info *then = observation_of(before, after->nodes[i].node);
        if (then == NULL || strcmp(then->run_id, after->nodes[i].info.run_id) != 0)
            return false;
    }
    return before->count == after->count;
}

static bool have_keys_moved(const struct observation *before, const struct observation *after) {
    FOR_EACH (now, after->nodes, after->count)
        if (now->info.arrivals != observation_of(before, now->node)->arrivals)
            return true;
    return false;
}

bool keyspace_scan_run(struct keyspace_scan *scan, struct error *err) {
    struct session *session = scan->session;
    struct pacer unlimited = {0};
    struct scan_state walk = {scan, scan->other, scan->match, scan->sample, .pacer = &unlimited};
    if (scan->other == NULL)
        walk = (struct scan_state){scan, session->redis,
                                   scan->match != NULL ? scan->match : session->options->match,
                                   scan->sample > 0 ? scan->sample : session->options->sample,
                                   .pacer = &session->key_pacer};
    /* A reply takes Redis's memory, which may be short. */
    walk.page_size = pacer_portion(
        walk.pacer, MIN(SCAN_COUNT, redis_reply_budget(walk.redis) / NAME_REPLY_BYTES));
    SCOPED(observation) after = {0};
    bool ok = true;
    for (int walks = 1; ok; walks++) {
        ok = redis_observe(walk.redis, OBSERVE_PRIMARIES, &walk.primaries, err) &&
             walk_once(&walk, err) && redis_observe(walk.redis, OBSERVE_PRIMARIES, &after, err);
        if (!ok || walk.is_cut)
            break;
        if (!walk.lost_a_node && are_same_servers(&walk.primaries, &after)) {
            /* A key that a walk missed by moving is at rest for the next, so one more is enough. */
            if (walks > 1 || scan->tolerates_repeats || walk.sample > 0 ||
                !have_keys_moved(&walk.primaries, &after))
                break;
            log_line(LOG_INFO, "a reshard moved keys during the scan; scanning again");
            continue;
        }
        if (walks == MAX_WALKS)
            ok = failure(err, ERROR_TIMEOUT,
                         "Redis restarted or failed over during each of %d scans", MAX_WALKS);
        else
            log_line(LOG_INFO,
                     "Redis restarted or changed its primaries during the scan; scanning again");
    }
    log_progress_end();
    scan->is_whole = !walk.is_cut && !walk.is_denied;
    scan->scale = walk.is_cut ? fmax(walk.total / walk.walked, 1) : 1;
    observation_free(&walk.primaries);
    free(walk.positions);
    page_free(&walk.coming);
    page_free(&walk.taken);
    key_set_free(&walk.seen);
    return ok;
}
