#include "commands/outside.h"

#include "source/keyed.h"
#include "write/changed.h"

struct visit {
    struct key_lives lives;
    struct tier_progress *progress;
    const struct found_keys *tier;
    outside_handler *handler;
    void *context;
    struct changes changes;
    struct key_set seen; /* a key may fit several tiers */
    struct found_name name;
};

void outside_open(struct outside *outside, struct transfer *transfer) {
    *outside = (struct outside){transfer, allocate(transfer->tier_count, sizeof *outside->tiers)};
    transfer->keeps_named_keys = true;
    for (size_t i = 0; i < transfer->tier_count; i++)
        found_keys_open(&outside->tiers[i], transfer->tiers[i].source);
}

void outside_close(struct outside *outside) {
    for (size_t i = 0; outside->tiers != NULL && i < outside->transfer->tier_count; i++)
        found_keys_free(&outside->tiers[i]);
    free(outside->tiers);
}

static bool screen(void *context, struct tier_progress *progress, struct page *page,
                   struct error *err) {
    return key_lives_find(&((struct visit *)context)->lives, progress, page, err);
}

/* A lock or a queue can fit a template only where an id is text. Elsewhere any format counts, as
 * the format may be what was wrong. */
static bool is_foreign(void *context, struct tier_progress *progress, struct slice key,
                       const reply *answer, struct arena *scratch) {
    const struct key_lives *lives = &((struct visit *)context)->lives;
    const struct source *source = progress->source;
    bool has_text_id = false;
    for (size_t i = 0; i < source->tier->key.name_count; i++)
        has_text_id |= source_key_column(source, i)->type == TYPE_TEXT;
    return reply_is_error(answer) ||
           (tier_spares_endless_keys(source->tier) && key_set_has(&lives->endless, key, 0)) ||
           (has_text_id && !looks_like_tier(source, key, answer, lives, scratch));
}

static bool take(void *context, struct tier_progress *progress, const struct item *key,
                 struct error *err) {
    const struct visit *visit = context;
    return key->state != KEY_CHANGED || visit->handler(visit->context, progress, key, err);
}

static bool add_key(void *context, const struct item *key, struct error *err) {
    struct visit *visit = context;
    const struct source *source = visit->progress->source;
    return found_name_read(&visit->name, source, key->key, visit->tier->ids_have_colons) <=
               FIT_DOUBTFUL ||
           !shard_owns(source->session->options->shard, key->key) ||
           !key_set_add(&visit->seen, key->key, source->tier->copies) ||
           changes_add(&visit->changes, visit->progress,
                       &(struct item){ITEM_MISSING, .key = key->key}, err);
}

bool outside_visit(struct outside *outside, outside_handler *handler, void *context,
                   struct error *err) {
    struct transfer *transfer = outside->transfer;
    struct loop *loop = &transfer->session->loop;
    struct visit visit = {.handler = handler, .context = context};
    visit.changes =
        (struct changes){screen, take, &visit, transfer->session, .is_foreign = is_foreign};
    bool ok = key_search_run(transfer->session, outside->tiers, transfer->tier_count,
                             &transfer->named_keys, err);
    for (size_t i = 0; ok && i < transfer->tier_count; i++) {
        visit.progress = &transfer->tiers[i];
        visit.tier = &outside->tiers[i];
        ok = items_visit(&outside->tiers[i].entries, loop, add_key, &visit, err) &&
             items_visit(&outside->tiers[i].opaque, loop, add_key, &visit, err) &&
             changes_flush(&visit.changes, err);
    }
    if (!ok)
        session_settle(transfer->session);
    changes_free(&visit.changes);
    key_lives_free(&visit.lives);
    key_set_free(&visit.seen);
    found_name_free(&visit.name);
    return ok;
}

struct leftovers {
    uint64_t count;
    struct shown example;
};

/* A job that has seen only some of the rows that may give a key cannot tell. */
static bool count_leftover(void *context, struct tier_progress *progress, const struct item *key,
                           struct error *err) {
    (void)err;
    struct leftovers *tier = (struct leftovers *)context + progress->index;
    if (progress->result->was_edited && !progress->source->shards_by_value &&
        !shares_keys_with_skipped_tier(progress) && tier->count++ == 0)
        tier->example = show_quoted(key->key);
    return true;
}

bool outside_warn(struct outside *outside, struct error *err) {
    const struct transfer *transfer = outside->transfer;
    struct session *session = transfer->session;
    RESP(redis_command(session->redis), LITERAL("SCAN"), LITERAL("0"));
    const struct request probe = {.node = redis_next_primary(session->redis, &(size_t){0}),
                                  .expected_error = ""};
    SCOPED_REPLY *answer = redis_call(session->redis, probe, err);
    if (answer == NULL)
        return false;
    if (reply_is_error(answer)) {
        session_skip_check(session,
                           "for keys that an earlier version of the plan wrote: Redis denies SCAN");
        return true;
    }
    struct leftovers *tiers = arena_allocate(&session->arena, transfer->tier_count, sizeof *tiers);
    if (!outside_visit(outside, count_leftover, tiers, err))
        return false;
    for (size_t i = 0; i < transfer->tier_count; i++)
        if (tiers[i].count > 0)
            session_warn(session,
                         "tier %s was edited since it last ran, and Redis still has %s that it "
                         "does not give, such as %s; if they must not be served, run: preheat "
                         "purge %s --outside --yes",
                         in_quotes(transfer->tiers[i].result->name).text,
                         show_counted(tiers[i].count, "key").text, tiers[i].example.text,
                         session->plan->file);
    return true;
}
