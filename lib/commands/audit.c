#include "commands/audit.h"

#include "key/segment.h"
#include "protocol/resp.h"
#include "stats/histogram.h"
#include "store/keyspace_scan.h"

enum { BIGGEST_KEYS = 10 };

static void on_type(void *context, uint64_t has_ttl, struct slice key, const reply *answer) {
    struct audit_result *found = context;
    if (!reply_is_error(answer))
        census_note_type(&found->census, key, has_ttl != 0, reply_text(answer));
    found->types_are_denied |= reply_denies_command(answer);
}

static void on_ttl(void *context, uint64_t serial, struct slice key, const reply *answer) {
    struct session *session = context;
    struct result *result = session->result;
    struct audit_result *found = result->own;
    const long long left = reply_number(answer);
    if (reply_is_error(answer))
        session_skip_check(session, "the keys that this user may not read");
    if (reply_is_error(answer) || left == -2)
        return;
    const double now = session_time(session), ttl = (double)left / 1000;
    found->scanned++;
    if (left >= 0)
        ++*number_map_at(&result->expiries, (uint64_t)(now + ttl));
    else
        found->no_ttl++;
    if (!census_count(&found->census, serial, key, ttl, now) || found->types_are_denied)
        return;
    RESP(redis_command(session->redis), LITERAL("TYPE"), key);
    redis_push(session->redis, &(struct request){.key = key,
                                                 .handler = on_type,
                                                 .context = found,
                                                 .tag = left >= 0,
                                                 .expected_error = ""});
}

static void on_size(void *context, uint64_t serial, struct slice key, const reply *answer) {
    struct audit_result *found = context;
    if (reply_is_number(answer)) {
        ranking_offer(&found->biggest, key, (double)reply_number(answer));
        census_note_size(&found->census, serial, key, (uint64_t)reply_number(answer));
    }
    found->sizes_are_denied |= reply_denies_command(answer);
}

/* The TTL is asked for first, because its reply finds the pattern that the size is added to. */
static bool visit(void *context, struct slice key, struct error *err) {
    const struct keyspace_scan *scan = context;
    struct audit_result *found = scan->session->result->own;
    struct redis *redis = scan->session->redis;
    struct request request = {.key = key,
                              .handler = on_ttl,
                              .context = scan->session,
                              .tag = scan->visited,
                              .expected_error = "NOPERM"};
    RESP(redis_command(redis), LITERAL("PTTL"), key);
    if (!found->sizes_are_denied) {
        redis_push(redis, &request);
        RESP(redis_command(redis), LITERAL("MEMORY"), LITERAL("USAGE"), key);
        request.handler = on_size;
        request.context = found;
        request.expected_error = "";
    }
    return redis_send(redis, &request, err);
}

/* Marks each pattern that is over the limit by itself, and returns the one with most keys in the
 * busiest second, which is marked too. That is NULL if the keys are of unlisted patterns. */
static const struct audited_pattern *blame(struct census *census, uint64_t limit) {
    struct audited_pattern *most = NULL;
    for (struct audited_pattern *row = census->listed; row < census->listed + census->listed_count;
         row++) {
        row->is_over_limit = row->peak > limit;
        if (row->keys_at_peak > (most != NULL ? most->keys_at_peak : 0))
            most = row;
    }
    if (most != NULL)
        most->is_over_limit = true;
    return most;
}

static bool judge(const struct session *session, const struct keyspace_scan *scan,
                  const struct histogram *histogram, struct error *err) {
    const struct result *result = session->result;
    struct audit_result *found = result->own;
    const uint64_t limit = session->options->max_expiries_per_second;
    const uint64_t peak = (uint64_t)((double)histogram->peak * scan->scale);
    if (scan->visited > 0 && found->scanned == 0 && result->not_checked.count > 0)
        return failure(err, ERROR_FAILED,
                       "this Redis user may not read the TTL of any key that was found");
    if (limit == 0 || peak <= limit)
        return true;
    error_set(err, ERROR_BLOCKED,
              "%s%s expire in one second, at %s, which is over --max-expiries-per-second, %s",
              scan->scale > 1 ? "about " : "", show_counted(peak, "key").text,
              show_moment(histogram->peak_at).text, show_count(limit).text);
    const struct audited_pattern *most = blame(&found->census, limit);
    return failure_hint(err, "%s", most != NULL ? most->remedy : GENERAL_REMEDY);
}

void audit_result_free(void *own) {
    ranking_free(&((struct audit_result *)own)->biggest);
    census_free(&((struct audit_result *)own)->census);
}

bool command_audit(struct session *session, struct error *err) {
    struct result *result = session->result;
    struct audit_result *found = result->own;
    struct keyspace_scan scan = {session, visit, &scan, .scale = 1};
    struct dump_server server = {0};
    found->biggest.limit = BIGGEST_KEYS;
    /* The vitals come first, because the scan's own reads would count towards them. */
    found->is_done =
        (session->options->rdb != NULL ? dump_connect(session, &server, &found->vitals.dump, err)
                                       : keyspace_scan_connect(session, REDIS_READS, err) &&
                                             vitals_measure(session, &found->vitals, err)) &&
        keyspace_scan_run(&scan, err);
    session_settle(session);
    dump_server_stop(&server);
    if (found->sizes_are_denied)
        session_skip_check(session, "the biggest keys: Redis denies MEMORY");
    if (found->types_are_denied)
        session_skip_check(session, "which patterns are queues: Redis denies TYPE");
    found->scale = scan.scale;
    result->expiries_from = session_time(session);
    ranking_finish(&found->biggest);
    const int64_t now = (int64_t)result->expiries_from;
    const struct histogram histogram = histogram_of(&result->expiries, now);
    found->cliff_count = cliffs_find(&result->expiries, now, found->cliffs);
    census_finish(&found->census,
                  &(struct census_whole){scan.scale, now, histogram.peak_at, found->cliffs,
                                         found->cliff_count},
                  &result->arena);
    /* A key with no TTL may be the only copy, and --match hides the other keys. */
    found->census.has_more_than_a_cache |= found->no_ttl > 0 || session->options->match != NULL;
    for (size_t i = 0; i < found->biggest.count; i++) {
        struct ranked *big = &found->biggest.at[i];
        const struct slice masked = key_masked(ranked_key(big), &result->arena);
        big->length = MIN(masked.length, big->length);
        memmove(big->key, masked.data, big->length);
    }
    return found->is_done && judge(session, &scan, &histogram, err);
}
