#include "follow/due_pass.h"

#include "base/log.h"

static const double SHORTEST_PERIOD = 0.1, LONGEST_PERIOD = 600, TURN_SECONDS = 0.005;
static const double SMALLEST_TURN = 64;

static double shorter(double period, double ahead) {
    return ahead > 0 ? fmin(period, ahead / 2) : period;
}

static double period_of(const struct plan *plan) {
    double period = LONGEST_PERIOD;
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count)
        period = shorter(period, amount_of(tier->refresh.ahead, tier->ttl.base));
    for (size_t i = 0; i < plan->blooms.count; i++)
        period = shorter(period, amount_of(plan->refresh.ahead, plan->blooms.at[i].ttl));
    return fmax(period, SHORTEST_PERIOD);
}

void due_pass_open(struct due_pass *pass, struct session *session) {
    *pass = (struct due_pass){
        session, .good_lists.by_tier = allocate(session->plan->tiers.count, sizeof(struct spool))};
    session->good_lists = &pass->good_lists;
}

void due_pass_end(struct due_pass *pass) {
    const double now = clock_now();
    pass->next_turn = (pass->is_running ? pass->started : now) + period_of(pass->session->plan);
    pass->next_turn = fmax(pass->next_turn, now + SHORTEST_PERIOD);
    if (!pass->is_running)
        return;
    pass->is_running = false;
    apply_note_keys(pass->apply, NULL);
    key_set_free(&pass->changed);
    if (pass->writer.session != NULL) {
        pass->written += result_totals(pass->session->result).counts[COUNT_WRITTEN];
        writer_close(&pass->writer);
    }
    sources_free(&pass->sources);
    bloom_filters_free(&pass->filters);
}

void due_pass_close(struct due_pass *pass) {
    if (pass->session == NULL)
        return;
    due_pass_end(pass);
    for (size_t i = 0; i < pass->session->plan->tiers.count; i++)
        spool_free(&pass->good_lists.by_tier[i]);
    free(pass->good_lists.by_tier);
    pass->session->good_lists = NULL;
    observation_free(&pass->observation);
}

static bool begin(struct due_pass *pass, struct error *err) {
    struct session *session = pass->session;
    struct transfer *transfer = &pass->writer.transfer;
    pass->is_running = true;
    pass->started = clock_now();
    pass->good_lists.fault.kind = ERROR_NONE;
    apply_note_keys(pass->apply, &pass->changed);
    if (!sources_open(&pass->sources, session, err) ||
        !apply_take_lists(pass->apply, &pass->sources, err) ||
        !bloom_filters_open(&pass->filters, session, err) ||
        !redis_observe(session->redis, OBSERVE_PRIMARIES, &pass->observation, err) ||
        !writer_open(&pass->writer, session, &pass->sources, pass->filters,
                     (struct write_options){WRITE_DUE, .ignores_max_bad_rows = true,
                                            .accepts_empty_tiers = true,
                                            .left_alone = &pass->changed, .skips_recheck = true},
                     err))
        return false;
    if (pass->good_lists.fault.kind != ERROR_NONE)
        session_warn(session, "%s; going on with the last good list",
                     pass->good_lists.fault.message);
    writer_watch(&pass->writer, &pass->observation);
    uint64_t total = 0;
    const bool ok = transfer_count(transfer, &total, err);
    pass->total = (double)total;
    pass->done = 0;
    pass->turn_size = SMALLEST_TURN;
    return ok;
}

/* Turns grow and shrink, to take about TURN_SECONDS whatever the servers' speed. */
static bool advance(struct due_pass *pass, struct error *err) {
    const double started = clock_now();
    pass->done += pass->turn_size;
    if (pass->done >= pass->total) {
        if (!writer_write(&pass->writer, 100, &pass->observation, err) ||
            !writer_judge_shortage(&pass->writer, err))
            return false;
        due_pass_end(pass);
        return true;
    }
    if (!transfer_until(&pass->writer.transfer, 100 * pass->done / pass->total, err) ||
        !changes_flush(&pass->writer.changes, err) || !redis_drain(pass->session->redis, err))
        return false;
    const bool was_quick = clock_now() - started < TURN_SECONDS;
    pass->turn_size = fmax(pass->turn_size * (was_quick ? 1.5 : 0.5), SMALLEST_TURN);
    return true;
}

/* A full or struggling Redis ends the pass and not the job, since changes must still be applied. */
bool due_pass_turn(struct due_pass *pass, struct apply *apply, struct error *err) {
    pass->apply = apply;
    if ((pass->is_running ? advance : begin)(pass, err))
        return true;
    if (err->kind != ERROR_BLOCKED)
        return false;
    log_line(LOG_WARNING, "%s; keys that are due wait for the next pass", err->message);
    *err = (struct error){0};
    if (!redis_drain(pass->session->redis, err))
        return false;
    due_pass_end(pass);
    return true;
}
