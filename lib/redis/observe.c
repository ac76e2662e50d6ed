#include "redis/observe.h"

#include "base/random.h"
#include "redis/client.h"

#include <inttypes.h>

static const char REPLACED[] = "Redis has restarted or failed over";

/* The client may have been opened again since, so its nodes do not identify the servers. */
static const struct info *find_run(const struct observation *observation, const char *run_id) {
    for (size_t i = 0; i < observation->count; i++)
        if (strcmp(observation->nodes[i].info.run_id, run_id) == 0)
            return &observation->nodes[i].info;
    return NULL;
}

static const char *find_loss(const struct losses *losses, const struct observed *now) {
    const struct info *then = find_run(&losses->before, now->info.run_id);
    if (then == NULL)
        return REPLACED;
    /* CONFIG RESETSTAT lowers the count, and may hide a flush. */
    return now->info.flushes > then->flushes   ? "Redis was flushed"
           : now->info.flushes < then->flushes ? "Redis may have been flushed"
                                               : NULL;
}

bool losses_look(struct losses *losses, struct redis *redis, const char **loss, struct error *err) {
    SCOPED(observation) after = {0};
    if (!redis_observe(redis, OBSERVE_PRIMARIES, &after, err))
        return false;
    const bool is_first = losses->before.count == 0;
    *loss = !is_first && redis_losses(redis) > losses->counted ? REPLACED : NULL;
    FOR_EACH (now, after.nodes, after.count) {
        losses->is_blind |= now->info.run_id[0] == '\0';
        if (!is_first && *loss == NULL)
            *loss = find_loss(losses, now);
    }
    losses->counted = redis_losses(redis);
    losses->servers_met = redis->servers_met;
    observation_copy(&losses->before, &after);
    return true;
}

bool losses_need_look(const struct losses *losses, const struct redis *redis) {
    return redis->servers_met != losses->servers_met;
}

void losses_free(struct losses *losses) {
    observation_free(&losses->before);
}

#define KEY LITERAL("preheat:reads")
/* INCRBY reads the number where GET would count. Another gate may need the key for longer, so the
 * margin is wide. */
#define WATCH_SCRIPT                                                                               \
    "local n=redis.call('INCRBY',KEYS[1],0) redis.call('PEXPIRE',KEYS[1],ARGV[1]) return n"
enum { MARGIN_MS = 60000 };

bool own_reads_announce(struct redis *redis, struct error *err) {
    RESP(redis_command(redis), LITERAL("SET"), KEY, DECIMAL(random_entropy() % UINT32_MAX + 1),
         LITERAL("XX"), LITERAL("KEEPTTL"));
    redis_push(redis, &(struct request){KEY, .expected_error = ""});
    return redis_drain(redis, err);
}

bool own_reads_watch(struct redis *redis, double seconds, long long *number, struct error *err) {
    EVAL(redis, WATCH_SCRIPT, KEY, DECIMAL((uint64_t)(seconds * 1000) + MARGIN_MS));
    SCOPED_REPLY *answer = redis_call(redis, (struct request){KEY, .expected_error = ""}, err);
    *number = reply_number(answer);
    return answer != NULL;
}

static const double PEEK_SECONDS = 1, SKIP_SECONDS = 30;

/* An unreachable node gives a NULL answer and no failure: the pipeline deals with outages. */
static bool ask_if_reachable(struct redis_node *node, const char *command, double seconds,
                             reply **answer, struct error *err) {
    *answer = node_ask(node, WORDS(slice_of(command)), seconds, err);
    const struct redis *redis = node->redis;
    return *answer != NULL || err->kind == ERROR_OUTAGE ||
           (err->kind == ERROR_FAILED && !node->is_primary && redis->failure.kind == ERROR_NONE);
}

static void read_info(struct redis_node *node, const reply *answer, struct info *info) {
    info_parse(info, reply_text(answer));
    info_add_silent_lag(info, &node->silent_from);
    struct redis *redis = node->redis;
    const struct slice database =
        info_value(reply_text(answer), show("db%" PRIu64, redis->settings->url.database).text);
    info->keys = fmax(info_attribute(database, "keys"), 0);
    info->expiring_keys = fmax(info_attribute(database, "expires"), 0);
    node->free_memory = info_free_memory(info);
    if (isnan(info->evictions))
        return;
    redis->evictions += fmax(info->evictions - node->evictions, 0);
    node->evictions = info->evictions;
}

double redis_evictions(const struct redis *redis) {
    for (size_t i = 0; i < redis->node_count; i++)
        if (!isnan(redis->nodes[i]->evictions))
            return redis->evictions;
    return NAN;
}

bool node_peek(struct redis_node *node, struct info *info, struct error *err) {
    SCOPED_REPLY *answer = NULL;
    const bool ok =
        !node->redis->has_info || ask_if_reachable(node, "INFO", PEEK_SECONDS, &answer, err);
    read_info(node, answer, info);
    return ok;
}

bool redis_ping(struct redis *redis, double *slowest, struct error *err) {
    struct redis_node *node;
    *slowest = 0;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        double seconds = 0;
        /* The first exchange on a new link includes connecting, so it is done twice. */
        for (int rounds = link_is_open(&node->side) ? 1 : 2; rounds > 0; rounds--) {
            const double started = clock_now(), timeout = redis->settings->timeout;
            SCOPED_REPLY *answer = NULL;
            if (!ask_if_reachable(node, "PING", timeout, &answer, err))
                return false;
            seconds = answer != NULL ? clock_now() - started : timeout;
            rounds = answer != NULL ? rounds : 0;
        }
        *slowest = fmax(*slowest, seconds);
    }
    return true;
}

static struct info *add_node(struct observation *observation, struct redis_node *node) {
    APPEND(observation->nodes, observation->count, observation->capacity,
           (struct observed){node, .is_primary = node->is_primary});
    struct info *info = &observation->nodes[observation->count - 1].info;
    info_parse(info, LITERAL(""));
    return info;
}

static void on_info(const struct request *request, const reply *answer) {
    struct observed *observed = &((struct observation *)request->context)->nodes[request->tag];
    read_info(observed->node, answer, &observed->info);
    observed->is_primary = answer != NULL;
}

/* Sets `*is_outdated` if one of them has lost its role. */
static bool observe_primaries(struct redis *redis, struct observation *observation,
                              bool *is_outdated, struct error *err) {
    observation->count = observation->unreachable_replicas = 0;
    if (!redis_drain(redis, err) || !redis_confirm_primaries(redis, err))
        return false;
    struct redis_node *node;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        add_node(observation, node);
        RESP(redis_command(redis), LITERAL("INFO"), LITERAL("all"));
        if (redis->has_info)
            redis_push(
                redis,
                &(struct request){
                    {0}, node, on_info, observation, observation->count - 1, .expected_error = ""});
    }
    if (!redis_drain(redis, err))
        return false;
    FOR_EACH (observed, observation->nodes, observation->count) {
        if (redis->settings->writes && strcmp(observed->info.role, "slave") == 0)
            node_set_primary(observed->node, false);
        *is_outdated |= !observed->is_primary || !observed->node->is_primary;
    }
    return true;
}

static bool observe_replicas(struct redis *redis, struct observation *observation,
                             struct error *err) {
    for (size_t i = 0, primaries = observation->count; i < primaries; i++) {
        for (size_t j = 0; j < observation->nodes[i].info.replica_count; j++) {
            struct redis_node *replica = node_for(redis, &observation->nodes[i].info.replicas[j]);
            if (observation_of(observation, replica) != NULL)
                continue;
            struct info info = {.hits = NAN};
            if (clock_now() >= replica->skipped_until) {
                if (!node_peek(replica, &info, err))
                    return false;
                replica->skipped_until = isnan(info.hits) ? clock_now() + SKIP_SECONDS : 0;
            }
            if (isnan(info.hits))
                observation->unreachable_replicas++;
            else
                *add_node(observation, replica) = info;
        }
    }
    return true;
}

bool redis_observe(struct redis *redis, enum observe_scope scope, struct observation *observation,
                   struct error *err) {
    struct retry retry = {.timeout = redis->settings->retry_timeout};
    for (;;) {
        bool is_outdated = false;
        if (!observe_primaries(redis, observation, &is_outdated, err))
            return false;
        if (!is_outdated)
            break;
        error_set(err, ERROR_OUTAGE, "a Redis primary has become a replica");
        if (!retry_again(&retry, redis->loop, err))
            return false;
    }
    observation->at = clock_now();
    observation->own_reads = redis->own_reads;
    return scope == OBSERVE_PRIMARIES || observe_replicas(redis, observation, err);
}

const struct info *observation_of(const struct observation *observation,
                                  const struct redis_node *node) {
    for (size_t i = 0; i < observation->count; i++)
        if (observation->nodes[i].node == node)
            return &observation->nodes[i].info;
    return NULL;
}

bool observation_lookups(const struct observation *before, const struct observation *after,
                         struct lookups *lookups) {
    double hits = -(double)(after->own_reads.hits - before->own_reads.hits);
    double misses = -(double)(after->own_reads.misses - before->own_reads.misses);
    *lookups = (struct lookups){0};
    FOR_EACH (now, after->nodes, after->count) {
        const struct info *then = observation_of(before, now->node);
        if (then == NULL || !info_continues(then, &now->info) || before->count != after->count)
            return false;
        hits += now->info.hits - then->hits;
        misses += now->info.misses - then->misses;
    }
    *lookups = (struct lookups){(uint64_t)fmax(hits, 0), (uint64_t)fmax(misses, 0)};
    return true;
}

void observation_copy(struct observation *copy, const struct observation *original) {
    observation_free(copy);
    *copy = *original;
    copy->capacity = original->count;
    copy->nodes = allocate(original->count, sizeof *copy->nodes);
    for (size_t i = 0; i < original->count; i++)
        copy->nodes[i] = original->nodes[i];
}

void observation_free(struct observation *observation) {
    free(observation->nodes);
    *observation = (struct observation){0};
}
