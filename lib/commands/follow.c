/* `follow`: warms, and then keeps the plan's keys true from PostgreSQL's stream of changes. */
#include "base/log.h"
#include "base/signals.h"
#include "commands/commands.h"
#include "follow/setup.h"
#include "follow/status.h"

#include <signal.h>

struct follow_result {
    enum follow_task { TASK_NONE, TASK_FOLLOW, TASK_SETUP, TASK_DROP_SLOT } task;
    const char *slot; /* NULL for a temporary one */
    struct follow_figures figures;
    const char *sql;     /* of --setup; empty if nothing is missing */
    const char *watched; /* of --setup: the watch that was worked out */
    const struct plan *plan;
    bool has_dropped;
};

static bool print_setup(struct session *session, struct follow_result *result, struct error *err) {
    SCOPED(buffer) script = {0}, watched = {0};
    if (!session_open_postgres(session, err) || !setup_script(session, &script, &watched, err))
        return false;
    result->task = TASK_SETUP;
    session->result->is_data = true;
    result->watched = buffer_move(&watched, &session->result->arena).data;
    result->sql = buffer_move(&script, &session->result->arena).data;
    return true;
}

static bool drop_slot(struct session *session, struct follow_result *result, struct error *err) {
    if (result->slot == NULL) {
        error_set(err, ERROR_PLAN, "--drop-slot: %s has no follow.slot", session->plan->file);
        return failure_hint(err, "a temporary slot ends with its connection");
    }
    struct replication_settings settings;
    if (!session_open_postgres(session, err) || !intake_settings(session, &settings, err) ||
        !replication_drop_slot(&settings, &session->loop, &result->has_dropped, err))
        return false;
    result->task = TASK_DROP_SLOT;
    return true;
}

/* The end of --for is a success only if the cache is true at that moment. */
static bool judge_end(const struct follow_figures *figures, struct error *err) {
    static const char *const reasons[] = {
        [FOLLOW_STARTING] = "before the warm-up began",
        [FOLLOW_REPAIRING] = "before the whole plan was compared",
        [FOLLOW_BEHIND] = "before follow had caught up",
        [FOLLOW_NO_REDIS] = "while Redis was away",
        [FOLLOW_NO_POSTGRES] = "while PostgreSQL was away",
    };
    *err = (struct error){0};
    return figures->state == FOLLOW_READY ||
           failure(err, ERROR_TIMEOUT, "the time of --for ended %s, so keys may be wrong",
                   reasons[figures->state]);
}

/* A start that is refused is seldom tried again soon, and its slot would hold WAL all that time. */
static bool made_slot_in_vain(const struct follower *follower, const struct error *err) {
    const struct replication *stream = follower->intake.stream;
    return follower->session->plan->follow.slot != NULL && stream != NULL &&
           replication_status(stream)->slot_is_new && follower->repairs.repairs == 0 &&
           (err->kind == ERROR_BLOCKED || pg_has_refused(err));
}

static bool follow(struct session *session, struct follow_result *result, struct error *err) {
    const struct options *options = session->options;
    const double end = options->follow_for > 0 ? clock_now() + options->follow_for : NEVER;
    session->loop.deadline = fmin(end, options->deadline);
    result->task = TASK_FOLLOW;
    struct follower follower = {.session = session};
    struct status status;
    const bool ok = status_open(&status, &follower, &result->figures, err) &&
                    session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) && follower_open(&follower, err) &&
                    follower_run(&follower, err);
    const bool is_over =
        !ok && err->kind == ERROR_TIMEOUT && end <= fmin(clock_now(), options->deadline);
    const bool is_clean_stop =
        !ok && err->kind == ERROR_INTERRUPTED && signals_received() == SIGTERM;
    status_close(&status);
    follower_stop(&follower);
    session_settle(session);
    const bool drops_slot = !ok && made_slot_in_vain(&follower, err);
    follower_close(&follower);
    struct replication_settings settings;
    struct error fault;
    if (drops_slot &&
        !(intake_settings(session, &settings, &fault) &&
          replication_drop_slot(&settings, &session->loop, &result->has_dropped, &fault)))
        log_line(LOG_WARNING, "the slot %s holds WAL until --drop-slot removes it: %s",
                 result->slot, fault.message);
    const enum follow_state state = result->figures.state;
    if (is_clean_stop && (state == FOLLOW_READY || state == FOLLOW_BEHIND))
        return recovered(err);
    return is_over ? judge_end(&result->figures, err) : ok;
}

static bool check_has_rows(const struct plan *plan, struct error *err) {
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count)
        if (tier->can.has_rows)
            return true;
    if (plan->blooms.count > 0)
        return true;
    error_set(err, ERROR_PLAN,
              "follow sees only PostgreSQL's changes, and no tier of %s has a query", plan->file);
    return failure_hint(err, "use run, or refresh --every");
}

static bool command_follow(struct session *session, struct error *err) {
    const struct options *options = session->options;
    struct follow_result *result = session->result->own;
    result->plan = session->plan;
    result->slot = session->plan->follow.slot;
    const bool follows = options->follow_for > 0 || options->ready_file != NULL;
    if (options->setup + options->drop_slot + follows > 1)
        return failure(err, ERROR_PLAN, "%s does only that, so it cannot be used with %s",
                       options->setup ? "--setup" : "--drop-slot",
                       !follows                  ? "--drop-slot"
                       : options->follow_for > 0 ? "--for"
                                                 : "--ready-file");
    return check_has_rows(session->plan, err) &&
           (options->setup       ? print_setup
            : options->drop_slot ? drop_slot
                                 : follow)(session, result, err);
}

static json_t *tiers_json(const struct result *result, const struct follow_figures *figures) {
    json_t *list = json_array();
    FOR_EACH (tier, result->tiers, result->tier_count) {
        const struct apply_counts counts = figures->tiers != NULL
                                               ? figures->tiers[tier - result->tiers]
                                               : (struct apply_counts){0};
        json_t *object = JSON_OBJECT(
            PAIR("name", tier->name), PAIR("failed", tier->failed), PAIR("written", counts.written),
            PAIR("markers", counts.markers), PAIR("removed", counts.removed),
            PAIR("bad", counts.bad), PAIR("repeated", counts.repeated));
        if (tier->comparison.finding != FINDING_NONE)
            JSON_ADD(object, PAIR("compare", comparison_json(&tier->comparison)));
        json_array_append_new(list, object);
    }
    return list;
}

static size_t reread_count(const struct follow_result *own) {
    return own->figures.rereads != NULL ? own->plan->tiers.count + own->plan->blooms.count : 0;
}

static json_t *rereads_json(const struct follow_result *own) {
    json_t *list = json_array();
    for (size_t i = 0; i < reread_count(own); i++) {
        const struct reread_counts *counts = &own->figures.rereads[i];
        const char *watch = counts->cause.watch.text[0] != '\0' ? counts->cause.watch.text : NULL;
        if (counts->count > 0)
            JSON_APPEND(list, PAIR("name", target_name(own->plan, i)), PAIR("count", counts->count),
                        PAIR("seconds", counts->seconds), PAIR("written", counts->written),
                        PAIR("removed", counts->removed),
                        PAIR("cause", slice_of(counts->cause.what.text)), PAIR("watch", watch));
    }
    return list;
}

static void add_json(json_t *root, const struct result *result) {
    const struct follow_result *own = result->own;
    const struct follow_figures *figures = &own->figures;
    const struct repair_counts *counts = &figures->repairs;
    JSON_ADD(root, PAIR("slot", own->slot));
    if (own->task == TASK_SETUP)
        JSON_ADD(root, PAIR("sql", own->sql), PAIR("watch", own->watched));
    if (own->task == TASK_DROP_SLOT)
        JSON_ADD(root, PAIR("dropped", own->has_dropped));
    if (own->task != TASK_FOLLOW)
        return;
    json_t *stream = JSON_OBJECT(
        PAIR("state", follow_state_names[figures->state]),
        PAIR("ready", (bool)(figures->state == FOLLOW_READY)), PAIR("lag_seconds", figures->lag),
        PAIR("wal_held_bytes", json_from_whole(figures->held_bytes)),
        PAIR("transactions", figures->transactions), PAIR("changes", figures->changes),
        PAIR("reconnects", figures->reconnects));
    json_t *repairs =
        JSON_OBJECT(PAIR("count", counts->repairs), PAIR("written", counts->written),
                    PAIR("changed", counts->changed), PAIR("removed", counts->removed),
                    PAIR("unjudged", counts->unjudged));
    JSON_ADD(root, PAIR("stream", stream), PAIR("refreshed", figures->refreshed),
             PAIR("repairs", repairs), PAIR("rereads", rereads_json(own)),
             PAIR("tiers", tiers_json(result, figures)));
}

static void print_following(FILE *out, const struct report *report) {
    const struct result *result = report->result;
    const struct follow_result *own = result->own;
    const struct follow_figures *figures = &own->figures;
    print_headline(out, report, "followed %s of %s", show_counted(figures->changes, "change").text,
                   show_counted(figures->transactions, "transaction").text);
    struct table table = {.alignment = "lrrrrr"};
    TABLE_ROW(&table, "tier", "written", "markers", "removed", "bad", "repeated");
    for (size_t i = 0; i < result->tier_count; i++) {
        const struct apply_counts *counts = &figures->tiers[i];
        TABLE_ROW(&table, result->tiers[i].name, show_count(counts->written).text,
                  show_count(counts->markers).text, show_count(counts->removed).text,
                  show_count(counts->bad).text, show_count(counts->repeated).text);
    }
    table_print(&table, out);
    fputc('\n', out);
    print_line(out, "%s of the whole plan wrote %s, and removed %s",
               show_counted(figures->repairs.repairs, "comparison").text,
               show_counted(figures->repairs.written, "key").text,
               show_count(figures->repairs.removed).text);
    for (size_t i = 0; i < reread_count(own); i++)
        if (figures->rereads[i].count > 0)
            print_line(out, "Read %s again %s, last because of %s; that wrote %s, and removed %s",
                       show_quoted(slice_of(target_name(own->plan, i))).text,
                       show_counted(figures->rereads[i].count, "time").text,
                       figures->rereads[i].cause.what.text,
                       show_counted(figures->rereads[i].written, "key").text,
                       show_count(figures->rereads[i].removed).text);
    if (figures->refreshed > 0)
        print_line(out, "Rewrote %s that were absent or due",
                   show_counted(figures->refreshed, "key").text);
    if (own->slot != NULL && !own->has_dropped)
        print_line(out,
                   "The slot %s holds %s of WAL, and more with each write, until follow runs again "
                   "or --drop-slot removes it.",
                   own->slot, show_size(figures->held_bytes).text);
}

static void print(FILE *out, const struct report *report) {
    const struct follow_result *own = report->result->own;
    for (struct slice rest = slice_of(own->task == TASK_SETUP ? own->watched : "");
         rest.length > 0;) {
        const struct slice line = slice_split(&rest, '\n');
        fprintf(out, "-- %.*s\n", (int)line.length, line.data);
    }
    if (own->task == TASK_SETUP)
        fputs(own->sql[0] != '\0' ? own->sql : "-- PostgreSQL is set up for this plan.\n", out);
    if (own->task == TASK_DROP_SLOT)
        print_headline(out, report, own->has_dropped ? "dropped the slot %s" : "found no slot %s",
                       own->slot);
    if (own->task == TASK_FOLLOW && own->figures.tiers != NULL)
        print_following(out, report);
    comparisons_print(out, report->result);
}

const struct command_ops follow_ops = {
    .perform = command_follow,
    .view = {.add_json = add_json, .print = print},
    .result_size = sizeof(struct follow_result),
};
