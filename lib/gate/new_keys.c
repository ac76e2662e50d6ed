#include "gate/new_keys.h"

#include "source/split_rows.h"
#include "store/store.h"

struct sampling {
    struct key_sample *sample;
    const struct source *source;
    double position, from, to; /* in this shard's items */
    double stride;             /* the items that each one stands for */
    struct buffer name;
};

static bool offer(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct sampling *sampling = context;
    struct session *session = sampling->source->session;
    if (source_sample(sampling->source) == NULL && !shard_owns(session->options->shard, item->key))
        return true;
    const double position = sampling->position;
    sampling->position += sampling->stride;
    if (position >= sampling->from && position < sampling->to && item->kind != ITEM_BAD)
        key_sample_offer(
            sampling->sample,
            key_copy_name(item->key, sampling->source->tier->copies, 0, &sampling->name), 0,
            &session->random);
    return true;
}

bool new_keys_begin_step(struct new_keys *new_keys, struct session *session,
                         const struct sources *sources, double from, double to, struct error *err) {
    double total = 0;
    for (size_t i = 0; i < sources->count; i++)
        total += (double)sources->at[i].count;
    struct sampling sampling = {&new_keys->sample, .from = total * from / 100,
                                .to = total * to / 100};
    bool ok = true, present[KEY_SAMPLE_SIZE];
    for (size_t i = 0; ok && i < sources->count && sampling.position < sampling.to; i++) {
        struct source *source = &sources->at[i];
        struct source_sample *few = source_sample(source);
        struct spool *items = few != NULL ? &few->items : &source->items;
        sampling.source = source;
        sampling.stride = few != NULL ? (double)source->count / (double)MAX(few->count, 1) : 1;
        ok = items_visit(items, &session->loop, offer, &sampling, err) && spool_park(items, err);
    }
    buffer_free(&sampling.name);
    if (!ok || !key_sample_find_present(&new_keys->sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < new_keys->sample.count; i++)
        new_keys->sample.keys[i].figure = present[i];
    return true;
}

/* An entry with no row is absent both times, and counts as neither. */
bool new_keys_end_step(struct new_keys *new_keys, struct session *session, struct error *err) {
    struct key_sample *sample = &new_keys->sample;
    bool present[KEY_SAMPLE_SIZE];
    if (!key_sample_find_present(sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < sample->count; i++) {
        const double stands_for = (double)sample->seen / (double)sample->count;
        if (sample->keys[i].figure > 0)
            new_keys->found += stands_for;
        else if (present[i])
            new_keys->added += stands_for;
    }
    key_sample_free(sample);
    return true;
}

bool new_keys_are_few(const struct new_keys *new_keys) {
    return new_keys->found > 0 && new_keys->found >= new_keys->added;
}
