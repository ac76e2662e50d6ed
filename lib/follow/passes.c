#include "follow/passes.h"

#include "base/log.h"

static const double SHORTEST_PERIOD = 0.1, LONGEST_PERIOD = 600, RETRY_SECONDS = 1;
/* Reading again takes at most this share of one connection's time. */
static const double BUSY_SHARE = 0.1;

static double shorter(double period, double ahead) {
    return ahead > 0 ? fmin(period, ahead / 2) : period;
}

static double period_of(const struct plan *plan, bool of_requests) {
    double period = LONGEST_PERIOD;
    bool has_work = !of_requests && plan->blooms.count > 0;
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count) {
        if (!(of_requests ? tier->can.asks_application : tier->can.has_rows))
            continue;
        has_work = true;
        period = shorter(period, amount_of(tier->refresh.ahead, tier->ttl.base));
    }
    for (size_t i = 0; !of_requests && i < plan->blooms.count; i++)
        period = shorter(period, amount_of(plan->refresh.ahead, plan->blooms.at[i].ttl));
    return has_work ? fmax(period, SHORTEST_PERIOD) : NEVER;
}

void passes_open(struct passes *passes, struct session *session) {
    const struct plan *plan = session->plan;
    const size_t count = plan->tiers.count + plan->blooms.count;
    *passes =
        (struct passes){session,
                        .good_lists.by_tier = allocate(plan->tiers.count, sizeof(struct spool)),
                        .rereads = allocate(count, sizeof *passes->rereads),
                        .count = count,
                        .due_at = NEVER,
                        .filters_at = NEVER,
                        .requests_at = NEVER};
    session->good_lists = &passes->good_lists;
    side_pass_open(&passes->rows, session, true);
    side_pass_open(&passes->requests, session, false);
    for (size_t i = 0; i < count; i++)
        passes->requests.is_idle[i] =
            i >= plan->tiers.count || !plan->tiers.at[i].can.asks_application;
    passes->requests.scope = WRITE_DUE;
}

void passes_close(struct passes *passes) {
    if (passes->session == NULL)
        return;
    side_pass_close(&passes->rows);
    side_pass_close(&passes->requests);
    for (size_t i = 0; i < passes->session->plan->tiers.count; i++)
        spool_free(&passes->good_lists.by_tier[i]);
    free(passes->good_lists.by_tier);
    free(passes->rereads);
    key_set_free(&passes->explained);
    passes->session->good_lists = NULL;
}

void passes_owe(struct passes *passes, size_t target, struct slice cause) {
    struct reread *reread = &passes->rereads[target];
    if (reread->owed_since > 0)
        return;
    reread->owed_since = clock_now();
    struct slice parts[2];
    parts_split(cause, LENGTH(parts), parts);
    reread->cause = (struct reread_cause){show("%.*s", (int)parts[0].length, parts[0].data),
                                          show("%.*s", (int)parts[1].length, parts[1].data)};
}

void passes_note_filters(struct passes *passes, bool lacks_any) {
    if (!lacks_any) {
        passes->filters_at = NEVER;
        passes->filters_pause = 0;
    } else if (isinf(passes->filters_at)) {
        passes->filters_at = clock_now() + passes->filters_pause;
        passes->filters_pause = fmin(2 * passes->filters_pause + RETRY_SECONDS, LONGEST_PERIOD);
    }
}

/* A periodic read counts from the time at which it should have begun. */
double passes_owed_since(const struct passes *passes) {
    double oldest = NEVER;
    FOR_EACH (reread, passes->rereads, passes->count) {
        const double times[] = {reread->running_since, reread->owed_since,
                                reread->last_start > 0 ? reread->last_start + reread->period : 0};
        FOR_EACH (time, times, LENGTH(times))
            oldest = *time > 0 ? fmin(oldest, *time) : oldest;
    }
    return oldest < clock_now() ? oldest : 0;
}

static double time_of(const struct reread *reread) {
    return fmax(reread->rests_until,
                reread->owed_since > 0 ? 0 : reread->last_start + reread->period);
}

static size_t next_reread(const struct passes *passes) {
    size_t next = 0;
    for (size_t i = 1; i < passes->count; i++)
        if (time_of(&passes->rereads[i]) < time_of(&passes->rereads[next]))
            next = i;
    return next;
}

static double time_for(const struct side_pass *pass, double next_start) {
    return pass->job.state == SIDE_ENDED ? 0 : pass->job.state == SIDE_IDLE ? next_start : NEVER;
}

double passes_due(const struct passes *passes) {
    return fmin(time_for(&passes->requests, passes->requests_at),
                time_for(&passes->rows, fmin(fmin(passes->due_at, passes->filters_at),
                                             time_of(&passes->rereads[next_reread(passes)]))));
}

/* Each target that may be read again has an equal part of the time, so a large one does not hold up
 * a small one for long. */
static void count_reread(struct passes *passes) {
    const struct side_pass *pass = &passes->rows;
    struct reread *leader = &passes->rereads[passes->leader];
    const double seconds = clock_now() - pass->started;
    double sharers = 0;
    FOR_EACH (reread, passes->rereads, passes->count)
        sharers += reread->can_recur || reread->owed_since > 0 || reread == leader;
    for (size_t i = 0; i < passes->count; i++)
        if (!pass->is_idle[i])
            passes->rereads[i].rests_until = pass->started + seconds * sharers / BUSY_SHARE;
    leader->counts.count++;
    leader->counts.seconds += seconds;
    leader->counts.written += pass->written;
    leader->counts.removed += pass->removed;
}

static void end_rows(struct passes *passes, bool is_done) {
    const struct side_pass *pass = &passes->rows;
    if (pass->scope == WRITE_DUE) {
        passes->filters_at = NEVER;
        if (passes->is_for_filters)
            return;
        passes->refreshed += pass->written;
        passes->due_at = is_done ? fmax(pass->started + period_of(passes->session->plan, false),
                                        clock_now() + SHORTEST_PERIOD)
                                 : clock_now() + RETRY_SECONDS;
        return;
    }
    count_reread(passes);
    FOR_EACH (reread, passes->rereads, passes->count) {
        if (!is_done && !pass->is_idle[reread - passes->rereads])
            reread->last_start -= isinf(reread->period) ? 0 : reread->period;
        if (!is_done && reread->running_since > 0)
            reread->owed_since = reread->running_since;
        reread->running_since = 0;
    }
}

void passes_halt(struct passes *passes) {
    if (passes->rows.job.state == SIDE_IDLE)
        return;
    side_pass_finish(&passes->rows);
    end_rows(passes, passes->rows.job.fault.kind == ERROR_NONE);
}

void passes_restart(struct passes *passes) {
    const struct plan *plan = passes->session->plan;
    const double now = clock_now(), period = period_of(plan, true);
    passes->due_at = now + period_of(plan, false);
    passes->requests_at = now + period;
    for (size_t i = 0; i < plan->tiers.count; i++)
        if (plan->tiers.at[i].can.asks_application && passes->session->idle_tiers[i])
            passes->requests_at = now;
    FOR_EACH (reread, passes->rereads, passes->count) {
        reread->owed_since = 0;
        reread->last_start = now;
    }
}

static void explain(struct passes *passes, size_t target) {
    const struct plan *plan = passes->session->plan;
    struct reread *reread = &passes->rereads[target];

    const struct reread_cause *cause = &reread->counts.cause;
    reread->counts.cause = reread->owed_since > 0 ? reread->cause : reread->periodic_cause;
    log_line(
        key_set_add(&passes->explained, slice_of(cause->what.text), target) ? LOG_INFO : LOG_DEBUG,
        "reading %s %s again, because of %s%s%s", target < plan->tiers.count ? "tier" : "filter",
        show_quoted(slice_of(target_name(plan, target))).text, cause->what.text,
        cause->watch.text[0] != '\0'
            ? "; if a row of it bears only on the keys that it names, set watch: "
            : "",
        cause->watch.text);
}

/* Tiers that can give the same key are read together, since the first that has it wins. */
static bool start_reread(struct passes *passes, size_t leader, struct apply *apply,
                         struct error *err) {
    const size_t tiers = passes->session->plan->tiers.count;
    explain(passes, passes->leader = leader);
    for (size_t i = 0; i < passes->count; i++) {
        struct reread *reread = &passes->rereads[i];
        passes->rows.is_idle[i] =
            i != leader && !(i < tiers && leader < tiers && apply_share_keys(apply, leader, i));
        if (passes->rows.is_idle[i])
            continue;
        reread->running_since = reread->owed_since;
        reread->owed_since = 0;
        reread->last_start = clock_now();
    }
    passes->rows.scope = WRITE_CHANGED;
    return side_pass_start(&passes->rows, apply, err);
}

static bool start_due_pass(struct passes *passes, struct apply *apply, struct error *err) {
    const struct plan *plan = passes->session->plan;
    passes->is_for_filters = clock_now() < passes->due_at;
    for (size_t i = 0; i < passes->count; i++)
        passes->rows.is_idle[i] =
            i < plan->tiers.count && (passes->is_for_filters || !plan->tiers.at[i].can.has_rows);
    passes->rows.scope = WRITE_DUE;
    return side_pass_start(&passes->rows, apply, err);
}

/* An application that is in trouble must not keep changes from being applied. */
static bool tend_requests(struct passes *passes, struct error *err) {
    struct side_pass *pass = &passes->requests;
    if (pass->job.state == SIDE_ENDED) {
        side_pass_finish(pass);
        passes->refreshed += pass->written;
        if (pass->job.fault.kind != ERROR_NONE && pass->job.fault.kind != ERROR_INTERRUPTED)
            log_line(LOG_WARNING, "%s; the requests wait for the next pass",
                     pass->job.fault.message);
    }
    if (pass->job.state != SIDE_IDLE || clock_now() < passes->requests_at)
        return true;
    passes->requests_at = clock_now() + period_of(passes->session->plan, true);
    return side_pass_start(pass, NULL, err);
}

/* A struggling server ends the pass and not the job, since changes must still be applied. */
bool passes_tend(struct passes *passes, struct apply *apply, struct error *err) {
    const struct error *fault = &passes->rows.job.fault;
    if (passes->rows.job.state == SIDE_ENDED) {
        passes_halt(passes);
        if (fault->kind == ERROR_BLOCKED || fault->kind == ERROR_OUTAGE) {
            log_line(LOG_WARNING, "%s; the pass is put off", fault->message);
            FOR_EACH (reread, passes->rereads, passes->count)
                reread->rests_until = fmax(reread->rests_until, clock_now() + RETRY_SECONDS);
        } else if (fault->kind != ERROR_NONE) {
            return failure_from(err, fault);
        }
    }
    if (!tend_requests(passes, err))
        return false;
    const size_t next = next_reread(passes);
    const double now = clock_now();
    if (passes->rows.job.state != SIDE_IDLE)
        return true;
    const double due_at = fmin(passes->due_at, passes->filters_at);
    if (now >= time_of(&passes->rereads[next]) && time_of(&passes->rereads[next]) <= due_at)
        return start_reread(passes, next, apply, err);
    return now < due_at || start_due_pass(passes, apply, err);
}
