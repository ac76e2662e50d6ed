#include "commands/respread.h"

#include "protocol/resp.h"
#include "store/keyspace_scan.h"

static const double DEFAULT_JITTER = 0.1;

/* ARGV: the TTL that was seen, what to add, and the jitter in millionths. It reads the TTL again,
 * as the application may have rewritten the key, and it leaves a TTL that has grown since: so it
 * is safe to repeat. */
#define LENGTHEN_SCRIPT                                                                            \
    "local left=redis.call('PTTL',KEYS[1]) if left<=0 or left>tonumber(ARGV[1]) then return left " \
    "end "                                                                                         \
    "left=left+math.min(tonumber(ARGV[2]),math.floor(left*ARGV[3]/1e6)) "                          \
    "redis.call('PEXPIRE',KEYS[1],string.format('%.0f',left)) return left"

static void count_after(struct session *session, double left_ms) {
    struct respread_result *found = session->result->own;
    ++*number_map_at(&found->after, (uint64_t)(session_time(session) + left_ms / 1000));
}

static void on_lengthened(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct session *session = context;
    if (reply_number(answer) <= 0)
        return;
    ((struct respread_result *)session->result->own)->lengthened++;
    count_after(session, (double)reply_number(answer));
}

static void on_ttl(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    struct session *session = context;
    struct respread_result *found = session->result->own;
    const long long left = reply_number(answer);
    found->scanned += left != -2;
    found->no_ttl += left == -1;
    if (left <= 0)
        return;
    /* Keys that expire in the same second get successive points of an evenly spread sequence. */
    const uint64_t second = (uint64_t)(session_time(session) + (double)left / 1000);
    const uint32_t turn = (*number_map_at(&session->result->expiries, second))++;
    const double jitter = session->options->jitter > 0 ? session->options->jitter : DEFAULT_JITTER;
    const double start = random_share(&(struct random){second ^ session->options->seed});
    const double extra = floor(golden_share(start, turn) * jitter * (double)left);
    if (!session->options->yes) {
        found->lengthened++;
        count_after(session, (double)left + extra);
        return;
    }
    RESP(redis_command(session->redis), LITERAL("EVAL"), LITERAL(LENGTHEN_SCRIPT), LITERAL("1"),
         key, decimal((uint64_t)left, (char[DIGITS_MAX]){0}),
         decimal((uint64_t)extra, (char[DIGITS_MAX]){0}),
         decimal((uint64_t)(jitter * 1e6), (char[DIGITS_MAX]){0}));
    redis_push(session->redis,
               &(struct request){
                   .key = key, .handler = on_lengthened, .context = session, .lasting = true});
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct session *session = context;
    RESP(redis_command(session->redis), LITERAL("PTTL"), key);
    return redis_send(session->redis,
                      &(struct request){.key = key, .handler = on_ttl, .context = session}, err);
}

void respread_result_free(void *own) {
    number_map_free(&((struct respread_result *)own)->after);
}

static bool check_no_keyv(const struct plan *plan, struct error *err) {
    for (size_t i = 0; i < plan->tiers.count; i++) {
        if (plan->tiers.at[i].cache.framework != FRAMEWORK_KEYV)
            continue;
        error_set(
            err, ERROR_PLAN,
            "tier %s: Keyv expires a key by the stamp in its value, which respread leaves as it is",
            show_quoted(slice_of(plan->tiers.at[i].name)).text);
        return failure_hint(err, "preheat run writes these keys again with spread TTLs; for other "
                                 "keys, leave the plan out");
    }
    return true;
}

bool command_respread(struct session *session, struct error *err) {
    struct result *result = session->result;
    struct respread_result *found = result->own;
    if (session->options->match == NULL) {
        error_set(err, ERROR_PLAN, "respread needs --match");
        return failure_hint(err, "--match '*' takes every key, sessions and locks too");
    }
    if (!check_no_keyv(session->plan, err))
        return false;
    found->is_applied = session->options->yes;
    struct keyspace_scan scan = {session, visit, session, .scale = 1};
    found->is_done =
        keyspace_scan_connect(session, found->is_applied ? REDIS_WRITES : REDIS_READS, err) &&
        keyspace_scan_run(&scan, err) &&
        (redis_losses(session->redis) == 0 ||
         failure(err, ERROR_TIMEOUT,
                 "Redis restarted or failed over, which may have undone some changes; audit it"));
    session_settle(session);
    result->expiries_from = session_time(session);
    found->cliff_count =
        cliffs_find(&result->expiries, (int64_t)result->expiries_from, found->cliffs);
    return found->is_done;
}
