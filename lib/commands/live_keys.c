#include "commands/live_keys.h"

#include "key/patterns.h"
#include "store/keyspace_scan.h"
#include "store/store.h"

enum { DEFAULT_SAMPLE = 50000, LONGEST_KEY = 1024, MOST_BYTES = 1 << 20, KEYS_AT_ONCE = 48 };
static const char TOO_LARGE[] = "their values are too large to sample";

enum heat_source { BY_IDLE_TIME, BY_FREQUENCY };

struct collector {
    struct session *session;
    struct patterns patterns;
    struct arena *arena;
    size_t tries_left; /* to find the source of heat; a key may have gone since the scan */
    bool is_decided;
    enum heat_source source;
};

/* A pattern's payload is a buffer of pointers to its keys. */
static void join(void *into, void *from) {
    buffer_add(into, buffer_slice(from));
    buffer_free(from);
}

static void on_heat(const struct request *request, const reply *answer) {
    struct live_key *key = request->context;
    if (reply_is_number(answer))
        key->heat = (double)reply_number(answer) * (request->tag == BY_FREQUENCY ? 1 : -1);
}

static bool ask_heat(struct redis *redis, struct live_key *key, enum heat_source source,
                     struct error *err) {
    RESP(redis_command(redis), LITERAL("OBJECT"),
         slice_of(source == BY_FREQUENCY ? "FREQ" : "IDLETIME"), key->name);
    const struct request request = {key->name, .handler = on_heat, .context = key, .tag = source,
                                    .expected_error = ""};
    return redis_send(redis, &request, err);
}

/* A server answers FREQ under an LFU policy and IDLETIME under any other, so its first key is asked
 * both. That is done before any value is read, which would make the key look hot. */
static bool collect(void *context, struct slice name, struct error *err) {
    struct collector *collector = context;
    if (name.length > LONGEST_KEY)
        return true;
    struct live_key *key = arena_allocate(collector->arena, 1, sizeof *key);
    *key = (struct live_key){arena_slice(collector->arena, name), -INFINITY};
    buffer_add(patterns_add(&collector->patterns, name),
               (struct slice){(const char *)&key, sizeof(struct live_key *)});
    struct redis *redis = collector->session->redis;
    if (collector->is_decided)
        return ask_heat(redis, key, collector->source, err);
    if (collector->tries_left == 0)
        return true;
    collector->tries_left--;
    for (enum heat_source source = 0; source <= BY_FREQUENCY && !collector->is_decided; source++) {
        if (!ask_heat(redis, key, source, err) || !redis_drain(redis, err))
            return false;
        collector->source = source;
        collector->is_decided = isfinite(key->heat);
    }
    return true;
}

static int hottest_first(const void *a, const void *b) {
    const struct live_key *one = a, *other = b;
    return one->heat != other->heat ? (one->heat < other->heat ? 1 : -1)
           : one->name.length != other->name.length
               ? (one->name.length > other->name.length ? 1 : -1)
               : slice_compare(one->name, other->name);
}

static struct key_group group_of(const struct pattern *pattern, struct arena *arena) {
    struct buffer *kept = pattern->payload;
    struct key_group group = {pattern->glob,
                              .keys = arena_allocate(arena, pattern->count, sizeof *group.keys)};
    FOR_EACH (key, (struct live_key **)(void *)kept->data, kept->length / sizeof(struct live_key *))
        group.keys[group.count++] = **key;
    buffer_free(kept);
    qsort(group.keys, group.count, sizeof *group.keys, hottest_first);
    return group;
}

void key_group_join(struct key_group *into, const struct key_group *more, struct arena *arena) {
    struct live_key *keys = arena_allocate(arena, into->count + more->count, sizeof *keys);
    memcpy(mempcpy(keys, into->keys, into->count * sizeof *keys), more->keys,
           more->count * sizeof *keys);
    into->keys = keys;
    into->count += more->count;
    qsort(keys, into->count, sizeof *keys, hottest_first);
}

bool live_keys_scan(struct session *session, bool asks_heat, struct arena *arena,
                    struct key_groups *groups, struct error *err) {
    const struct options *given = session->options;
    struct options bounded = *given;
    bounded.sample = given->sample > 0 ? given->sample : DEFAULT_SAMPLE;
    struct collector collector = {
        session, {sizeof(struct buffer), .merge = join}, arena, .tries_left = asks_heat ? 10 : 0};
    struct keyspace_scan scan = {session, collect, .context = &collector};
    session->options = &bounded;
    const bool ok = keyspace_scan_run(&scan, err);
    session->options = given;
    *groups = (struct key_groups){.scanned = scan.visited, .is_sample = scan.scale > 1};
    if (asks_heat && scan.visited > 0 && !collector.is_decided)
        session_skip_check(session, "which keys are hottest: Redis denies OBJECT");
    const struct pattern *patterns = patterns_list(&collector.patterns, arena, &groups->count);
    groups->at = arena_allocate(arena, groups->count + 1, sizeof *groups->at);
    for (size_t i = 0; i < groups->count; i++)
        groups->at[i] = group_of(&patterns[i], arena);
    patterns_free(&collector.patterns, NULL);
    return ok;
}

/* The size is asked first, since reading a large value would hold up the application. A few members
 * may be large, so Redis weighs them. Where it denies MEMORY, their number is the only bound. */
enum question { ASK_TYPE, ASK_TTL, ASK_COUNT, ASK_MEMORY, ASK_VALUE, QUESTIONS };

struct live_batch {
    struct live_value values[KEYS_AT_ONCE];
    enum question question;
    struct arena *arena;
};

/* Returns the obstacle that the answer shows, or NULL. */
static const char *take_answer(const struct live_batch *reading, struct live_value *value,
                               const reply *answer) {
    struct stored_value *stored = &value->stored;
    const struct slice text = reply_text(answer);
    if (reading->question == ASK_MEMORY)
        return reply_is_number(answer) && reply_number(answer) > MOST_BYTES ? TOO_LARGE : NULL;
    if (reply_is_error(answer))
        return arena_printf(reading->arena, "Redis answered %s", text.data);
    switch (reading->question) {
    case ASK_TYPE:
        return stored_type_named(text, &stored->type) ? NULL
               : slice_equal(text, LITERAL("none"))
                   ? "they vanish at once"
                   : arena_printf(reading->arena, "their type is %s", text.data);
    case ASK_TTL:
        value->ttl = (double)reply_number(answer) / 1000;
        return reply_number(answer) == -2 ? "they vanish at once" : NULL;
    case ASK_COUNT:
        return reply_number(answer) >
                       (stored->type == STORED_STRING ? MOST_BYTES : LIVE_MOST_MEMBERS)
                   ? TOO_LARGE
                   : NULL;
    default:
        if (store_is_absent(stored->type, answer))
            return "they vanish at once";
        stored_value_copy_reply(stored, answer, reading->arena);
        return NULL;
    }
}

static void on_answer(const struct request *request, const reply *answer) {
    struct live_batch *reading = request->context;
    reading->values[request->tag].obstacle =
        take_answer(reading, &reading->values[request->tag], answer);
}

static bool ask(struct redis *redis, struct live_batch *reading, size_t index, struct error *err) {
    const struct stored_value *stored = &reading->values[index].stored;
    if (reading->values[index].obstacle != NULL ||
        (reading->question == ASK_MEMORY && stored->type == STORED_STRING))
        return true;
    const char *const commands[] = {"TYPE", "PTTL", stored_count_command(stored->type)};
    if (reading->question == ASK_VALUE)
        store_add_read(redis_command(redis), stored->type, stored->key);
    else if (reading->question == ASK_MEMORY)
        RESP(redis_command(redis), LITERAL("MEMORY"), LITERAL("USAGE"), stored->key,
             LITERAL("SAMPLES"), LITERAL("0"));
    else
        RESP(redis_command(redis), slice_of(commands[reading->question]), stored->key);
    const struct request request = {stored->key, .handler = on_answer, .context = reading,
                                    .tag = index, .expected_error = ""};
    return redis_send(redis, &request, err);
}

bool live_keys_read(struct session *session, const struct slice *names, size_t count,
                    struct arena *arena, live_value_handler *handler, void *context,
                    struct error *err) {
    SCOPED(arena) scratch = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < count; first += KEYS_AT_ONCE) {
        const size_t size = MIN(count - first, KEYS_AT_ONCE);
        struct live_batch reading = {.arena = arena != NULL ? arena : &scratch};
        for (size_t i = 0; i < size; i++)
            reading.values[i].stored.key = names[first + i];
        ok = session_pace(session, &session->key_pacer, size, err);
        for (; ok && reading.question < QUESTIONS; reading.question++) {
            for (size_t i = 0; ok && i < size; i++)
                ok = ask(session->redis, &reading, i, err);
            ok = ok && redis_drain(session->redis, err);
        }
        for (size_t i = 0; ok && i < size; i++) {
            struct live_value *value = &reading.values[i];
            if (value->obstacle == NULL)
                value->seen = recognised(&value->stored, reading.arena);
            handler(context, first + i, value);
        }
        arena_clear(&scratch);
    }
    return ok;
}

size_t key_group_sample(const struct key_group *group, struct slice names[static LIVE_KEYS_READ]) {
    const size_t count = MIN(group->count, LIVE_KEYS_READ);
    for (size_t i = 0; i < count; i++)
        names[i] = group->keys[i * group->count / count].name;
    return count;
}

static bool are_alike(const struct live_values *values, size_t one, size_t other) {
    const struct recognition *a = &values->seen[one], *b = &values->seen[other];
    return a->rule.type == b->rule.type && a->rule.cache.framework == b->rule.cache.framework &&
           values->stored[one].key.length - a->own_key.length ==
               values->stored[other].key.length - b->own_key.length;
}

static void keep_the_commonest_kind(struct live_values *values) {
    const struct live_values all = *values;
    size_t model = 0, alike[LIVE_KEYS_READ] = {0};
    for (size_t i = 0; i < all.count; i++) {
        for (size_t j = 0; j < all.count; j++)
            alike[i] += are_alike(&all, i, j);
        model = alike[i] > alike[model] ? i : model;
    }
    values->count = 0;
    for (size_t i = 0; i < all.count; i++) {
        values->stored[values->count] = all.stored[i];
        values->seen[values->count] = all.seen[i];
        values->count += are_alike(&all, i, model);
    }
}

static void keep_value(void *context, size_t index, const struct live_value *value) {
    (void)index;
    struct live_values *values = context;
    if (value->obstacle != NULL) {
        values->obstacle = value->obstacle;
    } else if (value->seen.is_null_marker) {
        values->marker = value->seen.datum;
        values->has_marker = true;
        values->obstacle = "they hold no data";
    } else {
        values->seen[values->count] = value->seen;
        values->stored[values->count++] = value->stored;
    }
}

bool live_values_read(struct session *session, const struct key_group *group, struct arena *arena,
                      struct live_values *values, struct error *err) {
    struct slice names[LIVE_KEYS_READ];
    const size_t count = key_group_sample(group, names);
    *values = (struct live_values){0};
    if (!live_keys_read(session, names, count, arena, keep_value, values, err))
        return false;
    keep_the_commonest_kind(values);
    return true;
}
