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

enum { RELEASE_TRIES = 20 };
static const double RELEASE_DELAY = 0.1;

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
           (err->kind == ERROR_BLOCKED || err->kind == ERROR_PLAN || err->kind == ERROR_FAILED);
}

static void give_slot_back(struct session *session, struct follow_result *result) {
    struct replication_settings settings;
    struct error fault = {0};
    bool ok = intake_settings(session, &settings, &fault);
    /* The walsender that has just lost its reader may keep the slot for a moment. */
    for (int tries = 0;
         ok && !replication_drop_slot(&settings, &session->loop, &result->has_dropped, &fault);)
        ok = fault.kind == ERROR_LOCKED && ++tries < RELEASE_TRIES &&
             loop_sleep(&session->loop, RELEASE_DELAY, &fault);
    if (!ok)
        log_line(LOG_WARNING, "the slot %s holds WAL until --drop-slot removes it: %s",
                 result->slot, fault.message);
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
    if (drops_slot)
        give_slot_back(session, result);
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
    for (size_t i = 0; i < result->tier_count; i++) {
        const struct tier_result *tier = &result->tiers[i];
        const struct apply_counts counts =
            figures->tiers != NULL ? figures->tiers[i] : (struct apply_counts){0};
        json_t *object = json_pack(
            "{so sb so so so so so}", "name", json_from_text(tier->name), "failed", tier->failed,
            "written", json_from_count(counts.written), "markers", json_from_count(counts.markers),
            "removed", json_from_count(counts.removed), "bad", json_from_count(counts.bad),
            "repeated", json_from_count(counts.repeated));
        if (tier->comparison.finding != FINDING_NONE)
            json_object_set_new(object, "compare", comparison_json(&tier->comparison));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *figures_json(const struct follow_figures *figures) {
    return json_pack("{ss sb so so so so so}", "state", follow_state_names[figures->state], "ready",
                     figures->state == FOLLOW_READY, "lag_seconds", json_from_figure(figures->lag),
                     "wal_held_bytes", json_from_whole(figures->held_bytes), "transactions",
                     json_from_count(figures->transactions), "changes",
                     json_from_count(figures->changes), "reconnects",
                     json_from_count(figures->reconnects));
}

static json_t *repairs_json(const struct repair_counts *counts) {
    return json_pack("{so so so so so}", "count", json_from_count(counts->repairs), "written",
                     json_from_count(counts->written), "changed", json_from_count(counts->changed),
                     "removed", json_from_count(counts->removed), "unjudged",
                     json_from_count(counts->unjudged));
}

static const char *target_name(const struct plan *plan, size_t target) {
    return target < plan->tiers.count ? plan->tiers.at[target].name
                                      : plan->blooms.at[target - plan->tiers.count].key;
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
            json_array_append_new(
                list, JSON_OBJECT(
                          PAIR("name", target_name(own->plan, i)), PAIR("count", counts->count),
                          PAIR("seconds", counts->seconds), PAIR("written", counts->written),
                          PAIR("removed", counts->removed),
                          PAIR("cause", slice_of(counts->cause.what.text)), PAIR("watch", watch)));
    }
    return list;
}

static void add_json(json_t *root, const struct result *result) {
    const struct follow_result *own = result->own;
    json_object_set_new(root, "slot", json_from_text(own->slot));
    if (own->task == TASK_SETUP)
        JSON_ADD(root, PAIR("sql", own->sql), PAIR("watch", own->watched));
    if (own->task == TASK_DROP_SLOT)
        json_object_set_new(root, "dropped", json_boolean(own->has_dropped));
    if (own->task != TASK_FOLLOW)
        return;
    json_object_set_new(root, "stream", figures_json(&own->figures));
    json_object_set_new(root, "refreshed", json_from_count(own->figures.refreshed));
    json_object_set_new(root, "repairs", repairs_json(&own->figures.repairs));
    json_object_set_new(root, "rereads", rereads_json(own));
    json_object_set_new(root, "tiers", tiers_json(result, &own->figures));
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
            print_line(out, "Read %s again %s, last because of %s",
                       show_quoted(slice_of(target_name(own->plan, i))).text,
                       show_counted(figures->rereads[i].count, "time").text,
                       figures->rereads[i].cause.what.text);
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
