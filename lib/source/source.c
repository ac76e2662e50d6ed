#include "source/source.h"

#include "source/copy_keys.h"
#include "source/query_rows.h"
#include "source/split_rows.h"
#include "value/digest.h"

enum { POSSIBLE_CLASHES_NAMED = 3 };

static const struct source_kind *kind_of(const struct tier *tier) {
    return tier->copy.enabled       ? &copy_source
           : tier_has_list(tier)    ? &list_source
           : tier->split_by != NULL ? &split_source
                                    : &query_source;
}

bool sources_open(struct sources *sources, struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct result *result = session->result;
    *sources = (struct sources){.at = allocate(plan->tiers.count, sizeof *sources->at)};
    struct key_form *forms = allocate(plan->tiers.count, sizeof *forms);
    if (result->tiers == NULL)
        result->tiers = arena_allocate(&result->arena, plan->tiers.count, sizeof *result->tiers);
    for (size_t i = 0; i < plan->tiers.count; i++) {
        const struct tier *tier = &plan->tiers.at[i];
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
        if (source->tier->value.command.count > 0)
            source->command = value_command_create(plan, source->tier);
        if (!source->kind->load(source, err)) {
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

void sources_free(struct sources *sources) {
    for (size_t i = 0; i < sources->count; i++) {
        copy_source_free(&sources->at[i]);
        query_rows_stop(&sources->at[i]);
        split_free(&sources->at[i]);
        spool_free(&sources->at[i].items);
        buffer_free(&sources->at[i].scratch);
        value_command_free(sources->at[i].command);
        encoder_free(&sources->at[i].encoder);
        arena_free(&sources->at[i].arena);
    }
    clashes_close(&sources->clashes);
    free(sources->clashes.forms);
    free(sources->at);
    *sources = (struct sources){0};
}

bool source_find_clash(struct source *source, const struct slice *values, struct slice key,
                       struct item *bad) {
    struct buffer reason = {0};
    const enum clash clash = clashes_note(source->clashes, source->form, values, key, &reason);
    if (clash == CLASH_POSSIBLE && source->possible_clashes++ < POSSIBLE_CLASHES_NAMED)
        session_warn(source->session, "%s; the earlier tier wins", buffer_text(&reason));
    if (clash == CLASH_CERTAIN) {
        source->scratch.length = 0;
        buffer_add(&source->scratch, buffer_slice(&reason));
        *bad = (struct item){
            .kind = ITEM_BAD, .key = LITERAL(""), .value = buffer_slice(&source->scratch)};
    }
    buffer_free(&reason);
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

void source_forget_items(void *context) {
    struct source *source = context;
    spool_clear(&source->items);
    source->count = source->total = 0;
}

bool source_count(struct source *source, struct error *err) {
    if (!source->is_counted) /* a kind that has entries is counted when it is loaded */
        source->is_counted =
            (source->split != NULL    ? split_read_whole(source, err)
             : source->stream != NULL ? query_rows_finish(source, err)
                                      : source->kind->read(source, NULL, source_keep,
                                                           source_forget_items, source, err)) &&
            spool_park(&source->items, err);
    return source->is_counted;
}

bool source_failure(const struct source *source, const struct pg_query *query, struct error *err) {
    return error_is_about_query(err, query) &&
           tier_failure(source->tier, source->tier->query.place, err);
}
