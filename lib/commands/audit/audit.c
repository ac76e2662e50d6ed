/* `audit`: finds expiry cliffs and other risks in any Redis or dump, whoever wrote its keys. */
#include "commands/audit/audit.h"
#include "commands/commands.h"
#include "protocol/info.h"
#include "redis/dump_server.h"
#include "store/keyspace_scan.h"

/* Warns of the dump's other databases, and returns their keys. A line of `info` is
 * "db3:keys=12,expires=0,avg_ttl=0". */
static uint64_t note_other_databases(struct session *session, struct slice info) {
    uint64_t all = 0;
    FOR_EACH_PART (figures, info, '\n') {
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

/* Fails with ERROR_BLOCKED past the limit. It marks each pattern that is over it by itself, and the
 * one with most keys in the busiest second. */
static bool judge(struct audit_result *found, uint64_t limit, struct error *err) {
    const uint64_t peak = (uint64_t)((double)found->histogram.peak * found->scale);
    if (limit == 0 || peak <= limit)
        return true;
    struct audited_pattern unlisted = {.remedy = GENERAL_REMEDY}, *most = &unlisted;
    FOR_EACH (row, found->listed, found->listed_count) {
        row->is_over_limit = row->peak > limit;
        most = row->keys_at_peak > most->keys_at_peak ? row : most;
    }
    most->is_over_limit = true;
    error_set(err, ERROR_BLOCKED,
              "%s%s expire in one second, at %s, which is over --max-expiries-per-second, %s",
              found->scale > 1 ? "about " : "", show_counted(peak, "key").text,
              show_moment(found->histogram.peak_at).text, show_count(limit).text);
    return failure_hint(err, "%s", most->remedy);
}

/* The server's health comes first, because the scan's own reads would count towards it. */
static bool command_audit(struct session *session, struct error *err) {
    struct dump_server server = {0};
    const bool is_ready =
        session->options->rdb != NULL
            ? dump_connect(session, &server, err)
            : keyspace_scan_connect(session, REDIS_READS, err) && health_measure(session, err);
    if (!is_ready)
        session_settle(session);
    const bool ok = is_ready && audit_scan(session, err);
    dump_server_stop(&server);
    return ok && judge(session->result->own, session->options->max_expiries_per_second, err);
}

static void audit_result_free(void *own) {
    ranking_free(&((struct audit_result *)own)->biggest);
    json_decref(((struct audit_result *)own)->server);
}

const struct command_ops audit_ops = {
    .perform = command_audit,
    .view = {.add_json = audit_add_json, .print = audit_print},
    .result_size = sizeof(struct audit_result),
    .free_result = audit_result_free,
};
