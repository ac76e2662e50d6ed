/* The samples of keys that explain a hit rate: how many of a step's keys were new to Redis, and
 * which keys the application still misses. */
#include "commands/run/rollout.h"
#include "redis/monitor.h"

struct sampling {
    struct key_sample *sample;
    const struct source *source;
    double position, from, to; /* in this shard's items */
    double stride;             /* the items that each one stands for */
    struct buffer name;
};

static bool offer(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct sampling *sampling = context;
    struct session *session = sampling->source->session;
    if (sampling->source->sample == NULL && !shard_owns(session->options->shard, item->key))
        return true;
    const double position = sampling->position;
    sampling->position += sampling->stride;
    if (position >= sampling->from && position < sampling->to && item->kind != ITEM_BAD)
        key_sample_offer(
            sampling->sample,
            key_copy_name(item->key, sampling->source->tier->copies, 0, &sampling->name), 0,
            &session->random);
    return true;
}

bool new_keys_begin_step(struct new_keys *new_keys, struct session *session,
                         const struct sources *sources, double from, double to, struct error *err) {
    double total = 0;
    for (size_t i = 0; i < sources->count; i++)
        total += (double)sources->at[i].count;
    struct sampling sampling = {&new_keys->sample, .from = total * from / 100,
                                .to = total * to / 100};
    bool ok = true, present[KEY_SAMPLE_SIZE];
    for (size_t i = 0; ok && i < sources->count && sampling.position < sampling.to; i++) {
        struct source *source = &sources->at[i];
        struct source_sample *few = source->sample;
        struct spool *items = few != NULL ? &few->items : &source->items;
        sampling.source = source;
        sampling.stride = few != NULL ? (double)source->count / (double)MAX(few->count, 1) : 1;
        ok = items_visit(items, &session->loop, offer, &sampling, err) && spool_park(items, err);
    }
    buffer_free(&sampling.name);
    if (!ok || !key_sample_find_present(&new_keys->sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < new_keys->sample.count; i++)
        new_keys->sample.keys[i].figure = present[i];
    return true;
}

/* An entry with no row is absent both times, and counts as neither. */
bool new_keys_end_step(struct new_keys *new_keys, struct session *session, struct error *err) {
    struct key_sample *sample = &new_keys->sample;
    bool present[KEY_SAMPLE_SIZE];
    if (!key_sample_find_present(sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < sample->count; i++) {
        const double stands_for = (double)sample->seen / (double)sample->count;
        if (sample->keys[i].figure > 0)
            new_keys->found += stands_for;
        else if (present[i])
            new_keys->added += stands_for;
    }
    key_sample_free(sample);
    return true;
}

enum { MOST_KEYS = 1000 };
static const double LONGEST_WATCH = 1;

struct miss_watch {
    struct monitor monitor;
    struct page keys;          /* those that were read; one that was missed is KEY_DUE */
    struct number_map numbers; /* from a key's hash to its place in `keys`, plus 1 */
};

/* A miss shows as an absent key, or else as the application's fill. */
static void on_event(void *context, const struct monitor_event *event) {
    struct miss_watch *watch = context;
    const uint64_t hash = slice_hash(event->key, 0);
    const uint32_t number = number_map_get(&watch->numbers, hash);
    if (event->action == MONITOR_WRITE && number > 0)
        watch->keys.slots[number - 1].state = KEY_DUE;
    if (event->action != MONITOR_READ || number > 0 || watch->keys.count == MOST_KEYS)
        return;
    monitor_probe(&watch->monitor, event->key);
    page_add(&watch->keys, &(struct item){.key = event->key});
    *number_map_at(&watch->numbers, hash) = (uint32_t)watch->keys.count;
}

struct shown cold_keys_find(struct session *session, const struct observation *primaries) {
    struct miss_watch watch = {.monitor = {on_event, .context = &watch}};
    struct error ignored; /* the job is failing for another reason already */
    bool ok = monitor_open(&watch.monitor, primaries->nodes[0].node, &ignored);
    const double until = clock_now() + LONGEST_WATCH;
    while (ok && watch.monitor.state == MONITOR_RUNNING && watch.monitor.answered < MOST_KEYS &&
           clock_now() < until)
        ok = loop_wait(&session->loop, until, &ignored);
    struct patterns missed = {0};
    for (size_t i = 0; i < watch.keys.count; i++)
        if (watch.keys.slots[i].state == KEY_DUE || watch.monitor.ttls[i] < 0)
            patterns_add(&missed, page_item(&watch.keys, i).key);
    const struct shown commonest = patterns_show_commonest(&missed);
    patterns_free(&missed, NULL);
    monitor_free(&watch.monitor);
    page_free(&watch.keys);
    number_map_free(&watch.numbers);
    return commonest;
}
