#include "commands/audit.h"

#include "protocol/resp.h"
#include "stats/histogram.h"
#include "store/keyspace_scan.h"

enum { BIGGEST_KEYS = 10 };

static void on_ttl(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    struct session *session = context;
    struct result *result = session->result;
    struct audit_result *found = result->own;
    const long long left = reply_number(answer);
    if (reply_is_error(answer))
        session_skip_check(session, "the keys that this user may not read");
    if (reply_is_error(answer) || left == -2)
        return;
    found->scanned++;
    if (left >= 0)
        ++*number_map_at(&result->expiries,
                         (uint64_t)(session_time(session) + (double)left / 1000));
    else if (found->no_ttl++ == 0)
        found->no_ttl_example =
            (struct slice){arena_copy(&result->arena, key.data, key.length), key.length};
}

static void on_size(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    struct audit_result *found = context;
    if (reply_is_number(answer))
        ranking_offer(&found->biggest, key, (double)reply_number(answer));
    found->sizes_are_denied |= reply_denies_command(answer);
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct session *session = context;
    struct audit_result *found = session->result->own;
    struct redis *redis = session->redis;
    if (!found->sizes_are_denied) {
        RESP(redis_command(redis), LITERAL("MEMORY"), LITERAL("USAGE"), key);
        redis_push(redis,
                   &(struct request){
                       .key = key, .handler = on_size, .context = found, .expected_error = ""});
    }
    RESP(redis_command(redis), LITERAL("PTTL"), key);
    return redis_send(
        redis,
        &(struct request){
            .key = key, .handler = on_ttl, .context = session, .expected_error = "NOPERM"},
        err);
}

static bool judge(const struct session *session, const struct keyspace_scan *scan,
                  struct error *err) {
    const struct result *result = session->result;
    const struct audit_result *found = result->own;
    const uint64_t limit = session->options->max_expiries_per_second;
    const struct histogram histogram =
        histogram_of(&result->expiries, (int64_t)result->expiries_from);
    const uint64_t peak = (uint64_t)((double)histogram.peak * scan->scale);
    if (scan->visited > 0 && found->scanned == 0 && result->not_checked.count > 0)
        return failure(err, ERROR_FAILED,
                       "this Redis user may not read the TTL of any key that was found");
    if (limit == 0 || peak <= limit)
        return true;
    error_set(err, ERROR_BLOCKED,
              "%s%s expire in one second, at %s, which is over --max-expiries-per-second, %s",
              scan->scale > 1 ? "about " : "", show_counted(peak, "key").text,
              show_moment(histogram.peak_at).text, show_count(limit).text);
    return failure_hint(err, "preheat respread flattens it; add jitter where the keys are written");
}

void audit_result_free(void *own) {
    ranking_free(&((struct audit_result *)own)->biggest);
}

bool command_audit(struct session *session, struct error *err) {
    struct result *result = session->result;
    struct audit_result *found = result->own;
    struct keyspace_scan scan = {session, visit, session, .scale = 1};
    found->biggest.limit = BIGGEST_KEYS;
    /* The vitals come first, because the scan's own reads would count towards them. */
    found->is_done = keyspace_scan_connect(session, REDIS_READS, err) &&
                     vitals_measure(session, &found->vitals, err) && keyspace_scan_run(&scan, err);
    session_settle(session);
    if (found->sizes_are_denied)
        session_skip_check(session, "the biggest keys: Redis denies MEMORY");
    found->scale = scan.scale;
    result->expiries_from = session_time(session);
    ranking_finish(&found->biggest);
    found->cliff_count =
        cliffs_find(&result->expiries, (int64_t)result->expiries_from, found->cliffs);
    return found->is_done && judge(session, &scan, err);
}
