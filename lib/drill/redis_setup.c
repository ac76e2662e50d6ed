#include "drill/redis_setup.h"

#include "base/key_set.h"
#include "bloom/build.h"
#include "gate/other_keys.h"
#include "protocol/resp.h"
#include "write/writer.h"

enum { FILTER_TTL = 600 };

/* A plan does not say which tier a filter is for, so see which one holds the tier's ids. */
static bool holds_hot_ids(struct bloom_filter *filter, const struct drill_keys *keys, bool *holds,
                          struct error *err) {
    struct key_set hot = {0};
    size_t found = 0, wanted = 0;
    for (size_t i = 0; i < keys->hot_count; i++)
        wanted += keys->entries[i].source == keys->guarded &&
                  key_set_add(&hot, entry_id(&keys->entries[i]), 0);
    bool ok = bloom_filter_size(filter, err);
    struct slice id;
    for (uint64_t offset = 0; ok && offset < spool_size(&filter->ids) &&
                              (ok = spool_read(&filter->ids, &offset, &id, err));)
        found += key_set_has(&hot, id, 0);
    *holds = found * 2 > wanted;
    key_set_free(&hot);
    return ok;
}

static bool build_filter(struct session *session, struct drill_keys *keys, struct error *err) {
    for (size_t i = 0; keys->filter == NULL && i < keys->filters.count; i++) {
        struct bloom_filter *filter = &keys->filters.at[i];
        struct bloom *rule = arena_allocate(&keys->arena, 1, sizeof *rule);
        *rule = *filter->rule;
        rule->backend = BLOOM_BITMAP;
        rule->ttl = FILTER_TTL;
        filter->rule = rule;
        filter->key = slice_of(arena_printf(&keys->arena, "%s%s", keys->prefix.text, rule->key));
        bool holds;
        if (!holds_hot_ids(filter, keys, &holds, err))
            return false;
        keys->filter = holds ? filter : NULL;
    }
    return keys->filter == NULL ||
           bloom_build(keys->filter, &(struct standby){.session = session}, err);
}

static bool warm(struct session *session, const struct drill_keys *keys, struct error *err) {
    struct writer writer;
    const bool ok = writer_open(&writer, session, &keys->sources, (struct bloom_filters){0},
                                (struct write_options){WRITE_ALL, .skips_recheck = true}, err) &&
                    writer_write(&writer, 100, &(struct observation){0}, err) &&
                    (result_totals(session->result).counts[COUNT_WRITTEN] > 0 ||
                     failure(err, ERROR_BLOCKED, "none of the plan's hottest entries has a row"));
    if (!ok)
        session_settle(session);
    writer_close(&writer);
    return ok;
}

bool setup_check_room(struct session *session, const struct drill_keys *keys, uint64_t clients,
                      struct error *err) {
    enum { CLIENT_BYTES = 48 << 10, MARKER_BYTES = 256 };
    struct observation primaries = {0};
    struct transfer transfer;
    struct room room = {session, .max_share = NAN};
    bool fits = true;
    transfer_open(&transfer, session, &keys->sources, session->result->tiers, (struct sink){0});
    bool ok = redis_observe(session->redis, OBSERVE_PRIMARIES, &primaries, err) &&
              room_check_known(session, &primaries, err);
    room_start(&room, &primaries);
    if (ok && room.is_limited) {
        ok = dry_run_check_fit(&transfer, &keys->sources, &keys->filters, &primaries, &fits, err) &&
             fits;
        const double others = (double)(clients * CLIENT_BYTES +
                                       (keys->malformed_count + keys->absent_count) * MARKER_BYTES);
        ok = ok && (room_claim(&room, keys->entries[0].key,
                               session->result->memory_estimate + others, 0, err) ||
                    (room.has_refused && other_keys_explain(session, &keys->sources, err)));
    }
    room_free(&room);
    transfer_close(&transfer);
    observation_free(&primaries);
    return ok;
}

bool setup_write_keys(struct session *session, struct drill_keys *keys,
                      const struct run_setup *setup, struct error *err) {
    const bool ok = (session->pg != NULL || session_open_postgres(session, err)) &&
                    (!setup->needs_filter || build_filter(session, keys, err)) &&
                    (!setup->is_warmed || warm(session, keys, err));
    if (!ok)
        session_settle(session);
    postgres_close(session->pg); /* the readers get the plan's connections */
    session->pg = NULL;
    return ok;
}

static bool remove_key(struct redis *redis, struct slice name, struct error *err) {
    RESP(redis_command(redis), LITERAL("DEL"), name);
    return redis_send(redis, &(struct request){.key = name}, err);
}

bool setup_remove_keys(struct session *session, const struct drill_keys *keys, struct error *err) {
    struct buffer name = {0};
    const size_t count = keys->hot_count + keys->malformed_count + keys->absent_count;
    bool ok = keys->filter == NULL || remove_key(session->redis, keys->filter->key, err);
    ok = ok && (count == 0 || remove_key(session->redis, mutex_name(keys->entries, &name),
                                         err)); /* only the hottest has one */
    for (const struct entry *entry = keys->entries; ok && entry < keys->entries + count; entry++)
        for (size_t copy = 0; ok && copy < tier_copies(entry->source->tier); copy++)
            ok = remove_key(session->redis,
                            key_copy_name(entry->key, entry->source->tier->copies, copy, &name),
                            err);
    buffer_free(&name);
    return ok && redis_drain(session->redis, err);
}
