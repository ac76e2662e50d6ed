#include "infer/compare_naming.h"

#include "infer/lookalike.h"
#include "infer/settings.h"

#include <inttypes.h>

/* The live release deletes only its own keys when a row changes, so the new ones would go stale. */
#define NEW_RELEASE_HINT                                                                           \
    "pass --compare-with a Redis that the new release has filled, or set write: {compare: warn}; " \
    "such keys need `preheat follow` until the release is live"

static const char *naming_hint(const struct source *source, const struct specimen *specimen,
                               struct arena *arena) {
    const struct tier *tier = source->tier;
    struct slice name = specimen->stored.key, pieces[TEMPLATE_MAX_NAMES], own_key;
    struct template other;
    struct recognition found;
    struct buffer text = {0}, key = {0};
    recognise(&specimen->stored, arena, &found);
    key_copy_split(&name, tier->copies, &(uint64_t){0});
    lookalike_find(&tier->key, name, &other, pieces);
    if (lookalike_is_older(&other, &tier->key))
        return "the plan's keys look like a new version of these; if so, " NEW_RELEASE_HINT;
    /* Some libraries leave no mark, so the plan's own stays if it fits. */
    if (found.rule.cache.framework == NO_FRAMEWORK && found.rule.format == tier->value.format &&
        cache_names_key(&tier->cache, name, &own_key))
        found = (struct recognition){.rule.cache = tier->cache, .own_key = own_key};
    else
        cache_names_key(&found.rule.cache, name, &found.own_key);
    if (!cache_rule_equal(&found.rule.cache, &tier->cache)) {
        buffer_add(&text, LITERAL("set cache: "));
        if (!settings_add_cache(&text, &found.rule.cache)) {
            text.length = 0;
            buffer_add(&text, LITERAL("remove cache"));
        }
    }
    lookalike_spell(&key, &other, name.length - found.own_key.length);
    if (strcmp(buffer_text(&key), tier->key.application_text) != 0) {
        buffer_add(&text, text.length > 0 ? LITERAL(", and set key: ") : LITERAL("set key: "));
        text_add_quoted(&text, buffer_slice(&key));
    }
    buffer_free(&key);
    const char *hint = arena_printf(
        &source->session->result->arena,
        "if the plan is for these keys, %s. If it is for a new release, " NEW_RELEASE_HINT,
        text.length > 0 ? buffer_text(&text) : "change its key");
    buffer_free(&text);
    return hint;
}

const struct specimen *judge_lookalikes(const struct source *source,
                                        const struct specimen *specimens, size_t count,
                                        const uint64_t *database, struct arena *arena,
                                        struct comparison *comparison) {
    struct number_map read = {0}, alike = {0};
    bool *holds_row = arena_allocate(arena, count, sizeof *holds_row);
    for (size_t i = 0; i < count; i++) {
        if (specimens[i].state != SPECIMEN_READ || !specimens[i].planned->has_value)
            continue;
        ++*number_map_at(&read, specimens[i].form);
        if ((holds_row[i] = holds_same_row(source->tier, &specimens[i], arena)))
            ++*number_map_at(&alike, specimens[i].form);
    }
    const struct specimen *shown = NULL;
    uint32_t most = 0, seen = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t agreeing = holds_row[i] ? number_map_get(&alike, specimens[i].form) : 0,
                       total = number_map_get(&read, specimens[i].form);
        /* One key is enough only where the tier has no more. */
        if (agreeing > most && agreeing * 2 >= total &&
            (agreeing > 1 || (source->is_counted && source->total == 1))) {
            shown = &specimens[i];
            most = agreeing;
            seen = total;
        }
    }
    number_map_free(&read);
    number_map_free(&alike);
    if (shown == NULL)
        return NULL;
    struct arena *kept = &source->session->result->arena;
    *comparison =
        (struct comparison){FINDING_MISNAMED, PROOF_CONTRADICTED,
                            .keys = {[FINDING_MISNAMED] = most, [FINDING_UNKNOWN] = seen - most},
                            .key = specimen_name(shown, kept)};
    if (database == NULL) {
        comparison->reason = arena_printf(kept, "it holds the row that the plan would write to %s",
                                          show_quoted(key_masked(shown->planned->key, arena)).text);
        comparison->hint = naming_hint(source, shown, arena);
    } else {
        comparison->reason = arena_printf(
            kept, "it is in database %" PRIu64 ", and the Redis URL names another", *database);
        comparison->hint =
            arena_printf(kept,
                         "if the plan is for these keys, end the Redis URL with "
                         "/%" PRIu64 ". If it is for a new release, " NEW_RELEASE_HINT,
                         *database);
    }
    return shown;
}
