#include "bloom/build.h"

#include "bloom/upkeep.h"
#include "filter.lua.h"

#include <inttypes.h>

static void find(struct bloom_filter *filter, const char *words) {
    struct result *result = filter->session->result;
    filter->result->failed = true;
    result_note(result, &result->findings,
                arena_printf(&result->arena, "filter %s %s", show_quoted(filter->key).text, words));
}

static bool count_hidden_in_bitmap(struct bloom_filter *filter, struct error *err) {
    struct redis *redis = filter->session->redis;
    RESP(redis_command(redis), LITERAL("GET"), filter->key);
    SCOPED_REPLY *answer =
        redis_call(redis, (struct request){.key = filter->key, .expected_error = "WRONGTYPE"}, err);
    const struct slice stored = reply_text(answer);
    struct bloom_shape shape;
    bool ok = answer != NULL;
    const bool is_whole = bloom_read_header(stored, &shape) && stored.length == bloom_size(shape);
    if (ok && !is_whole)
        find(filter, reply_is_nil(answer) ? "is absent" : "is not a finished filter");
    struct slice id;
    for (uint64_t offset = 0; is_whole && offset < spool_size(&filter->ids) &&
                              (ok = spool_read(&filter->ids, &offset, &id, err));)
        filter->result->hidden += !bloom_has(stored.data, shape, id);
    return ok;
}

static void on_answers(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    for (size_t i = 0; i < reply_count(answer); i++)
        ((struct bloom_filter *)context)->result->hidden += reply_number(reply_at(answer, i)) == 0;
}

static bool count_hidden_in_module(struct bloom_filter *filter, struct error *err) {
    return bloom_filter_send_ids(
        filter, WORDS(LITERAL("BF.MEXISTS"), filter->key),
        (struct request){filter->key, .handler = on_answers, .context = filter}, err);
}

/* Rows are read before the filter, since an id is added by the time its row shows, or soon
 * after. */
bool bloom_verify(struct bloom_filter *filter, struct error *err) {
    if (!bloom_filter_read(filter, err) ||
        !(filter->result->is_module ? count_hidden_in_module : count_hidden_in_bitmap)(filter, err))
        return bloom_filter_failure(filter, err);
    filter->result->items = filter->count;
    filter->result->state = BLOOM_CHECKED;
    if (filter->result->hidden > 0)
        find(
            filter,
            show("turns away %s that exist", show_counted(filter->result->hidden, "id").text).text);
    return true;
}

enum { IDS_A_POLL = 8192 };

struct build {
    struct bloom_filter *filter;
    struct redis *redis;
    struct standby *standby;
    uint64_t losses;
    bool has_vanished;
};

static void on_step(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct build *build = context;
    const reply *error = reply_find_error(answer);
    const bool is_gone = error != NULL ? strstr(reply_text(error).data, "not found") != NULL
                                       : reply_is_number(answer) && reply_number(answer) == 0;
    build->has_vanished |= is_gone;
    if (build->filter->rule->backend == BLOOM_BITMAP)
        redis_note_read(build->redis, !is_gone);
    if (error != NULL && !is_gone) {
        struct error err;
        error_set(&err, ERROR_FAILED, "Redis refused it: %s", reply_text(error).data);
        redis_fail(build->redis, &err);
    }
}

static struct request step_for(struct build *build, struct slice key) {
    return (struct request){
        .key = key, .handler = on_step, .context = build, .expected_error = "ERR"};
}

/* Whether the build may go on. After a restart from a snapshot, the key may exist but lack ids. */
static bool is_intact(const struct build *build) {
    return !build->has_vanished && redis_losses(build->redis) == build->losses;
}

static uint64_t ttl_of(const struct bloom_filter *filter) {
    return isnan(filter->rule->ttl) ? 0 : (uint64_t)ceil(filter->rule->ttl);
}

static bool read_again(struct build *build, struct error *err) {
    return redis_drain(build->redis, err) &&
           standby_await_replay(build->standby, build->filter->session->plan->write.recheck_delay,
                                err) &&
           bloom_filter_read(build->filter, err);
}

static bool add_early_ids(struct bloom_filter *filter, char *bitmap, struct error *err) {
    struct slice id;
    for (uint64_t offset = 0, count = 1; offset < spool_size(&filter->ids); count++) {
        if (!spool_read(&filter->ids, &offset, &id, err))
            return false;
        bloom_add(bitmap, filter->shape, id);
        if (count % IDS_A_POLL == 0 && !loop_wait(&filter->session->loop, 0, err))
            return false;
    }
    return true;
}

/* Sends the ids that came after `bitmap` was made. */
static bool add_late_ids(struct build *build, const char *bitmap, struct error *err) {
    struct bloom_filter *all = build->filter, late = {all->session, .rule = all->rule};
    bool ok = true;
    struct slice id;
    for (uint64_t offset = 0, count = 1; ok && offset < spool_size(&all->ids); count++) {
        ok = spool_read(&all->ids, &offset, &id, err) &&
             (count % IDS_A_POLL != 0 || loop_wait(&all->session->loop, 0, err));
        if (ok && !bloom_has(bitmap, all->shape, id)) {
            ok = spool_add(&late.ids, id, err);
            late.count++;
        }
    }
    ok = ok && bloom_filter_add_ids(&late, step_for(build, all->key), err);
    spool_free(&late.ids);
    return ok;
}

/* The filter answers "maybe" from the swap until its ready bit is set, so it never hides a row,
 * even if the job dies between the two. */
static bool build_bitmap(struct build *build, struct error *err) {
    struct bloom_filter *filter = build->filter;
    SCOPED(buffer) bitmap = {0};
    bloom_create(&bitmap, filter->shape, random_entropy());
    if (!add_early_ids(filter, bitmap.data, err))
        return false;
    if (ttl_of(filter) > 0 && !filter->is_followed)
        RESP(redis_command(build->redis), LITERAL("SETEX"), filter->key,
             decimal(ttl_of(filter), (char[DIGITS_MAX]){0}), buffer_slice(&bitmap));
    else
        RESP(redis_command(build->redis), LITERAL("SET"), filter->key, buffer_slice(&bitmap));
    redis_push(build->redis, &(struct request){.key = filter->key, .lasting = true});
    if (!read_again(build, err) || !add_late_ids(build, bitmap.data, err))
        return false;
    if (!is_intact(build))
        return true;
    RESP(redis_command(build->redis), LITERAL("EVAL"), LITERAL(READY_SCRIPT), LITERAL("1"),
         filter->key, {bitmap.data + BLOOM_BUILD_AT, sizeof(uint64_t)},
         decimal(BLOOM_READY_BIT, (char[DIGITS_MAX]){0}),
         decimal(filter->is_followed ? BLOOM_LEASE_MILLISECONDS : 0, (char[DIGITS_MAX]){0}));
    const struct request ready = step_for(build, filter->key);
    redis_push(build->redis, &ready);
    return redis_drain(build->redis, err);
}

static bool swap_in(struct build *build, struct slice aside, struct error *err) {
    struct redis *redis = build->redis;
    const struct shown name = show("%.*s:swapped", (int)aside.length, aside.data);
    const struct slice record = slice_of(name.text);
    RESP(redis_command(redis), LITERAL("EVAL"), LITERAL(SWAP_SCRIPT), LITERAL("3"), aside,
         build->filter->key, record, decimal(ttl_of(build->filter), (char[DIGITS_MAX]){0}));
    const struct request swap = step_for(build, build->filter->key);
    redis_note_read(redis, true);
    redis_push(redis, &swap);
    if (!redis_drain(redis, err))
        return false;
    RESP(redis_command(redis), LITERAL("DEL"), record);
    redis_push(redis, &(struct request){.key = record});
    return true;
}

static bool build_in_module(struct build *build, struct error *err) {
    struct bloom_filter *filter = build->filter;
    struct redis *redis = build->redis;
    SCOPED(buffer) name = {0};
    cluster_key_in_slot(&name, show("preheat:building:%" PRIx64, random_entropy()).text,
                        cluster_slot(filter->key));
    const struct slice aside = buffer_slice(&name);
    RESP(redis_command(redis), LITERAL("EVAL"), LITERAL(RESERVE_SCRIPT), LITERAL("1"), aside,
         slice_of(show("%.12f", filter->rule->error_rate).text),
         decimal(filter->shape.capacity, (char[DIGITS_MAX]){0}));
    redis_push(redis, &(struct request){.key = aside, .lasting = true});
    if (!redis_drain(redis, err) || !bloom_filter_add_ids(filter, step_for(build, aside), err))
        return false;
    if (!is_intact(build))
        return true;
    /* The note of `follow` is there before its filter, and stays until another has replaced it. */
    if (filter->is_followed)
        bloom_note_builder(filter);
    if (!swap_in(build, aside, err))
        return false;
    if (build->has_vanished)
        return true;
    if (!filter->is_followed)
        bloom_note_builder(filter);
    return read_again(build, err) &&
           bloom_filter_add_ids(filter, step_for(build, filter->key), err);
}

bool bloom_build(struct bloom_filter *filter, struct standby *standby, struct error *err) {
    struct redis *redis = filter->session->redis;
    if (!bloom_filter_size(filter, err))
        return false;
    struct build build = {filter, redis, standby, .losses = redis_losses(redis)};
    bool ok = filter->rule->backend == BLOOM_BITMAP ? build_bitmap(&build, err)
                                                    : build_in_module(&build, err);
    if (ok && build.has_vanished && redis_losses(redis) == build.losses)
        ok = failure(err, ERROR_BLOCKED,
                     "it was evicted, deleted or replaced while it was being built");
    filter->result->items = filter->count;
    filter->result->state = ok && is_intact(&build) ? BLOOM_BUILT : BLOOM_PENDING;
    return ok || bloom_filter_failure(filter, err);
}
