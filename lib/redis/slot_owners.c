/* Learns which node owns each slot. */
#include "key/shard.h"
#include "redis/client.h"

static const double ASK_SECONDS = 2; /* a node that is slower is passed over for the next */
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
    members->at = grow(members->at, members->count, &members->capacity, sizeof *members->at);
    members->at[members->count++] = member;
}

/* Whether nodes that announce no host must be reached by IP. They normally share the host that was
 * asked, as behind a load balancer, but not if two IPs have one port or the host is "?". */
static bool needs_ips(const struct members *members) {
    const struct member *end = members->at + members->count;
    for (const struct member *a = members->at; a < end; a++)
        for (const struct member *b = members->at; b < end && !address_names_host(a->host); b++)
            if (a->ip.length > 0 && !slice_equal(a->ip, b->ip) &&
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
    const struct member *end = members->at + members->count;
    for (const struct member *a = members->at; a < end; a++) {
        const struct address address = address_of(*a, asked);
        for (const struct member *b = members->at; b < end && !address_names_host(a->host); b++) {
            if (a == b || a->port != b->port)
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
    asked->redis->uses_node_ips = members.count > 0 && needs_ips(&members);
    const bool ok = members.count == 0 || check_addresses_differ(&members, asked, err);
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

static bool ask(struct redis_node *node, struct error *err) {
    uint16_t owners[CLUSTER_SLOTS];
    reply *slots = node_ask(node, LITERAL("*2\r\n$7\r\nCLUSTER\r\n$5\r\nSLOTS\r\n"),
                            fmin(node->redis->settings->timeout, ASK_SECONDS), err);
    const bool ok =
        slots != NULL && (read_owners(node, slots, owners, err) || node_failure(node, err));
    reply_free(slots);
    if (ok)
        set_owners(node->redis, owners);
    return ok;
}

bool cluster_locate(struct redis *redis, struct error *err) {
    /* Nodes that are answering come first. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < redis->node_count; i++) {
            if (link_is_open(&redis->nodes[i]->link) != (round == 0))
                continue;
            if (ask(redis->nodes[i], err))
                return true;
            if (err->kind != ERROR_OUTAGE)
                return false;
        }
    }
    return false;
}
