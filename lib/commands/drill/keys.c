#include "commands/drill/keys.h"

#include <inttypes.h>

enum {
    HOT_ENTRIES = 2000,
    MALFORMED_IDS = 200,
    ABSENT_IDS = 1000,
    LONGEST_TEXT_ID = 128,
    UUID_VERSION_AT = 14
};

struct slice entry_id(const struct entry *entry) {
    return slice_of(entry->parts.data);
}

static enum column_type id_type(const struct source *source) {
    return source->statement.description.columns.at[source->key_cells[0]].type;
}

static bool looks_right(enum column_type type, struct slice id) {
    if (type == TYPE_UUID)
        return id.length > UUID_VERSION_AT && id.data[UUID_VERSION_AT] != '0';
    return type_is_integer(type) ? id.data[0] != '-' : id.length <= LONGEST_TEXT_ID;
}

bool id_is_well_formed(const struct entry *entry) {
    return !entry->has_id_rule || looks_right(id_type(entry->source), entry_id(entry));
}

static struct entry make_entry(struct drill_keys *keys, const struct source *source,
                               const struct slice *values) {
    struct buffer key = {0}, parts = {0};
    key_name(&source->tier->key, values, &key);
    parts_join(values, source->tier->key.name_count, &parts);
    return (struct entry){source, buffer_move(&key, &keys->arena),
                          buffer_move(&parts, &keys->arena), false};
}

/* Keeps the hottest entries of a tier's list, and puts the drill's prefix before its keys. */
static bool take_hot_entries(struct drill_keys *keys, size_t index, struct key_set *seen,
                             struct error *err) {
    struct source *source = &keys->sources.at[index];
    struct tier *tier = &keys->tiers[index];
    *tier = *source->tier;
    tier->key.literals[0] =
        slice_of(arena_printf(&keys->arena, "%s%.*s", keys->prefix.text,
                              (int)tier->key.literals[0].length, tier->key.literals[0].data));
    source->tier = tier;
    struct spool list = source->items;
    source->items = (struct spool){0};
    source->count = source->total = 0;
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < spool_size(&list) && keys->hot_count < HOT_ENTRIES;) {
        struct item item;
        struct slice values[TEMPLATE_MAX_NAMES];
        if (!(ok = item_load(&list, &offset, &item, err)) || item.kind != ITEM_ENTRY ||
            !key_set_add(seen, item.key, 0))
            continue;
        parts_split(item.parts, tier->key.name_count, values);
        keys->entries[keys->hot_count++] = make_entry(keys, source, values);
        ok = list_entries_add(source, values, err);
    }
    spool_free(&list);
    return ok;
}

/* The column's type can hold each of them, so that an unprotected reader's query runs. */
static struct shown invent_id(enum column_type type, size_t number, bool is_malformed) {
    const uint64_t largest = type == TYPE_SMALLINT ? INT16_MAX : INT32_MAX;
    if (type == TYPE_UUID)
        return show("ffffffff-ffff-%cfff-bfff-%012zx", is_malformed ? '0' : '4', number);
    if (type_is_integer(type))
        return is_malformed ? show("-%zu", number + 1) : show("%" PRIu64, largest - number);
    return show(is_malformed ? "%0150zu" : "%zu", (size_t)largest - number);
}

static void invent_ids(struct drill_keys *keys) {
    const struct entry *model = keys->entries, *const end = model + keys->hot_count;
    while (model < end && !type_is_respellable(id_type(model->source)))
        model++;
    if (model == end)
        return;
    const struct source *source = keys->guarded = model->source;
    bool has_id_rule = true;
    for (const struct entry *entry = model; entry < end && entry->source == source; entry++)
        has_id_rule &= looks_right(id_type(source), entry_id(entry));
    /* Text that the query casts to a number would make it fail. */
    keys->malformed_count = source->id_is_cast ? 0 : MALFORMED_IDS;
    keys->absent_count = ABSENT_IDS;
    for (size_t i = 0; i < keys->malformed_count + ABSENT_IDS; i++) {
        struct slice values[TEMPLATE_MAX_NAMES];
        const struct shown id = invent_id(id_type(source), i, i < keys->malformed_count);
        parts_split(model->parts, source->tier->key.name_count, values);
        values[0] = slice_of(id.text);
        keys->entries[keys->hot_count + i] = make_entry(keys, source, values);
    }
    for (size_t i = 0; i < keys->hot_count + keys->malformed_count + ABSENT_IDS; i++)
        keys->entries[i].has_id_rule = has_id_rule && keys->entries[i].source == source;
}

struct hottest_search {
    struct drill_keys *keys;
    bool is_found;
};

static bool put_first(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct hottest_search *search = context;
    struct entry *entries = search->keys->entries;
    for (size_t i = 0; !search->is_found && item->kind == ITEM_VALUE && i < search->keys->hot_count;
         i++) {
        const struct entry entry = entries[i];
        search->is_found = slice_equal(entry.key, item->key);
        if (search->is_found) {
            entries[i] = entries[0];
            entries[0] = entry;
        }
    }
    return true;
}

/* Some scenarios turn on the hottest key, and one that has no row would never be cached. */
static bool choose_hottest(struct drill_keys *keys, struct error *err) {
    struct hottest_search search = {.keys = keys};
    FOR_EACH (source, keys->sources.at, keys->sources.count)
        if (!search.is_found && !source_read(source, &source->items, put_first, NULL, &search, err))
            return false;
    return search.is_found ||
           failure(err, ERROR_BLOCKED, "none of the plan's hottest entries has a row");
}

bool drill_keys_open(struct drill_keys *keys, struct session *session, struct error *err) {
    *keys = (struct drill_keys){
        .prefix = show("preheat:drill:%08" PRIx32 ":", (uint32_t)random_entropy())};
    if (!sources_open(&keys->sources, session, err) ||
        !bloom_filters_open(&keys->filters, session, err))
        return false;
    struct arena *arena = &keys->arena;
    keys->tiers = arena_allocate(arena, keys->sources.count, sizeof *keys->tiers);
    keys->originals = session->plan->tiers.at;
    keys->entries =
        arena_allocate(arena, HOT_ENTRIES + MALFORMED_IDS + ABSENT_IDS, sizeof *keys->entries);
    SCOPED(key_set) seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < keys->sources.count; i++)
        ok = take_hot_entries(keys, i, &seen, err);
    invent_ids(keys);
    return ok &&
           (keys->hot_count > 0 ||
            failure(err, ERROR_PLAN,
                    "the drill reads a plan's hot_keys, and these lists are empty")) &&
           choose_hottest(keys, err);
}

void drill_keys_free(struct drill_keys *keys) {
    sources_free(&keys->sources);
    bloom_filters_free(&keys->filters);
    arena_free(&keys->arena);
}

/* Zipf's law, by rejection: a draw gives rank k with a chance that follows log(1 + 1/k), which is
 * thinned out to 1/k. */
const struct entry *drill_keys_pick_hot(const struct drill_keys *keys, struct random *random) {
    for (;;) {
        const double rank = floor(pow((double)keys->hot_count + 1, random_share(random)));
        if (rank <= (double)keys->hot_count &&
            random_share(random) * rank * log1p(1 / rank) < M_LN2)
            return &keys->entries[(size_t)rank - 1];
    }
}
