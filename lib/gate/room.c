#include "gate/room.h"

#include "redis/redis.h"

static const double STANDARD_ERRORS = 3;
static const double RESERVE_SHARE = 0.02, LEAST_RESERVE = 256 << 10, MOST_RESERVE = 64 << 20;

void estimate_add(struct estimate *estimate, double bytes, double stands_for) {
    estimate->likely += bytes * stands_for;
    estimate->measured += bytes;
    estimate->variance += bytes * bytes * stands_for * (stands_for - 1); /* Horvitz and Thompson */
}

double estimate_least(const struct estimate *estimate) {
    return fmax(estimate->measured, estimate->likely - STANDARD_ERRORS * sqrt(estimate->variance));
}

double share_least(double share, size_t count) {
    if (count == 0)
        return 0;
    return fmax(share - STANDARD_ERRORS * sqrt(share * (1 - share) / (double)count), 0);
}

/* What is left to the application, so that it can still write without evicting. */
static double room_reserve(const struct info *info) {
    return fmin(fmax(info->max_memory * RESERVE_SHARE, LEAST_RESERVE), MOST_RESERVE);
}

double room_left(const struct info *info, enum evict evict) {
    if (!(info->max_memory > 0) || isnan(info->used_memory) ||
        (evict == EVICT_ALLOW && strcmp(info->policy, "noeviction") != 0))
        return INFINITY;
    return info->max_memory - room_reserve(info) - info_memory(info);
}

enum fit_verdict room_judge(const struct info *info, enum evict evict, double whole, double added) {
    return added > fmax(room_left(info, evict), 0)            ? FIT_OVER_FREE_MEMORY
           : info->max_memory > 0 && whole > info->max_memory ? FIT_OVER_MAXMEMORY
                                                              : FIT_AMPLE;
}

struct table_growth table_growth_of(double keys) {
    const double slots = exp2(ceil(log2(fmax(keys, 1))));
    return (struct table_growth){(uint64_t)(slots - keys) + 1, 2 * slots * sizeof(void *)};
}

/* A key can take more than its footprint says, and the application writes too. */
static const double SHARE_BETWEEN_LOOKS = 0.5, FRESH_SECONDS = 0.1;
enum { READ_BUFFER = 16 << 10, SIZES_AT_ONCE = 1000 };

struct node_room {
    const struct redis_node *node;
    double used, most;
    /* What new keys may take, and what keys that grow may: those also get half of the reserve, or
     * of what the job found left of it. */
    double for_new, for_growth;
    bool is_gated;                 /* gate.max_memory is the lower limit */
    struct table_growth tables[2]; /* of all keys, and of those with a TTL */
    double claimed;                /* since the last look */
    uint64_t claimed_keys;
};

bool room_check_known(const struct session *session, const struct observation *observation,
                      struct error *err) {
    FOR_EACH (node, observation->nodes, observation->count) {
        if (session->plan->write.evict == EVICT_NEVER && node->is_primary &&
            isnan(node->info.max_memory + node->info.used_memory)) {
            error_set(err, ERROR_BLOCKED,
                      "Redis does not tell its memory, so the plan could make it evict other keys");
            return failure_hint(
                err, "%sif the plan fits or other keys may go, set write: {evict: allow}",
                session->plan->redis.proxy ? "" : "grant +info; or ");
        }
    }
    return true;
}

static struct node_room measure(const struct room *room, const struct redis_node *node,
                                const struct info *info) {
    const double left = room_left(info, room->session->plan->write.evict);
    const double gated =
        info->max_memory > 0 ? info->max_memory * room->max_share - info_memory(info) : (double)NAN;
    return (struct node_room){
        node,
        info_memory(info),
        info->max_memory,
        .for_new = fmin(left, gated),
        .for_growth = fmin(
            left + room_reserve(info) - fmin(room_reserve(info), room->free_at_start) / 2, gated),
        .is_gated = gated < left,
        .tables = {table_growth_of(info->keys), table_growth_of(info->expiring_keys)}};
}

static struct node_room *find(const struct room *room, const struct redis_node *node) {
    for (size_t i = 0; i < room->node_count; i++)
        if (room->nodes[i].node == node)
            return &room->nodes[i];
    return NULL;
}

void room_start(struct room *room, const struct observation *observation) {
    for (size_t i = 0; !room->is_limited && i < observation->count; i++)
        room->free_at_start = fmin(i > 0 ? room->free_at_start : NEVER,
                                   info_free_memory(&observation->nodes[i].info));
    room->free_at_start = fmax(room->free_at_start, 0);
    room->is_limited = false;
    room->node_count = 0; /* the observation may be old, so the first claim looks again */
    FOR_EACH (node, observation->nodes, observation->count) {
        room->layout = key_layout_of(&node->info);
        room->is_limited |=
            node->is_primary && !isinf(measure(room, node->node, &node->info).for_new);
    }
}

void room_free(struct room *room) {
    free(room->nodes);
    number_map_free(&room->sizes);
}

double room_used(const struct room *room) {
    double used = 0;
    for (size_t i = 0; i < room->node_count; i++)
        used += room->nodes[i].used;
    return used;
}

double room_least(const struct room *room) {
    double least = INFINITY;
    for (size_t i = 0; i < room->node_count; i++)
        least = fmin(least, room->nodes[i].for_new);
    return least;
}

void room_note(struct room *room, const struct redis_node *node, const struct info *info) {
    struct node_room *known = find(room, node);
    const struct node_room now = measure(room, node, info);
    /* More than our own writes has come, so the next claim looks again. */
    if (known != NULL && now.for_new < known->for_new - known->claimed)
        known->claimed = known->for_new - now.for_new;
}

/* Redis's figure is true only once it has taken all that was sent. */
static bool look(struct room *room, struct error *err) {
    struct redis *redis = room->session->redis;
    if (!redis_drain(redis, err))
        return false;
    room->node_count = 0;
    struct redis_node *node;
    for (size_t cursor = 0; (node = redis_next_primary(redis, &cursor)) != NULL;) {
        struct info info;
        if (!node_peek(node, &info, err))
            return false;

        if (!isnan(info.max_memory))
            APPEND(room->nodes, room->node_count, room->node_capacity, measure(room, node, &info));
    }
    room->looked_at = clock_now();
    return true;
}

bool room_expect(struct room *room, const struct page *page, struct error *err) {
    number_map_clear(&room->sizes);
    for (size_t at = 0; room->is_short && at < page->count;) {
        struct slice keys[SIZES_AT_ONCE];
        uint32_t sizes[SIZES_AT_ONCE];
        size_t count = 0;
        for (; at < page->count && count < SIZES_AT_ONCE; at++)
            if (page->slots[at].state != KEY_LEFT)
                keys[count++] = page_item(page, at).key;
        if (!redis_find_sizes(room->session->redis, keys, count, sizes, err))
            return false;
        for (size_t i = 0; i < count; i++)
            *number_map_at(&room->sizes, slice_hash(keys[i], 0)) = sizes[i] + 1;
    }
    return true;
}

static bool find_size(struct room *room, struct slice key, uint32_t *size, struct error *err) {
    room->is_short = true;
    const uint32_t known = number_map_get(&room->sizes, slice_hash(key, 0));
    *size = known - 1;
    return known > 0 || redis_find_sizes(room->session->redis, &key, 1, size, err);
}

static bool refuse(struct room *room, const struct node_room *node, struct slice key,
                   struct error *err) {
    room->has_refused = true;
    error_set(
        err, ERROR_BLOCKED,
        "stopped before Redis is %s: %s uses %s of its maxmemory, %s, and has no room for key %s",
        node->is_gated ? "over gate.max_memory" : "full",
        address_show(node_address(node->node)).text, show_size(node->used).text,
        show_size(node->most).text, show_quoted(key).text);
    return false;
}

static double table_bytes(const struct node_room *node) {
    double bytes = 0;
    for (size_t i = 0; i < LENGTH(node->tables); i++)
        bytes += node->tables[i].at_key == node->claimed_keys + 1 ? node->tables[i].bytes : 0;
    return bytes;
}

/* A key counts as new until room is short. Only then is Redis asked what it holds already. */
bool room_claim(struct room *room, struct slice key, double stored, double passing,
                struct error *err) {
    room->has_refused = false;
    for (bool has_looked = false; room->is_limited; has_looked = true) {
        struct node_room *node = find(room, redis_owner(room->session->redis, key));
        if (node == NULL && has_looked)
            break; /* it is away, and the write will wait for it; the next claim looks again */
        if (node != NULL) {
            double need = stored + passing + table_bytes(node),
                   spare = room->takes_no_new_keys ? 0 : node->for_new;
            uint32_t held = 0;
            if (need > spare && !find_size(room, key, &held, err))
                return false;
            if (held > 0) {
                need = fmax(stored - held - (double)footprint_unreported(room->layout), 0) +
                       (passing > READ_BUFFER ? passing : 0);
                spare = node->for_growth;
            }
            const double allowance =
                spare * SHARE_BETWEEN_LOOKS / (double)room->session->options->shard.count;
            const bool is_fresh =
                has_looked || (node->claimed == 0 && clock_now() < room->looked_at + FRESH_SECONDS);
            if (need == 0 || node->claimed + need <= allowance || (is_fresh && need <= spare)) {
                node->claimed += need;
                node->claimed_keys += held == 0;
                break;
            }
            if (is_fresh)
                return refuse(room, node, key, err);
        }
        if (!look(room, err))
            return false;
    }
    return true;
}

bool room_claim_for(struct room *room, const struct write *write, struct error *err) {
    if (!room->is_limited)
        return true;
    const struct item *item = write->item;
    const size_t stored =
        footprint(room->layout, write_type(write), write->name.length, write->string, item->words);
    /* The value lies in the connection's buffer first, or is built beside the old one. */
    return room_claim(room, write->name, (double)stored,
                      (double)(large_collection_is_needed(item) ? stored : item->value.length),
                      err);
}
