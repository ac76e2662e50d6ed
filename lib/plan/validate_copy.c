#include "plan/validate.h"

#include "protocol/url.h"

#include <inttypes.h>
#include <math.h>

/* What a share in refresh.ahead is taken of, if the plan has no ttl.base. */
static const double NOMINAL_TTL = 3600;

static void refuse_fields(const struct reader *reader, const struct plan_node *node) {
    static const char *const of_tier[] = {"key",   "query",   "hot_keys", "cache",
                                          "value", "missing", "copies",   "logical_expiry",
                                          "watch", "split_by"};
    static const char *const of_write[] = {"compare", "rebuild_lock", "recheck_delay"};
    for (size_t i = 0; i < LENGTH(of_tier); i++)
        if (node_get(node, of_tier[i]) != NULL)
            complain(reader, node_get(node, of_tier[i]),
                     "a tier with copy takes its keys and values as they are, so remove %s",
                     of_tier[i]);
    for (size_t i = 0; i < LENGTH(of_write); i++) {
        const struct plan_node *field = node_get(node_get(node, "write"), of_write[i]);
        if (field != NULL)
            complain(reader, field, "write.%s does not apply to a tier with copy, so remove it",
                     of_write[i]);
    }
}

static void check_source(const struct reader *reader, const struct copy_rule *copy,
                         const struct plan_node *node) {
    struct redis_url url;
    struct error err;
    const struct plan_node *from = node_get(node, "from"), *tls = node_get(node, "tls");
    if (copy->from.text == NULL && copy->from.unset == NULL && from != NULL)
        complain(reader, from, "copy.from is empty; give the URL of the Redis to copy from");
    if (copy->from.text != NULL &&
        !redis_url_parse(&url, copy->from.text, &reader->plan->arena, &err)) {
        error_prefix(&err, "copy.from");
        problems_add(reader->problems, copy->from.place, &err);
    } else if (copy->from.text != NULL && tls != NULL && !url.tls) {
        complain(reader, tls, "copy.tls is set, but copy.from does not begin with rediss://");
    }
    if (tls != NULL && node_get(tls, "key_file") != NULL && node_get(tls, "cert_file") == NULL)
        complain(reader, tls, "copy.tls.key_file needs copy.tls.cert_file");
    if (copy->match != NULL && slice_starts(slice_of(copy->match), LITERAL("preheat:")))
        complain(reader, node_get(node, "match"),
                 "keys that begin with preheat: are the job's own");
}

static void keep_ttls(const struct reader *reader, struct tier *tier,
                      const struct plan_node *node) {
    if (node_get(node, "ttl") != NULL)
        complain(reader, node_get(node, "ttl"),
                 "each key keeps its own TTL, so remove ttl, or set copy.ttl: plan");
    tier->ttl = (struct ttl_rule){
        .base = isnan(tier->ttl.base) ? NOMINAL_TTL : tier->ttl.base, .min = 1, .max = NAN};
    if (tier->write.existing == EXISTING_KEEP) /* the source's TTL is not that of a kept value */
        tier->refresh.ahead = (struct amount){0};
}

void check_copy(const struct reader *reader, struct tier *tier, const struct plan_node *node) {
    struct arena *arena = &reader->plan->arena;
    refuse_fields(reader, node);
    check_source(reader, &tier->copy, node_get(node, "copy"));
    if (tier_keeps_ttls(tier))
        keep_ttls(reader, tier, node);
    /* A template that no application's key matches. It tells plans apart in the lock's name. */
    const uint64_t match = slice_hash(slice_of(tier->copy.match ? tier->copy.match : ""), 0);
    struct error never;
    template_parse(&tier->key, arena_printf(arena, "preheat:copy:%" PRIx64, match), arena, &never);
    tier->query = (struct sql_text){.place = tier->place};
    tier->hot_keys = (struct hot_keys){0};
    tier->value.type = STORED_HASH; /* any key may be a collection, so it is removed as one */
    tier->write.compare = COMPARE_OFF;
    tier->write.rebuild_lock.key = (struct template){0};
}
