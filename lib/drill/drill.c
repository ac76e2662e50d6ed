#include "drill/drill.h"

#include "base/log.h"
#include "drill/redis_setup.h"
#include "protocol/resp.h"
#include "redis/subscriber.h"

enum { DEFAULT_CLIENTS = 50, MAX_CLIENTS = 500 };
static const double DEFAULT_SECONDS = 3, MAX_SECONDS = 300, PUBLISH_SECONDS = 0.5,
                    CLEAR_SECONDS = 0.7;

struct drill {
    struct session *session;
    struct drill_keys keys;
    struct readers readers;
};

static void on_message(void *context, struct slice name) {
    local_drop(context, name);
}

/* The hottest key is announced as changed twice a second, as a writer would. */
static bool play_publisher(struct drill *drill, struct application *application,
                           const char *channel, struct error *err) {
    struct session *session = drill->session;
    const struct slice hottest = drill->keys.entries[0].key;
    const char *own_channel =
        arena_printf(&drill->keys.arena, "%s%s", drill->keys.prefix.text, channel);
    struct subscriber *subscriber =
        subscriber_open(session->redis, slice_of(own_channel), on_message, application, err);
    bool ok = subscriber != NULL;
    while (ok && clock_now() + PUBLISH_SECONDS < application->ends_at &&
           (ok = loop_sleep(&session->loop, PUBLISH_SECONDS, err))) {
        RESP(redis_command(session->redis), LITERAL("PUBLISH"), slice_of(own_channel), hottest);
        redis_push(session->redis, &(struct request){.key = hottest});
        ok = redis_drain(session->redis, err);
    }
    subscriber_close(subscriber);
    return ok;
}

/* Redis is not stopped: the readers stop calling it, and the drill's own keys are removed. */
static bool play_outage(struct drill *drill, struct application *application, double seconds,
                        struct error *err) {
    struct session *session = drill->session;
    if (!loop_sleep(&session->loop, seconds / 3, err))
        return false;
    application->cache_is_down = true;
    const bool ok =
        setup_remove_keys(session, &drill->keys, err) &&
        loop_sleep(&session->loop, application->ends_at - seconds / 3 - clock_now(), err);
    application->cache_is_down = false;
    return ok;
}

static bool run_traffic(struct drill *drill, const struct run_setup *setup, struct drill_run *run,
                        struct error *err) {
    struct application application;
    bool ok = application_open(&application, drill->session, &drill->keys, err);
    if (ok) {
        ok = readers_start(&drill->readers, &application, &setup->traffic, err) &&
             (setup->channel == NULL || play_publisher(drill, &application, setup->channel, err)) &&
             (!setup->loses_cache || play_outage(drill, &application, setup->traffic.seconds, err));
        if (!ok)
            application.has_failed = true;
        struct error later;
        ok = readers_finish(&drill->readers, &application, run, ok ? err : &later) && ok;
    }
    application_close(&application);
    return ok;
}

static bool run_scenario(struct drill *drill, enum scenario scenario,
                         struct scenario_result *result, struct error *err) {
    struct session *session = drill->session;
    const double seconds =
        session->options->duration > 0 ? session->options->duration : DEFAULT_SECONDS;
    *result = (struct scenario_result){.name = scenario_name(scenario)};
    for (int is_protected = 0; is_protected <= 1; is_protected++) {
        struct run_setup setup = scenario_prepare(scenario, is_protected, &drill->keys, seconds);
        setup.traffic.seed = random_mix(session->options->seed + scenario);
        log_line(LOG_INFO, "%s, %s: %s", result->name, is_protected ? "protected" : "unprotected",
                 show_duration(setup.traffic.seconds).text);
        if (!setup_write_keys(session, &drill->keys, &setup, err) ||
            !run_traffic(drill, &setup, is_protected ? &result->protected : &result->unprotected,
                         err) ||
            !setup_remove_keys(session, &drill->keys, err))
            return false;
    }
    scenario_describe(scenario, &drill->keys, result);
    return true;
}

static bool run_scenarios(struct drill *drill, struct error *err) {
    struct session *session = drill->session;
    struct drill_result *result = session->result->own;
    result->scenarios =
        arena_allocate(&session->result->arena, SCENARIO_COUNT, sizeof *result->scenarios);
    for (enum scenario scenario = 0; scenario < SCENARIO_COUNT; scenario++) {
        if (!names_select(&session->options->scenarios, scenario_name(scenario)))
            continue;
        if (scenario == PENETRATION && drill->keys.guarded == NULL) {
            session_skip_check(
                session,
                "penetration: ids can be invented only for an integer, UUID or text column");
            continue;
        }
        if (!run_scenario(drill, scenario, &result->scenarios[result->scenario_count], err))
            return false;
        result->scenario_count++;
    }
    return result->scenario_count > 0 || failure(err, ERROR_PLAN, "no scenario could be run");
}

static bool judge(struct drill_result *result, uint64_t limit, struct error *err) {
    bool ok = true;
    for (size_t i = result->scenario_count; limit > 0 && i-- > 0;) {
        struct scenario_result *scenario = &result->scenarios[i];
        scenario->failed = scenario->protected.worst_second > limit;
        if (scenario->failed)
            ok = failure(err, ERROR_BLOCKED,
                         "%s, protected, made %s database queries in its worst second, which is "
                         "over --max-db-qps, %s",
                         scenario->name, show_count(scenario->protected.worst_second).text,
                         show_count(limit).text);
    }
    return ok;
}

static bool check_call(const struct options *options, struct error *err) {
    for (size_t i = 0; i < options->scenarios.count; i++) {
        enum scenario scenario = 0;
        while (scenario < SCENARIO_COUNT &&
               strcmp(scenario_name(scenario), options->scenarios.at[i]) != 0)
            scenario++;
        if (scenario == SCENARIO_COUNT) {
            error_set(err, ERROR_PLAN, "unknown scenario %s",
                      show_quoted(slice_of(options->scenarios.at[i])).text);
            return failure_hint(err, "the scenarios are " SCENARIO_NAMES);
        }
    }
    return (options->clients <= MAX_CLIENTS && options->duration <= MAX_SECONDS) ||
           failure(err, ERROR_PLAN,
                   "a drill has at most %d clients, and a --duration of at most 5m", MAX_CLIENTS);
}

/* Copies the plan with only the selected tiers that have hot_keys. */
static bool narrow(struct plan *plan, struct session *session, struct error *err) {
    *plan = *session->plan;
    plan->tiers.at = arena_allocate(&session->arena, plan->tiers.count, sizeof *plan->tiers.at);
    plan->tiers.count = 0;
    for (const struct tier *tier = session->plan->tiers.at;
         tier < session->plan->tiers.at + session->plan->tiers.count; tier++)
        if (tier->can.finds_any_row && names_select(&session->options->tiers, tier->name))
            plan->tiers.at[plan->tiers.count++] = *tier;
    if (plan->tiers.count > 0)
        return true;
    error_set(err, ERROR_PLAN, "the drill needs a tier with hot_keys, and %s has none", plan->file);
    return failure_hint(err, "its readers look rows up by id, with a query such as: SELECT * FROM "
                             "products WHERE id = ANY($1)");
}

static bool play(struct session *session, struct error *err) {
    const struct options *options = session->options;
    struct drill_result *result = session->result->own;
    struct drill drill = {.session = session};
    const uint64_t clients = options->clients > 0 ? options->clients : DEFAULT_CLIENTS;
    const bool ok =
        session_open_redis(session, REDIS_WRITES, err) && session_open_postgres(session, err) &&
        drill_keys_open(&drill.keys, session, err) &&
        setup_check_room(session, &drill.keys, clients, err) &&
        readers_open(&drill.readers, session, clients, err) && run_scenarios(&drill, err);
    session_settle(session);
    loop_close_within(&session->loop, CLEAR_SECONDS);
    if (!ok && result->scenarios != NULL &&
        !setup_remove_keys(session, &drill.keys, &(struct error){0}))
        session_warn(session, "could not remove the keys under %s; they expire within half an hour",
                     drill.keys.prefix.text);
    for (size_t i = 0; i < drill.keys.sources.count; i++)
        result->warm_up_queries += drill.keys.sources.at[i].lookups;
    readers_free(&drill.readers);
    drill_keys_free(&drill.keys);
    return ok && judge(result, options->max_db_qps, err);
}

/* The drill has a session of its own, with fewer tiers than the plan and no rate limits. */
bool command_drill(struct session *session, struct error *err) {
    struct plan plan;
    if (!check_call(session->options, err) || !narrow(&plan, session, err))
        return false;
    struct session own =
        session_create(&plan, session->options, session->result, session->problems);
    own.row_pacer.rate = own.key_pacer.rate = 0;
    const bool ok = play(&own, err);
    session_free(&own);
    return ok;
}
