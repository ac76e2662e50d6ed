#include "gate/plan_reads.h"

#include "key/patterns.h"
#include "redis/monitor.h"

struct traced_key {
    bool is_known;      /* a probe, a write or a delete has shown whether it exists */
    double lasts_until; /* 0 if it does not */
    uint32_t unjudged;  /* the reads from before it was known */
    bool was_just_hit, was_probed;
};

void key_history_add(struct key_history *history, struct key_event event) {
    APPEND(history->events, history->count, history->capacity, event);
    history->key_count = MAX(history->key_count, (size_t)event.key + 1);
}

static void judge_read(struct traced_key *key, double at, struct read_counts *counts) {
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

static void take_probe(struct traced_key *key, double at, double ttl, struct read_counts *counts) {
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
static void take_write(struct traced_key *key, struct read_counts *counts) {
    counts->misses += key->unjudged;
    counts->rewritten += key->was_just_hit;
    *key = (struct traced_key){.is_known = true, .was_probed = true, .lasts_until = NEVER};
}

void key_history_judge(const struct key_history *history, const double *ttls,
                       struct read_counts *counts) {
    struct traced_key *keys = allocate(history->key_count, sizeof *keys);
    FOR_EACH (event, history->events, history->count)
        keys[event->key].was_probed |= event->action == MONITOR_PTTL && !isnan(ttls[event->probe]);
    FOR_EACH (event, history->events, history->count) {
        struct traced_key *key = &keys[event->key];
        if (!key->was_probed)
            continue;
        if (event->action == MONITOR_READ)
            judge_read(key, event->at, counts);
        else if (event->action == MONITOR_PTTL)
            take_probe(key, event->at, ttls[event->probe], counts);
        else if (event->action == MONITOR_WRITE)
            take_write(key, counts);
        else if (event->action == MONITOR_DELETE)
            *key = (struct traced_key){
                .is_known = true, .was_probed = true, .unjudged = key->unjudged};
        else if (event->at < key->lasts_until) /* the next probe tells its TTL */
            key->lasts_until = NEVER;
    }

    free(keys);
}

void key_history_free(struct key_history *history) {
    free(history->events);
    *history = (struct key_history){0};
}

enum { MAX_READS = 20000, MAX_EVENTS = 10 * MAX_READS };
static const double PROBE_WAIT = 2;

/* A replica's stream has the primary's writes too, so each node's keys are judged by themselves. */
struct watched_node {
    struct plan_reads *reads;
    struct monitor monitor;
    struct key_history history;
    struct number_map keys; /* from the hash of a key that was read to its number, from 1 */
    uint32_t *coming;       /* for each key, the probe that the stream has yet to show, from 1 */
    size_t key_count, key_capacity, shown_probes;
};

struct plan_reads {
    struct session *session;
    const struct sources *sources;
    struct watched_node *nodes;
    size_t node_count;
    struct watcher watcher;
    enum { STARTING, COUNTING, AWAITING_PROBES, STOPPED } phase;
    double began_at, ended_at;
    const char *cut_short_by;

    uint64_t read_count, change_count, wanted_reads, other_reads;
    struct patterns others;
};

/* A rebuild lock often matches its tier's template too, as product:7:lock does product:{id}. */
static bool is_of_plan(const struct plan_reads *reads, struct slice key) {
    const struct plan *plan = reads->session->plan;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count) {
        const struct template *lock = &tier->write.rebuild_lock.key;
        if (sources_may_give(reads->sources, tier, key) &&
            (lock->text == NULL || template_match(lock, key, pieces) == MATCH_NONE))
            return true;
    }
    return false;
}

static void stop_counting(struct plan_reads *reads) {
    if (reads->phase > COUNTING)
        return;
    reads->phase = AWAITING_PROBES;
    reads->ended_at = clock_now();
}

/* MONITOR leaves out what Redis refuses. */
static bool is_coming(const struct watched_node *node, uint32_t key) {
    const uint32_t probe = node->coming[key];
    return probe > 0 && (probe > node->monitor.answered || !isnan(node->monitor.ttls[probe - 1]));
}

static void probe(struct watched_node *node, uint32_t key, struct slice name) {
    if (is_coming(node, key))
        return;
    monitor_probe(&node->monitor, name);
    node->coming[key] = (uint32_t)node->monitor.asked;
}

static bool awaits_probes(const struct plan_reads *reads) {
    FOR_EACH (node, reads->nodes, reads->node_count)
        if (MIN(node->monitor.answered, node->shown_probes + node->monitor.refused) <
            node->monitor.asked)
            return true;
    return false;
}

static void take_read(struct watched_node *node, const struct monitor_event *event) {
    struct plan_reads *reads = node->reads;
    if (reads->phase != COUNTING || slice_starts(event->key, LITERAL("preheat:")))
        return;
    if (!is_of_plan(reads, event->key)) {
        if (reads->read_count == 0 && reads->other_reads++ < reads->wanted_reads)
            patterns_add(&reads->others, event->key);
        return;
    }
    uint32_t *number = number_map_at(&node->keys, slice_hash(event->key, 0));
    if (*number == 0) {
        APPEND(node->coming, node->key_count, node->key_capacity, 0);
        *number = (uint32_t)node->key_count;
        probe(node, *number - 1, event->key);
    }
    key_history_add(&node->history, (struct key_event){MONITOR_READ, *number - 1, .at = event->at});
    reads->read_count++;
}

/* Only the keys that were read are followed. A change to one calls for another probe, for its TTL.
 */
static void take_change(struct watched_node *node, const struct monitor_event *event) {
    struct plan_reads *reads = node->reads;
    const uint32_t number = number_map_get(&node->keys, slice_hash(event->key, 0));
    if (number == 0)
        return;
    struct key_event change = {event->action, number - 1, .at = event->at};
    uint32_t *coming = &node->coming[change.key];
    if (event->action == MONITOR_PTTL) {
        if (*coming == 0)
            return;
        change.probe = *coming - 1;
        *coming = 0;
        node->shown_probes++;
    } else if (reads->phase != COUNTING && !is_coming(node, change.key)) {
        return;
    } else if (event->action != MONITOR_DELETE) {
        probe(node, change.key, event->key);
    }
    key_history_add(&node->history, change);
    reads->change_count++;
}

static void on_event(void *context, const struct monitor_event *event) {
    struct watched_node *node = context;
    struct plan_reads *reads = node->reads;
    if (reads->cut_short_by != NULL)
        return;
    if (event->action == MONITOR_FLUSH)
        reads->cut_short_by = "Redis was flushed";
    else if (event->action == MONITOR_READ)
        take_read(node, event);
    else
        take_change(node, event);
    if (reads->read_count >= reads->wanted_reads || reads->change_count >= MAX_EVENTS)
        stop_counting(reads);
}

static const char *find_trouble(const struct plan_reads *reads) {
    for (size_t i = 0; reads->cut_short_by == NULL && i < reads->node_count; i++) {
        const enum monitor_state state = reads->nodes[i].monitor.state;
        if (state != MONITOR_RUNNING)
            return state == MONITOR_BEHIND ? "MONITOR's backlog grew"
                                           : "MONITOR's connection was lost";
    }
    return reads->cut_short_by;
}

static double when_to_stop(void *owner, struct pollfd *request) {
    (void)request;
    const struct plan_reads *reads = owner;
    if (reads->phase == STOPPED)
        return NEVER;
    if (find_trouble(reads) != NULL)
        return 0;
    if (reads->phase != AWAITING_PROBES)
        return NEVER;
    return awaits_probes(reads) ? reads->ended_at + PROBE_WAIT : 0;
}

static void stop(void *owner, short events) {
    (void)events;
    struct plan_reads *reads = owner;
    reads->cut_short_by = find_trouble(reads);
    stop_counting(reads);
    reads->phase = STOPPED;
    for (size_t i = 0; i < reads->node_count; i++)
        monitor_stop(&reads->nodes[i].monitor);
}

static bool watch(struct plan_reads *reads, const struct observed *observed, struct error *err) {
    struct session *session = reads->session;
    struct watched_node *node = &reads->nodes[reads->node_count];
    *node = (struct watched_node){reads, .monitor = {on_event, .context = node}};
    if (monitor_open(&node->monitor, observed->node, err)) {
        reads->node_count++;
        if (!node->monitor.knows_clients && session->options->shard.count > 1)
            session_skip_check(session,
                               "which reads are the other shards': Redis denies CLIENT LIST");
        return true;
    }
    monitor_free(&node->monitor);
    if (err->kind == ERROR_FAILED) {
        error_prefix(err, "gate.scope: plan cannot be measured");
        error_hint(
            err,
            "grant +monitor +ping +pttl, and on a cluster +readonly; or use gate.scope: server");
    }
    if (err->kind != ERROR_OUTAGE)
        return false;
    if (observed->is_primary)
        reads->cut_short_by = "a primary did not answer MONITOR";
    else
        session_skip_check(session, "the reads on replicas that cannot be reached");
    return true;
}

struct plan_reads *plan_reads_begin(struct session *session, const struct sources *sources,
                                    const struct observation *nodes, struct error *err) {
    struct plan_reads *reads = allocate(1, sizeof *reads);
    *reads =
        (struct plan_reads){.session = session,
                            .sources = sources,
                            .nodes = allocate(nodes->count, sizeof *reads->nodes),
                            .watcher = {.arm = when_to_stop, .fire = stop, .owner = reads},
                            /* Twice min_lookups leaves room for reads that cannot be judged. */
                            .wanted_reads = MAX(MAX_READS, 2 * session->plan->gate.min_lookups)};
    for (size_t i = 0; i < nodes->count; i++) {
        if (!watch(reads, &nodes->nodes[i], err)) {
            plan_reads_free(reads);
            return NULL;
        }
    }
    reads->phase = COUNTING;
    reads->began_at = clock_now();
    loop_watch(&session->loop, &reads->watcher);
    return reads;
}

bool plan_reads_end(struct plan_reads *reads, struct plan_sample *sample, struct error *err) {
    stop_counting(reads);
    while (reads->phase != STOPPED)
        if (!loop_wait(&reads->session->loop, NEVER, err))
            return false;
    *sample = (struct plan_sample){.seconds = reads->ended_at - reads->began_at,
                                   .cut_short_by = reads->cut_short_by};
    FOR_EACH (node, reads->nodes, reads->node_count)
        key_history_judge(&node->history, node->monitor.ttls, &sample->counts);
    if (awaits_probes(reads) && sample->cut_short_by == NULL)
        sample->cut_short_by = "Redis was slow to answer the probes";
    if (reads->read_count == 0) {
        sample->other_reads = reads->other_reads;
        sample->other_patterns = patterns_show_commonest(&reads->others);
    }
    return true;
}

void plan_reads_free(struct plan_reads *reads) {
    if (reads == NULL)
        return;
    loop_unwatch(&reads->session->loop, &reads->watcher);
    FOR_EACH (node, reads->nodes, reads->node_count) {
        monitor_free(&node->monitor);
        number_map_free(&node->keys);
        key_history_free(&node->history);
        free(node->coming);
    }
    patterns_free(&reads->others, NULL);
    free(reads->nodes);
    free(reads);
}
