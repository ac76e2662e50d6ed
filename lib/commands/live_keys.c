#include "commands/live_keys.h"

#include "compare/sampler.h"
#include "store/keyspace_scan.h"

#include <float.h>

enum { DEFAULT_SAMPLE = 50000, LONGEST_KEY = 1024, KEYS_AT_ONCE = 48 };

struct collector {
    struct patterns patterns;
    struct arena *arena;
    bool asks_heat;
    struct heat_meter meter;
};

/* A pattern's payload is a buffer of pointers to its keys. */
static void join(void *into, void *from) {
    buffer_add(into, buffer_slice(from));
    buffer_free(from);
}

static void on_heat(const struct request *request, const reply *answer) {
    struct live_key *key = request->context;
    if (!reply_denies_command(answer)) /* the key may have gone since the scan */
        key->heat = reply_is_number(answer) ? heat_of(request, answer) : -DBL_MAX;
}

/* The heat is asked before any value is read, which would make the key look hot. */
static bool collect(void *context, struct slice name, struct error *err) {
    struct collector *collector = context;
    if (name.length > LONGEST_KEY)
        return true;
    struct live_key *key = arena_allocate(collector->arena, 1, sizeof *key);
    *key = (struct live_key){arena_slice(collector->arena, name), -INFINITY};
    buffer_add(patterns_add(&collector->patterns, name),
               (struct slice){(const char *)&key, sizeof(struct live_key *)});
    if (!collector->asks_heat)
        return true;
    struct heat_meter *meter = &collector->meter;
    const bool is_first = !meter->is_decided;
    if (!heat_ask(meter, (struct request){name, .handler = on_heat, .context = key}, err) ||
        (is_first && !redis_drain(meter->redis, err)))
        return false;
    collector->asks_heat = !(is_first && meter->is_decided && isinf(key->heat)); /* it is denied */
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
    struct collector collector = {
        {sizeof(struct buffer), .merge = join}, arena, asks_heat, {.redis = session->redis}};
    struct keyspace_scan scan = {session, collect, &collector,
                                 .sample = session->options->sample > 0 ? 0 : DEFAULT_SAMPLE};
    const bool ok = keyspace_scan_run(&scan, err);
    *groups = (struct key_groups){.scanned = scan.visited, .is_sample = scan.scale > 1};
    const struct pattern *patterns = patterns_list(&collector.patterns, arena, &groups->count);
    groups->at = arena_allocate(arena, groups->count + 1, sizeof *groups->at);
    for (size_t i = 0; i < groups->count; i++)
        groups->at[i] = group_of(&patterns[i], arena);
    if (asks_heat && !collector.asks_heat)
        session_skip_check(session, "which keys are hottest: Redis denies OBJECT");
    patterns_free(&collector.patterns, NULL);
    return ok;
}

static const char *obstacle_of(const struct sampler *sampler, const struct cached_key *key,
                               struct arena *arena) {
    const enum stored_type type = key->stored.type;
    const size_t members =
        key->stored.word_count / (type == STORED_HASH || type == STORED_ZSET ? 2 : 1);
    if (key->state == CACHED_DENIED)
        return arena_printf(arena, "Redis answered %s", sampler->denial.text);
    return key->state == CACHED_ABSENT       ? "they vanish at once"
           : key->state == CACHED_OTHER_TYPE ? "they are streams, or of a module's type"
           : key->state != CACHED_READ || members > LIVE_MOST_MEMBERS
               ? "their values are too large to sample"
               : NULL;
}

bool live_keys_read(struct session *session, const struct slice *names, size_t count,
                    struct arena *arena, live_value_handler *handler, void *context,
                    struct error *err) {
    struct sampler sampler = {session, .redis = session->redis};
    for (size_t first = 0; first < count; first += KEYS_AT_ONCE) {
        SCOPED(arena) scratch = {0};
        struct arena *kept = arena != NULL ? arena : &scratch;
        const struct cached_keys keys = {arena_allocate(&scratch, KEYS_AT_ONCE, sizeof *keys.at),
                                         MIN(count - first, KEYS_AT_ONCE)};
        for (size_t i = 0; i < keys.count; i++)
            keys.at[i].stored = (struct stored_value){names[first + i], .type = STORED_STRING};
        if (!session_pace(session, &session->key_pacer, keys.count, err) ||
            !sampler_read(&sampler, keys, keys.count, READ_EVERY_VALUE, kept, err))
            return false;
        FOR_EACH (key, keys.at, keys.count) {
            struct live_value value = {obstacle_of(&sampler, key, kept), key->stored,
                                       .ttl = key->ttl};
            if (value.obstacle == NULL)
                value.seen = recognised(&value.stored, kept);
            handler(context, first + (size_t)(key - keys.at), &value);
        }
    }
    return true;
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
