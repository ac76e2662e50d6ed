#include "bloom/build.h"

#include "protocol/resp.h"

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
    reply *answer =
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
    reply_free(answer);
    return ok;
}

static void on_answers(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    for (size_t i = 0; i < reply_count(answer); i++)
        ((struct bloom_filter *)context)->result->hidden += reply_number(reply_at(answer, i)) == 0;
}

static bool count_hidden_in_module(struct bloom_filter *filter, struct error *err) {
    const struct slice words[] = {LITERAL("BF.MEXISTS"), filter->key};
    for (uint64_t offset = 0; offset < spool_size(&filter->ids);)
        if (!bloom_filter_send_ids(
                filter, &offset, words, LENGTH(words),
                (struct request){.key = filter->key, .handler = on_answers, .context = filter},
                err))
            return false;
    return redis_drain(filter->session->redis, err);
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

enum { IDS_A_POLL = 8192, BITS_A_SCRIPT = 2000 };
static const double DUE_SHARE = 0.25;

/* A plain SETBIT would recreate part of an evicted filter. ARGV: the build's id, then bits. */
#define SET_BITS_SCRIPT                                                                            \
    "if redis.call('GETRANGE',KEYS[1],24,31)~=ARGV[1] then return 0 end "                          \
    "for i=2,#ARGV do redis.call('SETBIT',KEYS[1],ARGV[i],1) end return 1"

/* Redis checks its memory only if a script's first write could take some, hence the SET. */
#define RESERVE_SCRIPT                                                                             \
    "redis.call('SET',KEYS[1],'','PX',60000) "                                                     \
    "redis.call('DEL',KEYS[1]) redis.call('BF.RESERVE',KEYS[1],ARGV[1],ARGV[2]) "                  \
    "return redis.call('EXPIRE',KEYS[1],3600)"

/* RENAME carries the TTL of the key that was built aside. KEYS[3] records the swap, so that a
 * script that is sent again does not take the missing key for an eviction. */
#define SWAP_SCRIPT                                                                                \
    "if redis.call('EXISTS',KEYS[1])==0 then return redis.call('EXISTS',KEYS[3]) end "             \
    "redis.call('RENAME',KEYS[1],KEYS[2]) "                                                        \
    "if ARGV[1]=='0' then redis.call('PERSIST',KEYS[2]) else "                                     \
    "redis.call('EXPIRE',KEYS[2],ARGV[1]) end redis.call('SET',KEYS[3],1,'EX',3600) return 1"

struct build {
    struct bloom_filter *filter;
    struct redis *redis;
    struct standby *standby;
    uint64_t losses;
    bool has_vanished;
    struct buffer bitmap, bits;
    size_t bit_count;
};

static void on_step(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    struct build *build = context;
    const reply *error = reply_find_error(answer);
    const bool is_gone = error != NULL ? strstr(reply_text(error).data, "not found") != NULL
                                       : reply_is_number(answer) && reply_number(answer) == 0;
    build->has_vanished |= is_gone;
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

static bool send_bits(struct build *build, struct error *err) {
    struct buffer *command = redis_command(build->redis);
    resp_begin(command, 5 + build->bit_count);
    resp_add(command, LITERAL("EVAL"));
    resp_add(command, LITERAL(SET_BITS_SCRIPT));
    resp_add_number(command, 1);
    resp_add(command, build->filter->key);
    resp_add(command,
             (struct slice){buffer_slice(&build->bitmap).data + BLOOM_BUILD_AT, sizeof(uint64_t)});
    buffer_add(command, buffer_slice(&build->bits));
    build->bits.length = build->bit_count = 0;
    redis_note_read(build->redis, true);
    const struct request request = step_for(build, build->filter->key);
    return redis_send(build->redis, &request, err);
}

static bool add_late_id(struct build *build, struct slice id, struct error *err) {
    const struct bloom_shape shape = build->filter->shape;
    if (bloom_has(build->bitmap.data, shape, id))
        return true;
    uint64_t offsets[BLOOM_MAX_HASHES];
    bloom_offsets(shape, id, offsets);
    for (unsigned i = 0; i < shape.hashes; i++, build->bit_count++)
        resp_add_number(&build->bits, offsets[i]);
    return build->bit_count < BITS_A_SCRIPT || send_bits(build, err);
}

static bool add_early_id(struct build *build, struct slice id, struct error *err) {
    (void)err;
    bloom_add(build->bitmap.data, build->filter->shape, id);
    return true;
}

static bool each_id(struct build *build, bool (*add)(struct build *, struct slice, struct error *),
                    struct error *err) {
    struct bloom_filter *filter = build->filter;
    struct slice id;
    for (uint64_t offset = 0, count = 1; offset < spool_size(&filter->ids); count++)
        if (!spool_read(&filter->ids, &offset, &id, err) || !add(build, id, err) ||
            (count % IDS_A_POLL == 0 && !loop_wait(&filter->session->loop, 0, err)))
            return false;
    return true;
}

/* The filter answers "maybe" from the swap until its ready bit is set, so it never hides a row,
 * even if the job dies between the two. */
static bool build_bitmap(struct build *build, struct error *err) {
    struct bloom_filter *filter = build->filter;
    bloom_create(&build->bitmap, filter->shape, random_entropy());
    if (!each_id(build, add_early_id, err))
        return false;
    if (ttl_of(filter) > 0)
        RESP(redis_command(build->redis), LITERAL("SETEX"), filter->key,
             decimal(ttl_of(filter), (char[DIGITS_MAX]){0}), buffer_slice(&build->bitmap));
    else
        RESP(redis_command(build->redis), LITERAL("SET"), filter->key,
             buffer_slice(&build->bitmap));
    redis_push(build->redis, &(struct request){.key = filter->key, .lasting = true});
    if (!read_again(build, err) || !each_id(build, add_late_id, err) || !send_bits(build, err) ||
        !redis_drain(build->redis, err))
        return false;
    resp_add_number(&build->bits, BLOOM_READY_BIT);
    build->bit_count = 1;
    return !is_intact(build) || (send_bits(build, err) && redis_drain(build->redis, err));
}

/* NOCREATE: else an evicted filter would come back silently, with room for a hundred ids. */
static bool insert_all(struct build *build, struct slice key, struct error *err) {
    const struct slice words[] = {LITERAL("BF.INSERT"), key, LITERAL("NOCREATE"), LITERAL("ITEMS")};
    for (uint64_t offset = 0; offset < spool_size(&build->filter->ids) && is_intact(build);)
        if (!bloom_filter_send_ids(build->filter, &offset, words, LENGTH(words),
                                   step_for(build, key), err))
            return false;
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
    cluster_key_in_slot(&build->bits, show("preheat:building:%" PRIx64, random_entropy()).text,
                        cluster_slot(filter->key));
    const struct slice aside = buffer_slice(&build->bits);
    RESP(redis_command(redis), LITERAL("EVAL"), LITERAL(RESERVE_SCRIPT), LITERAL("1"), aside,
         slice_of(show("%.12f", filter->rule->error_rate).text),
         decimal(filter->shape.capacity, (char[DIGITS_MAX]){0}));
    redis_push(redis, &(struct request){.key = aside, .lasting = true});
    if (!redis_drain(redis, err) || !insert_all(build, aside, err))
        return false;
    if (!is_intact(build))
        return true;
    return swap_in(build, aside, err) && read_again(build, err) &&
           insert_all(build, filter->key, err);
}

bool bloom_is_due(struct bloom_filter *filter, bool *is_due, struct error *err) {
    struct redis *redis = filter->session->redis;
    RESP(redis_command(redis), LITERAL("PTTL"), filter->key);
    reply *left = redis_call(redis, (struct request){.key = filter->key}, err), *header = NULL;
    *is_due = reply_number(left) != -1 &&
              !((double)reply_number(left) / 1000 >= filter->rule->ttl * DUE_SHARE);
    bool ok = left != NULL;
    redis_note_read(redis, reply_number(left) != -2);
    if (ok && !*is_due && filter->rule->backend == BLOOM_BITMAP) {
        RESP(redis_command(redis), LITERAL("GETRANGE"), filter->key, LITERAL("0"), LITERAL("31"));
        ok = (header = redis_call(
                  redis, (struct request){.key = filter->key, .expected_error = "WRONGTYPE"},
                  err)) != NULL;
        redis_note_read(redis, true);
        *is_due = !bloom_read_header(reply_text(header), &(struct bloom_shape){0});
    }
    reply_free(left);
    reply_free(header);
    return ok || bloom_filter_failure(filter, err);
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
    buffer_free(&build.bitmap);
    buffer_free(&build.bits);
    return ok || bloom_filter_failure(filter, err);
}
