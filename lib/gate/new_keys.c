#include "gate/new_keys.h"

#include "store/store.h"

struct sampling {
    struct reservoir *sample;
    const struct source *source;
    double position, from, to; /* in this shard's items */
    struct buffer name;
};

static bool offer(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct sampling *sampling = context;
    struct session *session = sampling->source->session;
    if (!shard_owns(session->options->shard, item->key))
        return true;
    const double position = sampling->position++;
    if (position >= sampling->from && position < sampling->to && item->kind != ITEM_BAD)
        reservoir_offer(sampling->sample,
                        shape_name(sampling->source->tier, item->key, 0, &sampling->name), 0,
                        &session->random);
    return true;
}

bool novelty_begin_step(struct novelty *novelty, struct session *session,
                        const struct sources *sources, double from, double to, struct error *err) {
    double total = 0;
    for (size_t i = 0; i < sources->count; i++)
        total += (double)sources->at[i].count;
    struct sampling sampling = {&novelty->sample, .from = total * from / 100,
                                .to = total * to / 100};
    bool ok = true, present[RESERVOIR_SIZE];
    for (size_t i = 0; ok && i < sources->count && sampling.position < sampling.to; i++) {
        struct spool *items = &sources->at[i].items;
        sampling.source = &sources->at[i];
        ok = items_visit(items, &session->loop, offer, &sampling, err) && spool_park(items, err);
    }
    buffer_free(&sampling.name);
    if (!ok || !reservoir_find_present(&novelty->sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < novelty->sample.count; i++)
        novelty->sample.keys[i].figure = present[i];
    return true;
}

/* An entry with no row is absent both times, and counts as neither. */
bool novelty_end_step(struct novelty *novelty, struct session *session, struct error *err) {
    struct reservoir *sample = &novelty->sample;
    bool present[RESERVOIR_SIZE];
    if (!reservoir_find_present(sample, session->redis, present, err))
        return false;
    for (size_t i = 0; i < sample->count; i++) {
        const double stands_for = (double)sample->seen / (double)sample->count;
        if (sample->keys[i].figure > 0)
            novelty->found += stands_for;
        else if (present[i])
            novelty->added += stands_for;
    }
    reservoir_free(sample);
    return true;
}

bool novelty_is_low(const struct novelty *novelty) {
    return novelty->found > 0 && novelty->found >= novelty->added;
}

void novelty_free(struct novelty *novelty) {
    reservoir_free(&novelty->sample);
}
