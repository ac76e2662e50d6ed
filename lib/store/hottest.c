/* Ranks a Redis's keys by how hot the server says they are. */
#include "protocol/resp.h"
#include "redis/observe.h"
#include "store/keyspace_scan.h"

/* OBJECT FREQ fails for a key that exists unless the policy is LFU, so no INFO is needed. */
bool heat_ask(struct heat_meter *meter, struct request request, struct error *err) {
    if (!meter->is_decided) {
        RESP(redis_command(meter->redis), LITERAL("OBJECT"), LITERAL("FREQ"), request.key);
        SCOPED_REPLY *answer =
            redis_call(meter->redis, (struct request){request.key, .expected_error = ""}, err);
        meter->is_decided = reply_is_number(answer) || reply_denies_command(answer);
        meter->hotness = reply_is_number(answer) ? HOT_BY_FREQUENCY : HOT_BY_IDLE_TIME;
        if (!meter->is_decided)
            return answer != NULL;
    }
    RESP(redis_command(meter->redis), LITERAL("OBJECT"),
         slice_of(meter->hotness == HOT_BY_FREQUENCY ? "FREQ" : "IDLETIME"), request.key);
    request.tag = meter->hotness;
    request.expected_error = "";
    return redis_send(meter->redis, &request, err);
}

double heat_of(const struct request *request, const reply *answer) {
    return (double)reply_number(answer) * (request->tag == HOT_BY_FREQUENCY ? 1 : -1);
}

struct finder {
    struct session *session;
    struct heat_meter meter;
    struct hottest *found;
    const char *way_out;
};

static void on_heat(const struct request *request, const reply *answer) {
    struct finder *finder = request->context;
    if (reply_is_number(answer)) {
        finder->found->scanned++;
        finder->found->hotness = finder->meter.hotness;
        ranking_offer(&finder->found->ranking, request->key, heat_of(request, answer));
    } else if (reply_denies_command(answer)) {
        struct error err;
        error_set(&err, ERROR_FAILED, "Redis cannot tell how hot a key is: %s",
                  reply_text(answer).data);
        error_hint(&err, "%s", finder->way_out);
        redis_fail(finder->meter.redis, &err);
    } else if (reply_is_error(answer)) {
        session_skip_check(finder->session, "the keys that this user may not read");
    }
}

static bool visit(void *context, struct slice key, struct error *err) {
    return heat_ask(&((struct finder *)context)->meter,
                    (struct request){key, .handler = on_heat, .context = context}, err);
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
    struct redis *redis = scan->other != NULL ? scan->other : scan->session->redis;
    struct finder finder = {scan->session, {.redis = redis}, found, way_out};
    struct keyspace_scan own = *scan;
    own.visit = visit;
    own.context = &finder;
    own.tolerates_repeats = true;
    return check_policy(redis, way_out, err) && keyspace_scan_run(&own, err);
}
