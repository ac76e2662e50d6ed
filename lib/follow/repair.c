#include "follow/repair.h"

#include "base/log.h"
#include "write/writer.h"

#include <inttypes.h>

enum { MOST_ATTEMPTS = 5 };

/* A key in Redis for each key template says that the plan has followed it there. It names the
 * servers on which the last repair ended, or holds GAP_IS_OPEN while a repair is owed. */
#define GAP_IS_OPEN "gap"

struct repair {
    struct session *session;
    struct apply *apply;
    struct observation primaries;
    uint64_t promotions;
    bool was_followed, is_gap;
};

/* A standby that was promoted has the slot, but perhaps not the last commits. */
static struct shown show_servers(const struct repair *repair) {
    const struct observation *primaries = &repair->primaries;
    uint64_t sum = repair->promotions;
    for (size_t i = 0; i < primaries->count; i++)
        sum += slice_hash(slice_of(primaries->nodes[i].info.run_id), 0);
    return show("%016" PRIx64, sum);
}

static size_t record_count(const struct plan *plan) {
    return MAX(plan->tiers.count, 1);
}

/* The plan's name alone will not do, as it is only its file's by default. Number `record_count` is
 * that name alone, which version 1 used: it counts until the other records have been written. */
static struct slice record_name(const struct plan *plan, size_t index, struct buffer *name) {
    name->length = 0;
    buffer_printf(name, "preheat:follow:%s", plan->name);
    if (index < record_count(plan)) {
        const struct template *key = index < plan->tiers.count ? &plan->tiers.at[index].key : NULL;
        buffer_printf(name, ":%016" PRIx64,
                      key != NULL ? slice_hash(slice_of(key->text), slice_hash(key->literals[0], 0))
                                  : 0);
    }
    return buffer_slice(name);
}

static bool write_records(struct session *session, const char *text, bool only_existing,
                          struct error *err) {
    const size_t count = record_count(session->plan);
    SCOPED(buffer) buffer = {0};
    for (size_t i = 0; i <= count; i++) {
        const struct slice name = record_name(session->plan, i, &buffer);
        if (only_existing)
            RESP(redis_command(session->redis), LITERAL("SET"), name, slice_of(text),
                 LITERAL("XX"));
        else if (i < count)
            RESP(redis_command(session->redis), LITERAL("SET"), name, slice_of(text));
        else
            RESP(redis_command(session->redis), LITERAL("DEL"), name);
        redis_push(session->redis, &(struct request){.key = name, .expected_error = "OOM"});
        if (!redis_drain(session->redis, err))
            return false;
    }
    return true;
}

bool repair_note_gap(struct session *session, struct error *err) {
    return write_records(session, GAP_IS_OPEN, true, err);
}

/* A named slot keeps PostgreSQL's changes, but a Redis that restarted may have undone some. */
static bool read_records(struct repair *repair, enum repair_cause cause, struct error *err) {
    struct redis *redis = repair->session->redis;
    const struct shown servers = show_servers(repair);
    SCOPED(buffer) buffer = {0};
    repair->was_followed = repair->is_gap = cause == REPAIR_GAP;
    for (size_t i = 0; i <= record_count(repair->session->plan); i++) {
        const struct slice name = record_name(repair->session->plan, i, &buffer);
        SCOPED_REPLY *answer = redis_call(redis, (struct request){name, .verb = "GET"}, err);
        if (answer == NULL)
            return false;
        const bool exists = !reply_is_nil(answer);
        redis_note_read(redis, exists);
        repair->was_followed |= exists;
        repair->is_gap |= exists && (cause != REPAIR_RESUME ||
                                     !slice_equal(reply_text(answer), slice_of(servers.text)));
    }
    return true;
}

/* Only a first start suspects the plan or the database. Later on, an empty table is a change like
 * any other, and a bad row must not keep the other keys stale. */
static bool write_plan(const struct repair *repair, struct writer *writer, struct error *err) {
    writer->transfer.keeps_named_keys = true;
    if (!writer_prepare(writer, &repair->primaries, STEPS_NEED_NOTHING, err) ||
        (!repair->was_followed && !writer_judge_shortage(writer, err)) ||
        !writer_write(writer, 100, &repair->primaries, err))
        return false;
    if (writer_judge_shortage(writer, err))
        return true;
    if (!repair->was_followed || err->kind != ERROR_BLOCKED)
        return false;
    session_warn(repair->session, "%s; keys that do not fit stay absent", err->message);
    return recovered(err);
}

static bool note_key(void *apply, const struct tier_progress *progress, struct slice key,
                     struct error *err) {
    return apply_note_planned(apply, progress->index, key, err);
}

static bool attempt(const struct repair *repair, struct repair_counts *counts, struct error *err) {
    struct session *session = repair->session;
    SCOPED(sources) sources = {0};
    SCOPED(bloom_filters) filters = {0};
    struct writer writer = {0};
    const struct write_watch watch = {note_key, .context = repair->apply};
    const bool ok = sources_open(&sources, session, err) &&
                    bloom_filters_open_followed(&filters, session, err) &&
                    writer_open(&writer, session, &sources, filters,
                                (struct write_options){
                                    WRITE_CHANGED, .ignores_max_bad_rows = repair->was_followed,
                                    .accepts_empty_tiers = repair->was_followed, .watch = &watch},
                                err) &&
                    write_plan(repair, &writer, err) &&
                    unplanned_remove(&writer, repair->apply, repair->is_gap, counts, err);
    if (!ok)
        session_end_requests(session, err);
    const struct tally totals = result_totals(session->result);
    counts->written += totals.counts[COUNT_WRITTEN];
    counts->changed += totals.counts[COUNT_CHANGED];
    counts->removed += totals.counts[COUNT_REMOVED];
    writer_close(&writer);
    return ok;
}

static bool repair_until_it_holds(struct repair *repair, struct repair_counts *counts,
                                  struct error *err) {
    struct redis *redis = repair->session->redis;
    for (int attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
        const uint64_t losses = redis_losses(redis);
        if ((repair->is_gap && !write_records(repair->session, GAP_IS_OPEN, false, err)) ||
            !attempt(repair, counts, err) ||
            !write_records(repair->session, show_servers(repair).text, false, err) ||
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

bool repair_finds_record(struct session *session, bool *was_followed, struct error *err) {
    struct repair repair = {.session = session};
    const bool ok = read_records(&repair, REPAIR_START, err);
    *was_followed = repair.was_followed;
    return ok;
}

bool repair_plan(struct session *session, struct apply *apply, enum repair_cause cause,
                 uint64_t promotions, struct repair_counts *counts, struct error *err) {
    struct repair repair = {session, .apply = apply, .promotions = promotions};
    const bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &repair.primaries, err) &&
                    (cause == REPAIR_GAP || room_check_known(session, &repair.primaries, err)) &&
                    read_records(&repair, cause, err) &&
                    repair_until_it_holds(&repair, counts, err);
    if (!ok)
        session_end_requests(session, err);
    counts->repairs += ok;
    observation_free(&repair.primaries);
    return ok;
}
