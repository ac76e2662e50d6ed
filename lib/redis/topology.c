/* Finds the server for each key: asks the sentinels who the primary is, or a cluster which node
 * owns each slot. A demoted primary goes on acknowledging writes for a while, and only one sentinel
 * knows of a failover at first, so every one of them is asked. */
#include "base/log.h"
#include "key/shard.h"
#include "protocol/resp.h"
#include "redis/client.h"

/* A sentinel that is slower is passed over, if others answer. */
static const double SENTINEL_SECONDS = 1;

struct opinion {
    struct address primary;
    long long epoch; /* -1 if the sentinel does not know the name */
    bool undecided;  /* a failover has begun, and has no winner yet */
};

static struct address address_in(const reply *host, const reply *port,
                                 const struct address *sentinel) {
    return address_announced(reply_text(host), strtol(reply_text(port).data, NULL, 10), sentinel);
}

static bool consult(struct redis *redis, const struct address *sentinel, struct link *link,
                    double until, struct opinion *opinion, struct error *err) {
    const struct sentinel_settings *settings = &redis->settings->sentinel;
    const struct slice name = slice_of(settings->master);
    if (!link_login(redis, link, sentinel, (struct credentials){settings->user, settings->password},
                    until, err))
        return false;
    SCOPED_REPLY *state = link_call(link, WORDS(LITERAL("SENTINEL"), LITERAL("MASTER"), name), err);
    if (state == NULL)
        return false;
    SCOPED_REPLY *address =
        link_call(link, WORDS(LITERAL("SENTINEL"), LITERAL("GET-MASTER-ADDR-BY-NAME"), name), err);
    if (reply_has_code(address, "NOAUTH"))
        return failure(err, ERROR_FAILED, "it requires a password; set redis.sentinel.password");
    if (reply_is_error(address))
        return failure(err, ERROR_FAILED, "%s", reply_text(address).data);
    if (reply_count(address) != 2)
        return address != NULL;
    const struct address old =
        address_in(reply_field(state, "ip"), reply_field(state, "port"), sentinel);
    const bool failing_over =
        strstr(reply_text(reply_field(state, "flags")).data, "failover_in_progress") != NULL;
    opinion->primary = address_in(reply_at(address, 0), reply_at(address, 1), sentinel);
    opinion->undecided = failing_over && address_equal(&old, &opinion->primary);
    /* During a failover, the epoch may have been read just before the promotion. */
    opinion->epoch =
        strtoll(reply_text(reply_field(state, "config-epoch")).data, NULL, 10) + failing_over;
    return true;
}

static bool poll_sentinels(struct redis *redis, double seconds, struct address *primary,
                           struct error *err) {
    const struct sentinel_settings *settings = &redis->settings->sentinel;
    struct opinion best = {.epoch = -1};
    struct error refusal = {0};
    bool reached = false;
    for (size_t i = 0; i < settings->node_count; i++) {
        struct opinion opinion = {.epoch = -1};
        struct link link = {0};
        const bool ok =
            consult(redis, &settings->nodes[i], &link, clock_now() + seconds, &opinion, err);
        link_close(&link);
        if (opinion.epoch > best.epoch)
            best = opinion;
        if (ok)
            reached = redis->answered = true;
        else if (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED)
            error_prefix(err, "the sentinel at %s", address_show(&settings->nodes[i]).text);
        else
            return false;
        if (!ok && err->kind == ERROR_FAILED)
            refusal = *err;
    }
    if (best.undecided)
        return failure(err, ERROR_OUTAGE, "Sentinel is failing %s over", settings->master);
    *primary = best.primary;
    if (best.epoch >= 0)
        return true;
    if (refusal.kind != ERROR_NONE)
        return failure_from(err, &refusal);
    if (!reached)
        return failure_in(err, "no sentinel can be reached");
    return failure(err, ERROR_FAILED, "no sentinel knows a master named %s",
                   in_quotes(settings->master).text);
}

bool sentinel_locate(struct redis *redis, struct address *primary, struct error *err) {
    const double timeout = redis->settings->timeout, started = clock_now();
    if (poll_sentinels(redis, fmin(timeout, SENTINEL_SECONDS), primary, err))
        return true;
    if (err->kind != ERROR_OUTAGE || timeout <= SENTINEL_SECONDS ||
        clock_now() - started < SENTINEL_SECONDS)
        return false;
    log_line(LOG_DEBUG, "%s; asking again, with all of redis.timeout", err->message);
    *err = (struct error){0};
    return poll_sentinels(redis, retry_attempt_end(&redis->retry, timeout) - clock_now(), primary,
                          err);
}

/* The owners of the slots. */

static const double NODE_SECONDS = 2; /* a node that is slower is passed over for the next */
enum { UNOWNED = UINT16_MAX };

/* A node as CLUSTER SLOTS lists it: [host, port, id, [name, value, ...]]. */
struct member {
    struct slice host, ip, id;
    long long port;
};

struct members {
    struct member *at;
    size_t count, capacity;
};

static struct member member_from(const reply *entry) {
    return (struct member){.host = reply_text(reply_at(entry, 0)),
                           .port = reply_number(reply_at(entry, 1)),
                           .id = reply_text(reply_at(entry, 2)),
                           .ip = reply_text(reply_field(reply_at(entry, 3), "ip"))};
}

static void add_once(struct members *members, struct member member) {
    for (size_t i = 0; i < members->count; i++)
        if (slice_equal(members->at[i].id, member.id))
            return;
    APPEND(members->at, members->count, members->capacity, member);
}

/* Whether nodes that announce no host must be reached by IP. They normally share the host that was
 * asked, as behind a load balancer, but not if two IPs have one port or the host is "?". */
static bool needs_ips(const struct members *members) {
    FOR_EACH (a, members->at, members->count)
        FOR_EACH (b, members->at, members->count)
            if (!address_names_host(a->host) && a->ip.length > 0 && !slice_equal(a->ip, b->ip) &&
                (a->port == b->port || slice_equal(a->host, LITERAL("?"))))
                return true;
    return false;
}

static struct address address_of(struct member member, const struct redis_node *asked) {
    const bool by_ip = asked->redis->uses_node_ips && !address_names_host(member.host);
    return address_announced(by_ip ? member.ip : member.host, member.port, &asked->address);
}

/* If two nodes had the same address, every scan would miss the keys of the second. */
static bool check_addresses_differ(const struct members *members, const struct redis_node *asked,
                                   struct error *err) {
    FOR_EACH (a, members->at, members->count) {
        const struct address address = address_of(*a, asked);
        FOR_EACH (b, members->at, members->count) {
            if (a == b || a->port != b->port || address_names_host(a->host))
                continue;
            const struct address other = address_of(*b, asked);
            if (!address_equal(&address, &other))
                continue;
            error_set(err, ERROR_FAILED,
                      "cluster node %s announces no host, and %s is also the address of node %s",
                      a->id.data, address_show(&address).text, b->id.data);
            return failure_hint(
                err, "give each node its own cluster-announce-hostname or cluster-announce-ip");
        }
    }
    return true;
}

static bool choose_addresses(struct redis_node *asked, const reply *slots, struct error *err) {
    struct members members = {0};
    for (size_t i = 0; i < reply_count(slots); i++)
        for (size_t j = 2; j < reply_count(reply_at(slots, i)); j++)
            add_once(&members, member_from(reply_at(reply_at(slots, i), j)));
    asked->redis->uses_node_ips = needs_ips(&members);
    const bool ok = check_addresses_differ(&members, asked, err);
    free(members.at);
    return ok;
}

/* An entry is [first slot, last slot, primary, replicas ...]. */
static bool read_owners(struct redis_node *asked, const reply *slots, uint16_t *owners,
                        struct error *err) {
    memset(owners, 0xff, CLUSTER_SLOTS * sizeof *owners);
    if (reply_is_error(slots))
        return failure(err, reply_is_transient(slots) ? ERROR_OUTAGE : ERROR_FAILED,
                       "CLUSTER SLOTS failed: %s", reply_text(slots).data);
    if (reply_count(slots) == 0)
        return failure(err, ERROR_OUTAGE, "its cluster has no slots assigned");
    if (!choose_addresses(asked, slots, err))
        return false;
    for (size_t i = 0; i < reply_count(slots); i++) {
        const reply *range = reply_at(slots, i);
        const struct address address = address_of(member_from(reply_at(range, 2)), asked);
        const size_t number = node_for(asked->redis, &address)->number;
        const long long last = MIN(reply_number(reply_at(range, 1)), CLUSTER_SLOTS - 1);
        for (long long slot = MAX(reply_number(reply_at(range, 0)), 0); slot <= last; slot++)
            owners[slot] = (uint16_t)number;
    }
    return true;
}

static void set_owners(struct redis *redis, const uint16_t *owners) {
    bool *owns = allocate(redis->node_count, sizeof *owns);
    size_t any_owner = 0;
    for (size_t slot = 0; slot < CLUSTER_SLOTS; slot++)
        if (owners[slot] != UNOWNED)
            owns[any_owner = owners[slot]] = true;
    /* Any node answers CLUSTERDOWN for a slot that has no owner. */
    for (size_t slot = 0; slot < CLUSTER_SLOTS; slot++)
        redis->owners[slot] = owners[slot] != UNOWNED ? owners[slot] : (uint16_t)any_owner;
    for (size_t i = 0; i < redis->node_count; i++)
        node_set_primary(redis->nodes[i], owns[i]);
    free(owns);
}

static bool ask_for_owners(struct redis_node *node, struct error *err) {
    uint16_t owners[CLUSTER_SLOTS];
    SCOPED_REPLY *slots = node_ask(node, WORDS(LITERAL("CLUSTER"), LITERAL("SLOTS")),
                                   fmin(node->redis->settings->timeout, NODE_SECONDS), err);
    if (slots == NULL)
        return false;
    if (!read_owners(node, slots, owners, err))
        return node_failure(node, err);
    set_owners(node->redis, owners);
    return true;
}

bool cluster_locate(struct redis *redis, struct error *err) {
    /* Nodes that are answering come first. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < redis->node_count; i++) {
            if (link_is_open(&redis->nodes[i]->link) != (round == 0))
                continue;
            if (ask_for_owners(redis->nodes[i], err))
                return true;
            if (err->kind != ERROR_OUTAGE)
                return false;
        }
    }
    return false;
}
