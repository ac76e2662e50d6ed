/* `respread`: changes the TTLs of existing keys by varying amounts, to flatten expiry cliffs. */
#include "commands/commands.h"
#include "commands/live_keys.h"
#include "expiry.lua.h"
#include "store/keyspace_scan.h"
#include "value/recognition.h"

struct respread_result {
    bool is_done, is_applied, lengthens;
    uint64_t scanned, no_ttl, changed;
    struct cliffs cliffs;    /* before the change */
    struct number_map after; /* keys by the Unix second of their new expiry */
};

enum { MOST_PATTERNS_READ = 100 };

static void count_after(struct session *session, double left_ms) {
    struct respread_result *found = session->result->own;
    ++*number_map_at(&found->after, (uint64_t)(session_time(session) + left_ms / 1000));
}

static void on_changed(const struct request *request, const reply *answer) {
    struct session *session = request->context;
    if (reply_number(answer) <= 0)
        return;
    ((struct respread_result *)session->result->own)->changed++;
    count_after(session, (double)reply_number(answer));
}

static void on_ttl(const struct request *request, const reply *answer) {
    struct session *session = request->context;
    struct respread_result *found = session->result->own;
    const long long left = reply_number(answer);
    found->scanned += left != -2;
    found->no_ttl += left == -1;
    if (left <= 0)
        return;
    /* Keys that expire in the same second get successive points of an evenly spread sequence. */
    const uint64_t second = (uint64_t)(session_time(session) + (double)left / 1000);
    const uint32_t turn = (*number_map_at(&session->result->expiries, second))++;
    const double jitter = session->options->jitter;
    const double start = random_share(&(struct random){second ^ session->options->seed});
    const double extra = floor(golden_share(start, turn) * jitter * (double)left);
    const double shorter = fmax((double)left - extra, 1);
    if (!session->options->yes) {
        found->changed++;
        count_after(session, found->lengthens ? (double)left + extra : shorter);
        return;
    }
    EVAL(session->redis, found->lengthens ? LENGTHEN_SCRIPT : SHORTEN_SCRIPT, request->key,
         DECIMAL((uint64_t)left), DECIMAL((uint64_t)(found->lengthens ? extra : shorter)),
         DECIMAL((uint64_t)(jitter * 1e6)));
    redis_push(session->redis, &(struct request){request->key, .handler = on_changed,
                                                 .context = session, .lasting = true});
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct session *session = context;
    return redis_send(session->redis,
                      &(struct request){key, .verb = "PTTL", .handler = on_ttl, .context = session},
                      err);
}

static void respread_result_free(void *own) {
    number_map_free(&((struct respread_result *)own)->after);
}

struct own_expiries {
    struct session *session;
    size_t read, unmoved; /* values, and those whose expiry a new TTL would not move */
};

/* A longer TTL moves no expiry that a value carries. A shorter one moves it only if Redis would
 * then drop the key before it, which the grace of logical_expiry prevents. */
static void note_value(void *context, size_t index, const struct live_value *value) {
    (void)index;
    struct own_expiries *expiries = context;
    struct session *session = expiries->session;
    if (value->obstacle != NULL && strstr(value->obstacle, "NOPERM") != NULL)
        session_skip_check(session,
                           "whether the values carry their own expiry: Redis denies a read");
    if (value->obstacle != NULL || value->ttl <= 0 || value->stored.type != STORED_STRING)
        return;
    static const double CLOCKS_DIFFER = 5;
    const double now = session_time(session), end = now + value->ttl;
    SCOPED(arena) scratch = {0};
    const double stamp = value_stamp(value->stored.bytes, now, end + CLOCKS_DIFFER, &scratch);
    expiries->read++;
    const struct framework *framework = frameworks[value->seen.rule.cache.framework];
    const bool has_expiry = !isnan(stamp) || (framework->has_expiry != NULL &&
                                              framework->has_expiry(value->stored.bytes, &scratch));
    const bool is_early = stamp + CLOCKS_DIFFER < end - session->options->jitter * value->ttl / 2;
    if (((const struct respread_result *)session->result->own)->lengthens ? has_expiry : is_early)
        expiries->unmoved++;
}

/* Reads a few values of each pattern before any TTL is changed. */
static bool check_values(struct session *session, struct error *err) {
    const bool lengthens = ((const struct respread_result *)session->result->own)->lengthens;
    struct arena *arena = &session->result->arena;
    struct key_groups groups;
    if (!live_keys_scan(session, false, arena, &groups, err))
        return false;
    for (size_t i = 0; i < MIN(groups.count, MOST_PATTERNS_READ); i++) {
        struct slice names[LIVE_KEYS_READ];
        struct own_expiries expiries = {.session = session};
        if (!live_keys_read(session, names, key_group_sample(&groups.at[i], names), NULL,
                            note_value, &expiries, err))
            return false;
        if (2 * expiries.unmoved <= expiries.read)
            continue;
        error_set(err, ERROR_BLOCKED,
                  "the values of %s carry their own expiry, which a %s TTL would not move",
                  show_quoted(groups.at[i].glob).text, lengthens ? "longer" : "shorter");
        return failure_hint(err,
                            "%spreheat run writes them again with spread expiries; narrow "
                            "--match to respread the other keys",
                            lengthens ? "leave out --spread up to shorten the TTLs, or " : "");
    }
    return true;
}

static bool command_respread(struct session *session, struct error *err) {
    struct result *result = session->result;
    struct respread_result *found = result->own;
    if (session->options->match == NULL) {
        error_set(err, ERROR_PLAN, "respread needs --match");
        return failure_hint(err, "--match '*' takes every key, sessions and locks too");
    }

    found->lengthens = strcmp(session->options->spread, "up") == 0;
    if (!found->lengthens && strcmp(session->options->spread, "down") != 0)
        return failure(err, ERROR_PLAN, "--spread: expected down or up");
    if (!found->lengthens && session->options->jitter >= 1)
        return failure(err, ERROR_PLAN, "--jitter must be below 100%% to shorten TTLs");
    found->is_applied = session->options->yes;
    struct keyspace_scan scan = {session, visit, session, .scale = 1};
    found->is_done =
        keyspace_scan_connect(session, found->is_applied ? REDIS_WRITES : REDIS_READS, err) &&
        check_values(session, err) && keyspace_scan_run(&scan, err) &&
        (redis_losses(session->redis) == 0 ||
         failure(err, ERROR_TIMEOUT,
                 "Redis restarted or failed over, which may have undone some changes; audit it"));
    session_settle(session);
    result->expiries_from = session_time(session);
    found->cliffs = cliffs_find(&result->expiries, (int64_t)result->expiries_from);
    return found->is_done;
}

static void add_json(json_t *root, const struct result *result) {
    const struct respread_result *found = result->own;
    JSON_ADD(root, PAIR("scanned", found->scanned), PAIR("no_ttl", found->no_ttl),
             PAIR("cliffs", cliffs_json(found->cliffs, result)), PAIR("applied", found->is_applied),
             PAIR("shortened", found->lengthens ? 0 : found->changed),
             PAIR("lengthened", found->lengthens ? found->changed : 0),
             PAIR("before", forecast_json(&result->expiries, result)),
             PAIR("after", forecast_json(&found->after, result)));
}

static void print(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct respread_result *found = result->own;
    if (!found->is_done && found->changed == 0)
        return;
    print_headline(out, report, "%s%s%s the TTL of %s (%s more have none)",
                   found->is_applied ? "" : "would ", found->lengthens ? "lengthen" : "shorten",
                   found->is_applied ? "ed" : "", show_counted(found->changed, "key").text,
                   show_count(found->no_ttl).text);
    cliffs_print(out, found->cliffs, result);
    forecast_print(out, "before: expire in", &result->expiries, result);
    forecast_print(out, "after: expire in", &found->after, result);
    if (found->changed + found->no_ttl == 0)
        fputs("No key matches. The pattern is for the whole key, with any prefix.\n", out);
    else if (!found->is_applied)
        fputs("\nNothing was changed. Add --yes to do it.\n", out);
}

const struct command_ops respread_ops = {
    .perform = command_respread,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct respread_result),
    .free_result = respread_result_free,
};
