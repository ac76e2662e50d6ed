/* `drill`: plays the application through each scenario, unprotected and protected. */
#include "base/key_set.h"
#include "base/log.h"
#include "bloom/build.h"
#include "commands/commands.h"
#include "commands/drill/scenarios.h"
#include "gate/room.h"
#include "protocol/resp.h"
#include "write/writer.h"

#include <math.h>

enum { FILTER_TTL = 600 };

/* A plan does not say which tier a filter is for, so see which one holds the tier's ids. */
static bool holds_hot_ids(struct bloom_filter *filter, const struct drill_keys *keys, bool *holds,
                          struct error *err) {
    SCOPED(key_set) hot = {0};
    size_t found = 0, wanted = 0;
    FOR_EACH (entry, keys->entries, keys->hot_count)
        wanted += entry->source == keys->guarded && key_set_add(&hot, entry_id(entry), 0);
    if (!bloom_filter_size(filter, err))
        return false;
    struct slice id;
    for (uint64_t offset = 0; offset < spool_size(&filter->ids); found += key_set_has(&hot, id, 0))
        if (!spool_read(&filter->ids, &offset, &id, err))
            return false;
    *holds = found * 2 > wanted;
    return true;
}

static bool build_filter(struct session *session, struct drill_keys *keys, struct error *err) {
    for (size_t i = 0; keys->filter == NULL && i < keys->filters.count; i++) {
        struct bloom_filter *filter = &keys->filters.at[i];
        struct bloom *rule = arena_allocate(&keys->arena, 1, sizeof *rule);
        *rule = *filter->rule;
        rule->backend = BLOOM_BITMAP;
        rule->ttl = FILTER_TTL;
        filter->rule = rule;
        filter->key = slice_of(arena_printf(&keys->arena, "%s%s", keys->prefix.text, rule->key));
        bool holds;
        if (!holds_hot_ids(filter, keys, &holds, err))
            return false;
        keys->filter = holds ? filter : NULL;
    }
    return keys->filter == NULL ||
           bloom_build(keys->filter, &(struct standby){.session = session}, err);
}

/* With the same writer as `run`. */
static bool warm(struct session *session, const struct drill_keys *keys, struct error *err) {
    struct writer writer;
    const bool ok = writer_open(&writer, session, &keys->sources, (struct bloom_filters){0},
                                (struct write_options){WRITE_ALL, .skips_recheck = true}, err) &&
                    writer_write(&writer, 100, &(struct observation){0}, err);
    if (!ok)
        session_settle(session);
    writer_close(&writer);
    return ok;
}

/* Fails with ERROR_BLOCKED unless Redis has room for all of the drill's keys and connections. The
 * readers fill keys as an application would, so nothing checks their writes. */
static bool check_room(struct session *session, const struct drill_keys *keys, uint64_t clients,
                       struct error *err) {
    enum { CLIENT_BYTES = 48 << 10, MARKER_BYTES = 256 };
    SCOPED(observation) primaries = {0};
    struct transfer transfer;
    SCOPED(room) room = {session, .max_share = NAN};
    bool fits = true;
    transfer_open(&transfer, session, &keys->sources, session->result->tiers, (struct sink){0});
    bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &primaries, err) &&
              room_check_known(session, &primaries, err);
    room_start(&room, &primaries);
    if (ok && room.is_limited) {
        ok = dry_run_check_fit(&transfer, &keys->sources, &keys->filters, &primaries, &fits, err) &&
             fits;
        const double others = (double)(clients * CLIENT_BYTES +
                                       (keys->malformed_count + keys->absent_count) * MARKER_BYTES);
        ok = ok && (room_claim(&room, keys->entries[0].key,
                               session->result->memory_estimate + others, 0, err) ||
                    (room.has_refused && other_keys_explain(session, &keys->sources, err)));
    }
    transfer_close(&transfer);
    return ok;
}

/* Removes every key that the run can have written. Only the hottest has a mutex. */
static bool remove_keys(struct redis *redis, const struct drill_keys *keys, struct error *err) {
    SCOPED(buffer) name = {0};
    if (keys->filter != NULL)
        redis_push(redis, &(struct request){keys->filter->key, .verb = "DEL"});
    redis_push(redis, &(struct request){mutex_name(keys->entries, &name), .verb = "DEL"});
    FOR_EACH (entry, keys->entries, keys->hot_count + keys->malformed_count + keys->absent_count) {
        for (size_t copy = 0; copy < tier_copies(entry->source->tier); copy++) {
            const struct slice key =
                key_copy_name(entry->key, entry->source->tier->copies, copy, &name);
            if (!redis_send(redis, &(struct request){key, .verb = "DEL"}, err))
                return false;
        }
    }
    return redis_drain(redis, err);
}

struct drill_result {
    struct scenario_result *scenarios;
    size_t scenario_count;
    uint64_t warm_up_queries;
};

enum { DEFAULT_CLIENTS = 50, MAX_CLIENTS = 500 };
static const double DEFAULT_SECONDS = 3, MAX_SECONDS = 300, PUBLISH_SECONDS = 0.5,
                    CLEAR_SECONDS = 0.7;

struct drill {
    struct session *session;
    struct drill_keys keys;
    size_t clients;
};

/* A message is ["message", channel, key]. */
static bool take_message(struct session *session, struct link *subscriber,
                         struct application *application, struct error *err) {
    subscriber->until = clock_now() + session->redis_settings.timeout;
    SCOPED_REPLY *message = link_call(subscriber, (struct words){0}, err);
    if (message == NULL)
        return (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED) &&
               failure_in(err, "the subscription to Redis");
    local_drop(application, reply_text(reply_at(message, 2)));
    return true;
}

/* The hottest key is announced as changed twice a second, as a writer would. */
static bool play_publisher(struct drill *drill, struct application *application,
                           const char *channel, struct error *err) {
    struct session *session = drill->session;
    const struct slice hottest = drill->keys.entries[0].key;
    const char *own_channel =
        arena_printf(&drill->keys.arena, "%s%s", drill->keys.prefix.text, channel);
    struct link subscriber = {0};
    bool ok = redis_subscribe(session->redis, slice_of(own_channel), &subscriber, err);
    while (ok && clock_now() + PUBLISH_SECONDS < application->ends_at &&
           (ok = loop_sleep(&session->loop, PUBLISH_SECONDS, err))) {
        RESP(redis_command(session->redis), LITERAL("PUBLISH"), slice_of(own_channel), hottest);
        redis_push(session->redis, &(struct request){.key = hottest});
        ok = redis_drain(session->redis, err) &&
             take_message(session, &subscriber, application, err);
    }
    link_close(&subscriber);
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
        remove_keys(session->redis, &drill->keys, err) &&
        loop_sleep(&session->loop, application->ends_at - seconds / 3 - clock_now(), err);
    application->cache_is_down = false;
    return ok;
}

static bool run_traffic(struct drill *drill, const struct run_setup *setup, struct drill_run *run,
                        struct error *err) {
    struct application application;
    const bool ok =
        application_open(&application, drill->session, &drill->keys, drill->clients, err) &&
        readers_start(&application, &setup->traffic, err) &&
        (setup->channel == NULL || play_publisher(drill, &application, setup->channel, err)) &&
        (!setup->loses_cache || play_outage(drill, &application, setup->traffic.seconds, err));
    application.has_failed |= !ok;
    const bool has_read = readers_finish(&application, run, ok ? err : &(struct error){0});
    application_close(&application);
    return ok && has_read;
}

static bool run_once(struct drill *drill, enum scenario scenario, bool is_protected,
                     struct scenario_result *result, struct error *err) {
    struct session *session = drill->session;
    struct drill_keys *keys = &drill->keys;
    const double duration = session->options->duration;
    struct run_setup setup =
        scenario_prepare(scenario, keys, duration > 0 ? duration : DEFAULT_SECONDS);
    setup.traffic.seed = random_mix(session->options->seed + scenario);
    log_line(LOG_INFO, "%s, %s: %s", result->name, is_protected ? "protected" : "unprotected",
             show_duration(setup.traffic.seconds).text);
    if ((session->pg == NULL && !session_open_postgres(session, err)) ||
        (is_protected && scenario == PENETRATION && !build_filter(session, keys, err)))
        return false;
    if (is_protected)
        scenario_protect(scenario, keys, &setup, result, &session->result->arena);
    if (setup.is_warmed && !warm(session, keys, err))
        return false;
    postgres_close(session->pg); /* the readers get the plan's connections */
    session->pg = NULL;
    return run_traffic(drill, &setup, is_protected ? &result->protected : &result->unprotected,
                       err) &&
           remove_keys(session->redis, keys, err);
}

static bool run_scenarios(struct drill *drill, struct error *err) {
    struct session *session = drill->session;
    struct drill_result *result = session->result->own;
    result->scenarios =
        arena_allocate(&session->result->arena, SCENARIO_COUNT, sizeof *result->scenarios);
    for (enum scenario scenario = 0; scenario < SCENARIO_COUNT; scenario++) {
        if (!names_select(&session->options->scenarios, scenario_names.at[scenario]))
            continue;
        if (scenario == PENETRATION && drill->keys.guarded == NULL) {
            session_skip_check(
                session,
                "penetration: ids can be invented only for an integer, UUID or text column");
            continue;
        }
        struct scenario_result *played = &result->scenarios[result->scenario_count];
        played->name = scenario_names.at[scenario];
        if (!run_once(drill, scenario, false, played, err) ||
            !run_once(drill, scenario, true, played, err))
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
    FOR_EACH (name, options->scenarios.at, options->scenarios.count)
        if (!names_have(&scenario_names, *name)) {
            error_set(err, ERROR_PLAN, "unknown scenario %s", in_quotes(*name).text);
            return failure_hint(err, "the scenarios are " SCENARIO_NAMES);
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
    FOR_EACH (tier, session->plan->tiers.at, session->plan->tiers.count)
        if (tier->can.finds_any_row && names_select(&session->options->tiers, tier->name))
            plan->tiers.at[plan->tiers.count++] = *tier;
    if (plan->tiers.count > 0)
        return true;
    error_set(err, ERROR_PLAN, "the drill needs a tier with hot_keys, and %s has none", plan->file);
    return failure_hint(err, "its readers look rows up by id, with a query such as: SELECT * FROM "
                             "products WHERE id = ANY($1)");
}

/* Fails with ERROR_BLOCKED if a protected run passes --max-db-qps. The drill has a session of its
 * own, with fewer tiers than the plan and no rate limits. */
static bool command_drill(struct session *whole, struct error *err) {
    const struct options *options = whole->options;
    struct plan plan;
    if (!check_call(options, err) || !narrow(&plan, whole, err))
        return false;
    SCOPED(session) own = session_create(&plan, options, whole->result, whole->problems);
    struct session *session = &own;
    own.row_pacer.rate = own.key_pacer.rate = 0;
    struct drill_result *result = session->result->own;
    struct drill drill = {session,
                          .clients = options->clients > 0 ? options->clients : DEFAULT_CLIENTS};
    const bool ok =
        session_open_redis(session, REDIS_WRITES, err) && session_open_postgres(session, err) &&
        drill_keys_open(&drill.keys, session, err) &&
        check_room(session, &drill.keys, drill.clients, err) && run_scenarios(&drill, err);
    session_settle(session);
    loop_close_within(&session->loop, CLEAR_SECONDS);
    if (!ok && result->scenarios != NULL &&
        !remove_keys(session->redis, &drill.keys, &(struct error){0}))
        session_warn(session, "could not remove the keys under %s; they expire within half an hour",
                     drill.keys.prefix.text);
    for (size_t i = 0; i < drill.keys.sources.count; i++)
        result->warm_up_queries += drill.keys.sources.at[i].lookups;
    drill_keys_free(&drill.keys);
    return ok && judge(result, options->max_db_qps, err);
}

static json_t *run_json(const struct drill_run *run) {
    return JSON_OBJECT(
        PAIR("db_queries", run->db_queries), PAIR("worst_second_db_queries", run->worst_second),
        PAIR("hit_rate", run->hit_rate), PAIR("p50_ms", run->p50 * 1000),
        PAIR("p99_ms", run->p99 * 1000), PAIR("reads", run->reads),
        PAIR("redis_reads", run->redis_reads), PAIR("busiest_key_reads", run->busiest_key_reads),
        PAIR("turned_away", run->turned_away), PAIR("unanswered", run->unanswered));
}

static void add_json(json_t *root, const struct result *result) {
    const struct drill_result *own = result->own;
    json_t *scenarios = json_array();
    FOR_EACH (scenario, own->scenarios, own->scenario_count)
        JSON_APPEND(scenarios, PAIR("name", scenario->name), PAIR("failed", scenario->failed),
                    PAIR("unprotected", run_json(&scenario->unprotected)),
                    PAIR("protected", run_json(&scenario->protected)),
                    PAIR("protections",
                         json_from_texts(scenario->protections.at, scenario->protections.count)),
                    PAIR("assumed", json_from_texts(scenario->assumed.at, scenario->assumed.count)),
                    PAIR("advice", json_from_texts(scenario->advice.at, scenario->advice.count)));
    JSON_ADD(root, PAIR("scenarios", scenarios), PAIR("warm_up_queries", own->warm_up_queries));
}

static void add_counts(struct table *table, const char *label, uint64_t unprotected,
                       uint64_t protected) {
    TABLE_ROW(table, label, show_count(unprotected).text, show_count(protected).text);
}

static void add_figures(struct table *table, const char *label, struct shown (*shown)(double),
                        double unprotected, double protected) {
    TABLE_ROW(table, label, isnan(unprotected) ? "-" : shown(unprotected).text,
              isnan(protected) ? "-" : shown(protected).text);
}

static void print_scenario(FILE *out, const struct scenario_result *scenario) {
    const struct drill_run *without = &scenario->unprotected, *with = &scenario->protected;
    struct table table = TABLE("lrr", scenario->name, "unprotected", "protected");
    add_counts(&table, "reads", without->reads, with->reads);
    add_counts(&table, "database queries", without->db_queries, with->db_queries);
    add_counts(&table, "  in the worst second", without->worst_second, with->worst_second);
    add_figures(&table, "hit rate", show_share, without->hit_rate, with->hit_rate);
    add_figures(&table, "p50 latency", show_duration, without->p50, with->p50);
    add_figures(&table, "p99 latency", show_duration, without->p99, with->p99);
    if (strcmp(scenario->name, "hot-key") == 0) {
        add_counts(&table, "Redis reads", without->redis_reads, with->redis_reads);
        add_counts(&table, "  of the busiest key", without->busiest_key_reads,
                   with->busiest_key_reads);
    }
    if (with->turned_away > 0)
        add_counts(&table, "turned away", without->turned_away, with->turned_away);
    if (without->unanswered + with->unanswered > 0)
        add_counts(&table, "unanswered", without->unanswered, with->unanswered);
    table_print(&table, out);
    SCOPED(arena) arena = {0};
    print_line(out, "  %s%s",
               scenario->protections.count > 0 ? "protected by "
                                               : "the plan has no protection for this",
               names_joined(&scenario->protections, ", ", &arena));
    for (size_t i = 0; i < scenario->assumed.count; i++)
        print_line(out, "  assumed of your application: %s", scenario->assumed.at[i]);
    for (size_t i = 0; i < scenario->advice.count; i++)
        print_line(out, "  not in the plan: %s", scenario->advice.at[i]);
}

static void print(FILE *out, const struct report *report) {
    const struct drill_result *result = report->result->own;
    if (result->scenario_count > 0)
        print_headline(out, report, "played %s",
                       show_counted(result->scenario_count, "scenario").text);
    for (size_t i = 0; i < result->scenario_count; i++)
        print_scenario(out, &result->scenarios[i]);
}

const struct command_ops drill_ops = {
    .perform = command_drill,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct drill_result),
};
