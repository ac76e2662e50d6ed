#include "commands/audit_dump.h"

#include "protocol/info.h"
#include "protocol/resp.h"

/* A line is "db3:keys=12,expires=0,avg_ttl=0". */
static void note_other_databases(struct session *session, struct slice info,
                                 struct dump_facts *facts) {
    while (info.length > 0) {
        struct slice figures = slice_split(&info, '\n');
        const struct slice name = slice_split(&figures, ':');
        const double keys = info_attribute(figures, "keys");
        if (!slice_starts(name, LITERAL("db")) || !(keys > 0))
            continue;
        const uint64_t database = strtoull(name.data + strlen("db"), NULL, 10);
        if (database == facts->database)
            continue;
        facts->keys_elsewhere += (uint64_t)keys;
        session_warn(session,
                     "the dump has %s in database %ju, which this audit leaves out; pass "
                     "--database %ju to audit that one",
                     show_counted((uint64_t)keys, "key").text, (uintmax_t)database,
                     (uintmax_t)database);
    }
}

bool dump_connect(struct session *session, struct dump_server *server, struct dump_facts *facts,
                  struct error *err) {
    const struct options *options = session->options;
    *facts = (struct dump_facts){.file = options->rdb, .database = options->database};
    if (facts->database >= DUMP_DATABASES)
        return failure(err, ERROR_PLAN, "--database must be below %d", DUMP_DATABASES);
    if (!dump_server_start(server, facts->file, &session->loop, err))
        return false;
    /* There is no time for retries, since nothing would start the server again. */
    session->redis_settings =
        (struct redis_settings){.url = {.address = server->address, .database = facts->database},
                                .timeout = session->plan->redis.timeout};
    if ((session->redis = redis_open(&session->redis_settings, &session->loop, err)) == NULL)
        return false;
    RESP(redis_command(session->redis), LITERAL("INFO"));
    reply *answer =
        redis_call(session->redis,
                   (struct request){.node = redis_next_primary(session->redis, &(size_t){0})}, err);
    if (answer == NULL)
        return false;
    facts->server = server->child.name;
    facts->age = server->dump_age;
    facts->expired_keys = info_figure(reply_text(answer), "rdb_last_load_keys_expired");
    note_other_databases(session, reply_text(answer), facts);
    reply_free(answer);
    return true;
}
