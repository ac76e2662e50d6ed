#include "plan/validate.h"

#include "value/codec.h"

static void check_key_characters(const struct reader *reader, const struct tier *tier,
                                 const struct plan_node *node, const char *refused) {
    const char *framework = framework_names[tier->cache.framework];
    if (tier->copies > 0 && strchr(refused, ':') != NULL)
        complain(reader, node_get(node, "copies"),
                 "copies adds a colon to each key, which %s refuses", framework);
    for (size_t i = 0; i <= tier->key.use_count; i++) {
        const struct slice literal = tier->key.literals[i];
        for (size_t at = 0; at < literal.length; at++) {
            if (strchr(refused, literal.data[at]) != NULL) {
                complain(reader, node_get(node, "key"),
                         "%s refuses keys with any of %s in them; write the key as the application "
                         "does, and its namespace as cache.prefix",
                         framework, refused);
                return;
            }
        }
    }
}

bool apply_key_form(const struct reader *reader, struct tier *tier, const struct plan_node *node) {
    const struct framework *framework = frameworks[tier->cache.framework];
    if (framework->add_prefix == NULL)
        return true;
    if (framework->refused_in_keys != NULL)
        check_key_characters(reader, tier, node, framework->refused_in_keys);
    struct buffer prefix = {0};
    struct error err;
    const bool ok = framework->add_prefix(&tier->cache, &prefix, &err);
    if (!ok) {
        const struct plan_node *owner = node_get(node, "cache") != NULL ? node : reader->root;
        complain_of(reader, child_or_self(owner, "cache"), "", &err);
    } else if (prefix.length > 0) {
        struct template *lock = &tier->write.rebuild_lock.key;
        template_add_prefix(&tier->key, buffer_slice(&prefix), &reader->plan->arena);
        if (lock->text != NULL)
            template_add_prefix(lock, buffer_slice(&prefix), &reader->plan->arena);
    }
    buffer_free(&prefix);
    return ok;
}

/* The stamp goes around the stored bytes, so they must be the row's JSON and nothing more. */
void check_stampable(const struct reader *reader, const struct tier *tier,
                     const struct plan_node *logical) {
    const enum framework_id framework = tier->cache.framework;
    if (frameworks[framework]->stamp != NULL)
        complain(reader, logical, "%s has an expiry stamp of its own, so remove logical_expiry",
                 framework_names[framework]);
    else if (!frameworks[framework]->takes_logical_expiry)
        complain(reader, logical,
                 "%s cannot read a value that logical_expiry wraps; remove it, or give the tier "
                 "cache: none",
                 framework_names[framework]);
    else if (tier->value.command.count > 0)
        complain(
            reader, logical,
            "logical_expiry cannot wrap what value.command answers; let the command add the stamp");
    else if (tier->value.format != FORMAT_JSON)
        complain(reader, logical, "logical_expiry needs value.format json");
    else if (tier->value.compress != COMPRESS_NONE)
        complain(reader, logical,
                 "logical_expiry cannot wrap a compressed value; remove it or value.compress");
}

void check_library_limits(const struct reader *reader, const struct tier *tier,
                          const struct plan_node *node) {
    const struct framework *framework = frameworks[tier->cache.framework];
    if (framework->stamp != NULL && tier->write.existing == EXISTING_KEEP)
        complain(reader, inherited(reader, node, "write", "existing"),
                 "existing: keep cannot extend a key, since %s expires it by the stamp in its "
                 "value; use overwrite with write.recheck",
                 framework_names[tier->cache.framework]);
    struct error err;
    if (framework->check_key != NULL &&
        !framework->check_key(&tier->cache, tier->key.literals[0], &err))
        complain_of(reader, node_get(node, "key"), "", &err);
}
