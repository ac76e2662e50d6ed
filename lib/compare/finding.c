#include "compare/finding.h"

#include "compare/key.h"
#include "compare/settings.h"
#include "protocol/sql_lexer.h"

enum { FIELDS_SHOWN = 4, HINT_SAMPLES = 24 };
/* Fewer keys than this may be odd ones, or have rows that have just changed. */
enum { ENOUGH_KEYS = 3 };

struct verdicts {
    struct key_verdict *at;
    size_t count;
};

/* Libraries leave a short value as it is, so only a longer one shows that they do not compress. */
static bool is_too_short_to_compress(struct slice bytes, enum compression kind) {
    enum { LONGEST_LEFT = 15, LONGEST_LEFT_BY_LZ4 = 100 };
    return bytes.length <= (kind == COMPRESS_LZ4 ? LONGEST_LEFT_BY_LZ4 : LONGEST_LEFT);
}

/* Two values that decode alike may still not be alike to the application. */
static void compare_wrapping(const struct tier *tier, const struct item *planned,
                             struct key_verdict *verdict, struct arena *arena) {
    const struct stored_value made = stored_value_of_item(tier, planned, arena);
    const struct slice held = stored_bytes(&verdict->cached->stored);
    const struct recognition plan = recognised(&made, arena);
    const struct value_rule *rule = tier->value.command.count > 0 ? &plan.rule : &tier->value;
    const enum compression in_redis = recognised(&verdict->cached->stored, arena).rule.compress,
                           in_plan = plan.rule.compress;
    const bool says_nothing = in_redis == COMPRESS_NONE && is_too_short_to_compress(held, in_plan);
    const bool is_read_anyway = frameworks[rule->cache.framework]->always_reads & ONE_OF(in_plan);
    verdict->has_planned_compression = in_redis == in_plan && !says_nothing;
    if (in_redis != in_plan && !says_nothing && !is_read_anyway)
        verdict->other_compression =
            arena_printf(arena, "its compression is %s in Redis and %s in the plan",
                         compression_names[in_redis], compression_names[in_plan]);
    verdict->reason = value_misreading(rule, held, made.bytes, &verdict->hint, arena);
    if (verdict->reason != NULL)
        verdict->finding = FINDING_INCOMPATIBLE;
}

/* Judges a key of the sample, which may not have been read, against `planned`. */
static struct key_verdict compare_key(const struct source *source, const struct cached_key *cached,
                                      const struct excerpt_key *planned, struct arena *arena) {
    const struct tier *tier = source->tier;
    const char *type = stored_type_name(tier->value.type);
    if (cached->state == CACHED_OTHER_TYPE)
        return (struct key_verdict){.finding = FINDING_INCOMPATIBLE,
                                    .reason = arena_printf(arena, "it is not a %s in Redis", type),
                                    .cached = cached};
    if (cached->state != CACHED_READ && strcmp(stored_type_name(cached->stored.type), type) == 0)
        return (struct key_verdict){.finding = FINDING_UNKNOWN, .cached = cached};
    struct key_verdict verdict =
        judge_key(source, cached->stored, &planned->item, SOME_MAY_DIFFER, arena);
    verdict.cached = cached;
    if (cached->state != CACHED_READ) /* it has another type, and only seems empty */
        verdict.finding = FINDING_INCOMPATIBLE;
    if (verdict.app != NULL && verdict.reason == NULL && verdict.finding != FINDING_NONE &&
        stored_is_bytes(tier->value.type))
        compare_wrapping(tier, &planned->item, &verdict, arena);
    struct recognition *app = arena_allocate(arena, 1, sizeof *app);
    if (verdict.agreement == AGREES_EXACTLY &&
        tier_value_read(tier, &cached->stored, true, arena, app))
        verdict.app = &app->datum;
    return verdict;
}

/* The key's fault as a text that other keys can share: the field [2].price of a list gives .price.
 */
static const char *fault_of(const struct key_verdict *verdict) {
    if (verdict->reason != NULL)
        return verdict->reason;
    const char *path = verdict->faults[0].path, *end = strchr(path, ']');
    return path[0] == '[' && end != NULL ? end + 1 : path;
}

/* Whether this key could not have shown the fault of `wrong`, as its field is NULL. */
static bool is_silent_on(const struct key_verdict *verdict, const struct key_verdict *wrong) {
    const char *path = fault_of(wrong);
    if (wrong->reason != NULL || wrong->app->kind != DATUM_MAP || verdict->app == NULL ||
        path[0] == '\0')
        return false;
    const struct datum *field = datum_get(verdict->app, (struct slice){path, strcspn(path, ".[")});
    return field == NULL ? wrong->faults[0].cause != CAUSE_ONLY_APP : field->kind == DATUM_NULL;
}

/* Keys that show one fault decide if they outnumber those that speak against it. A key with the
 * plan's very bytes speaks with a tenth of a voice, as a run that left no record may have written
 * it: 8 pickles decide against 50 such keys, but not against 9 that the application wrote. */
static bool outnumber(struct verdicts verdicts, const struct key_verdict *wrong, size_t alike) {
    size_t tenths = 0;
    FOR_EACH (it, verdicts.at, verdicts.count)
        if (it->finding < wrong->finding && !is_silent_on(it, wrong))
            tenths += it->agreement == AGREES_EXACTLY ? 1 : 10;
    return alike >= ENOUGH_KEYS && alike * 10 > tenths;
}

/* A key that shows the commonest fault of this kind, if such keys decide; else NULL. */
static const struct key_verdict *find_deciding(struct verdicts verdicts, enum finding finding,
                                               size_t least) {
    const struct key_verdict *commonest = NULL, *end = verdicts.at + verdicts.count;
    size_t most = 0, wrong = 0, milder = 0;
    for (const struct key_verdict *it = verdicts.at; it < end; it++) {
        milder += it->finding < finding;
        if (it->finding != finding)
            continue;
        size_t alike = 0;
        for (const struct key_verdict *other = it; other < end; other++)
            alike += other->finding == finding && strcmp(fault_of(it), fault_of(other)) == 0;
        commonest = alike > most ? it : commonest;
        most = MAX(most, alike);
        wrong++;
    }
    return wrong >= least && (wrong > milder || outnumber(verdicts, commonest, most)) ? commonest
                                                                                      : NULL;
}

static const char *tell_fields(const struct field_difference *fields, size_t count,
                               enum cells cells, struct arena *arena) {
    struct buffer text = {0};
    SCOPED(arena) scratch = {0};
    for (size_t i = 0; i < MIN(count, (size_t)FIELDS_SHOWN); i++)
        buffer_printf(&text, "%s%s", i > 0 ? "; " : "",
                      difference_describe(&fields[i], cells, &scratch));
    if (count > FIELDS_SHOWN)
        buffer_printf(&text, "; and %zu more", count - FIELDS_SHOWN);
    return buffer_move(&text, arena).data;
}

static void describe(const struct key_verdict *verdict, const struct session *session,
                     struct comparison *comparison) {
    const struct field_difference *fields = verdict->faults;
    struct arena *kept = &session->result->arena;
    size_t count = 0;
    while (count < verdict->fault_count && fields[count].kind > DIFFERENCE_CHANGED)
        count++;
    comparison->finding = verdict->finding;
    comparison->proof = PROOF_CONTRADICTED;
    comparison->key = cached_key_name(verdict->cached, kept);
    comparison->fields = arena_allocate(kept, count, sizeof *comparison->fields);
    FOR_EACH (field, fields, count)
        if (field->field_path[0] != '\0')
            comparison->fields[comparison->field_count++] =
                arena_printf(kept, "%s", field->field_path);
    comparison->reason = verdict->reason != NULL ? arena_printf(kept, "%s", verdict->reason)
                                                 : tell_fields(fields, count, CELLS_HIDDEN, kept);
    if (session->options->values && count > 0)
        comparison->values = tell_fields(fields, count, CELLS_SHOWN, kept);
}

static const char *find_hint(const struct source *source, struct verdicts verdicts,
                             const struct key_verdict *shown, struct arena *arena) {
    const struct tier *tier = source->tier;
    if (shown->hint != NULL)
        return shown->hint;
    if (tier->value.command.count > 0)
        return "make value.command write what the application does";
    struct key_with_rows samples[HINT_SAMPLES];
    struct evidence evidence = {&source->statement.description.columns, source->encoder.server_json,
                                source->encoder.server_json_count, samples,
                                .present = &tier->value};
    for (size_t i = 0; i < verdicts.count && evidence.sample_count < HINT_SAMPLES; i++) {
        const struct cached_key *cached = verdicts.at[i].cached;
        if (verdicts.at[i].finding == shown->finding && cached->state == CACHED_READ &&
            cached->planned->row_count > 0)
            samples[evidence.sample_count++] =
                (struct key_with_rows){cached->stored, (const void *)cached->planned->cells.data,
                                       cached->planned->row_count};
    }
    struct buffer text = {0};
    struct settings found;
    if (!tier->logical_expiry.enabled && settings_find(&evidence, arena, &found))
        settings_add_hint(&text, &found, &tier->value);
    if (text.length == 0)
        buffer_add(&text, LITERAL("make the tier's query and value give what the application "
                                  "stores; `preheat learn` drafts them"));
    return buffer_move(&text, &source->session->result->arena).data;
}

/* The first key that has a value. All rows have the same fields and types, so its value can be
 * compared with a key whose own row is out of reach. */
static const struct excerpt_key *find_stand_in(const struct excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->count && excerpt->source->command == NULL; i++)
        if (excerpt->keys[i].has_value)
            return &excerpt->keys[i];
    return NULL;
}

/* The sample, sorted by who wrote each key and what it shows. */
struct sorted_keys {
    struct verdicts verdicts;    /* of the application's keys */
    uint64_t own[FINDING_COUNT]; /* the findings of keys that this tier wrote */
    struct authorship authorship;
    size_t earlier, unread;
    size_t without_row, with_row; /* of the application's keys that the plan should have rows for */
    const struct cached_key *example_without_row;
};

static enum author author_of(const struct own_keys *keys, const struct cached_key *cached,
                             bool could_be_own) {
    return record_author(keys->record, cached, keys->excerpt->source, keys->definition,
                         could_be_own, keys->arena);
}

/* A query that picks some rows, such as one tenant's, has none for many of the application's keys,
 * and is right all the same. A list's query needs one WHERE to find its entries. */
static bool may_leave_rows_out(const struct plan *plan, const struct tier *tier) {
    for (size_t i = 0; i < plan->tiers.count; i++)
        if (&plan->tiers.at[i] != tier && tiers_share_keys(&plan->tiers.at[i], tier))
            return true;
    size_t found = 0;
    const char *rest = tier->query.text;
    for (struct slice token; (token = sql_next_token(&rest)).length > 0;)
        found += slice_is_among(token, "where and join limit having fetch except tablesample");
    return found > (tier->can.finds_any_row ? 1U : 0U);
}

static size_t count_colons(struct slice key) {
    size_t count = 0;
    for (size_t i = 0; i < key.length; i++)
        count += key.data[i] == ':';
    return count;
}

/* A key of another kind may fit the template too, as tea:green:views fits tea:{slug}. So one that
 * is not listed counts only if its name and its value look like a row's. */
static bool holds_a_row(const struct own_keys *keys, const struct cached_key *cached) {
    const struct source *source = keys->excerpt->source;
    const struct excerpt_key *stand_in = find_stand_in(keys->excerpt);
    if (cached->state != CACHED_READ || stored_is_marker(source->tier, &cached->stored))
        return false;
    if (cached->planned->is_listed)
        return !recognised(&cached->stored, keys->arena).is_null_marker;
    if (stand_in == NULL ||
        count_colons(cached->planned->item.key) > count_colons(stand_in->item.key))
        return false;
    const enum finding finding = compare_key(source, cached, stand_in, keys->arena).finding;
    return finding >= FINDING_SAME && finding <= FINDING_WIDER;
}

static void sort_key_with_row(const struct own_keys *keys, const struct cached_key *cached,
                              struct sorted_keys *sorted) {
    const struct source *source = keys->excerpt->source;
    const struct key_verdict verdict = compare_key(source, cached, cached->planned, keys->arena);
    /* A hash has no field for a cell that was NULL when it was written. */
    const enum finding if_own =
        verdict.finding == FINDING_WIDER && cached->stored.type == STORED_HASH ? FINDING_CHANGED
                                                                               : verdict.finding;
    const bool could_be_own = verdict.agreement == AGREES_EXACTLY || if_own <= FINDING_UNKNOWN ||
                              (if_own == FINDING_CHANGED && verdict.other_compression == NULL);
    const enum author author = author_of(keys, cached, could_be_own);
    if (author != AUTHOR_APPLICATION) {
        sorted->earlier++;
        sorted->own[if_own] += author == AUTHOR_THIS_TIER;
    } else if (verdict.finding != FINDING_NONE ||
               !stored_is_marker(source->tier, &cached->stored)) {
        sorted->authorship.application++;
        sorted->authorship.certain += verdict.agreement != AGREES_EXACTLY;
        sorted->unread += verdict.finding == FINDING_UNKNOWN;
        if (verdict.finding >= FINDING_SAME)
            sorted->verdicts.at[sorted->verdicts.count++] = verdict;
    }
}

static struct sorted_keys sort_keys(const struct own_keys *keys) {
    struct sorted_keys sorted = {
        .verdicts.at = arena_allocate(keys->arena, keys->count, sizeof *sorted.verdicts.at)};
    const struct source *source = keys->excerpt->source;
    const bool is_selective = may_leave_rows_out(source->session->plan, source->tier);
    FOR_EACH (it, keys->cached_keys, keys->count) {
        const bool needs_row = it->planned->is_listed || !is_selective;
        const size_t known = sorted.authorship.application;
        if (!cached_key_exists(it) || !it->planned->is_wanted)
            continue;
        if (it->planned->has_value) {
            sort_key_with_row(keys, it, &sorted);
            sorted.with_row += needs_row && sorted.authorship.application > known;
        } else if (needs_row && excerpt_lacks_row(keys->excerpt, it->planned) &&
                   holds_a_row(keys, it) && author_of(keys, it, true) == AUTHOR_APPLICATION) {
            sorted.without_row++;
            sorted.example_without_row = it;
        }
    }
    return sorted;
}

/* Keys whose rows are out of reach can show that the plan is wrong, but not that it is right. */
static void judge_without_rows(const struct own_keys *keys, struct verdicts *verdicts) {
    const struct excerpt *excerpt = keys->excerpt;
    const struct excerpt_key *stand_in = find_stand_in(excerpt);
    size_t wrong = 0;
    for (size_t i = 0; stand_in != NULL && i < keys->count; i++) {
        const struct cached_key *cached = &keys->cached_keys[i];
        if (cached->state != CACHED_READ || !cached->planned->is_wanted ||
            cached->planned->has_value || excerpt_lacks_row(excerpt, cached->planned))
            continue;
        const struct key_verdict verdict =
            compare_key(excerpt->source, cached, stand_in, keys->arena);
        const bool is_wrong = verdict.finding == FINDING_INCOMPATIBLE;
        if (verdict.finding < FINDING_SAME ||
            author_of(keys, cached, !is_wrong) != AUTHOR_APPLICATION)
            continue;
        verdicts->at[verdicts->count++] = verdict;
        wrong += is_wrong;
    }
    if (wrong < ENOUGH_KEYS || wrong * 2 <= verdicts->count)
        verdicts->count = 0;
}

/* An application may compress only its large values, so one key with the plan's compression shows
 * that it reads that. */
static void judge_compression(struct verdicts verdicts) {
    for (size_t i = 0; i < verdicts.count; i++)
        if (verdicts.at[i].has_planned_compression)
            return;
    FOR_EACH (it, verdicts.at, verdicts.count) {
        if (it->other_compression != NULL && it->finding != FINDING_INCOMPATIBLE) {
            it->finding = FINDING_INCOMPATIBLE;
            it->reason = it->other_compression;
        }
    }
}

/* A field, or MEMBERS, and the keys that it differs in. */
struct common_change {
    const char *field;
    const struct key_verdict *example;
    size_t keys;
};

static struct common_change find_commonest_change(struct verdicts verdicts) {
    struct common_change commonest = {0};
    FOR_EACH (it, verdicts.at, verdicts.count) {
        for (size_t i = 0; i < it->changed.count; i++) {
            size_t keys = 0;
            for (size_t j = 0; j < verdicts.count; j++)
                keys += names_have(&verdicts.at[j].changed, it->changed.at[i]);
            if (keys > commonest.keys)
                commonest = (struct common_change){it->changed.at[i], it, keys};
        }
    }
    return commonest;
}

/* Such a list is not merely out of date, so even one key tells: 750 rows against 20. */
static bool has_far_other_length(const struct key_verdict *verdict) {
    enum { LEAST_GAP = 10 };
    const size_t fewer = MIN(verdict->app_members, verdict->plan_members),
                 more = MAX(verdict->app_members, verdict->plan_members);
    return more >= 2 * fewer && more - fewer >= LEAST_GAP;
}

/* One or two keys among many of preheat's own, such as a cached error, say nothing against it. */
static void drop_odd_keys(struct sorted_keys *sorted) {
    enum { OWN_FOR_EACH = 5 };
    struct verdicts *verdicts = &sorted->verdicts;
    if (verdicts->count >= ENOUGH_KEYS || sorted->earlier < OWN_FOR_EACH * verdicts->count)
        return;
    size_t kept = 0;
    FOR_EACH (verdict, verdicts->at, verdicts->count)
        if (verdict->finding <= FINDING_CHANGED && !has_far_other_length(verdict))
            verdicts->at[kept++] = *verdict;
    verdicts->count = kept;
}

static void describe_change(const struct source *source, struct common_change change,
                            struct comparison *comparison) {
    const struct value_rule *rule = &source->tier->value;
    const struct key_verdict *example = change.example;
    struct arena *kept = &source->session->result->arena;
    const bool is_members = strcmp(change.field, MEMBERS) == 0;
    const char *name = !is_members            ? change.field
                       : rule->member != NULL ? rule->member
                       : rule->field != NULL  ? rule->field
                                              : rule->column;
    comparison->key = cached_key_name(example->cached, kept);
    comparison->reason =
        !is_members ? arena_printf(kept, "%s differs in %zu of them", change.field, change.keys)
                    : arena_printf(kept,
                                   "the members differ in %zu of them; this one has %zu in Redis "
                                   "and %zu in the plan",
                                   change.keys, example->app_members, example->plan_members);
    comparison->hint = "make the query give what the application stores";
    if (name != NULL) {
        comparison->fields = arena_allocate(kept, 1, sizeof *comparison->fields);
        comparison->fields[comparison->field_count++] = arena_printf(kept, "%s", name);
    }
    for (size_t i = 0; source->session->options->values && i < example->fault_count; i++) {
        const struct field_difference *field = &example->faults[i];
        if (comparison->values == NULL &&
            (field->field[0] == '\0' || is_members || strcmp(field->field, change.field) == 0))
            comparison->values = tell_fields(field, 1, CELLS_SHOWN, kept);
    }
}

static void contradict(struct comparison *comparison, enum contradiction contradiction) {
    comparison->proof = PROOF_CONTRADICTED;
    comparison->contradiction = contradiction;
}

/* For a tier that has no proof yet, and whose values have the right shape. */
static void judge_data(const struct source *source, const struct sorted_keys *sorted,
                       struct comparison *comparison) {
    struct arena *kept = &source->session->result->arena;
    const struct common_change change = find_commonest_change(sorted->verdicts);
    if (sorted->without_row >= ENOUGH_KEYS && sorted->without_row > sorted->with_row) {
        contradict(comparison, CONTRADICTION_NO_ROWS);
        comparison->key = cached_key_name(sorted->example_without_row, kept);
        comparison->reason = arena_printf(kept, "%zu of %zu keys have no row", sorted->without_row,
                                          sorted->without_row + sorted->with_row);
        comparison->hint = "check the query, the database, and which rows the role may see";
    } else if (change.example != NULL && change.keys * 2 > sorted->verdicts.count) {
        describe_change(source, change, comparison);
        if (change.keys >= ENOUGH_KEYS || has_far_other_length(change.example))
            contradict(comparison, CONTRADICTION_DATA);
    } else if (sorted->verdicts.count > 0) {
        comparison->proof = PROOF_PROVED;
    }
}

static void explain_unknown(const struct own_keys *keys, const struct sorted_keys *sorted,
                            struct comparison *comparison) {
    bool is_denied = false, is_any_there = false;
    FOR_EACH (cached_key, keys->cached_keys, keys->count) {
        is_denied |= cached_key->state == CACHED_DENIED;
        is_any_there |= cached_key_exists(cached_key);
    }
    comparison->reason = is_denied             ? "Redis denies reading its keys"
                         : sorted->unread > 0  ? "its keys are too large to read"
                         : sorted->earlier > 0 ? "its keys are from an earlier run of preheat"
                         : is_any_there
                             ? "the keys that were found are null markers, or have no row at hand"
                             : "none of its keys was found in Redis";
    if (is_denied) {
        contradict(comparison, CONTRADICTION_UNREADABLE);
        comparison->hint = "grant +get +strlen on them, or for a collection the commands that "
                           "read and count it";
    }
}

struct authorship judge_own_keys(const struct own_keys *keys, struct comparison *comparison) {
    const struct source *source = keys->excerpt->source;
    struct sorted_keys sorted = sort_keys(keys);
    if (sorted.verdicts.count == 0)
        judge_without_rows(keys, &sorted.verdicts);
    judge_compression(sorted.verdicts);
    drop_odd_keys(&sorted);
    const struct verdicts verdicts = sorted.verdicts;
    *comparison = (struct comparison){FINDING_UNKNOWN,
                                      .proof = keys->was_proved ? PROOF_PROVED : PROOF_UNPROVED};
    for (enum finding finding = FINDING_SAME; keys->was_proved && finding <= FINDING_CHANGED;
         finding++)
        comparison->keys[finding] = sorted.own[finding];
    for (size_t i = 0; i < verdicts.count; i++)
        comparison->keys[verdicts.at[i].finding]++;
    const size_t least = keys->was_proved ? ENOUGH_KEYS : 1;
    const struct key_verdict *shown = find_deciding(verdicts, FINDING_INCOMPATIBLE, least);
    shown = shown != NULL ? shown : find_deciding(verdicts, FINDING_WIDER, least);
    if (shown != NULL) {
        describe(shown, source->session, comparison);
        comparison->hint = find_hint(source, verdicts, shown, keys->arena);
        return sorted.authorship;
    }
    if (comparison_size(comparison) == 0)
        explain_unknown(keys, &sorted, comparison);
    else
        comparison->finding =
            comparison->keys[FINDING_CHANGED] > 0 ? FINDING_CHANGED : FINDING_SAME;
    if (comparison->proof == PROOF_UNPROVED)
        judge_data(source, &sorted, comparison);
    return sorted.authorship;
}
