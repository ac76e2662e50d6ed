/* `audit`: finds expiry cliffs and other risks in any Redis or dump, whoever wrote its keys. */
#include "commands/audit/audit.h"
#include "commands/commands.h"
#include "protocol/info.h"
#include "redis/dump_server.h"
#include "store/keyspace_scan.h"
#include "ttl/expiries.h"

/* Warns of the dump's other databases, and returns their keys. A line of `info` is
 * "db3:keys=12,expires=0,avg_ttl=0". */
static uint64_t note_other_databases(struct session *session, struct slice info) {
    uint64_t all = 0;
    while (info.length > 0) {
        struct slice figures = slice_split(&info, '\n');
        const struct slice name = slice_split(&figures, ':');
        const double keys = info_attribute(figures, "keys");
        uint64_t database;
        if (!slice_starts(name, LITERAL("db")) || !(keys > 0) ||
            !decimal_read(slice_from(name, 2), DUMP_DATABASES, &database) ||
            database == session->options->database)
            continue;
        all += (uint64_t)keys;
        session_warn(session,
                     "the dump has %s in database %ju, which this audit leaves out; pass "
                     "--database %ju to audit that one",
                     show_counted((uint64_t)keys, "key").text, (uintmax_t)database,
                     (uintmax_t)database);
    }
    return all;
}

/* For --rdb: points the session at the dump. Call dump_server_stop even if it fails. */
static bool dump_connect(struct session *session, struct dump_server *server, struct error *err) {
    const struct options *options = session->options;
    if (options->database >= DUMP_DATABASES)
        return failure(err, ERROR_PLAN, "--database must be below %d", DUMP_DATABASES);
    if (!dump_server_start(server, options->rdb, &session->loop, err))
        return false;
    /* There is no time for retries, since nothing would start the server again. */
    session->redis_settings =
        (struct redis_settings){.url = {.address = server->address, .database = options->database},
                                .timeout = session->plan->redis.timeout};
    if ((session->redis = redis_open(&session->redis_settings, &session->loop, err)) == NULL)
        return false;
    RESP(redis_command(session->redis), LITERAL("INFO"));
    SCOPED_REPLY *answer =
        redis_call(session->redis,
                   (struct request){.node = redis_next_primary(session->redis, &(size_t){0})}, err);
    if (answer == NULL)
        return false;
    const double expired = info_figure(reply_text(answer), "rdb_last_load_keys_expired");
    json_t *dump = JSON_OBJECT(
        PAIR("file", options->rdb), PAIR("server", server->child.name),
        PAIR("age_seconds", json_from_whole(server->dump_age)),
        PAIR("expired_keys", json_from_whole(expired)), PAIR("database", options->database),
        PAIR("keys_in_other_databases", note_other_databases(session, reply_text(answer))));
    ((struct audit_result *)session->result->own)->server = JSON_OBJECT(PAIR("dump", dump));
    return true;
}

enum { BIGGEST_KEYS = 10 };

static void on_type(void *context, uint64_t has_ttl, struct slice key, const reply *answer) {
    struct audit_result *found = context;
    if (!reply_is_error(answer))
        audit_note_type(&found->by_pattern, key, has_ttl != 0, reply_text(answer));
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
    if (!audit_note_key(&found->by_pattern, serial, key, ttl, now) || found->types_are_denied)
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
        audit_note_size(&found->by_pattern, serial, key, (uint64_t)reply_number(answer));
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
static const struct audited_pattern *blame(struct audited_patterns *by_pattern, uint64_t limit) {
    struct audited_pattern *most = NULL;
    FOR_EACH (row, by_pattern->listed, by_pattern->listed_count) {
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
    const struct audited_pattern *most = blame(&found->by_pattern, limit);
    return failure_hint(err, "%s", most != NULL ? most->remedy : GENERAL_REMEDY);
}

static void audit_result_free(void *own) {
    struct audit_result *found = own;
    ranking_free(&found->biggest);
    audited_patterns_free(&found->by_pattern);
    json_decref(found->server);
}

/* Fails with ERROR_BLOCKED past --max-expiries-per-second. */
static bool command_audit(struct session *session, struct error *err) {
    struct result *result = session->result;
    struct audit_result *found = result->own;
    struct keyspace_scan scan = {session, visit, &scan, .scale = 1};
    struct dump_server server = {0};
    found->biggest.limit = BIGGEST_KEYS;
    /* The server's health comes first, because the scan's own reads would count towards them. */
    found->is_done =
        (session->options->rdb != NULL
             ? dump_connect(session, &server, err)
             : keyspace_scan_connect(session, REDIS_READS, err) && health_measure(session, err)) &&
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
    audited_patterns_finish(&found->by_pattern,
                            &(struct keyspace_figures){scan.scale, now, histogram.peak_at,
                                                       found->cliffs, found->cliff_count},
                            &result->arena);
    /* A key with no TTL may be the only copy, and --match hides the other keys. */
    found->by_pattern.has_more_than_a_cache |= found->no_ttl > 0 || session->options->match != NULL;
    FOR_EACH (big, found->biggest.at, found->biggest.count) {
        const struct slice masked = key_masked(ranked_key(big), &result->arena);
        big->length = MIN(masked.length, big->length);
        memmove(big->key, masked.data, big->length);
    }
    return found->is_done && judge(session, &scan, &histogram, err);
}

const struct command_ops audit_ops = {
    .perform = command_audit,
    .view = {.add_json = audit_add_json, .print = audit_print},
    .result_size = sizeof(struct audit_result),
    .free_result = audit_result_free,
};
