#include "follow/repair.h"

#include "base/log.h"
#include "follow/strays.h"
#include "protocol/resp.h"
#include "write/dry_run.h"
#include "write/writer.h"

#include <inttypes.h>

enum { MOST_ATTEMPTS = 5 };

/* One key in Redis says that the plan has been followed there. It names the servers on which the
 * last repair ended, or holds GAP_IS_OPEN while a repair is owed. */
#define RECORD_NAME "preheat:follow:%s"
#define GAP_IS_OPEN "gap"

struct repair {
    struct session *session;
    struct buffer record; /* that key's name */
    struct observation primaries;
    bool was_followed, is_gap;
};

static struct shown show_servers(const struct observation *primaries) {
    uint64_t sum = 0;
    for (size_t i = 0; i < primaries->count; i++)
        sum += slice_hash(slice_of(primaries->nodes[i].info.run_id), 0);
    return show("%016" PRIx64, sum);
}

static bool send_record(struct redis *redis, struct slice name, struct error *err) {
    return redis_send(redis, &(struct request){.key = name, .expected_error = "OOM"}, err) &&
           redis_drain(redis, err);
}

static bool write_record(const struct repair *repair, const char *text, struct error *err) {
    struct redis *redis = repair->session->redis;
    const struct slice name = buffer_slice(&repair->record);
    RESP(redis_command(redis), LITERAL("SET"), name, slice_of(text));
    return send_record(redis, name, err);
}

bool repair_note_gap(struct session *session, struct error *err) {
    struct buffer record = {0};
    buffer_printf(&record, RECORD_NAME, session->plan->name);
    const struct slice name = buffer_slice(&record);
    RESP(redis_command(session->redis), LITERAL("SET"), name, LITERAL(GAP_IS_OPEN), LITERAL("XX"));
    const bool ok = send_record(session->redis, name, err);
    buffer_free(&record);
    return ok;
}

/* A named slot keeps PostgreSQL's changes, but a Redis that restarted may have undone some. */
static bool read_record(struct repair *repair, enum repair_cause cause, struct error *err) {
    struct redis *redis = repair->session->redis;
    const struct slice name = buffer_slice(&repair->record);
    RESP(redis_command(redis), LITERAL("GET"), name);
    reply *answer = redis_call(redis, (struct request){.key = name}, err);
    if (answer == NULL)
        return false;
    redis_note_read(redis, !reply_is_nil(answer));
    repair->was_followed = cause == REPAIR_GAP || !reply_is_nil(answer);
    repair->is_gap =
        repair->was_followed &&
        (cause != REPAIR_RESUME ||
         !slice_equal(reply_text(answer), slice_of(show_servers(&repair->primaries).text)));
    reply_free(answer);
    return true;
}

/* Only a first start suspects the plan or the database. Later on, an empty table is a change like
 * any other, and a bad row must not keep the other keys stale. */
static bool write_plan(const struct repair *repair, struct writer *writer, struct sources *sources,
                       struct error *err) {
    if (repair->was_followed)
        writer->transfer.sink.judge_tier = NULL;
    writer->transfer.keeps_claims = true;
    return dry_run_before_writing(&writer->transfer, sources, &writer->filters, NULL,
                                  STEPS_NEED_NOTHING, err) &&
           writer_write(writer, 100, &repair->primaries, err);
}

static bool attempt(const struct repair *repair, struct repair_counts *counts, struct error *err) {
    struct session *session = repair->session;
    struct sources sources = {0};
    struct bloom_filters filters = {0};
    struct writer writer = {0};
    struct strays *strays = NULL;
    bool ok =
        sources_open(&sources, session, err) && bloom_filters_open(&filters, session, err) &&
        writer_open(&writer, session, &sources, filters, WRITE_CHANGED, repair->was_followed, err);
    if (ok) {
        strays = strays_create(session, &sources, repair->is_gap, counts);
        ok = write_plan(repair, &writer, &sources, err) &&
             strays_sweep(strays, &writer.transfer.claims, err);
    }
    if (!ok)
        session_settle(session);
    const struct tally totals = result_totals(session->result);
    counts->written += totals.counts[COUNT_WRITTEN];
    counts->changed += totals.counts[COUNT_CHANGED];
    counts->removed += totals.counts[COUNT_REMOVED];
    strays_free(strays);
    writer_close(&writer);
    sources_free(&sources);
    bloom_filters_free(&filters);
    return ok;
}

static bool repair_until_it_holds(struct repair *repair, struct repair_counts *counts,
                                  struct error *err) {
    struct redis *redis = repair->session->redis;
    for (int attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
        const uint64_t losses = redis_losses(redis);
        if ((repair->is_gap && !write_record(repair, GAP_IS_OPEN, err)) ||
            !attempt(repair, counts, err) ||
            !write_record(repair, show_servers(&repair->primaries).text, err) ||
            !redis_observe(redis, OBSERVE_PRIMARIES, &repair->primaries, err))
            return false;
        if (redis_losses(redis) == losses)
            return true;
        repair->is_gap = repair->was_followed;
        log_line(LOG_INFO, "Redis restarted or failed over during the repair; repairing again");
    }
    return failure(err, ERROR_TIMEOUT, "Redis restarted or failed over during each of %d repairs",
                   MOST_ATTEMPTS);
}

bool repair_plan(struct session *session, enum repair_cause cause, struct repair_counts *counts,
                 struct error *err) {
    struct repair repair = {.session = session};
    buffer_printf(&repair.record, RECORD_NAME, session->plan->name);
    const bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &repair.primaries, err) &&
                    read_record(&repair, cause, err) && repair_until_it_holds(&repair, counts, err);
    if (!ok)
        session_settle(session);
    counts->repairs += ok;
    observation_free(&repair.primaries);
    buffer_free(&repair.record);
    return ok;
}
