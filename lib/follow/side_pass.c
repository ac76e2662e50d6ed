#include "follow/side_pass.h"

#include "base/log.h"

static void note_change(void *context, struct slice key) {
    struct side_pass *pass = context;
    key_set_add(&pass->changed, key, 0);
    pass->was_overtaken |= key_set_has(&pass->unanswered, key, 0);
}

/* The key before this one has been queued by now, so the mark covers all the earlier ones. */
static bool may_touch(void *context, struct slice key) {
    struct side_pass *pass = context;
    if (key_set_has(&pass->changed, key, 0))
        return false;
    if (redis_has_answered(pass->session.redis, redis_mark(pass->session.redis)))
        key_set_free(&pass->unanswered);
    key_set_add(&pass->unanswered, key, 0);
    return true;
}

static bool note_key(void *context, const struct tier_progress *progress, struct slice key,
                     struct error *err) {
    return apply_note_planned(((struct side_pass *)context)->apply, progress->index, key, err);
}

struct pruning {
    struct side_pass *pass;
    struct writer *writer;
    size_t tier;
};

static bool keeps_key(void *context, struct slice key, bool *is_kept, struct error *err) {
    const struct pruning *pruning = context;
    struct writer *writer = pruning->writer;
    *is_kept =
        counts_has_key(&writer->transfer, key) || key_set_has(&pruning->pass->changed, key, 0);
    return *is_kept || writer_remove(&writer->tiers[pruning->tier], key, COUNT_REMOVED, err);
}

static bool remove_dropped_keys(struct side_pass *pass, struct writer *writer, struct error *err) {
    for (size_t i = 0; i < writer->transfer.tier_count; i++)
        if (!pass->is_idle[i] && !roster_prune(apply_roster(pass->apply, i), &pass->session.loop,
                                               keeps_key, &(struct pruning){pass, writer, i}, err))
            return false;
    return redis_drain(pass->session.redis, err);
}

static bool add_all_ids(const struct side_pass *pass, const struct bloom_filters *filters,
                        struct error *err) {
    const struct plan *plan = pass->session.plan;
    FOR_EACH (filter, filters->at, filters->count) {
        SCOPED(bloom_additions) additions = {.filter = filter};
        if (!pass->is_idle[plan->tiers.count + (size_t)(filter->rule - plan->blooms.at)] &&
            !(bloom_additions_note(&additions, (struct slice){0}, err) &&
              bloom_additions_send(&additions, err)))
            return false;
    }
    return true;
}

static bool write_tiers(struct side_pass *pass, struct writer *writer, struct error *err) {
    struct session *session = &pass->session;
    SCOPED(observation) primaries = {0};
    writer->transfer.keeps_named_keys = true;
    if (!redis_observe(session->redis, OBSERVE_PRIMARIES, &primaries, err) ||
        !writer_write(writer, 100, &primaries, err) ||
        (pass->has_rows && !remove_dropped_keys(pass, writer, err)))
        return false;
    if (writer_judge_shortage(writer, err))
        return true;
    if (err->kind != ERROR_BLOCKED)
        return false;
    log_line(LOG_WARNING, "%s; keys that are due wait for the next pass", err->message);
    return recovered(err);
}

/* The main session has reached both servers, so whatever is in the way now should pass. */
static bool connect_session(struct side_pass *pass, struct error *err) {
    if (session_connect_beside(&pass->session, pass->main, err))
        return true;
    err->kind = err->kind == ERROR_INTERRUPTED ? err->kind : ERROR_OUTAGE;
    return false;
}

static bool run_pass(void *context, struct error *err) {
    struct side_pass *pass = context;
    struct session *session = &pass->session;
    const bool builds_filters = pass->has_rows && pass->scope == WRITE_DUE;
    const struct write_watch watch = {note_key, may_touch, pass};
    SCOPED(sources) sources = {0};
    SCOPED(bloom_filters) filters = {0};
    struct writer writer = {0};
    session->good_lists->fault.kind = ERROR_NONE;
    bool ok = connect_session(pass, err) && sources_open(&sources, session, err) &&
              (!pass->has_rows || apply_take_lists(pass->apply, &sources, err)) &&
              (!pass->has_rows || bloom_filters_open_followed(&filters, session, err));
    if (ok && session->good_lists->fault.kind != ERROR_NONE)
        session_warn(session, "%s; going on with the last good list",
                     session->good_lists->fault.message);
    ok = ok && (builds_filters || add_all_ids(pass, &filters, err)) &&
         writer_open(&writer, session, &sources,
                     builds_filters ? filters : (struct bloom_filters){0},
                     (struct write_options){pass->scope, .ignores_max_bad_rows = true,
                                            .accepts_empty_tiers = true, .watch = &watch,
                                            .skips_recheck = true},
                     err) &&
         write_tiers(pass, &writer, err);
    if (!ok)
        session_settle(session);
    const struct tally totals = result_totals(session->result);
    pass->written = writer.session != NULL ? totals.counts[COUNT_WRITTEN] : 0;
    pass->removed = writer.session != NULL ? totals.counts[COUNT_REMOVED] : 0;
    writer_close(&writer);
    key_set_free(&pass->unanswered);
    return ok;
}

static void create_session(struct side_pass *pass) {
    struct session *main = pass->main;
    pass->result = (struct result){0};
    pass->problems = (struct problems){0};
    pass->session = session_create(main->plan, main->options, &pass->result, &pass->problems);
    pass->session.random = (struct random){random_next(&main->random)};
    pass->session.row_pacer.shared = &main->row_pacer;
    pass->session.key_pacer.shared = &main->key_pacer;
    pass->session.idle_tiers = pass->is_idle;
}

static void free_session(struct side_pass *pass) {
    session_free(&pass->session);
    problems_free(&pass->problems);
    result_free(&pass->result);
}

void side_pass_open(struct side_pass *pass, struct session *main, bool has_rows) {
    *pass = (struct side_pass){
        main, .job = {&main->loop, &pass->session.loop, run_pass, .context = pass},
        .is_idle = allocate(main->plan->tiers.count + main->plan->blooms.count, sizeof(bool)),
        .has_rows = has_rows};
    create_session(pass);
}

bool side_pass_start(struct side_pass *pass, struct apply *apply, struct error *err) {
    pass->apply = apply;
    pass->started = clock_now();

    pass->session.good_lists = pass->main->good_lists;
    pass->session.records = pass->has_rows ? pass->main->records : NULL;
    if (pass->has_rows)
        apply_tell_keys(apply, note_change, pass);
    return side_job_start(&pass->job, err);
}

void side_pass_finish(struct side_pass *pass) {
    if (pass->job.state == SIDE_IDLE)
        return;
    side_job_finish(&pass->job);
    if (pass->has_rows)
        apply_tell_keys(pass->apply, NULL, NULL);
    key_set_free(&pass->changed);
    struct result *reported = pass->main->result;
    FOR_EACH (warning, pass->result.warnings.at, pass->result.warnings.count)
        result_note(reported, &reported->warnings, *warning);
    if (!pass->session.loop.closing)
        return;
    free_session(pass);
    create_session(pass);
}

void side_pass_close(struct side_pass *pass) {
    if (pass->main == NULL)
        return;
    side_pass_finish(pass);
    free_session(pass);
    free(pass->is_idle);
}
