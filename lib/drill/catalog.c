#include "drill/catalog.h"

#include "base/key_set.h"
#include "source/list_entries.h"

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

static struct slice keep(struct catalog *catalog, struct slice bytes) {
    return (struct slice){arena_copy(&catalog->arena, bytes.data, bytes.length), bytes.length};
}

static struct entry make_entry(struct catalog *catalog, const struct source *source,
                               const struct slice *values) {
    struct buffer key = {0}, parts = {0};
    template_render(&source->tier->key, values, &key);
    parts_join(values, source->tier->key.name_count, &parts);
    const struct entry entry = {source, keep(catalog, buffer_slice(&key)),
                                keep(catalog, buffer_slice(&parts)), false};
    buffer_free(&key);
    buffer_free(&parts);
    return entry;
}

/* The list was read with the plan's own template; from here on the tier has the drill's. */
static bool adopt(struct catalog *catalog, size_t index, struct key_set *seen, struct error *err) {
    struct source *source = &catalog->sources.at[index];
    struct tier *tier = &catalog->tiers[index];
    catalog->originals[index] = source->tier;
    *tier = *source->tier;
    tier->key.literals[0] =
        slice_of(arena_printf(&catalog->arena, "%s%.*s", catalog->prefix.text,
                              (int)tier->key.literals[0].length, tier->key.literals[0].data));
    source->tier = tier;
    struct spool list = source->items;
    source->items = (struct spool){0};
    source->count = source->total = 0;
    bool ok = true;
    for (uint64_t offset = 0;
         ok && offset < spool_size(&list) && catalog->hot_count < HOT_ENTRIES;) {
        struct item item;
        struct slice values[TEMPLATE_MAX_NAMES];
        if (!(ok = item_load(&list, &offset, &item, err)) || item.kind != ITEM_ENTRY ||
            !key_set_add(seen, item.key, 0))
            continue;
        parts_split(item.parts, tier->key.name_count, values);
        catalog->entries[catalog->hot_count++] = make_entry(catalog, source, values);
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

static void invent_ids(struct catalog *catalog) {
    const struct entry *model = catalog->entries, *const end = model + catalog->hot_count;
    while (model < end && !type_is_respellable(id_type(model->source)))
        model++;
    if (model == end)
        return;
    const struct source *source = catalog->guarded = model->source;
    bool has_id_rule = true;
    for (const struct entry *entry = model; entry < end && entry->source == source; entry++)
        has_id_rule &= looks_right(id_type(source), entry_id(entry));
    /* Text that the query casts to a number would make it fail. */
    catalog->malformed_count = source->id_is_cast ? 0 : MALFORMED_IDS;
    catalog->absent_count = ABSENT_IDS;
    for (size_t i = 0; i < catalog->malformed_count + ABSENT_IDS; i++) {
        struct slice values[TEMPLATE_MAX_NAMES];
        const struct shown id = invent_id(id_type(source), i, i < catalog->malformed_count);
        parts_split(model->parts, source->tier->key.name_count, values);
        values[0] = slice_of(id.text);
        catalog->entries[catalog->hot_count + i] = make_entry(catalog, source, values);
    }
    for (size_t i = 0; i < catalog->hot_count + catalog->malformed_count + ABSENT_IDS; i++)
        catalog->entries[i].has_id_rule = has_id_rule && catalog->entries[i].source == source;
}

bool catalog_open(struct catalog *catalog, struct session *session, struct error *err) {
    *catalog = (struct catalog){
        .prefix = show("preheat:drill:%08" PRIx32 ":", (uint32_t)random_entropy())};
    if (!sources_open(&catalog->sources, session, err) ||
        !bloom_filters_open(&catalog->filters, session, err))
        return false;
    struct arena *arena = &catalog->arena;
    catalog->tiers = arena_allocate(arena, catalog->sources.count, sizeof *catalog->tiers);
    catalog->originals = arena_allocate(arena, catalog->sources.count, sizeof(const struct tier *));
    catalog->entries =
        arena_allocate(arena, HOT_ENTRIES + MALFORMED_IDS + ABSENT_IDS, sizeof *catalog->entries);
    struct key_set seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < catalog->sources.count; i++)
        ok = adopt(catalog, i, &seen, err);
    key_set_free(&seen);
    catalog->popularity = arena_allocate(arena, catalog->hot_count, sizeof *catalog->popularity);
    for (size_t rank = 0; rank < catalog->hot_count; rank++)
        catalog->popularity[rank] =
            (rank > 0 ? catalog->popularity[rank - 1] : 0) + 1 / (double)(rank + 1);
    invent_ids(catalog);
    return ok && (catalog->hot_count > 0 ||
                  failure(err, ERROR_PLAN,
                          "the drill reads a plan's hot_keys, and these lists are empty"));
}

void catalog_free(struct catalog *catalog) {
    sources_free(&catalog->sources);
    bloom_filters_free(&catalog->filters);
    arena_free(&catalog->arena);
}

const struct entry *catalog_pick_hot(const struct catalog *catalog, struct random *random) {
    const double point = random_share(random) * catalog->popularity[catalog->hot_count - 1];
    size_t low = 0;
    for (size_t high = catalog->hot_count - 1; low < high;) {
        const size_t middle = (low + high) / 2;
        if (catalog->popularity[middle] <= point)
            low = middle + 1;
        else
            high = middle;
    }
    return &catalog->entries[low];
}
