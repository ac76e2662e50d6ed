#include "store/keyspace_scan.h"

#include "base/key_set.h"
#include "base/log.h"
#include "item/item.h"
#include "redis/observe.h"

enum { SCAN_COUNT = 1000, MAX_WALKS = 3 };
static const double DEFAULT_RATE = 300000;

struct node_cursor {
    struct redis_node *node;
    char position[DIGITS_MAX + 1];
    struct page keys;
    enum { CURSOR_WAITING, CURSOR_HAS_KEYS, CURSOR_DONE } state;
};

struct scan_state {
    struct keyspace_scan *scan;
    struct redis *redis;
    const char *match;
    uint64_t sample;
    struct pacer *pacer;
    struct node_cursor *cursors;
    size_t cursor_count, page_size;
    struct page taken;
    struct key_set seen;
    double walked, total; /* keys, matching or not */
    bool is_cut, lost_a_node;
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
    struct node_cursor *cursor = &walk->cursors[request->tag];
    const reply *keys = reply_at(answer, 1);
    walk->lost_a_node |= answer == NULL;
    snprintf(cursor->position, sizeof cursor->position, "%s",
             keys != NULL ? reply_text(reply_at(answer, 0)).data : "0");
    for (size_t i = 0; i < reply_count(keys); i++)
        page_add(&cursor->keys, &(struct item){.key = reply_text(reply_at(keys, i))});
    cursor->state = CURSOR_HAS_KEYS;
}

static void ask_for_page(struct scan_state *walk, struct node_cursor *cursor) {
    const char *match = walk->match;
    const char *type = walk->scan->type;
    const struct slice words[] = {LITERAL("SCAN"),  slice_of(cursor->position),
                                  LITERAL("MATCH"), slice_of(match != NULL ? match : "*"),
                                  LITERAL("COUNT"), decimal(walk->page_size, (char[DIGITS_MAX]){0}),
                                  LITERAL("TYPE"),  slice_of(type != NULL ? type : "")};
    resp_add_command(redis_command(walk->redis), words, LENGTH(words) - (type != NULL ? 0 : 2));
    redis_push(walk->redis,
               &(struct request){.node = cursor->node,
                                 .handler = on_page,
                                 .context = walk,
                                 .tag = (uint64_t)(cursor - walk->cursors),
                                 .expected_error = walk->scan->may_be_denied ? "" : NULL});
    cursor->state = CURSOR_WAITING;
}

/* The next page is asked for first, so that Redis walks on while this one is being visited. */
static bool visit_page(struct scan_state *walk, struct node_cursor *cursor, struct error *err) {
    struct keyspace_scan *scan = walk->scan;
    struct session *session = scan->session;
    const struct page emptied = walk->taken;
    walk->taken = cursor->keys;
    cursor->keys = emptied;
    page_clear(&cursor->keys);
    const size_t count = walk->taken.count;
    cursor->state = CURSOR_DONE;
    if (strcmp(cursor->position, "0") != 0)
        ask_for_page(walk, cursor);
    /* Redis applies MATCH after it has read a page, so the rate limit counts the whole page. */
    const size_t walked =
        walk->match != NULL && cursor->state != CURSOR_DONE ? MAX(walk->page_size, count) : count;
    if (!session_pace(session, walk->pacer, walked, err))
        return false;
    size_t used = 0;
    for (; used < count && !(walk->is_cut = scan->visited >= walk->sample && walk->sample > 0);
         used++) {
        const struct slice key = page_item(&walk->taken, used).key;
        if (slice_starts(key, LITERAL("preheat:")) ||
            !(scan->tolerates_repeats || key_set_add(&walk->seen, key, 0)))
            continue;
        scan->visited++;
        if (!scan->visit(scan->context, key, err))
            return false;
    }
    walk->walked += used == count ? (double)walked : (double)walked * (double)used / (double)count;
    log_progress("scanning", (uint64_t)walk->walked, (uint64_t)walk->total);
    return true;
}

static bool walk_cursors(struct scan_state *walk, struct error *err) {
    struct session *session = walk->scan->session;
    for (bool is_walking = true; is_walking && !walk->is_cut;) {
        bool has_visited = is_walking = false;
        for (struct node_cursor *cursor = walk->cursors;
             cursor < walk->cursors + walk->cursor_count && !walk->is_cut; cursor++) {
            has_visited |= cursor->state == CURSOR_HAS_KEYS;
            if (cursor->state == CURSOR_HAS_KEYS && !visit_page(walk, cursor, err))
                return false;
            is_walking |= cursor->state != CURSOR_DONE;
        }
        if (is_walking && !has_visited && !loop_wait(&session->loop, NEVER, err))
            return false;
    }
    return redis_drain(walk->redis, err);
}

static bool walk_once(struct scan_state *walk, const struct observation *primaries,
                      struct error *err) {
    struct redis *redis = walk->redis;
    walk->cursor_count = primaries->count;
    walk->cursors = allocate(primaries->count, sizeof *walk->cursors);
    walk->walked = walk->total = 0;
    walk->lost_a_node = false;
    for (size_t i = 0; i < primaries->count; i++) {
        walk->cursors[i] = (struct node_cursor){.node = primaries->nodes[i].node, .position = "0"};
        RESP(redis_command(redis), LITERAL("DBSIZE"));
        redis_push(redis, &(struct request){.node = walk->cursors[i].node,
                                            .handler = on_size,
                                            .context = walk,
                                            .expected_error = ""});
        ask_for_page(walk, &walk->cursors[i]);
    }
    const bool ok = walk_cursors(walk, err);
    for (size_t i = 0; i < walk->cursor_count; i++)
        page_free(&walk->cursors[i].keys);
    free(walk->cursors);
    return ok;
}

static bool are_same_servers(const struct observation *before, const struct observation *after) {
    for (size_t i = 0; i < after->count; i++) {
        const struct info *then = observation_of(before, after->nodes[i].node);
        if (then == NULL || strcmp(then->run_id, after->nodes[i].info.run_id) != 0)
            return false;
    }
    return before->count == after->count;
}

bool keyspace_scan_run(struct keyspace_scan *scan, struct error *err) {
    struct session *session = scan->session;
    struct pacer unlimited = {0};
    struct scan_state walk =
        scan->other != NULL
            ? (struct scan_state){scan, scan->other, scan->match, scan->sample, .pacer = &unlimited}
            : (struct scan_state){scan, session->redis,
                                  scan->match != NULL ? scan->match : session->options->match,
                                  session->options->sample, .pacer = &session->key_pacer};
    walk.page_size = pacer_portion(walk.pacer, scan->page_size > 0 ? scan->page_size : SCAN_COUNT);
    SCOPED(observation) before = {0}, after = {0};
    bool ok;
    for (int walks = 1; (ok = redis_observe(walk.redis, OBSERVE_PRIMARIES, &before, err) &&
                              walk_once(&walk, &before, err) &&
                              redis_observe(walk.redis, OBSERVE_PRIMARIES, &after, err));
         walks++) {
        if (walk.is_cut || (!walk.lost_a_node && are_same_servers(&before, &after)))
            break;
        if (walks == MAX_WALKS) {
            ok = failure(err, ERROR_TIMEOUT,
                         "Redis restarted or failed over during each of %d scans", MAX_WALKS);
            break;
        }
        log_line(LOG_INFO, "Redis restarted or failed over during the scan; scanning again");
    }
    log_progress_end();
    scan->scale = walk.is_cut ? fmax(walk.total / walk.walked, 1) : 1;
    page_free(&walk.taken);
    key_set_free(&walk.seen);
    return ok;
}
