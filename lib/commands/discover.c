#include "commands/discover.h"

#include "base/log.h"
#include "protocol/resp.h"
#include "redis/observe.h"
#include "session/capture.h"
#include "stats/frequent.h"
#include "store/keyspace_scan.h"

#include <fnmatch.h>

enum { DEFAULT_TOP = 1000, COUNTERS_A_KEY = 10, LEAST_COUNTERS = 100000 };
#define CAPTURE_HINT "--from counts the reads in a MONITOR capture instead"

static const char *const HOTNESS_WORDS[] = {"access frequency (OBJECT FREQ)",
                                            "idle time (OBJECT IDLETIME), as the eviction policy "
                                            "is not LFU: that shows what was read last, not most",
                                            "the reads in the capture"};

struct finder {
    struct session *session;
    struct discover_result *found;
    bool is_decided; /* which of OBJECT FREQ and OBJECT IDLETIME the server answers */
};

static void on_heat(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    struct finder *finder = context;
    if (reply_is_number(answer)) {
        finder->found->scanned++;
        const double figure = (double)reply_number(answer);
        ranking_offer(&finder->found->ranking, key,
                      finder->found->hotness == HOT_BY_FREQUENCY ? figure : -figure);
    } else if (reply_denies_command(answer)) {
        struct error err;
        error_set(&err, ERROR_FAILED, "Redis cannot tell how hot a key is: %s",
                  reply_text(answer).data);
        error_hint(&err, CAPTURE_HINT);
        redis_fail(finder->session->redis, &err);
    } else if (reply_is_error(answer)) {
        session_skip_check(finder->session, "the keys that this user may not read");
    }
}

/* OBJECT FREQ fails for a key that exists unless the policy is LFU, so no INFO is needed. */
static bool decide(struct finder *finder, struct slice key, struct error *err) {
    struct redis *redis = finder->session->redis;
    RESP(redis_command(redis), LITERAL("OBJECT"), LITERAL("FREQ"), key);
    reply *answer = redis_call(redis, (struct request){.key = key, .expected_error = ""}, err);
    const bool answered = answer != NULL;
    finder->is_decided = reply_is_number(answer) || reply_denies_command(answer);
    finder->found->hotness = reply_is_number(answer) ? HOT_BY_FREQUENCY : HOT_BY_IDLE_TIME;
    reply_free(answer);
    return answered;
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct finder *finder = context;
    struct redis *redis = finder->session->redis;
    if (!finder->is_decided && !decide(finder, key, err))
        return false;
    if (!finder->is_decided)
        return true;
    RESP(redis_command(redis), LITERAL("OBJECT"),
         slice_of(finder->found->hotness == HOT_BY_FREQUENCY ? "FREQ" : "IDLETIME"), key);
    return redis_send(
        redis,
        &(struct request){.key = key, .handler = on_heat, .context = finder, .expected_error = ""},
        err);
}

/* Under these policies OBJECT IDLETIME answers, but counts from the last write. */
static bool check_policy(struct redis *redis, struct error *err) {
    struct observation primaries = {0};
    bool ok = redis_observe(redis, OBSERVE_PRIMARIES, &primaries, err);
    for (size_t i = 0; ok && i < primaries.count; i++) {
        const struct observed *primary = &primaries.nodes[i];
        if (strstr(primary->info.policy, "-lrm") == NULL)
            continue;
        error_set(err, ERROR_FAILED,
                  "Redis at %s has the policy %s, which tracks writes and gives no read order",
                  address_show(node_address(primary->node)).text, primary->info.policy);
        ok = failure_hint(err, CAPTURE_HINT);
    }
    observation_free(&primaries);
    return ok;
}

static bool ask_redis(struct session *session, struct error *err) {
    struct finder finder = {.session = session, .found = session->result->own};
    struct keyspace_scan scan = {session, visit, &finder, .tolerates_repeats = true};
    const bool ok = keyspace_scan_connect(session, REDIS_READS, err) &&
                    check_policy(session->redis, err) && keyspace_scan_run(&scan, err);
    session_settle(session);
    return ok;
}

struct counter {
    const char *match;
    struct discover_result *found;
    struct frequent frequent;
};

static bool count_read(void *context, uint32_t database, struct slice key, struct error *err) {
    (void)database;
    (void)err;
    struct counter *counter = context;
    if (counter->match == NULL || fnmatch(counter->match, key.data, 0) == 0) {
        counter->found->scanned++;
        frequent_count(&counter->frequent, key);
    }
    return true;
}

static bool read_capture(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
    struct counter counter = {session->options->match, found,
                              .frequent.limit =
                                  MAX(found->ranking.limit * COUNTERS_A_KEY, LEAST_COUNTERS)};
    const bool ok = capture_read(session, session->options->from, count_read, &counter, err);
    found->hotness = HOT_BY_READS;
    frequent_rank(&counter.frequent, &found->ranking);
    frequent_free(&counter.frequent);
    return ok;
}

void discover_result_free(void *own) {
    ranking_free(&((struct discover_result *)own)->ranking);
}

bool command_discover(struct session *session, struct error *err) {
    struct discover_result *found = session->result->own;
    found->ranking.limit = session->options->top > 0 ? session->options->top : DEFAULT_TOP;
    found->is_done =
        session->options->from != NULL ? read_capture(session, err) : ask_redis(session, err);
    ranking_finish(&found->ranking);
    if (found->is_done && found->ranking.count == 0)
        session_warn(session, "no key was found");
    else if (found->is_done)
        log_line(LOG_INFO, "ranked by %s", HOTNESS_WORDS[found->hotness]);
    return found->is_done;
}
