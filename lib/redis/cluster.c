/* Learns which node owns each slot. */
#include "core/shard.h"
#include "redis/client.h"

static const double ASK_SECONDS = 2; /* a node that is slower is passed over for the next */
enum { UNOWNED = UINT16_MAX };

/* An entry is [first slot, last slot, [host, port, ...], replicas ...]. */
static bool read_owners(struct node *asked, const reply *slots, uint16_t *owners,
                        struct error *err) {
    memset(owners, 0xff, CLUSTER_SLOTS * sizeof *owners);
    for (size_t i = 0; i < reply_count(slots); i++) {
        const reply *range = reply_at(slots, i), *primary = reply_at(range, 2);
        const struct address address = address_announced(
            reply_text(reply_at(primary, 0)), reply_number(reply_at(primary, 1)), &asked->address);
        const size_t number = node_for(asked->redis, &address)->number;
        const long long last = MIN(reply_number(reply_at(range, 1)), CLUSTER_SLOTS - 1);
        for (long long slot = MAX(reply_number(reply_at(range, 0)), 0); slot <= last; slot++)
            owners[slot] = (uint16_t)number;
    }
    if (reply_is_error(slots))
        return failure(err, reply_is_transient(slots) ? ERROR_OUTAGE : ERROR_FAILED,
                       "CLUSTER SLOTS failed: %s", reply_text(slots).data);
    if (reply_count(slots) == 0)
        return failure(err, ERROR_OUTAGE, "its cluster has no slots assigned");
    return true;
}

static void adopt(struct redis *redis, const uint16_t *owners) {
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

static bool ask(struct node *node, struct error *err) {
    uint16_t owners[CLUSTER_SLOTS];
    reply *slots = node_ask(node, LITERAL("*2\r\n$7\r\nCLUSTER\r\n$5\r\nSLOTS\r\n"),
                            fmin(node->redis->settings->timeout, ASK_SECONDS), err);
    const bool ok =
        slots != NULL && (read_owners(node, slots, owners, err) || node_failure(node, err));
    reply_free(slots);
    if (ok)
        adopt(node->redis, owners);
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
