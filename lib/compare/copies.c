/* Looks for keys of a copy tier that have another value in the target. The application may have
 * moved there, so that the target's are the newer ones. */

#include "compare/compare.h"
#include "key/patterns.h"
#include "store/key_read.h"

enum { COPY_SAMPLE = 1000, LARGEST_COPY = 1 << 20 };

struct copy_sample {
    struct source *source;
    struct spool entries;     /* the keys that the target has */
    struct number_map values; /* the target's, by the key's hash */
    const char **only_copy;
};

static uint32_t print_of(const struct item *item) {
    return (uint32_t)item->row_digest | 1;
}

static bool take_target(void *context, const struct item *item, struct error *err) {
    struct copy_sample *sample = context;
    if (item->kind != ITEM_VALUE)
        return true;
    *number_map_at(&sample->values, slice_hash(item->key, 0)) = print_of(item);
    return item_store(&sample->entries, &(struct item){.kind = ITEM_ENTRY, .key = item->key}, err);
}

static bool take_source(void *context, const struct item *item, struct error *err) {
    (void)err;
    const struct copy_sample *sample = context;
    struct arena *kept = &sample->source->session->result->arena;
    if (*sample->only_copy == NULL && item->kind == ITEM_VALUE &&
        number_map_get(&sample->values, slice_hash(item->key, 0)) != print_of(item))
        *sample->only_copy = arena_printf(kept, "%s has another value in the target",
                                          show_quoted(key_masked(item->key, kept)).text);
    return true;
}

/* Other shards are writing theirs, which the source may have changed since. */
static bool list_keys(struct source *source, struct slice *keys, size_t *count, struct arena *arena,
                      struct error *err) {
    const double pace = source_pace(source, SESSION_PACERS(source->session));
    const size_t most = (size_t)fmin(COPY_SAMPLE, ceil(pace / 10));
    for (uint64_t offset = 0; *count < most && offset < spool_size(&source->items);) {
        struct item entry;
        if (!item_load(&source->items, &offset, &entry, err))
            return false;
        if (source_owns(source, source->session->options->shard, entry.key))
            keys[(*count)++] = arena_slice(arena, entry.key);
    }
    return true;
}

bool compare_copy(struct source *source, const char **only_copy, struct error *err) {
    struct session *session = source->session;
    struct copy_sample sample = {source, .only_copy = only_copy};
    SCOPED(arena) arena = {0};
    struct slice *keys = arena_allocate(&arena, COPY_SAMPLE, sizeof *keys);
    bool *is_present = arena_allocate(&arena, COPY_SAMPLE, sizeof *is_present);
    size_t count = 0;
    struct key_reading reading = {.session = session,
                                  .redis = session->redis,
                                  .batch = source->tier->write.batch,
                                  .most_bytes = LARGEST_COPY,
                                  .digests = true,
                                  .counts_reads = true,
                                  .handler = take_target,
                                  .context = &sample};
    struct key_reader *reader = key_reader_open(&reading);
    bool ok = list_keys(source, keys, &count, &arena, err) &&
              redis_find_present(session->redis, keys, count, is_present, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = !is_present[i] || key_reader_add(reader, keys[i], err);
    ok = ok && key_reader_flush(reader, err);
    if (!ok)
        session_settle(session);
    key_reader_close(reader);
    const bool needed_content = source->needs_content;
    source->needs_content = true;
    ok = ok && (spool_size(&sample.entries) == 0 ||
                source_read(source, &sample.entries, take_source, NULL, &sample, err));
    source->needs_content = needed_content;
    spool_free(&sample.entries);
    number_map_free(&sample.values);
    return ok;
}
