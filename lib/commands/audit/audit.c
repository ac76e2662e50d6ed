/* `audit`: finds expiry cliffs and other risks in any Redis or dump, whoever wrote its keys. */
#include "commands/audit/advice.h"
#include "commands/commands.h"
#include "redis/dump_server.h"
#include "report/forecast.h"
#include "stats/histogram.h"
#include "store/keyspace_scan.h"

/* `audit --rdb`: points the session at a dump, and notes what the scan will not see of it. */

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

/* Call dump_server_stop even if it fails. */
static bool dump_connect(struct session *session, struct dump_server *server,
                         struct dump_facts *facts, struct error *err) {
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
    SCOPED_REPLY *answer =
        redis_call(session->redis,
                   (struct request){.node = redis_next_primary(session->redis, &(size_t){0})}, err);
    if (answer == NULL)
        return false;
    facts->server = server->child.name;
    facts->age = server->dump_age;
    facts->expired_keys = info_figure(reply_text(answer), "rdb_last_load_keys_expired");
    note_other_databases(session, reply_text(answer), facts);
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
    ranking_free(&((struct audit_result *)own)->biggest);
    audited_patterns_free(&((struct audit_result *)own)->by_pattern);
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
        (session->options->rdb != NULL ? dump_connect(session, &server, &found->health.dump, err)
                                       : keyspace_scan_connect(session, REDIS_READS, err) &&
                                             health_measure(session, &found->health, err)) &&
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

static json_t *all_advice_json(struct all_advice all) {
    json_t *list = json_array();
    FOR_EACH (advice, all.on, all.count)
        json_array_append_new(list, advice_json(advice));
    return list;
}

static json_t *add_figures(json_t *object, const struct audited_pattern *row) {
    json_t *types = json_object();
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        if (row->type_shares[i] > 0)
            JSON_ADD(types, PAIR(audit_type_names[i], row->type_shares[i]));
    json_t *ttls = JSON_OBJECT(PAIR("min", row->shortest_ttl), PAIR("max", row->longest_ttl));
    return JSON_ADD(object, PAIR("keys", row->keys), PAIR("scanned", row->scanned),
                    PAIR("bytes", json_from_whole(row->bytes)), PAIR("types", types),
                    PAIR("no_ttl", row->no_ttl), PAIR("ttl_seconds", ttls));
}

static json_t *pattern_json(const struct audited_pattern *row, const struct result *result) {
    uint64_t cliff_keys = 0;
    for (size_t i = 0; i < row->cliff_count; i++)
        cliff_keys += row->cliffs[i].keys;
    json_t *object = JSON_OBJECT(PAIR("pattern", row->glob), PAIR("example", row->example));
    return JSON_ADD(add_figures(object, row), PAIR("peak_per_second", row->peak),
                    PAIR("cliffs", cliffs_json(row->cliffs, row->cliff_count, result)),
                    PAIR("cliff_keys", cliff_keys),
                    PAIR("advice", all_advice_json(advice_for_pattern(result, row))),
                    PAIR("failed", row->is_over_limit));
}

static struct shown show_types(const struct audited_pattern *row) {
    struct shown types = {0};
    for (size_t i = 0; i < AUDIT_TYPES; i++)
        if (row->type_shares[i] > 0)
            types = show("%s%s%s", types.text, types.text[0] ? ", " : "", audit_type_names[i]);
    return types.text[0] ? types : show("-");
}

static void add_row(struct table *table, const char *name, const struct audited_pattern *row,
                    const char *cliff) {
    TABLE_ROW(table, name, show_count(row->keys).text,
              isnan(row->bytes) ? "-" : show_size(row->bytes).text, show_types(row).text,
              show_count(row->no_ttl).text,
              isnan(row->shortest_ttl) ? "-"
                                       : show("%s to %s", show_duration(row->shortest_ttl).text,
                                              show_duration(row->longest_ttl).text)
                                             .text,
              cliff);
}

static void print_patterns(FILE *out, const struct result *result,
                           const struct audited_patterns *by_pattern) {
    if (by_pattern->listed_count == 0)
        return;
    struct table figures = {.alignment = "lrrlrlr"},
                 advice = {.alignment = "ll", .is_optional = true};
    TABLE_ROW(&figures, "pattern", "keys", "memory", "types", "no TTL", "TTLs", "largest cliff");
    TABLE_ROW(&advice, "pattern", "finding");
    FOR_EACH (row, by_pattern->listed, by_pattern->listed_count) {
        const struct shown name = show_quoted(row->glob);
        add_row(&figures, name.text, row,
                row->cliff_count > 0 ? show_count(row->cliffs[0].keys).text : "-");
        const struct all_advice all = advice_for_pattern(result, row);
        for (size_t i = 0; i < all.count; i++)
            advice_add_rows(&advice, name.text, &all.on[i]);
    }
    if (by_pattern->other_count > 0)
        add_row(&figures, show_counted(by_pattern->other_count, "other").text, &by_pattern->others,
                "");
    table_print(&figures, out);
    table_print(&advice, out);
}

static void add_figures_json(json_t *root, const struct server_health *health) {
    JSON_ADD(
        root,
        PAIR("memory",
             JSON_OBJECT(PAIR("used_bytes", health->used_memory),
                         PAIR("max_bytes", health->max_memory), PAIR("policy", health->policy))),
        PAIR("evictions", JSON_OBJECT(PAIR("total", health->evictions),
                                      PAIR("per_second", health->evictions_per_second))),
        PAIR("hit_rate",
             JSON_OBJECT(PAIR("p10", health->hit_rate_low), PAIR("p50", health->hit_rate_median),
                         PAIR("windows", health->windows))),
        PAIR("latency",
             JSON_OBJECT(PAIR("p50", health->latency_median), PAIR("max", health->latency_max),
                         PAIR("commands", slow_commands_json(health->slowest, health->slowest_count,
                                                             "seconds")))),
        PAIR("slow_log", slow_commands_json(health->slow_log, health->slow_log_count, "seconds")));
}

static void add_json(json_t *root, const struct result *result) {
    const struct audit_result *found = result->own;
    const struct audited_patterns *by_pattern = &found->by_pattern;
    if (!found->is_done)
        return;
    json_t *patterns = json_array(), *biggest = json_array();
    json_t *others = add_figures(json_object(), &by_pattern->others);
    FOR_EACH (row, by_pattern->listed, by_pattern->listed_count)
        json_array_append_new(patterns, pattern_json(row, result));
    FOR_EACH (big, found->biggest.at, found->biggest.count)
        json_array_append_new(biggest, JSON_OBJECT(PAIR("key", ranked_key(big)),
                                                   PAIR("bytes", (uint64_t)big->score)));
    JSON_ADD(root, PAIR("scanned", found->scanned), PAIR("no_ttl", found->no_ttl),
             PAIR("cliffs", cliffs_json(found->cliffs, found->cliff_count, result)),
             PAIR("scale", found->scale),
             PAIR("expiries", forecast_json(&result->expiries, result)), PAIR("patterns", patterns),
             PAIR("other_patterns", JSON_ADD(others, PAIR("count", by_pattern->other_count))),
             PAIR("biggest_keys", biggest));
    if (found->health.dump.file == NULL)
        add_figures_json(root, &found->health);
    JSON_ADD(root, PAIR("advice", all_advice_json(advice_for(result))));
    health_add_json(root, &found->health);
}

static void print_details(FILE *out, const struct audit_result *found) {
    struct table biggest = {.alignment = "lr", .is_optional = true};
    TABLE_ROW(&biggest, "biggest keys", "memory");
    for (size_t i = 0; i < found->biggest.count; i++)
        TABLE_ROW(&biggest, show_quoted(ranked_key(&found->biggest.at[i])).text,
                  show_size(found->biggest.at[i].score).text);
    table_print(&biggest, out);
    const struct server_health *health = &found->health;
    struct table slowest = {.alignment = "lrr", .is_optional = true};
    TABLE_ROW(&slowest, "slowest commands", "a call", "calls");
    FOR_EACH (command, health->slowest, health->slowest_count)
        TABLE_ROW(&slowest, command->name, show_duration(command->seconds).text,
                  show_count(command->calls).text);
    table_print(&slowest, out);
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct audit_result *found = result->own;
    if (!found->is_done)
        return;
    print_headline(
        out, report, "scanned %s%s", show_counted(found->scanned, "key").text,
        found->scale > 1
            ? show(" (1 in %.3g; findings and patterns are scaled up)", found->scale).text
            : "");
    struct table table = {.alignment = "ll"};
    TABLE_ROW(&table, "topic", "finding");
    const struct all_advice all = advice_for(result);
    FOR_EACH (given, all.on, all.count)
        advice_add_rows(&table, given->topic, given);
    table_print(&table, out);
    health_print(out, &found->health);
    print_patterns(out, result, &found->by_pattern);
    forecast_print(out, "expire in", &result->expiries, result);
    cliffs_print(out, found->cliffs, found->cliff_count, result);
    print_details(out, found);
}

const struct command_ops audit_ops = {
    .perform = command_audit,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct audit_result),
    .free_result = audit_result_free,
};
