#include "infer/live_keys.h"

#include "infer/tier_value.h"
#include "key/patterns.h"
#include "protocol/resp.h"
#include "store/keyspace_scan.h"
#include "store/store.h"

enum { DEFAULT_SAMPLE = 50000, DEFAULT_SAMPLE_OF_MATCH = 2000, LONGEST_KEY = 1024 };
enum { MOST_BYTES = 1 << 20 };
static const char TOO_LARGE[] = "their values are too large to sample";

/* A pattern's payload: its keys, as a list that is cheap to join to another. */
struct chain {
    struct chained_key {
        struct slice name;
        struct chained_key *next;
    } * first, *last;
};

struct collector {
    struct patterns patterns;
    struct arena arena;
};

static void join(void *into, void *from) {
    struct chain *chain = into;
    const struct chain *more = from;
    if (more->first == NULL)
        return;
    *(chain->first != NULL ? &chain->last->next : &chain->first) = more->first;
    chain->last = more->last;
}

static bool collect(void *context, struct slice key, struct error *err) {
    (void)err;
    struct collector *collector = context;
    if (key.length > LONGEST_KEY)
        return true;
    struct chained_key *kept = arena_allocate(&collector->arena, 1, sizeof *kept);
    kept->name = arena_slice(&collector->arena, key);
    join(patterns_add(&collector->patterns, key), &(struct chain){kept, kept});
    return true;
}

/* The keys are taken at even steps, so that each primary gives its share. */
static struct key_group group_of(const struct pattern *pattern, struct arena *arena) {
    struct key_group group = {pattern->glob, .count = pattern->count};
    const struct chain *chain = pattern->payload;
    uint64_t position = 0;
    for (const struct chained_key *key = chain->first;
         key != NULL && group.name_count < LIVE_KEYS_READ; key = key->next)
        if (position++ >= group.name_count * pattern->count / LIVE_KEYS_READ)
            group.names[group.name_count++] = arena_slice(arena, key->name);
    return group;
}

bool live_keys_scan(struct session *session, struct arena *arena, struct key_group **groups,
                    size_t *count, uint64_t *scanned, struct error *err) {
    const struct options *given = session->options;
    struct options bounded = *given;
    if (bounded.sample == 0)
        bounded.sample = given->match != NULL ? DEFAULT_SAMPLE_OF_MATCH : DEFAULT_SAMPLE;
    struct collector collector = {.patterns = {sizeof(struct chain), .merge = join}};
    struct keyspace_scan scan = {session, collect, .context = &collector};
    session->options = &bounded;
    const bool ok = keyspace_scan_run(&scan, err);
    session->options = given;
    *scanned = scan.visited;
    const struct pattern *patterns = patterns_list(&collector.patterns, arena, count);
    *groups = arena_allocate(arena, *count + 1, sizeof **groups);
    for (size_t i = 0; i < *count; i++)
        (*groups)[i] = group_of(&patterns[i], arena);
    patterns_free(&collector.patterns, NULL);
    arena_free(&collector.arena);
    return ok;
}

/* One key's reading. It ends early at an `obstacle`. */
struct reading {
    struct redis *redis;
    struct arena *arena;
    struct stored_value stored;
    double ttl;
    const char *obstacle;
    reply *answer;
};

/* Sends the command that was built. False only if the job must stop. */
static bool await_answer(struct reading *reading, struct error *err) {
    reply_free(reading->answer);
    reading->answer = redis_call(
        reading->redis, (struct request){.key = reading->stored.key, .expected_error = ""}, err);
    if (reply_is_error(reading->answer))
        reading->obstacle =
            arena_printf(reading->arena, "Redis answered %s", reply_text(reading->answer).data);
    return reading->answer != NULL;
}

static bool ask(struct reading *reading, const char *command, struct error *err) {
    if (reading->obstacle != NULL)
        return true;
    RESP(redis_command(reading->redis), slice_of(command), reading->stored.key);
    return await_answer(reading, err);
}

static void take_type(struct reading *reading) {
    const struct slice name = reply_text(reading->answer);
    if (!stored_type_named(name, &reading->stored.type) && reading->obstacle == NULL)
        reading->obstacle = slice_equal(name, LITERAL("none"))
                                ? "they vanish at once"
                                : arena_printf(reading->arena, "their type is %s", name.data);
}

static void take_value(struct reading *reading) {
    if (store_is_absent(reading->stored.type, reading->answer))
        reading->obstacle = "they vanish at once";
    else
        stored_value_copy_reply(&reading->stored, reading->answer, reading->arena);
}

/* A few members may be large. Redis weighs them all, which is quick since they are few. Where it
 * denies MEMORY, their number is the only bound. */
static bool weigh_collection(struct reading *reading, struct error *err) {
    if (reading->obstacle != NULL || reading->stored.type == STORED_STRING)
        return true;
    RESP(redis_command(reading->redis), LITERAL("MEMORY"), LITERAL("USAGE"), reading->stored.key,
         LITERAL("SAMPLES"), LITERAL("0"));
    if (!await_answer(reading, err))
        return false;
    const bool is_large =
        reply_is_number(reading->answer) && reply_number(reading->answer) > MOST_BYTES;
    reading->obstacle = is_large ? TOO_LARGE : NULL;
    return true;
}

/* The size is asked first, since reading a large value would hold up the application. */
static bool read_key(struct reading *reading, struct error *err) {
    if (!ask(reading, "TYPE", err))
        return false;
    take_type(reading);
    const enum stored_type type = reading->stored.type;
    if (!ask(reading, "PTTL", err))
        return false;
    reading->ttl = (double)reply_number(reading->answer) / 1000;
    if (!ask(reading, stored_count_command(type), err))
        return false;
    if (reading->obstacle == NULL &&
        reply_number(reading->answer) > (type == STORED_STRING ? MOST_BYTES : LIVE_MOST_MEMBERS))
        reading->obstacle = TOO_LARGE;
    if (!weigh_collection(reading, err))
        return false;
    if (reading->obstacle != NULL)
        return true;
    store_add_read(redis_command(reading->redis), type, reading->stored.key);
    if (!await_answer(reading, err))
        return false;
    if (reading->obstacle == NULL)
        take_value(reading);
    return true;
}

static size_t prefix_length(const struct live_values *values, size_t index) {
    return values->stored[index].key.length - values->seen[index].own_key.length;
}

static size_t count_alike(const struct live_values *values, size_t model, bool *is_alike) {
    const struct value_rule *rule = &values->seen[model].rule;
    size_t count = 0;
    for (size_t i = 0; i < values->count; i++)
        count += is_alike[i] = values->seen[i].rule.type == rule->type &&
                               values->seen[i].rule.cache.framework == rule->cache.framework &&
                               prefix_length(values, i) == prefix_length(values, model);
    return count;
}

static void keep_the_commonest_kind(struct live_values *values, const double *ttls) {
    bool is_alike[LIVE_KEYS_READ] = {0};
    size_t model = 0, kept = 0;
    for (size_t i = 1; i < values->count; i++)
        if (count_alike(values, i, is_alike) > count_alike(values, model, is_alike))
            model = i;
    count_alike(values, model, is_alike);
    for (size_t i = 0; i < values->count; i++) {
        if (!is_alike[i])
            continue;
        values->longest_ttl = MAX(values->longest_ttl, ttls[i]);
        values->stored[kept] = values->stored[i];
        values->seen[kept++] = values->seen[i];
    }
    values->count = kept;
}

bool live_values_read(struct session *session, const struct key_group *group, struct arena *arena,
                      struct live_values *values, struct error *err) {
    double ttls[LIVE_KEYS_READ] = {0};
    *values = (struct live_values){0};
    for (size_t i = 0; i < group->name_count; i++) {
        struct reading reading = {session->redis, arena, .stored.key = group->names[i]};
        const bool ok =
            session_pace(session, &session->key_pacer, 1, err) && read_key(&reading, err);
        reply_free(reading.answer);
        if (!ok)
            return false;
        if (reading.obstacle != NULL) {
            values->obstacle = reading.obstacle;
            continue;
        }
        struct recognition *seen = &values->seen[values->count];
        recognise(&reading.stored, arena, seen);
        if (seen->is_null_marker) {
            values->marker = memcpy(arena_allocate(arena, 1, sizeof seen->datum), &seen->datum,
                                    sizeof seen->datum);
            values->obstacle = "they hold no data";
            continue;
        }
        ttls[values->count] = reading.ttl;
        values->stored[values->count++] = reading.stored;
    }
    keep_the_commonest_kind(values, ttls);
    return true;
}
