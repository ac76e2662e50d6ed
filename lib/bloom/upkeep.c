#include "bloom/upkeep.h"

#include "filter.lua.h"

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

void bloom_note_builder(const struct bloom_filter *filter) {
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
    SCOPED(buffer) cell = {0};
    struct pg_query query = {.sql = filter->count_sql, .cell_count = 1, .into = &cell};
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
