#include "session/session.h"

#include "base/files.h"
#include "base/log.h"
#include "redis/observe.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static const double SETTLE_SECONDS = 0.5, CLEANUP_SECONDS = 0.4;
enum { SENTINEL_PORT = 26379 };

struct session session_create(const struct plan *plan, const struct options *options,
                              struct result *result, struct problems *problems) {
    const double shards = (double)options->shard.count;
    result->plan = plan->name;
    result->plan_sha256 = plan->sha256;
    result->shard = options->shard;
    const uint64_t keys = options->max_keys_per_second > 0 ? options->max_keys_per_second
                                                           : plan->redis.max_keys_per_second;
    return (struct session){.plan = plan,
                            .options = options,
                            .result = result,
                            .problems = problems,
                            .loop.deadline = options->deadline,
                            .random = {random_mix(options->seed) + options->shard.index},
                            .row_pacer.rate = (double)plan->postgres.max_rows_per_second / shards,
                            .key_pacer.rate = (double)keys / shards};
}

void session_free(struct session *session) {
    postgres_close(session->pg);
    redis_close(session->redis);
    loop_free(&session->loop);
    arena_free(&session->arena);
}

static bool setting_bytes(const struct setting *setting, struct slice *bytes, struct error *err) {
    const char *text;
    const bool ok = setting_get(setting, &text, err);
    *bytes = text != NULL ? slice_of(text) : (struct slice){0};
    return ok;
}

/* Sets `*again` to the file's path if it can be read for each connection, as a pipe cannot. */
static bool read_password_file(struct session *session, const struct setting *setting,
                               struct slice *password, const char **again, struct error *err) {
    const char *path;
    SCOPED(buffer) line = {0};
    *password = (struct slice){0};
    if (!setting_get(setting, &path, err))
        return false;
    if (path == NULL)
        return true;
    if (!password_read(path, &line, err))
        return failure_at(err, setting->place);
    *password = arena_slice(&session->arena, buffer_slice(&line));
    struct stat status;
    *again = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? path : NULL;
    return true;
}

bool session_read_tls(const struct tls_rule *rule, struct redis_settings *settings,
                      struct error *err) {
    struct tls_settings *tls = &settings->tls;
    if (!setting_get(&rule->ca_file, &tls->ca_file, err) ||
        !setting_get(&rule->cert_file, &tls->cert_file, err) ||
        !setting_get(&rule->key_file, &tls->key_file, err) ||
        !setting_get(&rule->server_name, &tls->server_name, err))
        return false;
    return settings->url.tls || (!tls->ca_file && !tls->cert_file && !tls->server_name) ||
           failure(err, ERROR_PLAN,
                   "redis.tls is set, but the Redis URL does not begin with rediss://");
}

static bool read_sentinels(struct session *session, struct sentinel_settings *settings,
                           struct error *err) {
    const struct sentinel_rule *rule = &session->plan->redis.sentinel;
    if (!setting_get(&rule->master, &settings->master, err) ||
        !setting_bytes(&rule->username, &settings->user, err) ||
        !setting_bytes(&rule->password, &settings->password, err))
        return false;
    settings->node_count = rule->nodes.count;
    settings->nodes = arena_allocate(&session->arena, rule->nodes.count, sizeof *settings->nodes);
    for (size_t i = 0; i < rule->nodes.count; i++) {
        struct slice text;
        if (!setting_bytes(&rule->nodes.at[i], &text, err))
            return false;
        if (!address_parse(&settings->nodes[i], text, SENTINEL_PORT, err))
            return failure_at(err, rule->nodes.at[i].place);
    }
    return true;
}

bool session_open_redis(struct session *session, enum redis_use use, struct error *err) {
    const struct redis_rule *rule = &session->plan->redis;
    struct redis_settings *settings = &session->redis_settings;
    *settings = (struct redis_settings){.timeout = rule->timeout,
                                        .retry_timeout = session->plan->retry.timeout,
                                        .proxy = rule->proxy,
                                        .writes = use == REDIS_WRITES};
    const char *url = session->options->redis_url;
    if (url == NULL && use == REDIS_IF_GIVEN && rule->url.text == NULL &&
        rule->sentinel.master.text == NULL)
        return true;
    if ((url == NULL && !setting_get(&rule->url, &url, err)) ||
        !read_sentinels(session, &settings->sentinel, err))
        return false;
    if (url == NULL && settings->sentinel.master == NULL) {
        error_set(err, ERROR_PLAN, "no Redis address was given");
        return failure_hint(err,
                            "pass --redis URL, or set PREHEAT_REDIS_URL or the plan's redis.url");
    }
    if (url != NULL && !redis_url_parse(&settings->url, url, &session->arena, err))
        return failure_in(err, "the Redis URL is malformed");
    struct slice password;
    if (!read_password_file(session, &rule->password_file, &password, &settings->password_file,
                            err))
        return false;
    if (password.data != NULL && settings->url.lone_userinfo)
        settings->url.user = settings->url.password;
    if (password.data != NULL)
        settings->url.password = password;
    if (!session_read_tls(&rule->tls, settings, err) ||
        (session->redis = redis_open(settings, &session->loop, err)) == NULL)
        return false;
    const struct redis_node *first = redis_next_primary(session->redis, &(size_t){0});
    session->result->redis_server = arena_printf(
        &session->result->arena, "%s/%" PRIu64,
        address_show(first != NULL && !redis_is_cluster(session->redis) ? node_address(first)
                                                                        : &settings->url.address)
            .text,
        settings->url.database);
    return true;
}

static bool needs_postgres(const struct plan *plan, const struct names *selected) {
    for (size_t i = 0; i < plan->tiers.count; i++)
        if (names_select(selected, plan->tiers.at[i].name) &&
            tier_needs_postgres(&plan->tiers.at[i]))
            return true;
    return plan->tiers.count == 0 || (plan->blooms.count > 0 && selected->count == 0) ||
           !isnan(plan->gate.ceilings[HEALTH_DB_ACTIVE]) ||
           !isnan(plan->gate.ceilings[HEALTH_DB_TPS]);
}

bool session_open_postgres(struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    if (!needs_postgres(plan, &session->options->tiers))
        return true;
    struct pg_settings *settings = &session->pg_settings;
    *settings = (struct pg_settings){
        .url = session->options->postgres_url,
        .timezone = plan->postgres.timezone,
        .statement_timeout = plan->postgres.statement_timeout,
        .retry_timeout = plan->retry.timeout,
        .connections = plan->postgres.connections,
        .obeys_policies = plan->postgres.row_security == ROW_SECURITY_ON,
        .param_count = plan->params.count,
        .params = arena_allocate(&session->arena, plan->params.count, sizeof *settings->params)};
    for (size_t i = 0; i < plan->params.count; i++) {
        settings->params[i].name = plan->params.at[i].name;
        if (!setting_get(&plan->params.at[i].value, &settings->params[i].value, err))
            return false;
    }
    struct slice password;
    if ((settings->url == NULL && !setting_get(&plan->postgres.url, &settings->url, err)) ||
        !read_password_file(session, &plan->postgres.password_file, &password,
                            &settings->password_file, err))
        return false;
    settings->password = password.data;
    if ((session->pg = postgres_open(settings, &session->loop, err)) == NULL)
        return false;
    session->result->postgres_server =
        arena_printf(&session->result->arena, "%s", postgres_address(session->pg));
    return true;
}

bool session_connect_beside(struct session *session, const struct session *main,
                            struct error *err) {
    if (session->pg == NULL) {
        session->redis_settings = main->redis_settings;
        session->pg_settings = main->pg_settings;
        session->pg_settings.connections = 1;
        if ((session->redis = redis_open(&session->redis_settings, &session->loop, err)) == NULL ||
            (session->pg = postgres_open(&session->pg_settings, &session->loop, err)) == NULL)
            return false;
    }
    postgres_require_replay(session->pg, postgres_required_replay(main->pg));
    return true;
}

bool session_lock(struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    const struct shard shard = session->options->shard;
    uint64_t hash = slice_hash(slice_of(plan->name), 0);
    for (size_t i = 0; i < plan->tiers.count; i++)
        hash = slice_hash(slice_of(plan->tiers.at[i].key.text), hash);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    session->lease = (struct lease){
        session->redis, &session->loop,
        .holder = show("%s on %s (pid %d, since %s)", session->options->command, host, getpid(),
                       show_moment((int64_t)session->result->started_at).text)};
    return lease_acquire(&session->lease, hash, shard, err);
}

static void count_evictions(const struct session *session) {
    session->result->has_evicted_count = session->redis != NULL && session->redis_settings.writes;
    session->result->evicted =
        session->redis != NULL ? redis_evictions(session->redis) : (double)NAN;
}

void session_report_pass(const struct session *session, const struct error *err, double seconds) {
    count_evictions(session);
    session->options->after_pass(session->options->context, session->result, err, seconds);
}

void session_settle(struct session *session) {
    if (session->loop.closing)
        return;
    log_progress_end();
    postgres_close(session->pg);
    session->pg = NULL;
    loop_close_within(&session->loop, SETTLE_SECONDS);
    if (session->redis == NULL)
        return;
    redis_settle(session->redis);
    struct result *result = session->result;
    count_evictions(session);
    if (result->has_evicted_count && result->evicted > 0)
        session_warn(session, "Redis evicted %s during this job",
                     show_counted((uint64_t)result->evicted, "key").text);
    loop_close_within(&session->loop, CLEANUP_SECONDS);
    struct error err;
    if (!lease_release(&session->lease, &err))
        log_line(LOG_INFO, "could not release the lock; it lapses within 15s");
}

bool session_end_requests(struct session *session, const struct error *err) {
    if (session->loop.closing || !pg_has_refused(err) ||
        !redis_drain(session->redis, &(struct error){0}))
        session_settle(session);
    return false;
}

void session_limit_keys(struct session *session, double default_rate) {
    if (session->key_pacer.rate == 0)
        session->key_pacer.rate = default_rate / (double)session->options->shard.count;
}

bool session_pace(struct session *session, struct pacer *pacer, size_t count, struct error *err) {
    const double wait = pacer->rate > 0 ? pacer_take(pacer, (double)count, clock_now()) : 0;
    return wait == 0 || loop_sleep(&session->loop, wait, err);
}

double session_time(const struct session *session) {
    return session->redis != NULL ? redis_time(session->redis) : clock_unix();
}

void session_warn(struct session *session, const char *format, ...) {
    char text[1024];
    FORMAT_INTO(text, format);
    if (result_note(session->result, &session->result->warnings, text))
        log_line(LOG_WARNING, "%s", text);
}

void session_warn_each(struct session *session, struct slice warnings) {
    while (warnings.length > 0)
        session_warn(session, "%s", slice_split(&warnings, '\0').data);
}

void session_skip_check(struct session *session, const char *what) {
    if (result_note(session->result, &session->result->not_checked, what))
        log_line(LOG_WARNING, "could not check %s", what);
}
