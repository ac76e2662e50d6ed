#include "follow/stray_search.h"

#include "key/patterns.h"
#include "source/keyed_lookup.h"
#include "store/keyspace_scan.h"

static const double SCAN_RATE = 300000; /* keys a second, unless the plan sets a limit */

struct search {
    struct session *session;
    struct stray_keys *tiers;
    size_t count;
    const struct key_set *named;
    struct key_set found;
    struct stray_name name;
    struct buffer scratch;
};

static void note_row(void *context, struct slice key, const struct slice *cells) {
    (void)key;
    struct stray_keys *tier = context;
    tier->ids_have_colons = tier->ids_have_colons || stray_row_has_colon(tier->source, cells);
}

void stray_keys_open(struct stray_keys *keys, struct source *source) {
    *keys = (struct stray_keys){.source = source};
    source->watch_row = note_row;
    source->watch_context = keys;
}

void stray_keys_free(struct stray_keys *keys) {
    spool_free(&keys->entries);
    spool_free(&keys->opaque);
}

static enum stray_fit read_name(struct search *search, const struct stray_keys *tier,
                                struct slice name) {
    uint64_t copy;
    return keyed_has_rows(tier->source) && key_copy_split(&name, tier->source->tier->copies, &copy)
               ? stray_name_read(&search->name, tier->source, name, tier->ids_have_colons)
               : FIT_NONE;
}

/* Only a list's query can be asked for any key. A query tier has given all that it has. */
static bool can_look_up(const struct stray_keys *tier) {
    return tier->source->tier->can.finds_any_row && tier->fit != FIT_NONE &&
           tier->fit != FIT_OPAQUE;
}

static bool file_name(struct search *search, struct stray_keys *tier, struct slice name,
                      struct error *err) {
    read_name(search, tier, name);
    const struct slice key = search->name.key;
    if (key_set_has(search->named, key, 0) ||
        !key_set_add(&search->found, key, (uint64_t)(tier - search->tiers)))
        return true;
    if (tier->fit == FIT_OPAQUE || (tier->fit == FIT_LOOSE && !can_look_up(tier)))
        return item_store(&tier->opaque, &(struct item){ITEM_ENTRY, .key = key}, err);
    const struct item entry = keyed_entry(tier->source->tier, search->name.cells, &search->scratch);
    return item_store(&tier->entries, &entry, err);
}

/* A name goes to each tier that can look it up, or else to the first that it fits. */
static bool sort_name(void *context, struct slice name, struct error *err) {
    struct search *search = context;
    struct stray_keys *const end = search->tiers + search->count, *first = NULL;
    if (stray_name_is_reserved(search->session->plan, name))
        return true;
    for (struct stray_keys *tier = search->tiers; tier < end; tier++) {
        tier->fit = read_name(search, tier, name);
        first = first == NULL && tier->fit > FIT_DOUBTFUL ? tier : first;
    }
    bool is_filed = false;
    for (struct stray_keys *tier = search->tiers; tier < end; tier++) {
        if (!can_look_up(tier) || (tier->fit == FIT_DOUBTFUL && first != NULL))
            continue;
        is_filed = true;
        if (!file_name(search, tier, name, err))
            return false;
    }
    return is_filed || first == NULL || file_name(search, first, name, err);
}

/* Redis is asked only for the names that begin as all the tiers' keys do. */
bool stray_search(struct session *session, struct stray_keys *tiers, size_t count,
                  const struct key_set *named, struct error *err) {
    const struct slice *sample = NULL;
    size_t shared = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        if (!keyed_has_rows(tiers[i].source))
            continue;
        const struct slice *start = &tiers[i].source->tier->key.literals[0];
        sample = sample != NULL ? sample : start;
        shared = MIN(shared, start->length);
        while (!slice_starts(*start, (struct slice){sample->data, shared}))
            shared--;
    }
    if (sample == NULL)
        return true;
    struct buffer glob = {0};
    glob_add_literal(&glob, (struct slice){sample->data, shared});
    buffer_add_char(&glob, '*');
    struct search search = {session, tiers, count, .named = named};
    struct keyspace_scan walk = {session, sort_name, &search, .tolerates_repeats = true,
                                 .match = buffer_text(&glob)};
    const double rate = session->key_pacer.rate;
    session_limit_keys(session, SCAN_RATE);
    const bool ok = keyspace_scan_run(&walk, err);
    session->key_pacer.rate = rate;
    key_set_free(&search.found);
    stray_name_free(&search.name);
    buffer_free(&search.scratch);
    buffer_free(&glob);
    return ok;
}
