#include "gate/key_history.h"

#include "base/clock.h"

struct key_state {
    bool is_known;      /* a probe, a write or a delete has shown whether it exists */
    double lasts_until; /* 0 if it does not */
    uint32_t unjudged;  /* the reads from before it was known */
    bool was_just_hit;
};

void key_history_add(struct key_history *history, struct key_event event) {
    history->events =
        grow(history->events, history->count, &history->capacity, sizeof *history->events);
    history->events[history->count++] = event;
    history->key_count = MAX(history->key_count, (size_t)event.key + 1);
}

static void judge_read(struct key_state *key, double at, struct read_counts *counts) {
    if (!key->is_known) {
        key->unjudged++;
        return;
    }
    /* Reads are still unjudged here only if a delete came before the first probe, and no fill
     * followed it. Nothing can show any more whether they hit, so they are dropped. */
    key->unjudged = 0;
    key->was_just_hit = at < key->lasts_until;
    ++*(key->was_just_hit ? &counts->hits : &counts->misses);
}

static void take_probe(struct key_state *key, double at, double ttl, struct read_counts *counts) {
    if (isnan(ttl))
        return;
    if (!key->is_known) {
        *(ttl >= 0 ? &counts->hits : &counts->misses) += key->unjudged;
        key->was_just_hit = ttl >= 0;
        key->unjudged = 0;
    }
    key->is_known = true;
    key->lasts_until = ttl >= 0 ? at + ttl : 0;
}

/* A write that comes sooner than the first probe is the fill that follows a miss. */
static void take_write(struct key_state *key, struct read_counts *counts) {
    counts->misses += key->unjudged;
    counts->rewritten += key->was_just_hit;
    *key = (struct key_state){.is_known = true, .lasts_until = NEVER};
}

struct read_counts key_history_judge(const struct key_history *history, const double *ttls) {
    struct read_counts counts = {0};
    struct key_state *keys = allocate(history->key_count, sizeof *keys);
    bool *was_probed = allocate(history->key_count, sizeof *was_probed);
    for (size_t i = 0; i < history->count; i++) {
        const struct key_event *event = &history->events[i];
        was_probed[event->key] |= event->action == MONITOR_PTTL && !isnan(ttls[event->probe]);
    }
    for (size_t i = 0; i < history->count; i++) {
        const struct key_event *event = &history->events[i];
        struct key_state *key = &keys[event->key];
        if (!was_probed[event->key])
            continue;
        if (event->action == MONITOR_READ)
            judge_read(key, event->at, &counts);
        else if (event->action == MONITOR_PTTL)
            take_probe(key, event->at, ttls[event->probe], &counts);
        else if (event->action == MONITOR_WRITE)
            take_write(key, &counts);
        else if (event->action == MONITOR_DELETE)
            *key = (struct key_state){.is_known = true, .unjudged = key->unjudged};
        else if (event->at < key->lasts_until) /* the next probe tells its TTL */
            key->lasts_until = NEVER;
    }
    free(was_probed);
    free(keys);
    return counts;
}

void key_history_free(struct key_history *history) {
    free(history->events);
    *history = (struct key_history){0};
}
