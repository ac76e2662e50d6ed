#include "compare/excerpt.h"

#include "source/keyed.h"
#include "source/query.h"
#include "source/ranges.h"

enum { MOST_BYTES = 8 << 20 };

static struct excerpt_key *find(const struct excerpt *excerpt, struct slice key) {
    const uint32_t place = number_map_get(&excerpt->places, slice_hash(key, 0));
    return place > 0 ? &excerpt->keys[place - 1] : NULL;
}

static struct excerpt_key *find_or_add(struct excerpt *excerpt, struct slice key) {
    struct excerpt_key *found = find(excerpt, key);
    if (found != NULL || excerpt->count == EXCERPT_MOST_KEYS)
        return found;
    if (excerpt->keys == NULL)
        excerpt->keys = allocate(EXCERPT_MOST_KEYS, sizeof *excerpt->keys);
    excerpt->keys[excerpt->count].item =
        (struct item){ITEM_VALUE, .key = arena_slice(&excerpt->arena, key)};
    *number_map_at(&excerpt->places, slice_hash(key, 0)) = (uint32_t)++excerpt->count;
    return &excerpt->keys[excerpt->count - 1];
}

struct excerpt_key *excerpt_add(struct excerpt *excerpt, const struct slice *pieces) {
    const struct source *source = excerpt->source;
    const struct template *tpl = &source->tier->key;
    struct slice cells[TEMPLATE_MAX_NAMES];
    SCOPED(buffer) scratch = {0}, text = {0};
    const enum recovery recovery = key_recover_cells(tpl, pieces, cells, &scratch);
    bool fits = recovery != RECOVERY_MISSPELT;
    /* A cell that its column cannot hold would fail the lookup of all the others. */
    for (size_t i = 0; fits && recovery == RECOVERED && i < tpl->name_count; i++)
        fits = is_spelled_as_a_row(source_key_column(source, i)->type, cells[i], &text);
    text.length = 0;
    for (size_t i = 0; i <= tpl->use_count; i++) {
        buffer_add(&text, tpl->literals[i]);
        buffer_add(&text, i < tpl->use_count ? pieces[tpl->uses[i]] : LITERAL(""));
    }
    struct excerpt_key *added = fits ? find_or_add(excerpt, buffer_slice(&text)) : NULL;
    if (added != NULL && recovery == RECOVERED && added->parts.data == NULL) {
        text.length = 0;
        parts_join(cells, tpl->name_count, &text);
        added->parts = arena_slice(&excerpt->arena, buffer_slice(&text));
    }
    return added;
}

static struct excerpt_key *notice(struct excerpt *excerpt, struct slice key) {
    if (excerpt->first_left == 0 || key.length == 0)
        return find(excerpt, key);
    struct excerpt_key *found = find_or_add(excerpt, key);
    if (found != NULL && !found->is_first) {
        found->is_first = true;
        excerpt->first_left--;
    }
    return found;
}

static bool has_room(struct excerpt *excerpt, size_t bytes) {
    const bool fits = excerpt->bytes + bytes <= MOST_BYTES;
    excerpt->bytes += fits ? bytes : 0;
    return fits;
}

static void keep_row(void *context, struct slice key, const struct slice *cells) {
    struct excerpt *excerpt = context;
    const struct source *source = excerpt->source;
    struct excerpt_key *owner = notice(excerpt, key);
    if (owner == NULL || (owner->row_count > 0 && !value_takes_many_rows(&source->tier->value)))
        return;
    size_t bytes = source->cell_count * sizeof *cells;
    for (size_t i = 0; i < source->cell_count; i++)
        bytes += cells[i].length;
    if (excerpt->bytes + bytes > MOST_BYTES / 2 || !has_room(excerpt, bytes))
        return; /* rows serve only the hint, so they leave room for the values */
    for (size_t i = 0; i < source->cell_count; i++) {
        const struct slice cell =
            cells[i].data != NULL ? arena_slice(&excerpt->arena, cells[i]) : cells[i];
        buffer_add(&owner->cells, (struct slice){(const char *)&cell, sizeof cell});
    }
    owner->row_count++;
}

static bool keep_item(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct excerpt *excerpt = context;
    struct excerpt_key *owner = notice(excerpt, item->key);
    if (owner != NULL)
        owner->has_row |= item->kind == ITEM_VALUE || item->kind == ITEM_BAD;
    if (owner != NULL && item->kind == ITEM_ENTRY) {
        owner->parts = arena_slice(&excerpt->arena, item->parts);
        owner->is_listed = true;
    } else if (owner != NULL && item->kind == ITEM_VALUE && !owner->has_value &&
               has_room(excerpt, item->value.length)) {
        owner->item.value = arena_slice(&excerpt->arena, item->value);
        owner->item.words = item->words;
        owner->has_value = true;
    } else if (owner != NULL && item->value.length > MOST_BYTES) {
        owner->parts = (struct slice){0}; /* a lookup would only read the huge row again */
    }
    return true;
}

static bool add_hottest(struct excerpt *excerpt, struct error *err) {
    struct spool *entries = &excerpt->source->items;
    uint64_t offset = 0;
    for (size_t left = excerpt->first_left; left > 0 && offset < spool_size(entries); left--) {
        struct item entry;
        if (!item_load(entries, &offset, &entry, err) || !keep_item(excerpt, &entry, err))
            return false;
    }
    return true;
}

/* A tier that cannot stream is read whole before its first write in any case. So is a heavy query
 * that is not the next, since it could neither be kept open nor be run twice. */
static bool add_first_rows(struct excerpt *excerpt, struct error *err) {
    struct source *source = excerpt->source;
    if (source->sample != NULL)
        return split_read_sample(source, keep_item, excerpt, err);
    const bool streams = source->can_stream && !source->is_counted;
    const size_t count = excerpt->first_left;
    if (streams && !excerpt->is_read_next) {
        bool was_cheap;
        if (!cheap_first_rows(source, count, keep_item, excerpt, &was_cheap, err))
            return false;
        if (was_cheap)
            return true;
    }
    const bool peeks = streams && excerpt->is_read_next;
    excerpt->is_whole = true;
    excerpt->must_stop = peeks ? !query_rows_peek(source, count, &excerpt->is_whole, err)
                               : !source_count(source, err);
    return !excerpt->must_stop &&
           items_visit(&source->items, &source->session->loop, keep_item, excerpt, err);
}

static void watch_rows(struct excerpt *excerpt, bool watches) {
    excerpt->source->watch_row = watches ? keep_row : NULL;
    excerpt->source->watch_context = excerpt;
}

bool excerpt_add_first(struct excerpt *excerpt, size_t count, struct error *err) {
    excerpt->first_left = count;
    watch_rows(excerpt, true);
    const bool ok =
        (source_knows_keys(excerpt->source) ? add_hottest : add_first_rows)(excerpt, err);
    watch_rows(excerpt, false);
    excerpt->first_left = 0;
    return ok;
}

static bool is_to_look_up(const struct excerpt_key *key, bool are_listed) {
    return key->is_wanted && !key->has_value && key->parts.data != NULL &&
           key->is_listed == are_listed;
}

static bool look_up(struct excerpt *excerpt, bool are_listed, struct error *err) {
    struct source *source = excerpt->source;
    struct excerpt_key *const end = excerpt->keys + excerpt->count;
    SCOPED(spool) entries = {0};
    bool ok = true, is_complete = source_knows_keys(source);
    for (const struct excerpt_key *key = excerpt->keys; ok && key < end; key++)
        ok =
            !is_to_look_up(key, are_listed) ||
            item_store(
                &entries,
                &(struct item){.kind = ITEM_ENTRY, .key = key->item.key, .parts = key->parts}, err);
    ok = ok && (spool_size(&entries) == 0 ||
                (source_knows_keys(source)
                     ? source_read(source, &entries, keep_item, NULL, excerpt, err)
                     : cheap_rows_of(source, &entries, keep_item, excerpt, &is_complete, err)));
    for (struct excerpt_key *key = excerpt->keys; key < end; key++) {
        if (is_to_look_up(key, are_listed)) {
            key->was_asked = ok && is_complete;
            key->parts = (struct slice){0}; /* it is asked for once */
        }
    }
    excerpt->must_stop = !ok && !pg_has_refused(err);
    /* A key that Redis holds may be one that the query cannot take. */
    return ok || (!are_listed && !excerpt->must_stop);
}

static bool keep_encoded(void *context, const struct item *item, struct error *err) {
    struct excerpt_key *owner = find(context, item->key);
    owner->has_value = false;
    return keep_item(context, item, err);
}

static bool encode(struct excerpt *excerpt, struct error *err) {
    struct source *source = excerpt->source;
    if (!value_command_check(source->command, err))
        return false;
    value_command_begin(source->command, &source->session->loop, keep_encoded, excerpt);
    bool ok = true;
    for (struct excerpt_key *key = excerpt->keys; ok && key < excerpt->keys + excerpt->count;
         key++) {
        if (!key->is_wanted || !key->has_value || key->is_encoded)
            continue;
        key->is_encoded = true;
        ok = value_command_add(source->command, &key->item, err);
    }
    excerpt->must_stop = !ok || !value_command_flush(source->command, err);
    value_command_end(source->command);
    return !excerpt->must_stop;
}

bool excerpt_fill(struct excerpt *excerpt, struct error *err) {
    struct source *source = excerpt->source;
    /* The first rows' query would keep the only connection until it has been read whole. And a
     * lowered key does not tell all the rows that make up its value. */
    const bool is_out_of_reach =
        (source->stream != NULL && source->session->pg_settings.connections == 1) ||
        (source->sample != NULL && source->tier->key.lowers &&
         value_takes_many_rows(&source->tier->value));
    watch_rows(excerpt, true);
    const bool ok = excerpt->count == 0 || excerpt->is_whole || is_out_of_reach ||
                    (look_up(excerpt, true, err) && look_up(excerpt, false, err));
    watch_rows(excerpt, false);
    return ok && (source->command == NULL || encode(excerpt, err));
}

void excerpt_free(struct excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->count; i++)
        buffer_free(&excerpt->keys[i].cells);
    free(excerpt->keys);
    number_map_free(&excerpt->places);
    arena_free(&excerpt->arena);
}
