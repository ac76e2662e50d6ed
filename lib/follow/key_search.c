#include "follow/key_search.h"

#include "compare/key.h"
#include "key/patterns.h"
#include "source/keyed.h"
#include "store/keyspace_scan.h"
#include "store/store.h"

struct name_reading {
    struct found_name *name;
    const struct source *source;
    bool ids_have_colons;
};

static bool is_text_with_colon(const struct source *source, size_t name, struct slice text) {
    return source_key_column(source, name)->type == TYPE_TEXT && slice_count(text, ':') > 0;
}

static bool accept_reading(void *context, const struct slice *pieces) {
    const struct name_reading *reading = context;
    struct found_name *name = reading->name;
    const struct template *tpl = &reading->source->tier->key;
    const enum recovery recovery = key_recover_cells(tpl, pieces, name->cells, &name->recovered);
    if (recovery == RECOVERY_MISSPELT)
        return false;
    for (size_t i = 0; recovery == RECOVERED && i < tpl->name_count; i++)
        if (!is_spelled_as_a_row(source_key_column(reading->source, i)->type, name->cells[i],
                                 &name->spelled))
            return false;
    bool is_doubtful = false;
    for (size_t i = 0; !reading->ids_have_colons && i < tpl->placeholder_count; i++)
        is_doubtful |= is_text_with_colon(reading->source, tpl->placeholders[i].name, pieces[i]);
    if (recovery == RECOVERY_HASHED && is_doubtful)
        return false;
    name->fit = recovery == RECOVERY_HASHED ? FIT_OPAQUE : is_doubtful ? FIT_DOUBTFUL : FIT_EXACT;
    return true;
}

enum name_fit found_name_read(struct found_name *name, const struct source *source,
                              struct slice key, bool ids_have_colons) {
    const struct template *tpl = &source->tier->key;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    name->key = key;
    name->fit = FIT_NONE;
    if (template_find(tpl, key, accept_reading,
                      &(struct name_reading){name, source, ids_have_colons}) &&
        name->fit == FIT_EXACT && (tpl->lowers || template_match(tpl, key, pieces) != MATCH_ONE))
        name->fit = FIT_LOOSE;
    return name->fit;
}

void found_name_free(struct found_name *name) {
    buffer_free(&name->recovered);
    buffer_free(&name->spelled);
}

bool key_has_colon_in_id(const struct source *source, struct slice key) {
    const struct template *tpl = &source->tier->key;
    size_t colons = 0;
    for (size_t i = 0; i <= tpl->placeholder_count; i++)
        colons += slice_count(tpl->literals[i], ':');
    SCOPED(found_name) name = {0};
    return slice_count(key, ':') > colons &&
           found_name_read(&name, source, key, false) <= FIT_DOUBTFUL &&
           found_name_read(&name, source, key, true) > FIT_DOUBTFUL;
}

/* Whether the name is a rebuild lock or a Bloom filter of the plan. */
static bool is_reserved_name(const struct plan *plan, struct slice name) {
    struct slice pieces[TEMPLATE_MAX_NAMES];
    for (size_t i = 0; i < plan->tiers.count; i++) {
        const struct template *lock = &plan->tiers.at[i].write.rebuild_lock.key;
        if (lock->text != NULL && template_match(lock, name, pieces) != MATCH_NONE)
            return true;
    }
    for (size_t i = 0; i < plan->blooms.count; i++)
        if (slice_equal(name, slice_of(plan->blooms.at[i].key)))
            return true;
    return false;
}

static const double SCAN_RATE = 300000; /* keys a second, unless the plan sets a limit */

struct key_search {
    struct session *session;
    struct found_keys *tiers;
    size_t count;
    const struct key_set *named;
    struct key_set found;
    struct found_name name;
    struct buffer scratch;
};

static void note_row(void *context, struct slice key, const struct slice *cells) {
    (void)cells;
    struct found_keys *tier = context;
    tier->ids_have_colons = tier->ids_have_colons || key_has_colon_in_id(tier->source, key);
}

void found_keys_open(struct found_keys *keys, struct source *source) {
    *keys = (struct found_keys){.source = source};
    source->watch_row = note_row;
    source->watch_context = keys;
}

void found_keys_free(struct found_keys *keys) {
    spool_free(&keys->entries);
    spool_free(&keys->opaque);
}

static enum name_fit read_name(struct key_search *search, const struct found_keys *tier,
                               struct slice name) {
    uint64_t copy;
    return tier->source->tier->can.has_rows &&
                   key_copy_split(&name, tier->source->tier->copies, &copy)
               ? found_name_read(&search->name, tier->source, name, tier->ids_have_colons)
               : FIT_NONE;
}

/* Only a list's query can be asked for any key. A query tier has given all that it has. */
static bool can_look_up(const struct found_keys *tier) {
    return tier->source->tier->can.finds_any_row && tier->fit != FIT_NONE &&
           tier->fit != FIT_OPAQUE;
}

static bool file_name(struct key_search *search, struct found_keys *tier, struct slice name,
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
    struct key_search *search = context;
    struct found_keys *const end = search->tiers + search->count, *first = NULL;
    if (is_reserved_name(search->session->plan, name))
        return true;
    for (struct found_keys *tier = search->tiers; tier < end; tier++) {
        tier->fit = read_name(search, tier, name);
        first = first == NULL && tier->fit > FIT_DOUBTFUL ? tier : first;
    }
    for (struct found_keys *tier = search->tiers; first == NULL && tier < end; tier++)
        if (tier->fit == FIT_DOUBTFUL && tier->takes_doubtful && !can_look_up(tier))
            return file_name(search, tier, name, err);
    bool is_filed = false;
    for (struct found_keys *tier = search->tiers; tier < end; tier++) {
        if (!can_look_up(tier) || (tier->fit == FIT_DOUBTFUL && first != NULL))
            continue;
        is_filed = true;
        if (!file_name(search, tier, name, err))
            return false;
    }
    return is_filed || first == NULL || file_name(search, first, name, err);
}

/* Redis is asked only for the names that begin as all the tiers' keys do. */
bool key_search_run(struct session *session, struct found_keys *tiers, size_t count,
                    const struct key_set *named, struct error *err) {
    const struct slice *sample = NULL;
    size_t shared = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        if (!tiers[i].source->tier->can.has_rows)
            continue;
        const struct slice *start = &tiers[i].source->tier->key.literals[0];
        sample = sample != NULL ? sample : start;
        shared = MIN(shared, start->length);
        while (!slice_starts(*start, (struct slice){sample->data, shared}))
            shared--;
    }
    if (sample == NULL)
        return true;
    SCOPED(buffer) glob = {0};
    glob_add_literal(&glob, (struct slice){sample->data, shared});
    buffer_add_char(&glob, '*');
    struct key_search search = {session, tiers, count, .named = named};
    struct keyspace_scan walk = {session, sort_name, &search,
                                 .tolerates_repeats = !redis_is_cluster(session->redis),
                                 .match = buffer_text(&glob)};
    const double rate = session->key_pacer.rate;
    session_limit_keys(session, SCAN_RATE);
    const bool ok = keyspace_scan_run(&walk, err);
    session->key_pacer.rate = rate;
    key_set_free(&search.found);
    found_name_free(&search.name);
    buffer_free(&search.scratch);
    return ok;
}

static void on_ttl(const struct request *request, const reply *answer) {
    struct slice name = request->key;
    struct key_lives *lives = request->context;
    const struct source *source = lives->progress->source;
    const struct tier *tier = source->tier;
    const long long ttl = reply_number(answer);
    enum key_state *state = &lives->page->slots[request->tag].state;
    redis_note_read(source->session->redis, ttl != -2);
    const bool is_lasting = ttl == -1 || ttl > LONGEST_NULL_MARKER_MS;
    if (ttl != -2 && *state != KEY_DUE)
        *state = is_lasting && lives->marks_lasting_keys ? KEY_DUE : KEY_LEFT;
    key_copy_split(&name, tier->copies, &(uint64_t){0});
    if (ttl == -1)
        key_set_add(&lives->endless, name, 0);
    else if (!is_lasting && ttl >= 0 &&
             (double)ttl / 1000 < amount_of(tier->refresh.ahead, tier->ttl.base))
        key_set_add(&lives->brief, name, 0);
}

bool key_lives_find(struct key_lives *lives, const struct tier_progress *progress,
                    struct page *page, struct error *err) {
    key_lives_free(lives);
    *lives =
        (struct key_lives){.marks_lasting_keys = lives->marks_lasting_keys, progress, page, {0}};
    struct store_call call = {progress->source->session->redis, progress->source->tier,
                              .scratch = &lives->name,
                              .request = {.handler = on_ttl, .context = lives}};
    for (size_t i = 0; i < page->count; i++) {
        call.key = page_item(page, i).key;
        call.request.tag = i;
        if (!store_ttl(&call, err))
            return false;
    }
    return redis_drain(call.redis, err);
}

void key_lives_free(struct key_lives *lives) {
    key_set_free(&lives->brief);
    key_set_free(&lives->endless);
    buffer_free(&lives->name);
}

/* An older release of the application may have cached fewer fields, or more. */
static bool shares_most_fields(const struct encoder *encoder, const struct datum *row) {
    size_t shared = 0;
    for (size_t i = 0; i < encoder->field_count; i++)
        shared += datum_get(row, encoder->fields[i].name_in_value.text) != NULL;
    return shared > 0 && 2 * shared > MIN(encoder->field_count, row->count / 2);
}

static bool is_counter(struct slice bytes) {
    return datum_from_digits(bytes, &(struct datum){0});
}

/* A single cell has no fields to go by, and text can be anything. */
static bool suits_column(enum column_type type, struct slice bytes) {
    if (type_is_integer(type))
        return is_counter(bytes);
    const bool is_never_digits = type == TYPE_UUID || type == TYPE_DATE || type == TYPE_TIMESTAMP;
    return !((is_never_digits || type == TYPE_JSON) && is_counter(bytes));
}

bool looks_like_tier(const struct source *source, struct slice key, const reply *answer,
                     const struct key_lives *lives, struct arena *scratch) {
    const struct tier *tier = source->tier;
    const struct value_rule *rule = &tier->value;
    const bool is_brief = key_set_has(&lives->brief, key, 0);
    if (reply_is_error(answer))
        return false; /* the key has another type */
    if (rule->member != NULL || rule->field != NULL)
        return !is_brief;
    const struct stored_value held = stored_value_of_reply(rule->type, key, answer, scratch);
    if (stored_says_no_row(tier, &held, scratch))
        return true;
    if (rule->command.count > 0)
        return !is_brief && !is_counter(reply_text(answer));
    struct recognition value;
    if (!tier_value_read(tier, &held, true, scratch, &value))
        return false;
    if (rule->column != NULL)
        return !is_brief && (rule->format != FORMAT_COLUMN || !stored_is_bytes(rule->type) ||
                             value.datum.kind != DATUM_TEXT ||
                             suits_column(source->encoder.fields[0].type, value.datum.text));
    const bool has_rows =
        rule->rows == ROWS_MANY && value.datum.kind == DATUM_LIST && value.datum.count > 0;
    return shares_most_fields(&source->encoder, has_rows ? value.datum.items : &value.datum);
}
