#include "source/source.h"

#include "key/patterns.h"
#include "value/digest.h"

enum { POSSIBLE_CLASHES_NAMED = 3 };

#define POINT_TO(kind) &(kind),
static const struct source_kind *kind_of(const struct tier *tier) {
    static const struct source_kind *const kinds[] = {SOURCE_KINDS(POINT_TO)};
    size_t first = 0;
    while (kinds[first]->serves != NULL && !kinds[first]->serves(tier))
        first++;
    return kinds[first];
}

/* A tier with no part in a job keeps its place, as a source that has nothing. */
static void make_idle(struct source *source) {
    struct tier *blank = arena_allocate(&source->arena, 1, sizeof *blank);
    *blank = (struct tier){
        source->tier->name, .key = source->tier->key, .ttl = source->tier->ttl,
        .write = {.existing = EXISTING_OVERWRITE, .compare = COMPARE_OFF, .batch = 1}};
    source->tier = blank;
    source->kind = &list_source;
    source->is_idle = source->is_counted = true;
}

bool sources_open(struct sources *sources, struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct result *result = session->result;
    *sources = (struct sources){.at = allocate(plan->tiers.count, sizeof *sources->at)};
    struct key_form *forms = allocate(plan->tiers.count, sizeof *forms);
    if (result->tiers == NULL)
        result->tiers = arena_allocate(&result->arena, plan->tiers.count, sizeof *result->tiers);
    FOR_EACH (tier, plan->tiers.at, plan->tiers.count) {
        if (!names_select(&session->options->tiers, tier->name))
            continue;
        /* The later passes of refresh keep what the first one compared. */
        const struct tier_result before = result->tiers[sources->count];
        result->tiers[sources->count] = (struct tier_result){.comparison = before.comparison,
                                                             .was_edited = before.was_edited,
                                                             .name = tier->name,
                                                             .avoid = tier->ttl.avoid,
                                                             .timezone = tier->ttl.timezone};
        struct key_form *form = &forms[sources->count];
        *form = (struct key_form){.key = &tier->key, .copies = tier->copies};
        sources->at[sources->count++] = (struct source){session, tier, .kind = kind_of(tier),
                                                        .form = form, .clashes = &sources->clashes};
    }
    result->tier_count = sources->count;
    clashes_open(&sources->clashes, forms, sources->count);
    for (size_t i = 0; i < sources->count; i++) {
        struct source *source = &sources->at[i];
        const size_t known_problems = session->problems->total;
        if (session->idle_tiers != NULL && session->idle_tiers[source->tier - plan->tiers.at])
            make_idle(source);
        if (source->tier->value.command.count > 0)
            source->command = value_command_create(plan, source->tier);
        if (!source->is_idle && !source->kind->load(source, err)) {
            result->tiers[i].failed = err->kind != ERROR_INTERRUPTED;
            if (err->kind != ERROR_PLAN)
                return false;
            problems_add(session->problems, (struct place){0}, err);
        }
        result->tiers[i].failed = session->problems->total > known_problems;
        result->tiers[i].skipped_entries = source->skipped;
        result->tiers[i].tally = (struct tally){source->is_counted ? source->count : 0,
                                                source->is_counted && !result->tiers[i].failed,
                                                {0}};
    }
    return problems_check(session->problems, err);
}

void source_close(struct source *source) {
    if (source->kind != NULL && source->kind->close != NULL)
        source->kind->close(source);
    spool_free(&source->items);
    buffer_free(&source->scratch);
    value_command_free(source->command);
    encoder_free(&source->encoder);
    arena_free(&source->arena);
}

void sources_free(struct sources *sources) {
    FOR_EACH (source, sources->at, sources->count)
        source_close(source);
    clashes_close(&sources->clashes);
    free(sources->clashes.forms);
    free(sources->at);
    *sources = (struct sources){0};
}

bool source_find_clash(struct source *source, const struct slice *values, struct slice key,
                       struct item *bad) {
    SCOPED(buffer) reason = {0};
    const enum clash clash = clashes_note(source->clashes, source->form, values, key, &reason);
    if (clash == CLASH_POSSIBLE && source->possible_clashes++ < POSSIBLE_CLASHES_NAMED)
        session_warn(source->session, "%s; the earlier tier wins", buffer_text(&reason));
    if (clash == CLASH_CERTAIN) {
        buffer_set(&source->scratch, buffer_slice(&reason));
        *bad = (struct item){
            .kind = ITEM_BAD, .key = LITERAL(""), .value = buffer_slice(&source->scratch)};
    }
    return clash == CLASH_CERTAIN;
}

uint64_t source_fingerprint(const struct source *source, const struct item *item) {
    if (item->row_digest != 0)
        return item->row_digest;
    return item->kind == ITEM_MISSING
               ? DIGEST_OF_NO_ROW
               : digest_value(source->tier->value.type, item->value, item->words);
}

double source_pace(const struct source *source, struct pacers pacers) {
    if (source->tier->request.enabled)
        return NEVER;
    const double rows = source->tier->copy.enabled ? 0 : pacers.rows->rate,
                 keys = pacers.keys->rate / (double)tier_copies(source->tier);
    return fmin(rows > 0 ? rows : NEVER, keys > 0 ? keys : NEVER);
}

bool source_keep(void *context, const struct item *item, struct error *err) {
    struct source *source = context;
    struct item clash;
    if (source->form->may_clash && item->kind == ITEM_ENTRY) {
        struct slice values[TEMPLATE_MAX_NAMES];
        parts_split(item->parts, source->tier->key.name_count, values);
        item = source_find_clash(source, values, item->key, &clash) ? &clash : item;
    }
    source->total++;
    source->count += shard_owns(source->session->options->shard, item->key);
    return item_store(&source->items, item, err);
}

struct item keyed_entry(const struct tier *tier, const struct slice *cells,
                        struct buffer *scratch) {
    scratch->length = 0;
    key_name(&tier->key, cells, scratch);
    const size_t key_length = scratch->length;
    parts_join(cells, tier->key.name_count, scratch);
    const struct slice both = buffer_slice(scratch);
    return (struct item){
        .kind = ITEM_ENTRY, .key = {both.data, key_length}, .parts = slice_from(both, key_length)};
}

bool list_entries_add(struct source *source, const struct slice *values, struct error *err) {
    const struct item entry = keyed_entry(source->tier, values, &source->scratch);
    return source_keep(source, &entry, err);
}

void source_forget_items(void *context) {
    struct source *source = context;
    spool_clear(&source->items);
    source->count = source->total = 0;
}

bool source_count(struct source *source, struct error *err) {
    if (!source->is_counted) /* a kind that has entries is counted when it is loaded */
        source->is_counted =
            (source->kind->read_whole != NULL
                 ? source->kind->read_whole(source, err)
                 : source_read(source, NULL, source_keep, source_forget_items, source, err)) &&
            spool_park(&source->items, err);
    return source->is_counted;
}

bool source_explain(const struct source *source, struct pg_query query, struct explanation *found,
                    struct error *err) {
    return pg_explain(source->session->pg, &query, found, err) ||
           source_failure(source, &query, err);
}

bool source_failure(const struct source *source, const struct pg_query *query, struct error *err) {
    return error_is_about_query(err, query) &&
           tier_failure(source->tier, source->tier->query.place, err);
}

bool source_judge_empty(const struct source *source, struct error *err) {
    const struct tier *tier = source->tier;
    const bool has_entries = source_knows_keys(source);
    if (tier->allow_empty || (tier->copy.enabled && source->total > 0))
        return true;
    if (tier->copy.enabled) {
        error_set(err, ERROR_BLOCKED, "copy.from has no key%s",
                  tier->copy.match != NULL ? " that matches" : "");
        error_hint(err,
                   "is this the right Redis and database? allow_empty: true accepts an empty tier");
    } else if (tier->request.sitemap != NULL) {
        error_set(err, ERROR_BLOCKED, "its sitemap has no URL");
        error_hint(err, "allow_empty: true accepts an empty tier");
    } else if (has_entries && source->total == 0) {
        error_set(err, ERROR_BLOCKED, "its list is empty");
        error_hint(err, "check what %s; allow_empty: true accepts an empty tier",
                   tier->hot_keys.file != NULL ? show("writes %s", tier->hot_keys.file).text
                                               : "hot_keys gives");
    } else if (source->odd_entry.data != NULL) {
        error_set(err, ERROR_BLOCKED,
                  "none of its entries has a row, and %s is no key of the form %s",
                  show_quoted(source->odd_entry).text, tier->key.text);
        error_hint(err, "list ids or this tier's keys, or take the ids out with hot_keys.pattern");
    } else {
        error_set(err, ERROR_BLOCKED, "%s",
                  has_entries ? "none of its entries has a row" : "the query gave no row");
        error_hint(err, "is this the right database? allow_empty: true accepts an empty tier");
    }
    return tier_failure(tier, (struct place){0}, err);
}

/* The column types of a tier that --tier leaves out are not known. */
bool sources_may_give(const struct sources *sources, const struct tier *tier, struct slice name) {
    const char *match = tier->copy.enabled ? tier->copy.match : tier->request.match;
    if (tier->copy.enabled || tier->request.enabled)
        return (match == NULL || glob_matches(match, name)) &&
               !slice_starts(name, LITERAL("preheat:"));
    for (size_t i = 0; i < sources->count; i++)
        if (sources->at[i].tier == tier)
            return key_form_gives(sources->at[i].form, name);
    return key_form_gives(&(struct key_form){&tier->key, .copies = tier->copies}, name);
}

static bool add_entry(void *lookup, const struct item *entry, struct error *err) {
    return lookup_add(lookup, entry, err);
}

bool source_read(struct source *source, struct spool *entries, item_handler *handler,
                 void (*restart)(void *context), void *context, struct error *err) {
    if (!source_knows_keys(source))
        return source->kind->read(source, handler, restart, context, err);
    struct lookup *lookup = lookup_open(
        (struct lookup){source, SESSION_PACERS(source->session), handler, .context = context});
    const bool ok = items_visit(entries, &source->session->loop, add_entry, lookup, err) &&
                    lookup_flush(lookup, err);
    lookup_close(lookup);
    return ok;
}

struct list_settings source_list_settings(const struct source *source) {
    const struct hot_keys *list = &source->tier->hot_keys;
    return (struct list_settings){list->top, list->entries != NULL ? source->total : 0,
                                  list->query.text, list->pattern, list->each_text};
}
