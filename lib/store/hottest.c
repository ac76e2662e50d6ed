/* Ranks a Redis's keys by how hot the server says they are. */
#include "protocol/resp.h"
#include "redis/observe.h"
#include "store/keyspace_scan.h"

struct finder {
    struct session *session;
    struct redis *redis;
    struct hottest *found;
    const char *way_out;
    bool is_decided; /* which of OBJECT FREQ and OBJECT IDLETIME the server answers */
};

static void on_heat(const struct request *request, const reply *answer) {
    struct finder *finder = request->context;
    if (reply_is_number(answer)) {
        finder->found->scanned++;
        const double figure = (double)reply_number(answer);
        ranking_offer(&finder->found->ranking, request->key,
                      finder->found->hotness == HOT_BY_FREQUENCY ? figure : -figure);
    } else if (reply_denies_command(answer)) {
        struct error err;
        error_set(&err, ERROR_FAILED, "Redis cannot tell how hot a key is: %s",
                  reply_text(answer).data);
        error_hint(&err, "%s", finder->way_out);
        redis_fail(finder->redis, &err);
    } else if (reply_is_error(answer)) {
        session_skip_check(finder->session, "the keys that this user may not read");
    }
}

/* OBJECT FREQ fails for a key that exists unless the policy is LFU, so no INFO is needed. */
static bool decide(struct finder *finder, struct slice key, struct error *err) {
    struct redis *redis = finder->redis;
    RESP(redis_command(redis), LITERAL("OBJECT"), LITERAL("FREQ"), key);
    SCOPED_REPLY *answer =
        redis_call(redis, (struct request){.key = key, .expected_error = ""}, err);
    finder->is_decided = reply_is_number(answer) || reply_denies_command(answer);
    finder->found->hotness = reply_is_number(answer) ? HOT_BY_FREQUENCY : HOT_BY_IDLE_TIME;
    return answer != NULL;
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct finder *finder = context;
    struct redis *redis = finder->redis;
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
static bool check_policy(struct redis *redis, const char *way_out, struct error *err) {
    SCOPED(observation) primaries = {0};
    bool ok = redis_observe(redis, OBSERVE_PRIMARIES, &primaries, err);
    for (size_t i = 0; ok && i < primaries.count; i++) {
        const struct observed *primary = &primaries.nodes[i];
        if (strstr(primary->info.policy, "-lrm") == NULL)
            continue;
        error_set(err, ERROR_FAILED,
                  "Redis at %s has the policy %s, which tracks writes and gives no read order",
                  address_show(node_address(primary->node)).text, primary->info.policy);
        ok = failure_hint(err, "%s", way_out);
    }
    return ok;
}

bool hottest_find(struct hottest *found, const struct keyspace_scan *scan, const char *way_out,
                  struct error *err) {
    struct finder finder = {scan->session, scan->other != NULL ? scan->other : scan->session->redis,
                            found, .way_out = way_out};
    struct keyspace_scan own = *scan;
    own.visit = visit;
    own.context = &finder;
    own.tolerates_repeats = true;
    return check_policy(finder.redis, way_out, err) && keyspace_scan_run(&own, err);
}
