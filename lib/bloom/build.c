#include "bloom/build.h"

#include "filter.lua.h"

#include <inttypes.h>

static const double DUE_SHARE = 0.25;
/* A tenth more ids about doubles the error rate. */
static const double WORN_RATIO = 1.1;
enum { SAMPLE_BYTES = 64 << 10, DEVIATIONS = 4 };

bool bloom_renew_bitmaps(struct session *session, bool *lacks_any, struct error *err) {
    *lacks_any = false;
    FOR_EACH (rule, session->plan->blooms.at, session->plan->blooms.count) {
        if (rule->backend != BLOOM_BITMAP || session->options->tiers.count > 0)
            continue;
        const struct slice key = slice_of(rule->key);
        EVAL(session->redis, RENEW_SCRIPT, key, DECIMAL(BLOOM_LEASE_MILLISECONDS));
        SCOPED_REPLY *answer = redis_call(session->redis, (struct request){.key = key}, err);
        if (answer == NULL)
            return false;
        redis_note_read(session->redis, reply_number(answer) == 1);
        *lacks_any |= reply_number(answer) != 1;
    }
    return true;
}

static struct slice builder_key(const struct bloom_filter *filter, struct arena *arena) {
    return slice_of(arena_printf(arena, "preheat:followed:%s", filter->rule->key));
}

/* A module's filter must not lapse, since it would then turn every id away. So a key beside it says
 * whether it was `follow` that built it. This queues the command that sets or removes that key. */
static void bloom_note_builder(const struct bloom_filter *filter) {
    struct redis *redis = filter->session->redis;
    SCOPED(arena) name = {0};
    const struct slice key = builder_key(filter, &name);
    if (filter->is_followed)
        RESP(redis_command(redis), LITERAL("SET"), key, LITERAL("1"));
    else
        RESP(redis_command(redis), LITERAL("DEL"), key);
    redis_push(redis, &(struct request){.key = key});
    if (filter->is_followed)
        session_warn(filter->session,
                     "once follow ends, filter %s turns new rows away until it is built again; "
                     "backend: bitmap lapses instead",
                     show_quoted(filter->key).text);
}

/* As PTTL gives it: -1 for no TTL, and -2 for no key. */
static bool ask_ttl(struct redis *redis, struct slice key, long long *left, struct error *err) {
    SCOPED_REPLY *answer = redis_call(redis, (struct request){key, .verb = "PTTL"}, err);
    if (answer == NULL)
        return false;
    *left = reply_number(answer);
    redis_note_read(redis, *left != -2);
    return true;
}

static bool ends_soon(const struct bloom_filter *filter, long long left) {
    return left != -1 && !((double)left / 1000 >= filter->rule->ttl * DUE_SHARE);
}

static bool count_ids(const struct bloom_filter *filter, double *count, struct error *err) {
    SCOPED(buffer) sql = {0}, cell = {0};
    buffer_printf(&sql, "SELECT count(c0) FROM (%s) AS q(c0)", filter->query);
    struct pg_query query = {.sql = buffer_text(&sql), .cell_count = 1, .into = &cell};
    const bool ok = pg_run(filter->session->pg, &query, err);
    *count = strtod(buffer_text(&cell), NULL);
    return ok;
}

/* Whether more bits are set than chance allows for that many ids. */
static bool holds_more_than(struct slice bits, struct bloom_shape shape, double ids) {
    double ones = 0;
    for (size_t i = 0; i < bits.length; i++)
        ones += __builtin_popcount((unsigned char)bits.data[i]);
    const double expected =
        (double)bits.length * 8 * -expm1(-ids * shape.hashes / (double)shape.bits);
    return ones > expected + DEVIATIONS * (sqrt(expected) + 1);
}

static bool judge_bitmap(const struct bloom_filter *filter, long long left, bool *is_due,
                         struct error *err) {
    struct redis *redis = filter->session->redis;
    *is_due = left == -2 ||
              (!filter->is_followed &&
               (ends_soon(filter, left) || (left >= 0 && left <= BLOOM_LEASE_MILLISECONDS)));
    if (*is_due)
        return true;
    RESP(redis_command(redis), LITERAL("GETRANGE"), filter->key, LITERAL("0"),
         DECIMAL(filter->is_followed ? SAMPLE_BYTES : BLOOM_HEADER - 1));
    SCOPED_REPLY *start =
        redis_call(redis, (struct request){filter->key, .expected_error = "WRONGTYPE"}, err);
    redis_note_read(redis, true);
    struct bloom_shape shape;
    double ids;
    *is_due = !bloom_read_header(reply_text(start), &shape);
    if (*is_due || !filter->is_followed)
        return start != NULL;
    if (!count_ids(filter, &ids, err))
        return false;
    *is_due = (filter->rule->capacity == 0 && ids > (double)shape.capacity) ||
              holds_more_than(slice_from(reply_text(start), BLOOM_HEADER), shape, ids * WORN_RATIO);
    return true;
}

/* A module's filter grows by itself, so only deleted ids wear it. */
static bool judge_module(const struct bloom_filter *filter, long long left, bool *is_due,
                         struct error *err) {
    struct redis *redis = filter->session->redis;
    *is_due = ends_soon(filter, left);
    if (*is_due)
        return true;
    if (!filter->is_followed) {
        SCOPED(arena) name = {0};
        const bool ok = ask_ttl(redis, builder_key(filter, &name), &left, err);
        *is_due = left != -2;
        return ok;
    }
    SCOPED_REPLY *info = redis_call(
        redis, (struct request){filter->key, .verb = "BF.INFO", .expected_error = "ERR"}, err);
    double ids;
    if (info == NULL || !count_ids(filter, &ids, err))
        return false;
    *is_due =
        (double)reply_number(reply_field(info, "Number of items inserted")) > ids * WORN_RATIO;
    return true;
}

bool bloom_is_due(struct bloom_filter *filter, bool *is_due, struct error *err) {
    long long left;
    return (ask_ttl(filter->session->redis, filter->key, &left, err) &&
            (filter->rule->backend == BLOOM_BITMAP ? judge_bitmap : judge_module)(filter, left,
                                                                                  is_due, err)) ||
           bloom_filter_failure(filter, err);
}

enum { IDS_A_POLL = 8192 };

static void find(struct bloom_filter *filter, const char *words) {
    struct result *result = filter->session->result;
    filter->result->failed = true;
    result_note(result, &result->findings,
                arena_printf(&result->arena, "filter %s %s", show_quoted(filter->key).text, words));
}

/* Gives `lacking` those of the filter's ids that `bitmap` does not have. The caller frees them. */
static bool find_lacking_ids(struct bloom_filter *filter, const char *bitmap,
                             struct bloom_shape shape, struct bloom_filter *lacking,
                             struct error *err) {
    *lacking = (struct bloom_filter){filter->session, .rule = filter->rule};
    struct slice id;
    for (uint64_t offset = 0, read = 1; offset < spool_size(&filter->ids); read++) {
        if (!spool_read(&filter->ids, &offset, &id, err) ||
            (read % IDS_A_POLL == 0 && !loop_wait(&filter->session->loop, 0, err)))
            return false;
        if (bloom_has(bitmap, shape, id))
            continue;
        lacking->count++;
        if (!spool_add(&lacking->ids, id, err))
            return false;
    }
    return true;
}

static bool count_hidden_in_bitmap(struct bloom_filter *filter, struct error *err) {
    const struct request get = {filter->key, .verb = "GET", .expected_error = "WRONGTYPE"};
    SCOPED_REPLY *answer = redis_call(filter->session->redis, get, err);
    const struct slice stored = reply_text(answer);
    struct bloom_shape shape;
    if (answer == NULL)
        return false;
    if (!bloom_read_header(stored, &shape) || stored.length != bloom_size(shape)) {
        find(filter, reply_is_nil(answer) ? "is absent" : "is not a finished filter");
        return true;
    }
    struct bloom_filter hidden;
    const bool ok = find_lacking_ids(filter, stored.data, shape, &hidden, err);
    filter->result->hidden = hidden.count;
    spool_free(&hidden.ids);
    return ok;
}

static void on_answers(const struct request *request, const reply *answer) {
    for (size_t i = 0; i < reply_count(answer); i++)
        ((struct bloom_result *)request->context)->hidden += reply_number(reply_at(answer, i)) == 0;
}

/* Rows are read before the filter, since an id is added by the time its row shows, or soon
 * after. */
bool bloom_verify(struct bloom_filter *filter, struct error *err) {
    const struct request ask = {filter->key, .handler = on_answers, .context = filter->result};
    if (!bloom_filter_read(filter, err) ||
        !(filter->result->is_module
              ? bloom_filter_send_ids(filter, WORDS(LITERAL("BF.MEXISTS"), filter->key), ask, err)
              : count_hidden_in_bitmap(filter, err)))
        return bloom_filter_failure(filter, err);
    filter->result->state = BLOOM_CHECKED;
    if (filter->result->hidden > 0)
        find(
            filter,
            show("turns away %s that exist", show_counted(filter->result->hidden, "id").text).text);
    return true;
}

/* Whether the build may go on. After a restart from a snapshot, the key may exist but lack ids. */
static bool is_intact(const struct bloom_filter *filter) {
    return !filter->has_vanished && redis_losses(filter->session->redis) == filter->losses;
}

static uint64_t ttl_of(const struct bloom_filter *filter) {
    return isnan(filter->rule->ttl) ? 0 : (uint64_t)ceil(filter->rule->ttl);
}

static bool read_again(struct bloom_filter *filter, struct standby *standby, struct error *err) {
    return redis_drain(filter->session->redis, err) &&
           standby_await_replay(standby, filter->session->plan->write.recheck_delay, err) &&
           bloom_filter_read(filter, err);
}

/* The filter answers "maybe" from the swap until its ready bit is set, so it never hides a row,
 * even if the job dies between the two. */
static bool build_bitmap(struct bloom_filter *filter, struct standby *standby, struct error *err) {
    struct redis *redis = filter->session->redis;
    SCOPED(buffer) bitmap = {0};
    bloom_create(&bitmap, filter->shape, random_entropy());
    struct slice id;
    for (uint64_t offset = 0, read = 1; offset < spool_size(&filter->ids); read++) {
        if (!spool_read(&filter->ids, &offset, &id, err) ||
            (read % IDS_A_POLL == 0 && !loop_wait(&filter->session->loop, 0, err)))
            return false;
        bloom_add(bitmap.data, filter->shape, id);
    }
    if (ttl_of(filter) > 0 && !filter->is_followed)
        RESP(redis_command(redis), LITERAL("SETEX"), filter->key, DECIMAL(ttl_of(filter)),
             buffer_slice(&bitmap));
    else
        RESP(redis_command(redis), LITERAL("SET"), filter->key, buffer_slice(&bitmap));
    redis_push(redis, &(struct request){filter->key, .lasting = true});
    struct bloom_filter late = {0};
    const bool ok = read_again(filter, standby, err) &&
                    find_lacking_ids(filter, bitmap.data, filter->shape, &late, err) &&
                    bloom_filter_add_ids(&late, filter->key, err);
    spool_free(&late.ids);
    if (!ok || !is_intact(filter))
        return ok;
    EVAL(redis, READY_SCRIPT, filter->key, {bitmap.data + BLOOM_BUILD_AT, sizeof(uint64_t)},
         DECIMAL(BLOOM_READY_BIT), DECIMAL(filter->is_followed ? BLOOM_LEASE_MILLISECONDS : 0));
    const struct request ready = bloom_filter_change(filter, filter->key);
    redis_push(redis, &ready);
    return redis_drain(redis, err);
}

static bool swap_in(struct bloom_filter *filter, struct slice aside, struct error *err) {
    struct redis *redis = filter->session->redis;
    const struct shown name = show("%.*s:swapped", (int)aside.length, aside.data);
    const struct slice record = slice_of(name.text);
    RESP(redis_command(redis), LITERAL("EVAL"), LITERAL(SWAP_SCRIPT), LITERAL("3"), aside,
         filter->key, record, DECIMAL(ttl_of(filter)));
    const struct request swap = bloom_filter_change(filter, filter->key);
    redis_note_read(redis, true);
    redis_push(redis, &swap);
    if (!redis_drain(redis, err))
        return false;
    redis_push(redis, &(struct request){record, .verb = "DEL"});
    return true;
}

static bool build_in_module(struct bloom_filter *filter, struct standby *standby,
                            struct error *err) {
    struct redis *redis = filter->session->redis;
    SCOPED(buffer) name = {0};
    cluster_key_in_slot(&name, show("preheat:building:%" PRIx64, random_entropy()).text,
                        cluster_slot(filter->key));
    const struct slice aside = buffer_slice(&name);
    EVAL(redis, RESERVE_SCRIPT, aside, slice_of(show("%.12f", filter->rule->error_rate).text),
         DECIMAL(filter->shape.capacity));
    redis_push(redis, &(struct request){aside, .lasting = true});
    if (!redis_drain(redis, err) || !bloom_filter_add_ids(filter, aside, err))
        return false;
    if (!is_intact(filter))
        return true;
    /* The note of `follow` is there before its filter, and stays until another has replaced it. */
    if (filter->is_followed)
        bloom_note_builder(filter);
    if (!swap_in(filter, aside, err))
        return false;
    if (filter->has_vanished)
        return true;
    if (!filter->is_followed)
        bloom_note_builder(filter);
    return read_again(filter, standby, err) && bloom_filter_add_ids(filter, filter->key, err);
}

bool bloom_build(struct bloom_filter *filter, struct standby *standby, struct error *err) {
    struct redis *redis = filter->session->redis;
    if (!bloom_filter_size(filter, err))
        return false;
    filter->has_vanished = false;
    filter->losses = redis_losses(redis);
    bool ok = filter->rule->backend == BLOOM_BITMAP ? build_bitmap(filter, standby, err)
                                                    : build_in_module(filter, standby, err);
    if (ok && filter->has_vanished && redis_losses(redis) == filter->losses)
        ok = failure(err, ERROR_BLOCKED,
                     "it was evicted, deleted or replaced while it was being built");
    filter->result->state = ok && is_intact(filter) ? BLOOM_BUILT : BLOOM_PENDING;
    return ok || bloom_filter_failure(filter, err);
}
