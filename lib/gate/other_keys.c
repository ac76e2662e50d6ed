#include "gate/other_keys.h"

#include "gate/headroom.h"
#include "key/patterns.h"
#include "protocol/resp.h"
#include "redis/observe.h"
#include "redis/presence.h"

/* Pages are small, since a reply takes the very memory that is short. */
enum { PAGE_KEYS = 200, PAGES = 25, PATTERNS_SHOWN = 3 };

struct sample {
    struct redis *redis;
    const struct sources *sources;
    struct patterns patterns; /* each has its bytes as a uint64_t */
    uint64_t keys;            /* the plan's too */
};

static void merge_bytes(void *into, void *from) {
    *(uint64_t *)into += *(const uint64_t *)from;
}

static bool is_other(const struct sources *sources, struct slice key) {
    for (size_t i = 0; i < sources->count; i++)
        if (key_form_gives(sources->at[i].form, key))
            return false;
    return !slice_starts(key, LITERAL("preheat:"));
}

static bool add_page(struct sample *sample, const reply *page, struct error *err) {
    struct slice keys[2 * PAGE_KEYS];
    uint32_t sizes[LENGTH(keys)];
    size_t count = 0;
    for (size_t i = 0; i < reply_count(page) && count < LENGTH(keys); i++, sample->keys++)
        if (is_other(sample->sources, reply_text(reply_at(page, i))))
            keys[count++] = reply_text(reply_at(page, i));
    if (!redis_find_sizes(sample->redis, keys, count, sizes, err))
        return false;
    for (size_t i = 0; i < count; i++)
        *(uint64_t *)patterns_add(&sample->patterns, keys[i]) += sizes[i];
    return true;
}

static bool take_sample(struct sample *sample, struct redis_node *node, struct error *err) {
    struct shown cursor = show("0");
    bool ok = true;
    for (size_t page = 0; ok && page < PAGES && (page == 0 || strcmp(cursor.text, "0") != 0);
         page++) {
        RESP(redis_command(sample->redis), LITERAL("SCAN"), slice_of(cursor.text), LITERAL("COUNT"),
             decimal(PAGE_KEYS, (char[DIGITS_MAX]){0}));
        reply *answer =
            redis_call(sample->redis, (struct request){.node = node, .expected_error = ""}, err);
        if (answer == NULL)
            return false;
        cursor = show("%s", reply_is_error(answer) ? "0" : reply_text(reply_at(answer, 0)).data);
        ok = reply_is_error(answer) || add_page(sample, reply_at(answer, 1), err);
        reply_free(answer);
    }
    return ok;
}

static int by_bytes(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)((const struct pattern *)left)->payload,
                   b = *(const uint64_t *)((const struct pattern *)right)->payload;
    return (a < b) - (a > b);
}

static void add_largest(struct sample *sample, const struct info *info, struct buffer *out) {
    struct arena arena = {0};
    size_t count;
    struct pattern *list = patterns_list(&sample->patterns, &arena, &count);
    qsort(list, count, sizeof *list, by_bytes);
    const double scale = fmax(info->keys / (double)MAX(sample->keys, 1), 1);
    for (size_t i = 0; i < MIN(count, PATTERNS_SHOWN); i++) {
        const uint64_t bytes = *(const uint64_t *)list[i].payload;
        buffer_add(out, slice_of(i > 0 ? ", "
                                 : strcmp(info->policy, "noeviction") == 0
                                     ? "; its other keys are "
                                     : "; Redis would evict other keys: "));
        text_add_quoted(out, list[i].glob);
        buffer_printf(out, " (%s%s", scale > 1 ? "about " : "",
                      show_counted((uint64_t)((double)list[i].count * scale), "key").text);
        buffer_printf(out, bytes > list[i].count ? ", %s)" : ")",
                      show_size((double)bytes * scale).text);
    }
    arena_free(&arena);
}

bool other_keys_explain(struct session *session, const struct sources *sources,
                        struct error *refusal) {
    struct sample sample = {session->redis, sources, {sizeof(uint64_t), .merge = merge_bytes}, 0};
    struct observation primaries = {0};
    struct error fault;
    bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &primaries, &fault);
    const struct observed *fullest = primaries.nodes;
    for (size_t i = 1; ok && i < primaries.count; i++)
        if (room_left(&primaries.nodes[i].info, EVICT_NEVER) <
            room_left(&fullest->info, EVICT_NEVER))
            fullest = &primaries.nodes[i];
    ok = ok && take_sample(&sample, fullest->node, &fault);
    if (ok) {
        struct buffer message = {0};
        buffer_add(&message, slice_of(refusal->message));
        add_largest(&sample, &fullest->info, &message);
        error_set(refusal, ERROR_BLOCKED, "%s", buffer_text(&message));
        const bool could_evict = room_left(&fullest->info, session->plan->write.evict) <
                                 room_left(&fullest->info, EVICT_ALLOW);
        error_hint(refusal,
                   "warm fewer keys with hot_keys.top, pick fewer columns, or raise maxmemory%s",
                   could_evict ? "; if other keys may go, set write: {evict: allow}" : "");
        buffer_free(&message);
    }
    patterns_free(&sample.patterns, NULL);
    observation_free(&primaries);
    return !ok && failure_from(refusal, &fault);
}
