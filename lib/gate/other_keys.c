/* Says which of the application's keys fill a Redis that has no room for the plan. */
#include "gate/room.h"
#include "key/patterns.h"
#include "redis/redis.h"
#include "store/keyspace_scan.h"

enum { SAMPLE_KEYS = 5000, PATTERNS_SHOWN = 3 };

struct other_keys {
    struct redis *redis;
    const struct sources *sources;
    struct patterns patterns; /* each has its bytes as a uint64_t */
};

static void merge_bytes(void *into, void *from) {
    *(uint64_t *)into += *(const uint64_t *)from;
}

static void on_size(const struct request *request, const reply *answer) {
    *(uint64_t *)patterns_add(request->context, request->key) += (uint64_t)reply_number(answer);
}

static bool visit(void *context, struct slice key, struct error *err) {
    struct other_keys *sample = context;
    for (size_t i = 0; i < sample->sources->count; i++)
        if (key_form_gives(sample->sources->at[i].form, key))
            return true;
    redis_add_size_question(redis_command(sample->redis), key);
    return redis_send(sample->redis,
                      &(struct request){key, .handler = on_size, .context = &sample->patterns,
                                        .expected_error = ""},
                      err);
}

static int by_bytes(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)((const struct pattern *)left)->payload,
                   b = *(const uint64_t *)((const struct pattern *)right)->payload;
    return (a < b) - (a > b);
}

static void add_largest(struct patterns *patterns, double scale, bool evicts, struct buffer *out) {
    SCOPED(arena) arena = {0};
    size_t count;
    struct pattern *list = patterns_list(patterns, &arena, &count);
    qsort(list, count, sizeof *list, by_bytes);
    for (size_t i = 0; i < MIN(count, PATTERNS_SHOWN); i++) {
        const uint64_t bytes = *(const uint64_t *)list[i].payload;
        buffer_add(out, slice_of(i > 0    ? ", "
                                 : evicts ? "; Redis would evict other keys: "
                                          : "; its other keys are "));
        text_add_quoted(out, list[i].glob);
        buffer_printf(out, " (%s%s", scale > 1 ? "about " : "",
                      show_counted((uint64_t)((double)list[i].count * scale), "key").text);
        buffer_printf(out, bytes > 0 ? ", %s)" : ")", show_size((double)bytes * scale).text);
    }
}

bool other_keys_explain(struct session *session, const struct sources *sources,
                        struct error *refusal) {
    struct other_keys sample = {session->redis, sources, {sizeof(uint64_t), .merge = merge_bytes}};
    struct keyspace_scan scan = {session,
                                 visit,
                                 &sample,
                                 .other = session->redis,
                                 .sample = SAMPLE_KEYS,
                                 .may_be_denied = true};
    SCOPED(observation) primaries = {0};
    struct error fault;
    const bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &primaries, &fault) &&
                    keyspace_scan_run(&scan, &fault);
    if (ok) {
        const bool evicts = strcmp(primaries.nodes[0].info.policy, "noeviction") != 0;
        SCOPED(buffer) message = {0};
        buffer_add(&message, slice_of(refusal->message));
        add_largest(&sample.patterns, scan.scale, evicts, &message);
        error_set(refusal, ERROR_BLOCKED, "%s", buffer_text(&message));
        error_hint(refusal,
                   "warm fewer keys with hot_keys.top, pick fewer columns, or raise maxmemory%s",
                   evicts && session->plan->write.evict == EVICT_NEVER
                       ? "; if other keys may go, set write: {evict: allow}"
                       : "");
    }
    patterns_free(&sample.patterns, NULL);
    return !ok && failure_from(refusal, &fault);
}
