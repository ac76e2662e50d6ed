#include "gate/cold_keys.h"

#include "item/item.h"
#include "key/patterns.h"
#include "redis/monitor.h"

enum { MOST_KEYS = 1000 };
static const double LONGEST_WATCH = 1;

struct watch {
    struct monitor *monitor;
    struct page keys;          /* those that were read; one that was missed is KEY_DUE */
    struct number_map numbers; /* from a key's hash to its place in `keys`, plus 1 */
    size_t answers;
};

/* A miss shows as an absent key, or else as the application's fill. */
static void on_event(void *context, const struct monitor_event *event) {
    struct watch *watch = context;
    const uint64_t hash = slice_hash(event->key, 0);
    const uint32_t number = number_map_get(&watch->numbers, hash);
    if (event->action == MONITOR_WRITE && number > 0)
        watch->keys.slots[number - 1].state = KEY_DUE;
    if (watch->monitor == NULL /* still opening */ || event->action != MONITOR_READ || number > 0 ||
        watch->keys.count == MOST_KEYS)
        return;
    monitor_probe(watch->monitor, event->key, (uint32_t)watch->keys.count);
    page_add(&watch->keys, &(struct item){.key = event->key});
    *number_map_at(&watch->numbers, hash) = (uint32_t)watch->keys.count;
}

static void on_answer(void *context, uint32_t index, double ttl) {
    struct watch *watch = context;
    watch->answers++;
    if (ttl < 0)
        watch->keys.slots[index].state = KEY_DUE;
}

struct shown cold_keys_find(struct session *session, const struct observation *primaries) {
    struct watch watch = {0};
    struct error ignored; /* the job is failing for another reason already */
    watch.monitor = monitor_open(primaries->nodes[0].node,
                                 (struct monitor_handlers){on_event, on_answer, &watch}, &ignored);
    const double until = clock_now() + LONGEST_WATCH;
    while (watch.monitor != NULL && monitor_state(watch.monitor) == MONITOR_RUNNING &&
           watch.answers < MOST_KEYS && clock_now() < until &&
           loop_wait(&session->loop, until, &ignored))
        continue;
    monitor_free(watch.monitor);
    struct patterns missed = {0};
    for (size_t i = 0; i < watch.keys.count; i++)
        if (watch.keys.slots[i].state == KEY_DUE)
            patterns_add(&missed, page_item(&watch.keys, i).key);
    const struct shown commonest = patterns_show_commonest(&missed);
    patterns_free(&missed, NULL);
    page_free(&watch.keys);
    number_map_free(&watch.numbers);
    return commonest;
}
