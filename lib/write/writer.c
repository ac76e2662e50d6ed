#include "write/writer.h"

#include "base/log.h"
#include "bloom/build.h"
#include "compare/record.h"

static void begin_transfer(struct writer *writer) {
    struct session *session = writer->session;
    const size_t count = writer->sources->count;
    transfer_open(&writer->transfer, session, writer->sources, writer->results, writer->sink);
    coverage_open(&writer->coverage, session, count);
    for (size_t i = 0; i < count; i++) {
        writer->tiers[i].writer = writer;
        writer->tiers[i].recheck.churn = CHURN_NONE;
        writer->tiers[i].progress = &writer->transfer.tiers[i];
    }
}

static void begin(struct writer *writer) {
    struct session *session = writer->session;
    writer->results = session->result->tiers;
    begin_transfer(writer);
    tier_ttls_open(&writer->tier_ttls, session, writer->sources->count, &session->result->expiries);
    writer->tier_ttls.forecasts = writer->options.scope == WRITE_ALL;
}

static void end_transfer(struct writer *writer) {
    FOR_EACH (tier, writer->tiers, writer->transfer.tier_count) {
        number_map_free(&tier->copies);
        if (tier->fill != NULL)
            fill_free(tier->fill);
        free(tier->fill);
        tier->fill = NULL;
    }
    transfer_close(&writer->transfer);
    coverage_close(&writer->coverage);
}

static void end(struct writer *writer) {
    end_transfer(writer);
    tier_ttls_close(&writer->tier_ttls);
}

bool writer_open_standby(struct standby *standby, struct session *session,
                         const struct sources *sources, bool has_filters, bool rechecks,
                         struct error *err) {
    bool reads_twice = has_filters,
         has_delays = !has_filters || !isnan(session->plan->write.recheck_delay);
    for (const struct source *source = sources->at;
         rechecks && source < sources->at + sources->count; source++) {
        const struct tier *tier = source->tier;
        if (tier->write.recheck && tier->can.has_rows) {
            reads_twice = true;
            has_delays &= !isnan(tier->write.recheck_delay);
        }
    }
    return !reads_twice ||
           (standby_open(standby, session, err) && (has_delays || standby_check(standby, err)));
}

static bool open_rechecks(struct writer *writer, struct error *err) {
    const struct sources *sources = writer->sources;
    struct standby *standby = &writer->standby;
    const bool rechecks = !writer->options.skips_recheck;
    bool ok = writer_open_standby(standby, writer->session, sources, writer->filters.count > 0,
                                  rechecks, err);
    for (size_t i = 0; ok && i < sources->count; i++) {
        writer->tiers[i].rechecks = rechecks && sources->at[i].tier->write.recheck;
        ok = !writer->tiers[i].rechecks ||
             recheck_open(&writer->tiers[i].recheck, &sources->at[i], standby, err);
    }
    /* Else a fresh value would be replaced by an old one until its recheck. */
    return ok && (standby->primary == NULL || standby_await_replay(standby, 0, err));
}

bool writer_open(struct writer *writer, struct session *session, const struct sources *sources,
                 struct bloom_filters filters, struct write_options options, struct error *err) {
    *writer = (struct writer){session,
                              sources,
                              options,
                              filters,
                              .room = {session, scope_is_refresh(options.scope)
                                                    ? (double)NAN
                                                    : session->plan->gate.ceilings[HEALTH_MEMORY]},
                              .locks.session = session,
                              .tiers = allocate(sources->count, sizeof *writer->tiers)};
    writer->sink = writer_sink(writer);
    FOR_EACH (filter, filters.at, filters.count)
        filter->accepts_empty = filter->is_followed && options.accepts_empty_tiers;
    begin(writer);
    return open_rechecks(writer, err);
}

void writer_open_for_batches(struct writer *writer, struct session *session,
                             const struct sources *sources, struct tier_result *results,
                             struct sink sink) {
    *writer = (struct writer){session,
                              sources,
                              {WRITE_ALL, .skips_recheck = true},
                              .takes_batches = true,
                              .sink = sink,
                              .room = {session, .max_share = NAN},
                              .results = results,
                              .locks.session = session,
                              .tiers = allocate(sources->count, sizeof *writer->tiers)};
    writer->tier_ttls = (struct tier_ttls){session, &session->result->expiries,
                                           allocate(sources->count, sizeof(struct tier_schedules)),
                                           .count = sources->count};
    begin_transfer(writer);
}

void writer_next_batch(struct writer *writer) {
    end_transfer(writer);
    begin_transfer(writer);
}

void writer_rewind(struct writer *writer) {
    end(writer);
    begin(writer);
}

void writer_close(struct writer *writer) {
    struct error ignored; /* after a failure; those that are left lapse by themselves */
    rebuild_locks_release(&writer->locks, &ignored);
    writer_remove_unchecked(writer);
    rebuild_locks_free(&writer->locks);
    if (!writer->takes_batches)
        tier_ttls_count_expired(&writer->tier_ttls, &writer->transfer);
    standby_close(&writer->standby);
    for (size_t i = 0; i < writer->transfer.tier_count; i++) {
        recheck_free(&writer->tiers[i].recheck, writer->session->pg);
        key_set_free(&writer->tiers[i].written);
    }
    room_free(&writer->room);
    end(writer);
    free(writer->tiers);
    changes_free(&writer->changes);
    large_collection_free(&writer->aside);
    buffer_free(&writer->name);
    buffer_free(&writer->string);
    buffer_free(&writer->example);
    *writer = (struct writer){0};
}

bool writer_prepare(struct writer *writer, const struct observation *latest, enum step_needs needs,
                    struct error *err) {
    /* Sizing a filter takes its whole query, and few of them are due. */
    const struct bloom_filters filters =
        writer->options.scope == WRITE_DUE ? (struct bloom_filters){0} : writer->filters;
    bool fits = true;
    if (!dry_run_before_writing(&writer->transfer, writer->sources, &filters, latest, needs, &fits,
                                err))
        return false;
    if (fits || !scope_is_refresh(writer->options.scope))
        return fits;
    writer->shortage = *err;
    writer->is_shortage_explained = writer->room.takes_no_new_keys = true;
    *err = (struct error){0};
    return true;
}

void writer_watch(struct writer *writer, const struct observation *latest) {
    const bool holds_gate = !scope_is_refresh(writer->options.scope) && !writer->takes_batches;
    throttle_start(
        &writer->throttle, &writer->room, &writer->coverage,
        holds_gate ? writer->session->plan->gate.ceilings[HEALTH_EVICTIONS] : (double)NAN, latest);
}

bool writer_judge_shortage(struct writer *writer, struct error *err) {
    if (writer->shortage.kind == ERROR_NONE)
        return true;
    *err = writer->shortage;
    return !writer->is_shortage_explained &&
           other_keys_explain(writer->session, writer->sources, err);
}

/* After a gap an old bitmap may lack ids, whereas its readers let every id through if it is absent.
 * A module's filter would then reject them all, so that one has to be built. */
static bool pass_over_filter(struct writer *writer, const struct bloom_filter *filter,
                             struct error *err) {
    const bool may_be_stale = writer->options.scope == WRITE_CHANGED;
    if ((may_be_stale && filter->result->is_module) || !writer_pass_over(writer, err))
        return false;
    if (!may_be_stale)
        return true;
    RESP(redis_command(writer->session->redis), LITERAL("UNLINK"), filter->key);
    return redis_send(writer->session->redis, &(struct request){.key = filter->key}, err) &&
           redis_drain(writer->session->redis, err);
}

static bool write_filter(struct writer *writer, struct bloom_filter *filter, struct error *err) {
    bool is_due = true;
    if (writer->options.scope == WRITE_DUE && !bloom_is_due(filter, &is_due, err))
        return false;
    if (!is_due) {
        filter->result->state = BLOOM_KEPT;
        return true;
    }
    if (!bloom_filter_size(filter, err))
        return false;
    const double bytes = (double)filter->result->bytes;
    return room_claim(&writer->room, filter->key, bytes, bytes, err)
               ? bloom_build(filter, &writer->standby, err)
               : pass_over_filter(writer, filter, err);
}

/* After a stop, copies are left: their source may be what failed, and would seem to lack them all.
 */
static bool recheck_all(struct writer *writer, bool has_stopped, struct error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < writer->transfer.tier_count; i++)
        ok = (has_stopped && !writer->sources->at[i].tier->can.has_rows) ||
             writer_recheck(&writer->tiers[i], false, err);
    return ok && redis_drain(writer->session->redis, err);
}

bool writer_write(struct writer *writer, double percent, const struct observation *latest,
                  struct error *err) {
    writer_watch(writer, latest);
    redis_rely_on_primaries(writer->session->redis);
    bool ok = transfer_until(&writer->transfer, percent, err) &&
              changes_flush(&writer->changes, err) && recheck_all(writer, false, err);
    for (size_t i = 0; ok && i < writer->transfer.tier_count; i++)
        ok = writer_await_requests(&writer->tiers[i], err);
    log_progress_end();
    ok = ok && (percent < 100 || records_close(writer->session, err));
    for (size_t i = 0; ok && percent >= 100 && i < writer->filters.count; i++)
        ok = write_filter(writer, &writer->filters.at[i], err);
    if (ok || !(err->kind == ERROR_BLOCKED || writer->has_too_many_bad_rows))
        return ok;
    /* The servers are well, so what was written can have its recheck, and stay. */
    struct error fault;
    if (!recheck_all(writer, true, &fault))
        return fault.kind != ERROR_PLAN && failure_from(err, &fault);
    return writer->room.has_refused && other_keys_explain(writer->session, writer->sources, err);
}
